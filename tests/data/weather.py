"""Small weather files in each format."""

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tests.making import first_clip

LAEA = "+proj=laea +lat_0=50 +lon_0=4 +ellps=WGS84 +units=m"


def frames(found):
    """The first clip [T,H,W,C], with NaN where it is missing."""
    clip = first_clip(found)
    return np.where(clip.mask > 0, clip.frames, np.nan)[0]


def showers(count, size=16, seed=0):
    """Rain [count,size,size] that moves one cell east with every step, in steps of 0.25."""
    field = np.random.default_rng(seed).integers(-24, 24, (size // 2, size // 2)).repeat(2, 0).repeat(2, 1)
    return np.stack([np.roll(np.maximum(field, 0) / 4, step, axis=1) for step in range(count)]).astype("float32")


def rain(values, start="2021-07-04", step="5min", units="mm h-1", spacing=2.0, name="rain"):
    """A dataset on a grid in kilometres, north first."""
    rows, columns = (spacing * (np.arange(side) + 0.5) for side in values.shape[1:])
    axes = {"y": ("y", rows[::-1], {"units": "km"}), "x": ("x", columns, {"units": "km"})}
    times = pd.date_range(start, periods=len(values), freq=step)
    return xr.Dataset({name: (("time", "y", "x"), values, {"units": units})}, axes | {"time": times})


def odim(folder, values, start="2021-07-04 15:00", quantity="RATE", longitude=4.0):
    """A composite for each map, of 1 km cells whose lower left corner is at `longitude` and 50 degrees north."""
    folder.mkdir(exist_ok=True)
    for one, time in zip(values, pd.date_range(start, periods=len(values), freq="5min"), strict=True):
        with h5py.File(folder / f"{time:%Y%m%d%H%M}.h5", "w") as file:
            file.attrs["Conventions"] = np.bytes_("ODIM_H5/V2_2")
            stamp, before = {"date": f"{time:%Y%m%d}", "time": f"{time:%H%M%S}"}, time - pd.Timedelta("5min")
            file.create_group("what").attrs.update(stamp, source=np.bytes_("PLC:Luleå".encode()))
            file.create_group("how").attrs["comment"] = np.bytes_("Zürich".encode("latin-1"))
            where = {"projdef": np.bytes_(LAEA), "xscale": 1000.0, "yscale": 1000.0}
            file.create_group("where").attrs.update(where, LL_lon=longitude, LL_lat=50.0)
            file["dataset1/data1/data"] = one
            period = {"startdate": f"{before:%Y%m%d}", "starttime": f"{before:%H%M%S}"}
            period |= {"enddate": stamp["date"], "endtime": stamp["time"]}
            file.create_group("dataset1/what").attrs.update(period, quantity=np.bytes_(quantity))


def grib(path, messages, edition=2):
    """`messages` are pairs of a map, from 52 degrees north and 1 east in steps of a degree, and its GRIB keys."""
    eccodes = pytest.importorskip("eccodes")
    with path.open("wb") as file:
        for values, keys in messages:
            message = eccodes.codes_grib_new_from_samples(f"regular_ll_sfc_grib{edition}")
            rows, columns = values.shape
            grid = {"Nj": rows, "Ni": columns, "iDirectionIncrementInDegrees": 1, "jDirectionIncrementInDegrees": 1}
            grid |= {"latitudeOfFirstGridPointInDegrees": 52, "latitudeOfLastGridPointInDegrees": 53 - rows}
            grid |= {"longitudeOfFirstGridPointInDegrees": 1, "longitudeOfLastGridPointInDegrees": columns}
            stated = {"dataDate": 20200101, "dataTime": 0, "bitsPerValue": 16, "bitmapPresent": 1}
            for key, value in (grid | stated | keys).items():
                eccodes.codes_set(message, key, value)
            eccodes.codes_set_values(message, np.nan_to_num(values, nan=9999).ravel().astype("float64"))
            eccodes.codes_write(message, file)
            eccodes.codes_release(message)
