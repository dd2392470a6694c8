"""Forecasts as NetCDF files that follow CF 1.8, with the names, units, coordinates and times of the input."""

import datetime
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cftime
import numpy as np
import xarray

from foreframe.data.fields.grids import METRES, Grid
from foreframe.data.times.dates import seconds
from foreframe.data.times.time_steps import EPOCH
from foreframe.inference.prediction import Prediction, Summaries
from foreframe.utils.errors import RunError, UserError
from foreframe.utils.files import replacing

ISSUED = "forecast_reference_time"
_AXES = {
    "lat": {"standard_name": "latitude", "units": "degrees_north"},
    "lon": {"standard_name": "longitude", "units": "degrees_east"},
    "y": {"standard_name": "projection_y_coordinate"},
    "x": {"standard_name": "projection_x_coordinate"},
}
_ROTATED = {"y": "grid_latitude", "x": "grid_longitude"}
_RESERVED_NAMES = {"sequence", "member", "lead", "time", "local_time", "time_bounds", "bounds", "quantile", "threshold"}
_RESERVED_NAMES |= {"crs", "forecast_period", ISSUED}
_DIFFERENT_DATES = "The sequences of this hindcast have different dates. Predict each by itself, with --include."


def write_netcdf(
    forecasts: Sequence[Prediction],
    output: Path,
    summaries: Summaries,
    *,
    labels: Sequence[str],
    facts: Mapping[str, Any],
    source: str,
    hindcast: bool = False,
) -> None:
    """A variable [member,time,y,x] for each channel. `facts` are the input's `Dataset.grid`.

    Several sequences add a first dimension, and so does a hindcast. Then `lead` takes the place of `time`.
    """
    grid = forecasts[0].context.grid or Grid(size=forecasts[0].samples.shape[2:4])
    records = {one.context.number if hindcast else number: one for number, one in enumerate(forecasts)}
    if hindcast and len({one.context.issued for one in forecasts}) == len(forecasts):
        # Pieces of one record, such as the folders of its splits, follow one another.
        records = (
            {0: forecasts[0]} if all((one.context.grid or grid).axes == grid.axes for one in forecasts) else records
        )
    if len(forecasts) % len(records):
        raise UserError(_DIFFERENT_DATES)
    shape = len(records), len(forecasts) // len(records)
    samples = np.stack([one.samples for one in forecasts], axis=1)
    samples = samples.reshape(len(samples), *shape, *samples.shape[2:])
    coordinates = _members_and_sequences(list(records.values())) | _places(list(records.values()), grid)
    dataset = xarray.Dataset(coords=coordinates | _times(forecasts, shape, facts.get("calendar")))
    if mapping := _grid_mapping(grid):
        dataset["crs"] = (), np.int32(0), mapping
    units, meanings = facts.get("units") or [""] * len(labels), facts.get("meanings") or [{}] * len(labels)
    bounded = _add_time_bounds(dataset, meanings)
    names, rest = (
        _variable_names(labels, taken={*map(str, dataset.variables), *grid.dimensions}),
        ["sequence", "issue", "lead", *grid.dimensions],
    )
    for values, name, label, unit, meaning in zip(
        np.moveaxis(samples, -1, 0), names, labels, units, meanings, strict=True
    ):
        shared = {"grid_mapping": "crs"} if mapping else {}
        own = shared | ({"units": unit.replace("**", "")} if unit else {})
        described = {"long_name": label} | (
            {"standard_name": meaning["standard_name"]} if "standard_name" in meaning else {}
        )
        if "period" in meaning and bounded:
            described["cell_methods"] = f"time: {meaning['method']}"
        dataset[name] = ["member", *rest], values, own | described
        if summaries.levels:
            maps = summaries.quantiles(values)
            dataset[f"{name}_quantile"] = ["quantile", *rest], maps, own | {"long_name": f"quantile of {label}"}
            dataset["quantile"] = "quantile", list(summaries.levels), {"long_name": "quantile", "units": "1"}
        if summaries.thresholds:
            words = {"long_name": f"probability that {label} is at or above the threshold", "units": "1"}
            dataset[f"{name}_probability"] = ["threshold", *rest], summaries.probabilities(values), shared | words
            dataset["threshold"] = "threshold", list(summaries.thresholds), {"long_name": "threshold"}
    made = f"{datetime.datetime.now(datetime.UTC):%Y-%m-%dT%H:%M:%SZ} predicted by Foreframe"
    dataset.attrs = {
        "Conventions": "CF-1.8",
        "title": f"Forecast of {', '.join(labels)}",
        "source": source,
        "history": made,
    }
    _save(_without_single_dimensions(dataset, grid, hindcast=hindcast), output)


