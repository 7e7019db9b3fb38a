import subprocess
import sys
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sheared_wave import KNOWN, TRAIN, wave

from fullfield.field import Field, matrix
from fullfield.messages import FullfieldError
from fullfield.methods import svdnet
from fullfield.methods.svdnet import targets, training
from fullfield.methods.svdnet.network import Branch, decompose
from fullfield.sensors import Channels, Sensors
from fullfield.sensors.record import Record


def sampled(data, every=4):
    field = Field.of(data)
    return field, *Channels.of(Sensors.every(field, every), field.layout).sample(field)


def fitted(data, every=4, **options):
    field, channels, readings = sampled(data, every)
    options = svdnet.Options(**{"batch_size": 8, "epochs": 150} | options)
    return svdnet.fit(field.select(slice(KNOWN)), channels, readings[:KNOWN], TRAIN, options), readings


def rebuilt(net, readings, points=slice(None)):
    rows = np.arange(len(readings))
    return net.infer(Record(rows, readings), False, np.zeros(readings.shape[1], bool)).mean(rows, points)


def flat(data):
    return np.stack([v.values.reshape(data.sizes["time"], -1) for v in data.values()], 1)


def unseen_error(data, estimate):
    """Of each variable on the test snapshots, relative to its fluctuations."""
    truth = flat(data)
    squares = [np.nansum(a[KNOWN:] ** 2, (0, 2)) for a in (estimate - truth, truth - truth.mean(0))]
    return np.sqrt(squares[0] / squares[1])


@pytest.fixture(scope="module")
def trained():
    return fitted(wave())


@pytest.mark.parametrize("kind", ["mse", "rrmse"])
@pytest.mark.parametrize(("offset", "dtype"), [(0, "float32"), (300, "float32"), (1e5, "float64")])
def test_factored_loss_and_gradient_equal_the_dense_ones(offset, dtype, kind, monkeypatch):
    monkeypatch.setattr(targets, "MOST_VECTORS", 3)  # so that the bases leave much out
    rng = np.random.default_rng(0)
    data = wave(np.linspace(0, 2, 25) ** 2, offset).isel(time=slice(6))
    data += 0.05 * rng.normal(size=data["u"].shape)
    field, low, span = Field.of(data), np.array([0.5, -1]), np.array([2, 0.5])
    dense = ((flat(data) - low[:, None]) / span[:, None]).reshape(6, 2, 25, 13)
    projected = targets.project(field, 4, flat(data)[:4].mean(0), (low, span), 3, rng)
    assert projected.cores.shape == (6, 2, 6, 6)

    # Start close to the answer, where an expanded square would cancel.
    u, s, vt = (np.array(a) for a in np.linalg.svd(projected.cores.mean(0)))
    inputs = rng.normal(size=(2, 6, 5))
    small = 0.1 / (1 + offset)
    branches = [
        Branch(
            rng.normal(size=(5, 4)), rng.normal(size=4), small * rng.normal(size=(4, 2, 3, 6)), bias[:, :3]
        )
        for bias in (u.swapaxes(1, 2), vt)
    ]
    weights, shapes = training.flatten(branches)
    singular = np.tile(s[:, :3], (6, 1, 1))

    def dense_loss(weights):
        left, right = (
            jnp.einsum("th,hvmk->tvmk", jnp.tanh(x @ b.hidden_weights + b.hidden_bias), b.output_weights)
            + b.output_bias
            for b, x in zip(training.unflatten(weights, shapes), inputs, strict=True)
        )
        output = jnp.einsum(
            "tvma,vai,tvm,tvmb,vbj->tvij", left, projected.left, singular, right, projected.right
        )
        cells = field.layout.weights.reshape(25, 13)
        mse = (cells * (output - dense) ** 2).mean()
        return mse if kind == "mse" else jnp.sqrt(mse / (cells * dense**2).mean())

    def factored_loss(weights):
        arrays = inputs[0], singular, inputs[1], projected.cores, projected.rest
        batch = training.Examples(*(a.astype(dtype) for a in arrays))
        return training.loss(training.unflatten(weights, shapes), batch, 1 / 6, "tanh", kind)

    with jax.enable_x64(), jax.default_matmul_precision("highest"):
        expected, slope = jax.device_get(jax.jit(jax.value_and_grad(dense_loss))(weights))
        value, gradient = jax.device_get(jax.jit(jax.value_and_grad(factored_loss))(weights.astype(dtype)))
    assert value.dtype == dtype
    assert value == pytest.approx(expected, rel=1e-4 if dtype == "float32" else 1e-8)
    assert np.linalg.norm(gradient - slope) < (2e-3 if dtype == "float32" else 1e-7) * np.linalg.norm(slope)


