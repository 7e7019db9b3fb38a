"""The same results in memory, block by block from disk, and on a cluster."""

import signal
import subprocess
import sys
import time

import dask.array
import numpy as np
import pytest
import xarray as xr
from flows import error, turbulence

import fullfield as ff
from fullfield import basis
from fullfield.field import Field, matrix, passes
from fullfield.io import store
from fullfield.model import sites


@pytest.fixture
def little_memory(monkeypatch):
    for module, limit in [(passes, "MEMORY_BYTES"), (store, "LAZY_BYTES"), (sites, "EAGER_BYTES")]:
        monkeypatch.setattr(module, limit, 0)
    monkeypatch.setattr(matrix, "BLOCK_BYTES", 60_000)
    monkeypatch.setattr(sites, "BLOCK_BYTES", 60_000)


def decomposed(values, x, most):
    field = Field.of(xr.Dataset({"u": (("time", "x"), values)}, {"x": x}))
    with passes.by_points(field) as blocks:
        survey = basis.survey(blocks, np.zeros(1, int), most)
        return survey, basis.project(blocks, survey.coefficients, survey.varying).at(slice(None))


@pytest.mark.parametrize(("length", "decay"), [(60, 0.7), (1600, 0.7), (1600, 0.97)])
def test_the_pod_is_as_good_as_a_dense_weighted_svd(little_memory, length, decay):
    rng, x = np.random.default_rng(0), np.linspace(1, 2, 150) ** 3
    values = (
        1e5
        + (rng.normal(size=(length, 150)) * decay ** np.arange(150))
        @ np.linalg.qr(rng.normal(size=(150, 150)))[0]
    )
    survey, patch = decomposed(values, x, most=10)
    root = np.sqrt(np.gradient(x))
    best = np.linalg.norm(np.linalg.svd((values - values.mean(0)) * root, compute_uv=False)[10:])
    residual = patch.expand(survey.coefficients)[:, 0] - values
    assert np.linalg.norm(residual * root) == pytest.approx(best, rel=5e-3)
    np.testing.assert_allclose(patch.remainder[0], residual.std(0), rtol=1e-4)


def test_single_precision_data_keeps_its_weak_modes(monkeypatch):
    monkeypatch.setattr(basis, "CHEAP_FLOPS", 0)
    rng = np.random.default_rng(0)
    values = ((rng.normal(size=(80, 25)) * 0.55 ** np.arange(25)) @ rng.normal(size=(25, 400))).astype("f4")
    survey, patch = decomposed(values, np.arange(400), most=200)
    assert np.linalg.norm(patch.expand(survey.coefficients)[:, 0] - values) < 1e-5 * np.linalg.norm(values)


@pytest.mark.parametrize("chunks", [(1, -1, -1), (-1, 1, -1), (7, 5, 4)])
def test_any_chunking_takes_at_most_four_passes(
    little_memory, tmp_path, train, lattice, readings, later, chunks
):
    counted = []

    def count(block):
        counted.append(block.size)
        return block

    lazy = dask.array.from_array(train.u.values, chunks).map_blocks(count, meta=np.empty((0, 0, 0)))
    model = ff.fit(train.assign(u=train.u.copy(data=lazy)), lattice, store=tmp_path / "model.zarr")
    assert train.u.size <= sum(counted) <= 4 * train.u.size
    assert not model.basis.in_memory
    field = model.reconstruct(readings, std=True)
    assert field.u.chunks and len(field.u.chunks[1]) > 1
    assert error(field, later) < 1e-3 and ff.score(later, field, model=model).error < 1e-3
    assert list(tmp_path.iterdir()) == [tmp_path / "model.zarr"]


@pytest.mark.parametrize("periodic", [None, "x"])
def test_lazy_output_equals_eager_output(request, tmp_path, periodic):
    data = turbulence(60, memory=0, shape=(32, 30))
    sensors = ff.Sensors.every(data, "x=1,y=8" if periodic else 4)
    model, readings = ff.fit(data.isel(time=slice(20)), sensors, periodic=periodic), ff.sample(data, sensors)
    assert ("periodic" if periodic else "local") in model.validation.experts
    eager = model.reconstruct(readings, std=True)
    model.save(tmp_path / "model.zarr")
    request.getfixturevalue("little_memory")
    xr.testing.assert_allclose(
        ff.load(tmp_path / "model.zarr").reconstruct(readings, std=True), eager, atol=1e-3
    )


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two worker processes on loopback."""
    distributed = pytest.importorskip("distributed")
    file = ["--scheduler-file", str(tmp_path / "scheduler.json"), "--host", "127.0.0.1", "--no-dashboard"]
    worker = ["worker", *file, "--nthreads", "1", "--no-nanny", "--local-directory", str(tmp_path / "dask")]
    commands = [["scheduler", *file, "--port", "0", "--dashboard-address", "127.0.0.1:0"], worker, worker]
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *c], stderr=subprocess.DEVNULL) for c in commands
    ]
    try:
        with distributed.Client(scheduler_file=file[1], timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_same_model_even_if_a_worker_is_killed(
    little_memory, cluster, tmp_path, train, lattice, readings, monkeypatch
):
    address, workers = cluster
    train.to_netcdf(tmp_path / "train.nc")
    alone = ff.fit(tmp_path / "train.nc", lattice).reconstruct(readings).compute()
    running = []

    def killing(items, task, total):
        for index, item in enumerate(items):
            running.append(task)
            if task == "Building the modes" and index == 2 and workers[0].poll() is None:
                workers[0].send_signal(signal.SIGKILL)
                time.sleep(0.1)
            yield item

    monkeypatch.setattr(passes, "track", killing)
    model = ff.fit(tmp_path / "train.nc", lattice, store=tmp_path / "model.zarr", scheduler=address)
    assert workers[0].poll() == -signal.SIGKILL and running.count("Building the modes") > 6
    xr.testing.assert_allclose(model.reconstruct(readings), alone, atol=1e-6)
