"""Whatever is written opens again the same, and appears whole or not at all."""

import errno
import os
import pickle
import signal
import subprocess
import sys
import tracemalloc

import dask.array as da
import numpy as np
import pytest
import xarray as xr

from fullfield.io.fields import blocks, matlab
from fullfield.io.fields.formats import check_writable, open_field, write_field
from fullfield.io.output import check_output, whole
from fullfield.messages import FullfieldError

SUFFIXES = [".nc", ".zarr", ".npz", ".h5", ".mat", ".v73.mat", ".pvd"]
TIMES = {
    "seconds": np.array([0.1, 0.2, 0.3 + 1e-12, 1 / 3 + 0.1, 7.0]),
    "dates": np.datetime64("2020-02-27", "ns") + np.arange(5) * np.timedelta64(86_400_001, "ms"),
    "360_day": xr.date_range("2001-02-28", periods=5, calendar="360_day", use_cftime=True).values,
}


@pytest.fixture(params=SUFFIXES)
def target(request, tmp_path, monkeypatch):
    if request.param == ".pvd":
        pytest.importorskip("pyvista")
    if request.param == ".v73.mat":
        monkeypatch.setattr(matlab, "V5_LIMIT", 10)
    return tmp_path / f"out{request.param}"


def result(times=TIMES["seconds"]):
    values = np.random.default_rng(0).normal(size=(3, 5, 4, 6))
    values[:, :, 1, 2] = np.nan
    dims = ("time", "y", "x")
    return xr.Dataset(
        {
            "u": (dims, values[0], {"units": "m/s"}),
            "u_std": (dims, values[1].astype(np.float32)),
            "p rgh-2": (dims, values[2] + 1e5),
            "set_aside": (("time", "channel"), np.eye(5, 2, dtype=np.int8)),
            "unfamiliar": ("time", np.arange(5) > 2),
        },
        {"time": times, "y": ("y", [3.0, 2, 0.5, 0], {"units": "m"}), "x": np.arange(6.0) ** 2},
    ).assign_coords(channel=["tap µ.u", "b"])


@pytest.mark.parametrize("times", TIMES)
def test_a_result_opens_again_with_no_options(target, times):
    ds = result(TIMES[times])
    write_field(ds, target)
    again = pickle.loads(pickle.dumps(open_field(target)))
    xr.testing.assert_equal(again, ds)
    assert (again.u.units, again.y.units, again.u_std.dtype) == ("m/s", "m", np.float32)
    assert again.encoding["source"] == str(target)
    assert not list(target.parent.glob(".*"))


@pytest.mark.parametrize("shape", ["cloud", "steady", "time last", "line", "3d"])
def test_other_shapes_of_field_open_again(target, shape):
    rng = np.random.default_rng(1)
    cloud = {axis: ("point", rng.random(7)) for axis in ("x", "y", "volume")}
    ds = {
        "cloud": xr.Dataset({"T": (("time", "point"), rng.random((2, 7)))}, {"time": [1.0, 2], **cloud}),
        "steady": result()[["u"]].isel(time=0, drop=True),
        "time last": result()[["u"]].transpose("x", "y", "time").rename(time="TIME", x="lon"),
        "line": result()[["u"]].isel(y=0, drop=True),
        "3d": result()[["u"]].expand_dims(z=[0.0, 2.0], axis=2),
    }[shape]
    write_field(ds, target)
    xr.testing.assert_equal(open_field(target), ds)


@pytest.mark.parametrize("chunks", [(2, 4, 6), (5, 2, 6), (2, 3, 4)])
def test_each_block_is_computed_once_for_all_variables(target, chunks, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1)
    ds, calls = result(), []

    def counted(block):
        calls.append(block.shape)
        return block

    shared = da.from_array(ds.u.values, chunks).map_blocks(counted, meta=np.empty((0, 0, 0)))
    lazy = ds[["u"]].assign(u=(ds.u.dims, shared), v=(ds.u.dims, 2 * shared))
    write_field(lazy, target)
    assert len(calls) == shared.npartitions
    np.testing.assert_array_equal(open_field(target).v, 2 * ds.u)


@pytest.mark.parametrize("suffix", [".nc", ".zarr", ".npz", ".npy"])
def test_a_lazy_field_is_written_in_bounded_memory(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2**19)
    ds = xr.Dataset({"u": (("time", "x"), da.ones((64, 2**16), chunks=(1, -1)) * 2)})
    write_field(ds.isel(time=[0]), tmp_path / f"imports{suffix}")
    tracemalloc.start()
    write_field(ds, tmp_path / f"out{suffix}")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < ds.nbytes / 4


def test_other_programs_see_the_same_arrays(tmp_path):
    import h5py
    from scipy.io import loadmat

    ds = result()
    for suffix in (".mat", ".npz", ".h5", ".npy", ".nc"):
        write_field(ds.chunk(time=2, y=3), tmp_path / f"out{suffix}")
    np.testing.assert_array_equal(loadmat(tmp_path / "out.mat")["u"], ds.u)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["u"], ds.u)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy")[2], ds["p rgh-2"])
    with h5py.File(tmp_path / "out.h5") as file:
        np.testing.assert_array_equal(file["u"], ds.u)
    with xr.open_dataset(tmp_path / "out.nc") as cf:
        assert cf.Conventions.startswith("CF-")
        assert (cf.u.ancillary_variables, cf.time.axis) == ("u_std", "T")


