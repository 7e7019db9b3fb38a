"""NetCDF and labelled Zarr, alone and in series; finding the files of a series."""

import netCDF4
import numpy as np
import pytest
import xarray as xr

from fullfield.io.catalog import members
from fullfield.io.fields.formats import open_field, write_field
from fullfield.messages import FullfieldError


def snapshots(times, x=(0.0, 1.0, 3.0)):
    values = np.add.outer(np.zeros(len(x)), times)
    return xr.Dataset({"u": (("x", "time"), values, {"units": "m/s"})}, {"time": times, "x": list(x)})


def test_packed_values_and_a_360_day_calendar_survive_a_round_trip(tmp_path):
    with netCDF4.Dataset(tmp_path / "in.nc", "w") as file:
        for dim, size in {"TIME": 2, "lat": 3, "nv": 2}.items():
            file.createDimension(dim, size)
        time = file.createVariable("TIME", "f8", ["TIME"])
        time.setncatts({"units": "days since 2000-01-01", "calendar": "360_day", "bounds": "time_bnds"})
        time[:] = [59, 60]
        file.createVariable("time_bnds", "f8", ["TIME", "nv"])[:] = [[58, 59], [59, 60]]
        file.createVariable("crs", "i4")
        sst = file.createVariable("sst", "i2", ["TIME", "lat"], fill_value=-9)
        sst.setncatts({"scale_factor": 0.01, "add_offset": 280.0, "units": "K", "grid_mapping": "crs"})
        sst[:] = np.ma.masked_equal([[280, 281, 0], [282, 283, 0]], 0)
    ds = open_field(tmp_path / "in.nc")
    np.testing.assert_allclose(ds.sst, [[280, 281, np.nan], [282, 283, np.nan]])
    ds["sst"] = ds.sst.copy(data=ds.sst.values + 1000.123)  # beyond what the packing could hold
    write_field(ds, tmp_path / "out.nc")
    again = open_field(tmp_path / "out.nc")
    xr.testing.assert_equal(again, ds)
    assert (str(again.TIME.values[0])[:10], again.sst.units, again.sst.grid_mapping) == (
        "2000-02-30",
        "K",
        "crs",
    )


def test_time_units_that_name_no_date_stay_numbers(tmp_path):
    ds = snapshots([0.5, 1.5])
    ds.time.attrs["units"] = "months since 1960-01-01"
    ds.to_netcdf(tmp_path / "a.nc")
    assert open_field(tmp_path / "a.nc").time.values.tolist() == [0.5, 1.5]


@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF3_64BIT", "NETCDF4"])
def test_a_cut_file_is_refused_not_padded_with_zeros(tmp_path, kind):
    path = tmp_path / "a.nc"
    snapshots(np.arange(50.0)).transpose().to_netcdf(
        path, format=kind, engine="netcdf4", unlimited_dims=["time"]
    )
    with open_field(path) as ds:
        assert ds.u[-1, -1] == 49
    path.write_bytes(path.read_bytes()[:-24])
    with pytest.raises(FullfieldError, match=r"a\.nc.*cut short"):
        open_field(path).load()


def test_damage_found_only_on_loading_is_named(tmp_path):
    write_field(snapshots(np.arange(50.0)), tmp_path / "a.zarr")
    ds = open_field(tmp_path / "a.zarr")
    (tmp_path / "a.zarr/u/0.0").write_bytes(b"junk")
    with pytest.raises(FullfieldError, match=r"a\.zarr"):
        ds.load()


def test_files_are_joined_by_their_own_times(tmp_path):
    for name, times in {"part1.nc": [3.0, 4.0, 5.0], "part2.nc": [0.0], "part3.nc": [1.0, 2.0]}.items():
        snapshots(times).to_netcdf(tmp_path / name)
    ds, whole = open_field(tmp_path / "part*.nc"), snapshots(np.arange(6.0))
    for key in ({}, {"time": [0, 2, 5], "x": 1}, {"time": 4}, {"time": slice(1, None, 2), "x": [2, 0]}):
        xr.testing.assert_identical(ds.isel(key), whole.isel(key))


def test_snapshots_with_a_scalar_time_make_a_series(tmp_path):
    for time in (0.5, 0.25):
        snapshots([time]).isel(time=0).to_netcdf(tmp_path / f"t{time}.nc")
    xr.testing.assert_equal(open_field(tmp_path), snapshots([0.25, 0.5]).transpose("time", "x"))


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (snapshots([1.0], x=(0, 1, 4)), "its x differs"),
        (snapshots([1.0]).rename(u="v"), "lacks u"),
        (snapshots([0.0]), "Times repeat"),
    ],
)
def test_files_that_do_not_belong_together_are_refused(tmp_path, second, message):
    snapshots([0.0]).to_netcdf(tmp_path / "f1.nc")
    second.to_netcdf(tmp_path / "f2.nc")
    with pytest.raises(FullfieldError, match=message):
        open_field(tmp_path)


@pytest.mark.parametrize(
    "names", ["f1 f2 f10", "t_1e-05 t_0.25 t_0.5 t_2 t_10", "a_-1.5 a_-0.5 a_0.5", "run-1 run-2 run-10"]
)
def test_files_come_in_numeric_order(tmp_path, names):
    for name in [*names.split(), "._f1", "notes"]:
        (tmp_path / f"{name}.csv").touch()
    assert [path.stem for path in members(tmp_path)] == names.split()


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("", "no field files"),
        ("a.nc b.mat", r"mixes \.mat, \.nc"),
        ("u1.npy u2.npy v1.npy v2.npy", r"several numbered series.*u\*\.npy.*v\*\.npy"),
        ("a.pvd b.pvd", "several VTK series"),
    ],
)
def test_a_folder_that_is_not_one_series_is_refused(tmp_path, names, message):
    for name in names.split():
        (tmp_path / name).write_text("1")
    with pytest.raises(FullfieldError, match=message):
        open_field(tmp_path)
    with pytest.raises(FullfieldError, match="no such file"):
        open_field(tmp_path / "absent*.nc")
