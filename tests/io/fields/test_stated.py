"""What NetCDF and HDF5 files state is used, and what is counted instead is said."""

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fullfield as ff
from fullfield.field import Field

ONES = np.ones((2, 3, 4), np.float32)


@pytest.mark.parametrize(
    ("dtype", "attrs", "stored"),
    [
        (
            "i2",
            {"scale_factor": 0.01, "valid_min": np.int16(-300), "valid_max": np.int16(4500)},
            [5, 32000, -301],
        ),
        ("i2", {"scale_factor": 0.5}, [5, -32767, 0]),
        ("i4", {}, [5, -2147483647, 0]),
        ("f4", {"valid_range": np.float32([0, 0.1])}, [0.1, -5, 0]),
        (
            "i1",
            {"_Unsigned": "true", "_FillValue": np.int8(-1), "valid_range": np.int8([1, -56])},
            [-56, -55, 0],
        ),
        ("f4", {"_FillValue": np.float32(-1)}, [-999, -1, 0]),
    ],
)
def test_missing_values_are_those_that_the_netcdf_library_masks(tmp_path, dtype, attrs, stored):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("time", 1)
        file.createDimension("x", 3)
        variable = file.createVariable("u", dtype, ("time", "x"), fill_value=attrs.get("_FillValue"))
        variable.setncatts({key: value for key, value in attrs.items() if key != "_FillValue"})
        variable.set_auto_maskandscale(False)
        variable[:] = [stored]
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        expected = file["u"][:].astype(float).filled(np.nan)
    assert 0 < np.isnan(expected).sum() < 3
    np.testing.assert_allclose(Field.of(ff.open(tmp_path / "a.nc")).read()[0], expected, rtol=1e-6)


@pytest.mark.parametrize("form", ["NETCDF3_64BIT", "NETCDF4"])
def test_wrf_files_give_their_dates_and_positions_with_no_extension(tmp_path, form):
    dims, (j, i) = ("Time", "south_north", "west_east"), np.mgrid[:3, :4]
    for day in (1, 2):
        ds = xr.Dataset(
            {
                "T2": (dims, ONES * i),
                "Times": ("Time", np.array([f"2024-01-0{day}_0{h}:00:00" for h in (0, 3)], "S19")),
            }
        )
        ds["XLONG"] = dims, ONES * (10 + i + 0.1 * j), {"units": "degree_east"}
        ds["XLAT"] = dims, ONES * (45 + j), {"units": "degree_north"}
        ds.to_netcdf(tmp_path / f"wrfout_d01_2024-01-0{day}", format=form)
    readings = ff.sample(tmp_path, pd.DataFrame({"lon": [12.1], "lat": [46]}))
    assert readings.index.strftime("%d %H").tolist() == ["01 00", "01 03", "02 00", "02 03"]
    np.testing.assert_allclose(readings, 2, atol=1e-3)


def test_the_versions_of_era5_are_merged(tmp_path):
    values = np.array([[[1, 2], [np.nan] * 2], [[np.nan] * 2, [3, 4]]])
    coords = {"time": [0, 1], "expver": [1, 5], "latitude": [50, 51]}
    xr.Dataset({"t2m": (tuple(coords), values)}, coords).to_netcdf(tmp_path / "a.nc")
    assert ff.open(tmp_path / "a.nc").t2m.values.tolist() == [[1, 2], [3, 4]]


def test_the_files_of_a_series_take_the_units_of_the_first(tmp_path):
    for time, (value, unit) in enumerate([(1000.0, "Pa"), (20.0, "hPa")]):
        ds = xr.Dataset({"p": (("time", "x"), [[value] * 2], {"units": unit})}, {"time": [time], "x": [0, 1]})
        ds.to_netcdf(tmp_path / f"{time}.nc")
    assert ff.open(tmp_path).p[:, 0].values.tolist() == [1000, 2000]


@pytest.mark.parametrize("dims", [None, "time,x,z"])
def test_dimension_scales_give_times_axes_and_components(tmp_path, dims):
    for part in (1, 2):
        with h5py.File(tmp_path / f"snapshots_s{part}.h5", "w") as file:
            scales = {
                "wall_time": [7, 9],
                "sim_time": [part, part + 0.25],
                "x": [0, 1, 3],
                "z": [0, 0.1, 0.5, 1],
            }
            for name, values in scales.items():
                file.create_dataset(f"scales/{name}_hash", data=values).make_scale(name)
            file["tasks/b"], file["tasks/u"] = ONES, np.stack([ONES, 2 * ONES], 1)
            for task in file["tasks"].values():
                for axis, name in zip((0, 0, task.ndim - 2, task.ndim - 1), scales, strict=True):
                    task.dims[axis].attach_scale(file[f"scales/{name}_hash"])
                task.dims[0].label = "t"
    ds = ff.open(tmp_path, dims=dims)
    assert (ds.time.values.tolist(), ds.z.values.tolist()) == ([1, 1.25, 2, 2.25], scales["z"])
    assert {name: float(field.mean()) for name, field in ds.items()} == {"b": 1, "ux": 1, "uz": 2}
    assert ff.info(tmp_path / "snapshots_s1.h5", dims=dims)["snapshots"] == 2


@pytest.mark.parametrize("suffix", [".nc", ".npy"])
def test_counted_times_and_axes_are_said_and_given_ones_are_not(tmp_path, suffix, caplog):
    ff.write(xr.Dataset({"u": (("time", "y", "x"), ONES)}), path := tmp_path / f"a{suffix}")
    caplog.clear()
    assert ff.open(path, dims="var,time,y,x", dt=0.5, spacing=2).time.values.tolist() == [0, 0.5]
    assert not caplog.text
    ff.open(path, dims="var,time,y,x")
    assert "no times are stated" in caplog.text and "no positions are stated along y, x" in caplog.text


def test_a_bare_variable_called_z_stays_a_field(tmp_path):
    np.savez(tmp_path / "a.npz", z=ONES[0], u=ONES[0], x=np.arange(4))
    assert sorted(ff.open(tmp_path / "a.npz", dims="time,point")) == ["u", "z"]


def test_groups_and_axes_of_labels_are_named(tmp_path, caplog):
    ds = xr.Dataset({"u": (("member", "x"), ONES[0])}, {"member": list("abc"), "x": np.arange(4)})
    ds.to_netcdf(tmp_path / "a.nc")
    ds.to_netcdf(tmp_path / "a.nc", "a", group="fine")
    ff.open(tmp_path / "a.nc")
    assert "not the groups fine" in caplog.text and "member has labels" in caplog.text
