"""Finds a variable's coordinates and projection in a CF dataset."""

import re
from typing import Any

import numpy as np

from foreframe.data.fields import grids
from foreframe.data.files.cache import digest
from foreframe.data.values import encodings

NORTH, EAST = r"(?i)degrees?_?n(orth)?", r"(?i)degrees?_?e(ast)?"  # The units of latitude and of longitude.
_PLACES = {"latitude": (NORTH, r"(x|nav_)?lat(itude)?"), "longitude": (EAST, r"(x|nav_)?lon(g|gitude)?")}
_PROJ_STRINGS = ("GRIB_projString", "gdal_projection", "proj_string", "proj4", "projection")  # Outside CF.
_NOT_PARAMETERS = ("GeoTransform", "long_name", "comment")


def identity(dataset: Any, array: Any, dimensions: tuple[str, str]) -> list[Any]:
    """What tells two grids apart, as JSON: their size and first and last coordinates, and then their projection."""
    axes = [_values(dataset.variables[name]) for name in dimensions if name in dataset.variables]
    if len(axes) < 2 and (names := _place_names(dataset, dimensions)):
        axes = [places_of(dataset, names, dimensions, corners=True)[..., side].ravel() for side in (0, 1)]
    ends = [str(np.float32(values[end])) for values in axes if len(values) for end in (0, -1)]
    projection = _projection(dataset, array, dimensions)
    if "grid_mapping_name" in projection:
        projection = {name: value for name, value in projection.items() if name not in ("crs_wkt", "spatial_ref")}
    return [[*(array.sizes[name] for name in dimensions), *ends], digest(sorted(projection.items())) * bool(projection)]


def describe(dataset: Any, array: Any, dimensions: tuple[str, str]) -> dict[str, Any]:
    """The fields of a `Grid`, as JSON."""
    axes = {}
    for name, (quantity, (units, _)), plain in zip(dimensions, _PLACES.items(), "yx", strict=True):
        if name in dataset.variables and dataset[name].dtype.kind in "iuf":
            stated = {key: str(dataset[name].attrs.get(key, "")) for key in ("units", "standard_name")}
            is_geographic = stated["standard_name"] == quantity or (
                not stated["standard_name"].startswith("grid_")
                and (name.lower().startswith(quantity[:3]) or re.fullmatch(units, stated["units"]))
            )
            values = _values(dataset.variables[name]).tolist()
            axes[quantity[:3] if is_geographic else plain] = {"dimension": name, **stated, "values": values}
    found = {"size": [array.sizes[name] for name in dimensions], "dimensions": dimensions, "axes": axes}
    found["projection"] = _projection(dataset, array, dimensions)
    if names := _place_names(dataset, dimensions):
        places = places_of(dataset, names, dimensions)
        northward, eastward = np.diff(places[..., 0], axis=0), (np.diff(places[..., 1], axis=1) + 180) % 360 - 180
        found |= {"places": names, "rising": [bool(np.nansum(np.sign(step)) > 0) for step in (northward, eastward)]}
    return found


def places_of(dataset: Any, names: Any, dimensions: tuple[str, str], *, corners: bool = False) -> np.ndarray:
    """Two-dimensional latitudes and longitudes [H,W,2], of the first time if they have one."""
    planes = []
    for variable in (dataset.variables[name] for name in names):
        picks = {name: ([0, -1] if corners else slice(None)) if name in dimensions else 0 for name in variable.dims}
        planes.append(_values(variable.isel(picks).transpose(*dimensions)))
    return np.dstack(planes)


def is_place(name: str, variable: Any) -> bool:
    """Whether a variable holds latitudes or longitudes."""
    return any(_holds(quantity, name, variable) for quantity in _PLACES)


def _holds(quantity: str, name: str, variable: Any) -> bool:
    units, names = _PLACES[quantity]
    if variable.attrs.get("standard_name") == quantity or re.fullmatch(names, name, re.IGNORECASE):
        return True
    return bool(re.fullmatch(units, str(variable.attrs.get("units"))))


def _place_names(dataset: Any, dimensions: tuple[str, str]) -> list[str]:
    on_grid = {str(name): one for name, one in dataset.variables.items() if set(dimensions) <= set(one.dims)}
    found = [[name for name, one in on_grid.items() if _holds(quantity, name, one)] for quantity in _PLACES]
    return [names[0] for names in found] if all(found) else []


def _values(variable: Any) -> np.ndarray:
    if variable.dtype.kind not in "iuf":
        return np.arange(variable.size, dtype="float64")
    packing = {
        name: variable.attrs[name] for name in ("scale_factor", "add_offset", "_Unsigned") if name in variable.attrs
    }
    if variable.ndim == 1 and not packing:
        return variable.values.astype("float64")
    return encodings.decoded(variable.values, variable.attrs if variable.ndim > 1 else packing, dtype="float64")


def _projection(dataset: Any, array: Any, dimensions: tuple[str, str]) -> dict[str, Any]:
    """The attributes of the variable's grid mapping, or else of the file's only one."""
    stated = str(array.attrs.get("grid_mapping", ""))
    # The long form lists the coordinates after each mapping: "osgb: x y wgs84: lat lon".
    listed = re.findall(r"(\S+):((?:\s+[^\s:]+(?=\s|$))*)", stated)
    name = next((name for name, axes in listed if dimensions[1] in axes.split()), listed[0][0] if listed else stated)
    mappings = [one for one in dataset.variables.values() if one.attrs.keys() & {"grid_mapping_name", "crs_wkt"}]
    if mapping := [dataset.variables[name]] if name in dataset.variables else mappings if len(mappings) == 1 else []:
        attributes = {key: np.asarray(value).tolist() for key, value in mapping[0].attrs.items()}
        return {key: value for key, value in attributes.items() if key not in _NOT_PARAMETERS and key[0] != "_"}
    texts = dataset.attrs | array.attrs
    return next((found for key in _PROJ_STRINGS if key in texts and (found := grids.mapping_of(str(texts[key])))), {})