@pytest.mark.parametrize("sigma", ["output", "inputs"])
def test_fitted_model_is_the_dense_network_of_table_2(sigma):
    data = wave() + 0.01 * np.random.default_rng(0).normal(size=(60, 25, 13))
    net, readings = fitted(data, epochs=20, modes=3, sigma=sigma)
    lattice = flat(data).reshape(60, 2, 25, 13)[:, :, ::4, ::4]
    low, high = lattice[:TRAIN].min((0, 2, 3)), lattice[:TRAIN].max((0, 2, 3))
    for t in (0, 45, 59):
        ut, s, vt = decompose((lattice[t] - low[:, None, None]) / (high - low)[:, None, None], 3)
        if sigma == "inputs":
            ut, vt, s = ut * np.sqrt(s)[..., None], vt * np.sqrt(s)[..., None], np.ones_like(s)
        enlarged = []
        for branch, vectors in ((net.left, ut), (net.right, vt)):
            hidden = np.maximum(vectors.flatten() @ branch.hidden_weights + branch.hidden_bias, 0)
            assert hidden.shape == (10,)
            output = hidden @ branch.output_weights.reshape(10, -1) + branch.output_bias.flatten()
            enlarged.append(output.reshape(2, 3, -1))
        for v, actual in enumerate(rebuilt(net, readings[[t]])[0]):
            expected = low[v] + (high - low)[v] * enlarged[0][v].T @ np.diag(s[v]) @ enlarged[1][v]
            np.testing.assert_allclose(actual.reshape(25, 13), expected, atol=1e-9)


def test_rebuilds_snapshots_that_it_never_saw(trained):
    assert (unseen_error(wave(), rebuilt(*trained)) < 0.15).all()


def test_early_stopping_restores_the_best_weights():
    data = wave(np.linspace(0, 2.5, 25) ** 2)
    net, readings = fitted(data, learning_rate=0.03, patience=3, scale="none")
    curve = net.validation_loss
    assert len(curve) == len(net.training_loss) == curve.argmin() + 4 < 150
    assert curve[-1] > 1.02 * curve.min()
    squares = (rebuilt(net, readings) - flat(data))[TRAIN:KNOWN] ** 2
    assert (squares * Field.of(data).layout.weights).mean() == pytest.approx(curve.min(), rel=1e-3)


def test_std_is_the_validation_error_of_each_point_times_any_excess_misfit_at_the_sensors(trained):
    net, readings = trained
    expected = np.sqrt(((rebuilt(net, readings) - flat(wave()))[TRAIN:KNOWN] ** 2).mean(0))
    estimate = net.infer(Record(np.arange(60), readings))
    at_sensors = (rebuilt(net, readings) - flat(wave())).reshape(60, 2, 25, 13)[..., ::4, ::4]
    squares = (at_sensors**2).mean((2, 3))
    excess = np.sqrt(squares / squares[TRAIN:KNOWN].mean(0)).clip(1)
    np.testing.assert_allclose(
        estimate.std(np.arange(60), slice(None)), excess[..., None] * expected, rtol=1e-6
    )


def test_parts_of_the_field_and_the_stream_equal_the_whole(trained):
    net, readings = trained
    whole = rebuilt(net, readings)
    for points in (slice(5, 9), slice(20, 140), slice(13, 26), np.array([324, 0, 77])):
        np.testing.assert_allclose(rebuilt(net, readings, points), whole[..., points], atol=1e-12)
    latest = net.stream().update(7.0, readings[7]).mean(np.array([0]), slice(None))
    np.testing.assert_allclose(latest[0], whole[7], atol=1e-12)


def test_missing_readings_are_inferred_from_the_others(trained):
    net, readings = trained
    gappy = np.where(np.random.default_rng(0).random(readings.shape) < 0.3, np.nan, readings)
    gappy[0] = np.nan
    estimate = rebuilt(net, gappy)
    assert np.isfinite(estimate).all()
    assert (unseen_error(wave(), estimate) < 0.2).all()


def test_the_seed_decides_the_fit_and_the_block_size_does_not(trained, monkeypatch):
    monkeypatch.setattr(matrix, "BLOCK_BYTES", 40_000)
    np.testing.assert_allclose(rebuilt(*fitted(wave())), rebuilt(*trained), atol=0.02)
    assert fitted(wave(), seed=1, epochs=2)[0].training_loss[1] != trained[0].training_loss[1]


def test_validation_snapshots_change_no_training_step(trained):
    data = wave()
    data["u"][TRAIN:] += 10 * np.random.default_rng(0).random((20, 25, 13))
    np.testing.assert_allclose(
        fitted(data, epochs=5)[0].training_loss, trained[0].training_loss[:5], rtol=1e-5
    )


def test_a_mask_stays_and_its_hole_in_the_lattice_is_accepted():
    data = wave()
    data = data.where(np.hypot(data.x - 2, 3 * data.y - 1) > 0.4)
    net, readings = fitted(data)
    assert readings.shape[1] == 2 * (7 * 4 - 1)
    estimate = rebuilt(net, readings)
    np.testing.assert_array_equal(np.isnan(estimate), np.isnan(flat(data)))
    assert (unseen_error(data, estimate) < 0.3).all()


def test_pressure_near_1e5_and_a_constant_variable_do_no_harm():
    data = wave(offset=1e5).assign(c=lambda d: 0 * d.u + 7).astype("float32")
    estimate = rebuilt(*fitted(data))
    assert (unseen_error(data[["u", "p"]].astype(float), estimate[:, :2]) < 0.15).all()
    np.testing.assert_array_equal(estimate[:, 2], 7)


