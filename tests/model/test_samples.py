"""Samples, and the POD that a model offers."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from flows import blobs, duct_cases, ducts, halves, scattered, sensors_at, turbulence
from scipy import signal

import fullfield as ff
from fullfield import basis
from fullfield.field import matrix, passes
from fullfield.io import store
from fullfield.model import samples as sampling


@pytest.fixture(scope="module")
def sparse():
    """So few sensors that the estimate misses much of the flow."""
    train, test = halves(turbulence(900, memory=0.7), 500)
    sensors = scattered(train, 6)
    return ff.fit(train, sensors), test, ff.sample(test, sensors), sensors


def statistics(u):
    """The variance, that of the gradient, and the spectrum in three bands."""
    power = signal.welch(u, nperseg=32, axis=-3)[1].mean((-2, -1)).reshape(-1, 17).mean(0)
    return np.r_[u.var(), np.diff(u, axis=-2).var(), np.add.reduceat(power, [1, 4, 9])]


def test_samples_have_the_statistics_that_the_estimate_lacks(sparse):
    model, test, readings, _ = sparse
    true = statistics(test.u.values)
    assert (statistics(model.reconstruct(readings).u.values) < 0.7 * true).all()
    np.testing.assert_allclose(statistics(model.reconstruct(readings, samples=3).u.values), true, rtol=0.15)


def test_they_lie_around_the_estimate_as_its_std_says_and_meet_the_readings(sparse):
    model, _, readings, sensors = sparse
    best, drawn = (model.reconstruct(readings[:30], std=True, samples=n) for n in (None, 200))
    assert drawn.u.dims == drawn.u_std.dims == ("sample", "time", "x", "y")
    scores = (drawn.u - best.u) / best.u_std
    assert abs(scores.mean("sample")).mean() < 0.1 and 0.85 < scores.std("sample").median() < 1.15
    np.testing.assert_allclose(ff.sample(drawn[["u"]].isel(sample=7), sensors), readings[:30], atol=3e-3)


def test_with_no_readings_they_are_like_the_flow_itself(eddies):
    model, test, readings = eddies
    drawn = model.reconstruct(readings[:5], ahead=300, samples=2).u[:, 60:]
    np.testing.assert_allclose(statistics(drawn.values), statistics(test.u.values), rtol=0.35)


def test_a_sample_depends_on_its_seed_and_number_alone(sparse):
    model, _, readings, _ = sparse
    drawn = model.reconstruct(readings[:40], samples=3, seed=5).u
    some = model.reconstruct(readings[:40], samples=2, seed=5, times="260:265", at=[[3, 4]]).u
    np.testing.assert_allclose(some[..., 0], drawn[:2].sel(time=some.time, x=3, y=4), atol=1e-4)
    assert abs(model.reconstruct(readings[:40], samples=3, seed=6).u - drawn).mean() > 0.3


def test_many_are_lazy_and_the_same(sparse, monkeypatch):
    model, _, readings, _ = sparse
    eager = model.reconstruct(readings[:40], samples=10, std=True)
    monkeypatch.setattr(sampling, "EAGER_BYTES", 0)
    monkeypatch.setattr("fullfield.model.sites.BLOCK_BYTES", 2**18)
    lazy = model.reconstruct(readings[:40], samples=10, std=True)
    assert lazy.u.chunks and lazy.u_std.chunks
    xr.testing.assert_allclose(lazy.compute(), eager, atol=1e-4)


def test_a_fraction_stays_one_and_gains_no_volume():
    train, test = halves(blobs(500), 350)
    sensors = scattered(train, 12)
    model, readings = ff.fit(train, sensors), ff.sample(test, sensors)
    best, drawn = (model.reconstruct(readings, samples=n).u for n in (None, 5))
    assert drawn.min() == 0 and drawn.max() == 1
    assert float(drawn.mean()) == pytest.approx(float(best.mean()), rel=0.15)


def test_the_mask_stays_and_svdnet_has_samples_too(train, later, lattice):
    masked = train.where((train.x < 5.1) | (train.y > -0.9) | (train.x > 5.7))
    for options in ({}, {"method": "svdnet", "epochs": 5}):
        model, readings = (
            ff.fit(masked, lattice, noise="5%", **options),
            ff.sample(later, lattice, noise="5%"),
        )
        best, drawn = (model.reconstruct(readings, std=True, samples=n) for n in (None, 20))
        assert (drawn.u.isnull() == masked.u[0].isnull()).all() and drawn.u.isnull().any()
        assert 0.75 < ((drawn.u - best.u) / best.u_std).std() < 1.25


def test_steady_cases_get_errors_of_their_own():
    cases = duct_cases(14)
    model = ff.fit(ducts(cases), cases=cases)
    same = pd.concat(300 * [duct_cases(1, seed=1)], ignore_index=True)
    best, drawn = model.reconstruct(same[:1], std=True), model.reconstruct(same, samples=1)
    assert 0.8 < float((drawn["T"].std("time") / best.T_std).median()) < 1.2


@pytest.mark.parametrize("suffix", ["nc", "zarr", "npz", "mat", "pvd"])
def test_they_are_written(sparse, tmp_path, suffix):
    drawn = sparse[0].reconstruct(sparse[2][:3], samples=2)
    ff.write(drawn, path := tmp_path / f"samples.{suffix}")
    opened = ff.open(path)
    np.testing.assert_allclose(opened.sample1_u if suffix == "pvd" else opened.u[1], drawn.u[1], rtol=1e-6)


def test_data_larger_than_memory_gives_the_same_samples(tmp_path, monkeypatch):
    train, test = halves(turbulence(100), 80)
    train.u[40] = np.nan  # left out, so the rows in use are not those of the copy on disk
    sensors = scattered(train, 6)
    expected = ff.fit(train, sensors).reconstruct(ff.sample(test, sensors), samples=2)
    monkeypatch.setattr(passes, "MEMORY_BYTES", 0)
    monkeypatch.setattr(matrix, "BLOCK_BYTES", 2**16)
    monkeypatch.setattr(basis, "MOST_BYTES", 0)
    monkeypatch.setattr(store, "LAZY_BYTES", 0)
    model = ff.fit(train.chunk(time=1), sensors, store=tmp_path / "model.zarr")
    assert not isinstance(model.correlation.patterns, np.ndarray) and model.modes.u.chunks
    found = model.reconstruct(ff.sample(test, sensors), samples=2)
    xr.testing.assert_allclose(found.compute(), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"samples": 0}, "from 1 to"),
        ({"samples": 2.5}, "whole number"),
        ({"samples": 2, "seed": -1}, "--seed"),
        ({"samples": 2, "quantities": {"peak": "max(u)"}}, "not both"),
    ],
)
def test_bad_requests_are_refused(model, readings, options, cause):
    with pytest.raises(ff.FullfieldError, match=cause):
        model.reconstruct(readings, **options)


def test_the_modes_are_those_of_a_dense_svd():
    data = turbulence(40)
    model = ff.fit(data.where(data.x > 0), sensors_at((3, 4)))
    pod, anomalies = model.modes, (data.u - data.u.mean("time"))[:, 1:].values.reshape(40, -1)
    _, singular, right = np.linalg.svd(anomalies, full_matrices=False)
    modes = pod.u[:5, 1:].values.reshape(5, -1)
    np.testing.assert_allclose(abs(modes), abs(singular[:5, None] * right[:5]) / np.sqrt(40), atol=1e-6)
    np.testing.assert_allclose(pod.energy, singular[:39] ** 2 / (singular**2).sum(), atol=1e-6)
    np.testing.assert_allclose(pod.u_mean[1:], data.u.mean("time")[1:], atol=1e-6)
    assert pod.u.dims == ("mode", "x", "y") and pod.u[:, 0].isnull().all()
    pod.u[:] = 0
    assert model.modes.u[0].max() > 0


def test_a_file_of_samples_is_described_but_not_scored(sparse, tmp_path):
    model, test, readings, _ = sparse
    ff.write(model.reconstruct(readings[:3], samples=2), path := tmp_path / "samples.nc")
    facts = ff.info(path)
    assert (facts["samples"], facts["geometry"]) == (2, "grid of 288 points")
    with pytest.raises(ff.FullfieldError, match="holds samples"):
        ff.score(test, path)
