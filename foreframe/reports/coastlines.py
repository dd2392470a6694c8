"""Lines from a GeoJSON file, in the coordinates of a map."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from foreframe.utils.errors import UserError

_MOST_BYTES = 2**27


def read_lines(path: Path) -> np.ndarray:
    """The longitudes and latitudes [N,2] of all lines and outlines, with a row of NaN after each."""
    if path.stat().st_size > _MOST_BYTES:
        raise UserError(f"{path} is larger than the limit of {_MOST_BYTES >> 20} MB. Clip it to your region.")
    try:
        lines = [
            np.array([*(point[:2] for point in line), [np.nan] * 2], "float64")
            for line in _lines(json.loads(path.read_bytes()))
        ]
        points = np.concatenate(lines)
    except (ValueError, TypeError, IndexError, RecursionError):
        raise UserError(f"{path} is no GeoJSON file with lines or polygons.") from None
    if (np.abs(points) > [360, 90.01]).any():
        raise UserError(f"{path} is not in degrees of longitude and latitude, as GeoJSON should be.")
    return points


def _lines(node: Any) -> Iterator[list[Any]]:
    if isinstance(node, dict):
        for key in ("features", "geometry", "geometries", "coordinates"):
            yield from _lines(node.get(key))
    elif isinstance(node, list) and node and isinstance(node[0], list) and isinstance(node[0][0], int | float):
        yield node
    elif isinstance(node, list):
        for child in node:
            yield from _lines(child)


def placed(points: np.ndarray, crs: Any, middle: float, width: float) -> np.ndarray:
    """The points in `crs`, or without one in degrees. `middle` and `width` are the map's, along x."""
    import pyproj

    if crs is not None:
        transformer = pyproj.Transformer.from_crs("EPSG:4326", crs, always_xy=True)
        points = np.column_stack(transformer.transform(*points.T))
    points = np.where(np.isfinite(points), points, np.nan)
    if crs is None or crs.is_geographic:
        points[:, 0], width = (points[:, 0] - middle + 180) % 360 - 180 + middle, 180
    # A line that crosses the projection's seam would run right across the map.
    return np.insert(points, np.flatnonzero(np.abs(np.diff(points[:, 0])) > width) + 1, np.nan, axis=0)
