"""The causal transport cost, the two divergences built on it, and the martingale penalty."""

from collections.abc import Sequence
from typing import NamedTuple

from keras import ops

from foreframe.models import backends
from foreframe.models.objectives.sinkhorn import Transport, sinkhorn
from foreframe.utils.clip import Tensor


class Embedded(NamedTuple):
    """A batch of sequences with their embeddings by the two critics."""

    values: Tensor  # [B,T,...]
    h: Tensor  # [B,T,J]
    m: Tensor  # [B,T,J]


class Divergence(NamedTuple):
    """A scalar, and the transport problems that it is a signed sum of."""

    value: Tensor
    terms: Transport  # One entry for each pair compared; the first is real against generated.


def squared_distances(x: Tensor, y: Tensor) -> Tensor:
    """Compares every pair of sequences: [N,...], [M,...] -> [N,M]."""
    same = x is y
    x, y = ops.reshape(x, (x.shape[0], -1)), ops.reshape(y, (y.shape[0], -1))
    # Uncentred, float32 rounding can exceed the distance between two similar clips.
    centre = ops.stop_gradient(ops.mean(x, axis=0))
    x = x - centre
    if same:
        products = _inner_products(x, x)
        lengths = ops.sum(products * ops.eye(x.shape[0]), axis=1)
        return lengths[:, None] + lengths[None, :] - 2 * products
    y = y - centre
    lengths = ops.sum(ops.square(x), axis=1)[:, None] + ops.sum(ops.square(y), axis=1)[None, :]
    return lengths - 2 * _inner_products(x, y)


def _inner_products(x: Tensor, y: Tensor) -> Tensor:
    """[N,...], [M,...] -> [N,M], in full float32: the cost is a small difference of these."""
    x, y = ops.reshape(x, (x.shape[0], -1)), ops.reshape(y, (y.shape[0], -1))
    return backends.active().exact_matmul(x, y, transpose_b=True)


def _increments(m: Tensor) -> Tensor:
    return m[:, 1:] - m[:, :-1]


def causal_cost(x: Embedded, y: Embedded, *, scale: float, bi_causal: bool = False) -> Tensor:
    """[N,M]. Row i carries the increments of M on x_i, column j carries h on y_j."""
    cost = squared_distances(x.values, y.values) + _inner_products(_increments(x.m), y.h[:, :-1])
    if bi_causal:
        cost = cost + _inner_products(x.h[:, :-1], _increments(y.m))
    return scale * cost


def divergence(
    real: Sequence[Embedded],
    fake: Sequence[Embedded],
    *,
    scale: float,
    epsilon: float,
    iterations: int,
    bi_causal: bool = False,
) -> Divergence:
    """The three-term divergence of one real and one generated batch, or the mixed one of two each."""
    x, x2, y, y2 = real[0], real[-1], fake[0], fake[-1]
    if len(real) == 1:
        pairs, signs = [(x, y), (x, x), (y, y)], [2.0, -1.0, -1.0]
    else:
        pairs, signs = [(x, y), (x2, y2), (x, x2), (y, y2)], [1.0, 1.0, -1.0, -1.0]
    costs = ops.stack([causal_cost(a, b, scale=scale, bi_causal=bi_causal) for a, b in pairs])
    terms = sinkhorn(costs, epsilon=epsilon, iterations=iterations)
    return Divergence(ops.sum(terms.value * ops.convert_to_tensor(signs)), terms)


def martingale_penalty(m: Tensor, *, weight: float, scale: float) -> Tensor:
    """How far the batch's mean increments of M [B,T,J] are from 0, in standard deviations of M."""
    variance = ops.var(m, axis=(0, 1))
    # The square root has no gradient at 0, which is where a constant M puts it.
    deviation = ops.where(variance > 0, ops.sqrt(ops.where(variance > 0, variance, 1.0)), 0.0)
    return weight * scale * ops.sum(ops.abs(ops.mean(_increments(m), axis=0)) / (deviation + 1e-6))
