"""Scores the sampled motion, and what fills its holes, against the tracks of the true future.

Pixels alone teach motion slowly. They tell nothing about a thing that has missed its place by more than its size, so
nothing pulls a wild sample back, and only a few frames of each sample can be drawn in a step.
"""

import numpy as np
from keras import ops

from foreframe.models.backends import fused
from foreframe.models.generators.base import at_leads
from foreframe.models.generators.tracks import CELL, FINE, affine, camera
from foreframe.models.generators.tracks.encoder import Encoded
from foreframe.models.generators.tracks.renderer import Rendered
from foreframe.models.generators.tracks.tracking import Followed, follow
from foreframe.models.layers import points
from foreframe.models.layers.resampling import pool, upsample
from foreframe.models.layers.residual import absolute
from foreframe.models.layers.shapes import from_planes, to_planes
from foreframe.utils.clip import Tensor

# Under 1, an energy score is lowest for the true distribution without its tails: on a line, here 2.5% on each side.
_SPREAD_WEIGHT = 0.95
_SLOW = 0.3  # Errors are relative to the context's speed plus this, in pixels a frame.
_NEIGHBOUR, _FOREGROUND_REACH, _BACKGROUND_REACH = 2, 1.0, 3.0  # In fine positions.
_BACKGROUND_WEIGHT, _PAINT_WEIGHT = 0.5, 0.5


def loss(context: Encoded, future: Tensor, shifts: tuple[Tensor, Tensor], drawn: Rendered, leads: Tensor) -> Tensor:
    """A scalar, for B contexts and their standardised `future` [B,T,H,W,C].

    `shifts`, which are the result of `renderer.shifts` at all T leads, and the frames `drawn` at `leads` [B,L], are
    those of two samples, concatenated on axis 0.
    """
    last, mask = from_planes(context.frames[:, :, -1]), ops.stop_gradient(context.mask)
    last_grey, future_grey = (ops.mean(frames, axis=-1, keepdims=True) for frames in (last, future))
    filming = affine.at(camera.start(context.course).velocity, points.centres(context.fine, FINE), last.shape[2:4])
    velocity, pan = (filming + upsample(part[..., :2], CELL // FINE) for part in (context.velocity, context.pan))
    front = follow(last_grey, future_grey, mask, velocity, reach=_FOREGROUND_REACH)
    behind = follow(last_grey, future_grey, ops.square(1 - mask), pan, reach=_BACKGROUND_REACH)
    of_paint = _paint_loss(context, drawn, at_leads(future, leads), at_leads(front.shift, leads))
    return _motion_loss(context, *shifts, front, behind) + _PAINT_WEIGHT * of_paint


def _motion_loss(context: Encoded, shifts: Tensor, scrolls: Tensor, front: Followed, behind: Followed) -> Tensor:
    """Energy scores of the mean velocities up to each lead, relative to the speeds in the context."""
    mass = pool(ops.stop_gradient(context.mask), FINE)
    cell_mass, (pace, pan_pace) = pool(mass, 2), ops.split(context.pace + context.camera_pace, 2, axis=-1)
    of_front = _shape_and_place(shifts, front.shift, front.trust * mass)
    of_behind = _energy(scrolls, pool(behind.shift, 2), pool(behind.trust, 2) * (1 - cell_mass))
    speed = _total(pace * cell_mass) / (_total(cell_mass) + 0.01)
    scores = of_front / ((_total(mass) + 4) * (_SLOW + speed))
    scores += _BACKGROUND_WEIGHT * of_behind / _total(_SLOW + pan_pace)
    return ops.mean(scores / np.arange(1, shifts.shape[1] + 1, dtype="float32")[:, None, None, None])


def _total(values: Tensor) -> Tensor:
    return ops.sum(values, axis=(2, 3), keepdims=True)


@fused
def _shape_and_place(samples: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    """The scores of each point's shift, and of its shift against its neighbours', which shows bending and tearing."""
    total = _energy(samples, truth, weights)
    for axis in (2, 3):
        others = (slice(None),) * axis
        first, second = (*others, slice(None, -_NEIGHBOUR)), (*others, slice(_NEIGHBOUR, None))
        samples_apart, truth_apart = (shift[second] - shift[first] for shift in (samples, truth))
        total += _energy(samples_apart, truth_apart, ops.minimum(weights[first], weights[second]))
    return total


def _energy(samples: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    """The energy scores of two samples of vectors, summed over each frame with weights: [B,T,1,1,1]."""

    def distance(a: Tensor, b: Tensor) -> Tensor:
        return ops.sqrt(ops.sum(ops.square(a - b), axis=-1, keepdims=True) + 0.01)

    first, second = ops.split(samples, 2)
    return _total(
        weights * (distance(first, truth) + distance(second, truth) - _SPREAD_WEIGHT * distance(first, second)) / 2
    )


def _paint_loss(context: Encoded, drawn: Rendered, truth: Tensor, shift: Tensor) -> Tensor:
    """The absolute error of what fills a sample's holes, wherever the true foreground has left as well.

    Scored by the frames alone, a hole keeps a ghost of what was there, since that often has not left.
    """
    sources = points.centres(truth, 1) - 0.5 - upsample(shift, FINE)
    left = to_planes(ops.square(1 - points.sample(context.mask_table, sources)))
    weights = ops.stop_gradient(ops.concatenate([left, left]) * ops.square(drawn.hole))
    errors = ops.mean(absolute(drawn.paint - ops.concatenate([to_planes(truth)] * 2)), axis=2, keepdims=True)
    error, area = (ops.sum(part, axis=(1, 2, 3, 4)) for part in (weights * errors, weights))
    return ops.mean(error / (area + 0.01 * np.prod(weights.shape[1:])))
