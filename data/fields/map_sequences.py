"""Joins 2D fields from many files along time. A patch can be read without the rest of its map."""

import itertools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from foreframe.data.dataset import WHOLE, Excerpt, Part, Window
from foreframe.data.fields.grids import Grid
from foreframe.data.files.cache import Entry
from foreframe.data.options import DataOptions

_MAX_DISTINCT = 4096


class Maps(Protocol):
    """The maps of one quantity in one file."""

    def read(self, times: Sequence[int], window: Window) -> np.ndarray:
        """[T,H,W], NaN where missing. It is float64 only where float32 might round away the changes in time."""


class CachedMaps:
    """Maps [T,H,W] that are decoded once. Maps with few distinct values, such as radar, are cached as indices."""

    def __init__(self, path: Path, recipe: Any, decode: Callable[[], np.ndarray], options: DataOptions) -> None:
        def build(folder: Path) -> None:
            maps = decode()
            levels = np.unique(maps)
            if len(levels) <= _MAX_DISTINCT:
                maps = levels.searchsorted(maps).astype(np.min_scalar_type(len(levels)))
                np.save(folder / "levels.npy", levels)
            np.save(folder / "maps.npy", np.ascontiguousarray(maps))

        entry = Entry([path], ["maps", recipe], build, options)
        self._stored = entry.array("maps.npy")
        self._levels = np.load(entry.folder / "levels.npy") if self._stored.dtype.kind == "u" else None
        self.shape = self._stored.shape

    def read(self, times: Sequence[int], window: Window) -> np.ndarray:
        """Reads the window's rows alone, which is several times quicker than mapping the file."""
        stored, (_, height, width) = self._stored, self.shape
        top, bottom, _ = window[0].indices(height)
        row = width * stored.dtype.itemsize
        file = os.open(stored.ready(), os.O_RDONLY)
        try:
            rows = [os.pread(file, (bottom - top) * row, stored.offset + (time * height + top) * row) for time in times]
        finally:
            os.close(file)
        maps = np.frombuffer(b"".join(rows), stored.dtype).reshape(len(times), -1, width)[:, :, window[1]]
        return maps if self._levels is None else self._levels.take(maps, mode="clip")


class MapLocation(NamedTuple):
    """One map: the `Maps` of its file, and its index along time there."""

    maps: Maps
    time: int


def record_part(
    name: str,
    channels: Sequence[Sequence[MapLocation]],
    runs: Sequence[np.ndarray],
    *,
    times: np.ndarray,
    grid: Grid,
    split: str | None,
    continuous: bool = True,
    inputs: Sequence[Sequence[MapLocation]] = (),
    dated: Callable[[np.ndarray, Window], np.ndarray] | None = None,
) -> Part:
    """A `Part` with a sequence for each of `runs`, which index `times`. Each channel has a map for each time.

    The excerpts' `maps` are the channels of `inputs`, and then those that `dated` makes of their times.
    """
    axes = grid.coordinates()

    def read_window(run: int, frames: np.ndarray, window: Window) -> Excerpt:
        numbers = runs[run][frames]
        planes, maps = (
            [_read_maps([locations[number] for number in numbers.tolist()], window)[..., None] for locations in group]
            for group in (channels, inputs)
        )
        maps += [dated(times[numbers], window)] if dated else []
        return Excerpt(
            planes[0] if len(planes) == 1 else np.concatenate(planes, axis=-1),
            maps=np.concatenate(maps, axis=-1, dtype="float32") if maps else None,
            coordinates={"time": times[numbers], **axes},
        )

    return Part(
        name,
        [len(run) for run in runs],
        lambda run, frames: read_window(run, frames, WHOLE),
        split,
        group=name if continuous else None,
        continuous=continuous,
        window=read_window,
        clock=lambda run: times[runs[run]],
        zone="UTC",
        grid=grid,
    )


def _read_maps(locations: list[MapLocation], window: Window) -> np.ndarray:
    by_file = itertools.groupby(locations, lambda location: location.maps)
    return np.concatenate([maps.read([location.time for location in group], window) for maps, group in by_file])
