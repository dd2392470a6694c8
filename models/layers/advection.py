"""The smooth motion of a field such as rain, measured over several maps. Vectors are (down, right), in pixels."""

import numpy as np
from keras import ops

from foreframe.models.layers import points
from foreframe.models.layers.resampling import blur, flow_products, pool, solve_flow, upsample
from foreframe.utils.clip import Tensor

STRIDE = 8  # Of the flow.
_SCALES = (8, 8, 4, 4, 2)  # Of each Lucas-Kanade step, from coarse to fine.
_NEAR, _FAR = 1.2, 4.0  # The widths over which the flow is averaged, in its own cells.


def steady_flows(maps: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """Where each place was one step earlier, averaged over a narrow and a wide window: [B,1,H/STRIDE,W/STRIDE,2] each.

    One flow is fitted to all pairs of `maps` [B,T,H,W,1], in the cells that are `known` [B,1,H,W,1]. A place without
    texture, such as a dry one, gets the motion of the nearest rain.
    """
    flow = ops.zeros_like(ops.tile(pool(known, STRIDE), (1, 1, 1, 1, 2)))
    for scale in _SCALES:
        small, present = pool(maps, scale), pool(known, scale)
        sources = grid_indices(present) + upsample(flow, STRIDE // scale) / scale
        earlier = ops.concatenate([ops.transpose(small[:, :-1], (0, 4, 2, 3, 1)), present], axis=-1)
        moved = points.sample(points.corner_table(earlier), sources)
        usable = ops.cast(present * moved[..., -1:] > 0.99, "float32") * ops.cast(beyond(sources) <= 0, "float32")
        products = flow_products(ops.transpose(moved[..., :-1], (0, 4, 2, 3, 1)), small[:, 1:])
        sums = pool(ops.mean(products, axis=1, keepdims=True) * usable, STRIDE // scale)
        texture = sums[..., :1] + sums[..., 1:2]
        flow = filled(flow + scale * solve_flow(10 * blur(sums, _NEAR)), ops.sqrt(texture), _NEAR)
    return flow, filled(flow, ops.sqrt(texture), _FAR)


def filled(values: Tensor, weights: Tensor, sigma: float) -> Tensor:
    """A weighted Gaussian mean of [B,T,h,w,C]. Where there is no weight, a wider one, and at last the whole map's."""
    weighted = ops.concatenate([values * weights, weights + ops.zeros_like(values[..., :1])], axis=-1)
    sums = blur(weighted, sigma) + 0.02 * blur(weighted, 4 * sigma) + 4e-4 * ops.mean(weighted, (2, 3), keepdims=True)
    return sums[..., :-1] / (sums[..., -1:] + 1e-9)


def grid_indices(like: Tensor) -> np.ndarray:
    """The row and column of each cell of [B,T,h,w,...]: [h,w,2]."""
    return points.centres(like, 1) - 0.5


def beyond(indices: Tensor) -> Tensor:
    """How many cells the indices [B,T,h,w,2] lie outside their own grid: [B,T,h,w,1]."""
    last = np.array(indices.shape[2:4], "float32") - 1
    return ops.sum(ops.relu(-0.5 - indices) + ops.relu(indices - last - 0.5), axis=-1, keepdims=True)


def mirrored(indices: Tensor) -> Tensor:
    """Indices [B,T,h,w,2] that lie outside their own grid, reflected at its edges."""
    period = 2 * np.array(indices.shape[2:4], "float32")
    offset = indices + 0.5 - period * ops.stop_gradient(ops.round((indices + 0.5) / period))
    return offset * ops.stop_gradient(ops.sign(offset)) - 0.5
