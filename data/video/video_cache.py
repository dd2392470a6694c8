"""Videos and folders of frames, decoded once at the size of a clip and then read from the cache."""

import dataclasses
import functools
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from foreframe.data.clips import framing
from foreframe.data.dataset import Dataset, Excerpt, Part
from foreframe.data.files import progress
from foreframe.data.files.cache import Entry, MappedArray, cached_json, digest, write_rows
from foreframe.data.options import DataOptions
from foreframe.data.values import encodings
from foreframe.data.video.decoding import Frame
from foreframe.data.video.frame_times import find_holes, holes_note
from foreframe.data.video.scene_cuts import CutFinder
from foreframe.utils.errors import UserError
from foreframe.utils.files import sampled_digest

_LISTED_FAILURES = 10
_BYTES_DIGESTED = 2**16


@dataclasses.dataclass(frozen=True)
class Video:
    """A sequence that is yet to be decoded. Fields that `Part` has too mean the same."""

    name: str
    files: Sequence[Path]  # A change to any of them invalidates the cache entry.
    frames: Callable[[], Iterator[np.ndarray | Frame]]  # From the start, one [H,W,C] at a time. Floats are physical.
    split: str | None = None
    group: str | None = None
    ranges: Sequence[tuple[int, int]] | None = None
    key: str = ""  # Which of the videos in its files it is, if they hold several.
    label: str = ""
    continuous: bool = False
    fork_safe: bool = False  # Whether `frames` opens its own files, as `forks.mapped` requires.


class CachedFrames:
    """Frames [T,H,W,C] whose entry is checked when they are first read, so that a start need not open every one."""

    def __init__(self, entry: Entry, shape: Sequence[int], dtype: str) -> None:
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self._entry = entry
        self._stored: MappedArray | None = None

    def __getitem__(self, index: Any) -> np.ndarray:
        if self._stored is None:
            self._entry.repair()
            self._stored = self._entry.array("frames.npy")
        return self._stored[index]

    def times(self) -> np.ndarray:
        """Of each frame [T], in seconds; NaN where the video states none."""
        self._entry.repair()
        return self._entry.array("times.npy")[:]


class DecodedVideo(NamedTuple):
    """A cached video, with what was measured while it was decoded."""

    video: Video
    frames: CachedFrames
    original: Callable[[], Iterator[np.ndarray]]  # As in `Part`.
    digest: str  # Of its files, so that it is the same for copies and at any frame size.
    cuts: list[int]
    holes: list[int]  # As in `Part`.
    extent: list[float]  # The least and the greatest physical value.
    gaps: bool

    def part(self) -> Part:
        """The whole video as one sequence."""
        video, frames = self.video, self.frames
        return Part(
            video.name,
            frames.shape[:1],
            lambda _, times: Excerpt(frames[times]),
            video.split,
            video.group or video.name,
            video.ranges,
            holes=self.holes,
            keys=[self.digest],
            continuous=video.continuous,
            original=self.original,
            label=video.label,
            frame_files=video.files if len(video.files) == frames.shape[0] else (),
            file=video.files[0],
        )


class _FrameFormat(NamedTuple):
    """The size and channels that every frame of a dataset is converted to."""

    size: framing.Size
    channels: int
    physical: bool


class _FirstFrame(NamedTuple):
    height: int
    width: int
    channels: int
    physical: bool
    pixel_aspect: float


def read_videos(videos: Sequence[Video], options: DataOptions, *, channels: int | None = None) -> Dataset:
    """A part for each video, cached as frames [T,H,W,C]."""
    dataset, decoded = decode_videos(videos, options, channels=channels)
    dataset.notes.extend(holes_note(sum(len(one.holes) for one in decoded)))
    return dataset


