"""Where the cells of a map lie: their coordinates and their projection, in the terms of the CF conventions."""

import dataclasses
import functools
import json
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from foreframe.data.clips import framing

METRES = dict.fromkeys(["m", "metre", "meter", "metres", "meters"], 1.0)
METRES |= dict.fromkeys(["km", "kilometre", "kilometer", "kilometres", "kilometers"], 1000.0)
_NAMES = ("lat", "y"), ("lon", "x")  # Of the axis along the rows, and of that along the columns.
_DEGREES = {"lat": "degrees_north", "lon": "degrees_east"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Grid:
    """The grid of one record. All but `read_places` are JSON values."""

    size: framing.Size
    dimensions: tuple[str, str] = ("y", "x")  # What the file calls its rows and its columns.
    # Under `lat` or `y` and `lon` or `x`: the `dimension`, `units`, `standard_name` and `values` of each axis.
    axes: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    projection: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # The attributes of its grid mapping.
    places: tuple[str, ...] = ()  # The names of its two-dimensional latitude and longitude, if it has them,
    read_places: Callable[[], np.ndarray] | None = None  # and their values, [H,W,2].
    rising: tuple[bool, bool] = (False, True)  # Without axes: whether north and east come with higher indices.

    @classmethod
    def of_coordinates(cls, coordinates: Mapping[str, np.ndarray], size: framing.Size) -> Self:
        """For a format that gives no more than the values of the axes."""
        axes = {
            name: {"dimension": name, "units": _DEGREES.get(name, ""), "values": list(map(float, coordinates[name]))}
            for names in _NAMES
            for name in names
            if name in coordinates
        }
        rows, columns = (names[0] if names[0] in axes else names[1] for names in _NAMES)
        return cls(size=size, dimensions=(rows, columns), axes=axes)

    def facts(self) -> dict[str, Any]:
        """What `Dataset.grid` holds of it."""
        return {"axes": self.axes, "projection": self.projection}

    def coordinates(self) -> dict[str, np.ndarray]:
        """The values of each axis, by its key."""
        return {name: np.array(axis["values"]) for name, axis in self.axes.items()}

    def key(self, side: int) -> str | None:
        """That of the axis along the rows (0) or the columns (1), if there is one."""
        return next((name for name in _NAMES[side] if name in self.axes), None)

    def values(self, side: int) -> np.ndarray | None:
        """Along the rows (0) or the columns (1). Longitudes do not jump by 360 degrees."""
        if not (key := self.key(side)):
            return None
        values = np.array(self.axes[key]["values"])
        return np.unwrap(values, period=360) if key == "lon" else values

    def rises(self, side: int) -> bool:
        """Whether north comes with higher rows (0), or east with higher columns (1)."""
        values = self.values(side)
        return self.rising[side] if values is None or len(values) < 2 else bool(np.median(np.diff(values)) > 0)

    @property
    def wraps(self) -> bool:
        """Whether its columns go once around the globe."""
        values = self.values(1)
        if values is None or len(values) < 4 or not self._in_degrees(1):
            return False
        step = abs(values[-1] - values[0]) / (len(values) - 1)
        return bool(abs(step * len(values) - 360) < step / 4)

    @property
    def area(self) -> np.ndarray | None:
        """[H,1,1]: the relative area of the cells in each row of a grid in degrees. None if they count as equal."""
        if (values := self.values(0)) is None or not self._in_degrees(0):
            return None
        edges = np.sin(np.radians(np.clip(cell_edges(values), -90, 90)))
        areas = np.abs(np.diff(edges))
        return (areas / areas.mean())[:, None, None] if np.isfinite(areas).all() and areas.any() else None

    def _in_degrees(self, side: int) -> bool:
        key = self.key(side)
        return key in _DEGREES or bool(key and self.axes[key]["units"].lower().startswith("degree"))

    def thinned(self, rows: int, columns: int) -> Self:
        """The grid of every n-th row and column."""
        size = -(-self.size[0] // rows), -(-self.size[1] // columns)
        return self._mapped(
            size, lambda values, side: values[:: (rows, columns)[side]], lambda places: places[::rows, ::columns]
        )

    def fitted(self, size: framing.Size, fit: str) -> Self:
        """The grid of maps that `framing.fit` has brought to `size`."""
        if fit == "patch" or tuple(size) == tuple(self.size):
            return self
        kept = framing.kept(self.size, size, fit)

        def middles(values: np.ndarray, side: int) -> np.ndarray:
            values = values[kept[side]]
            positions = (np.arange(size[side]) + 0.5) * len(values) / size[side] - 0.5
            return np.interp(positions, np.arange(len(values)), values)

        return self._mapped(size, middles, lambda places: framing.fit(unwrapped(places)[None], size, fit)[0])

    def _mapped(
        self,
        size: framing.Size,
        along: Callable[[np.ndarray, int], np.ndarray],
        across: Callable[[np.ndarray], np.ndarray],
    ) -> Self:
        axes = {
            key: {**self.axes[key], "values": along(np.asarray(self.values(side)), side).tolist()}
            for side in (0, 1)
            if (key := self.key(side))
        }
        read = self.read_places
        return dataclasses.replace(self, size=size, axes=axes, read_places=read and (lambda: across(read())))

    def crs(self) -> Any:
        """Its `pyproj.CRS`, in the units of its axes unless those are angles of view. None if it states none."""
        units = self.axes.get("x", {}).get("units", "").lower()
        stated = self.projection or ({"grid_mapping_name": "latitude_longitude"} if "lat" in self.axes else {})
        return _crs(json.dumps(stated), METRES.get(units)) if stated else None

    def projected(self, side: int) -> np.ndarray | None:
        """As `values`, in the units of `crs`. A geostationary satellite's angles become lengths."""
        values, key = self.values(side), self.key(side)
        if values is None or not key or not self.axes[key]["units"].lower().startswith("rad"):
            return values
        return values * self.projection.get("perspective_point_height", 1)


def cell_edges(middles: np.ndarray) -> np.ndarray:
    """[N] -> [N+1]."""
    steps = np.diff(middles) if len(middles) > 1 else np.ones(1)
    return np.r_[middles - np.r_[steps[0], steps][: len(middles)] / 2, middles[-1] + steps[-1] / 2]


def unwrapped(places: np.ndarray) -> np.ndarray:
    """Latitudes and longitudes [H,W,2], of which the longitudes do not jump by 360 degrees."""
    longitudes = np.unwrap(np.unwrap(places[..., 1], period=360, axis=1), period=360, axis=0)
    return np.dstack([places[..., 0], longitudes])


@functools.lru_cache(16)
def _crs(projection: str, metres: float | None) -> Any:
    """`metres` are in a unit of the axes. CF gives the false easting and northing in that unit too."""
    import pyproj

    stated = json.loads(projection)
    if metres and not stated.keys() & {"crs_wkt", "spatial_ref"}:
        stated |= {name: stated[name] * metres for name in stated.keys() & {"false_easting", "false_northing"}}
    try:
        crs = pyproj.CRS.from_cf(stated)
    except (pyproj.exceptions.CRSError, KeyError, TypeError, ValueError):
        return None
    if not (metres and crs.is_projected) or crs.axis_info[0].unit_conversion_factor == metres:
        return crs
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # That PROJ strings hold less than WKT.
        return pyproj.CRS(crs.to_dict() | {"units": "km" if metres == 1000 else "m"})


@functools.lru_cache(16)
def mapping_of(definition: str) -> dict[str, Any]:
    """The attributes of the grid mapping for a PROJ string. Empty if it is none."""
    import pyproj

    # Some services give the earth's radii in kilometres, which PROJ takes for another planet.
    in_metres = re.sub(
        r"(\+[abR]=)(6\d{3}(?:\.\d*)?)(?![\d.])", lambda m: f"{m[1]}{1000 * float(m[2]):.4f}", definition
    )
    try:
        return json.loads(json.dumps(pyproj.CRS(in_metres).to_cf())) if "+proj=" in definition else {}
    except pyproj.exceptions.CRSError:
        return {}
