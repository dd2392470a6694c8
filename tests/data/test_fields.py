import json
import zlib

import cftime
import h5py
import numpy as np
import pytest
import xarray as xr
import zarr

from foreframe.data.fields import records
from foreframe.data.times import time_steps
from foreframe.data.times.future import following
from foreframe.utils.errors import UserError
from tests.data.weather import frames
from tests.making import noise, source

VALUES = 250 + noise(8, 6, 10) / 4  # [T,Y,X], in steps that packing keeps.
GRID = {"lat": np.arange(6.0), "lon": np.arange(10.0) + 100}
DAYS = {"units": "days since 2001-01-01"}


def weather(values=VALUES, times=None, clock=DAYS, name="t2m"):
    times = np.arange(len(values)) if times is None else times
    return xr.Dataset({name: (("time", "lat", "lon"), values, {"units": "K"})}, GRID | {"time": ("time", times, clock)})


def one_file_for_each_time(path):
    for time in range(8):
        frame = weather().isel(time=time).rename(time="valid_time").reset_coords()
        frame.assign(start_time=((), 0, DAYS)).to_netcdf(path / f"{(5 * time) % 8}.nc")


PACKED = {"t2m": {"dtype": "int16", "scale_factor": 0.25, "add_offset": 260, "_FillValue": -32767}}
WAYS = {
    "netcdf 4": lambda path: weather().to_netcdf(path / "a.nc"),
    "netcdf 3": lambda path: weather().to_netcdf(path / "a.nc", format="NETCDF3_CLASSIC"),
    "packed": lambda path: weather().to_netcdf(path / "a.nc", encoding=PACKED),
    "time last": lambda path: weather().transpose("lon", "lat", "time").to_netcdf(path / "a.nc"),
    "newest first": lambda path: weather().isel(time=slice(None, None, -1)).to_netcdf(path / "a.nc"),
    "one level": lambda path: weather().expand_dims(height=[2.0], axis=1).to_netcdf(path / "a.nc"),
    "land mask": lambda path: weather().assign(land=(("lat", "lon"), VALUES[0])).to_netcdf(path / "a.nc"),
    "unnamed sides": lambda path: weather().drop_vars(GRID).rename(lat="a", lon="b").to_netcdf(path / "a.nc"),
    "zarr 2": lambda path: weather().to_zarr(path / "a.zarr", zarr_format=2, encoding=PACKED),
    "zarr 3": lambda path: weather().to_zarr(path / "store", zarr_format=3, consolidated=False),
    "a file for each time": one_file_for_each_time,
    "files with their own epochs": lambda path: [
        weather(VALUES[:3]).to_netcdf(path / "b.nc"),
        weather(VALUES[3:], 24 * np.arange(5), {"units": "hours since 2001-01-04"}).to_netcdf(path / "a.nc"),
    ],
}


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("way", WAYS)
def test_any_way_of_saving_a_field_gives_the_same_clips(tmp_path, monkeypatch, way, in_place):
    monkeypatch.setattr(records, "_MAX_CACHED", 0 if in_place else 2**22)
    WAYS[way](tmp_path)

    found = source(tmp_path, stride=2)

    np.testing.assert_array_equal(frames(found)[..., 0], VALUES[::2])
    assert found.dataset.details[0] == "Variables: t2m (K)"
    assert "Time step: 1 day, standard calendar" in found.dataset.details


@pytest.mark.parametrize(
    ("code", "attributes", "options"),
    [
        (1e20, {"_FillValue": np.float32(1e20)}, {}),
        (1e20, {"missing_value": 1e20}, {}),
        (-5, {"valid_range": np.float32([0, 400])}, {}),
        (9.96921e36, {}, {}),
        (-999.9, {}, {"missing": -999.9}),
    ],
)
def test_every_kind_of_missing_code_is_a_gap(tmp_path, code, attributes, options):
    data = weather(np.where(np.arange(10) < 3, code, VALUES).astype("float32"))
    data.t2m.attrs |= attributes
    data.to_netcdf(tmp_path / "a.nc")

    np.testing.assert_array_equal(
        frames(source(tmp_path, **options))[..., 0], np.where(np.arange(10) < 3, np.nan, VALUES[:4])
    )
    assert bool(options) == any("--missing=-999.9" in note for note in source(tmp_path).notes)


def test_variables_and_levels_become_channels_in_the_order_asked(tmp_path):
    winds = xr.concat([weather(VALUES + level, name="u") for level in (500, 850)], "level")
    winds.assign_coords(level=[500.0, 850.0]).to_netcdf(tmp_path / "u.nc")
    weather(VALUES[1:], np.arange(1, 8)).to_netcdf(tmp_path / "t.nc")

    with pytest.raises(UserError, match=r"holds t2m, u\. Pick with --key"):
        source(tmp_path)
    with pytest.raises(UserError, match=r"level \(500, 850\). Pick with --level"):
        source(tmp_path, key="u", level="700")
    found = source(tmp_path, key="u,t2m", level="850,500")

    assert found.dataset.labels == ["u level=850", "u level=500", "t2m"]
    np.testing.assert_array_equal(frames(found), VALUES[1:5, ..., None] + [850, 500, 0])


