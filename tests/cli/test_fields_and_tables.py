"""Fields and tables, from training to forecasts with their units, coordinates and dates."""

import json
from pathlib import Path

import numpy as np
import pandas
import pytest
import xarray
from PIL import Image, ImageColor

from foreframe.reports import sheets
from tests.making import (
    SMALL,
    TINY,
    exported,
    metrics,
    noise,
)


@pytest.mark.slow
def test_a_field_with_gaps_trains_on_patches_and_predicts_whole_maps_in_its_own_units(cli):
    field = np.broadcast_to(np.linspace(250, 310, 30, dtype="float32")[:, None], (40, 20, 30, 1)).copy()
    field[:, :5, :5], field[::7] = np.nan, np.nan
    np.save("kelvin.npy", field)
    np.save("hotter.npy", field[1:3] + 50)

    cli("--data=kelvin.npy", *SMALL, "--fit=patch", "--height=12", "--steps=3", "--log_scale=100", "--run=run")
    cli("evaluate", "--run=run", "--thresholds=280")
    Path("kelvin.npy").unlink()
    cli("predict", "--run=run", "--input=hotter.npy", "--output=out.npy", "--samples=4", "--quantiles=0.25,1")

    scores, future = json.loads(Path("run/evaluation.json").read_text()), np.load("out.npy")
    assert scores["data_range"] == pytest.approx(60, abs=5)
    assert scores["model"]["sample_mean"]["mae_pixel"]["value"] < 6
    assert scores["baselines"]["last_frame"]["csi_280"]["value"] == 1
    assert future.shape == (1, 4, 2, 20, 30, 1)
    assert np.nanmax(future) > 330
    assert np.isnan(future).sum() == np.isnan(future[..., :5, :5, :]).sum() == 4 * 2 * 25
    np.testing.assert_allclose(np.load("out.quantiles.npy")[0], np.quantile(future[0], [0.25, 1], axis=0), rtol=1e-5)
    np.testing.assert_allclose(
        exported(cli, "run", "--height=20", "--width=30", context=field[None, 1:3] + 50), future[:, :1], rtol=1e-4
    )


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_a_forecast_of_a_field_keeps_its_names_times_projection_gaps_and_sign(cli, calendar):
    rain = np.maximum(noise(60, 32, 32) - 150.0, 0).astype("float32")
    rain[:, :8, :8] = np.nan
    times = xarray.date_range("2020-01-01", periods=60, freq="D", calendar=calendar)
    axes = {"time": times, "y": ("y", -np.arange(32.0), {"units": "km"}), "x": ("x", np.arange(32.0), {"units": "km"})}
    variables = {"rain": (("time", "y", "x"), rain, {"units": "mm", "grid_mapping": "proj"})}
    xarray.Dataset(variables | {"proj": ((), 0, {"grid_mapping_name": "mercator"})}, axes).to_netcdf("in.nc")
    cli(*TINY, "--data=in.nc", "--fit=resize", "--steps=1", "--run=run")
    command = ["predict", "--run=run", "--input=in.nc", "--samples=3", "--thresholds=20", "--quantiles=0.5"]

    for output in ("o.nc", "o.npy", "o.csv", "o.png"):
        cli(*command, "--start=-2", f"--output={output}")

    found, samples = xarray.load_dataset("o.nc"), np.load("o.npy")[0, ..., 0]
    assert (found.rain.dims, found.rain.units, found.x.units) == (("member", "time", "y", "x"), "mm", "km")
    assert found[found.rain.grid_mapping].grid_mapping_name == "mercator"
    assert list(found.indexes["time"]) == list(times[-2:])
    np.testing.assert_array_equal(found.y, -np.arange(0.5, 32, 2))
    np.testing.assert_array_equal(found.rain, samples)
    assert np.isnan(samples).sum() == np.isnan(samples[..., :4, :4]).sum() == 3 * 2 * 16
    assert np.nanmin(samples) >= 0
    chances = np.where(np.isnan(samples[0]), np.nan, (samples >= 20).mean(axis=0))
    np.testing.assert_allclose([found.rain_probability[0], np.load("o.probabilities.npy")[0, 0, ..., 0]], [chances] * 2)
    table = pandas.read_csv("o.csv", dtype={"member": str}).query("member == 'quantile 0.5'")
    assert list(table) == ["sequence", "member", "lead", "time", "y", "x", "rain (mm)"]
    np.testing.assert_allclose(table["rain (mm)"], found.rain_quantile.values.ravel(), rtol=1e-6)


