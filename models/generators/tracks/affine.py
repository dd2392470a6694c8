"""Affine fields of displacement over a frame, which is how a camera's pan, zoom and roll move the picture.

A field is [B,T,1,1,6]: the displacement at the frame's centre, and its change down and to the right. That change is
over the typical distance from the centre, so that all six numbers are in pixels and of like effect.
"""

import math
from collections.abc import Sequence

import numpy as np
from keras import ops

from foreframe.utils.clip import Tensor

SIZE = 6
_RIDGE = 0.005  # Holds the slopes at 0 where the weights lie along one line.


def radius(size: Sequence[int]) -> float:
    """That typical distance, in a frame of this height and width."""
    return math.sqrt(math.prod(size) / 12)


def at(field: Tensor, places: Tensor, size: Sequence[int]) -> Tensor:
    """The displacements at places [...,h,w,2] in a frame of `size`: [B,T,h,w,2]."""
    offsets = _offsets(places, size)
    return field[..., :2] + field[..., 2:4] * offsets[..., :1] + field[..., 4:] * offsets[..., 1:]


def fit(flows: Tensor, weights: Tensor, places: np.ndarray, size: Sequence[int]) -> Tensor:
    """The weighted least-squares field for each of the flows [B,T,h,w,2]. The weights [B,1,h,w,1] are positive."""
    weights = weights / ops.sum(weights, axis=(2, 3), keepdims=True)

    def mean(values: Tensor) -> Tensor:
        return ops.sum(weights * values, axis=(2, 3), keepdims=True)

    offsets = _offsets(places, size)
    centre = mean(offsets)
    down, right = ops.split(offsets - centre, 2, axis=-1)
    yy, xx, xy = mean(down * down) + _RIDGE, mean(right * right) + _RIDGE, mean(down * right)
    with_down, with_right, determinant = mean(down * flows), mean(right * flows), yy * xx - xy * xy
    slopes = [(xx * with_down - xy * with_right) / determinant, (yy * with_right - xy * with_down) / determinant]
    return ops.concatenate([mean(flows) - slopes[0] * centre[..., :1] - slopes[1] * centre[..., 1:], *slopes], axis=-1)


def inverse(field: Tensor, size: Sequence[int]) -> Tensor:
    """The field that leads each displaced place back."""
    yy, xy, yx, xx = ops.split(field[..., 2:] / radius(size) + np.array([1, 0, 0, 1], "float32"), 4, axis=-1)
    parts = [
        ops.concatenate([yx * right - xx * down, xy * down - yy * right], axis=-1)
        for down, right in (ops.split(part, 2, axis=-1) for part in ops.split(field, 3, axis=-1))
    ]
    return ops.concatenate(parts, axis=-1) / (yy * xx - xy * yx)


def _offsets(places: Tensor, size: Sequence[int]) -> Tensor:
    return (places - np.array(size, "float32") / 2) / radius(size)
