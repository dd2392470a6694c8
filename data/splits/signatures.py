"""What sequences are recognised by: digests of their content, and a few numbers for each frame."""

import collections
import dataclasses
import functools
import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from foreframe.data.clips import framing
from foreframe.data.dataset import Dataset, Part
from foreframe.data.files import progress
from foreframe.data.files.cache import cached
from foreframe.data.files.survey import Survey
from foreframe.data.sequences import Sequences
from foreframe.data.tables.csv_files import is_unnamed
from foreframe.data.times.time_steps import usual_step
from foreframe.utils.files import sampled_digest

_FREQUENCIES, _MOST_COLUMNS = 6, 16
_LUMA = np.array([0.299, 0.587, 0.114], "float32")
# Beyond these, only blocks of frames get signatures. Maps are slower to read than cached pictures.
_MOST_PICTURE_VALUES, _MOST_OTHER_VALUES, _MOST_STORED = 2**31, 2**28, 2**24
_BLOCK, _VALUES_AT_ONCE, _BYTES_DIGESTED = 8, 2**22, 2**16
_CLIP_OPTIONS = {"context", "horizon", "stride", "flip", "random_crop", "pad_short", "resplit", "held_out", "cache_gb"}
_CLIP_OPTIONS |= {"validation_from", "test_from", "rehearsal"}
IN_COLUMNS = ("series", "particles")


@dataclasses.dataclass(frozen=True)
class Signatures:
    """Of N sequences, whose frames are numbered through from 0.

    A frame's signature is the lowest 6x6 terms of its cosine transform, which survive resizing and compression, or
    up to 16 columns of a series.
    """

    kind: str
    names: np.ndarray  # Of a series' S columns or of a field's variables, if the data names them.
    lengths: np.ndarray  # [N]
    keys: np.ndarray  # [N] uint64, of the content. It decides a sequence's split.
    file_keys: np.ndarray  # [N] uint64, of its file and its place there, whichever camera or columns are read; or 0.
    frames: np.ndarray  # [F], the rising numbers of the frames that have a signature,
    values: np.ndarray  # [F,S] float32, and those.

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """The number of each sequence's first frame."""
        return np.cumsum(self.lengths) - self.lengths

    def arrays(self) -> dict[str, Any]:
        """For `np.savez`."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """The reverse of `arrays`."""
        return cls(str(arrays["kind"]), *(arrays[field.name] for field in dataclasses.fields(cls)[1:]))

    def followed_by(self, other: "Signatures") -> "Signatures":
        """The sequences of both, in the columns that they share. If they share none, `other` keeps only its keys."""
        frames, ours, theirs = self.frames, self.values, other.values
        if self.kind == other.kind == "series" and len(shared := np.intersect1d(self.names, other.names)):
            ours, theirs = (one.values[:, np.isin(one.names, shared)] for one in (self, other))
        if (other.kind, theirs.shape[1]) == (self.kind, ours.shape[1]):
            frames, ours = np.r_[frames, other.frames + self.lengths.sum()], np.vstack([ours, theirs])
        lengths, keys = np.r_[self.lengths, other.lengths], np.r_[self.keys, other.keys]
        return Signatures(self.kind, self.names, lengths, keys, np.r_[self.file_keys, other.file_keys], frames, ours)


def signatures_of(sequences: Sequences) -> Signatures:
    """Reads the data once, and keeps the result in the cache. Generated sequences get neither keys nor signatures."""
    options, files = sequences.options, sequences.inventory.paths()
    if not files:
        return _compute(sequences)
    reading = {name: value for name, value in vars(options).items() if name not in _CLIP_OPTIONS}
    recipe = ["frame signatures", reading, sequences.fingerprint, _key(sequences.lengths.tobytes())]
    folder = cached(files, recipe, lambda folder: np.savez(folder / "all.npz", **_compute(sequences).arrays()), options)
    with np.load(folder / "all.npz") as arrays:
        return Signatures.from_arrays(arrays)


def _compute(sequences: Sequences) -> Signatures:
    dataset, members, lengths = sequences.dataset, sequences.members, sequences.lengths
    first = dataset.parts[0].read(0, np.arange(1)).frames
    columns, names = _columns(dataset, first.size)
    width = _FREQUENCIES**2 if columns is None else len(columns)
    most_values = _MOST_PICTURE_VALUES if dataset.kind == "picture" else _MOST_OTHER_VALUES
    most_frames = max(min(most_values // first.size, _MOST_STORED // width), 2 * _BLOCK)
    stored = np.array([not part.endless for part, _ in members])
    period = _BLOCK * _power_of_two(lengths[stored].sum() / most_frames)
    # Of very many sequences only some get signatures. Their keys pick them, so that their copies are picked too.
    one_in = _power_of_two(np.minimum(lengths[stored], _BLOCK).sum() / most_frames)
    file_keys = _file_keys(sequences) * stored

    def sign(number: int) -> tuple[int, np.ndarray, np.ndarray]:
        """Its key, the frames that get a signature, and those signatures."""
        (part, index), key = members[number], None
        if part.keys:
            key = _key(part.keys[index].encode())
        elif dataset.kind != "series":  # The same table can be saved in many ways, so its values are its key.
            key = int(file_keys[number]) or None
        if part.endless or (key and key % one_in):
            return key or 0, np.zeros(0, "int64"), np.zeros((0, width), "float32")
        times = _times(int(lengths[number]), period, sequences.dates[number] if sequences.dates else None)
        pieces = _pieces(times, max(1, _VALUES_AT_ONCE // first.size))
        values = [_signatures(part.read(index, piece).frames, dataset, columns) for piece in pieces]
        signed = np.concatenate(values or [np.zeros((0, width), "float32")])
        return key or _key(signed.tobytes()), times, signed

    numbers = np.split(np.arange(len(members)), np.cumsum([len(part.lengths) for part in dataset.parts])[:-1])
    with progress.reporting("Looking for shared frames"):
        by_part = progress.in_parallel(lambda some: list(map(sign, some)), numbers, fork_safe=dataset.fork_safe)
    keys, times, values = zip(*(one for some in by_part for one in some), strict=True)
    frames = np.concatenate([start + one for start, one in zip(np.cumsum(lengths) - lengths, times, strict=True)])
    return Signatures(dataset.kind, names, lengths, np.array(keys, "uint64"), file_keys, frames, np.concatenate(values))


def _columns(dataset: Dataset, count: int) -> tuple[np.ndarray | None, np.ndarray]:
    """Which of a frame's `count` values are its signature, if it is no map or picture, and `Signatures.names`."""
    names = np.array([] if is_unnamed(dataset.labels) else dataset.labels, str)
    if dataset.kind not in IN_COLUMNS:
        return None, names
    picks = np.linspace(0, count - 1, min(count, _MOST_COLUMNS)).round().astype(int)
    if len(names) != count:
        return picks, names[:0]
    return np.argsort(names)[picks], np.sort(names)[picks]


