"""Reads radar composites in ODIM HDF5, the format of EUMETNET's OPERA, with a file for each time."""

import contextlib
import datetime
import functools
import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from foreframe.data.dataset import Dataset, check_frame
from foreframe.data.fields import gridded, grids
from foreframe.data.fields.containers import Container
from foreframe.data.files.survey import Survey
from foreframe.data.options import DataOptions
from foreframe.data.times.time_steps import EPOCH
from foreframe.data.values import encodings
from foreframe.utils.errors import UserError

FILES = r".*\.(h5|hdf5?|hd5)"
_POLAR = ("PVOL", "SCAN", "RAY", "AZIM", "ELEV", "VP")
_QUANTITIES = {
    "RATE": {"units": "mm/h", "standard_name": "lwe_precipitation_rate"},
    "ACRR": {"units": "mm", "standard_name": "lwe_thickness_of_precipitation_amount"},
    "HGHT": {"units": "km"},
    **{name: {"units": "dBZ", "standard_name": "equivalent_reflectivity_factor"} for name in ("DBZH", "DBZV")},
    **{name: {"units": "dBZ"} for name in ("TH", "TV")},
}
_NO_ECHO = -32.0  # dBZ: the lowest value of the usual 8-bit coding.


def recognises(survey: Survey) -> bool:
    """Whether the first readable HDF5 file says that it follows ODIM."""
    for path in survey.matching(FILES)[:3]:
        with contextlib.suppress(OSError), h5py.File(path, locking=False) as file:
            return str(_attributes(file, "/").get("Conventions")).startswith("ODIM")
    return False


def read(options: DataOptions) -> Dataset:
    """As `gridded.read`, with a variable for each quantity. `nodata` is missing and `undetect` is dry."""
    survey = Survey(options)
    return gridded.read(survey, survey.require(FILES, "ODIM HDF5 files", options.dataset), _CONTAINER, options)


def _open(path: Path, options: DataOptions) -> list[Any]:
    """A dataset for each quantity, since each may have a grid of its own."""
    with h5py.File(path, locking=False) as file:
        what = _attributes(file, "what")
        if what.get("object") in _POLAR:
            raise UserError(f"{path} holds polar data ({what['object']}), not a map. Make a composite first.")
        inner = [f"{top}/{name}" for top in file if top.startswith("dataset") for name in file[top]]
        groups = [group for group in inner if re.fullmatch(r"dataset\d+/data\d+", group)]
        names = [_inherited(file, group, "what").get("quantity", group) for group in groups]
        # A quantity that comes twice, as at two heights, goes by its whole path.
        named = {n if names.count(n) == 1 else f"{g}/{n}": g for n, g in zip(names, groups, strict=True)}
        return [_dataset(file, name, group, _seconds(what, ""), options.missing) for name, group in named.items()]


def _dataset(file: h5py.File, name: str, group: str, time: float, missing: float | None) -> Any:
    import xarray

    check_frame(file.filename, *file[group]["data"].shape[:2])
    stored, what, where = file[group]["data"][()], _inherited(file, group, "what"), _inherited(file, group, "where")
    stated: dict[str, Any] = dict(_QUANTITIES.get(what.get("quantity", ""), {}))
    coding = {"scale_factor": float(what.get("gain", 1)), "add_offset": float(what.get("offset", 0))}
    values = encodings.decoded(stored, coding | {"missing_value": what.get("nodata", np.nan)}, missing)
    if "undetect" in what and what["undetect"] != what.get("nodata"):
        dry = _NO_ECHO if stated.get("units") == "dBZ" else 0.0
        values[stored == np.array(what["undetect"]).astype(stored.dtype)] = dry
    if what.get("quantity") == "ACRR" and {"startdate", "starttime", "enddate", "endtime"} <= what.keys():
        stated["period"] = 60 * round((_seconds(what, "end") - _seconds(what, "start")) / 60)
    coordinates = {"time": ((), time, {"units": EPOCH})} | _grid(where, stored.shape)
    return xarray.Dataset({name: (("y", "x"), values, stated)}, coordinates)


def _grid(where: dict[str, Any], shape: tuple[int, ...]) -> dict[str, Any]:
    """Coordinates for xarray. ODIM gives the outer corners in degrees, and the first row is the northernmost."""
    if not {"xscale", "yscale"} <= where.keys():
        return {}
    corner = next((name for name in ("LL", "UL") if {f"{name}_lon", f"{name}_lat"} <= where.keys()), None)
    mapping = grids.mapping_of(where.get("projdef", "")) if corner else {}
    left, bottom = _projected(mapping["crs_wkt"], where[f"{corner}_lon"], where[f"{corner}_lat"]) if mapping else (0, 0)
    top = bottom + (0 if mapping and corner == "UL" else shape[0] * where["yscale"])
    in_degrees = mapping.get("grid_mapping_name") == "latitude_longitude"
    y_units, x_units = ("degrees_north", "degrees_east") if in_degrees else ("m", "m")
    return ({"crs": ((), 0, mapping)} if mapping else {}) | {
        "y": ("y", top - where["yscale"] * (np.arange(shape[0]) + 0.5), {"units": y_units}),
        "x": ("x", left + where["xscale"] * (np.arange(shape[1]) + 0.5), {"units": x_units}),
    }


@functools.lru_cache(64)
def _projected(wkt: str, longitude: float, latitude: float) -> tuple[float, float]:
    """To the nearest metre, which is about as exact as the corners are stated."""
    import pyproj

    if (crs := pyproj.CRS(wkt)).is_geographic:
        return longitude, latitude
    x, y = crs.axis_info[0].unit_conversion_factor * np.array(pyproj.Proj(crs)(longitude, latitude))
    return float(np.round(x)), float(np.round(y))


def _seconds(what: dict[str, Any], prefix: str) -> float:
    text = f"{what[f'{prefix}date']}{what[f'{prefix}time']}+0000"
    return datetime.datetime.strptime(text, "%Y%m%d%H%M%S%z").timestamp()


def _attributes(file: h5py.File, group: str) -> dict[str, Any]:
    values = {name: np.ravel(value).tolist() for name, value in getattr(file.get(group), "attrs", {}).items()}
    single = {name: value[0] for name, value in values.items() if len(value) == 1}
    return {name: v.decode(errors="replace") if isinstance(v, bytes) else v for name, v in single.items()}


def _inherited(file: h5py.File, group: str, kind: str) -> dict[str, Any]:
    """A group's `what` or `where`. Its own attributes override its dataset's, which override the file's."""
    places = kind, f"{group.split('/')[0]}/{kind}", f"{group}/{kind}"
    return {name: value for place in places for name, value in _attributes(file, place).items()}


_CONTAINER = Container("ODIM with the time and data that it requires", _open, record="radar")