def decode_videos(
    videos: Sequence[Video], options: DataOptions, *, channels: int | None = None
) -> tuple[Dataset, list[DecodedVideo]]:
    """Decodes videos into the cache. Returns the dataset, and the `DecodedVideo` of each of its parts.

    Skips what cannot be decoded, with a warning, unless that is everything.
    """
    shape, own_channels, physical = _probe(videos, options)
    options = dataclasses.replace(options, fit=shape.fit)
    channels = channels or own_channels
    stored = options.channels if options.channels in (1, 3) and not physical else channels
    target = _FrameFormat(framing.clip_size(options, shape.size), stored, physical)
    loaded = _load(videos, target, options)
    decoded = [one for one in loaded if isinstance(one, DecodedVideo)]
    failures = [error for error in loaded if isinstance(error, UserError)]
    if not decoded:
        raise failures[0]
    notes = [f"Warning: {error}" for error in failures[:_LISTED_FAILURES]]
    if failures:
        notes.append(f"Warning: skipped {len(failures)} of {len(videos)} videos that could not be read.")
    if physical:
        low, high = min(one.extent[0] for one in decoded), max(one.extent[1] for one in decoded)
        notes += [f"Values {low:g} to {high:g} read as physical values."]
        notes += encodings.undeclared_code(low, high, name=options.data)
    dataset = Dataset(
        parts=[one.part() for one in decoded],
        kind="field" if physical else "picture",
        masked=any(one.gaps for one in decoded),
        size=shape.size,
        fit=shape.fit,
        channels=channels,
        notes=notes + shape.notes,
        fork_safe=_are_fork_safe(videos),
    )
    return dataset, decoded


def _are_fork_safe(videos: Sequence[Video]) -> bool:
    return all(video.fork_safe for video in videos)


def _decoding_options(video: Video, options: DataOptions) -> list[object]:
    return [video.key, options.strip_width, options.axes, options.level, options.missing]


def _load(videos: Sequence[Video], target: _FrameFormat, options: DataOptions) -> list[DecodedVideo | UserError]:
    """Decodes what the cache lacks. One more entry holds all their metadata, for a quick next start."""
    entries = [_entry(video, target, options) for video in videos]
    names = [entry.folder.parts[-2:] if isinstance(entry, Entry) else None for entry in entries]

    def metadata_or_none(entry: Entry | UserError) -> dict[str, Any] | None:
        return facts if isinstance(facts := _metadata(entry), dict) else None

    def decode_all() -> list[dict[str, Any] | None]:
        return progress.in_parallel(metadata_or_none, entries, fork_safe=_are_fork_safe(videos))

    files = next(video.files for video, name in zip(videos, names, strict=True) if name)
    known = cached_json(files, ["video facts", names], decode_all, options)
    loaded: list[DecodedVideo | UserError] = []
    for video, entry, kept in zip(videos, entries, known, strict=True):
        facts = kept or _metadata(entry)  # A failure is not remembered, since its cause may pass.
        if isinstance(facts, UserError):
            loaded.append(facts)
            continue
        assert isinstance(entry, Entry)
        frames = CachedFrames(entry, facts.pop("shape"), facts.pop("dtype"))
        loaded.append(DecodedVideo(video, frames, functools.partial(_original, video, target, options), **facts))
    return loaded


def _entry(video: Video, target: _FrameFormat, options: DataOptions) -> Entry | UserError:
    recipe = [
        "timed video",
        options.fit,
        options.fit != "patch" and target.size,
        *target[1:],
        *_decoding_options(video, options),
    ]
    try:
        return Entry(video.files, recipe, functools.partial(_store, video, target, options), options, lazy=True)
    except UserError as error:
        return error


def _metadata(entry: Entry | UserError) -> dict[str, Any] | UserError:
    """What `_store` measured, with the shape and dtype of the frames."""
    if isinstance(entry, UserError):
        return entry
    try:
        entry.open()
    except UserError as error:
        return error
    frames = entry.array("frames.npy")
    return json.loads((entry.folder / "facts.json").read_bytes()) | {"shape": frames.shape, "dtype": frames.dtype.str}


def _as_frame(frame: np.ndarray | Frame) -> Frame:
    return frame if isinstance(frame, Frame) else Frame(frame)