def _power_of_two(ratio: float) -> int:
    """So that a thinner sample of the same data is part of a denser one."""
    return 2 ** math.ceil(math.log2(max(ratio, 1)))


def _times(length: int, period: int, dates: np.ndarray | None) -> np.ndarray:
    """The first block of frames, and one in each period. Dates place them, so that overlapping archives agree."""
    frames = np.arange(length)
    steps = frames if dates is None or period == _BLOCK else np.round(dates / usual_step(dates))
    return frames[(frames < _BLOCK) | (steps % period < _BLOCK)]


def _pieces(times: np.ndarray, most: int) -> Iterator[np.ndarray]:
    """Consecutive frames, which is what every reader can read."""
    for run in np.split(times, np.flatnonzero(np.diff(times) > 1) + 1):
        for start in range(0, len(run), most):
            progress.tick(len(run[start : start + most]))
            yield run[start : start + most]


def _signatures(frames: np.ndarray, dataset: Dataset, columns: np.ndarray | None) -> np.ndarray:
    """[T,H,W,C] -> [T,S]. Gaps count as 0."""
    if offset := dataset.grid.get("offset"):  # Of large readings the last digits count, whatever was subtracted.
        frames = np.where(np.array(offset) != 0, (frames + np.array(offset)) % 2**16, frames)
    frames = framing.to_float(np.where(np.isfinite(frames), frames, 0) if frames.dtype.kind == "f" else frames)
    if columns is not None:
        return frames.reshape(len(frames), -1).take(columns, axis=1, mode="clip")
    channels = frames.shape[-1]
    weights = _LUMA if (dataset.kind, channels) == ("picture", 3) else np.full(channels, 1 / channels)
    # In float64, a frame gets the same float32 values however many frames are read with it.
    grey = np.asarray(sum(frames[..., channel] * weights[channel] for channel in range(channels)), "float64")
    terms = _cosines(grey.shape[1]) @ grey @ _cosines(grey.shape[2]).T
    return (
        np.where(np.abs(terms) > 1e-9 * np.abs(terms[:, :1, :1]), terms, 0).reshape(len(frames), -1).astype("float32")
    )


@functools.lru_cache(16)
def _cosines(size: int) -> np.ndarray:
    return np.cos(np.pi * np.arange(_FREQUENCIES)[:, None] * (np.arange(size) + 0.5) / size) / size


def _file_keys(sequences: Sequences) -> np.ndarray:
    root = Survey(sequences.options).root if sequences.options.data else None
    content = functools.cache(lambda path: sampled_digest(path, _BYTES_DIGESTED))
    keys: list[int] = []
    earlier: collections.Counter[Path | None] = collections.Counter()  # Parts of the same file.
    for part in sequences.dataset.parts:
        # A video is all there is in its file, so its own key says as much.
        path = None if part.file or not root else _file_of(part, root)
        for index, length in enumerate(part.lengths):
            keys.append(_key(f"{content(path)} {earlier[path]} {index} {length}".encode()) if path else 0)
        earlier[path] += 1
    return np.array(keys, "uint64")


def _file_of(part: Part, root: Path) -> Path | None:
    names: Sequence[str] = (part.name, part.name.rpartition(":")[0])
    return next((root / name for name in names if (root / name).is_file()), None)


def _key(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8])
