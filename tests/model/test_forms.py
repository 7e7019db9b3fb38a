"""The result does not depend on the form of the readings, the origin of time or the units."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from flows import error, halves, scattered, turbulence

import fullfield as ff


@pytest.fixture(scope="module", params=range(2))
def case(request):
    train, test = halves(10 * turbulence(140, request.param), 90)
    sensors = scattered(train, 12, request.param)
    readings = ff.sample(test, sensors)
    readings.iloc[30:, 4] += 200
    readings.iloc[7, 1] = np.nan
    return ff.fit(train, sensors), sensors, readings


def in_long_form(readings, sensors):
    table = readings.rename(columns=lambda c: c.removesuffix(".u")).melt(ignore_index=False, var_name="name")
    return table.reset_index().merge(sensors, on="name").assign(variable="u")


@pytest.mark.parametrize("dropped", [[], ["name"], ["x", "y"]])
def test_long_form_equals_wide_form(case, dropped):
    model, sensors, readings = case
    long = in_long_form(readings, sensors).drop(columns=dropped).sample(frac=1, random_state=0)
    xr.testing.assert_identical(model.reconstruct(long, std=True), model.reconstruct(readings, std=True))


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_column_of_slight_noise_keeps_the_checks_for_faults(case, noise):
    model, sensors, readings = case
    wide = model.reconstruct(readings)
    long = model.reconstruct(in_long_form(readings, sensors).assign(noise=noise))
    assert (wide.set_aside == "s4.u").any()
    xr.testing.assert_allclose(long, wide)


def test_moving_sensors_add_to_the_models_own(eddies):
    model, truth, readings = eddies
    truth, rng = truth.isel(time=slice(40)), np.random.default_rng(0)
    extra = truth.u.to_dataframe("value").reset_index().assign(variable="u")
    extra = extra[((extra.x % 6 == 0) & (extra.y % 4 == 0)) | (rng.random(len(extra)) < 0.03)]
    assert error(model.reconstruct(extra), truth) < 0.8 * error(model.reconstruct(readings.iloc[:40]), truth)


@pytest.mark.parametrize("code", [-999, 9999, -32768, 1e35])
def test_a_loggers_code_is_a_gap_in_a_batch_and_in_a_stream(case, code):
    model, _, readings = case
    coded, blank, live = readings.copy(), readings.copy(), model.stream()
    coded.iloc[20], blank.iloc[20] = code, np.nan
    expected = model.reconstruct(blank, causal=True).u
    np.testing.assert_allclose(model.reconstruct(coded, causal=True).u, expected, atol=1e-6)
    np.testing.assert_allclose(
        [live.update(row, time)["u"] for time, row in coded.iterrows()], expected, atol=1e-3
    )


@pytest.mark.parametrize("jitter", [0, 0.15])
@pytest.mark.parametrize("causal", [False, True])
def test_the_origin_of_time_does_not_matter(case, jitter, causal):
    model, _, readings = case
    times = readings.index + np.random.default_rng(0).uniform(-jitter, jitter, len(readings))
    near, far = (model.reconstruct(readings.set_axis(times + origin), causal=causal) for origin in (0, 1.7e9))
    np.testing.assert_allclose(near.u, far.u, atol=1e-3)


@pytest.mark.parametrize(("gain", "offset", "length", "duration"), [(1e-6, 0, 1, 1), (1e3, 2e5, 1e-3, 1e-4)])
def test_the_units_do_not_matter(gain, offset, length, duration):
    def rebuilt(gain, offset, length, duration):
        data = gain * turbulence(110) + offset
        data = data.assign_coords(x=data.x * length, y=data.y * length, time=data.time * duration)
        (train, test), sensors = halves(data, 70), scattered(data, 12)
        readings = ff.sample(test, sensors)
        readings.iloc[25:] += 10 * gain
        field = ff.fit(train, sensors).reconstruct(readings, std=True)
        return (field.u.values - offset) / gain, field.u_std.values / gain

    np.testing.assert_allclose(rebuilt(gain, offset, length, duration), rebuilt(1, 0, 1, 1), atol=0.02)


def test_a_component_that_is_tiny_beside_the_others_is_no_worse_than_its_mean():
    train, test = halves(turbulence(200).assign(w=5e-8 * turbulence(200, seed=1).u), 120)
    sensors = scattered(train, 12)
    field = ff.fit(train, sensors).reconstruct(ff.sample(test, sensors))
    assert ((field.w - test.w) ** 2).mean() <= ((train.w.mean("time") - test.w) ** 2).mean()


def test_sensors_with_no_position_can_come_in_long_form(train, later):
    def taps(field):
        return pd.DataFrame({f"tap{i}": field.u[:, 5 + 7 * i, 8].to_series() for i in range(2)})

    model = ff.fit(train, pd.DataFrame({"name": ["tap0", "tap1"]}), readings=taps(train))
    long = taps(later).melt(ignore_index=False, var_name="name").assign(variable="p").reset_index()
    xr.testing.assert_identical(model.reconstruct(long), model.reconstruct(taps(later)))
