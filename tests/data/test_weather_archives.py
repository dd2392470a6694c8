"""Several grids and units in one data set, inputs, and splits by date."""

import numpy as np
import pytest
import xarray as xr

from foreframe.data.splits import dryness
from foreframe.data.splits.segments import TEST, TRAIN, VALIDATION
from foreframe.data.times.moments import seconds_of
from foreframe.data.values.units import Quantity, conversion
from foreframe.utils.errors import UserError
from tests.data.weather import frames, rain, showers
from tests.making import source


@pytest.mark.parametrize(
    ("given", "wanted", "expected"),
    [
        (Quantity("mm"), Quantity("kg m-2"), (1, 0)),
        (Quantity("m of water equivalent"), Quantity("kg/m2"), (1000, 0)),
        (Quantity("kg m**-2 s**-1"), Quantity("mm/hr"), (3600, 0)),
        (Quantity("degrees C"), Quantity("K"), (1, 273.15)),
        (Quantity("hPa"), Quantity("Pa"), (100, 0)),
        (Quantity("mm", period=600, step=300), Quantity("mm h-1"), (6, 0)),
        (Quantity("mm", step=300), Quantity("mm h-1"), (12, 0)),
        (Quantity("mm/h"), Quantity("mm", period=900), (0.25, 0)),
        (Quantity("mm", period=300), Quantity("mm", period=600), (2, 0)),
        (Quantity("mm"), Quantity("mm/h"), None),
        (Quantity("dBZ"), Quantity("mm/h"), None),
        (Quantity("K"), Quantity("mm"), None),
        (Quantity("m**9**9**9"), Quantity("m"), None),
    ],
)
def test_equivalent_units_convert_and_others_do_not(given, wanted, expected):
    assert conversion(given, wanted) == expected


def test_radars_of_other_sizes_and_units_train_together_in_patches(tmp_path):
    for name in ("north", "south"):
        (tmp_path / name).mkdir()
    rain(np.full((6, 8, 8), 0.5, "float32"), units="kg m-2").to_netcdf(tmp_path / "north/a.nc")
    large = np.full((6, 20, 24), 6, "float32")
    large[:, -2:, -2:] = 7
    rain(large).to_netcdf(tmp_path / "south/a.nc")

    found = source(tmp_path, fit="patch", held_out=0)

    patches = found.training_clips(range(400), seed=0).frames
    assert patches.shape[2:4] == (8, 8)
    assert np.unique(patches).tolist() == [6, 7]
    assert any("from kg m-2 to mm h-1, by a factor of 12" in note for note in found.notes)


def test_units_that_do_not_convert_are_refused(tmp_path):
    rain(showers(4)).to_netcdf(tmp_path / "a.nc")
    rain(showers(4), start="2022", units="dBZ").to_netcdf(tmp_path / "b.nc")

    with pytest.raises(UserError, match=r"b\.nc has the units dBZ, and others mm h-1"):
        source(tmp_path)


def test_an_input_is_known_up_to_the_context_and_the_clock_throughout(tmp_path):
    data = rain(showers(6), step="6h")
    data.assign(wind=data.rain + 100).to_netcdf(tmp_path / "a.nc")
    (data.rain[0].drop_vars("time") - 50).rename("orog").to_netcdf(tmp_path / "static.nc")

    found = source(tmp_path, inputs="wind,orog,time_of_day", horizon=3, fit="patch")

    maps = found.clips(found.windows("all"), [0]).maps[0]
    np.testing.assert_array_equal(frames(found), showers(5)[..., None])
    np.testing.assert_array_equal(maps[..., 0], showers(2)[[0, 1, 1, 1, 1]] + 100)
    np.testing.assert_array_equal(maps[..., 1], showers(1)[[0] * 5] - 50)
    np.testing.assert_allclose(maps[:, 3, 3, 2:], [[0, 1], [1, 0], [0, -1], [-1, 0], [0, 1]], atol=1e-6)
    with pytest.raises(UserError, match=r"--inputs=height is not one of .*orog, rain, wind, time_of_day"):
        source(tmp_path, inputs="height")


def test_the_time_of_day_is_that_of_the_sun(tmp_path):
    times, longitudes = xr.date_range("2020-01-01", periods=4), [0.0, 90, 180, 270]
    axes = {"time": times, "lat": [0.0, 1], "lon": longitudes}
    xr.Dataset({"t": (("time", "lat", "lon"), showers(4, 4)[:, :2])}, axes).to_netcdf(tmp_path / "a.nc")

    found = source(tmp_path, inputs="time_of_day")

    np.testing.assert_allclose(found.clips(found.windows("all"), [0]).maps[0, 0, 0, :, 1], [1, 0, -1, 0], atol=1e-6)
    assert found.dataset.parts[0].grid.wraps


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"validation_from": "2021-07-24", "test_from": "2021-08-03T00:00Z"}, [(0, 20), (20, 30), (30, 60)]),
        ({"validation_from": "20210724"}, [(0, 20), (20, 40), (40, 60)]),
        ({"test_from": "2021-08-13"}, [(0, 29), (30, 40), (40, 60)]),
    ],
)
def test_splits_begin_at_their_dates(tmp_path, flags, expected):
    rain(np.random.default_rng(0).random((60, 8, 8), "float32"), step="D").to_netcdf(tmp_path / "train.nc")

    rows = source(tmp_path, **flags).segments

    assert [rows[rows["split"] == split][["start", "stop"]].item() for split in (TRAIN, VALIDATION, TEST)] == expected


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"test_from": "2030-01-01"}, "after the data's first date, 2021-07-04 00:00, and by 2021-07-13 00:00"),
        ({"test_from": "07/08/2021"}, "must be a date such as"),
        ({"validation_from": "2021-07-09", "test_from": "2021-07-07"}, "must be earlier"),
    ],
)
def test_dates_that_divide_nothing_are_refused(tmp_path, flags, cause):
    rain(showers(10), step="D").to_netcdf(tmp_path / "a.nc")

    with pytest.raises(UserError, match=cause):
        source(tmp_path, **flags)


@pytest.mark.parametrize(
    ("text", "calendar", "zone", "hours"),
    [
        ("1970-02-30", "360_day", "UTC", 59 * 24),
        ("1970-01-01T06:00+02:00", None, "UTC", 4),
        ("1970-01-01 06:00", None, "+05:00", 1),
        ("197001010600", None, None, 6),
    ],
)
def test_a_date_is_read_on_the_clock_of_the_data(text, calendar, zone, hours):
    assert seconds_of(text, flag="start", calendar=calendar, zone=zone) == 3600 * hours


def test_a_dry_period_is_named(tmp_path):
    values = np.concatenate([showers(1, seed=seed) for seed in range(60)])
    values[45:] = 0
    rain(values, step="D").to_netcdf(tmp_path / "a.nc")
    found = source(tmp_path)

    (warning,) = dryness.warnings(found, found.segments)

    assert "the test period, 2021-08-18 00:00 to 2021-09-01 00:00, is dry" in warning
