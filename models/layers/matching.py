"""A cost volume: how well each patch of a frame matches the frame before, at each small displacement."""

from keras import ops

from foreframe.models.backends import fused
from foreframe.models.layers.resampling import pool
from foreframe.utils.clip import Tensor
from foreframe.utils.masked import replicate_pad

_RADIUS, _SCALES = 3, (1, 2)
MATCHES = len(_SCALES) * (2 * _RADIUS + 1) ** 2


def matches(before: Tensor, after: Tensor) -> Tensor:
    """Grey frames [B,1,H,W,1] of unit variance -> [B,1,H/4,W/4,MATCHES], which are 0 where nothing tells them apart.

    Lucas-Kanade flow averages over a small object and what surrounds it. These keep the two apart.
    """
    costs = (pool(_differences(pool(before, scale), pool(after, scale)), 4 // scale) for scale in _SCALES)
    return ops.concatenate([_contrasted(cost) for cost in costs], axis=-1)


def _differences(before: Tensor, after: Tensor) -> Tensor:
    (height, width), steps = after.shape[2:4], range(2 * _RADIUS + 1)
    padded = replicate_pad(before, rows=(_RADIUS, _RADIUS), columns=(_RADIUS, _RADIUS))
    across = ops.concatenate([padded[:, :, :, right : right + width] for right in steps], axis=-1)
    return ops.abs(ops.concatenate([across[:, :, down : down + height] for down in steps], axis=-1) - after)


@fused
def _contrasted(costs: Tensor) -> Tensor:
    likeness = ops.square((ops.min(costs, axis=-1, keepdims=True) + 0.03) / (costs + 0.03))
    return 3 * (likeness - ops.mean(likeness, axis=-1, keepdims=True))
