"""Reads GeoTIFFs of measurements through rioxarray, with a file for each time."""

import contextlib
import html
import re
import warnings
from pathlib import Path
from typing import Any

from foreframe.data.dataset import Dataset, check_frame
from foreframe.data.fields import gridded
from foreframe.data.fields.containers import Container, weather_library
from foreframe.data.files.survey import Survey
from foreframe.data.options import DataOptions
from foreframe.data.video import tiff
from foreframe.data.video.decoding import VIDEO
from foreframe.utils.errors import UserError

FILES = r".*\.(geo)?tiff?"
_ITEM = re.compile(r'<Item name="([^"]+)"([^>]*)>([^<]*)</Item>')
# Radar services give ODIM's coding under these names, in place of GDAL's own.
_CODING = {"gain": "scale_factor", "offset": "add_offset", "nodata": "missing_value"}


def recognises(survey: Survey) -> bool:
    """Whether the first readable TIFF is one map. A photograph is read as a picture, even if it states its place."""
    for path in [] if survey.matching(VIDEO) else survey.matching(FILES)[:3]:
        with contextlib.suppress(UserError):
            return tiff.is_map(path)
    return False


def read(options: DataOptions) -> Dataset:
    """As `gridded.read`. Each band is a variable, unless --axes says that the bands are times."""
    survey = Survey(options)
    return gridded.read(survey, survey.require(FILES, "GeoTIFF files", options.dataset), _CONTAINER, options)


def _open(path: Path, options: DataOptions) -> list[Any]:
    rioxarray = weather_library("rioxarray", "Reading GeoTIFF")
    import rasterio

    # They warn of a missing grid, and of scales that differ between bands. Both are dealt with here.
    with warnings.catch_warnings(action="ignore"):
        # GDAL goes by content, and some of its other formats can name files and servers to read from.
        with rasterio.open(path, driver="GTiff") as file:
            check_frame(path, file.height, file.width, 1 if options.axes else file.count)
            transform, tags, codings = file.transform, file.tags(), _codings(file)
        if not transform.is_rectilinear or transform.b:
            raise UserError(f"The grid of {path} is turned against its projection. Warp it, as with gdalwarp.")
        bands = rioxarray.open_rasterio(path, driver="GTiff", cache=False, parse_coordinates=not transform.is_identity)
    crs, notes = bands.rio.crs, _notes(tags)
    if options.axes:
        maps = {"value": bands.drop_vars("band")}
    else:
        names = ["value"] if len(codings) == 1 else [f"band_{number + 1}" for number in range(len(codings))]
        maps = {name: bands.isel(band=number, drop=True) for number, name in enumerate(names)}
    for one, coding in zip(maps.values(), codings, strict=False):
        one.attrs, one.encoding = coding | notes | ({"grid_mapping": "spatial_ref"} if crs else {}), {}
    dataset = bands.coords.to_dataset().drop_vars("band").assign(maps)
    for name, degrees in (("y", "degrees_north"), ("x", "degrees_east")) if crs else ():
        if name in dataset.coords:
            dataset[name].attrs = {"units": degrees if crs.is_geographic else crs.linear_units.replace("metre", "m")}
    dataset.set_close(bands.close)
    return [dataset if crs else dataset.drop_vars("spatial_ref", errors="ignore")]


def _codings(file: Any) -> list[dict[str, Any]]:
    """What GDAL knows of each band, as CF attributes."""
    codings = []
    for scale, offset, code, units, title in zip(
        file.scales, file.offsets, file.nodatavals, file.units, file.descriptions, strict=True
    ):
        stated = {"missing_value": code, "units": units, "long_name": title}
        packing = {} if (scale, offset) == (1, 0) else {"scale_factor": scale, "add_offset": offset}
        codings.append(packing | {name: value for name, value in stated.items() if value is not None})
    return codings


def _notes(tags: dict[str, str]) -> dict[str, Any]:
    """The CF attributes for a radar's coding and time, which may lie in a note within GDAL's own."""
    nested = _ITEM.findall(html.unescape(tags.get("GDAL_METADATA", "")))
    items = {name.lower(): value for name, value in tags.items()} | {name.lower(): text for name, _, text in nested}
    found: dict[str, Any] = {cf: float(items[name]) for name, cf in _CODING.items() if {name, "gain"} <= items.keys()}
    if "observation time" in items:
        found["valid_time"] = items["observation time"]
    for name, attributes, text in nested:
        if name.lower() == "quantity" and (unit := re.search(r'unit="([^"]*)"', attributes)):
            found |= {"units": unit[1], "long_name": text}
    return found


_CONTAINER = Container("GeoTIFF", _open, bands=True)