def _frames(
    video: Video, target: _FrameFormat, options: DataOptions, *, fit: str
) -> Iterator[tuple[np.ndarray, float]]:
    """[1,H,W,C] each, all of the first one's bit depth, with its time."""
    depth = None
    for frame, time, pixel_aspect in map(_as_frame, video.frames()):
        progress.tick(1)
        if options.missing is not None:
            frame = encodings.without(frame, [options.missing])
        if (frame.dtype.kind == "f") != target.physical:
            raise UserError(f"{video.name} holds {frame.dtype} values, unlike the files before it.")
        frame = framing.fit(frame[None], target.size, fit, pixel_aspect)
        frame = framing.with_channels(frame, target.channels, name=video.name, picture=not target.physical)
        depth = frame.dtype if depth is None else depth
        if frame.dtype != depth:
            frame = (framing.to_float(frame) * np.iinfo(depth).max).round().astype(depth)
        yield frame, time


def _original(video: Video, target: _FrameFormat, options: DataOptions) -> Iterator[np.ndarray]:
    return (frame for frame, _ in _frames(video, target, options, fit="patch"))


def _store(video: Video, target: _FrameFormat, options: DataOptions, folder: Path) -> None:
    finder, extent, gaps, times = CutFinder(), [np.inf, -np.inf], False, []

    def measured_frames() -> Iterator[np.ndarray]:
        nonlocal extent, gaps
        for frame, time in _frames(video, target, options, fit=options.fit):
            times.append(time)
            if target.physical:
                known = frame[np.isfinite(frame)]
                extent = [float(known.min(initial=extent[0])), float(known.max(initial=extent[1]))]
                gaps = gaps or known.size < frame.size
            else:
                finder.add(frame[0])
            yield frame

    write_rows(folder / "frames.npy", measured_frames())
    np.save(folder / "times.npy", times)
    some = video.files[:: len(video.files) // 4 or 1]
    content = digest([sampled_digest(path, _BYTES_DIGESTED) for path in some if path.is_file()])
    holes = find_holes(np.array(times))
    facts = {"digest": content, "cuts": finder.cuts(), "holes": holes, "extent": extent, "gaps": gaps}
    (folder / "facts.json").write_text(json.dumps(facts))


def _probe(videos: Sequence[Video], options: DataOptions) -> tuple[framing.Shape, int, bool]:
    """The shape and the channels that suit the first frames of all the videos, and whether the first is physical."""

    def first_frame(video: Video) -> _FirstFrame | UserError:
        progress.tick()
        try:
            pixels, _, pixel_aspect = _as_frame(next(video.frames()))
        except UserError as error:
            return error
        height, width, channels = pixels.shape
        physical = pixels.dtype.kind == "f" or options.missing is not None
        return _FirstFrame(height, width, channels, physical, pixel_aspect)

    def first_frames() -> list[_FirstFrame | None]:
        found = progress.in_parallel(first_frame, present, fork_safe=_are_fork_safe(present))
        if all(isinstance(one, UserError) for one in found):
            others = f" The other {len(videos) - 1} cannot be read either." if len(videos) > 1 else ""
            raise UserError(f"{found[0]}{others}")
        return [None if isinstance(one, UserError) else one for one in found]

    present = [video for video in videos if video.files[0].exists()] or videos
    recipe = ["first frames", [_decoding_options(video, options) for video in present]]
    known = cached_json([video.files[0] for video in present], recipe, first_frames, options)
    firsts = [(video.name, _FirstFrame(*one)) for video, one in zip(present, known, strict=True) if one]
    physical = firsts[0][1].physical
    names, usable = zip(*(pair for pair in firsts if pair[1].physical == physical), strict=True)
    # Patches are cut from the pixels as they are stored.
    stretches = [1.0 if options.fit == "patch" else one.pixel_aspect for one in usable]
    sizes = [(one.height, max(1, round(one.width * stretch))) for one, stretch in zip(usable, stretches, strict=True)]
    return framing.common_shape(names, sizes, options.fit), max(one.channels for one in usable), physical
