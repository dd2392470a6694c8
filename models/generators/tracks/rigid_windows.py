"""Solves the Lucas-Kanade equations for windows that both shift and turn.

A window that only shifts averages a turning thing's motion away: it finds a sixth of that of a small one.
Vectors [...,2] are complex numbers here, which `points.rotate` multiplies.
"""

from typing import NamedTuple

import numpy as np
from keras import ops

from foreframe.models.backends import fused
from foreframe.models.generators.tracks import FINE
from foreframe.models.layers import points
from foreframe.models.layers.resampling import gaussian_moments
from foreframe.utils.clip import Tensor

_STEADY_SPIN = 60.0  # Damps the change of angle as much as a lever of this squared length in pixels would decide it.


class Structure(NamedTuple):
    """The linear map from v to `mean` v + `skew` conj(v). With a real `mean`, it is a symmetric 2x2 matrix."""

    mean: Tensor
    skew: Tensor

    @classmethod
    def of(cls, yy: Tensor, xx: Tensor, xy: Tensor) -> "Structure":
        """From the entries of a symmetric matrix."""
        return cls(_complex((yy + xx) / 2), ops.concatenate([(yy - xx) / 2, xy], axis=-1))

    def turned(self, turn: Tensor) -> "Structure":
        """The same matrix for vectors that were rotated by a `points.rotation`."""
        return Structure(self.mean, points.rotate(turn, points.rotate(turn, self.skew)))

    def times(self, vectors: Tensor) -> Tensor:
        return points.rotate(self.mean, vectors) + points.rotate(self.skew, _conjugate(vectors))

    def solve(self, vectors: Tensor) -> Tensor:
        """The inverse of `times`, for a real `mean`."""
        return Structure(self.mean, -self.skew).times(vectors) / (
            _dot(self.mean, self.mean) - _dot(self.skew, self.skew)
        )


def fit(structure: Structure, target: Tensor, angle: Tensor, reach: float) -> tuple[Tensor, Tensor]:
    """The shift and angle of the Gaussian window around each fine position, by one Gauss-Newton step from `angle`.

    Each position's own equation is `structure.times(shift) = target`. `reach` is the window's standard deviation.
    """
    return _solved(
        gaussian_moments(ops.concatenate([structure.mean[..., :1], structure.skew, target], -1), reach), angle
    )


@fused
def _solved(moments: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    """A point at offset u from the centre moves by shift + (turn - 1) u. The shift is eliminated to find the angle."""
    mean, skew, target = ops.split(moments, [1, 3], axis=-3)
    across = np.array([0, 1], "float32")

    def with_offset(part: Tensor) -> Tensor:
        """The sum of a complex part times conj(u)."""
        return FINE * (part[..., 1, 0] - points.rotate(across, part[..., 0, 1]))

    whole = Structure(_complex(mean[..., 0, 0]), skew[..., 0, 0])
    lever = Structure(FINE * ops.concatenate([mean[..., 1, 0], mean[..., 0, 1]], axis=-1), with_offset(skew))
    inertia = Structure(
        FINE**2 * _complex(mean[..., 2, 0] + mean[..., 0, 2]),
        FINE**2 * (skew[..., 2, 0] - skew[..., 0, 2] - 2 * points.rotate(across, skew[..., 1, 1])),
    )
    turn = points.rotation(angle)
    so_far, further = turn - np.array([1, 0], "float32"), points.rotate(across, turn)
    coupling = lever.times(further)
    shift, shift_per_angle = whole.solve(target[..., 0, 0] - lever.times(so_far)), whole.solve(coupling)
    torque = _dot(further, with_offset(target) - inertia.times(so_far)) - _dot(coupling, shift)
    resistance = _dot(further, inertia.times(further)) - _dot(coupling, shift_per_angle)
    change = torque / (resistance + _STEADY_SPIN * mean[..., 0, 0])
    return shift - change * shift_per_angle, angle + change


def _complex(real: Tensor) -> Tensor:
    return real * np.array([1, 0], "float32")


def _conjugate(vectors: Tensor) -> Tensor:
    return vectors * np.array([1, -1], "float32")


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return ops.sum(first * second, axis=-1, keepdims=True)
