"""A forecast of maps as a GeoTIFF, north up, with a band for each variable, member and time."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from foreframe.data.fields.containers import weather_library
from foreframe.data.fields.grids import Grid
from foreframe.inference.prediction import Prediction, Summaries
from foreframe.utils.errors import RunError, UserError
from foreframe.utils.files import replacing

_MOST_BANDS = 65_535


def write_geotiff(
    forecast: Prediction, output: Path, summaries: Summaries, *, labels: Sequence[str], units: Sequence[str]
) -> None:
    """Quantiles and probabilities follow the members. Each band's description and tags say what it holds."""
    rasterio, grid = weather_library("rasterio", "Writing GeoTIFF"), forecast.context.grid
    if grid is None or any(_spacing(grid, side) is None for side in (0, 1)):
        raise UserError(f"A GeoTIFF needs evenly spaced coordinates, which {forecast.context.name} lacks. Write .nc.")
    samples = forecast.samples
    maps = np.concatenate([samples, summaries.quantiles(samples), summaries.probabilities(samples)])
    maps = maps[:, :, :: -1 if grid.rises(0) else 1, :: 1 if grid.rises(1) else -1]
    members = [*(f"member {number + 1}" for number in range(len(samples))), *summaries.names()]
    issued, times = forecast.context.issued_text, forecast.context.valid_texts(samples.shape[1])
    if (count := len(labels) * len(members) * len(times)) > _MOST_BANDS:
        raise UserError(f"{output.name} would have {count:,} bands; the limit is {_MOST_BANDS:,}. Write .nc.")
    height, width = (abs(_spacing(grid, side) or 0) for side in (0, 1))
    top, left = np.max(np.asarray(grid.projected(0))) + height / 2, np.min(np.asarray(grid.projected(1))) - width / 2
    left -= 360 * ("lon" in grid.axes and left >= 180)
    form = {"driver": "GTiff", "height": maps.shape[2], "width": maps.shape[3], "count": count, "dtype": maps.dtype}
    form |= {"crs": (crs := grid.crs()) and crs.to_wkt(), "transform": rasterio.Affine(width, 0, left, 0, -height, top)}
    form |= {"nodata": np.nan, "compress": "deflate", "interleave": "band", "bigtiff": "if_safer"}
    bands = itertools.product(range(len(labels)), range(len(members)), range(len(times)))
    try:
        with replacing(output) as partial, rasterio.open(partial, "w", **form) as file:
            file.update_tags(**{"forecast_reference_time": issued} if issued else {})
            for band, (channel, member, lead) in enumerate(bands, 1):
                file.write(maps[member, lead, :, :, channel], band)
                file.set_band_description(band, f"{labels[channel]}, {members[member]}, {times[lead]}")
                file.set_band_unit(band, "1" if members[member].startswith("probability") else units[channel])
                file.update_tags(band, variable=labels[channel], member=members[member], valid_time=times[lead])
    except rasterio.errors.RasterioError as error:
        raise RunError(f"{output} could not be written ({error}). Is the disk full or over a limit?") from None


def _spacing(grid: Grid, side: int) -> float | None:
    """None unless the cells are evenly spaced."""
    if (values := grid.projected(side)) is None or len(values) < 2:
        return None
    step = (values[-1] - values[0]) / (len(values) - 1)
    return float(step) if np.abs(values - values[0] - step * np.arange(len(values))).max() < 0.02 * abs(step) else None
