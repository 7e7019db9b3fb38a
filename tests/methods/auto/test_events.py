"""Whatever happens to the flow, the estimate is right or its band and its flags say that it may not be."""

import numpy as np
import pandas as pd
import pytest
from flows import blobs, coverage, error, halves, plume, scattered, sensors_at, turbulence, wake

import fullfield as ff


@pytest.fixture(scope="module", params=range(3))
def seed(request):
    return request.param


@pytest.fixture(scope="module")
def warm(seed):
    """A model of a temperature with an RMS of 1 about 300, unseen fields, and the sensors."""
    train, test = halves(300 + turbulence(330, seed), 250)
    sensors = scattered(train, 14, seed)
    return ff.fit(train, sensors), test, sensors


def spot(field, sensor, width):
    """Rises to 1 around a sensor over the ten rows after the middle of the record."""
    ramp = ((field.time - field.time[field.sizes["time"] // 2]) / 5).clip(0, 1)
    return ramp * np.exp(-((field.x - sensor.x) ** 2 + (field.y - sensor.y) ** 2) / width**2)


def last_at(field, sensor):
    return field.isel(time=-1).sel(x=sensor.x, y=sensor.y)


@pytest.mark.parametrize("causal", [False, True])
def test_the_band_reaches_a_lone_reading_that_is_set_aside(warm, causal):
    model, test, sensors = warm
    sensor = sensors.iloc[2]
    truth = test + 25 * spot(test, sensor, 0.5)
    field = model.reconstruct(ff.sample(truth, sensors), std=True, causal=causal)
    found = last_at(field, sensor)
    assert found.set_aside == "s2.u" and abs(found.u - last_at(test, sensor).u) < 3
    assert abs(found.u - last_at(truth, sensor).u) < 2.1 * found.u_std
    assert field.u_std[-1].median() < 2  # and only around it


def test_neighbours_that_agree_are_believed(warm):
    model, test, sensors = warm
    places = sensors[["x", "y"]].to_numpy()
    second = np.sort(np.linalg.norm(places[:, None] - places, axis=-1))[:, 2]
    sensor = sensors.iloc[second.argmin()]
    truth = test + 25 * spot(test, sensor, 1.5 * second.min())
    found = last_at(model.reconstruct(ff.sample(truth, sensors)), sensor)
    assert found.unfamiliar and abs(found.u - last_at(truth, sensor).u) < 1


@pytest.mark.parametrize("shift", [12, -400, 1e6])
def test_a_change_everywhere_is_followed_however_large(warm, shift):
    model, test, sensors = warm
    field = model.reconstruct(ff.sample(test + shift, sensors), std=True)
    assert field.unfamiliar.all() and set(field.set_aside.values) == {""}
    assert abs(field.u - test.u - shift).mean() < 0.05 * abs(shift) + 1
    assert coverage(field, test + shift) > 0.9


def test_a_livelier_flow_is_flagged_and_stays_in_its_band(warm):
    model, test, sensors = warm
    truth = 300 + 2.5 * (test - 300)
    field = model.reconstruct(ff.sample(truth, sensors), std=True)
    assert field.unfamiliar.mean() > 0.8 and coverage(field, truth) > 0.9
    assert error(field, truth) < 1.3 * error(model.reconstruct(ff.sample(test, sensors)), test)


@pytest.mark.parametrize("speed", [1.001, 1.01])
def test_a_slightly_other_pace_amid_noise_stays_in_its_band(seed, speed):
    train, truth = wake(np.arange(150) * 0.25), wake(np.arange(150, 450) * 0.25, speed)
    sensors = scattered(train, 12, seed)
    model, readings = ff.fit(train, sensors, noise=0.02), ff.sample(truth, sensors, noise=0.02, seed=seed)
    for causal, least in ((False, 0.9), (True, 0.8)):
        field = model.reconstruct(readings, std=True, causal=causal)
        assert coverage(field, truth) > least and error(field, truth) < 3


def test_sensors_at_the_edge_of_an_event_are_believed_too(seed):
    train, test = halves(turbulence(330, seed), 250)
    sensors = sensors_at(*((x, y) for x in (2, 8, 14, 20) for y in (1, 6, 10)))
    truth = test + 20 * (test.x > 17) * (test.time > test.time[30])
    field = ff.fit(train, sensors).reconstruct(ff.sample(truth, sensors))
    assert (field.set_aside[35:] == "").mean() > 0.9 and field.unfamiliar[35:].all()


def test_a_frozen_logger_widens_the_band(warm):
    model, test, sensors = warm
    readings = ff.sample(test, sensors)
    readings.iloc[20:] = readings.iloc[20].to_numpy()
    field = model.reconstruct(readings, std=True).isel(time=slice(30, None))
    assert field.unfamiliar.all() and coverage(field, test.isel(time=slice(30, None))) > 0.9


@pytest.mark.parametrize("level", [0, 1.2])
def test_readings_overrule_a_variable_that_was_constant(seed, level):
    train, test = halves(turbulence(140, seed).assign(gas=lambda d: 0 * d.u + level), 100)
    sensors = scattered(train, 10, seed)
    model = ff.fit(train, sensors)
    calm = model.reconstruct(ff.sample(test, sensors), std=True)
    assert (calm.gas_std > 0).all() and not calm.unfamiliar.any() and set(calm.set_aside.values) == {""}
    truth = test.assign(gas=5 + 0.1 * test.u)
    field = model.reconstruct(ff.sample(truth, sensors), std=True)
    assert field.unfamiliar.all() and abs(field.gas - truth.gas).mean() < 0.25
    assert coverage(field, truth, "gas") > 0.9
    assert error(field, truth, ["u"]) < 1.1 * error(calm, test, ["u"])


def test_a_reading_in_a_region_that_was_still_is_allowed_for(seed):
    train, test = halves(turbulence(330, seed).pipe(lambda d: np.exp(d) * (d.x > 11)), 250)
    sensors = scattered(train, 14, seed)
    sensor = sensors.iloc[sensors.x.argmin()]
    truth = test + 3 * spot(test, sensor, 1)
    field = ff.fit(train, sensors).reconstruct(ff.sample(truth, sensors), std=True)
    found = last_at(field, sensor)
    assert (field.u_std > 0).all() and (found.unfamiliar or found.set_aside != "")
    assert abs(found.u - last_at(truth, sensor).u) < 3 * found.u_std + 0.01


def test_a_steady_case_beyond_the_family_is_flagged(seed):
    def family(heat):
        shape = np.exp(-np.add.outer(np.arange(20), np.arange(8)) / 6.0)
        values = 300 + heat[:, None, None] * shape ** (1 + heat[:, None, None] / 100)
        cases = ff.open(values, dims="time,x,y", names="u")
        return cases.assign_coords(run=cases.time.astype(int))

    train = family(np.random.default_rng(seed).uniform(2, 25, 24))
    sensors, truth = scattered(train, 5, seed), family(np.array([12.0, 38.0])).drop_vars("run")
    field = ff.fit(train, sensors, noise=0.05).reconstruct(ff.sample(truth, sensors, noise=0.05), std=True)
    assert field.unfamiliar.values.tolist() == [0, 1] and coverage(field, truth) > 0.9


@pytest.mark.parametrize("speed", [0.9, 1.1])
def test_a_tunnel_at_another_speed_is_flagged_from_taps_with_no_position(seed, speed):
    """The field is sampled too seldom to have dynamics, and its mean changes with the speed."""
    flow = turbulence(12_000, seed, shape=(8, 4), length=1.0)

    def running(rows, speed):
        field = speed * (4 + flow.isel(time=rows))
        return field, pd.DataFrame(
            {f"tap{y}": speed * (field.u - 4 * speed).sel(x=3, y=y).to_series() for y in range(4)}
        )

    train, taps = running(slice(10_000), 1)
    model = ff.fit(train.isel(time=slice(0, None, 40)), pd.DataFrame({"name": taps.columns}), readings=taps)
    assert model.reconstruct(running(slice(10_000, None), 1)[1]).unfamiliar.mean() < 0.02
    truth, taps = running(slice(10_000, None), speed)
    field = model.reconstruct(taps, std=True).isel(time=slice(1000, None))
    assert field.unfamiliar.mean() > 0.5 and coverage(field, truth.isel(time=slice(1000, None))) > 0.85


def test_waves_that_reverse_are_flagged_and_stay_in_their_band(train):
    sensors, truth = scattered(train, 3), wake(30 + np.arange(80) * 0.2, speed=-1)
    field = ff.fit(train, sensors).reconstruct(ff.sample(truth, sensors), std=True)
    assert field.unfamiliar.mean() > 0.9 and coverage(field, truth) > 0.9


UNEVEN = {
    "spiky": lambda count, seed: np.exp(turbulence(count, seed)),
    "saturating": lambda count, seed: turbulence(count, seed).clip(max=1.2),
    "blobs": blobs,
    "plume": plume,
}


@pytest.fixture(scope="module", params=UNEVEN)
def uneven(request, seed):
    train, test = halves(UNEVEN[request.param](400, seed), 300)
    sensors = scattered(train, 12, seed)
    readings = ff.sample(test, sensors)
    model = ff.fit(train, sensors)
    return request.param, model, sensors, readings, model.reconstruct(readings, std=True)


def test_healthy_intermittent_and_saturating_channels_are_not_set_aside(uneven):
    assert (uneven[-1].set_aside != "").mean() <= 0.01


def test_exact_sensors_are_met(uneven):
    _, _, sensors, readings, field = uneven
    used = field.set_aside.values == ""
    np.testing.assert_allclose(ff.sample(field[["u"]], sensors)[used], readings[used], atol=5e-3)


def test_the_field_keeps_the_bounds_that_training_had(uneven):
    kind, *_, field = uneven
    lower, upper = {"spiky": (0, np.inf), "saturating": (-np.inf, 1.2)}.get(kind, (0, 1))
    assert lower <= field.u.min() and field.u.max() <= upper


def test_a_trusted_reading_outside_a_bound_lifts_it(seed):
    train, test = halves(blobs(170, seed), 150)
    sensors = scattered(train, 12, seed)
    readings = ff.sample(test, sensors).assign(**{"s0.u": 1.5})
    field = ff.fit(train, sensors).reconstruct(readings, trust="s0")
    assert ff.sample(field, sensors)["s0.u"].max() == pytest.approx(1.5, abs=5e-3)


def test_a_little_noise_lifts_a_bound_only_a_little(seed):
    train, test = halves(blobs(200, seed), 150)
    sensors = scattered(train, 12, seed)
    field = ff.fit(train, sensors).reconstruct(ff.sample(test, sensors, noise=0.001))
    assert field.u.min() > -0.05 and field.u.max() < 1.05


def test_sensors_between_the_points_are_met_too(seed):
    train, test = halves(turbulence(60, seed), 40)
    sensors = (
        scattered(train.isel(x=slice(-1), y=slice(-1)), 20, seed).eval("x = x + 0.3").eval("y = y + 0.6")
    )
    readings = ff.sample(test, sensors)
    field = ff.fit(train, sensors, without="local").reconstruct(readings)
    np.testing.assert_allclose(ff.sample(field, sensors), readings, atol=5e-3)


def test_the_band_holds_point_by_point_in_a_plume(seed):
    train, test = halves(plume(900, seed), 450)
    sensors = scattered(train, 12, seed)
    field = ff.fit(train, sensors, noise=0.003).reconstruct(ff.sample(test, sensors, noise=0.003), std=True)
    inside = (abs(field.u - test.u) <= 1.96 * field.u_std).mean("time").values[test.u.std("time") > 0.02]
    assert (inside < 0.85).mean() < 0.03


@pytest.mark.parametrize("noise", [0.02, 0.08, 0.4])
def test_unstated_noise_among_dense_sensors_stays_in_the_band(seed, noise):
    train, test = halves(turbulence(80, seed), 40)
    sensors = scattered(train, 70, seed)
    field = ff.fit(train, sensors).reconstruct(ff.sample(test, sensors, noise=noise), std=True)
    assert coverage(field, test) > 0.85
