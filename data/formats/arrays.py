"""Clips or series in .npy, .npz and HDF5 files of any size."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np

from foreframe.data.corpus import Corpus, Excerpt, Part, check_frame, choose, split_of_folders
from foreframe.data.io.array_files import ARRAY, open_arrays
from foreframe.data.io.array_meaning import PHYSICAL, Extent, axes_of, extent_of, value_range_of
from foreframe.data.io.cache import cached_json
from foreframe.data.options import DataOptions
from foreframe.data.survey import Survey
from foreframe.utils.errors import UserError
from foreframe.utils.options import numbers

_ACTION_KEYS = ("actions", "action", "conditioning")


@dataclasses.dataclass(frozen=True)
class _Stack:
    """One array of sequences."""

    path: Path
    name: str
    split: str | None
    array: Any
    axes: str
    vectors: Any

    def size(self, letters: str) -> int:
        """The length of the first of these axes that the array has, or 1 if it has none of them."""
        return next((self.array.shape[self.axes.index(letter)] for letter in letters if letter in self.axes), 1)

    def read(self, value_range: str, sequence: int, times: np.ndarray) -> Excerpt:
        """Evenly spaced frames of a sequence as [T,H,W,C], with black and white taken from `value_range`."""
        stride = times[1] - times[0] if len(times) > 1 else 1
        picks = {"N": sequence, "T": slice(times[0], times[-1] + 1, stride)}
        block = self.array[tuple(picks.get(axis, slice(None)) for axis in self.axes)]
        left = self.axes.replace("N", "").replace("D", "C")
        block = block.transpose([left.index(axis) for axis in "THWC" if axis in left])
        frames = block.reshape(len(times), self.size("H"), self.size("W"), self.size("CD"))
        if value_range == PHYSICAL:
            frames = frames.astype("float32")
        elif (value_range, frames.dtype) != ("0,255", np.uint8):
            low, high = numbers(value_range, flag="value_range")
            frames = (frames.astype("float32") - np.float32(low)) / np.float32(high - low)
        if self.vectors is None:
            return Excerpt(frames)
        vectors = np.atleast_1d(self.vectors[sequence] if "N" in self.axes else self.vectors[:]).astype("float32")
        return Excerpt(frames, vectors if vectors.ndim == 2 else np.tile(vectors, (self.size("T"), 1)))


def recognises(survey: Survey) -> bool:
    """Whether there is any .npy, .npz or HDF5 file, whatever it holds."""
    return bool(survey.matching(ARRAY))


def read(options: DataOptions, *, by_rank: dict[int, str] | None = None) -> Corpus:
    """Pictures, fields or series, as the axes and values of the arrays show; a part for each array.

    `by_rank` gives the axes of arrays whose layout the caller has fixed, unless --axes overrides it.
    """
    survey = Survey(options)
    extra = Path(options.conditioning).absolute() if options.conditioning else None
    files = [path for path in survey.require(ARRAY, ".npy, .npz or HDF5 files", None) if path != extra]
    splits = survey.splits(files)
    stacks = [stack for path in files for stack in _stacks(path, survey, options, by_rank or {}, splits[path])]
    if extra:
        if len(stacks) != 1:
            raise UserError("--conditioning goes with a single array. Otherwise store `actions` in each file.")
        stacks = [dataclasses.replace(stacks[0], vectors=next(iter(open_arrays(extra, options).values()), None))]
    for stack in stacks:
        _check(stack, stacks[0], options)
    extents = [
        cached_json([stack.path], ["extent", stack.name], functools.partial(extent_of, stack.array), options)
        for stack in stacks
    ]
    lows, highs, gaps = zip(*extents, strict=True)
    extent, first = Extent(min(lows), max(highs), any(gaps)), stacks[0]
    series = "H" not in first.axes
    stated = options.value_range or (PHYSICAL if series else None)
    if series and stated != PHYSICAL:
        raise UserError("--value_range is for pictures. Series are standardised, and keep their own units.")
    value_range = value_range_of([stack.array.dtype for stack in stacks], extent, stated, name=survey.path)
    meaning = "physical values" if value_range == PHYSICAL else f"pictures from {value_range.replace(',', ' to ')}"
    with_gaps = " with gaps" if extent.gaps else ""
    note = (
        f"{first.name}: {first.array.dtype} {tuple(first.array.shape)} read as {first.axes} (--axes); values "
        f"{extent.low:g} to {extent.high:g}{with_gaps} read as {meaning} (--value_range)."
    )
    parts = []
    for stack in stacks:
        lengths = np.full(stack.size("N"), stack.size("T"))
        parts.append(Part(stack.name, lengths, functools.partial(stack.read, value_range), stack.split))
    if series:
        kind = "series"
    elif value_range == PHYSICAL:
        kind = "field"
    else:
        kind = "picture"
    return Corpus(parts=parts, kind=kind, masked=extent.gaps, actions=True, value_range=value_range, notes=[note])


def _stacks(
    path: Path, survey: Survey, options: DataOptions, by_rank: dict[int, str], split: str | None
) -> list[_Stack]:
    arrays = open_arrays(path, options)
    action_keys = [key for key in arrays if key.rsplit("/", 1)[-1] in _ACTION_KEYS]
    ranks = {key: len(array.shape) for key, array in arrays.items() if key not in action_keys}
    keys = [key for key, rank in ranks.items() if rank == max(ranks.values())]
    if options.key and "" not in arrays:
        # A last part such as `frames` takes that array from every group: demo_0/frames, demo_1/frames, ...
        keys = [key for key in arrays if f"/{key}".endswith(f"/{options.key.lstrip('/')}")]
        keys = keys or [choose(options.key, [key for key in arrays if key], flag="key", where=path)]
    elif not keys:
        raise UserError(f"{path} holds no array of frames.")
    elif len({key.rsplit("/", 1)[-1] for key in keys if not split_of_folders([key])}) > 1:
        raise UserError(f"{path} holds several arrays: {', '.join(keys[:8])}. Pick one with --key.")
    stacks: list[_Stack] = []
    for key in keys:
        name, array = f"{survey.name(path)}:{key}".removesuffix(":"), arrays[key]
        if array.dtype.kind not in "biuf":
            raise UserError(f"{path} holds {array.dtype} values, not real numbers.")
        if 0 in array.shape:
            raise UserError(f"{path} is empty: its shape is {tuple(array.shape)}.")
        stated = options.axes or by_rank.get(len(array.shape))
        axes = axes_of(array, stated, name=name, dataset=options.dataset)
        near = [other for other in action_keys if key.startswith(other[: other.rfind("/") + 1])]
        vectors = arrays[near[0]] if near else None
        if near and options.conditioned and any(stack.vectors is vectors for stack in stacks):
            raise UserError(f"{path} has one array {near[0]!r} for several of frames. Save a file for each.")
        stacks.append(_Stack(path, name, split_of_folders(key.split("/")) or split, array, axes, vectors))
    return stacks


def _check(stack: _Stack, first: _Stack, options: DataOptions) -> None:
    check_frame(stack.path, stack.size("H"), stack.size("W"), stack.size("CD"))
    if (stack.size("CD"), "H" in stack.axes) != (first.size("CD"), "H" in first.axes):
        raise UserError(f"{stack.name} has the shape {stack.array.shape}, unlike {first.name}: {first.array.shape}.")
    if (stack.vectors is None) != (first.vectors is None) and options.conditioned:
        raise UserError(f"Only one of {first.name} and {stack.name} has actions.")
    if stack.vectors is not None and (options.conditioned or options.conditioning):
        shape = tuple(stack.vectors.shape)
        lead = (stack.size("N"),) if "N" in stack.axes else ()
        # The last frame leads nowhere, so its action may be left out.
        steps = (*lead, stack.size("T")), (*lead, stack.size("T") - 1)
        if shape in steps:
            raise UserError(
                f"The conditioning of {stack.name}, of shape {shape}, may be an action for each step or values for "
                f"each sequence. Save it as {(*shape, 1)}, or else repeated at every step as {(*steps[0], shape[-1])}."
            )
        per_step = shape[:-1] in steps
        if stack.vectors.dtype.kind not in "biuf" or not (per_step or lead in (shape, shape[:-1])):
            raise UserError(
                f"The conditioning of {stack.name} has the shape {shape}. It must be {(*lead, stack.size('T'))} + "
                f"(A,) for actions, or {lead} + (A,) for per-sequence values."
            )