@pytest.mark.parametrize("scale", ["minmax", "none"])
def test_a_steady_field_is_learnt_in_dummy_time(scale):
    data = wave(offset=1e5).isel(time=0, drop=True)
    field, channels, readings = sampled(data)
    net = svdnet.fit(field, channels, readings, 1, svdnet.Options(batch_size=3, epochs=30, scale=scale))
    np.testing.assert_allclose(rebuilt(net, readings), flat(data.expand_dims("time")), atol=0.01, rtol=0)


def test_three_axes_are_folded_and_unfolded():
    data = wave()
    data = data * xr.DataArray([1, 1.5, 0.7], {"z": [0.0, 1, 2]})
    net, readings = fitted(data, "x=4,y=4,z=1")
    expected = np.stack([data[v].values[:, ::4, ::4].reshape(60, 7, 4 * 3) for v in data], 1)
    np.testing.assert_array_equal(net.lattice.fold(readings), expected)
    assert (unseen_error(data, rebuilt(net, readings)) < 0.2).all()


def test_singular_vectors_do_not_depend_on_lapacks_choices(monkeypatch):
    rng = np.random.default_rng(0)
    matrices = rng.normal(size=(20, 6, 3)) @ rng.normal(size=(20, 3, 4))
    matrices -= matrices[:, ::-1]  # antisymmetric, so every vector's largest entry is a tie
    expected, svd = decompose(matrices, 4), np.linalg.svd

    def other_svd(a, full_matrices):
        u, s, vt = svd(a, full_matrices=full_matrices)
        signs = rng.choice([-1, 1], s.shape)
        u[..., 3] = rng.normal(size=u.shape[:2])
        return u * signs[:, None] + 1e-15 * rng.normal(size=u.shape), s, vt * signs[..., None]

    monkeypatch.setattr(np.linalg, "svd", other_svd)
    ut, s, vt = actual = decompose(matrices, 4)
    for a, b in zip(actual, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-12)
    np.testing.assert_allclose(np.einsum("tmi,tm,tmj->tij", ut, s, vt), matrices, atol=1e-12)


def channels_at(data, **columns):
    table = pd.DataFrame(columns).assign(name=lambda t: [f"s{i}" for i in range(len(t))])
    layout = Field.of(data).layout
    return Channels.of(Sensors(table), layout, recorded=True), layout


def test_an_uneven_lattice_may_be_listed_in_any_order_with_repeats():
    x, y = (a.ravel() for a in np.meshgrid([0.1, 1, 5], [0, 0.05, 0.2, 1], indexing="ij"))
    order = np.r_[np.random.default_rng(0).permutation(12), 5]
    channels, layout = channels_at(wave(), x=x[order] + 1e-6 * order, y=y[order])
    readings = np.stack([order, -order], 1).reshape(1, -1)
    expected = np.arange(12).reshape(3, 4)
    np.testing.assert_array_equal(
        svdnet.lattice_of(channels, layout).fold(readings)[0], [expected, -expected]
    )


@pytest.mark.parametrize(
    ("data", "columns", "message"),
    [
        (wave(), {"x": [0, 1, 2], "y": [0.5, 0, 1]}, "form no lattice"),
        (wave(), {"x": [0, np.nan], "y": [0, np.nan]}, "s1 has no place"),
        (wave(), {"x": [0], "y": [0], "variable": "u"}, "none measures p"),
        (wave().isel(y=[0]), {"x": [0, 1], "y": 0}, "1-D"),
        (wave().stack(point=("x", "y")).reset_index("point"), {"x": [0], "y": [0]}, "mesh"),
    ],
)
def test_what_is_no_lattice_is_refused_with_the_cause(data, columns, message):
    with pytest.raises(FullfieldError, match=message):
        svdnet.lattice_of(*channels_at(data, **columns))


@pytest.mark.parametrize("time", [3, 45])
def test_gaps_in_the_field_are_refused(time):
    data = wave()
    data["u"][time, 1, 1] = np.nan
    with pytest.raises(FullfieldError, match="has gaps"):
        fitted(data)


def test_a_fit_without_validation_snapshots_is_refused():
    with pytest.raises(FullfieldError, match="--split"):
        svdnet.fit(*sampled(wave()), 60, svdnet.Options())


@pytest.mark.parametrize(
    "change", [{"hidden": 0}, {"batch_size": 2.5}, {"modes": 0}, {"scale": "std"}, {"learning_rate": np.nan}]
)
def test_a_bad_option_is_refused_by_name(change):
    with pytest.raises(FullfieldError, match=f"--{next(iter(change)).replace('_', '-')} must be"):
        replace(svdnet.Options(), **change)


def test_importing_the_method_does_not_import_jax():
    code = "import sys, fullfield.methods.svdnet; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_an_unscaled_fit_works_in_any_units(unit):
    data = unit * wave()
    assert (unseen_error(data, rebuilt(*fitted(data, scale="none"))) < 0.15).all()
