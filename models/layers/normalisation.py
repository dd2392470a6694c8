"""Layer normalisation over channels."""

from typing import Any

from keras import ops

from foreframe.models.backends import fused, tuned, with_own_gradient
from foreframe.utils.clip import Tensor

NORM_EPSILON = 1e-3


def _standardise(x: Tensor) -> tuple[Tensor, Tensor]:
    x = ops.cast(x, "float32")
    centred = x - ops.mean(x, axis=-1, keepdims=True)
    factor = ops.rsqrt(ops.mean(ops.square(centred), axis=-1, keepdims=True) + NORM_EPSILON)
    return centred * factor, factor


@fused
def _normalise(x: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
    return ops.cast(_standardise(x)[0], x.dtype) * scale + offset


@fused
def _normalise_back(x: Tensor, scale: Tensor, upstream: Tensor) -> Any:
    (z, factor), upstream = _standardise(x), ops.cast(upstream, "float32")
    d_z = upstream * ops.cast(scale, "float32")
    d_x = factor * (d_z - ops.mean(d_z, -1, keepdims=True) - z * ops.mean(d_z * z, -1, keepdims=True))
    return ops.cast(d_x, x.dtype), upstream * z, upstream


def layer_norm(x: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
    """Normalises [...,C] over channels, and applies a scale and an offset [C]."""
    if not tuned():
        return _normalise(x, scale, offset)

    # This keeps only the input for the gradient.
    @with_own_gradient
    def run(x: Tensor, scale: Tensor, offset: Tensor) -> Any:
        def gradient(upstream: Tensor) -> Any:
            d_x, d_scale, d_offset = _normalise_back(x, scale, upstream)
            places = tuple(range(len(x.shape) - 1))
            return d_x, ops.cast(ops.sum(d_scale, places), x.dtype), ops.cast(ops.sum(d_offset, places), x.dtype)

        return _normalise(x, scale, offset), gradient

    return run(x, scale, offset)
