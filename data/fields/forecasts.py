"""Reads anyone's forecasts from NetCDF, by the time at which each was issued and the times at which it is valid."""

import collections
import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from foreframe.data.dataset import check_frame
from foreframe.data.fields import georeference, netcdf, variables
from foreframe.data.fields.grids import Grid
from foreframe.data.files.survey import Survey
from foreframe.data.options import MAX_VALUES, DataOptions
from foreframe.data.times.time_steps import DAY
from foreframe.data.values import encodings
from foreframe.utils.errors import UserError

_ISSUED = re.compile(r"(forecast_)?reference_time|ref_?time|(init(ial|ialization)?|issue|base|analysis)(_?time)?")
_LEAD = re.compile(r"forecast_period|lead(_?time)?|step|prediction_timedelta")
_MEMBERS = re.compile(r".*(ens|member|reali[sz]ation|number|sample).*")
_SECONDS = {"nanosecond": 1e-9, "second": 1, "s": 1, "minute": 60, "min": 60, "hour": 3600, "h": 3600, "day": DAY}


class _Place(NamedTuple):
    """Where one time of one forecast lies."""

    path: Path
    picks: dict[str, int]


def are_at(path: str) -> bool:
    """Whether a path is a NetCDF file, or a folder of them that is no run."""
    if Path(path, "config.json").exists() or not Path(path).exists():
        return False
    return netcdf.recognises(Survey(DataOptions(data=path)))


class Forecasts:
    """Those in a file or a folder. Times are whole seconds since 1970."""

    def __init__(self, path: str) -> None:
        self.path, options = path, DataOptions(data=path)
        self._open = functools.lru_cache(2)(lambda file: netcdf.CONTAINER.open(file, options)[0])
        self.times: dict[float, dict[float, _Place]] = collections.defaultdict(dict)  # By issue time and valid time.
        survey, grids = Survey(options), []
        for file in [survey.path] if survey.path.is_file() else netcdf.files(survey):
            with netcdf.CONTAINER.locked(file):
                self.variables = _variables(dataset := self._open(file), file)
                name, first = next(iter(self.variables.items()))
                self.grid = Grid(**georeference.describe(dataset, dataset[name], first.sides))
                grids.append((first.grid, {name: one.units for name, one in self.variables.items()}))
                if grids[-1] != grids[0]:
                    raise UserError(f"{file} has another grid, variables or units than the files before it in {path}.")
                self._add_times(dataset, dataset[name], first.sides, file)

    def _add_times(self, dataset: Any, array: Any, sides: tuple[str, str], file: Path) -> None:
        issued, valid = _issued_and_valid(dataset, array, file)
        further = [name for name in array.dims if name not in (*valid.dims, *sides) and array.sizes[name] > 1]
        if odd := [name for name in further if len(further) > 1 or not _MEMBERS.fullmatch(name.lower())]:
            raise UserError(f"{array.name} in {file} has the dimension {odd[0]}, beside members, times and space.")
        for index in np.ndindex(valid.shape):
            own, time = self.times[float(issued.values[index])], float(valid.values[index])
            if time in own:
                raise UserError(f"One time of one forecast comes twice, in {own[time].path} and {file}.")
            own[time] = _Place(file, dict(zip(valid.dims, index, strict=True)))

    def names_for(self, labels: Sequence[str]) -> list[str]:
        """The variable that forecasts each of the truth's: the one of its name, or else the only one."""
        if len(labels) == len(self.variables) == 1:
            return list(self.variables)
        by_label = {one.meaning.get("long_name"): name for name, one in self.variables.items()}
        by_label |= {name: name for name in self.variables}
        if lacking := [label for label in labels if label not in by_label]:
            raise UserError(
                f"{self.path} forecasts {', '.join(self.variables)}, and not {lacking[0]}. Pick with --key."
            )
        return [by_label[label] for label in labels]

    def read(self, names: Sequence[str], issued: float, valid: np.ndarray) -> np.ndarray:
        """[S,T,H,W,C], in the file's units and order, with NaN where it is empty."""
        maps = []
        for path, picks in (self.times[issued][time] for time in valid.tolist()):
            with netcdf.CONTAINER.locked(path):
                chosen = [
                    self._open(path).variables[name].isel(picks).transpose(..., *self.grid.dimensions) for name in names
                ]
                if (size := chosen[0].size * len(names) * len(valid)) > MAX_VALUES:
                    raise UserError(f"One forecast of {path} holds {size:,} values; the limit is {MAX_VALUES:,}.")
                planes = [
                    encodings.decoded(one.values, one.attrs, dtype=np.result_type(one.dtype, "f4").name)
                    for one in chosen
                ]
            maps.append(np.stack(planes, axis=-1).reshape(-1, *self.grid.size, len(names)))
        return np.stack(maps, axis=1)


def _variables(dataset: Any, file: Path) -> dict[str, variables.Variable]:
    """The maps that are forecasts, as against their quantiles and probabilities, or a static mask."""
    arrays = [
        array
        for name, array in dataset.data_vars.items()
        if array.dtype.kind in "iuf"
        and not {"quantile", "threshold"} & set(array.dims)
        and not georeference.is_place(name, array)
    ]
    found = {}
    for array in (array for array in arrays if array.ndim == max(one.ndim for one in arrays)):
        if variable := variables.variable_of(dataset, array):
            check_frame(file, variable.size("Y"), variable.size("X"))
            found[str(array.name)] = variable
    if not found:
        raise UserError(f"{file} has no variable with two dimensions of space.")
    return found


def _issued_and_valid(dataset: Any, array: Any, file: Path) -> tuple[Any, Any]:
    """Two `xarray.Variable`s of one shape. A file that states no issue time begins one step after it."""
    dated, leads = dict[str, Any](), []
    for name, one in dataset.variables.items():
        units, titles = str(one.attrs.get("units", "")), {str(one.attrs.get("standard_name")), name.lower()}
        if not set(one.dims) <= set(array.dims) or one.dtype.kind not in "iuf" or name == "start_time":
            continue
        if " since " in units:
            seconds, calendar = variables.seconds_of(np.ravel(one.values), one.attrs)
            kind = "issued" if any(map(_ISSUED.fullmatch, titles)) else "valid" if "valid" in name else "time"
            dated |= {kind: one.copy(data=np.reshape(seconds, one.shape).round())} if calendar else {}
        elif any(map(_LEAD.fullmatch, titles)) and (size := _SECONDS.get(units, _SECONDS.get(units.removesuffix("s")))):
            leads.append(one.copy(data=np.round(one.values * float(size))))
    # A plain time is the issue time if the leads run along another dimension, or a valid time stands beside it.
    if (
        "time" in dated
        and "issued" not in dated
        and ("valid" in dated or (leads and leads[0].dims != dated["time"].dims))
    ):
        dated["issued"] = dated.pop("time")
    issued, valid = dated.get("issued"), dated.get("valid", dated.get("time"))
    if valid is None and issued is not None and leads:
        valid = issued + leads[0]
    if valid is None:
        raise UserError(f"{file} states no valid times: it needs a time, or a reference time and leads as durations.")
    if issued is None and leads:
        issued = valid - leads[0]
    if issued is None:
        if valid.ndim != 1 or valid.size < 2:
            raise UserError(f"{file} does not say when it was issued. Add a forecast_reference_time.")
        issued = valid.min() - np.diff(np.unique(valid.values)).min()
    issued, valid = issued + 0 * valid, valid + 0 * issued
    return issued.transpose(*valid.dims), valid
