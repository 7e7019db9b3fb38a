"""Bare arrays in NumPy, HDF5, MATLAB and Zarr files."""

import pickle
import shlex
import subprocess
import sys
import tracemalloc

import h5py
import numpy as np
import pytest
import xarray as xr
import zarr
from scipy.io import savemat

from fullfield.io.fields.formats import from_array, open_field
from fullfield.messages import FullfieldError

TENSOR = np.arange(120.0).reshape(1, 4, 5, 6)


def save_v73(path, arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=np.atleast_2d(array).T, compression="gzip")
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def save_hdf5(path, arrays):
    with h5py.File(path, "w", userblock_size=2**22 if "large" in path.name else 0) as file:
        file.update({f"results/{name}": array for name, array in arrays.items()})


def save_zarr(path, arrays):
    group = zarr.open_group(path, mode="w")
    for name, array in arrays.items():
        group.create_array(name, data=np.asarray(array))


SAVERS = {
    "v5.mat": savemat,
    "v73.mat": save_v73,
    "plain.npz": lambda path, arrays: np.savez(path, **arrays),
    "packed.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "fortran.npz": lambda path, arrays: np.savez(
        path, **{k: np.asfortranarray(a) for k, a in arrays.items()}
    ),
    "a.h5": save_hdf5,
    "large.h5": save_hdf5,
    "a.zarr": save_zarr,
}


@pytest.fixture(params=SAVERS)
def save(request, tmp_path):
    def saved(stem="", **arrays):
        SAVERS[request.param](path := tmp_path / (stem + request.param), arrays)
        return path

    return saved


def test_axes_are_neither_reversed_nor_squeezed(save):
    ds = open_field(save(Tensor=TENSOR), dims="z,y,x,time", dt=0.5, spacing="z=1,y=2,x=0.25")
    assert ds.Tensor.dims == ("time", "z", "y", "x")
    np.testing.assert_array_equal(ds.Tensor, TENSOR.transpose(3, 0, 1, 2))
    assert (ds.time[-1], ds.y[-1], ds.x[-1]) == (2.5, 6, 1)


def test_any_selection_equals_that_of_the_array_in_memory(save):
    rng = np.random.default_rng(0)
    array = rng.random((5, 3, 6, 4))
    options = {"dims": ["y", "var", "x", "t"], "names": "u, v, w"}
    lazy = pickle.loads(pickle.dumps(open_field(save(a=array), **options)))
    np.testing.assert_array_equal(lazy.v, array[:, 1].transpose(2, 0, 1))
    choices = [2, slice(1, 3), slice(None, None, -2), [3, 0, 0], [1, 2], slice(0, 0), slice(None)]
    for _ in range(25):
        key = {dim: choices[rng.integers(len(choices))] for dim in ("time", "y", "x")}
        names = [["u", "v", "w"], ["w", "u"], ["v"]][rng.integers(3)]
        xr.testing.assert_equal(lazy[names].isel(key).load(), from_array(array, **options)[names].isel(key))


def test_fields_and_coordinates_are_found_among_several_arrays(save):
    u, x, y = TENSOR[0], np.arange(6.0) ** 2, -np.arange(5.0)
    path = save(u=u, T=u + 1, X=np.meshgrid(x, y)[0], y=y, t=np.arange(4) / 10, Re=np.array([100.0]))
    ds = open_field(path, dims="time,y,x")
    coords = {"time": np.arange(4) / 10, "y": y, "x": x}
    xr.testing.assert_equal(ds, xr.Dataset({"u": (list(coords), u), "T": (list(coords), u + 1)}, coords))
    with pytest.raises(FullfieldError, match="Check the order in --dims"):
        open_field(path, dims="time,x,y")


def test_a_mesh_takes_its_positions_from_the_file(save):
    ds = open_field(save(p=TENSOR[0, 0].T, x=np.arange(6.0), y=np.ones(6)), dims="point,time")
    assert (ds.p.dims, ds.y.dims, list(ds)) == (("time", "point"), ("point",), ["p"])


