"""Reads KNMI rain radar: one HDF5 file for each frame, with the time in its name."""

import collections
import contextlib
import datetime
import functools
import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from foreframe.data.dataset import Dataset, Part, check_frame
from foreframe.data.fields.grids import Grid, mapping_of
from foreframe.data.fields.map_sequences import CachedMaps, MapLocation, record_part
from foreframe.data.files import progress
from foreframe.data.files.survey import Survey
from foreframe.data.options import DataOptions
from foreframe.data.times.time_steps import unbroken_runs
from foreframe.utils.errors import UserError

FILES = r".*\d{12}\.(h5|hdf5)"
_IMAGE = "image1/image_data"
_FORMULA = re.compile(r"GEO\s*=\s*([-+.\de]+)\s*\*\s*PV\s*\+?\s*([-+.\de]*)")


def recognises(survey: Survey) -> bool:
    """Whether the first readable HDF5 file with a time in its name holds KNMI's image."""
    for path in survey.matching(FILES)[:3]:
        try:
            with h5py.File(path) as file:
                return _IMAGE in file
        except OSError:
            continue  # The reader of whichever format it is names the damage.
    return False


def read(options: DataOptions) -> Dataset:
    """Rain or reflectivity [T,H,W,1] in the files' units, NaN where unmeasured. A missing file ends a sequence."""
    survey = Survey(options)
    files = survey.require(FILES, "files named like RAD_NL25_RAP_5min_201008260300.h5", options.dataset)
    groups = collections.defaultdict(list)
    for path, split in survey.splits(files).items():
        groups[split].append(path)
    parts = [_part(paths, split, options) for split, paths in groups.items()]
    with h5py.File(files[0]) as file:
        units, meaning, grid = _units(file), _meaning(file), _grid(file)
    return Dataset(
        parts=parts,
        kind="field",
        masked=True,
        labels=[units],
        details=[f"Units: {units}"],
        grid=grid.facts() | {"units": [units], "meanings": [meaning]},
    )


def _part(files: list[Path], split: str | None, options: DataOptions) -> Part:
    stamps = np.array([_time(path) for path in files], "datetime64[ns]")
    (runs,) = unbroken_runs([stamps.astype("int64")], where=files[0].parent)
    maps = progress.in_parallel(lambda path: CachedMaps(path, "knmi", functools.partial(_decode, path), options), files)
    for path, one in zip(files, maps, strict=True):
        if one.shape != maps[0].shape:
            raise UserError(f"{path} is {one.shape[1:]}, but {files[0].name} is {maps[0].shape[1:]}.")
    places = [MapLocation(one, 0) for one in maps]
    with h5py.File(files[0]) as file:
        grid = _grid(file)
    return record_part(split or "radar", [places], runs, times=stamps, grid=grid, split=split, continuous=False)


def _grid(file: h5py.File) -> Grid:
    """The offsets count cells from the projection's origin to the map's outer corner. Cells are given in km."""
    size, axes = file[_IMAGE].shape[:2], {}
    for name, side, count in zip("yx", ("row", "column"), size, strict=True):
        if spacing := 1000 * float(_text(file, "geographic", f"geo_pixel_size_{name}", 0)):
            values = spacing * (float(_text(file, "geographic", f"geo_{side}_offset", 0)) + np.arange(count) + 0.5)
            axes[name] = {"dimension": name, "units": "m", "values": values.tolist()}
    definition = _text(file, "geographic/map_projection", "projection_proj4_params", "")
    return Grid(size=size, axes=axes, projection=mapping_of(definition) if definition else {})


def _meaning(file: h5py.File) -> dict[str, Any]:
    """As `Variable.meaning`. An accumulation ends at the time in its file's name."""
    if _units(file) != "mm":
        return {}
    found: dict[str, Any] = {"standard_name": "lwe_thickness_of_precipitation_amount", "method": "sum"}
    with contextlib.suppress(ValueError):
        texts = (_text(file, "overview", f"product_datetime_{end}", "") for end in ("start", "end"))
        start, end = (datetime.datetime.strptime(text, "%d-%b-%Y;%H:%M:%S.%f") for text in texts)
        found |= {"period": (end - start).total_seconds(), "after": 0.0} if end > start else {}
    return found


def _time(path: Path) -> datetime.datetime:
    try:
        return datetime.datetime.strptime(path.stem[-12:], "%Y%m%d%H%M")
    except ValueError:
        raise UserError(f"The name of {path} does not end in a time, YYYYMMDDhhmm.") from None


def _text(file: h5py.File, group: str, name: str, default: object) -> str:
    value = np.ravel(getattr(file.get(group), "attrs", {}).get(name, default)).tolist()[0]
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()


def _units(file: h5py.File) -> str:
    """The units in a parameter such as REFLECTIVITY_[DBZ]."""
    units = _text(file, "image1", "image_geo_parameter", "[MM]").rpartition("[")[2].rstrip("]").lower()
    return "dBZ" if units == "dbz" else units


def _decode(path: Path) -> np.ndarray:
    try:
        with h5py.File(path) as file:
            check_frame(path, *file[_IMAGE].shape[:2])
            counts, stated = file[_IMAGE][()], functools.partial(_text, file, "image1/calibration")
            text = stated("calibration_formulas", "GEO=0.01*PV")
            # The count that a reflectivity product calls missing data is the one for no echo.
            gaps = ["out_of_image"] if _units(file) == "dBZ" else ["out_of_image", "missing_data"]
            codes = [float(stated(f"calibration_{name}", 65535)) for name in gaps]
    except (OSError, KeyError):
        raise UserError(f"{path} is truncated or corrupt, or has no {_IMAGE}.") from None
    if not (formula := _FORMULA.fullmatch(text)) or counts.dtype not in (np.uint8, np.uint16):
        raise UserError(f"{path} holds {counts.dtype} values calibrated by {text!r}, which is not KNMI's form.")
    values = counts * float(formula[1]) + float(formula[2] or 0)
    return np.where(np.isin(counts, codes), np.nan, values)[None].astype("float32")
