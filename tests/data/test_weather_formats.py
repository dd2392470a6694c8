"""GRIB, GeoTIFF, ODIM, OME-Zarr and the odder kinds of NetCDF."""

import html
import sys

import netCDF4
import numpy as np
import pytest
import tifffile
import xarray as xr
import zarr

from foreframe.data.fields import records
from foreframe.utils.errors import UserError
from foreframe.utils.thresholds import reaches
from tests.data.weather import frames, grib, odim, rain, showers
from tests.making import noise, source

KELVIN = (250 + noise(6, 4, 5) / 4).astype("float32")
T2M = {"paramId": 167}


@pytest.mark.parametrize("edition", [1, 2])
@pytest.mark.parametrize(
    "clock", [lambda hour: {"dataTime": 100 * hour}, lambda n: {"dataTime": 300 * (n // 3), "step": n % 3}]
)
def test_grib_is_ordered_by_valid_time_with_its_gaps_and_leaves_no_index(tmp_path, monkeypatch, edition, clock):
    monkeypatch.setattr(records, "_MAX_CACHED", 50)
    values = np.where(np.arange(5) == 0, np.nan, KELVIN)
    grib(tmp_path / "run.f003", [(values[hour], T2M | clock(hour)) for hour in (3, 0, 5, 1, 4, 2)], edition)

    found = source(tmp_path, horizon=4)

    np.testing.assert_allclose(frames(found)[..., 0], values, atol=0.01)
    assert found.dataset.details[:2] == ["Variables: t2m (K)", "Time step: 1 hour, proleptic_gregorian calendar"]
    assert found.dataset.grid["axes"]["lat"]["values"] == [52, 51, 50, 49]
    assert [path.name for path in tmp_path.iterdir()] == ["run.f003"]


def test_grib_variables_are_picked_by_name_and_level(tmp_path):
    aloft = [{"paramId": 130, "typeOfLevel": "isobaricInhPa", "level": level} for level in (850, 500)]
    kinds = list(enumerate([T2M, *aloft]))
    grib(tmp_path / "a.grib2", [(KELVIN[h] + n, keys | {"dataTime": 100 * h}) for h in range(4) for n, keys in kinds])

    with pytest.raises(UserError, match=r"a\.grib2 holds t2m, t\. Pick with --key"):
        source(tmp_path)
    found = source(tmp_path, key="t,t2m", level="500")

    np.testing.assert_allclose(frames(found), KELVIN[:4, ..., None] + [2, 0], atol=0.01)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ([T2M | {"step": 1}, T2M | {"dataTime": 100}], "one time twice"),
        ([{"paramId": 228228, "stepType": "accum", "stepRange": f"0-{hours}"} for hours in (1, 2)], "running totals"),
    ],
)
def test_grib_that_would_be_read_as_something_else_is_refused(tmp_path, keys, cause):
    grib(tmp_path / "a.grib", [(KELVIN[0], one) for one in keys])

    with pytest.raises(UserError, match=cause):
        source(tmp_path)


@pytest.mark.parametrize("kept", [0, 10, -20])
def test_a_truncated_grib_file_is_refused(tmp_path, kept):
    grib(path := tmp_path / "a.grib", [(KELVIN[hour], T2M | {"dataTime": 100 * hour}) for hour in range(6)])
    path.write_bytes(path.read_bytes()[:kept])

    with pytest.raises(UserError, match=r"a\.grib is empty, truncated"):
        source(tmp_path)


def test_without_its_library_a_format_names_the_extra(tmp_path, monkeypatch):
    (tmp_path / "a.grib").write_bytes(b"GRIB")
    monkeypatch.setitem(sys.modules, "cfgrib", None)

    with pytest.raises(UserError, match=r'pip install "\.\[weather\]"'):
        source(tmp_path)


def geotiffs(folder, counts, names, **facts):
    rasterio = pytest.importorskip("rasterio")
    form = {"driver": "GTiff", "height": 4, "width": 5, "count": counts.shape[1], "dtype": counts.dtype}
    place = {"crs": "EPSG:3067", "transform": rasterio.Affine(250, 0, 1000, 0, -250, 9000)}
    for bands, name in zip(counts, names, strict=False):
        with rasterio.open(folder / name, "w", **form, **place) as file:
            file.write(bands)
            for key, value in facts.items():
                setattr(file, key, value)


def test_geotiffs_have_the_scale_gaps_and_units_of_each_band_and_a_grid(tmp_path):
    counts = noise(4, 2, 4, 5).astype("uint16") % 50
    names = [f"lst_2020010{day}.tif" for day in range(1, 5)]
    geotiffs(tmp_path, counts, names, scales=[0.5, 2], offsets=[200, 0], nodata=7, units=["K", "m"])

    found = source(tmp_path)

    expected = np.where(counts == 7, np.nan, counts).transpose(0, 2, 3, 1) * [0.5, 2] + [200, 0]
    np.testing.assert_array_equal(frames(found), expected)
    assert found.dataset.details[:2] == ["Variables: band_1 (K), band_2 (m)", "Time step: 1 day, standard calendar"]
    grid = found.dataset.parts[0].grid
    assert (grid.values(0)[0], grid.values(1)[0], grid.crs().to_cf()["false_easting"]) == (8875, 1125, 500_000)


def test_geotiffs_without_dates_go_by_number_and_photographs_stay_pictures(tmp_path):
    for name in ("maps", "photos"):
        (tmp_path / name).mkdir()
    names = [f"f{number}.tif" for number in (8, 9, 10, 11)]
    geotiffs(tmp_path / "maps", KELVIN[:4, None], names)
    geotiffs(tmp_path / "photos", noise(4, 3, 4, 5), names)

    np.testing.assert_array_equal(frames(source(tmp_path / "maps"))[..., 0], KELVIN[:4])
    assert source(tmp_path / "photos").layout.kind == "picture"


def test_a_radars_coding_in_a_nested_note_is_applied(tmp_path):
    pytest.importorskip("rioxarray")
    for minute in range(4):
        items = {"Observation time": f"20200101120{minute}", "Gain": 0.5, "Offset": -32, "Nodata": 255}
        note = "".join(f'<Item name="{name}">{value}</Item>' for name, value in items.items())
        note = html.escape(html.escape(f'<GDALMetadata>{note}<Item name="Quantity" unit="dBZ">Z</Item></GDALMetadata>'))
        tag = 42112, "s", 0, f'<GDALMetadata><Item name="GDAL_METADATA">{note}</Item></GDALMetadata>', True
        tifffile.imwrite(tmp_path / f"{'dcba'[minute]}.tif", np.uint8([[255, 0, 104 + minute]] * 2), extratags=[tag])

    found = source(tmp_path)

    np.testing.assert_array_equal(frames(found)[:2, 0, :, 0], [[np.nan, -32, 20], [np.nan, -32, 20.5]])
    assert found.dataset.grid["units"] == ["dBZ"]


def test_odim_has_a_grid_whatever_its_letters_and_ends_a_sequence_where_that_moves(tmp_path):
    odim(tmp_path, showers(5))
    odim(tmp_path, showers(4), start="2021-07-04 15:25", longitude=5.0)

    first, second = source(tmp_path).dataset.parts

    assert (first.lengths, second.lengths) == ([5], [4])
    assert first.grid.values(1)[[0, -1]].tolist() == first.grid.values(0)[[-1, 0]].tolist() == [500, 15500]
    assert second.grid.values(1)[0] == pytest.approx(500 + 71_700, abs=100)


def test_netcdf_needs_no_suffix(tmp_path):
    rain(showers(4)).to_netcdf(tmp_path / "wrfout_d01_2021-07-04_00_00_00", engine="netcdf4")
    (tmp_path / "namelist").write_text("&time_control")

    found = source(tmp_path)

    np.testing.assert_array_equal(frames(found)[..., 0], showers(4))
    assert [path.name[:6] for path in found.inventory.paths()] == ["wrfout"]


def test_era5s_versions_merge_also_with_files_that_have_one(tmp_path):
    whole = rain(showers(6))
    whole.isel(time=[0, 1]).to_netcdf(tmp_path / "a.nc")
    newest = whole.isel(time=slice(2, None))
    versions = [newest.where(chosen) for chosen in (newest.time < whole.time[4], newest.time >= whole.time[4])]
    xr.concat(versions, "expver").assign_coords(expver=[1, 5]).to_netcdf(tmp_path / "b.nc")

    np.testing.assert_array_equal(frames(source(tmp_path, horizon=4))[..., 0], showers(6))
    assert any("expver are empty" in note for note in source(tmp_path / "b.nc", level="expver=1").notes)


def written(path, kind, cells, **attributes):
    """Four maps of one row, of which only the first `cells` are written."""
    with netCDF4.Dataset(path, "w") as file:
        for name, size in {"time": 4, "y": 1, "x": 3}.items():
            file.createDimension(name, size)
        variable = file.createVariable("v", kind, ("time", "y", "x"))
        variable.set_auto_maskandscale(False)
        variable[:, :, : len(cells)] = np.array(cells).astype(kind)
        variable.setncatts(attributes)
    return frames(source(path))[0].ravel()


@pytest.mark.parametrize("kind", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
def test_cells_that_were_never_written_are_missing(tmp_path, kind):
    np.testing.assert_array_equal(written(tmp_path / "a.nc", kind, [1, 2], units="K"), [1, 2, np.nan])


def test_a_valid_range_holds_for_unsigned_values(tmp_path):
    found = written(tmp_path / "a.nc", "i2", [5, 40_000, 60_000], _Unsigned="true", valid_range=np.int16([0, -15_536]))

    np.testing.assert_array_equal(found, [5, 40_000, np.nan])


@pytest.mark.parametrize(("scale", "offset"), [(0.01, 0), (0.1, -32), (0.05, 0), (0.001, -10)])
def test_a_packed_value_reaches_the_threshold_that_it_equals(tmp_path, scale, offset):
    counts = np.arange(1, 2001, dtype="int16").reshape(4, 20, 25)
    data = rain(counts)
    data.rain.attrs |= {"scale_factor": np.float32(scale), "add_offset": np.float32(offset)}
    data.to_netcdf(tmp_path / "a.nc")

    values = frames(source(tmp_path, fit="patch")).ravel()

    assert [reaches(values, round(n * scale + offset, 6)).sum() for n in range(1, 2001)] == list(range(2000, 0, -1))


def test_axes_are_known_by_their_units_and_unpacked(tmp_path):
    north, east = np.int16([0, 1, 2, 3]), np.arange(5.0)
    axes = {"a": ("a", east, {"units": "degrees_east"}), "b": ("b", north, {"units": "degree_N", "scale_factor": 0.5})}
    xr.Dataset({"v": (("time", "a", "b"), KELVIN.transpose(0, 2, 1))}, axes).to_netcdf(tmp_path / "a.nc")

    found = source(tmp_path)

    np.testing.assert_array_equal(frames(found)[..., 0], KELVIN[:4])
    assert found.dataset.grid["axes"]["lat"]["values"] == [0, 0.5, 1, 1.5]


def test_the_long_form_of_a_grid_mapping_gives_that_of_the_axes(tmp_path):
    mappings = {"wgs": "latitude_longitude", "osgb": "transverse_mercator"}
    data = rain(showers(4)).assign({name: ((), 0, {"grid_mapping_name": kind}) for name, kind in mappings.items()})
    data.rain.attrs["grid_mapping"] = "wgs: lat lon osgb: x y"
    data.to_netcdf(tmp_path / "a.nc")

    assert source(tmp_path).dataset.grid["projection"] == {"grid_mapping_name": "transverse_mercator"}


@pytest.mark.parametrize("version", [2, 3])
def test_ome_zarr_is_read_at_full_size_and_one_depth_without_its_labels(tmp_path, version):
    stack, names = noise(4, 1, 2, 8, 10), list("tczyx")
    pyramid = {
        "multiscales": [{"axes": [{"name": name} for name in names], "datasets": [{"path": "0"}, {"path": "1"}]}]
    }
    root = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=version)
    for group in (root, root.create_group("labels").create_group("cells")):
        group.attrs.update(pyramid if version == 2 else {"ome": pyramid})
        for level, data in enumerate((stack, stack[..., ::2, ::2])):
            named = {"dimension_names": names} if version == 3 else {}
            group.create_array(str(level), shape=data.shape, dtype=data.dtype, **named)[:] = data

    with pytest.raises(UserError, match="2 levels along Z"):
        source(tmp_path)
    for depth in (0, 1):
        found = source(tmp_path, level=str(depth))
        assert len(found.lengths) == 1
        np.testing.assert_allclose(
            found.clips(found.windows("all"), [0]).frames[0, ..., 0], stack[:, 0, depth] / 255, atol=1e-6
        )


@pytest.mark.slow
def test_real_files_are_read_as_their_services_describe_them(samples):
    pytest.importorskip("cfgrib"), pytest.importorskip("rioxarray")
    era5, knmi = source(samples / "grib/era5-2mt-2019-03-uk.grib"), source(samples / "radar_knmi")
    grid = knmi.dataset.parts[0].grid

    assert (era5.lengths.tolist(), era5.native) == ([744], (33, 49))
    import pyproj

    # The file lists this corner in degrees too.
    corner = pyproj.Proj(grid.crs())(grid.values(1)[-1] + 500, grid.values(0)[0] + 500, inverse=True)
    np.testing.assert_allclose(corner, (10.856, 55.389), atol=1e-3)
    assert knmi.dataset.grid["meanings"][0]["period"] == 300
