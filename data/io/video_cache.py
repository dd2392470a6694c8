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
class Footage:
    name: str
    files: Sequence[Path]
    frames: Callable[[], Iterator[np.ndarray]]
    split: str | None = None
    group: str | None = None
    ranges: Sequence[tuple[int, int]] | None = None


def read_footage(reels: Sequence[Footage], options: DataOptions, *, channels: int | None = None) -> Corpus:
    """Skips what cannot be decoded, with a warning, unless that is everything."""
    native, own_channels = _probe(reels, options)
    size, channels = framing.clip_size(options, native), channels or own_channels
    stored = options.channels if options.channels in (1, 3) else channels

    def load(reel: Footage) -> Part | UserError:
        def build(folder: Path) -> None:
            frames = (framing.fit(frame[None], size, options.fit) for frame in reel.frames())
            write_rows(
                folder / "frames.npy", _one_depth(framing.with_channels(f, stored, name=reel.name) for f in frames)
            )

        def original() -> Iterator[np.ndarray]:
            return (framing.with_channels(frame[None], stored, name=reel.name) for frame in reel.frames())

        recipe = ["frames", options.fit, options.fit != "patch" and size, stored, options.strip_width]
        try:
            frames = MappedArray(cached(reel.files, recipe, build, options) / "frames.npy")
        except UserError as error:
            return error
        return Part(
            reel.name,
            frames.shape[:1],
            lambda _, times: Excerpt(frames[times]),
            reel.split,
            reel.group or reel.name,
            reel.ranges,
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


def _probe(reels: Sequence[Footage], options: DataOptions) -> tuple[framing.Size, int]:
    """The size of the first readable sequence, and 3 channels unless the first few are all grey."""
    failures = []

    def shapes() -> Iterator[list[int]]:
        for reel in reels:
            try:
                recipe = ["shape", options.strip_width]
                yield cached_json(reel.files, recipe, lambda: next(reel.frames()).shape, options)  # noqa: B023
            except UserError as error:
                failures.append(error)

    found = list(itertools.islice(shapes(), _PROBES))
    if not found:
        others = f" The other {len(reels) - 1} cannot be read either." if len(reels) > 1 else ""
        raise UserError(f"{failures[0]}{others}")
    return (found[0][0], found[0][1]), max(shape[2] for shape in found)


def _one_depth(frames: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Gives every frame the bit depth of the first."""
    depth = None
    for frame in frames:
        depth = frame.dtype if depth is None else depth
        yield (frame if frame.dtype == depth else (framing.to_float(frame) * np.iinfo(depth).max).round().astype(depth))
