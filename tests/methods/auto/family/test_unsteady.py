"""Runs in time that differ in a parameter."""

import numpy as np
import pandas as pd
import pytest
from flows import error, street

import fullfield as ff

SPEEDS, SENSORS = [1, 1.4, 1.9, 2.5, 3.2], pd.DataFrame({"x": [1.0, 2.2, 4.0]})
TRUTH = street(2.2, phase=1)


@pytest.fixture(scope="module")
def family():
    return ff.fit([street(speed).assign_coords(speed=speed) for speed in SPEEDS], SENSORS)


def test_a_scalar_of_each_run_is_estimated_within_one_per_cent(family):
    found = family.reconstruct(ff.sample(TRUTH, SENSORS), std=True)
    assert abs(found.speed / 2.2 - 1).max() < 0.01 and (abs(found.speed - 2.2) < 3 * found.speed_std).all()
    assert found.speed.dims == ("time",)
    np.testing.assert_allclose(family.validation.by_case["speed estimate"], SPEEDS, rtol=0.05)


def test_a_stream_narrows_it_down(family):
    readings, live = ff.sample(TRUTH, SENSORS), family.stream(std=True)
    rows = [live.update(row.to_numpy(), time) for time, row in readings.iterrows()]
    found = family.reconstruct(readings, std=True, causal=True)
    np.testing.assert_allclose([row["speed"] for row in rows], found.speed)
    assert found.speed_std[-1] < 0.2 * found.speed_std[0]
    assert (abs(found.speed - 2.2) < 3 * found.speed_std).mean() > 0.9


def test_a_known_parameter_is_used_and_is_no_stuck_sensor():
    model = ff.fit(list(map(street, SPEEDS)), SENSORS[:1], cases={"speed": SPEEDS}, known="speed", noise=0.3)
    readings = ff.sample(TRUTH, SENSORS[:1], noise=0.3)
    right, wrong = (model.reconstruct(readings.assign(speed=speed)) for speed in (2.2, 1.6))
    assert (right.set_aside == "").all() and error(right, TRUTH) < 0.7 * error(wrong, TRUTH)


def test_outside_the_range_it_says_so(family):
    readings = ff.sample(TRUTH, SENSORS)
    inside, outside = (family.reconstruct(readings.assign(speed=speed), std=True) for speed in (2.2, 6))
    assert outside.unfamiliar.all() and (outside.u_std > inside.u_std).all()


def test_with_no_sensors_it_gives_the_mean_flow_of_that_parameter():
    model = ff.fit(list(map(street, SPEEDS)), cases={"speed": SPEEDS})
    found = model.reconstruct(pd.DataFrame({"time": np.arange(9.0), "speed": 2.2}), std=True)
    np.testing.assert_allclose(found.u[4], TRUTH.u.mean("time"), atol=0.15)
    assert 0.6 < float((found.u_std[4] / TRUTH.u.std("time")).mean()) < 1.5


def test_it_suggests_a_run_in_the_widest_gap():
    speeds = [1, 1.1, 1.2, 1.3, 3]
    assert (
        1.5 < ff.fit(list(map(street, speeds)), SENSORS, cases={"speed": speeds}).suggest()["speed"][0] < 2.9
    )
