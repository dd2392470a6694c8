"""Pooling, enlarging and warping clips [B,T,H,W,C], and measuring their flow. Vectors are (down, right), in pixels."""

import numpy as np
from keras import ops

from foreframe.models.backends import fused
from foreframe.models.layers import motion
from foreframe.models.layers.shapes import per_frame
from foreframe.utils.clip import Tensor


def pool(clips: Tensor, size: int) -> Tensor:
    """The means of squares of pixels, of which the sides must hold a whole number: -> [B,T,H/size,W/size,C]."""
    return clips if size == 1 else per_frame(lambda images: ops.average_pool(images, size, size), clips)


def soften(clips: Tensor) -> Tensor:
    """The mean of each pixel and its eight neighbours, or of those that there are."""
    return per_frame(lambda images: ops.average_pool(images, 3, 1, "same"), clips)


def upsample(clips: Tensor, factor: int) -> Tensor:
    """Bilinear enlargement: -> [B,T,H*factor,W*factor,C]."""
    return ops.transpose(motion.enlarge(ops.transpose(clips, (0, 1, 4, 2, 3)), factor), (0, 1, 3, 4, 2))


def lucas_kanade(before: Tensor, after: Tensor) -> Tensor:
    """The flow between grey frames [B,T,H,W,1] of unit contrast, found at three scales: [B,T,H/4,W/4,6]."""
    flows = []
    for scale in (1, 2, 4):
        sums = pool(_products(pool(before, scale), pool(after, scale)), 4 // scale)
        flows.append(scale * _solved(soften(sums) if scale > 1 else sums))
    return ops.concatenate(flows, axis=-1)


def drift(before: Tensor, after: Tensor) -> Tensor:
    """The flow between two such frames [B,1,H,W,1], refined from coarse to fine: [B,1,H/4,W/4,2].

    So it finds fast motion, and a flat place takes the motion of what lies around it.
    """
    flow = upsample(soften(8 * _solved(soften(_products(pool(before, 8), pool(after, 8))))), 2)
    for scale in (4, 2, 1):
        moved = warp(warp_table(pool(before, scale)), upsample(flow, 4 // scale) / scale)
        sums = pool(_products(moved, pool(after, scale)), 4 // scale)
        flow = soften(flow + scale * _solved(soften(sums)))
    return flow


@fused
def _products(before: Tensor, after: Tensor) -> Tensor:
    """Of the slopes in space and time, at each pixel: the terms of Lucas and Kanade's equations."""
    mean = (before + after) / 2
    mean = per_frame(lambda images: ops.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)), "symmetric"), mean)
    down = (mean[:, :, 2:, 1:-1] - mean[:, :, :-2, 1:-1]) / 2
    right = (mean[:, :, 1:-1, 2:] - mean[:, :, 1:-1, :-2]) / 2
    change = after - before
    return ops.concatenate([down * down, right * right, down * right, down * change, right * change], axis=-1)


@fused
def _solved(sums: Tensor) -> Tensor:
    """The flow that sums of `_products` give."""
    yy, xx, xy, yt, xt = ops.split(sums, 5, axis=-1)
    # The ridge makes the flow 0 where the picture is flat, and across an edge where it is an edge.
    ridge = 0.003 + 0.05 * (yy + xx)
    yy, xx = yy + ridge, xx + ridge
    return ops.concatenate([xx * yt - xy * xt, yy * xt - xy * yt], axis=-1) / (yy * xx - xy * xy)


def warp_table(frame: Tensor) -> Tensor:
    """A frame's Lanczos value and two slopes at every half pixel: [B,1,H,W,C] -> [B,1,2H,2W,3C].

    Bilinear resampling blurs. With this table a sharp one needs a single look-up for each pixel.
    """
    height, width, channels = frame.shape[2:]
    (rows, row_slopes), (columns, column_slopes) = _lanczos(height), _lanczos(width)
    planes = ops.transpose(frame[:, 0], (0, 3, 1, 2))
    wide, wide_slopes = ops.matmul(planes, columns.T), ops.matmul(planes, column_slopes.T)
    parts = [ops.matmul(rows, wide), ops.matmul(row_slopes, wide), ops.matmul(rows, wide_slopes)]
    table = ops.transpose(ops.concatenate(parts, axis=1), (0, 2, 3, 1))
    return ops.reshape(table, (-1, 1, 2 * height, 2 * width, 3 * channels))


def _lanczos(length: int) -> tuple[np.ndarray, np.ndarray]:
    """Matrices [2*length,length] that give a line's value, and its slope, at every half pixel."""

    def shifted(offset: float) -> np.ndarray:
        taps = np.arange(-3, length + 3)
        distances = np.arange(2 * length)[:, None] / 2 + offset - taps
        weights = np.where(abs(distances) < 3, np.sinc(distances) * np.sinc(distances / 3), 0)
        repeating_edges = np.eye(length)[taps.clip(0, length - 1)]
        return (weights / weights.sum(axis=1, keepdims=True) @ repeating_edges).astype("float32")

    return shifted(0), 2 * (shifted(0.25) - shifted(-0.25))


@fused
def warp(table: Tensor, flow: Tensor) -> Tensor:
    """Reads a `warp_table` at each pixel plus its flow [B,T,H,W,2]: [B,T,H,W,C]. Only the flow gets a gradient."""
    (height, width), depth = flow.shape[2:4], table.shape[-1]
    places = flow + np.moveaxis(np.indices((height, width), "float32"), 0, -1)
    # Unlike `ops.clip`, this has the same slope on both backends for a place exactly on the edge.
    last = np.array([height - 1, width - 1], "float32")
    places = ops.where(places < 0, 0.0, ops.where(places > last, last, places))
    nearest = ops.stop_gradient(ops.floor(2 * places + 0.5))
    rows, columns = ops.unstack(ops.cast(nearest, "int32"), axis=-1)
    clips = ops.arange(ops.shape(flow)[0], dtype="int32")[:, None, None, None]
    entries = ops.take(ops.reshape(table, (-1, depth)), (clips * 2 * height + rows) * 2 * width + columns, axis=0)
    value, slope_down, slope_right = ops.split(ops.stop_gradient(entries), 3, axis=-1)
    rest = places - nearest / 2
    return value + slope_down * rest[..., :1] + slope_right * rest[..., 1:]
