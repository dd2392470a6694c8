"""Finds the variables of a gridded file: their dimensions, units, times and grids."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from foreframe.data.fields import georeference
from foreframe.data.fields.containers import Container
from foreframe.data.options import DataOptions
from foreframe.data.times import dates
from foreframe.data.times.time_steps import DAY, EPOCH, unusual_steps

_NAMES = {
    "T": r"(valid_?|x)?times?(_counter)?|t|dates?|days?|months?|years?|frames?",
    "Y": r"y|r?lat(itude)?|nav_lat|south_north|northing|rows?|n?j|ny",
    "X": r"x|r?lon(gitude)?|nav_lon|west_east|easting|col(umn)?s?|n?i|nx",
    "N": r"(ensemble|member|number|realization|sample|trajectory|episode|simulation|run|batch|sequence)s?(_id)?",
}
_STANDARD_NAMES = {"T": "time", "Y": "(grid_)?latitude|projection_y.*", "X": "(grid_)?longitude|projection_x.*"}
_UNITS = {"T": ".* since .*", "Y": georeference.NORTH, "X": georeference.EAST}
_BY_LETTER = {"T": "T", "H": "Y", "Y": "Y", "W": "X", "X": "X", "N": "N"}  # Of --axes.
_CALENDARS = {"gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}
_MAX_LEVELS = 1000
_TIME_ATTRIBUTES = ("valid_time", "nominal_product_time", "time_coverage_start", "start_time")
_PRECIPITATION, _DEPTH = re.compile(r"precip|rain|accum", re.IGNORECASE), re.compile(r"[cm]?m|kg[ ./]m[*^]*-?2")


class Variable(NamedTuple):
    """A variable that holds maps."""

    roles: dict[str, str]  # Of each dimension: T, Y, X, N for separate sequences, or L for a level.
    sizes: dict[str, int]
    levels: dict[str, list[str]]  # The values of each L.
    units: str
    times: list[float] | None  # With a `calendar`, in seconds since `EPOCH`.
    calendar: str | None
    grid: list[Any]  # Its `georeference.identity`.
    time_unit: str  # What times without a calendar count.
    # Any `standard_name` and `long_name`. For a sum, mean or extreme over time, CF's `method` and any stated `period`
    # in seconds, of which the share `after` lies after the map's time.
    meaning: dict[str, Any]

    @property
    def accumulation(self) -> float | None:
        """The seconds that it sums over, if it is a sum and states them."""
        return self.meaning.get("period") if self.meaning.get("method") == "sum" else None

    @property
    def sides(self) -> tuple[str, str]:
        """The names of the dimensions along its rows and its columns."""
        return str(self.dimension("Y")), str(self.dimension("X"))

    @property
    def steps(self) -> Sequence[float]:
        """Its times, or 0, 1, 2, ... if it has none."""
        return self.times or range(self.size("T"))

    def dimension(self, role: str) -> str | None:
        """The name of the dimension in this role."""
        return next((name for name in self.roles if self.roles[name] == role), None)

    def size(self, role: str) -> int:
        """The length of the dimension in this role, or 1 if there is none."""
        return self.sizes.get(self.dimension(role) or "", 1)


def variables_of(path: Path, container: Container, options: DataOptions) -> dict[str, Variable]:
    """The variables that have two spatial dimensions. --axes overrides the roles in those of its rank."""
    found = {}
    with container.opened(path, options) as datasets:
        for dataset in datasets:
            bounds = {one.attrs.get(key) for one in dataset.variables.values() for key in ("bounds", "climatology")}
            for name, array in dataset.data_vars.items():
                if name not in bounds and array.dtype.kind in "biuf" and not georeference.is_place(name, array):
                    found[str(name)] = variable_of(dataset, array, options.axes or "")
    return {name: variable for name, variable in found.items() if variable}


def role_of(name: str, attributes: dict[str, Any]) -> str:
    """That of a dimension or coordinate, as in `Variable.roles`."""
    if attributes.get("axis") in ("T", "Y", "X"):
        return attributes["axis"]
    texts = str(attributes.get("standard_name")), name.lower(), str(attributes.get("units"))
    for patterns, text in zip((_STANDARD_NAMES, _NAMES, _UNITS), texts, strict=True):
        for role, pattern in patterns.items():
            if re.fullmatch(pattern, text):
                return role
    return "L"


def variable_of(dataset: Any, array: Any, axes: str = "") -> Variable | None:
    """None unless it has two dimensions of space."""
    roles = {str(name): role_of(str(name), dataset[name].attrs) for name in array.dims}
    if len(axes) == len(roles):
        roles = {name: _BY_LETTER.get(letter, "L") for name, letter in zip(roles, axes.upper(), strict=True)}
    # If several dimensions claim a role, the longest gets it.
    for role in "TYXN":
        for name in sorted((name for name in roles if roles[name] == role), key=array.sizes.get)[:-1]:
            roles[name] = "L"
    # Without recognisable names, Y and X are the last two dimensions, as CF recommends.
    if not {"Y", "X"} & set(roles.values()):
        roles |= dict(zip([name for name in roles if roles[name] == "L"][:-3:-1], "XY", strict=False))
    names = {role: name for name, role in roles.items()}
    if not {"Y", "X"} <= names.keys():
        return None
    levels = {name: dataset[name].values[:_MAX_LEVELS] for name in roles if roles[name] == "L"}
    return Variable(
        roles,
        {name: array.sizes[name] for name in roles},
        {name: [f"{v:g}" if values.dtype.kind == "f" else str(v) for v in values] for name, values in levels.items()},
        str(array.attrs.get("units", "")),
        *_times(dataset, array, names.get("T")),
        georeference.identity(dataset, array, (names["Y"], names["X"])),
        str(dataset[names["T"]].attrs.get("units", names["T"])) if "T" in names else "",
        _meaning(dataset, array),
    )


def _meaning(dataset: Any, array: Any) -> dict[str, Any]:
    found: dict[str, Any] = {
        key: str(array.attrs[key]) for key in ("standard_name", "long_name") if array.attrs.get(key)
    }
    stated = re.search(r"time: (sum|mean|maximum|minimum)", str(array.attrs.get("cell_methods")))
    is_amount = _PRECIPITATION.search(f"{array.name} {found}") and _DEPTH.fullmatch(str(array.attrs.get("units")))
    if not (stated or is_amount):
        return found
    found["method"] = stated[1] if stated else "sum"
    if isinstance(period := array.attrs.get("period"), int):  # The other formats' readers set it.
        return found | ({"period": period, "after": 0.0} if period > 0 else {})
    return found | _period(dataset)


def _period(dataset: Any) -> dict[str, float]:
    """From the bounds of time, or from a `start_time` beside it. Months and years differ in length, and give none."""
    for name, time in dataset.variables.items():
        if role_of(name, time.attrs) != "T" or name == "start_time" or " since " not in str(time.attrs.get("units")):
            continue
        if (bounds := dataset.variables.get(time.attrs.get("bounds"))) is not None and bounds.size == 2 * time.size:
            ends = [seconds_of(values, time.attrs)[0] for values in bounds.values.reshape(-1, 2).T]
        elif (start := dataset.variables.get("start_time")) is not None and start.shape == time.shape:
            ends = [seconds_of(np.ravel(one.values), one.attrs)[0] for one in (start, time)]
        else:
            continue
        lengths = np.unique(np.subtract(ends[1], ends[0]).round())
        if len(lengths) == 1 and 0 < lengths[0] < 27 * DAY:
            after = ends[1][0] - seconds_of(np.ravel(time.values)[:1], time.attrs)[0][0]
            return {"period": float(lengths[0]), "after": after / float(lengths[0])}
    return {}


def _times(dataset: Any, array: Any, dimension: str | None) -> tuple[list[float] | None, str | None]:
    """The times along `dimension`, or else the file's single time, and their CF calendar if they are dates."""
    along = (dimension,) if dimension else ()
    candidates = {str(name): one for name, one in dataset.variables.items() if one.dims == along}
    candidates = {name: one for name, one in candidates.items() if role_of(name, one.attrs) == "T"}
    candidates = {name: one for name, one in candidates.items() if one.dtype.kind in "iuf"} or candidates
    if not candidates:
        stated = dataset.attrs | array.attrs
        texts = [
            str(stated[name]) for name in _TIME_ATTRIBUTES if name in stated and array.sizes.get(dimension, 1) == 1
        ]
        return _from_text(texts[:1])
    # Prefer the valid time to a forecast's reference time.
    name = max(
        candidates, key=lambda n: ("valid" in n, candidates[n].attrs.get("standard_name") == "time", n == dimension)
    )
    return seconds_of(np.ravel(candidates[name].values), candidates[name].attrs)