def test_rival_arrays_are_listed_and_can_be_picked(save):
    path = save(coarse=TENSOR[:, :2], fine=TENSOR)
    with pytest.raises(FullfieldError, match=r"coarse \(1, 2, 5, 6\).*fine \(1, 4, 5, 6\).*--dims"):
        open_field(path)
    with pytest.raises(FullfieldError, match=r"coarse.*fine.*--names"):
        open_field(path, dims="var,y,x,time")
    assert open_field(path, dims="var,y,x,time", names="coarse,u").u.shape == (6, 2, 5)


def test_numbered_files_are_joined_in_numeric_order(save, tmp_path):
    for number in (10, 2, 1):
        save(f"f{number}_", u=np.full((2, 3), float(number)))
    ds = pickle.loads(pickle.dumps(open_field(tmp_path, dims="y,x", dt=0.5)))
    assert (ds.u[:, 1, 2].values.tolist(), ds.time.values.tolist()) == ([1, 2, 10], [0, 0.5, 1])
    save("f11_", u=np.ones((3, 3)))
    with pytest.raises(FullfieldError, match=r"f11_.*shape"):
        open_field(tmp_path, dims="y,x")


@pytest.mark.parametrize("name", [name for name in SAVERS if name != "a.zarr"] + ["a.npy"])
def test_a_cut_file_is_named(tmp_path, name):
    path = tmp_path / name
    SAVERS.get(name, lambda path, arrays: np.save(path, arrays["a"]))(path, {"a": TENSOR})
    content = path.read_bytes()
    for length in (0, 3, 130, len(content) // 2, len(content) - 9):
        path.write_bytes(content[:length])
        with pytest.raises(FullfieldError, match=name):
            open_field(path, dims="var,y,x,time").load()


def test_part_of_a_huge_array_is_read_without_the_rest(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", (10**5, 10**5, 2000), "f4", chunks=(10, 10, 100), fillvalue=7)
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", "f4", (200, 200, 2000))[3, 4] = 7
    tracemalloc.start()
    for name in ("a.h5", "a.npy"):
        (field,) = open_field(tmp_path / name, dims="y,x,time").values()
        assert (field.isel(y=3, x=[4]) == 7).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


def test_a_struct_is_looked_into(tmp_path):
    savemat(tmp_path / "a.mat", {"piv": {"u": TENSOR[0].astype(np.int16), "note": "run 3"}})
    assert open_field(tmp_path / "a.mat", dims="y,x,time").u.dtype == np.float32


@pytest.mark.parametrize(("name", "converted"), [("my flow.pkl", "my flow.npy"), ("a.npy", "converted.npz")])
def test_a_pickle_is_refused_with_a_line_that_converts_it(tmp_path, name, converted):
    if name == "a.npy":
        np.save(tmp_path / name, {"u": TENSOR})
    else:
        (tmp_path / name).write_bytes(pickle.dumps(TENSOR))
    with pytest.raises(FullfieldError, match="pickle") as refusal:
        open_field(tmp_path / name)
    command = shlex.split(str(refusal.value).partition("with: python ")[2])
    subprocess.run([sys.executable, *command], cwd=tmp_path, check=True)
    (field,) = open_field(tmp_path / converted, dims="time,z,y,x").values()
    np.testing.assert_array_equal(field, TENSOR)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": None}, "does not name its axes"),
        ({"dims": "y,x,time"}, "3 axes"),
        ({"dims": "var,x,x,time"}, "repeated"),
        ({"names": "u,v"}, "1 variables, but --names gives 2"),
        ({"names": "x"}, "both an axis and a variable"),
        ({"dt": 0}, "--dt"),
        ({"spacing": "1,2,3"}, "--spacing"),
        ({"spacing": "q=1"}, "--spacing"),
        ({"spacing": "fine"}, "--spacing"),
    ],
)
def test_options_that_do_not_fit_are_named(options, message):
    with pytest.raises(FullfieldError, match=message):
        from_array(TENSOR, **{"dims": "var,y,x,time", **options})


def test_an_array_in_memory_is_not_copied_and_keeps_its_mask():
    assert np.shares_memory(from_array(TENSOR, "var,y,x,time", "u").u.values, TENSOR)
    assert from_array(np.ma.masked_less(TENSOR, 3), "var,y,x,time", "u").u.isnull().sum() == 3
