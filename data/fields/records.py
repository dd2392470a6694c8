"""Joins the maps of gridded files along time.

`xarray.open_mfdataset` would need dask, and would open every file at each start.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from foreframe.data.dataset import WHOLE, Part, Window
from foreframe.data.fields import georeference
from foreframe.data.fields.channels import Channel, Channels, indices
from foreframe.data.fields.containers import Container
from foreframe.data.fields.grids import Grid
from foreframe.data.fields.map_sequences import CachedMaps, MapLocation, record_part
from foreframe.data.fields.variables import Variable
from foreframe.data.files.cache import cached_json
from foreframe.data.options import DataOptions
from foreframe.data.times import time_steps
from foreframe.data.times.cycles import cycle_maps
from foreframe.data.values import encodings, offsets
from foreframe.data.values.units import SAME, Conversion
from foreframe.utils.errors import UserError

_MAX_CACHED = 2**22  # Values of a channel in a file. Opening a smaller file takes longer than reading it.
_OPEN_FILES = 8  # Each holds a cache of its own.

Contents = dict[Path, dict[str, Variable]]


class Record(NamedTuple):
    """The files of one recording on one grid."""

    name: str
    split: str | None
    contents: Contents
    static: Contents  # Files of inputs that have no time.


class RecordReader:
    """Makes the parts of a dataset."""

    def __init__(self, container: Container, options: DataOptions) -> None:
        self.container, self.options = container, options
        self._opened = functools.lru_cache(_OPEN_FILES)(lambda path: container.open(path, options))

    def dataset(self, path: Path, name: str) -> Any:
        """The `xarray.Dataset` of a file that holds this variable. Use it under `container.locked`."""
        return next(dataset for dataset in self._opened(path) if name in dataset.data_vars)

    def parts(self, record: Record, channels: Channels, changes: Mapping[tuple[Path, str], Conversion]) -> list[Part]:
        """A part for each ensemble member, or a single one, over the times that every channel has."""
        path, first = next((p, own[n]) for p, own in record.contents.items() if (n := channels.names[0]) in own)
        grid, members, parts = self._grid(path, channels.names[0], first), first.size("N"), []
        static = {name: (path, own[name]) for path, own in record.static.items() for name in own}

        def locations(path: Path, variable: Variable, channel: Channel, member: int) -> list[MapLocation]:
            picks = indices(channel, variable, path)
            if dimension := variable.dimension("N"):
                picks[dimension] = member if variable.size("N") > 1 else 0
            maps = _Maps(self, path, channel.name, variable, picks, changes.get((path, channel.name), SAME))
            return [MapLocation(maps, number) for number in range(variable.size("T"))]

        for member in range(members):
            by_time: dict[str, dict[float, MapLocation]] = {}
            for channel in (one for one in (*channels.predicted, *channels.inputs) if one.name not in static):
                own = by_time.setdefault(channel.label, {})
                for path, variable in ((p, v[channel.name]) for p, v in record.contents.items() if channel.name in v):
                    own |= zip(variable.steps, locations(path, variable, channel, member), strict=True)
            if not (shared := sorted(set.intersection(*map(set, by_time.values())))):
                raise UserError(f"The variables {', '.join(channels.names)} have no time in common.")
            predicted, inputs = (
                [
                    locations(*static[one.name], one, member) * len(shared)
                    if one.name in static
                    else [by_time[one.label][time] for time in shared]
                    for one in group
                ]
                for group in (channels.predicted, channels.inputs)
            )
            times, title = np.array(shared, "float64"), f"{record.name} #{member}" if members > 1 else record.name
            runs, cycles = time_steps.cut_at_gaps(times), _cycles(channels.cycles, first.calendar, grid)
            parts.append(
                record_part(
                    title, predicted, runs, times=times, grid=grid, split=record.split, inputs=inputs, dated=cycles
                )
            )
        return parts

    def _grid(self, path: Path, name: str, variable: Variable) -> Grid:
        def describe() -> dict[str, Any]:
            with self.container.locked(path):
                return georeference.describe(dataset := self.dataset(path, name), dataset[name], variable.sides)

        def read_places() -> np.ndarray:
            with self.container.locked(path):
                return georeference.places_of(self.dataset(path, name), facts["places"], variable.sides)

        facts = (
            describe() if path.is_dir() else cached_json([path], ["grid", name, variable.sides], describe, self.options)
        )
        stated: dict[str, Any] = {key: tuple(one) if isinstance(one, list) else one for key, one in facts.items()}
        return Grid(**stated, read_places=read_places if "places" in facts else None)


def _cycles(
    names: Sequence[str], calendar: str | None, grid: Grid
) -> Callable[[np.ndarray, Window], np.ndarray] | None:
    longitudes = grid.values(1) if "lon" in grid.axes else None

    def maps(times: np.ndarray, window: Window) -> np.ndarray:
        size = [len(range(side)[part]) for side, part in zip(grid.size, window, strict=True)]
        return cycle_maps(names, times, calendar, size, None if longitudes is None else longitudes[window[1]])

    return maps if names else None


class _Maps:
    """One channel of one file. It is cached in blocks as they are first read, or if it is large, read in place."""

    def __init__(
        self,
        reader: RecordReader,
        path: Path,
        name: str,
        variable: Variable,
        picks: dict[str, int | None],
        change: Conversion,
    ) -> None:
        self._reader, self._path, self._name, self._variable = reader, path, name, variable
        self._picks, self._change, self._blocks = picks, change, dict[int, CachedMaps]()
        self._length = max(1, _MAX_CACHED // math.prod(map(variable.size, "YX")))
        self._is_cached = not reader.container.reads_patches or math.prod(map(variable.size, "TYX")) <= _MAX_CACHED

    def read(self, times: Sequence[int], window: Window) -> np.ndarray:
        if not self._is_cached:
            return self._in_place(times, window)
        if self._length >= self._variable.size("T"):
            return self._block(0).read(times, window)
        return np.concatenate([self._block(time // self._length).read([time % self._length], window) for time in times])

    def _block(self, number: int) -> CachedMaps:
        if number not in self._blocks:
            options, times = self._reader.options, range(self._variable.size("T"))[number * self._length :]
            recipe = [
                self._name,
                self._variable.sides,
                self._picks,
                options.missing,
                self._change,
                number,
                self._length,
            ]
            decode = functools.partial(self._in_place, times[: self._length], WHOLE)
            self._blocks[number] = CachedMaps(self._path, recipe, decode, options)
        return self._blocks[number]

    def _in_place(self, times: Sequence[int], window: Window) -> np.ndarray:
        wanted = zip(map(self._variable.dimension, "TYX"), (list(times), *window), strict=True)
        index = {dimension: part for dimension, part in wanted if dimension}
        picks = {dimension: pick for dimension, pick in self._picks.items() if pick is not None}
        with self._reader.container.locked(self._path):
            variable = self._reader.dataset(self._path, self._name).variables[self._name]
            stored = variable.isel(picks | index).load().transpose(..., *index).values
        exact = offsets.is_exact_in_float32(stored.dtype) and "add_offset" not in variable.attrs
        maps = encodings.decoded(
            stored, variable.attrs, self._reader.options.missing, "float32" if exact else "float64"
        )
        if len(picks) < len(self._picks):
            maps = functools.reduce(lambda known, later: np.where(np.isnan(known), later, known), maps)
        maps = offsets.compact(self._change(maps))
        return maps.reshape(-1, *maps.shape[-2:]) if self._variable.dimension("T") else maps[None].repeat(len(times), 0)
