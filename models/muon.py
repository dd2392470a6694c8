"""Muon's update for a kernel: its momentum, made nearly orthogonal (Jordan et al., 2024).

`keras.optimizers.Muon` would not resume stored runs exactly: it applies one polynomial at every Newton-Schulz step.
"""

import math

import numpy as np
from keras import ops

from foreframe.utils.clip import Tensor

_SMALLEST_SIDE = 16
# Each Newton-Schulz step maps the singular values by the odd quintic nearest to 1 on the range the last step left.
# Together they bring those of 0.01 to 1 within 2% of 1.
_POLYNOMIALS = (
    (8.0172, -22.941, 16.6113),
    (3.6119, -2.6521, 0.5123),
    (2.661, -1.9451, 0.4357),
    (1.953, -1.3217, 0.3728),
)


def applies_to(name: str, shape: tuple[int, ...]) -> bool:
    """Whether a weight is a hidden kernel. Biases, thin kernels and layers named `out...` are left to Adam."""
    hidden = not name.split("/")[-2].startswith("out") if "/" in name else True
    return hidden and len(shape) > 1 and min(math.prod(shape[:-1]), shape[-1]) >= _SMALLEST_SIDE


def directions(momenta: list[Tensor]) -> list[Tensor]:
    """Each [...,O] -> the same, with about the size of Adam's step, so that one learning rate serves both.

    Matrices of one shape are worked on together, which saves a GPU most of its launches.
    """
    matrices = [ops.reshape(momentum, (-1, momentum.shape[-1])) for momentum in momenta]
    alike: dict[tuple[int, ...], list[int]] = {}
    for number, matrix in enumerate(matrices):
        alike.setdefault(tuple(matrix.shape), []).append(number)
    found: dict[int, Tensor] = {}
    for (rows, columns), numbers in alike.items():
        stack, upright = ops.stack([matrices[number] for number in numbers]), (0, 2, 1) if rows < columns else (0, 1, 2)
        stack = ops.transpose(_orthogonalise(ops.transpose(stack, upright)), upright)
        found |= zip(numbers, ops.unstack(stack * (0.2 * math.sqrt(max(rows, columns)))), strict=True)
    return [ops.reshape(found[number], momentum.shape) for number, momentum in enumerate(momenta)]


def _orthogonalise(tall: Tensor) -> Tensor:
    """Two steps at a time are taken on the small Gram matrix. All four would magnify a GPU's rounding too much."""
    tall = tall / (ops.sqrt(ops.sum(ops.square(tall), axis=(1, 2), keepdims=True)) + 1e-12)
    for first, second in (_POLYNOMIALS[:2], _POLYNOMIALS[2:]):
        gram = ops.einsum("nri,nrj->nij", tall, tall)
        factor = _polynomial(gram, *first)
        tall = tall @ (factor @ _polynomial(factor @ gram @ factor, *second))
    return tall


def _polynomial(gram: Tensor, a: float, b: float, c: float) -> Tensor:
    return a * np.eye(gram.shape[-1], dtype="float32") + b * gram + c * (gram @ gram)
