"""Baselines that a forecaster takes from the archive and not from the context: climatology, and the day before."""

import functools
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from foreframe.data.clips.source import Source
from foreframe.data.splits.segments import lengths_of
from foreframe.data.times.time_steps import DAY, MONTH, usual_step
from foreframe.data.values.offsets import restored

_YEAR, _HOUR = 12 * MONTH, 3600
_LARGEST_MAP = 2**22  # Values. Larger maps get no climatology.
_POOL_VALUES, _CACHED_VALUES = 2**24, 2**27
FEWEST_MAPS, _MOST_MAPS = 8, 64  # In a climatology.
_SHORTEST_RECORD, _SHORTEST_FORECAST = 3 * DAY, 3 * _HOUR  # For the time of day to matter.


class Archived(NamedTuple):
    """What the archive holds for one forecast, with NaN where it has nothing."""

    climate: list[np.ndarray] | None = None  # For each lead, maps [P,H,W,C] of that time of day and of year.
    day_before: np.ndarray | None = None  # [horizon,H,W,C]

    def climatology(self) -> np.ndarray | None:
        """[horizon,H,W,C]: the mean of each lead's maps."""
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Of cells without any value.
            means = {id(maps): maps for maps in self.climate or ()}
            means = {key: np.nanmean(maps, axis=0, dtype="float64").astype(maps.dtype) for key, maps in means.items()}
        return np.stack([means[id(maps)] for maps in self.climate]) if self.climate else None


class Timetable:
    """The maps of some segments of a dated source, by their time in whole seconds."""

    def __init__(self, source: Source, segments: np.ndarray, shape: Callable[[np.ndarray], np.ndarray]) -> None:
        """`shape` brings frames [T,H,W,C] to the size at which they are scored."""
        self._source, self._shape, self._segments = source, shape, segments[lengths_of(segments) > 0]
        dates, lengths = source.dates or [], lengths_of(self._segments)
        spans = [dates[row["number"]][row["start"] : row["stop"]] for row in self._segments]
        self.times, firsts = np.unique(np.round(np.concatenate([np.zeros(0), *spans])), return_index=True)
        self.has_repeats = len(self.times) < lengths.sum()
        self._rows = np.repeat(np.arange(len(lengths)), lengths)[firsts]
        self._frames = firsts - (np.cumsum(lengths) - lengths)[self._rows] + self._segments["start"][self._rows]

    def has(self, times: np.ndarray) -> np.ndarray:
        """Whether there is a map for each."""
        return np.isin(np.round(times), self.times)

    def maps(self, times: np.ndarray) -> np.ndarray:
        """[T,H,W,C] in the data's units, with NaN for a time that has no map."""
        known, planes = self.has(times), []
        for place in np.where(known, self.times.searchsorted(np.round(times)), 0):
            planes.append(self._shape(self._source.maps(self._segments[self._rows[place]], self._frames[place, None])))
        return np.where(known[:, None, None, None], restored(np.concatenate(planes), self._source.dataset.grid), np.nan)


class Archive:
    """For the forecasts of one grid. `past` is what they may learn from, and `observed` all maps of their record."""

    def __init__(self, past: Timetable | None, observed: Timetable, values: int) -> None:
        """A map has this many `values`."""
        self._past, self._observed = past if values <= _LARGEST_MAP else None, observed
        self._count = int(np.clip(_POOL_VALUES // values, FEWEST_MAPS, _MOST_MAPS))
        self._pool = functools.lru_cache(max(2, _CACHED_VALUES // (self._count * values)))(self._read_pool)

    def for_forecast(self, issued: float, valid: np.ndarray) -> Archived:
        """The day before is the newest map of the same time of day that had been observed when it was issued."""
        times, day_before = self._observed.times, None
        is_long = valid[-1] - issued >= _SHORTEST_FORECAST and np.ptp(times) >= 2 * DAY
        if is_long and usual_step(times) < DAY:
            day_before = self._observed.maps(valid - DAY * np.ceil((valid - issued) / DAY))
        return Archived([self._pool(self._alike(time)) for time in valid] if self._past else None, day_before)

    def _alike(self, time: float) -> tuple[float, ...]:
        """Evenly spread times of the past: of the same hour if it spans days, and of the same season if years."""
        assert self._past
        times, step, span = self._past.times, usual_step(self._past.times), np.ptp(self._past.times)
        cycles = [(DAY, max(step, _HOUR), max(step, _HOUR) / 2)] * bool(step < DAY and span >= _SHORTEST_RECORD)
        cycles += [(_YEAR, 5 * DAY, max(step / 2, 15 * DAY))] * bool(step < 0.9 * _YEAR and span + step >= 0.99 * _YEAR)
        for period, rounding, reach in cycles:
            # Rounded, so that neighbouring leads share their maps. A step that is as long needs no rounding.
            centre = time if step >= rounding else rounding * round(time / rounding)
            near = np.abs((times - centre + period / 2) % period - period / 2) <= reach
            # The maps of a single day are weather, not climate.
            times = times[near] if near.any() and np.ptp(times[near]) >= DAY else times
        return tuple(times[np.unique(np.linspace(0, len(times) - 1, self._count).round().astype(int))].tolist())

    def _read_pool(self, times: tuple[float, ...]) -> np.ndarray:
        assert self._past
        return self._past.maps(np.array(times))


def of_parts(
    source: Source, parts: set[int], past: np.ndarray, shape: Callable[[np.ndarray], np.ndarray]
) -> dict[int, Archive]:
    """An archive for each of these parts of a source, or none if it holds no dated maps.

    A climatology is made of the `past` segments of the same part, or else of those on the same grid. Either every
    part gets one or none does, so that all clips are set against the same baselines.
    """
    if source.layout.kind != "field" or not source.dates:
        return {}
    past, every = past[lengths_of(past) > 0], source.dataset.parts

    def own_past(part: int) -> np.ndarray:
        if (past["part"] == part).any() or not (grid := every[part].grid):
            return past[past["part"] == part]
        same = [
            n
            for n, one in enumerate(every)
            if one.grid and (one.grid.size, one.grid.facts()) == (grid.size, grid.facts())
        ]
        return past[np.isin(past["part"], same)]

    pasts, values = {part: own_past(part) for part in parts}, source.largest * source.layout.channels
    known = all(lengths_of(rows).sum() >= FEWEST_MAPS for rows in pasts.values())
    return {
        part: Archive(
            Timetable(source, rows, shape) if known else None,
            Timetable(source, source.stated[source.stated["part"] == part], shape),
            values,
        )
        for part, rows in pasts.items()
    }