def _variable_names(labels: Sequence[str], taken: set[str]) -> list[str]:
    """Unique names that NetCDF allows. Each label stays whole in `long_name`."""
    names: list[str] = []
    for label in labels:
        name = re.sub(r"\W+", "_", label).strip("_")[:60] or "value"
        while name in _RESERVED_NAMES or name in names or name in taken:
            name += "_"
        names.append(name)
    return names


def _members_and_sequences(records: Sequence[Prediction]) -> dict[str, Any]:
    names = [one.context.name.encode(errors="backslashreplace").decode() for one in records]
    members = np.arange(1, len(records[0].samples) + 1, dtype="int32")
    return {
        "sequence": ("sequence", names, {"long_name": "sequence of the input"}),
        "member": ("member", members, {"standard_name": "realization", "units": "1"}),
    }


def _places(records: Sequence[Prediction], grid: Grid) -> dict[str, Any]:
    """Sequences on different grids get coordinates of their own, under CF's standard names."""
    grids, found = [one.context.grid or grid for one in records], dict[str, Any]()
    if any(other.projection != grid.projection or other.axes.keys() != grid.axes.keys() for other in grids):
        raise UserError("The sequences are in different projections. Predict each by itself, with --include.")
    for side, dimension in enumerate(grid.dimensions):
        if key := grid.key(side):
            stated = {name: grid.axes[key][name] for name in ("units", "standard_name") if grid.axes[key].get(name)}
            words = _AXES[key] if key in ("lat", "lon") else _AXES[key] | stated
            if key in _ROTATED and grid.projection.get("grid_mapping_name") == "rotated_latitude_longitude":
                words = {"standard_name": _ROTATED[key], "units": "degrees"}
            elif "units" not in words and (crs := grid.crs()) and crs.is_projected:
                words = words | {"units": crs.axis_info[0].unit_name}
            values = np.array([other.axes[key]["values"] for other in grids])
            if (values == values[0]).all():
                found[dimension] = dimension, values[0], words | {"axis": "YX"[side]}
            else:
                found[f"{dimension}_of_sequence"] = ("sequence", dimension), values, words
    if all(other.read_places for other in grids):
        places = np.stack([other.read_places() for other in grids if other.read_places])
        shared = np.array_equal(places, np.broadcast_to(places[0], places.shape), equal_nan=True)
        for name, key, values in zip(grid.places, ("lat", "lon"), np.moveaxis(places, -1, 0), strict=True):
            found[name] = (
                (grid.dimensions, values[0], _AXES[key])
                if shared
                else (("sequence", *grid.dimensions), values, _AXES[key])
            )
    return found


def _grid_mapping(grid: Grid) -> dict[str, Any]:
    """The input's, with its well-known text. CF takes a false origin in the units of the axes."""
    if not (crs := grid.crs()):
        return dict(grid.projection)
    stated = {name: value for name, value in grid.projection.items() if name not in ("crs_wkt", "spatial_ref")}
    if "grid_mapping_name" not in stated or grid.axes.get("x", {}).get("units", "").lower() not in METRES:
        stated = crs.to_cf() | stated
    if stated.get("grid_mapping_name") == "polar_stereographic" and "standard_parallel" in stated:
        stated.setdefault("latitude_of_projection_origin", float(np.copysign(90, stated["standard_parallel"])))
    return stated | {"crs_wkt": crs.to_wkt()}