@pytest.mark.slow
def test_maps_are_drawn_north_up_by_every_job_and_written_in_their_own_order(cli):
    lat, lon = np.linspace(40, 55, 16), np.linspace(10, -5, 16)
    north_west = np.float32(np.outer(lat > 50, lon < 0)) + noise(40, 16, 16) / 2550
    dimensions, times = ("time", "lat", "lon"), xarray.date_range("2020-01-01", periods=40)
    variables = {"t": (dimensions, 280 + 20 * north_west, {"units": "K"}), "q": (dimensions, north_west / 100)}
    xarray.Dataset(variables, {"time": times, "lat": lat, "lon": lon}).to_netcdf("in.nc")
    cli(*TINY, "--data=in.nc", "--key=t,q", "--steps=1", "--run=run")
    cli("inspect", "--data=in.nc", "--key=t,q", "--context=2", "--horizon=2", "--output=inspect.png")
    command = ["predict", "--run=run", "--input=in.nc"]

    cli(*command, "--output=o.png")
    cli(*command, "--output=o.nc")
    said = cli(*command, "--plain", "--with_context", "--output=o").out

    upright = north_west[0, ::-1, ::-1] > 0.5

    def bright(image):
        return np.asarray(image)[..., 1] > 150

    for path in ("inspect.png", "run/images/step-00000001.png"):
        sheet = np.asarray(Image.open(path))
        # The context's blue border marks the top left corner of the first tile.
        top, left = np.argwhere(np.all(sheet == ImageColor.getrgb(sheets.CONTEXT), axis=-1))[0] + 3
        np.testing.assert_array_equal(bright(sheet[top : top + 96 : 6, left : left + 96 : 6]), upright)
    np.testing.assert_array_equal(bright(Image.open("run/review/step-00000001.png"))[:16, :16], upright)
    np.testing.assert_array_equal(bright(Image.open("o/future-000001.png")), np.vstack([upright, upright]))
    assert "from top to bottom: t (K) from" in said
    np.testing.assert_array_equal(xarray.load_dataset("o.nc").lat, lat)


def test_a_forecast_of_a_table_keeps_its_stations_columns_and_working_days(cli):
    days = pandas.bdate_range(end="2024-05-31", periods=60)
    frames = [pandas.DataFrame({"date": days, "site": site, "level": noise(60) / 9}) for site in ("=north", "south")]
    pandas.concat(frames).to_csv("in.csv", index=False)
    cli("--data=in.csv", *SMALL, "--objective=mse", "--steps=1", "--run=run")

    for output in ("o.csv", "o.nc"):
        cli("predict", "--run=run", "--input=in.csv", "--samples=2", f"--output={output}")

    table, found = pandas.read_csv("o.csv", parse_dates=["time"]), xarray.load_dataset("o.nc")
    assert table.sequence.unique().tolist() == ["'=north", "south"]
    assert table.time.dt.strftime("%m-%d").tolist() == ["06-03", "06-04"] * 4
    assert (found.level.dims, found.sequence.values.tolist()) == (("sequence", "member", "lead"), ["=north", "south"])
    np.testing.assert_allclose(table.level, found.level.values.ravel(), rtol=1e-6)


@pytest.mark.slow
def test_a_table_of_two_units_is_validated_and_scored_by_variable(cli):
    days, values = pandas.date_range("2020-01-01", periods=600), np.random.default_rng(0).normal(size=(600, 2))
    table = pandas.DataFrame({"date": days, "pressure": 1e5 + 1000 * values[:, 0], "humidity": 0.001 * values[:, 1]})
    table.to_csv("weather.csv", index=False)

    cli("--data=weather.csv", "--context=3", "--horizon=2", "--steps=2", "--run=run")
    cli("evaluate", "--run=run")
    cli("evaluate", "--run=run", "--output=y.csv")

    scores, clips = json.loads(Path("run/evaluation.json").read_text()), pandas.read_csv("y.csv", parse_dates=["time"])
    errors = {name: own["model"]["sample_mean"]["mse"]["value"] for name, own in scores["variables"].items()}
    assert 1e5 < errors["pressure"] < 1e8 and 1e-7 < errors["humidity"] < 1e-4
    assert 0.1 < metrics(Path("run"))[-1]["validation_mse"] < 100
    assert clips["mse:humidity"].mean() == pytest.approx(errors["humidity"])
    assert clips.time.tolist() == days[clips.start + 2].tolist()
    assert "humidity, in its own units" in Path("run/index.html").read_text()


@pytest.mark.slow
def test_ar1_is_recovered(cli):
    out = cli("--dataset=ar1", "--context=2", "--horizon=10", "--steps=500", "--lr=0.01", "--lr_decay_steps=200").out

    fit = json.loads(Path("trained/ar1/evaluation.json").read_text())["ar1"]["recovered"]
    assert fit["coefficients"] == pytest.approx(np.linspace(0.1, 0.9, 10), abs=0.1)
    assert fit["noise_correlation"] == pytest.approx(0.5, abs=0.1)
    assert "AR-1 true" in out


@pytest.mark.exhaustive
def test_climate_predictions_keep_their_place_and_time(cli, samples):
    data = samples / "deepsd" / "ppt_004_008"

    cli(f"--data={data}", "--conditioned", *SMALL, "--steps=1")
    cli("predict", "--run=trained/climate", f"--input={data / 'test_2015.tfrecords'}", "--output=out.npy")

    with np.load("out.coordinates.npz") as coordinates:
        assert coordinates["time"].astype("datetime64[D]").astype(str).tolist() == [["2015-01-15", "2015-01-16"]]
        assert np.load("out.npy").shape[3:5] == (coordinates["lat"].size, coordinates["lon"].size) == (40, 60)