def test_npy_says_how_to_open_it(tmp_path, caplog):
    write_field(result()[["u", "u_std"]], tmp_path / "out.npy")
    assert "--dims var,time,y,x --names u,u_std" in caplog.text


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "full")])
def test_a_failure_midway_leaves_the_earlier_output_and_no_debris(target, failure, monkeypatch):
    ds = result()
    write_field(ds, target)
    before = sorted(target.parent.rglob("*"))

    def failing(items, *_):
        yield next(iter(items))
        raise failure

    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1)
    monkeypatch.setattr(blocks, "track", failing)
    with pytest.raises(FullfieldError if isinstance(failure, OSError) else KeyboardInterrupt):
        write_field(ds.assign(u=ds.u + 1), target)
    assert sorted(target.parent.rglob("*")) == before
    xr.testing.assert_equal(open_field(target), ds)


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file size")
def test_a_write_that_the_system_refuses_ends_in_one_message(tmp_path):
    script = """
import importlib.util, resource, numpy as np
from fullfield.io.fields import matlab
from fullfield.io.fields.formats import from_array, write_field
from fullfield.messages import FullfieldError
ds = from_array(np.random.default_rng(0).random((2, 300, 300)), "time,y,x", dt=1, spacing=1)
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
series = ["a.pvd"] if importlib.util.find_spec("pyvista") else []
for name in ["a.nc", "a.zarr", "a.npz", "a.npy", "a.mat", "big.mat", *series]:
    matlab.V5_LIMIT = 1 if name == "big.mat" else 2**30
    try:
        write_field(ds, name)
    except FullfieldError as error:
        assert str(error).startswith("Cannot write"), error
"""
    done = subprocess.run([sys.executable, "-B", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr, list(tmp_path.iterdir())) == (0, "", [])


def test_ctrl_c_waits_for_the_block_that_is_being_written():
    written = []

    class Disk:
        def __setitem__(self, where, values):
            signal.raise_signal(signal.SIGINT)
            written.append(values.shape)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        blocks.fill({"u": Disk(), "u_std": Disk()}, result())
    assert signal.signal(signal.SIGINT, usual) is signal.default_int_handler
    assert written == [(5, 4, 6)]


def test_writing_again_replaces_the_output(target):
    write_field(result(), target)
    write_field(result().isel(time=[0, 1]), target)
    assert open_field(target).sizes["time"] == 2


def test_inputs_are_never_replaced(tmp_path):
    (tmp_path / "run").mkdir()
    for name in ("run/f1.nc", "run/f2.nc", "run/notes.npz"):
        (tmp_path / name).write_text("data")
    (tmp_path / "link.nc").symlink_to(tmp_path / "run/f1.nc")
    for source in ("run/f1.nc", "run", "run/f*.nc", "link.nc"):
        with pytest.raises(FullfieldError, match="overwrite the input"):
            check_output(tmp_path / "run/../run/f1.nc", [tmp_path / source])
    check_output(tmp_path / "run/notes.npz", [tmp_path / "run"])
    write_field(result(), tmp_path / "a.zarr")
    with pytest.raises(FullfieldError, match="overwrite the input"):
        check_output(tmp_path / "a.zarr/new.nc", [tmp_path / "a.zarr"])


@pytest.mark.parametrize("name", ["thesis.zarr", "thesis.nc", "thesis.steps"])
def test_a_folder_of_something_else_is_never_deleted(tmp_path, name):
    (tmp_path / name).mkdir()
    (tmp_path / name / "chapter.tex").write_text("years of work")
    with pytest.raises(FullfieldError, match="other contents"), whole(tmp_path / name) as draft:
        draft.mkdir()
    assert (tmp_path / name / "chapter.tex").exists()


def test_hopeless_outputs_are_refused_early(tmp_path):
    with pytest.raises(FullfieldError, match=r"\.nc"):
        check_writable(tmp_path / "out.docx")
    with pytest.raises(FullfieldError, match="does not exist"):
        check_writable(tmp_path / "absent/out.nc")
    huge = xr.Dataset({"u": (("time", "x"), da.zeros((10**8, 10**8), chunks=-1))})
    with pytest.raises(FullfieldError, match="MB free"):
        write_field(huge, tmp_path / "out.nc")


def test_small_netcdf_needs_no_heavy_library(tmp_path):
    script = """
import sys, numpy as np, xarray as xr
xr.Dataset({"u": ("x", np.ones(2))}).to_netcdf("b.nc", engine="netcdf4")  # may import Dask and SciPy
before = set(sys.modules)
from fullfield.io.fields.formats import from_array, open_field, write_field
write_field(from_array(np.ones((2, 3)), "time,x"), "a.nc")
open_field("a.nc").load()
print(*{"scipy", "dask.array", "h5py", "zarr", "pyvista", "jax"} & (set(sys.modules) - before))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, "")