def test_a_time_that_is_not_marked_as_one_needs_axes(tmp_path):
    xr.DataArray(VALUES, name="v").to_netcdf(tmp_path / "a.nc")

    with pytest.raises(UserError, match="--axes"):
        source(tmp_path)
    np.testing.assert_array_equal(frames(source(tmp_path, axes="THW"))[..., 0], VALUES[:4])


def test_months_are_even_and_a_missing_one_is_a_gap(tmp_path):
    months = [cftime.datetime(2001, month, 1, calendar="noleap") for month in (1, 2, 3, 4, 5, 7, 8, 9)]
    clock = DAYS | {"calendar": "noleap"}
    weather(times=cftime.date2num(months, **clock), clock=clock).to_netcdf(tmp_path / "a.nc")

    found = source(tmp_path)

    assert found.dataset.parts[0].lengths == [5, 3]
    assert "Time step: 1 month, noleap calendar" in found.dataset.details


@pytest.mark.parametrize(
    ("dates", "calendar", "expected"),
    [
        ([(2001, 11, 15), (2001, 12, 15)], "standard", ["2002-01-15", "2002-02-15", "2002-03-15"]),
        ([(2001, 11, 30), (2001, 12, 31)], "standard", ["2002-01-31", "2002-02-28", "2002-03-31"]),
        ([(2001, 2, 27), (2001, 2, 28)], "360_day", ["2001-02-29", "2001-02-30", "2001-03-01"]),
        ([(2001, 1, 24), (2001, 2, 3)], "standard", ["2001-02-13", "2001-02-23", "2001-03-05"]),
        ([(2002, 6, 1), (2003, 6, 1)], "standard", ["2004-06-01", "2005-06-01", "2006-06-01"]),
    ],
)
def test_a_forecast_has_the_times_of_its_calendar(dates, calendar, expected):
    seconds = cftime.date2num([cftime.datetime(*date, calendar=calendar) for date in dates], time_steps.EPOCH, calendar)

    later = following(seconds, np.arange(1, 4), calendar, None)

    assert [str(time)[:10] for time in later["time"]] == expected


def test_a_record_with_gaps_holds_out_its_end(tmp_path):
    times = np.r_[0:40, 50:80, 90:120]
    weather(np.float32(times)[:, None, None] + 0 * VALUES[0], times).to_netcdf(tmp_path / "a.nc")
    found = source(tmp_path)

    days = [found.clips(w := found.windows(split), range(len(w))).frames for split in ("train", "validation", "test")]

    assert days[0].max() < days[1].min() <= days[1].max() < days[2].min()
    assert all((np.diff(clips, axis=1) == 1).all() for clips in days)


def test_runs_of_a_simulation_and_members_are_separate_sequences(tmp_path):
    for run in range(2):
        xr.concat([weather(VALUES + 10 * run + n) for n in range(3)], "member").to_netcdf(tmp_path / f"{run}.nc")

    parts = source(tmp_path).dataset.parts

    assert [part.read(0, np.arange(1)).frames[0, 0, 0, 0] - VALUES[0, 0, 0] for part in parts] == [0, 1, 2, 10, 11, 12]


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (weather(times=np.arange(7, 15)), "One time comes twice"),
        (weather(times=np.arange(8, 16), clock=DAYS | {"calendar": "360_day"}), "calendar"),
    ],
)
def test_files_that_do_not_join_are_refused(tmp_path, other, cause):
    weather().to_netcdf(tmp_path / "a.nc")
    other.to_netcdf(tmp_path / "b.nc")

    with pytest.raises(UserError, match=cause):
        source(tmp_path)


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_a_truncated_netcdf_file_is_refused(tmp_path, form):
    weather().to_netcdf(path := tmp_path / "a.nc", format=form)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])

    with pytest.raises(UserError, match=r"a\.nc is .*truncated"):
        source(tmp_path)


def test_frames_past_the_limit_are_refused_unread(tmp_path):
    group = zarr.open_group(tmp_path / "a.zarr", mode="w")
    group.create_array("v", shape=(9, 9000, 9000), dtype="f4", dimension_names=["time", "y", "x"])

    with pytest.raises(UserError, match="limit is 8192"):
        source(tmp_path)


@pytest.mark.parametrize("named", [True, False])
def test_a_zarr_store_is_never_unpickled(tmp_path, named):
    array = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=2).create_array("v", shape=(8, 6, 6), dtype="f4")
    if named:
        array.attrs["_ARRAY_DIMENSIONS"] = ["time", "y", "x"]
    path = tmp_path / "a.zarr/v/.zarray"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"filters": [{"id": "pickle"}]}))

    with pytest.raises(UserError, match="pickled"):
        source(tmp_path)


