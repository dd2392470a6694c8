"""Finds where the points of the last context frame really went, as a target for the motion that is sampled.

Every future frame is registered to that one frame, by Lucas-Kanade steps from where its points were heading.
Chained optical flow would be simpler, but its points slip off whatever is thin, and then seem to stop.
"""

from typing import NamedTuple

import numpy as np
from keras import ops

from foreframe.models import backends
from foreframe.models.generators.tracks import FINE, rigid_windows
from foreframe.models.layers import points
from foreframe.models.layers.resampling import blur, flow_products, pool, upsample
from foreframe.utils.clip import Tensor

# Pictures are registered at half their size, which is far cheaper. A step at a quarter loses fine textures.
_SCALE, _STEPS = 2, 3
_PRIOR = 1e-3  # The pull toward a steady speed, which decides where the picture cannot.
_KEPT_SPIN = 0.7  # Where the picture does not show a spin, it dies away.
_FAINT = 0.01  # The squared gradient of a picture of unit variance in which little can be followed.
_MISMATCH = 1.5  # A point is lost once its patch differs by about as much as this squared shift would make it.


class Followed(NamedTuple):
    """Each part is [B,T,H/FINE,W/FINE,...]."""

    shift: Tensor  # Since the last context frame, in pixels.
    trust: Tensor  # From 0 to 1. It is 0 where nothing can be followed, and stays so once a point is lost.


def follow(last: Tensor, future: Tensor, layer: Tensor, velocity: Tensor, *, reach: float) -> Followed:
    """Follows the pixels of `last` [B,1,H,W,1] that have weight in `layer` [B,1,H,W,1] through `future` [B,T,H,W,1].

    Frames are grey and of unit variance. `velocity` is a first guess at each fine position, and `reach` the standard
    deviation, in fine positions, of the window that shifts and turns as one.
    """
    last, future, layer, velocity = map(ops.stop_gradient, (last, future, layer, velocity))
    small, weights = pool(last, _SCALE), pool(layer, _SCALE)
    products = weights * flow_products(small, small)
    contrast = blur(pool(products[..., :1] + products[..., 1:2], FINE // _SCALE), reach)

    def step(before: list[Tensor], given: list[Tensor]) -> tuple[list[Tensor], Tensor]:
        pose, speed, trust = before
        table = points.corner_table(pool(given[0][:, None], _SCALE))
        after = pose + speed * np.array([1, 1, _KEPT_SPIN], "float32")
        for _ in range(_STEPS):
            after = _registered(small, weights, table, after, reach)
        seen, inside = _looked_up(table, after[..., :2])
        mismatch = blur(pool(weights * inside * ops.square(seen - small), FINE // _SCALE), reach)
        trust = ops.minimum(trust, ops.exp(-ops.square(mismatch / (_MISMATCH * (contrast + 0.1 * _FAINT)))))
        return [after, after - pose, trust], ops.squeeze(ops.concatenate([after[..., :2], trust], axis=-1), 1)

    speed = ops.concatenate([velocity, ops.zeros_like(contrast)], axis=-1)  # A pose is a shift and an angle.
    _, found = backends.active().scan(step, [ops.zeros_like(speed), speed, ops.ones_like(contrast)], [future])
    shift, trust = ops.split(ops.stop_gradient(found), [2], axis=-1)
    return Followed(shift, trust * contrast / (contrast + _FAINT))


def _looked_up(table: Tensor, shift: Tensor) -> tuple[Tensor, Tensor]:
    """A frame at the shifted places, at the reduced size, and whether each place is still inside it."""
    shift = upsample(shift, FINE // _SCALE) / _SCALE
    places, size = shift + (points.centres(shift, 1) - 0.5), np.array(shift.shape[2:4], "float32")
    inside = ops.min(ops.clip(ops.minimum(places + 1, size - places), 0, 1), axis=-1, keepdims=True)
    return points.sample(table, places), inside


def _registered(template: Tensor, weights: Tensor, table: Tensor, pose: Tensor, reach: float) -> Tensor:
    """One Lucas-Kanade step. It solves for the whole shift of each window, so neighbours cannot drift apart."""
    shift, angle = ops.split(pose, [2], axis=-1)
    seen, inside = _looked_up(table, shift)
    products = pool(weights * inside * flow_products(seen, template), FINE // _SCALE)
    yy, xx, xy, mismatch = ops.split(products, [1, 2, 3], axis=-1)
    prior = _PRIOR * (pool(weights, FINE // _SCALE) + 0.01) + 0.03 * (yy + xx)
    # The gradients are along the template's axes, and the shift along those of the frame in which it has turned.
    turn = points.rotation(angle)
    structure = rigid_windows.Structure.of(yy + prior, xx + prior, xy).turned(turn)
    target = structure.times(shift) + _SCALE * points.rotate(turn, mismatch)
    return ops.concatenate(rigid_windows.fit(structure, target, angle, reach), axis=-1)
