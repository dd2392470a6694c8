"""Scores NetCDF forecasts, and any runs beside them, at the issue times and valid times that they all have."""

import collections
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from foreframe.config.request import Request
from foreframe.config.settings import READER_FLAGS, Settings
from foreframe.data.clips import framing
from foreframe.data.clips.appearance import Appearance
from foreframe.data.clips.source import Place, Source
from foreframe.data.fields.forecasts import Forecasts
from foreframe.data.fields.grids import Grid
from foreframe.data.options import DataOptions
from foreframe.data.splits.division import as_stated
from foreframe.data.splits.segments import TRAIN
from foreframe.data.times.time_steps import as_text
from foreframe.evaluation import alignment, archive
from foreframe.evaluation.archive import Archived, Timetable
from foreframe.evaluation.extras import Extras
from foreframe.evaluation.scorer import Scorer
from foreframe.evaluation.scoring import Result
from foreframe.evaluation.units import units_of
from foreframe.evaluation.variables import Variables, are_several
from foreframe.inference.cases import Case, Selection, cases
from foreframe.runs.folder import Config
from foreframe.utils.errors import UserError
from foreframe.utils.progress import Progress
from foreframe.utils.scaling import Scaling

_CONTEXT = 4  # Maps that the baselines see, unless a run says otherwise.
_MEASURED = 16  # Forecasts whose truth gives the variables' ranges.
Forecaster = Callable[[float, np.ndarray], np.ndarray]  # The issue time and valid times [T] -> [S,T,H,W,C]


def open_truth(request: Request, first: Forecasts) -> Source:
    """The archive of --truth or --data, whole. Of several variables, it takes those that `first` forecasts."""
    if not (path := request.flags.get("truth", request.flags.get("data"))):
        raise UserError("NetCDF forecasts are scored against an archive of maps. Name it with --truth.")
    flags = {name: request.flags[name] for name in request.flags.keys() & READER_FLAGS}
    options = DataOptions.pick(flags | {"data": path, "context": 1, "horizon": 1, "fit": "patch"})
    try:
        return Source(options, division=as_stated)
    except UserError as error:
        if options.key or "Pick with --key" not in str(error):
            raise
        with contextlib.suppress(UserError):
            return Source(dataclasses.replace(options, key=",".join(first.variables)), division=as_stated)
        raise


