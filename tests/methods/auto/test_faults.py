"""Missing, faulty and unfamiliar readings, in batches and in streams."""

import numpy as np
import pytest
from flows import X, coverage, error, sensors_at, turbulence, wake

import fullfield as ff


def named(field):
    return {name for row in field.set_aside.values for name in row.split(", ") if name}


def test_missing_values_in_any_pattern_need_no_refit(model, readings, later):
    holes = readings.mask(np.random.default_rng(0).random(readings.shape) < 0.5)
    holes.iloc[20:25] = np.nan
    assert error(model.reconstruct(holes), later) < 1e-2


def test_an_absent_channel_is_named_and_widens_the_bars(eddies, caplog):
    model, truth, readings = eddies
    whole, less = (
        model.reconstruct(r, std=True) for r in (readings, readings.drop(columns=["s4.u", "s5.u"]))
    )
    assert "s4.u" in caplog.text
    assert less.u_std.mean() > 1.03 * whole.u_std.mean()
    assert 0.92 < coverage(less, truth) < 0.99


FAULTS = {
    "offset": lambda x: x + (np.arange(len(x)) >= 20),
    "spikes": lambda x: x + 3 * (np.arange(len(x)) % 9 == 8),
    "drift": lambda x: x + np.linspace(0, 0.3, len(x)),
    "stuck": lambda x: np.where(np.arange(len(x)) < 20, x, x[20]),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("noise", [None, "5%"])
def test_a_faulty_channel_is_named_and_set_aside(model, later, lattice, fault, noise, caplog):
    readings = ff.sample(later, lattice, noise=noise)
    readings["s9.v"] = FAULTS[fault](readings["s9.v"].to_numpy())
    field = model.reconstruct(readings)
    assert named(field) == {"s9.v"} and "s9.v" in caplog.text
    assert error(field, later) < 0.6


def test_trust_keeps_a_channel(model, readings):
    spiked = readings.assign(**{"s9.v": FAULTS["spikes"](readings["s9.v"].to_numpy())})
    assert "s9.v" not in named(model.reconstruct(spiked, trust="s9"))
    assert not named(model.reconstruct(spiked, trust="all"))
    with pytest.raises(ff.FullfieldError, match="no such sensor"):
        model.reconstruct(spiked, trust="s99")


def test_a_stuck_channel_is_found_in_turbulence_but_coarse_steps_are_not_stuck(eddies):
    model, _, readings = eddies
    assert named(model.reconstruct(readings.assign(**{"s3.u": 0.1}))) == {"s3.u"}
    assert not named(model.reconstruct(readings.round(0)))


def test_a_sensor_wired_backwards_is_found_in_turbulence():
    data = turbulence(500, shape=(16, 8))
    sensors = ff.Sensors.every(data, "x=2,y=4")
    readings = ff.sample(data.isel(time=slice(300, None)), sensors)
    readings["s5.u"] *= -1
    field = ff.fit(data.isel(time=slice(300)), sensors).reconstruct(readings)
    assert (field.set_aside == "s5.u").mean() > 0.8


def test_a_loggers_code_for_no_value_is_set_aside_and_a_frozen_logger_reported(eddies):
    model, truth, readings = eddies
    coded, frozen = readings.copy(), readings.copy()
    coded.iloc[50], frozen.iloc[200:] = -9999, readings.iloc[200]
    assert error(model.reconstruct(coded), truth) < 1.02 * error(model.reconstruct(readings), truth)
    assert model.reconstruct(frozen).unfamiliar[210:].all()


def test_a_new_free_stream_is_unfamiliar_and_is_followed(eddies):
    model, truth, readings = eddies
    field = model.reconstruct(readings + 5)
    assert field.unfamiliar[3:].all() and (field.set_aside != "").mean() < 0.1
    assert abs(float(field.u.mean() - truth.u.mean()) - 5) < 1


def test_healthy_records_raise_no_alarm(eddies, model, readings):
    for field in (eddies[0].reconstruct(eddies[2]), model.reconstruct(readings)):
        assert not named(field) and not field.unfamiliar.any()


@pytest.mark.parametrize("width", [1.0, 2.0, 100.0])
@pytest.mark.parametrize("duration", [0.1, 1.5])
def test_a_gust_that_several_sensors_see_is_no_fault(model, later, lattice, width, duration):
    gust = np.exp(-(((later.time - 38) / duration) ** 2)) * np.exp(
        -((later.x - 3) ** 2 + later.y**2) / width**2
    )
    truth = later.assign(u=later.u + gust)
    field = model.reconstruct(ff.sample(truth, lattice))
    assert not named(field)
    assert abs(field.u - truth.u).sel(time=38, method="nearest").mean() < 0.6 * gust.max("time").mean()


def test_unfamiliar_conditions_shift_to_interpolation_and_say_so(model, later, lattice, readings, caplog):
    truth = later.assign(u=later.u + 0.5 * np.sin(later.x / 2 + later.time / 3))
    field = model.reconstruct(ff.sample(truth, lattice), std=True)
    assert field.unfamiliar[5:].all() and "unlike the training" in caplog.text
    assert error(field, truth, ["u"]) < 30
    assert coverage(field, truth) > 0.85
    assert not named(field)


def test_the_same_structures_at_another_speed_are_followed(model, lattice):
    truth = wake(30 + np.arange(80) * 0.2, speed=1.3)
    assert error(model.reconstruct(ff.sample(truth, lattice)), truth) < 1


def troubled(readings):
    rng = np.random.default_rng(1)
    readings = readings.iloc[:60] + 0.05 * rng.normal(size=(60, readings.shape[1]))
    readings.iloc[30:, 2] += 15
    return readings.mask(rng.random(readings.shape) < 0.1).drop(readings.index[[10, 11, 40]])


@pytest.fixture(params=["dynamics", "local", "window"])
def case(request, eddies):
    if request.param == "dynamics":
        return eddies[0], troubled(eddies[2])
    data = turbulence(75, memory=0) if request.param == "local" else turbulence(500, shape=(12, 4)) ** 2
    sensors = ff.Sensors.every(data, 3)
    model = ff.fit(
        data.isel(time=slice(60, None)),
        sensors,
        without="dynamics,local" if request.param == "window" else None,
    )
    assert request.param in model.validation.experts
    return model, troubled(ff.sample(data, sensors))


def test_no_causal_output_depends_on_a_later_reading(case):
    model, readings = case
    changed = readings.copy()
    changed.iloc[25:] = 3 * changed.iloc[25:] + 1
    one, other = (
        model.reconstruct(r, causal=True, std=True).isel(time=slice(25)) for r in (readings, changed)
    )
    np.testing.assert_allclose(one.to_dataarray(), other.to_dataarray(), atol=1e-6)


def test_the_stream_equals_the_causal_batch(case):
    model, readings = case
    batch, live = model.reconstruct(readings, causal=True, std=True), model.stream(std=True)
    for index, (time, row) in enumerate(readings.iterrows()):
        latest = live.update(row.to_dict() if index % 2 else row.to_numpy(), time)
        np.testing.assert_allclose(latest["u"], batch.u[index], atol=1e-4)
        np.testing.assert_allclose(latest["u_std"], batch.u_std[index], rtol=1e-4)
        assert ", ".join(latest["set_aside"]) == batch.set_aside[index]


def test_a_stream_steps_on_by_itself_and_refuses_to_go_back(train, later):
    sensors = sensors_at((2.1, 0.45), (4, -0.3))
    live = ff.fit(train, sensors).stream(at=[[X[7], 0.0]])
    values = [live.update(row)["v"][0] for row in ff.sample(later, sensors).to_numpy()]
    np.testing.assert_allclose(values[20:], later.v.sel(x=X[7], y=0, method="nearest")[20:], atol=1e-4)
    with pytest.raises(ff.FullfieldError, match="must increase"):
        live.update(np.zeros(4), time=1.0)
