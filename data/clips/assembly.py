"""Builds a `Clip` from what a reader returns: size, channels, conditioning, augmentation and the mask."""

from collections.abc import Callable, Sequence

import numpy as np

from foreframe.data.clips import framing
from foreframe.data.dataset import Excerpt, Window
from foreframe.data.options import DataOptions
from foreframe.utils.clip import Clip, Layout, Tensor
from foreframe.utils.errors import UserError

_PATCH_TRIES = 8


def conform(excerpt: Excerpt, layout: Layout, options: DataOptions, *, name: str) -> Excerpt:
    """Gives frames and maps the layout's size and channels, and drops conditioning that is not used."""
    if not layout.traits.on_grid:
        if excerpt.frames.shape[-1] != layout.channels:
            raise UserError(f"{name} has {excerpt.frames.shape[-1]} dimensions, where {layout.channels} are needed.")
        return excerpt
    vectors = excerpt.vectors if layout.vectors else None
    maps = excerpt.maps if layout.maps else None
    for part, wanted in ((vectors, layout.vectors), (maps, layout.maps)):
        if part is not None and part.shape[-1] != wanted:
            raise UserError(f"{name} has {part.shape[-1]} conditioning values a frame, where {wanted} are needed.")
    size = layout.height, layout.width
    frames = framing.fit(excerpt.frames, size, options.fit)
    frames = framing.with_channels(frames, layout.channels, name=name, picture=layout.bounded)
    if maps is not None:
        maps = framing.fit(maps, size, options.fit)
    return Excerpt(frames, vectors, maps, excerpt.coordinates)


def align(vectors: np.ndarray, times: np.ndarray, *, actions: bool) -> np.ndarray:
    """The vector known for each of a clip's frames: [length,A] -> [T,A].

    For actions that is the mean of those since the frame before. Nothing leads to the first frame of a
    clip, which repeats the second's.
    """
    if not actions or len(times) == 1:
        return vectors[times]
    sums = np.add.reduceat(vectors[times[0] : times[-1]], times[:-1] - times[0])
    steps = sums / np.maximum(np.diff(times), 1)[:, None]
    return np.concatenate([steps[:1], steps])


def held(maps: np.ndarray, count: int, context: int) -> np.ndarray:
    """Maps [T,H,W,D] whose first `count` channels stay as the context left them, since their future is not known."""
    maps = maps.copy()
    maps[context:, :, :, :count] = maps[context - 1, :, :, :count]
    return maps


def patch(
    read: Callable[[Window], Excerpt], whole: framing.Size, layout: Layout, random: np.random.Generator, *, name: str
) -> Excerpt:
    """A random patch of frames of the size `whole`. It tries a few times for one that is at least half valid."""
    size = layout.height, layout.width
    if whole[0] < size[0] or whole[1] < size[1]:
        raise UserError(f"{name} is smaller than a patch of {size[0]}x{size[1]}. Lower --height and --width.")
    for _ in range(_PATCH_TRIES):
        excerpt = read(framing.window(whole, size, (random.random(), random.random())))
        if 2 * np.count_nonzero(np.isfinite(excerpt.frames)) >= excerpt.frames.size:
            break
    return excerpt


def augment(
    excerpt: Excerpt, layout: Layout, options: DataOptions, random: np.random.Generator, *, name: str
) -> Excerpt:
    """Draws one patch, zoom and flip, and applies it to every frame of a training clip."""
    if options.fit == "patch":
        whole = excerpt
        size = whole.frames.shape[1], whole.frames.shape[2]
        excerpt = patch(lambda window: _spatial(whole, lambda x: x[:, *window]), size, layout, random, name=name)
    return zoom_and_flip(excerpt, layout, options, random)


def zoom_and_flip(excerpt: Excerpt, layout: Layout, options: DataOptions, random: np.random.Generator) -> Excerpt:
    """Applies --random_crop and --flip to frames that already have the layout's size."""
    size = layout.height, layout.width
    if options.random_crop < 1:
        excerpt = _spatial(excerpt, framing.random_zoom(size, options.random_crop, random))
    if options.flip and random.random() < 0.5:
        excerpt = _spatial(excerpt, lambda x: x[:, :, ::-1])
        if layout.kind == "flow":
            excerpt = excerpt._replace(frames=excerpt.frames * np.array([-1, 1], "float32"))
    return excerpt


def _spatial(excerpt: Excerpt, change: Callable[[np.ndarray], np.ndarray]) -> Excerpt:
    return excerpt._replace(frames=change(excerpt.frames), maps=None if excerpt.maps is None else change(excerpt.maps))


def to_clip(excerpts: Sequence[Excerpt], *, masked: bool) -> Clip:
    """A batch [B,T,H,W,C] in the data's units, from excerpts whose vectors are aligned."""
    frames = np.empty((len(excerpts), *excerpts[0].frames.shape), "float32")
    for row, excerpt in zip(frames, excerpts, strict=True):
        framing.to_float(excerpt.frames, out=row)
    mask = None
    if masked:
        valid = np.isfinite(frames)
        frames[~valid] = 0
        mask = valid.astype("float32")
    vectors = _stacked([excerpt.vectors for excerpt in excerpts])
    return Clip(frames, mask, vectors, _stacked([excerpt.maps for excerpt in excerpts]))


def _stacked(parts: list[Tensor]) -> np.ndarray | None:
    return None if parts[0] is None else np.stack(parts).astype("float32")
