"""Finds where the points of the last context frame really went, as a target for the motion that is sampled.

Every future frame is registered to that one frame, by Lucas-Kanade steps from where its points were heading.
Chained optical flow would be simpler, but its points slip off whatever is thin, and then seem to stop.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from keras import ops

from foreframe.models import backends
from foreframe.models.backends import fused
from foreframe.models.generators.tracks import FINE
from foreframe.models.layers import points
from foreframe.models.layers.resampling import blur, flow_products, pool, upsample
from foreframe.utils.clip import Tensor

_SCALES = (4, 2, 2)  # Of the pictures in each step for one frame. Half the size is exact enough, and far cheaper.
_PRIOR = 1e-3  # The pull toward a steady speed, which decides where the picture cannot.
_FAINT = 0.01  # The squared gradient of a picture of unit variance in which little can be followed.
_MISMATCH = 1.5  # A point is lost once its patch differs by about as much as this squared shift would make it.


class Followed(NamedTuple):
    """Each part is [B,T,H/FINE,W/FINE,...]."""

    shift: Tensor  # Since the last context frame, in pixels.
    trust: Tensor  # From 0 to 1. It is 0 where nothing can be followed, and stays so once a point is lost.


def follow(last: Tensor, future: Tensor, layer: Tensor, velocity: Tensor, *, reach: float) -> Followed:
    """Follows the pixels of `last` [B,1,H,W,1] that have weight in `layer` [B,1,H,W,1] through `future` [B,T,H,W,1].

    Frames are grey and of unit variance. `velocity` is a first guess at each fine position, and `reach` the standard
    deviation, in fine positions, of the window that moves as one.
    """
    last, future, layer, velocity = map(ops.stop_gradient, (last, future, layer, velocity))

    def window(values: Tensor) -> Tensor:
        return 0.9 * blur(values, reach) + 0.1 * blur(values, 2.5 * reach)

    sizes = {scale: (pool(last, scale), pool(layer, scale)) for scale in set(_SCALES)}
    small, weights = sizes[_SCALES[-1]]
    products = weights * flow_products(small, small)
    contrast = blur(pool(products[..., :1] + products[..., 1:2], FINE // _SCALES[-1]), reach)

    def step(before: list[Tensor], given: list[Tensor]) -> tuple[list[Tensor], Tensor]:
        shift, speed, trust = before
        tables = {scale: points.corner_table(pool(given[0][:, None], scale)) for scale in sizes}
        after = shift + speed
        for scale in _SCALES:
            after = _registered(*sizes[scale], tables[scale], after, window, scale)
        seen, inside = _looked_up(tables[_SCALES[-1]], after, _SCALES[-1])
        mismatch = blur(pool(weights * inside * ops.square(seen - small), FINE // _SCALES[-1]), reach)
        trust = ops.minimum(trust, ops.exp(-ops.square(mismatch / (_MISMATCH * (contrast + 0.1 * _FAINT)))))
        return [after, after - shift, trust], ops.squeeze(ops.concatenate([after, trust], axis=-1), 1)

    _, found = backends.active().scan(step, [ops.zeros_like(velocity), velocity, ops.ones_like(contrast)], [future])
    shift, trust = ops.split(ops.stop_gradient(found), [2], axis=-1)
    return Followed(shift, trust * contrast / (contrast + _FAINT))


def _looked_up(table: Tensor, shift: Tensor, scale: int) -> tuple[Tensor, Tensor]:
    """A frame at the shifted places, at 1/`scale` of its size, and whether each place is still inside it."""
    shift = upsample(shift, FINE // scale) / scale
    places, size = shift + (points.centres(shift, 1) - 0.5), np.array(shift.shape[2:4], "float32")
    inside = ops.min(ops.clip(ops.minimum(places + 1, size - places), 0, 1), axis=-1, keepdims=True)
    return points.sample(table, places), inside


def _registered(
    template: Tensor, weights: Tensor, table: Tensor, shift: Tensor, window: Callable[[Tensor], Tensor], scale: int
) -> Tensor:
    """One Lucas-Kanade step. It solves for the whole shift of each window, so neighbours cannot drift apart."""
    seen, inside = _looked_up(table, shift, scale)
    yy, xx, xy, yt, xt = ops.split(pool(weights * inside * flow_products(seen, template), FINE // scale), 5, axis=-1)
    down, right = ops.split(shift, 2, axis=-1)
    prior = _PRIOR * (pool(weights, FINE // scale) + 0.01) + 0.03 * (yy + xx)
    yy, xx = yy + prior, xx + prior
    equations = [yy, xx, xy, yy * down + xy * right + scale * yt, xy * down + xx * right + scale * xt]
    return _solved(window(ops.concatenate(equations, axis=-1)))


@fused
def _solved(equations: Tensor) -> Tensor:
    yy, xx, xy, y, x = ops.split(equations, 5, axis=-1)
    return ops.concatenate([xx * y - xy * x, yy * x - xy * y], axis=-1) / (yy * xx - xy * xy)
