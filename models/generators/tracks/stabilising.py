"""Measures how the camera moved in the context, and takes that motion out, so that the rest sees a fixed camera."""

import numpy as np
from keras import ops

from foreframe.models.backends import fused
from foreframe.models.generators.tracks import FINE, affine
from foreframe.models.layers import points
from foreframe.models.layers.resampling import blur, flow_products, pool, warp, warp_table
from foreframe.utils.clip import Tensor

_FAINT = 0.002  # The squared gradient of a picture of unit variance in which flow is half believed.
_BLANK, _BLANK_VOTE = 1e-5, 0.3  # Where it is lower still, as on a drawn ground, a place counts this much against.
_FITS = 6
_REGION, _ENOUGH_VOTES = 0.15, 0.1  # A region of this reach, in `affine.radius`, agrees if this share of it does.
_NOISE = 0.025  # Of a context's flows, in pixels.
# The share of the frame that must agree before any of the motion is put down to the camera, and before all of it is.
_SUPPORT = 0.42, 0.5
_CORRELATION = 0.5, 0.7  # The same for how alike the field makes two frames.


@fused
def camera_motion(flows: Tensor, grey: Tensor) -> Tensor:
    """The `affine` field that most of the picture follows in each of the flows [B,T,H/FINE,W/FINE,2].

    `grey` [B,T+1,H,W,1] are the frames. The field is 0 unless much of the last one shows texture that follows it, since
    a thing that moves over a plain ground is no camera. It is also 0 across a cut.
    """
    size, places = grey.shape[2:4], points.centres(flows, FINE)
    contrast = ops.sum(pool(flow_products(grey[:, -1:], grey[:, -1:])[..., :2], FINE), axis=-1, keepdims=True)
    texture = (contrast + 1e-6) / (contrast + _FAINT)
    weights = texture
    for _ in range(_FITS):
        field = affine.fit(flows, weights, places, size)
        misfit = _squared(flows - affine.at(field, places, size))
        # Outliers are measured against the harmonic mean of the misfits, which the best-fitting places decide.
        usual = _frame_mean(texture) / _frame_mean(texture / (misfit + _NOISE**2))
        weights = texture / ops.square(1 + misfit / (2 * usual))
    motion = _squared(flows)
    votes = blur(texture * (motion - misfit) / (motion + misfit + _NOISE**2), _REGION * affine.radius(size) / FINE)
    support = _frame_mean(ops.clip(votes / _ENOUGH_VOTES, -1, 1) - _BLANK_VOTE * ops.exp(-contrast / _BLANK))
    return field * _ramp(support, *_SUPPORT) * _ramp(_correlation(grey, field), *_CORRELATION)


def _correlation(grey: Tensor, field: Tensor) -> Tensor:
    """Of each frame with the one before, moved by the field: [B,T,1,1,1]."""
    size, pixels, after = grey.shape[2:4], points.centres(grey, 1), grey[:, 1:]
    sources = ops.reshape(affine.at(field, pixels, size) + (pixels - 0.5), (-1, 1, *size, 2))
    table = points.corner_table(ops.reshape(grey[:, :-1], (-1, 1, *size, 1)))
    before = ops.reshape(points.sample(table, sources), (-1, *after.shape[1:]))
    before, after = before - _frame_mean(before), after - _frame_mean(after)
    return _frame_mean(before * after) / ops.sqrt(_frame_mean(before * before) * _frame_mean(after * after) + 1e-8)


def _ramp(values: Tensor, low: float, high: float) -> Tensor:
    return ops.clip((values - low) / (high - low), 0, 1)


def stabilised(frames: Tensor, camera: Tensor) -> Tensor:
    """Frames [B,T,H,W,C] as the camera would have seen them from its last place.

    `camera` [B,T-1,1,1,6] leads from each frame to the one before. What an older frame did not show is the last one's.
    """
    count, size = camera.shape[1], frames.shape[2:4]
    older, last, pixels = frames[:, :-1], frames[:, -1:], points.centres(frames, 1)
    place, places = pixels, list[Tensor]()
    for field in reversed(ops.split(camera, count, axis=1)):
        place = affine.at(field, place, size) + place
        places.insert(0, place)
    sources = ops.concatenate(places, axis=1)
    table = warp_table(ops.reshape(older, (-1, 1, *older.shape[2:])))
    seen = ops.reshape(warp(table, ops.reshape(sources - pixels, (-1, 1, *size, 2))), (-1, *older.shape[1:]))
    margin = ops.min(ops.minimum(sources, np.array(size, "float32") - sources), axis=-1, keepdims=True)
    return ops.stop_gradient(ops.concatenate([last + ops.clip(2 * margin, 0, 1) * (seen - last), last], axis=1))


def _squared(flows: Tensor) -> Tensor:
    """A sum over time, and no mean, so that repeating the first frame changes nothing."""
    return ops.sum(ops.square(flows), axis=(1, 4), keepdims=True)


def _frame_mean(values: Tensor) -> Tensor:
    return ops.mean(values, axis=(2, 3), keepdims=True)
