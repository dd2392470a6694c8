"""Resizes, crops and converts frames [T,H,W,C] to the size and channels of a clip."""

import collections
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from foreframe.data.dataset import WHOLE, Window
from foreframe.data.options import DataOptions
from foreframe.utils.errors import UserError

DEFAULT_SIDE = 64
_SAME_SHAPE = 1.05  # Aspect ratios within this factor of each other.
Size = tuple[int, int]


class Shape(NamedTuple):
    """The frame size and --fit chosen for a whole dataset. The fields mean the same as in `Dataset`."""

    size: Size
    fit: str
    notes: list[str]


def common_shape(names: Sequence[str], sizes: Sequence[Size], fit: str) -> Shape:
    """The commonest size within the commonest aspect ratio. --fit=auto crops if some sequences have another ratio."""
    counts = collections.Counter(sizes)
    ratios, weights = np.array([width / height for height, width in counts]), np.array(list(counts.values()))

    def like(size: Size) -> np.ndarray:
        return np.abs(np.log(ratios * size[0] / size[1])) <= np.log(_SAME_SHAPE)

    usual = max(counts, key=lambda size: (weights[like(size)].sum(), counts[size], size[1] / size[0], size))
    alike = dict(zip(counts, like(usual), strict=True))
    odd = [name for name, size in zip(names, sizes, strict=True) if not alike[size]]
    fit = fit if fit != "auto" else "crop" if odd else "resize"
    if not odd or fit == "patch":
        return Shape(usual, fit, [])
    found = (
        f"In {len(odd)} of {len(names)} sequences, such as {odd[0]}, the shape is not that of {usual[0]}x{usual[1]}."
    )
    if fit == "crop":
        return Shape(usual, fit, [f"{found} Frames are cropped to the clip's shape; --fit=resize would squash them."])
    return Shape(usual, fit, [f"{found} Frames are squashed to the clip's shape; --fit=crop would cut their edges."])


def clip_size(options: DataOptions, native: Size) -> Size:
    """The size asked for. A side left unset keeps the data's aspect ratio, and nothing is enlarged unasked."""
    if options.fit == "patch":
        side = options.height or options.width or DEFAULT_SIDE
        return options.height or min(side, native[0]), options.width or min(side, native[1])
    if options.height or options.width:
        factor = options.height / native[0] if options.height else (options.width or 0) / native[1]
    else:
        factor = min(1, DEFAULT_SIDE / max(native))
    height, width = (max(1, round(side * factor)) for side in native)
    return options.height or height, options.width or width


def resize(frames: np.ndarray, size: Size) -> np.ndarray:
    """Averages when shrinking and interpolates when enlarging, from valid cells alone.

    A new cell is missing when less than half of what it is made from is valid.
    """
    if frames.shape[1:3] == size:
        return frames
    if frames.dtype.kind != "f" or (valid := np.isfinite(frames)).all():
        return _resize(frames, size)
    weight = _resize(valid.astype("float32"), size)
    total = _resize(np.where(valid, frames, 0), size)
    return np.divide(total, weight, out=np.full_like(total, np.nan), where=weight >= 0.5)


def _resize(frames: np.ndarray, size: Size) -> np.ndarray:
    if frames.shape[-1] > 4:
        groups = range(0, frames.shape[-1], 4)
        return np.concatenate([_resize(frames[..., start : start + 4], size) for start in groups], axis=-1)
    method = cv2.INTER_AREA if size[0] <= frames.shape[1] and size[1] <= frames.shape[2] else cv2.INTER_LINEAR
    resized = [cv2.resize(frame, size[::-1], interpolation=method) for frame in frames]
    return np.stack(resized).reshape(len(frames), *size, -1)


def crop(frames: np.ndarray, size: Size, place: tuple[float, float] = (0.5, 0.5)) -> np.ndarray:
    """Crops frames [T,H,W,C] to `size`, at `place` as in `window`."""
    return frames[:, *window(frames.shape[1:3], size, place)]


def window(whole: Size, size: Size, place: tuple[float, float]) -> Window:
    """Rows and columns of `size`; `place` runs from 0 (top, left) up to 1 (bottom, right)."""
    top, left = (int(at * (have - want + 1)) for at, have, want in zip(place, whole, size, strict=True))
    return slice(top, top + size[0]), slice(left, left + size[1])


def random_zoom(size: Size, smallest: float, random: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
    """Draws one zoom for frames [T,H,W,C] of `size`, which keeps at least the part `smallest` of each side."""
    part, corner = random.uniform(smallest, 1), (random.random(), random.random())
    inner = max(1, round(part * size[0])), max(1, round(part * size[1]))
    return lambda frames: resize(crop(frames, inner, corner), size)


def fit(frames: np.ndarray, size: Size, mode: str, pixel_aspect: float = 1.0) -> np.ndarray:
    """Crops or resizes frames [T,H,W,C] to `size` as --fit says. Under `patch` they stay whole."""
    return frames if mode == "patch" else resize(frames[:, *kept(frames.shape[1:3], size, mode, pixel_aspect)], size)


def kept(whole: Size, size: Size, mode: str, pixel_aspect: float = 1.0) -> Window:
    """The rows and columns that `fit` keeps: under `crop` the largest middle part of the shape of `size`, else all.

    `pixel_aspect` is the width of a pixel of `whole` over its height.
    """
    if mode != "crop":
        return WHOLE
    height, width = size[0], size[1] / pixel_aspect
    factor = min(whole[0] / height, whole[1] / width)
    return window(whole, (max(1, round(height * factor)), max(1, round(width * factor))), (0.5, 0.5))


def with_channels(frames: np.ndarray, channels: int, *, name: object, picture: bool = True) -> np.ndarray:
    """Turns pictures grey or RGB, dropping alpha. Other values must have the right count already."""
    have = frames.shape[-1]
    if have == channels:
        return frames
    if not picture or channels not in (1, 3) or have not in (1, 3, 4):
        raise UserError(f"{name} has {have} channels, which cannot be made into {channels}.")
    if have == 1:
        return np.repeat(frames, 3, axis=-1)
    if channels == 3:
        return frames[..., :3]
    rows = np.ascontiguousarray(frames[..., :3]).reshape(-1, frames.shape[2], 3)
    return cv2.cvtColor(rows, cv2.COLOR_RGB2GRAY).reshape(*frames.shape[:3], 1)


def to_float(frames: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Converts to float32, scaling unsigned integers to the range 0 to 1."""
    white = np.iinfo(frames.dtype).max if frames.dtype.kind == "u" else 1
    return np.divide(frames, np.float32(white), out=out, dtype="float32")