def test_a_patch_read_alone_is_the_patch_of_the_whole_frame(tmp_path):
    weather(np.where(np.arange(10) < 5, np.nan, VALUES)).to_netcdf(tmp_path / "a.nc")
    found, whole = (source(tmp_path, fit="patch", height=4, width=3, flip=True) for _ in range(2))
    object.__setattr__(whole.dataset.parts[0], "window", None)

    ours, theirs = (one.training_clips(range(20), seed=3) for one in (found, whole))

    np.testing.assert_array_equal(ours.frames, theirs.frames)
    assert len(np.unique(ours.frames, axis=0)) > 5


@pytest.mark.slow
def test_a_run_keeps_its_grid_and_dates_its_forecast(cli, tmp_path):
    data = weather(np.tile(VALUES, (3, 1, 1)), np.r_[0:8, 20:36]).assign(crs=((), 0, {"grid_mapping_name": "mercator"}))
    data.t2m.attrs["grid_mapping"] = "crs"
    data.to_netcdf("a.nc")
    data.assign(other=data.t2m).to_netcdf("more.nc")
    data.isel(lat=slice(None, None, -1)).to_netcdf("flipped.nc")
    data.assign(t2m=(data.t2m - 273.15).assign_attrs(units="degC")).to_netcdf("celsius.nc")
    data.t2m.attrs["units"] = "mm"
    data.to_netcdf("depth.nc")

    out = cli(
        "--data=a.nc", "--run=run", "--context=2", "--horizon=2", "--steps=1", "--model=patch_lstm", "--g_filter_size=2"
    )
    cli("predict", "--run=run", "--input=more.nc", "--output=next.npy")

    assert "2 sequences" in out.out
    grid = json.loads((tmp_path / "run/config.json").read_text())["facts"]["grid"]
    assert (grid["units"], grid["projection"]) == (["K"], {"grid_mapping_name": "mercator"})
    assert grid["axes"]["lon"]["values"] == GRID["lon"].tolist()
    assert np.load("next.coordinates.npz")["time"].astype("M8[D]").astype(str).tolist() == [
        ["2001-02-06", "2001-02-07"]
    ]
    cli("predict", "--run=run", "--input=celsius.nc", "--output=x.npy")
    np.testing.assert_allclose(np.load("x.npy"), np.load("next.npy"), atol=1e-3)
    cli("predict", "--run=run", "--input=depth.nc", "--output=x.npy", error="in mm, and the run was trained on K")
    cli("predict", "--run=run", "--input=flipped.nc", "--output=x.npy", error="runs the other way")


def composite(folder, minute, quantities, kind="COMP"):
    with h5py.File(folder / f"{zlib.crc32(bytes([minute]))}.h5", "w") as file:
        file.attrs["Conventions"] = np.bytes_("ODIM_H5/V2_2")
        file.create_group("what").attrs.update(object=np.bytes_(kind), date=b"20210704", time=f"12{minute:02}00")
        file.create_group("dataset1/what").attrs.update(gain=0.5, offset=-30.0, nodata=255.0, undetect=0.0)
        for number, quantity in enumerate(quantities, 1):
            file[f"dataset1/data{number}/data"] = np.uint8([[255, 0, 100 + minute]] * 2)
            own = {"gain": 0.1, "offset": 1.0} if quantity == "RATE" else {}
            file.create_group(f"dataset1/data{number}/what").attrs.update(quantity=np.bytes_(quantity), **own)


def test_odim_is_calibrated_dry_where_undetected_and_ordered_by_its_own_times(tmp_path):
    for minute in (0, 5, 10, 15, 30, 35):
        composite(tmp_path, minute, ["DBZH", "RATE"])

    with pytest.raises(UserError, match=r"DBZH, RATE\. Pick with --key"):
        source(tmp_path)
    found = source(tmp_path, key="RATE,DBZH")

    assert found.dataset.parts[0].lengths == [4, 2]
    np.testing.assert_allclose(frames(found)[1, 0], [[np.nan] * 2, [0, -32], [11.5, 22.5]])


def test_polar_odim_is_refused(tmp_path):
    composite(tmp_path, 0, ["DBZH"], "PVOL")

    with pytest.raises(UserError, match="polar"):
        source(tmp_path)


def test_knmi_reflectivity_without_an_echo_is_measured(tmp_path):
    for minute in range(4):
        with h5py.File(tmp_path / f"RAD_NL25_PCP_NA_20190819120{minute}.h5", "w") as file:
            file["image1/image_data"] = np.uint8([[255, 0, 100]])
            file["image1"].attrs["image_geo_parameter"] = np.bytes_("REFLECTIVITY_[DBZ]")
            file.create_group("image1/calibration").attrs.update(
                calibration_formulas=np.bytes_("GEO = 0.500000 * PV + -32.000000"),
                calibration_missing_data=[0],
                calibration_out_of_image=[255],
            )

    found = source(tmp_path)

    assert found.dataset.labels == ["dBZ"]
    np.testing.assert_array_equal(frames(found)[0].ravel(), [np.nan, -32, 18])
