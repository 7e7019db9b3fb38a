"""The networks gain where structures move, and keep the promises of `auto`."""

import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from flows import chaos, coverage, error, halves, rings, scattered, turbulence, wake

import fullfield as ff
from fullfield.methods.auto.networks import course
from fullfield.model import sites


class Fitted(NamedTuple):
    model: ff.Model
    quick: ff.Model
    test: xr.Dataset
    readings: pd.DataFrame


def fitted(train, test, sensors, **options):
    models = (ff.fit(train, sensors, effort=effort, **options) for effort in ("normal", "quick"))
    return Fitted(*models, test, ff.sample(test, sensors))


def in_a_row(runs):
    """One record, with a long gap after each run."""
    return xr.concat([run.assign_coords(time=run.time + 100 * k) for k, run in enumerate(runs)], "time")


@pytest.fixture(scope="module")
def field():
    runs = rings(40)
    return fitted(runs[:32], in_a_row(runs[32:]), ff.Sensors.every(runs[0], 7))


@pytest.fixture(scope="module")
def sequence():
    return fitted(*halves(chaos(2400), 2000), pd.DataFrame({"x": [0.0]}), without="window")


@pytest.fixture(params=["field", "sequence"])
def case(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("causal", [False, True])
def test_a_network_gains_and_its_band_holds(case, causal):
    found, quick = (model.reconstruct(case.readings, std=True, causal=causal) for model in case[:2])
    assert error(found, case.test) < 0.7 * error(quick, case.test)
    assert 0.9 < coverage(found, case.test) < 0.99


def test_the_band_is_wide_where_the_error_is_large(field):
    found = field.model.reconstruct(field.readings, std=True)
    misses, std = abs(found.u - field.test.u).values.ravel(), found.u_std.values.ravel()
    assert misses[std > np.quantile(std, 0.75)].mean() > 3 * misses[std < np.quantile(std, 0.25)].mean()


def test_the_verdict_says_what_it_gained(case):
    checked = case.model.validation
    without = checked.table("without the network")["relative"]["total"]
    assert f"without the network {without:.3g}%" in checked.verdict
    assert 0.7 < without / case.quick.validation.error < 1.4
    assert "network" not in case.quick.validation.verdict


def test_a_stream_gives_the_causal_result(case):
    readings = case.readings.iloc[:30].copy()
    readings.iloc[[5, 17], 0] = np.nan
    live, batch = case.model.stream(std=True), case.model.reconstruct(readings, std=True, causal=True)
    rows = [live.update(row.to_dict(), time) for time, row in readings.iterrows()]
    for name in ("u", "u_std"):
        np.testing.assert_allclose(np.squeeze([row[name] for row in rows]), batch[name], atol=1e-3)


def test_a_causal_estimate_ignores_later_readings(case):
    early, whole = (case.model.reconstruct(case.readings.iloc[:n], causal=True) for n in (7, 40))
    np.testing.assert_allclose(early.u, whole.u[:7], atol=1e-3)


@pytest.mark.parametrize("hardship", ["lost", "noisy", "slower", "much slower"])
def test_poor_readings_leave_it_no_worse_and_its_band_wide_enough(case, hardship):
    rng, readings = np.random.default_rng(0), case.readings
    readings = {
        "lost": readings.mask(rng.random(readings.shape) < 0.2),
        "noisy": readings + 0.15 * float(case.test.u.std()) * rng.normal(size=readings.shape),
        "slower": readings.iloc[::2],
        "much slower": readings.iloc[3::6],
    }[hardship]
    found, quick = (model.reconstruct(readings, std=True) for model in case[:2])
    assert error(found, case.test) < 1.05 * error(quick, case.test)
    assert coverage(found, case.test.sel(time=found.time)) > 0.88


def test_a_faulty_sensor_is_set_aside(field):
    readings = field.readings.copy()
    readings.iloc[:, 5] += 30
    found = field.model.reconstruct(readings)
    assert (found.set_aside == readings.columns[5]).mean() > 0.9
    assert error(found, field.test) < error(field.quick.reconstruct(field.readings), field.test)


def test_in_unfamiliar_conditions_the_band_still_holds(case):
    found = case.model.reconstruct(3 * case.readings, std=True)
    assert found.unfamiliar.mean() > 0.5 and coverage(found, 3 * case.test) > 0.88


@pytest.mark.parametrize("change", ["thicker", "much thicker", "offset"])
def test_a_change_that_the_filter_overlooks_still_counts_against_the_network(field, change):
    thickness, offset = {"thicker": (0.13, 0), "much thicker": (0.2, 0), "offset": (0.09, 0.1)}[change]
    truth = in_a_row(rings(8, seed=5, thickness=thickness)) + offset
    readings = ff.sample(truth, ff.Sensors.every(truth, 7))
    found, quick = (model.reconstruct(readings, std=True) for model in field[:2])
    assert error(found, truth) < 1.05 * error(quick, truth)
    assert coverage(found, truth) > 0.88


def test_a_moving_sensor_does_not_unseat_the_network(field):
    path = field.test.u.isel(x=3 + np.arange(96) % 2 * 14 + 0 * field.test.time.astype(int), y=11)
    fixed = field.readings.melt(ignore_index=False, var_name="name").reset_index()
    fixed = fixed.assign(name=fixed.name.str.removesuffix(".u")).merge(ff.Sensors.every(field.test, 7).table)
    both = pd.concat([fixed[["time", "x", "y", "value"]], path.to_dataframe("value").reset_index()])
    found, usual = (field.model.reconstruct(table) for table in (both.assign(variable="u"), field.readings))
    assert error(found, field.test) < 1.1 * error(usual, field.test)


def test_a_lazy_result_is_the_same(field, monkeypatch):
    whole = field.model.reconstruct(field.readings, std=True)
    monkeypatch.setattr(sites, "EAGER_BYTES", 0)
    lazy = field.model.reconstruct(field.readings, std=True)
    assert lazy.u.chunks
    xr.testing.assert_allclose(lazy[["u", "u_std"]].compute(), whole[["u", "u_std"]], atol=1e-4)


def test_forecasts_are_left_to_the_filter(case):
    found, quick = (model.reconstruct(case.readings.iloc[:8], ahead=5) for model in case[:2])
    np.testing.assert_allclose(found.u[-2:], quick.u[-2:], atol=1e-6)


def test_points_read_the_same_field(field):
    whole = field.model.reconstruct(field.readings, std=True).isel(x=5, y=9)
    point = field.model.reconstruct(field.readings, std=True, at=[[float(whole.x), float(whole.y)]])
    np.testing.assert_allclose([point.u[:, 0], point.u_std[:, 0]], [whole.u, whole.u_std], atol=1e-5)


def test_the_seed_decides_the_model(sequence):
    train, sensors = halves(chaos(2400), 2000)[0], pd.DataFrame({"x": [0.0]})
    same, other = (ff.fit(train, sensors, effort="normal", without="window", seed=seed) for seed in (0, 1))
    expected = sequence.model.reconstruct(sequence.readings)
    assert same.reconstruct(sequence.readings).identical(expected)
    assert not other.reconstruct(sequence.readings).identical(expected)


def on_a_mesh(run):
    x, y = (xr.DataArray(0.03 + 0.94 * a, dims="point") for a in np.random.default_rng(0).random((2, 500)))
    return run.interp(x=x, y=y)


def masked_with_an_unmeasured_variable(run):
    return run.assign(v=run.u.differentiate("x")).where(np.hypot(run.x - 0.45, run.y - 0.45) > 0.1)


KINDS = {
    "line": ((160,), lambda run: run, 20),
    "volume": ((12, 12, 6), lambda run: run, 4),
    "mesh": ((24, 24), on_a_mesh, 5),
    "masked": ((24, 24), masked_with_an_unmeasured_variable, 7),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_field_network_serves_any_layout(kind):
    shape, change, stride = KINDS[kind]
    runs = rings(30, shape=shape, thickness=0.03 if kind == "line" else 0.09)
    sensors = ff.Sensors.every(runs[0].isel(dict.fromkeys(runs[0].u.dims[1:], slice(1, -1))), stride).table
    runs = list(map(change, runs))
    case = fitted(runs[:24], in_a_row(runs[24:]), sensors.assign(variable="u"), without="window")
    found, quick = (model.reconstruct(case.readings, std=True) for model in case[:2])
    assert "field" in case.model.validation.experts
    assert error(found, case.test) < 0.9 * error(quick, case.test)
    assert (found.u.isnull() == case.test.u.isnull()).all() and (
        found.u_std.isnull() == found.u.isnull()
    ).all()


def test_a_periodic_axis_has_no_seam():
    """Its 40 points are no whole number of the cells that this pitch asks for."""
    rng, x, t = np.random.default_rng(0), np.arange(40.0), np.arange(12.0)[:, None]
    distances = (abs((x - start - speed * t) % 40 - 20) for start, speed in rng.uniform(0, [40, 2], (70, 2)))
    runs = [xr.Dataset({"u": (("time", "x"), np.tanh(5 - d))}, {"time": t[:, 0], "x": x}) for d in distances]
    sensors = pd.DataFrame({"x": x[2::5]})
    case = fitted(runs[:50], in_a_row(runs[50:]), sensors, periodic="x", without="window")
    found, quick = (model.reconstruct(case.readings) for model in case[:2])
    assert error(found, case.test) < 0.7 * error(quick, case.test)
    squares = np.square(found.u - case.test.u).mean("time").values.reshape(8, 5).mean(1)
    assert max(squares[[0, -1]]) < 3 * np.median(squares)


def test_probes_with_no_position_feed_the_sequence_network():
    data = chaos(2400)
    (train, test), log = halves(data, 2000), (3 * data.u.sel(x=0).to_series() + 100).to_frame("tap")
    options = {"readings": log.iloc[:2000], "without": "window"}
    models = (
        ff.fit(train, pd.DataFrame({"name": ["tap"]}), effort=e, **options) for e in ("normal", "quick")
    )
    found, quick = (model.reconstruct(log.iloc[2000:], std=True) for model in models)
    assert error(found, test) < 0.7 * error(quick, test) and coverage(found, test) > 0.9


@pytest.mark.parametrize("kind", ["one point", "four axes", "a curve in space"])
def test_a_layout_that_no_raster_suits_is_still_fitted(kind):
    rng, turn = np.random.default_rng(0), np.linspace(0, 3, 300)
    count, coords = {
        "one point": (1000, {"x": [0.0]}),
        "four axes": (60, dict.fromkeys("xyzw", np.arange(3.0))),
        "a curve in space": (
            60,
            {"x": ("point", np.cos(turn)), "y": ("point", np.sin(turn)), "z": ("point", turn)},
        ),
    }[kind]
    data = xr.Dataset(coords=coords | {"time": np.arange(count * 1.0)})
    dims = "time", *(dim for dim in data.dims if dim != "time")
    data = data.assign({name: (dims, rng.normal(size=[data.sizes[d] for d in dims])) for name in "uv"})
    places = data[list(coords)].to_dataframe().reset_index()[list(coords)]
    case = fitted(data, data, places.iloc[::9].assign(variable="u"))
    assert case.model.reconstruct(case.readings).identical(case.quick.reconstruct(case.readings))


def test_a_network_that_diverges_is_dropped(monkeypatch):
    monkeypatch.setattr(course, "WARM_UP_STEPS", np.nan)  # and so is every learning rate
    runs = rings(8)
    model = ff.fit(runs, ff.Sensors.every(runs[0], 7), effort="normal")
    assert "field" not in model.validation.experts and np.isfinite(model.validation.error)


def test_independent_cases_get_a_sequence_network_of_one_row():
    a = np.random.default_rng(0).uniform(-1, 1, (2600, 4))
    bent = np.sin(3 * a[:, 0] * a[:, 1] + 2 * a[:, 2]) * abs(a[:, 3])
    train, test = halves(ff.open(np.column_stack([a, *[bent] * 8]), dims="time,x", names="u"), 2400)
    train.coords["run"] = train.time.astype(int)
    case = fitted(train, test, pd.DataFrame({"x": range(4)}), without="window")
    found, quick = (model.reconstruct(case.readings) for model in case[:2])
    assert error(found, test) < 0.7 * error(quick, test)
    np.testing.assert_allclose(case.model.reconstruct(case.readings.iloc[::3]).u, found.u[::3], atol=0.02)


def test_a_pilot_that_does_not_pay_is_abandoned(monkeypatch):
    """On a Gaussian flow nothing beats the filter."""
    pilots, pilot = [], course.Course.pilot
    monkeypatch.setattr(course.Course, "pilot", lambda self: pilots.append(self) or pilot(self))
    monkeypatch.delattr(course.Course, "main")
    train, test = halves(turbulence(500, memory=0.7), 400)
    case = fitted(train, test, scattered(train, 24))
    assert pilots and case.model.reconstruct(case.readings).identical(case.quick.reconstruct(case.readings))


def test_a_periodic_wake_needs_no_jax(tmp_path):
    wake(np.arange(90) * 0.2).to_netcdf(tmp_path / "wake.nc")
    code = (
        "import sys, fullfield as ff; data = ff.open('wake.nc'); sensors = ff.Sensors.every(data, 4)\n"
        "ff.fit(data, sensors).reconstruct(ff.sample(data, sensors), std=True)\n"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_an_unknown_effort_is_refused(train, lattice):
    with pytest.raises(ff.FullfieldError, match="quick, normal, thorough"):
        ff.fit(train, lattice, effort="high")


def test_place_says_that_its_curve_has_no_network(train):
    assert all("network" in ff.place(rings(8, seed), 9).verdict for seed in range(2))
    assert "network" not in ff.place(train, 9).verdict
