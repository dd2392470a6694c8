"""Reads clips, episodes or series from .npy, .npz, HDF5, MATLAB 7.3 and Zarr files of any size."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from foreframe.data.arrays import positions
from foreframe.data.arrays.array_files import ARRAY, MATLAB, open_arrays
from foreframe.data.arrays.array_meaning import PHYSICAL, Extent, value_range_of
from foreframe.data.arrays.array_views import JoinedFrames
from foreframe.data.arrays.episodes import Store, find_stacks
from foreframe.data.arrays.stacks import Scan, Stack, joined_extent
from foreframe.data.clips.framing import common_shape
from foreframe.data.dataset import Dataset, Part, check_frame
from foreframe.data.files import progress
from foreframe.data.files.cache import cached_json, digest
from foreframe.data.files.survey import Survey
from foreframe.data.options import DataOptions
from foreframe.data.times.frame_names import order_frames
from foreframe.data.values import encodings, offsets
from foreframe.data.video.video_cache import Video, decode_videos
from foreframe.utils.errors import UserError

_FRAMES_AT_ONCE = 256
_LEAST_SIDE, _FEWEST_FRAMES = 16, 4  # Of files with two axes that might be frames rather than series.
FILES = f"{ARRAY}|{MATLAB}"


def recognises(survey: Survey) -> bool:
    """Whether there is any file of arrays, whatever it holds."""
    return bool(survey.matching(FILES) or survey.stores)


def read(options: DataOptions, *, by_rank: dict[int, str] | None = None) -> Dataset:
    """Pictures, fields, series or particles, as the axes and values of the arrays show; a part for each array.

    `by_rank` gives the axes of arrays whose layout the caller has fixed, unless --axes overrides it.
    """
    if positions.wanted(options):
        return positions.read_arrays(options)
    survey = Survey(options)
    return dataset_of(_stores(survey, options, by_rank or {}), options, survey.path, functools.partial(_scan, options))


def dataset_of(stores: list[Store], options: DataOptions, path: Path, scan: Callable[[Stack], Scan]) -> Dataset:
    """As `read`, for arrays that are already open."""
    stacks = [stack for store in stores for stack in store.stacks]
    if options.conditioning:
        if len(stacks) != 1:
            raise UserError("--conditioning goes with a single array. Otherwise store `actions` in each file.")
        vectors = next(iter(open_arrays(Path(options.conditioning), options).values()), None)
        stacks = [dataclasses.replace(stacks[0], vectors=vectors)]
    for stack in stacks:
        _check(stack, stacks[0], options)
    scans = progress.in_parallel(scan, stacks)
    extent, first = joined_extent(scans), stacks[0]
    value_range = _value_range(stacks, extent, options, path)
    kind = "series" if "H" not in first.axes else "field" if value_range == PHYSICAL else "picture"
    shape = common_shape([s.name for s in stacks], [(s.size("H"), s.size("W")) for s in stacks], options.fit)
    dataset = Dataset(
        parts=[_part(stack, scan, value_range) for stack, scan in zip(stacks, scans, strict=True)],
        kind=kind,
        masked=extent.gaps,
        size=shape.size,
        fit=shape.fit,
        actions=True,
        value_range=value_range,
        notes=_notes(first, extent, value_range) + shape.notes,
        details=[f"Left out: {', '.join(stores[0].unused)}"] if stores[0].unused else [],
        ambiguities=[ambiguity for store in stores for ambiguity in store.ambiguities]
        + _may_be_frames(stacks, options),
    )
    if value_range == PHYSICAL:
        return offsets.narrowed(dataset)
    if value_range == "0,255" and not extent.gaps and all(stack.slow and stack.size("C") in (1, 3) for stack in stacks):
        dataset = _through_cache(dataset, stacks, options)
    return dataset


def _stores(survey: Survey, options: DataOptions, by_rank: dict[int, str]) -> list[Store]:
    # MATLAB files beside other arrays are their labels or settings.
    found = survey.matching(ARRAY) + survey.stores or survey.require(MATLAB, "files of arrays", None)
    files = [path for path in found if not options.conditioning or path != Path(options.conditioning).absolute()]
    splits = survey.splits(files)

    def store(arrays: dict[str, Any], paths: list[Path], options: DataOptions) -> Store:
        return find_stacks(arrays, paths, options, name=survey.name(paths[0]), split=splits[paths[0]], by_rank=by_rank)

    if not options.axes or "T" in options.axes.upper():
        return progress.in_parallel(lambda path: store(open_arrays(path, options), [path], options), files)
    # Axes without time say that each file is one frame.
    folders = collections.defaultdict(list)
    for path in files:
        folders[path.parent].append(path)
    stores, with_time = [], dataclasses.replace(options, axes=f"T{options.axes}")
    for ordered in map(order_frames, folders.values()):
        for pieces, paths in ((record, piece) for record in ordered.records for piece in record):
            opened = progress.in_parallel(lambda path: open_arrays(path, options), paths)
            shared = [key for key in opened[0] if all(key in arrays for arrays in opened)]
            stores.append(store({key: JoinedFrames([one[key] for one in opened]) for key in shared}, paths, with_time))
            stores[-1].ambiguities += ordered.ambiguities
            if len(pieces) > 1:
                record = survey.name(pieces[0][0])
                stores[-1].stacks = [dataclasses.replace(stack, record=record) for stack in stores[-1].stacks]
    return stores


def _may_be_frames(stacks: list[Stack], options: DataOptions) -> list[str]:
    shapes = {(stack.axes, *stack.array.shape) for stack in stacks}
    axes, shape = stacks[0].axes, stacks[0].array.shape
    if options.axes or options.dataset == "series" or len(shapes) > 1 or len(stacks) < _FEWEST_FRAMES:
        return []
    if axes != "TD" or min(shape) < _LEAST_SIDE:
        return []
    return [f"Each array in {options.data}, of shape {tuple(shape)}, may be a series or a frame. Pass --axes=TD or HW."]


def _scan(options: DataOptions, stack: Stack) -> Scan:
    bounds = None if stack.bounds is None else digest(stack.bounds.tolist())
    recipe = ["extent and digests", stack.name, stack.axes, bounds, options.missing, options.raw_values, options.level]
    return Scan(*cached_json(stack.files, recipe, stack.scan, options))


def _value_range(stacks: list[Stack], extent: Extent, options: DataOptions, path: Path) -> str:
    stated = options.value_range
    if "H" not in stacks[0].axes:
        if stated not in (None, PHYSICAL):
            raise UserError("--value_range is for pictures. Series are standardised, and keep their own units.")
        stated = PHYSICAL
    elif not stated and stacks[0].holds_images and extent.low >= 0 and 1 < extent.high <= 255:
        stated = "0,255"
    return value_range_of([stack.array.dtype for stack in stacks], extent, stated, name=path)


def _notes(first: Stack, extent: Extent, value_range: str) -> list[str]:
    meaning = "physical values" if value_range == PHYSICAL else f"pictures from {value_range.replace(',', ' to ')}"
    with_gaps = " with gaps" if extent.gaps else ""
    notes = [
        f"{first.name}: {first.array.dtype} {tuple(first.array.shape)} read as {first.axes} (--axes); values "
        f"{extent.low:g} to {extent.high:g}{with_gaps} read as {meaning} (--value_range)."
    ]
    if value_range == PHYSICAL:
        notes += encodings.undeclared_code(extent.low, extent.high, name=first.name)
    return notes


def _part(stack: Stack, scan: Scan, value_range: str) -> Part:
    read_frames, record = functools.partial(stack.read, value_range), stack.record
    return Part(stack.name, stack.lengths, read_frames, stack.split, record, keys=scan.digests, continuous=bool(record))


def _through_cache(dataset: Dataset, stacks: list[Stack], options: DataOptions) -> Dataset:
    """The same pictures, decoded once at the size of a clip, as videos are."""

    def frames_of(stack: Stack, start: int, stop: int) -> Iterator[np.ndarray]:
        for first in range(start, stop, _FRAMES_AT_ONCE):
            block = stack.frames(0, slice(first, min(first + _FRAMES_AT_ONCE, stop)))
            yield from block if block.dtype == np.uint8 else block.round().astype("uint8")

    def first_sequence(stack: Stack) -> Iterator[np.ndarray]:
        start = 0 if stack.bounds is None else stack.bounds[0, 1]
        return (frame[None] for frame in frames_of(stack, int(start), int(start + stack.lengths[0])))

    videos = [Video(s.name, s.files, functools.partial(frames_of, s, 0, s.size("T")), key=s.name) for s in stacks]
    cached, decoded = decode_videos(videos, options)
    if len(decoded) < len(stacks):
        raise UserError(cached.notes[0].removeprefix("Warning: "))
    parts = [
        dataclasses.replace(
            part,
            read=functools.partial(dataclasses.replace(stack, array=one.frames, axes="THWC").read, "0,255"),
            original=functools.partial(first_sequence, stack),
        )
        for part, stack, one in zip(dataset.parts, stacks, decoded, strict=True)
    ]
    return dataclasses.replace(dataset, parts=parts, size=cached.size, channels=cached.channels)


def _check(stack: Stack, first: Stack, options: DataOptions) -> None:
    check_frame(stack.files[0], stack.size("H"), stack.size("W"), stack.size("CD"))
    if (stack.size("CD"), "H" in stack.axes) != (first.size("CD"), "H" in first.axes):
        raise UserError(f"{stack.name} has the shape {stack.array.shape}, unlike {first.name}: {first.array.shape}.")
    if (stack.vectors is None) != (first.vectors is None) and options.conditioned:
        raise UserError(f"Only one of {first.name} and {stack.name} has actions.")
    if stack.vectors is not None and (options.conditioned or options.conditioning):
        shape = tuple(stack.vectors.shape)
        lead = (stack.size("N"),) if "N" in stack.axes else ()
        # The last frame leads nowhere, so its action may be left out.
        steps = (*lead, stack.size("T")), (*lead, stack.size("T") - 1)
        if shape == steps[0] and stack.bounds is not None:
            return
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
