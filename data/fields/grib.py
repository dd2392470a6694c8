"""Reads GRIB 1 and 2 through cfgrib. Messages are ordered by the time at which they are valid."""

import collections
from pathlib import Path
from typing import Any, NamedTuple

from foreframe.data.dataset import Dataset, check_frame
from foreframe.data.fields import gridded
from foreframe.data.fields.containers import Container, files_of, weather_library
from foreframe.data.files.survey import Survey
from foreframe.data.options import DataOptions
from foreframe.utils.errors import UserError

FILES = r".*\.p?gri?b[12]?"
_METHODS = {"accum": "sum", "avg": "mean", "max": "maximum", "min": "minimum"}  # GRIB's step types in CF's words.
_MRMS, _PRECIPITATION, _RATE = 209, 6, 1  # A discipline, category and parameter in NOAA's own tables.


class _Kind(NamedTuple):
    """The GRIB keys whose values are the same in all messages of a variable."""

    cfVarName: str
    typeOfLevel: str
    stepType: str


def files(survey: Survey) -> list[Path]:
    """Also those whose names end otherwise, such as in a forecast hour."""
    return files_of(survey, FILES, (b"GRIB",))


def recognises(survey: Survey) -> bool:
    """Whether there is a GRIB file."""
    return bool(files(survey))


def read(options: DataOptions) -> Dataset:
    """As `gridded.read`."""
    survey = Survey(options)
    return gridded.read(survey, [survey.path] if survey.path.is_file() else files(survey), _CONTAINER, options)


def _open(path: Path, options: DataOptions) -> list[Any]:
    """A dataset for each variable that is asked for. Opening one takes a pass over the whole file."""
    import pyproj  # noqa: F401 (ecCodes brings a PROJ of its own, which would take the place of pyproj's.)

    weather_library("cfgrib", "Reading GRIB")
    from gribapi.errors import GribInternalError

    try:
        messages = _messages(path)
        names = _names(list(messages))
        asked = f"{options.key or ''},{options.inputs or ''}".split(",")
        if not options.key and len(left := [name for name in names.values() if name not in asked]) > 1:
            raise UserError(f"{path} holds {', '.join(left)}. Pick with --key, such as --key={left[0]}.")
        kinds = [kind for kind in messages if options.key and names[kind] in asked] or list(messages)
        return [_dataset(path, kind, names[kind], messages[kind]) for kind in kinds]
    except GribInternalError as error:
        raise ValueError(error) from None


def _messages(path: Path) -> dict[_Kind, list[dict[str, Any]]]:
    """Some keys of each message, by variable."""
    import cfgrib

    keys = ["validityDate", "validityTime", "level:float", "number", "gridType", "md5GridSection", "Ni", "Nj"]
    keys += ["discipline", "parameterCategory", "parameterNumber"]
    found = collections.defaultdict(list)
    for _, message in cfgrib.FileStream(str(path), errors="raise").items():
        facts = {key: message.get(key) for key in keys}
        if message["stepType"] in _METHODS:
            message["stepUnits"] = "s"
            facts["period"] = message["endStep:int"] - message["startStep:int"]
        found[_Kind(*(message[key] for key in _Kind._fields))].append(facts)
    return found


def _names(kinds: list[_Kind]) -> dict[_Kind, str]:
    """ecCodes' name, followed by as much as tells it from the file's others, as in t_surface."""

    def name(kind: _Kind) -> str:
        words = next(n for n in (1, 2, 3) if [other[:n] for other in kinds].count(kind[:n]) == 1)
        return "_".join(kind[:words])

    return {kind: name(kind) for kind in kinds}


def _dataset(path: Path, kind: _Kind, name: str, messages: list[dict[str, Any]]) -> Any:
    import xarray

    _check(path, name, messages)
    dataset = xarray.open_dataset(
        path,
        engine="cfgrib",
        indexpath="",  # Its index files are pickles, and would be written beside the data.
        filter_by_keys=kind._asdict(),
        time_dims=["valid_time"],
        read_keys=["projString"],
        errors="raise",
        decode_times=False,
        cache=False,
    )
    (own,), first = dataset.data_vars, messages[0]
    stated = {key: value for key, value in dataset[own].attrs.items() if value != "unknown"}
    if "period" in first:
        stated |= {"cell_methods": f"time: {_METHODS[kind.stepType]}", "period": first["period"]}
    if (first["discipline"], first["parameterCategory"]) == (_MRMS, _PRECIPITATION):
        stated["valid_min"] = 0.0  # -1 is a missing value, and -3 is beyond the radars' reach.
        if first["parameterNumber"] == _RATE:
            name, stated = "PrecipRate", stated | {"units": "mm h-1", "long_name": "radar precipitation rate"}
    dataset.variables[own].attrs = stated
    return dataset.rename({own: name})


def _check(path: Path, name: str, messages: list[dict[str, Any]]) -> None:
    """Refuses what cfgrib would read in part, or as something else."""
    first = messages[0]
    if first["gridType"].startswith(("reduced", "unstructured", "sh")) or not (first["Ni"] and first["Nj"]):
        raise UserError(f"{name} in {path} is on a {first['gridType']} grid, without rows and columns. Regrid it.")
    check_frame(path, first["Nj"], first["Ni"])
    if len({one["md5GridSection"] for one in messages}) > 1:
        raise UserError(f"{name} in {path} is on several grids. Save a file for each.")
    places = {tuple(one[key] for key in ("validityDate", "validityTime", "level:float", "number")) for one in messages}
    if len(places) < len(messages):
        raise UserError(f"{name} in {path} has one time twice, as from two forecasts. Save a file for each.")
    if len({one.get("period") for one in messages}) > 1:
        raise UserError(f"{name} in {path} covers periods of different lengths, as running totals do. Save the steps.")


_CONTAINER = Container("GRIB", _open)