def _times(forecasts: Sequence[Prediction], shape: tuple[int, int], calendar: str | None) -> dict[str, Any]:
    """Valid times, issue times and leads. Dates are numbers under CF's attributes, and leads are durations."""
    steps = np.arange(1, forecasts[0].samples.shape[1] + 1, dtype="int32")
    found: dict[str, Any] = {"lead": ("lead", steps, {"long_name": "steps after the context", "units": "1"})}
    known = [one.context.coordinates or {} for one in forecasts]
    if not all("time" in one for one in known):
        return found
    dimensions, zoned = ("sequence", "issue", "lead"), all("local_time" in one for one in known)
    times = np.stack([one["time"] for one in known]).reshape(*shape, -1)
    if times.dtype.kind not in "MU":
        return found | {"time": (dimensions, times, {"long_name": "time"})}
    clock = {"units": EPOCH, "calendar": calendar if times.dtype.kind == "U" else "proleptic_gregorian"}
    zone = {"time_zone": "UTC"} if zoned else {"comment": "On the clock of the input, which states no time zone."}
    clock |= zone if times.dtype.kind == "M" else {}
    valid, issued = _seconds(times, calendar), np.reshape([one.context.issued for one in forecasts], shape)
    found["time"] = dimensions, valid, {"standard_name": "time"} | clock
    found[ISSUED] = dimensions[:2], issued, {"standard_name": ISSUED} | clock
    # xarray decodes a duration only if it carries this `dtype`.
    periods, words = valid - issued[..., None], {"standard_name": "forecast_period", "units": "seconds"}
    words["dtype"] = "timedelta64[ns]"
    if np.ptp(periods, axis=(0, 1)).max() < 1e-3:
        found["lead"] = "lead", periods[0, 0], words
    else:  # Months differ in length.
        found["forecast_period"] = dimensions, periods, words
    if zoned and not np.strings.endswith(local := np.stack([one["local_time"] for one in known]), "+00:00").all():
        found["local_time"] = dimensions, local.reshape(times.shape), {"long_name": "time in the zone of the input"}
    return found


def _seconds(times: np.ndarray, calendar: Any) -> np.ndarray:
    """Since `EPOCH`. Times in a calendar that NumPy lacks arrive as text."""
    if times.dtype.kind == "M":
        return seconds(times.ravel()).reshape(times.shape)
    dates = [cftime.datetime.strptime(text[:19], "%Y-%m-%dT%H:%M:%S", calendar=calendar) for text in times.ravel()]
    return np.reshape(cftime.date2num(dates, EPOCH, calendar), times.shape).astype("float64")


def _add_time_bounds(dataset: xarray.Dataset, meanings: Sequence[Mapping[str, Any]]) -> bool:
    """Adds them, and says so, if the variables that are sums or means over time all state the same period."""
    periods = {(one["period"], one["after"]) for one in meanings if "period" in one}
    if len(periods) != 1 or ISSUED not in dataset.coords:
        return False
    ((period, after),) = periods
    ends = dataset.time.values[..., None] + period * (after - np.array([1, 0]))
    dataset["time_bounds"], dataset.time.attrs["bounds"] = ((*dataset.time.dims, "bounds"), ends), "time_bounds"
    return True


def _without_single_dimensions(dataset: xarray.Dataset, grid: Grid, *, hindcast: bool) -> xarray.Dataset:
    dataset = dataset.transpose("sequence", *["issue"] * hindcast, ...)
    if grid.size == (1, 1):
        dataset = dataset.squeeze(grid.dimensions, drop=True)
    if hindcast:
        issued = dataset[ISSUED].variable
        if np.ptp(issued.values, axis=0).any():
            raise UserError(_DIFFERENT_DATES)
        dataset = dataset.assign_coords({ISSUED: issued[0]}).swap_dims(issue=ISSUED)
    else:
        dataset = dataset.squeeze("issue")
    if dataset.sizes["sequence"] > 1:
        return dataset
    dataset = dataset.squeeze("sequence")
    return dataset.swap_dims(lead="time") if "time" in dataset.coords and not hindcast else dataset


def _save(dataset: xarray.Dataset, output: Path) -> None:
    encoding: dict[Any, dict[str, Any]] = {name: {"_FillValue": None} for name in dataset.variables}
    for name in dataset.data_vars:
        if name in ("crs", "time_bounds"):
            dataset.variables[name].encoding["coordinates"] = None
        else:
            encoding[name] = {"zlib": True, "complevel": 1}
    with replacing(output) as partial:
        try:
            dataset.to_netcdf(partial, engine="netcdf4", encoding=encoding)
        except RuntimeError as error:
            raise RunError(f"{output} could not be written ({error}). Is the disk full or over a limit?") from None
