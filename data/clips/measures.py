"""Statistics of a dataset: time step, grid spacing and value ranges. A run stores them to check later input."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from foreframe.data.clips import framing
from foreframe.data.dataset import Dataset, Excerpt, Part
from foreframe.data.fields.grids import METRES, Grid
from foreframe.data.options import DataOptions
from foreframe.data.times import dates, time_steps
from foreframe.data.times.time_steps import FRAME_RATE, SECONDS
from foreframe.data.video.decoding import frame_rate
from foreframe.utils.clip import Layout

SAME = 1.03  # The ratio up to which two steps or spacings are the same.
_SAMPLE_VALUES = 2**24


class Measure(NamedTuple):
    """A time step or a grid spacing. Only those of one unit can be compared."""

    size: float
    unit: str


def spread(dataset: Dataset, most: int) -> list[tuple[Part, int]]:
    """Up to `most` evenly spaced sequences, each as its part and its index there."""
    ends = np.cumsum([len(part.lengths) for part in dataset.parts])
    numbers = np.unique(np.linspace(0, ends[-1] - 1, most).round().astype(int))
    owners = ends.searchsorted(numbers, "right")
    return [
        (dataset.parts[p], int(n - ends[p] + len(dataset.parts[p].lengths)))
        for p, n in zip(owners, numbers, strict=True)
    ]


def step_of(dataset: Dataset, part: Part, index: int) -> Measure | None:
    """The time between two frames of a sequence, if the data states one and keeps to it."""
    if part.clock:
        times = part.clock(index)[-512:]
        dated = times.dtype.kind == "M" or dataset.grid.get("calendar")
        unit = SECONDS if dated else dataset.grid.get("time_unit")
        times = dates.seconds(times) if times.dtype.kind == "M" else times
        if not unit or len(times) < 2 or (np.diff(times) <= 0).any() or time_steps.is_uneven(times):
            return None
        if dated and time_steps.on_working_days(time_steps.on_local_clock(times, part.zone)):
            return Measure(time_steps.DAY, unit)
        step = time_steps.fitted_step(times)
        # Months differ in length.
        if dated and (months := round(step / time_steps.MONTH)) and abs(step / time_steps.MONTH - months) < 0.085:
            step = months * time_steps.MONTH
        return Measure(step, unit)
    if "step" in dataset.grid:
        return Measure(dataset.grid["step"], dataset.grid.get("step_unit", FRAME_RATE))
    rate = part.file and frame_rate(part.file)
    return Measure(1 / float(rate), FRAME_RATE) if rate else None


def spacing_of(grid: Grid | None, layout: Layout, fit: str) -> list[Measure] | None:
    """The grid spacing along y and along x after resizing, if the grid has coordinates."""
    if grid is None or len(grid.axes) < 2 or min(grid.size) < 2:
        return None
    found, size = [], (layout.height, layout.width)
    for side, kept in enumerate(framing.kept(grid.size, size, fit)):
        key, values = str(grid.key(side)), np.asarray(grid.values(side))
        step = float(np.median(np.abs(np.diff(values)))) * (1 if fit == "patch" else len(values[kept]) / size[side])
        unit = grid.axes[key]["units"].lower()
        unit = "degrees" if key in ("lat", "lon") or unit.startswith("degree") else unit
        found.append(Measure(step * METRES[unit], "m") if unit in METRES else Measure(step, unit))
    return found if all(0 < one.size < np.inf for one in found) else None


def thinned(part: Part, rows: int, columns: int) -> Part:
    """Subsamples the maps of a part, with a stride of `rows` along y and of `columns` along x."""
    grid = part.grid and part.grid.thinned(rows, columns)

    def thin(index: int, times: np.ndarray) -> Excerpt:
        whole = part.read(index, times)
        frames, maps = (None if one is None else one[:, ::rows, ::columns] for one in (whole.frames, whole.maps))
        coordinates = (whole.coordinates or {}) | (grid.coordinates() if grid else {})
        return Excerpt(np.asarray(frames), whole.vectors, maps, coordinates)

    return dataclasses.replace(part, read=thin, window=None, grid=grid)


def sample(dataset: Dataset, sequences: int) -> list[Excerpt]:
    """Frames spread evenly over some sequences, a few million values in all."""
    size = dataset.parts[0].read(0, np.arange(1)).frames.size
    chosen = spread(dataset, int(np.clip(_SAMPLE_VALUES // (8 * size), 2, sequences)))
    count = 4 if dataset.parts[0].endless else int(np.clip(_SAMPLE_VALUES // (size * len(chosen)), 4, 4096))
    if dataset.kind != "series":
        count = min(count, max(4, 256 // len(chosen)))
    lengths = [int(part.lengths[index]) for part, index in chosen]
    return [
        part.read(index, np.arange(length)[:: -(length // -count)])
        for (part, index), length in zip(chosen, lengths, strict=True)
        if length
    ]


def measured(dataset: Dataset, layout: Layout, options: DataOptions) -> dict[str, Any]:
    """The statistics that a run stores beside the `grid` of its data.

    `steps` are the least and the greatest time between two frames of a clip, `step` the median, and `spacing` the
    grid spacing, with `other_spacings` and `any_direction` if its grids differ in those.
    `ranges` has the least, median and greatest value of each channel, and `steady` says
    whether it is stationary, unlike a trend or a random walk. If `sampled`, the data may exceed the ranges.
    """
    facts: dict[str, Any] = {}
    if steps := [step for part, index in spread(dataset, 64) if (step := step_of(dataset, part, index))]:
        sizes = sorted(step.size * options.stride for step in steps if step.unit == steps[0].unit)
        facts |= {"step": sizes[len(sizes) // 2], "steps": [sizes[0], sizes[-1]], "step_unit": steps[0].unit}
    grids = [part.grid for part in dataset.parts if part.grid]
    if spacings := {tuple(spacing): None for grid in grids if (spacing := spacing_of(grid, layout, options.fit))}:
        first, *others = ([list(one) for one in spacing] for spacing in spacings)
        facts |= {"spacing": first} | ({"other_spacings": others} if others else {})
    if len({(grid.rises(0), grid.rises(1)) for grid in grids}) > 1:
        facts["any_direction"] = True
    physical, conditioned = layout.kind in ("series", "field"), bool(layout.conditioning_size)
    if physical or conditioned:
        excerpts = sample(dataset, 4 if dataset.parts[0].endless else 256 if physical else 32)
        if physical:
            frames, total = [one.frames for one in excerpts], sum(int(np.sum(p.lengths)) for p in dataset.parts)
            facts |= _ranges(frames) | {"sampled": sum(map(len, frames)) < total}
        if conditioned:
            # The last action leads nowhere, so it may be missing in any data.
            given = [one.vectors[:-1] if layout.vectors else one.maps for one in excerpts]
            facts["conditioning_has_gaps"] = any(np.isnan(one).any() for one in given if one is not None)
    return facts


def _ranges(sequences: Sequence[np.ndarray]) -> dict[str, Any]:
    channels = sequences[0].shape[-1]
    quarters = [
        np.concatenate([np.array_split(frames, 4)[number].reshape(-1, channels) for frames in sequences])
        for number in range(4)
    ]
    quarters = [np.where(np.isfinite(values), values, np.nan) for values in quarters if len(values)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # Of a channel without values, which gets no range.
        lows, highs = (np.array([end(one, axis=0) for one in quarters], "float64") for end in (np.nanmin, np.nanmax))
        middle = np.nanmedian(np.concatenate([one[:: 1 + len(one) // 100_000] for one in quarters]), axis=0)
        drift = np.ptp([np.nanmean(one, axis=0, dtype="float64") for one in quarters], axis=0)
        low, high = np.nanmin(lows, axis=0), np.nanmax(highs, axis=0)
    steady = (highs - lows >= 0.7 * (high - low)).all(axis=0) & (drift <= 0.15 * (high - low))
    return {"ranges": np.nan_to_num([low, middle, high]).T.tolist(), "steady": steady.tolist()}
