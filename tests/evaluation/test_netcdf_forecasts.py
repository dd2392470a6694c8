"""Anyone's forecasts in NetCDF, matched with an archive, and the scores that suit fields."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tests.data.weather import rain, showers

TRUTH = rain(showers(30))
ISSUED, LEADS = TRUTH.time.values[[10, 20]], pd.to_timedelta([5, 10, 15], "min").values


def hindcast(error=1.0, truth=TRUTH, issued=ISSUED, leads=LEADS):
    """Two members, the truth and the truth plus twice `error`, with leads that run along their own dimension."""
    times = xr.DataArray(issued[:, None] + leads, {"forecast_reference_time": issued, "lead": leads})
    exact = truth.sel(time=times)
    return xr.concat([exact, exact.copy(data={name: exact[name].values + 2 * error for name in exact})], "member")


def each_issue_in_a_file(path):
    """As pysteps exports them: no issue time, and other names."""
    path.mkdir()
    for number in range(2):
        one = hindcast().isel(forecast_reference_time=number, drop=True).swap_dims(lead="time").drop_vars("lead")
        one.rename(member="ens_number", rain="precip_intensity").to_netcdf(path / f"{number}.nc")


def in_other_units(path):
    other = hindcast()
    other["rain"] = (other.rain / 3600).assign_attrs(units="kg m-2 s-1")
    other.assign_coords({name: (1000 * other[name]).assign_attrs(units="m") for name in "yx"}).to_netcdf(path)


WAYS = {
    "ours": lambda path: hindcast().to_netcdf(path),
    "without valid times": lambda path: hindcast().drop_vars("time").to_netcdf(path),
    "time and step": lambda path: (
        hindcast().rename(time="valid_time").rename(forecast_reference_time="time", lead="step").to_netcdf(path)
    ),
    "south first, time last": lambda path: hindcast().sortby("y").transpose("x", "y", ...).to_netcdf(path),
    "other units": in_other_units,
    "a file for each": each_issue_in_a_file,
}


def scores(cli, *flags):
    cli("score", *flags, "--output=scores.json")
    return json.loads(Path("scores.json").read_text())


@pytest.mark.parametrize("way", WAYS)
def test_any_way_of_saving_a_forecast_gives_the_same_scores(cli, way):
    TRUTH.to_netcdf("truth.nc")
    WAYS[way](Path("forecast.nc"))

    found = scores(cli, "--truth=truth.nc", "--input=forecast.nc")

    assert (found["clips"], found["samples"], found["lead_seconds"]) == (2, 2, [300, 600, 900])
    model = found["model"]
    assert [model["ensemble_mean"][name]["value"] for name in ("rmse", "bias")] == pytest.approx([1, 1], abs=1e-5)
    assert model["sample_mean"]["rmse"]["value"] == pytest.approx(2**0.5, abs=1e-5)
    assert model["ensemble"]["crps"]["value"] == pytest.approx(0, abs=1e-5)


def test_what_a_rival_leaves_empty_is_counted_and_left_out_for_all(cli):
    TRUTH.to_netcdf("truth.nc")
    ours, rival = hindcast(issued=TRUTH.time.values[[5, 10, 20]]), hindcast(error=2.0, leads=LEADS[:2])
    ours["rain"] = ours.rain.where(ours.x > 8, 1000)
    ours.to_netcdf("ours.nc")
    rival.where(rival.x > 8).to_netcdf("steps.nc")

    said = cli("compare", "ours.nc", "steps.nc", "--truth=truth.nc", "--output=table.json", "--formats=html,md").out

    rows = {row["name"]: row["scores"] for row in json.loads(Path("table.json").read_text())["rows"]}
    assert [rows[name]["bias"]["value"] for name in ("ours.nc", "steps.nc")] == [1, 2]
    assert len(rows["ours.nc"]["bias"]["by_lead"]) == 2
    assert "25% in steps.nc" in said
    assert "Left out 1 issue times" in said
    assert "climatology" in said
    assert "PSNR" not in said + Path("table.md").read_text()


@pytest.mark.parametrize(
    ("forecast", "cause"),
    [
        (hindcast().isel(x=slice(4, None)), "must cover the same ground"),
        (hindcast(truth=rain(showers(30), units="dBZ")), "is in dBZ, and the truth in mm h-1"),
        (
            hindcast(truth=rain(showers(30), start="2020-07-04"), issued=ISSUED - np.timedelta64(365, "D")),
            "2020-07-04 00:50",
        ),
        (hindcast().expand_dims(height=[1, 2]), "has the dimension"),
        (hindcast().drop_vars(["time", "lead"]), "states no valid times"),
    ],
)
def test_a_forecast_that_cannot_be_matched_is_refused(cli, forecast, cause):
    TRUTH.to_netcdf("truth.nc")
    forecast.to_netcdf("forecast.nc")

    cli("score", "--truth=truth.nc", "--input=forecast.nc", error=cause)


def test_an_output_never_replaces_a_forecast(cli):
    TRUTH.to_netcdf("truth.nc")
    for name in ("a.nc", "b.json"):
        hindcast().to_netcdf(name, engine="netcdf4")

    cli("score", "--truth=b.json", "--input=a.nc", "--output=b.json", error="would write over")


def test_cells_count_by_their_area_and_anomalies_from_the_climate_of_their_hour(cli):
    random, times = np.random.default_rng(0), pd.date_range("2020-01-01", periods=40, freq="6h")
    cycle, weather = np.tile([0.0, 5, 10, 5], 10)[:, None, None], random.normal(size=(40, 2, 8))
    axes = {"time": times, "lat": [60.0, 0], "lon": np.arange(8.0)}
    truth = xr.Dataset({"t": (("time", "lat", "lon"), 280 + cycle + weather, {"units": "K"})}, axes)
    truth.to_netcdf("truth.nc")
    forecast = hindcast(0, truth, times.values[[31]], pd.to_timedelta([6, 12, 18, 24], "h").values)
    forecast["t"] = forecast.t.copy(data=forecast.t.values + np.array([[3.0], [0]]))
    forecast.to_netcdf("forecast.nc")

    found = scores(cli, "--truth=truth.nc", "--input=forecast.nc")

    # The rows reach from 90 to 30 degrees, and from there to -30.
    area, values = np.array([[1 / 3], [2 / 3]]) / 8, truth.t.values
    climate = values[:32].reshape(8, 4, 2, 8).mean(axis=0)
    real = values[32:36] - climate
    ours = real + np.array([[3.0], [0]])
    acc = np.sum(area * ours * real, (1, 2)) / np.sqrt(np.sum(area * ours**2, (1, 2)) * np.sum(area * real**2, (1, 2)))
    mean, baselines = found["model"]["ensemble_mean"], found["baselines"]
    assert (mean["bias"]["value"], mean["rmse"]["value"]) == pytest.approx((1, 3**0.5), rel=1e-4)
    assert mean["acc"]["by_lead"] == pytest.approx(acc, abs=1e-4)
    assert baselines["climatology"]["mse_pixel"]["by_lead"] == pytest.approx(np.sum(area * real**2, (1, 2)), rel=1e-3)
    yesterday = np.sum(area * (values[28:32] - values[32:36]), (1, 2))
    assert baselines["day_before"]["bias"]["by_lead"] == pytest.approx(yesterday, abs=1e-4)