class Matched:
    """`files` and `runs` by name. With runs, `clips` are those that they may be scored on, and hold the truth."""

    def __init__(
        self,
        files: Mapping[str, Forecasts],
        source: Source,
        request: Request,
        clips: Selection | None = None,
        runs: Mapping[str, Any] | None = None,
    ) -> None:
        if source.layout.kind != "field" or not source.dates:
            raise UserError(f"{source.options.data} holds no dated maps, so no forecast can be matched with it.")
        self._source, self._request, self._clips = source, request, clips
        self._rows, truth_grid = _records_under(files, source)
        size = min([truth_grid.size, *(one.grid.size for one in files.values())], key=lambda size: size[0] * size[1])
        self._grid, self._shape = (
            truth_grid.fitted(size, "resize"),
            functools.partial(framing.resize, size=(size[0], size[1])),
        )
        self._truth = Timetable(source, self._rows, self._shape)
        if self._truth.has_repeats:
            raise UserError(f"{source.options.data} has several records of the same times. Pick one with --include.")
        aligned = {name: alignment.Aligned(one, source.dataset, truth_grid) for name, one in files.items()}
        self.notes = [note for one in aligned.values() for note in one.notes]
        self.notes += [f"All are averaged to the coarsest grid, of {size[0]}x{size[1]} cells."] * any(
            tuple(one.size) != tuple(size) for one in (truth_grid, *(file.grid for file in files.values()))
        )
        self._windows = self._windows_by_issue() if clips else {}
        self._forecasters: dict[str, Forecaster] = {
            n: functools.partial(self._of_run, f) for n, f in (runs or {}).items()
        }
        self._forecasters |= aligned
        self._issues, self._leads = self._shared_times(files)
        self._context = self._usable_context()

    def _windows_by_issue(self) -> dict[float, tuple[int, list[float]]]:
        """The number and the valid times of each clip of the runs."""
        assert self._clips and self._source.dates
        windows, context, found = (
            self._source.require(self._clips.split, every=1),
            self._source.layout.context,
            {},
        )
        self._clips = self._clips._replace(windows=windows)
        for number, (segment, frames) in enumerate(map(windows.__getitem__, range(len(windows)))):
            if segment["part"] in self._rows["part"]:
                times = np.round(self._source.dates[segment["number"]][frames[context - 1 :]]).tolist()
                found[times[0]] = number, times[1:]
        return found

    def _of_run(self, forecaster: Any, issued: float, valid: np.ndarray) -> np.ndarray:
        assert self._clips
        number, times = self._windows[issued]
        seed = self._request.flags.get("seed", 1)
        (case,) = cases(
            self._clips._replace(numbers=[number]), forecaster, samples=self._request.value("samples"), seed=seed
        )
        return case.samples[:, [times.index(time) for time in valid.tolist()]]

    def _shared_times(self, files: Mapping[str, Forecasts]) -> tuple[np.ndarray, np.ndarray]:
        """The issue times that all have, with the leads in seconds that most of those have."""
        tables = {name: {issued: set(own) for issued, own in one.times.items()} for name, one in files.items()}
        if self._clips:
            tables[f"the {self._clips.split} clips"] = {issued: set(own[1]) for issued, own in self._windows.items()}
        shared = {}
        for issued in sorted(set.intersection(*map(set, tables.values()))):
            valid = np.array(sorted(set.intersection(*(table[issued] for table in tables.values()))))
            if self._truth.has(valid[valid > issued]).any():
                shared[issued] = tuple((valid[valid > issued] - issued).tolist())
        if not shared:
            spans = [f"{name} from {self._span(list(table))}" for name, table in tables.items() if table]
            raise UserError(
                f"No forecast can be scored: the issue times run for {'; '.join(spans)}, "
                f"and the truth from {self._span(self._truth.times)}."
            )
        leads = np.array(collections.Counter(shared.values()).most_common(1)[0][0])
        issues = np.array([issued for issued, own in shared.items() if set(leads) <= set(own)])
        if dropped := len(set.union(*(set(one.times) for one in files.values())) - set(issues)):
            reason = f"lie outside the run's {self._clips.split} clips, or " if self._clips else ""
            self.notes.append(f"Left out {dropped} issue times, which {reason}are not in every file and in the truth.")
        limit = min(len(issues), self._request.flags.get("max_clips", len(issues)))
        leads = leads[self._truth.has(issues[:, None] + leads).any(axis=0)][: self._request.flags.get("horizon")]
        return issues[np.arange(limit) * len(issues) // limit], leads

    def _span(self, times: Any) -> str:
        return " to ".join(self._texts(np.array([min(times), max(times)])))

    def _texts(self, times: np.ndarray) -> list[str]:
        return as_text(times, self._source.dataset.grid.get("calendar") or "standard")

    def _usable_context(self) -> np.ndarray:
        """The offsets in seconds of the maps that the baselines see. There are none unless the leads are even."""
        offsets = -self._leads[0] * np.arange(self._source.layout.context if self._clips else _CONTEXT)
        count = int(self._truth.has(self._issues[:, None] + offsets).all(axis=0).cumprod().sum())
        if not count or not np.array_equal(self._leads, self._leads[0] * np.arange(1, len(self._leads) + 1)):
            self.notes.append("There are no baselines: they need even leads, and the truth at each issue time.")
            count = 0
        return offsets[:count][::-1]

    def case(self, issued: float) -> tuple[Case, dict[str, np.ndarray]]:
        """The truth of one issue time as a case without samples, and the samples of each forecaster."""
        times = issued + np.r_[self._context, self._leads]
        context, truth = np.split(self._truth.maps(times), [len(self._context)])
        drawn = {name: forecaster(issued, issued + self._leads) for name, forecaster in self._forecasters.items()}
        drawn = {name: np.stack([self._shape(sample) for sample in samples]) for name, samples in drawn.items()}
        looks = Appearance(self._grid.rises(0), not self._grid.rises(1))
        name = f"issued {self._texts(np.array([issued]))[0]}"
        return Case(name, context, truth, truth[None][:0], lambda: self._texts(times), appearance=lambda: looks), drawn

    def spread(self, count: int) -> np.ndarray:
        """At most so many issue times, evenly spread."""
        return self._issues[:: -(-len(self._issues) // count)]

    def config(self) -> Config:
        """What pictures need to know of the cases."""
        dataset, layout = self._source.dataset, self._source.layout
        layout = dataclasses.replace(layout, context=len(self._context), horizon=len(self._leads))
        facts: dict[str, Any] = {
            "labels": list(dataset.labels),
            "grid": dataset.grid,
            "actions": False,
            "value_range": None,
        }
        return Config(settings=Settings(), layout=layout, scaling=Scaling(), flags=[], fingerprint="", **facts)

    def score(self) -> dict[str, Result]:
        """A cell that any forecast leaves empty is left out for all. Only the first is set against the baselines."""
        source, lead = self._source, next(iter(self._forecasters))
        measured = Variables.measure(
            (self._truth.maps(t + self._leads) for t in self.spread(_MEASURED)), source.dataset.labels
        )
        scale: dict[str, Any] = {"low": float(measured.low[0]), "high": float(measured.low[0] + measured.ranges[0])}
        scale["variables"] = measured if are_several("field", source.layout.channels) else None
        extras = Extras.asked(self._request, picture=False, horizon=len(self._leads))
        scorers = {name: Scorer(kind="field", extras=extras, **scale) for name in self._forecasters}
        # Forecasts that overlap in time are not independent, so they count as one moment.
        moments = (self._issues - self._issues[0]) // (self._leads[-1] - self._context.min(initial=0))
        units, past = units_of([Place("", 0, 0, moment) for moment in moments.tolist()]), self._archive()
        known, left_out, empty, members = 0, 0, collections.Counter[str](), dict[str, int]()
        with contextlib.closing(Progress(len(self._issues), unit="forecast")) as progress:
            for number, issued in enumerate(self._issues.tolist()):
                case, drawn = self.case(issued)
                valid = np.isfinite(case.truth)
                gaps = {name: valid & ~np.isfinite(samples).all(axis=0) for name, samples in drawn.items()}
                scored = valid & ~np.any(list(gaps.values()), axis=0)
                known, left_out = known + int(valid.sum()), left_out + int((valid & ~scored).sum())
                empty.update({name: int(cells.sum()) for name, cells in gaps.items()})
                archived = past.for_forecast(issued, issued + self._leads) if len(self._context) else Archived()
                for name, samples in drawn.items():
                    if members.setdefault(name, len(samples)) != len(samples):
                        raise UserError(f"The forecasts of {name} differ in their number of members.")
                    own = case._replace(
                        truth=np.where(scored, case.truth, np.nan), samples=np.where(scored, samples, 0)
                    )
                    own = own if name == lead else own._replace(context=case.context[:0])
                    scorers[name].add(
                        own, number=number, unit=units.numbers[number], area=self._grid.area, archived=archived
                    )
                progress.show(number + 1)
        if left_out == known:
            raise UserError("The forecasts are empty wherever the truth is known, so there is nothing to score.")
        facts: dict[str, Any] = {"data": source.options.data, "clips": len(self._issues), "context": len(self._context)}
        facts |= {"horizon": len(self._leads), "lead_seconds": self._leads.tolist()}
        facts |= {"split": self._clips.split, "held_out": self._clips.held_out} if self._clips else {}
        if left_out:
            facts |= {"not_forecast": left_out / known, "empty": {name: n / known for name, n in empty.items() if n}}
        return {
            name: Result(scorer.summary(units=units.kind, samples=members[name], **facts), [], scorer.resampled(), [])
            for name, scorer in scorers.items()
        }

    def _archive(self) -> archive.Archive:
        """Its climatology is of the runs' training maps, or else of those up to the first issue time."""
        source = self._source
        if self._clips:
            past = source.segments[
                (source.segments["split"] == TRAIN) & np.isin(source.segments["part"], self._rows["part"])
            ]
        else:
            past = self._rows.copy()
            ends = [(source.dates or [])[number].searchsorted(self._issues[0], "right") for number in past["number"]]
            past["stop"] = np.clip(ends, past["start"], past["stop"])
        maps = Timetable(source, past, self._shape)
        values = self._grid.size[0] * self._grid.size[1] * source.layout.channels
        return archive.Archive(maps if len(maps.times) >= archive.FEWEST_MAPS else None, self._truth, values)


def _records_under(files: Mapping[str, Forecasts], source: Source) -> tuple[np.ndarray, Grid]:
    """The segments of the truth that cover the same ground as every file, and their grid."""
    rows = source.stated
    firsts = {int(row["part"]): row for row in rows}
    grids = {
        part: source.grid(row) or Grid(size=source.maps(row, np.arange(1)).shape[1:3]) for part, row in firsts.items()
    }
    for one in files.values():
        if not (fitting := {part: grid for part, grid in grids.items() if alignment.covers(grid, one.grid)}):
            raise UserError(
                f"{one.path} has {alignment.described(one.grid)}, and the truth "
                f"{alignment.described(next(iter(grids.values())))}. They must cover the same ground: regrid one."
            )
        grids = fitting
    first = next(iter(grids.values()))
    same = [part for part, grid in grids.items() if (grid.size, grid.axes) == (first.size, first.axes)]
    return rows[np.isin(rows["part"], same)], first
