"""Videos and folders of frames, decoded once at the size of a clip and then read from the cache."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import tqdm

from foreframe.data.clips import framing
from foreframe.data.corpus import Corpus, Excerpt, Part
from foreframe.data.io.cache import MappedArray, cached, cached_json, write_rows
from foreframe.data.options import DataOptions
from foreframe.utils.errors import UserError

_LISTED_FAILURES = 10
_PROBES = 16


@dataclasses.dataclass(frozen=True)
class Video:
    """A sequence that is yet to be decoded. `name`, `split`, `group` and `ranges` are as in `Part`."""

    name: str
    files: Sequence[Path]  # A change to any of them renews the cache.
    frames: Callable[[], Iterator[np.ndarray]]  # Decodes from the start, a frame [H,W,C] at a time.
    split: str | None = None
    group: str | None = None
    ranges: Sequence[tuple[int, int]] | None = None


def read_videos(reels: Sequence[Video], options: DataOptions, *, channels: int | None = None) -> Corpus:
    """A part for each video, cached as frames [T,H,W,C].

    Skips what cannot be decoded, with a warning, unless that is everything.
    """
    native, own_channels = _probe(reels, options)
    size, channels = framing.clip_size(options, native), channels or own_channels
    stored = options.channels if options.channels in (1, 3) else channels

    def load(video: Video) -> Part | UserError:
        def build(folder: Path) -> None:
            frames = (framing.fit(frame[None], size, options.fit) for frame in video.frames())
            converted = (framing.with_channels(frame, stored, name=video.name) for frame in frames)
            write_rows(folder / "frames.npy", _one_depth(converted))

        def original() -> Iterator[np.ndarray]:
            return (framing.with_channels(frame[None], stored, name=video.name) for frame in video.frames())

        recipe = ["frames", options.fit, options.fit != "patch" and size, stored, options.strip_width]
        try:
            frames = MappedArray(cached(video.files, recipe, build, options) / "frames.npy")
        except UserError as error:
            return error
        return Part(
            video.name,
            frames.shape[:1],
            lambda _, times: Excerpt(frames[times]),
            video.split,
            video.group or video.name,
            video.ranges,
            original=original,
        )

    with ThreadPoolExecutor(4) as pool:
        loaded = list(tqdm(pool.map(load, reels), "Decoding", len(reels), leave=False, disable=None, delay=1))
    parts = [part for part in loaded if isinstance(part, Part)]
    failures = [error for error in loaded if isinstance(error, UserError)]
    if not parts:
        raise failures[0]
    notes = [f"Warning: {error}" for error in failures[:_LISTED_FAILURES]]
    if failures:
        notes.append(f"Warning: skipped {len(failures)} of {len(reels)} videos that could not be read.")
    return Corpus(parts=parts, size=native, channels=channels, notes=notes)


def _probe(videos: Sequence[Video], options: DataOptions) -> tuple[framing.Size, int]:
    """The size of the first readable sequence, and 3 channels unless the first few are all grey."""
    failures = []

    def shapes() -> Iterator[list[int]]:
        for video in videos:
            try:
                recipe = ["shape", options.strip_width]
                yield cached_json(video.files, recipe, lambda: next(video.frames()).shape, options)  # noqa: B023
            except UserError as error:
                failures.append(error)

    found = list(itertools.islice(shapes(), _PROBES))
    if not found:
        others = f" The other {len(videos) - 1} cannot be read either." if len(videos) > 1 else ""
        raise UserError(f"{failures[0]}{others}")
    return (found[0][0], found[0][1]), max(shape[2] for shape in found)


def _one_depth(frames: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Gives every frame the bit depth of the first."""
    depth = None
    for frame in frames:
        depth = frame.dtype if depth is None else depth
        if frame.dtype == depth:
            yield frame
        else:
            yield (framing.to_float(frame) * np.iinfo(depth).max).round().astype(depth)
