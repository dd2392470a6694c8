"""Pooling, upsampling, warping and optical flow of clips [B,T,H,W,C]. Vectors are (down, right), in pixels."""

from collections.abc import Callable

import numpy as np
from keras import ops

from foreframe.models.backends import fused
from foreframe.models.layers.shapes import from_planes, per_frame, to_planes
from foreframe.utils.clip import Tensor

_LONGEST_BY_PRODUCT = 64  # For each pixel, a matrix product costs in proportion to the side.


def pool(clips: Tensor, size: int) -> Tensor:
    """Average pooling. H and W must be multiples of `size`: -> [B,T,H/size,W/size,C].

    On a CPU, `ops.average_pool` takes several times as long when there are few channels.
    """
    if size == 1:
        return clips
    frames, height, width, channels = clips.shape[1:]
    rows = ops.sum(ops.reshape(clips, (-1, size, width * channels)), axis=1)
    cells = ops.sum(ops.reshape(rows, (-1, size, channels)), axis=1)
    return ops.reshape(cells, (-1, frames, height // size, width // size, channels)) / size**2


def box_blur(clips: Tensor) -> Tensor:
    """A 3x3 box blur, which at the edges averages the pixels inside the frame."""
    return per_frame(lambda images: ops.average_pool(images, 3, 1, "same"), clips)


def blur(clips: Tensor, sigma: float) -> Tensor:
    """A Gaussian blur of small maps, which at the edges averages the positions inside the frame."""
    return _gaussian(clips, sigma, np.sum)


def smooth_noise(noise: Tensor, sigma: float) -> Tensor:
    """White noise [B,T,h,w,C] blurred by a Gaussian, and scaled so that its variance stays 1, also at the edges."""
    return _gaussian(noise, sigma, np.linalg.norm)


def gaussian_moments(clips: Tensor, sigma: float) -> Tensor:
    """Gaussian means of the values times powers of their offset from each position: [B,T,h,w,C,3,3].

    Entry [i,j] has the offset down to the power i, and the offset to the right to the power j. [0,0] is `blur`.
    """

    def matrix(length: int) -> np.ndarray:
        offsets = np.arange(length, dtype="float32")[:, None] - np.arange(length, dtype="float32")
        return np.hstack([_gaussian_matrix(length, sigma, np.sum) * offsets**power for power in range(3)])

    frames, height, width, channels = clips.shape[1:]
    moments = ops.reshape(_separable(to_planes(clips), matrix), (-1, frames, channels, 3, height, 3, width))
    return ops.transpose(moments, (0, 1, 4, 6, 2, 3, 5))


def _gaussian(clips: Tensor, sigma: float, size: Callable[..., np.ndarray]) -> Tensor:
    return from_planes(_separable(to_planes(clips), lambda length: _gaussian_matrix(length, sigma, size)))


def _gaussian_matrix(length: int, sigma: float, size: Callable[..., np.ndarray]) -> np.ndarray:
    """A blur of a line, in which the weights of each result have a `size` of 1."""
    weights = np.exp(-0.5 * np.square((np.arange(length)[:, None] - np.arange(length)) / sigma))
    return (np.where(weights > 1e-6, weights, 0) / size(weights, axis=0)).astype("float32")


def upsample(clips: Tensor, factor: int) -> Tensor:
    """Bilinear upsampling: -> [B,T,H*factor,W*factor,C]."""
    height, width = clips.shape[2:4]
    if max(height, width) > _LONGEST_BY_PRODUCT:
        return per_frame(lambda images: ops.image.resize(images, (factor * height, factor * width)), clips)
    return from_planes(upsample_planes(to_planes(clips), factor))


def upsample_planes(x: Tensor, factor: int) -> Tensor:
    """Bilinear upsampling of [...,h,w], as two small matrix products.

    With the gradient on a CPU, 64 flows go from 16x16 to 64x64 in 2.7 ms, where `ops.image.resize` takes 4.4 ms.
    """

    def matrix(length: int) -> np.ndarray:
        sources = np.clip((np.arange(length * factor) + 0.5) / factor - 0.5, 0, length - 1)
        return np.maximum(1 - np.abs(sources[None] - np.arange(length)[:, None]), 0).astype("float32")

    return _separable(x, matrix)


def _separable(x: Tensor, matrix: Callable[[int], np.ndarray]) -> Tensor:
    """Maps both axes of [...,h,w] linearly. `matrix(n)` is [n,m]."""
    down, across = (matrix(length) for length in x.shape[-2:])
    wide = ops.reshape(ops.matmul(ops.reshape(x, (-1, len(across))), across), (-1, len(down), across.shape[1]))
    large = ops.matmul(ops.convert_to_tensor(down.T), wide)
    return ops.reshape(large, (-1, *x.shape[1:-2], down.shape[1], across.shape[1]))


def lucas_kanade(before: Tensor, after: Tensor) -> Tensor:
    """Optical flow between grey frames [B,T,H,W,1] of unit variance, at three scales: [B,T,H/4,W/4,6]."""
    flows = []
    for scale in (1, 2, 4):
        sums = pool(flow_products(pool(before, scale), pool(after, scale)), 4 // scale)
        flows.append(scale * solve_flow(box_blur(sums) if scale > 1 else sums))
    return ops.concatenate(flows, axis=-1)


def drift(before: Tensor, after: Tensor, *, refinements: int = 0) -> Tensor:
    """Pyramidal Lucas-Kanade flow between two grey frames [B,1,H,W,1] of unit variance: [B,1,H/4,W/4,2].

    Going from coarse to fine finds fast motion, and gives a region without texture the motion of its surroundings.
    Each refinement is one more step in narrower windows, which sharpens the flow at the edges of what moves.
    """
    flow = upsample(box_blur(8 * solve_flow(box_blur(flow_products(pool(before, 8), pool(after, 8))))), 2)
    for scale in (4, 2, 1):
        table = warp_table(pool(before, scale))
        warped = warp(table, upsample(flow, 4 // scale) / scale)
        sums = pool(flow_products(warped, pool(after, scale)), 4 // scale)
        flow = box_blur(flow + scale * solve_flow(box_blur(sums)))
    for _ in range(refinements):
        sums = pool(flow_products(warp(table, upsample(flow, 4)), after), 4)
        flow = flow + solve_flow((sums + box_blur(sums)) / 2)
    return flow


@fused
def flow_products(before: Tensor, after: Tensor) -> Tensor:
    """Products of the derivatives in space and time at each pixel: the terms of the Lucas-Kanade equations."""
    mean = (before + after) / 2
    mean = per_frame(lambda images: ops.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)), "symmetric"), mean)
    down = (mean[:, :, 2:, 1:-1] - mean[:, :, :-2, 1:-1]) / 2
    right = (mean[:, :, 1:-1, 2:] - mean[:, :, 1:-1, :-2]) / 2
    change = after - before
    return ops.concatenate([down * down, right * right, down * right, down * change, right * change], axis=-1)


@fused
def solve_flow(sums: Tensor) -> Tensor:
    """Solves the 2x2 Lucas-Kanade system at each position, given local means of `flow_products`."""
    yy, xx, xy, yt, xt = ops.split(sums, 5, axis=-1)
    # Ridge regularisation sets to 0 what the picture cannot show: flow in flat regions, and flow along an edge.
    ridge = 0.003 + 0.05 * (yy + xx)
    yy, xx = yy + ridge, xx + ridge
    return ops.concatenate([xx * yt - xy * xt, yy * xt - xy * yt], axis=-1) / (yy * xx - xy * xy)


def warp_table(frame: Tensor) -> Tensor:
    """A frame's Lanczos-interpolated value and its two derivatives at every half pixel: [B,1,H,W,C] -> [B,1,6H,2W,C].

    Keras's `map_coordinates` is at best bilinear, which blurs. With this table a sharp warp needs no filter.
    The three parts lie one below the other, since a CPU is slow to interleave them.
    """
    height, width, channels = frame.shape[2:]
    (rows, row_slopes), (columns, column_slopes) = _lanczos(height), _lanczos(width)
    lines = ops.reshape(ops.swapaxes(frame[:, 0], 2, 3), (-1, width))

    def widened(matrix: np.ndarray) -> Tensor:
        wide = ops.reshape(ops.matmul(lines, matrix.T), (-1, channels, 2 * width))
        return ops.reshape(ops.swapaxes(wide, 1, 2), (-1, height, 2 * width * channels))

    parts = [ops.matmul(np.vstack([rows, row_slopes]), widened(columns)), ops.matmul(rows, widened(column_slopes))]
    return ops.reshape(ops.concatenate(parts, axis=1), (-1, 1, 6 * height, 2 * width, channels))


def unwarped(table: Tensor) -> Tensor:
    """The frame of a `warp_table`: [B,1,H,W,C]."""
    return table[:, :, : table.shape[2] // 3 : 2, ::2]


def _lanczos(length: int) -> tuple[np.ndarray, np.ndarray]:
    """Matrices [2*length,length] that give a line's value, and its derivative, at every half pixel."""

    def shifted(offset: float) -> np.ndarray:
        taps = np.arange(-3, length + 3)
        distances = np.arange(2 * length)[:, None] / 2 + offset - taps
        weights = np.where(abs(distances) < 3, np.sinc(distances) * np.sinc(distances / 3), 0)
        repeating_edges = np.eye(length)[taps.clip(0, length - 1)]
        return (weights / weights.sum(axis=1, keepdims=True) @ repeating_edges).astype("float32")

    return shifted(0), 2 * (shifted(0.25) - shifted(-0.25))


@fused
def warp(table: Tensor, flow: Tensor) -> Tensor:
    """Warps the frame of a `warp_table` backward by flows [B,T,H,W,2]: [B,T,H,W,C]. Only the flow gets a gradient."""
    (height, width), depth = flow.shape[2:4], table.shape[-1]
    positions = flow + np.moveaxis(np.indices((height, width), "float32"), 0, -1)
    # Unlike `ops.clip`, this has the same gradient on both backends for a position exactly on the edge.
    last = np.array([height - 1, width - 1], "float32")
    positions = ops.where(positions < 0, 0.0, ops.where(positions > last, last, positions))
    nearest = ops.stop_gradient(ops.floor(2 * positions + 0.5))
    rows, columns = ops.unstack(ops.cast(nearest, "int32"), axis=-1)
    clips = ops.arange(ops.shape(flow)[0], dtype="int32")[:, None, None, None]
    entries, part_size = ops.stop_gradient(ops.reshape(table, (-1, depth))), 4 * height * width
    places = 3 * part_size * clips + 2 * width * rows + columns
    value, slope_down, slope_right = (ops.take(entries, places + part * part_size, axis=0) for part in range(3))
    rest = positions - nearest / 2
    return value + slope_down * rest[..., :1] + slope_right * rest[..., 1:]