def seconds_of(values: np.ndarray, attributes: dict[str, Any]) -> tuple[Any, str | None]:
    """Stored times as seconds since `EPOCH` with their CF calendar, or else as they are."""
    import cftime

    if values.dtype.kind not in "iuf":
        return _from_text(values.astype(str).tolist())
    units, calendar = str(attributes.get("units")), str(attributes.get("calendar", "standard")).lower()
    calendar = _CALENDARS.get(calendar, calendar)
    if units.startswith("day as %Y%m%d") and calendar not in ("standard", "proleptic_gregorian"):
        days = [cftime.datetime(v // 10**4, v // 100 % 100, v % 100, calendar=calendar) for v in values.astype(int)]
        return (cftime.date2num(days, EPOCH, calendar) + (values % 1 * DAY).round()).tolist(), calendar
    if units.startswith("nanoseconds"):
        values, units = values // 1000, units.replace("nano", "micro")
    # Months and years have no fixed length, so they stay plain numbers.
    if " since " not in units or units.startswith(("month", "year")) or not len(values):
        return values.astype("float64").tolist(), None
    seconds = cftime.date2num(cftime.num2date(values, units, calendar), EPOCH, calendar)
    return np.array(seconds, "float64").tolist(), calendar


def _from_text(texts: list[str]) -> tuple[list[float] | None, str | None]:
    found = texts and (dates.from_numbers(texts) or dates.from_text(texts))
    return (found.times.tolist(), "standard") if found and np.isfinite(found.times).all() else (None, None)


def with_dates(variables: Sequence[Variable]) -> Sequence[Variable]:
    """Converts numeric times that spell dates, such as 2020010123, for one variable across all its files."""
    if any(one.calendar or not one.times for one in variables):
        return variables
    numbers = np.concatenate([one.steps for one in variables])
    found = numbers.min() >= 1e5 and dates.from_numbers([np.format_float_positional(value) for value in numbers])
    if not found or unusual_steps(found.times) > unusual_steps(numbers):
        return variables
    # A fraction of a day, as in 20200101.0416667, is not exact.
    times = found.times if found.form == "epoch" or found.form[-1] == "S" else found.times.round()
    pieces = np.split(times, np.cumsum([len(one.steps) for one in variables])[:-1])
    return [one._replace(times=own.tolist(), calendar="standard") for one, own in zip(variables, pieces, strict=True)]
