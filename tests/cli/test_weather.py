"""From an archive to dated forecasts: --start, hindcasts, NetCDF, GeoTIFF and maps."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr
from PIL import Image, ImageColor

from foreframe.data.fields.grids import Grid
from foreframe.inference.wrapping import wrapped
from foreframe.reports import coastlines, maps
from foreframe.utils.clip import Clip
from tests.data.weather import odim, rain, showers
from tests.making import TINY, train

RAIN = np.concatenate([showers(10, seed=seed) for seed in range(6)])


@pytest.fixture
def run(made_once, cli):
    """The --run of one step on 16x16 maps of 1 km, in mm/h. Its archive is rain.nc."""

    def make(folder):
        rain(RAIN, spacing=1.0).to_netcdf(folder / "rain.nc")
        train(*TINY, f"--data={folder}/rain.nc", f"--run={folder}/run", "--steps=1")

    Path("rain.nc").symlink_to((folder := made_once("rain", make)) / "rain.nc")
    return f"--run={folder}/run"


def test_a_hindcast_holds_the_forecast_of_each_date_and_is_scored_beside_its_run(cli, run):
    command = ["predict", run, "--input=rain.nc", "--samples=2"]

    said = cli(*command, "--start=2021-07-04..2021-07-04T04:30", "--every=6", "--output=all.nc").out
    cli(*command, "--start=2021-07-04T03:00+02:00", "--output=one.nc")
    cli(*command, "--start=13", "--output=counted.npy")

    every, one = xr.load_dataset("all.nc"), xr.load_dataset("one.nc")
    assert every.rain.dims == ("forecast_reference_time", "member", "lead", "y", "x")
    assert (
        every.indexes["forecast_reference_time"].tolist()
        == pd.date_range("2021-07-04 00:30", periods=9, freq="30min").tolist()
    )
    assert every.lead.values.tolist() == pd.to_timedelta([5, 10], "min").as_unit("ns").values.tolist()
    assert (every.time == every.forecast_reference_time + every.lead).all()
    assert one.forecast_reference_time == np.datetime64("2021-07-04T01:00")
    np.testing.assert_allclose(every.rain.sel(forecast_reference_time="2021-07-04T01:00"), one.rain, atol=1e-5)
    np.testing.assert_array_equal(np.load("counted.npy")[0, ..., 0], one.rain)
    assert "Left out 1 times" in said
    assert "Warning: 4 of the forecasts begin within the dates that the run was trained on" in said
    said = cli("compare", run.removeprefix("--run="), "all.nc", "--output=table.csv").out
    assert "2 test clips, matched by valid time" in said


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--start=2022-01-01"], "The input runs from 2021-07-04 00:00 to 2021-07-04 04:55"),
        (["--start=2021-07-04T01:02:30"], "No frame is dated"),
        (["--start=2021-13-01"], "must be a date such as"),
        (["--every=2"], "--every needs a period"),
        (["--start=2021-07-04T01:00..2021-07-04T02:00", "--output=o.tif"], "holds one forecast"),
        (["--variables=snow", "--output=o.png"], "--variables=snow is not one of"),
        (["--coastlines=rain.nc", "--output=o.png"], "is no GeoJSON file"),
        (["--coastlines=rain.nc", "--output=o.nc"], "are for a picture of maps"),
    ],
)
def test_a_request_that_cannot_be_met_names_the_cause(cli, run, flags, cause):
    cli("predict", run, "--input=rain.nc", "--output=o.nc", *flags, error=cause)


def test_gdal_finds_a_forecast_from_odim_in_its_place_and_the_runs_units(cli, run):
    rasterio = pytest.importorskip("rasterio")
    odim(Path("rates"), RAIN[:2])
    odim(Path("sums"), RAIN[:2] / 12, quantity="ACRR")

    cli("predict", run, "--input=rates", "--output=o.nc")
    said = cli("predict", run, "--input=sums", "--output=o.tif").out

    for path in ("NETCDF:o.nc:RATE", "o.tif"):
        with rasterio.open(path) as file:
            corner = pyproj.Proj(file.crs.to_wkt())(file.bounds.left, file.bounds.bottom, inverse=True)
            assert (corner, file.res) == (pytest.approx((4, 50)), (1000, 1000))
            np.testing.assert_allclose(file.read(), xr.load_dataset("o.nc").RATE[0], atol=1e-5)
    assert "from mm to mm h-1, by a factor of 12" in said


@pytest.mark.slow
def test_an_accumulation_keeps_its_bounds_and_a_rotated_grid_its_names(cli):
    data = rain(RAIN, units="mm").rename(y="rlat", x="rlon")
    data.rlat.attrs, data.rlon.attrs = (
        {"standard_name": f"grid_{name}", "units": "degrees"} for name in ("latitude", "longitude")
    )
    pole = {
        "grid_mapping_name": "rotated_latitude_longitude",
        "grid_north_pole_latitude": 40.0,
        "grid_north_pole_longitude": -170.0,
    }
    data["rotated_pole"], data["ends"] = (
        ((), 0, pole),
        (("time", "two"), data.time.values[:, None] - np.array([5, 0], "m8[m]")),
    )
    data.time.attrs["bounds"], data.time.encoding["units"] = "ends", "minutes since 2021-01-01"
    data.assign_coords(lat=data.rlat + 0 * data.rlon + 40, lon=0 * data.rlat + data.rlon).to_netcdf("in.nc")
    cli(*TINY, "--data=in.nc", "--steps=1", "--run=run")

    cli("predict", "--run=run", "--input=in.nc", "--output=o.nc")

    found = xr.load_dataset("o.nc")
    assert (found.rain.dims, found.rain.cell_methods) == (("member", "time", "rlat", "rlon"), "time: sum")
    assert (found.rlat.standard_name, found.lat.standard_name) == ("grid_latitude", "latitude")
    np.testing.assert_array_equal(found.lat[:, 0], data.rlat + 40)
    np.testing.assert_array_equal(found[found.time.bounds], found.time.values[:, None] - np.array([5, 0], "m8[m]"))
    assert pyproj.CRS(found.crs.crs_wkt).to_cf()["grid_north_pole_latitude"] == 40


@pytest.mark.slow
def test_inputs_need_no_future_and_cannot_see_it(cli):
    data = rain(RAIN, step="h")
    data.assign(wind=data.rain[:, ::-1].variable).to_netcdf("in.nc")
    xr.load_dataset("in.nc").isel(time=slice(30)).to_netcdf("so_far.nc")
    cli(*TINY, "--data=in.nc", "--inputs=wind,time_of_day", "--steps=1", "--run=run")

    cli("predict", "--run=run", "--input=so_far.nc", "--output=live.nc")
    cli("predict", "--run=run", "--input=in.nc", "--start=30", "--output=later.nc")

    live, later = xr.load_dataset("live.nc"), xr.load_dataset("later.nc")
    assert live.time[0] == data.time[30]
    xr.testing.assert_equal(live.rain, later.rain)


@pytest.mark.parametrize(("columns", "wraps"), [(36, True), (35, False)])
def test_on_a_global_grid_the_far_side_of_the_seam_is_seen(columns, wraps):
    frames = np.random.default_rng(0).random((1, 1, 2, columns, 1))

    def eastward(clip, numbers):
        return np.concatenate([0 * clip.frames[..., :1, :], clip.frames[..., :-1, :]], axis=-2)[:, None]

    grid = Grid.of_coordinates({"lon": (10.0 * np.arange(columns) + 180) % 360}, (2, columns))

    assert np.array_equal(wrapped(eastward, grid, "patch")(Clip(frames), [0])[:, 0], np.roll(frames, 1, -2)) == wraps


@pytest.mark.parametrize("south_first", [pytest.param(False, marks=pytest.mark.slow), True])
def test_a_map_has_north_up_and_the_classes_of_rain(cli, run, south_first):
    values = np.zeros((2, 16, 16), "float32")
    values[:, :8], values[:, 8:] = 5, 1.5
    rain(values, spacing=1.0).isel(y=slice(None, None, -1 if south_first else 1)).to_netcdf("in.nc")
    config = json.loads(Path(folder := run.removeprefix("--run="), "config.json").read_text())
    config["facts"]["grid"]["any_direction"] = True
    Path("run").mkdir()
    Path("run/config.json").write_text(json.dumps(config))
    Path("run/checkpoints").symlink_to(Path(folder, "checkpoints"))

    cli("predict", "--run=run", "--input=in.nc", "--output=o.png")

    observed = np.asarray(Image.open("o.png"))[:, :330]
    north, south = (np.nonzero(np.all(observed == ImageColor.getrgb(maps._RAIN_COLOURS[n]), -1))[0] for n in (5, 3))
    assert len(north) == pytest.approx(len(south), rel=0.05)
    assert north.max() <= south.min()


def test_coastlines_are_projected_and_cut_at_the_seam(tmp_path):
    line = {"type": "LineString", "coordinates": [[4, 50], [-10, 0], [10, 0]]}
    (path := tmp_path / "a.json").write_text(json.dumps({"type": "Feature", "geometry": line}))
    points = coastlines.read_lines(path)

    np.testing.assert_allclose(
        coastlines.placed(points, pyproj.CRS("+proj=laea +lat_0=50 +lon_0=4"), 0, 1e9)[0], 0, atol=1e-6
    )
    np.testing.assert_array_equal(coastlines.placed(points, None, 180, 360)[:, 0], [4, np.nan, 350, np.nan, 10, np.nan])


@pytest.mark.slow
def test_the_guide_leads_from_an_archive_to_a_table_and_a_map(cli, samples):
    """STEPS needs pysteps, so persistence stands in for it. The run is cut short, and fewer members are drawn."""
    guide = (Path(__file__).parents[2] / "docs/weather.md").read_text().replace("\\\n", "")
    Path("rain_events").symlink_to(samples / "rain_events")
    said = {}

    for words in map(shlex.split, re.findall(r"^python (.*)", guide.partition("\n## ")[0], re.MULTILINE)):
        if words[0] == "main.py":
            shorter = (
                ["--steps=2"] if words[1].startswith("--") else ["--samples=2"] * (words[1] in ("predict", "evaluate"))
            )
            said[words[1]] = cli(*words[1:], *shorter).out
        else:
            archive, ours = xr.load_dataset(words[1]), xr.load_dataset(words[2])
            (0 * ours.rain + archive.rain.sel(time=ours.forecast_reference_time).drop_vars("time")).to_netcdf(words[3])

    assert re.search(r"^steps\.nc +\d", said["compare"], re.MULTILINE)
    assert Image.open("nowcast.png").width > 1000
