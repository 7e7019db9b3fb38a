"""What the default method can reconstruct."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from flows import X, Y, chaos, coverage, error, front, halves, scattered, sensors_at, turbulence, wake, wave
from scipy.interpolate import RBFInterpolator

import fullfield as ff


def test_a_periodic_flow_is_rebuilt_almost_exactly(model, readings, later):
    assert error(model.reconstruct(readings), later) < 1e-3
    assert model.validation.error < 1e-2


def test_one_channel_rebuilds_every_variable_through_time(train, later):
    sensors = sensors_at((2.1, 0.45)).assign(variable="u")
    field = ff.fit(train, sensors).reconstruct(ff.sample(later, sensors))
    assert error(field, later) < 0.1


def test_error_bars_and_the_expected_error_are_calibrated(eddies):
    model, truth, readings = eddies
    for causal in (False, True):
        assert 0.92 < coverage(model.reconstruct(readings, std=True, causal=causal), truth) < 0.98
    assert error(model.reconstruct(readings), truth) == pytest.approx(model.validation.error, rel=0.15)


def test_later_readings_help_and_interpolation_is_beaten(eddies):
    tables = eddies[0].validation.table
    two_sided, causal, between = (
        tables(name)["relative"]["u"] for name in ("model", "causal", "interpolation")
    )
    assert two_sided < 0.95 * causal < 0.8 * between


def test_white_noise_has_no_skill_and_bars_of_its_own_spread():
    values = 3 * np.random.default_rng(0).normal(size=(200, 15, 10))
    data = ff.open(values, dims="time,x,y", names="u")
    sensors = ff.Sensors.every(data, 7)
    model = ff.fit(data.isel(time=slice(150)), sensors)
    field = model.reconstruct(ff.sample(data.isel(time=slice(150, None)), sensors), std=True)
    assert model.validation.verdict.startswith("No skill")
    assert float(field.u_std.median()) == pytest.approx(3, rel=0.07)


def test_shuffled_snapshots_are_found_independent(train, later, lattice):
    order = np.random.default_rng(0).permutation(90)
    model = ff.fit(train.isel(time=order).assign_coords(time=train.time), lattice)
    readings = ff.sample(later, lattice)
    assert error(model.reconstruct(readings), later) < 1e-2


def test_runs_of_unequal_length_are_not_joined(later):
    runs = [
        wake(start + np.arange(n) * 0.2).assign_coords(time=np.arange(n) * 0.2)
        for start, n in [(0, 50), (7.7, 25), (3.1, 35)]
    ]
    sensors = sensors_at((2.1, 0.45))
    assert error(ff.fit(runs, sensors).reconstruct(ff.sample(later, sensors)), later) < 0.01


@pytest.mark.parametrize("step", [0.05, 0.1, 0.13, 0.4, 0.6])
def test_readings_at_another_rate_are_placed_by_time(train, step, caplog):
    sensors, truth = sensors_at((2.1, 0.45), (4, -0.3)), wake(30 + np.arange(300) * step)
    field = ff.fit(train, sensors).reconstruct(ff.sample(truth, sensors))
    assert error(field, truth) < (3 if step == 0.13 else 0.01)
    assert "a row every" in caplog.text


def test_skipped_rows_are_bridged_not_joined(train, later):
    sensors = sensors_at((2.1, 0.45), (4, -0.3))
    kept = np.r_[0:30, 37:50, 51:80:3]
    assert error(ff.fit(train, sensors).reconstruct(ff.sample(later, sensors).iloc[kept]), later) < 0.01


@pytest.mark.parametrize("count", [1999, 2000, 4000])
def test_rounded_logger_times_each_get_their_own_snapshot(count):
    x, y, sensors = X[::5], Y[::4], sensors_at((2, 0.5), (4, -0.3))
    fast = lambda times: wake(times * 40, x=x, y=y).assign_coords(time=times)  # noqa: E731
    truth = fast(np.linspace(0, 5, count))
    readings = ff.sample(truth, sensors)
    readings.index = readings.index.to_numpy().round(4)
    field = ff.fit(fast(np.arange(200) * 0.0025), sensors).reconstruct(readings)
    assert np.array_equal(field.time, readings.index)
    assert error(field, truth) < 1


@pytest.mark.parametrize("told", ["stated", "learnt", "untold"])
def test_noise_is_averaged_away(train, later, lattice, told):
    options = {
        "stated": {"noise": "20%"},
        "learnt": {"readings": ff.sample(train, lattice, noise="20%", seed=1)},
    }
    model = ff.fit(train, lattice, **options.get(told, {}))
    field = model.reconstruct(ff.sample(later, lattice, noise="20%"), std=True)
    assert error(field, later) < 2
    assert coverage(field, later) > 0.85
    assert not field.unfamiliar.any() and set(field.set_aside.values) == {""}


def test_untold_noise_on_two_sensors_is_not_brittle(train, later):
    sensors = sensors_at((2.1, 0.45), (4, -0.3))
    model, noisy = ff.fit(train, sensors), ff.sample(later, sensors, noise="5%")
    assert error(model.reconstruct(noisy), later) < 3
    assert error(model.reconstruct(noisy, causal=True).isel(time=slice(30, None)), later) < 6


def test_bias_and_gain_of_real_sensors_are_learnt(train, later, lattice, caplog):
    def real(data):
        return ff.sample(data, lattice) * np.where(np.arange(56) == 21, -1000, 1) + 0.7

    assert error(ff.fit(train, lattice, readings=real(train)).reconstruct(real(later)), later) < 1e-2
    assert "s10.v (-1e+03)" in caplog.text


def test_slow_snapshots_and_fast_probes_give_a_field_at_the_probes_rate():
    truth = turbulence(6000, memory=0.98)
    microphones = pd.DataFrame({f"m{y}": 5 * truth.u.sel(x=10, y=y).to_series() + 100 for y in (0, 3, 6, 9)})
    piv, names = truth.isel(time=slice(0, 5000, 13)), pd.DataFrame({"name": microphones.columns})
    model = ff.fit(piv, names, readings=microphones.iloc[:5000])
    field = model.reconstruct(microphones.iloc[5000:], std=True)
    alone = ff.fit(piv, names, readings=microphones.iloc[:5000], without="window").reconstruct(
        microphones.iloc[5000:]
    )
    assert field.sizes["time"] == 1000
    assert error(field, truth) < 0.7 * error(alone, truth)
    assert 0.9 < coverage(field, truth.isel(time=slice(5000, None))) < 0.99


def test_a_nonlinear_family_of_steady_cases_is_learnt():
    def family(a):
        values = np.tanh(a[:, None, None] * (X[:, None] - 3 * a[:, None, None]) + Y) + a[:, None, None]
        return xr.Dataset({"u": (("time", "x", "y"), values)}, {"time": np.arange(len(a)), "x": X, "y": Y})

    rng, sensors = np.random.default_rng(0), sensors_at((6, 1))
    train, test = family(rng.uniform(0.3, 1.5, 80)), family(rng.uniform(0.35, 1.45, 20))
    assert error(ff.fit(train, sensors).reconstruct(ff.sample(test, sensors)), test) < 2


@pytest.mark.parametrize("seed", range(3))
def test_a_front_that_passes_once_is_no_worse_than_interpolation(seed):
    train, test = halves(front(), 70)
    sensors = scattered(train, 40, seed)
    readings = ff.sample(test, sensors)
    model = ff.fit(train, sensors)
    field = model.reconstruct(readings, std=True)
    points = np.stack(np.meshgrid(test.x, test.y, indexing="ij"), -1).reshape(-1, 2)
    plain = RBFInterpolator(sensors[["x", "y"]], readings.to_numpy().T, kernel="linear")(points)
    assert error(field, test) < 1.01 * error(test.copy(data={"u": plain.T.reshape(test.u.shape)}), test)
    assert 0.88 < coverage(field, test) < 0.99
    readings.iloc[:, ::2] = np.nan
    assert coverage(model.reconstruct(readings, std=True), test) > 0.85


@pytest.mark.parametrize("causal", [False, True])
def test_the_window_experts_band_grows_with_its_gaps(causal):
    (train, test), sensors = halves(chaos(3400), 3000), pd.DataFrame({"x": [0.0]})
    model, truth = ff.fit(train, sensors), test.isel(time=slice(0, None, 2))
    assert model.validation.experts["window"] > 0.9
    assert coverage(model.reconstruct(ff.sample(truth, sensors), std=True, causal=causal), truth) > 0.8


@pytest.mark.parametrize(("repeat_end", "every"), [(False, "x=6,y=1"), (True, "x=6,y=1"), (False, "x=6,y=3")])
def test_a_uniform_periodic_axis_multiplies_the_data(repeat_end, every):
    data = turbulence(160, shape=(12, 48), length=1.5)
    if repeat_end:
        data = xr.concat([data, data.isel(y=[0]).assign_coords(y=[48.0])], "y")
    data = data.transpose("time", "y", "x") if repeat_end else data
    train, test, sensors = (
        data.isel(time=slice(80)),
        data.isel(time=slice(80, None)),
        ff.Sensors.every(data, every),
    )
    readings = ff.sample(test, sensors)
    plain, periodic = (ff.fit(train, sensors, periodic=p) for p in (None, "y"))
    assert error(periodic.reconstruct(readings), test) < 0.9 * error(plain.reconstruct(readings), test)
    live = periodic.stream()
    streamed = [live.update(row, time)["u"] for time, row in readings.iloc[:8].iterrows()]
    np.testing.assert_allclose(streamed, periodic.reconstruct(readings.iloc[:8], causal=True).u, atol=1e-3)


def test_variables_of_any_size_are_each_as_accurate_as_alone(train, later, lattice):
    def extended(data):
        return data.assign(p=1e5 + 40 * data.u, rho=0 * data.u + 1.2)

    field = ff.fit(extended(train), lattice).reconstruct(ff.sample(extended(later), lattice), std=True)
    assert error(field, extended(later), ["u", "v", "p"]) < 1e-3
    np.testing.assert_allclose(field.rho, 1.2)
    assert 0 < field.rho_std.min() <= field.rho_std.max() < 1e-5


def test_a_component_of_mere_rounding_is_no_signal(train, lattice):
    flat = train.assign(w=0 * train.u + 1e-19 * np.random.default_rng(0).normal(size=train.u.shape))
    model = ff.fit(flat, lattice)
    assert model.basis.rank == 6 and model.validation.error < 1e-2


def test_two_sensors_follow_a_slightly_different_frequency(train):
    sensors, truth = sensors_at((2.1, 0.45), (4, -0.3)), wake(30 + np.arange(150) * 0.2, speed=1.01)
    assert error(ff.fit(train, sensors).reconstruct(ff.sample(truth, sensors)), truth) < 2


def test_one_mode_two_sensors_at_one_point_and_one_row():
    values = np.random.default_rng(0).normal(size=12)[:, None, None] * np.add.outer(X, Y + 2)
    data = xr.Dataset({"u": (("time", "x", "y"), values)}, {"time": np.arange(12), "x": X, "y": Y})
    sensors = sensors_at((1, 0), (1, 0))
    field = ff.fit(data.isel(time=slice(11)), sensors).reconstruct(ff.sample(data, sensors).iloc[-1:])
    np.testing.assert_allclose(field.u[0], values[-1], atol=1e-4)


def test_three_snapshots_are_enough_and_two_are_refused(train, lattice):
    few = train.isel(time=[0, 9, 20])
    np.testing.assert_allclose(ff.fit(few, lattice).reconstruct(ff.sample(few, lattice)).u, few.u, atol=0.3)
    with pytest.raises(ff.FullfieldError, match="at least 3"):
        ff.fit(train.isel(time=[0, 9]), lattice)


def test_test_snapshots_never_reach_the_fit(train, lattice, readings):
    spoilt = train.copy(deep=True)
    spoilt.u[70:] += 50
    clean, other = (ff.fit(data, lattice, split=(60, 10)) for data in (train, spoilt))
    xr.testing.assert_identical(clean.reconstruct(readings), other.reconstruct(readings))
    assert clean.validation.table("test")["mse"]["u"] < 1e-9 < other.validation.table("test")["mse"]["u"]


def test_forecasts_follow_a_periodic_flow(train, later):
    sensors = sensors_at((2.1, 0.45), (4, -0.3))
    field = ff.fit(train, sensors).reconstruct(ff.sample(later, sensors).iloc[:30], ahead=50)
    np.testing.assert_allclose(field.time, later.time)
    assert error(field.isel(time=slice(30, None)), later) < 0.01


def test_forecasts_fade_to_the_mean_as_their_bars_widen(eddies):
    model, truth, readings = eddies
    spread = model.reconstruct(readings.iloc[:50], ahead=300, std=True)
    bars = spread.u_std.mean(("x", "y")).values
    assert bars[49] < bars[52] < bars[60] < bars[-1] == pytest.approx(float(truth.u.std()), rel=0.2)
    assert float(spread.u[-1].std()) < 0.3 * float(truth.u.std())


def test_forecasts_keep_a_cycle_that_is_buried_in_weather():
    data = turbulence(200, memory=0.3, length=1.0)
    cycle = 0.8 * np.sin(data.time * np.pi / 3 + data.x / 4)
    data["u"] = data.u + cycle
    sensors = ff.Sensors.every(data, 3)
    model = ff.fit(data.isel(time=slice(120)), sensors)
    field = model.reconstruct(ff.sample(data, sensors).iloc[150:170], ahead=24).isel(time=slice(-12, None))
    assert ((field.u - cycle) ** 2).mean() < 0.25 * (cycle**2).mean()


def test_moving_sensors_in_long_form(model, later):
    rng = np.random.default_rng(0)
    time = np.repeat(later.time.values, 3)
    x, y, second = rng.choice(X, len(time)), rng.choice(Y, len(time)), rng.random(len(time)) < 0.5
    value = np.choose(second, wave(time, x, y)) + 0.02 * rng.normal(size=len(time))
    track = pd.DataFrame(
        {"time": time, "x": x, "y": y, "variable": np.where(second, "v", "U"), "value": value}
    )
    field = model.reconstruct(track, std=True)
    assert error(field, later) < 1.5  # the noise is 7% of the fluctuations
    assert coverage(field, later) > 0.8
