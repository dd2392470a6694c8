"""Follows each fine position of the last frame back through the context, and describes how it has been moving."""

import numpy as np
from keras import ops

from foreframe.models.backends import fused
from foreframe.models.generators.tracks import CELL, FINE, affine
from foreframe.models.layers import points
from foreframe.models.layers.resampling import blur, drift, pool, upsample, warp, warp_table
from foreframe.utils.clip import Tensor

STEPS = 7  # How far back it is followed.
_PAIRS = np.flatnonzero(np.tri(STEPS + 1)).astype("int32")
HABITS = len(_PAIRS) + 1
_DECISIVE = 0.2  # The range of the mean relative gain, around 0, over which a velocity goes from doubted to believed.
_STILL = 0.01  # Slower motion, in pixels a frame, is lost in the noise of the flow.


def backward_flows(grey: Tensor) -> Tensor:
    """Frames [B,T,H,W,1] of unit variance -> the flow from each to the one before: [B,T-1,H/FINE,W/FINE,2]."""
    flows = drift(*(ops.reshape(part, (-1, 1, *grey.shape[2:])) for part in (grey[:, :-1], grey[:, 1:])), refinements=2)
    return ops.stop_gradient(ops.reshape(flows, (-1, grey.shape[1] - 1, *flows.shape[2:])))


def past_velocities(flows: Tensor, camera: Tensor) -> tuple[Tensor, Tensor]:
    """`backward_flows` and the camera's part in them -> each point's own velocities, and the camera's.

    They are [B,1,H/FINE,W/FINE,2*STEPS] and [B,1,1,1,STEPS,affine.SIZE], newest first, in pixels a frame.
    Those before the first frame are 0.
    """
    flows, camera = flows[:, -STEPS:], camera[:, -STEPS:]
    count, height, width = flows.shape[1:4]
    tables = points.corner_table(ops.reshape(flows, (-1, 1, height, width, 2)))
    tables = ops.split(ops.reshape(tables, (-1, count, height, width, 8)), count, axis=1)[::-1]
    fields = ops.split(camera, count, axis=1)[::-1]
    place, velocities = points.centres(flows, FINE), list[Tensor]()
    for table, field in zip(tables, fields, strict=True):
        step = points.sample(table, place / FINE - 0.5) if velocities else table[..., :2]
        velocities.append(affine.at(field, place, (FINE * height, FINE * width)) - step)
        place = step + place
    own, of_camera = (parts + [ops.zeros_like(parts[0])] * (STEPS - count) for parts in (velocities, list(fields)))
    return ops.concatenate(own, axis=-1), -ops.stack(of_camera, axis=-2)


def changes(velocities: Tensor) -> Tensor:
    """Velocities [N,STEPS,D] -> the newest of them, and then the accelerations."""
    return ops.concatenate([velocities[:, :1], velocities[:, :-1] - velocities[:, 1:]], axis=1)


def habits(velocities: Tensor) -> Tensor:
    """Velocities [B,1,h,w,STEPS,D] -> [B,1,h,w,HABITS]: whether a motion is steady, slows, swings or trembles.

    They are the dot products of its `changes` and its newest jerk, over its squared speed, and last the logarithm of
    that speed. So what is learned of one motion holds for every direction and speed.
    """
    flat = ops.reshape(ops.stop_gradient(velocities), (-1, *velocities.shape[4:]))
    rows = changes(flat)
    rows = ops.concatenate([rows, rows[:, 1:2] - rows[:, 2:3]], axis=1)
    products = ops.reshape(ops.matmul(rows, ops.swapaxes(rows, 1, 2)), (-1, (STEPS + 1) ** 2))
    square = ops.mean(ops.sum(ops.square(flat[:, :3]), axis=2), axis=1, keepdims=True) + _STILL**2
    found = [0.5 * compressed(ops.take(products, _PAIRS, axis=1) / square), 0.5 * ops.log(square) + 2]
    return ops.reshape(ops.concatenate(found, axis=1), (-1, *velocities.shape[1:4], HABITS))


@fused
def compressed(x: Tensor) -> Tensor:
    """Brings sensor noise and large changes, which differ a hundredfold, to one order of magnitude."""
    return 0.5 * ops.sign(x) * ops.log1p(30 * ops.abs(x))


def borne_out(before: Tensor, after: Tensor, velocity: Tensor, layer: Tensor) -> Tensor:
    """From 0 to 1 at each cell: whether a layer's velocity [B,1,H/CELL,W/CELL,2] explains two frames better than rest.

    The grey frames are [B,1,H,W,1], as is `layer`, the weights of `after`'s pixels. Optical flow spills from a fast
    thing over a faint ground, which a forecast would then drag along.
    """
    moved = warp(warp_table(before), -upsample(velocity, CELL))
    at_rest, moving = (pool(layer * ops.square(after - guess), FINE) for guess in (before, moved))
    votes = blur(pool((at_rest - moving) / (at_rest + moving + 1e-5), CELL // FINE), 1.5)
    return ops.stop_gradient(ops.clip(0.5 + votes / _DECISIVE, 0, 1))
