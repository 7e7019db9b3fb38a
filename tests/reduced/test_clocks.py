"""The search for an offset and a drift, on signals that are known at any time."""

import numpy as np
import pytest
from scipy import signal

from fullfield.reduced.clocks.maps import ClockMap
from fullfield.reduced.clocks.recording import Recording
from fullfield.reduced.clocks.synchronising import synchronise
from fullfield.sensors.record import Record

SLOW, FAST = np.arange(300) / 10, np.arange(-1000, 16_000) / 500  # the snapshots, and a logger's rows


def modes(times, hertz, seed=0):
    """Six random signals, each a sum of sinusoids around a frequency."""
    rng = np.random.default_rng(seed)
    rates, phases = 2 * np.pi * hertz * rng.uniform(0.3, 1.5, (6, 30)), rng.uniform(0, 2 * np.pi, (6, 30))
    return np.sin(times[:, None, None] * rates + phases).sum(2) / np.sqrt(15)


def recording(offset=0.0, drift=0.0, placed=False, rows=FAST, hertz=20, delay=0.0, times=SLOW, seed=0):
    """Three sensors, which see the flow a `delay` late. The logger's clock is off, and its rows are even."""
    mixing, rng = np.random.default_rng(9).normal(size=(6, 3)), np.random.default_rng(seed)
    true_times = (rows - offset) / (1 + drift)
    values = modes(true_times - delay, hertz, seed) @ mixing + 0.1 * rng.normal(size=(len(rows), 3))
    scores = modes(times, hertz, seed)
    expected = scores @ mixing if placed else np.full((len(times), 3), np.nan)
    return Recording(Record(rows, values), times, 0.1, scores, expected)


def found(*recordings):
    return synchronise(list(recordings))[0]


def worst_miss(clocks, offset, drift, times=SLOW):
    return abs(clocks.to_logger(times) - (times * (1 + drift) + offset)).max()


def test_a_map_is_undone_and_restated_exactly():
    clocks, times = ClockMap(5, 2, 1e-3), np.array([5.0, 1005.0])
    assert clocks.to_logger(times) == pytest.approx([7, 1008])
    assert clocks.to_snapshots(np.array([7.0, 1008.0])) == pytest.approx(times)
    assert clocks.about(-40).to_logger(times) == pytest.approx([7, 1008])


@pytest.mark.parametrize("placed", [False, True])
@pytest.mark.parametrize(("offset", "drift"), [(0.3513, 2e-4), (-9.2, -3e-3), (7200.4, 0), (0, 1e-3)])
def test_a_fast_logger_is_put_on_the_snapshots_clock(placed, offset, drift):
    (clocks,) = found(recording(offset, drift, placed, rows=FAST + 7200 * (offset > 7000)))
    assert worst_miss(clocks, offset, drift) < (3e-4 if placed else 2e-3)
    assert clocks.drift == pytest.approx(drift, abs=2e-5)
    assert (clocks.offset == 0, clocks.drift == 0) == (offset == 0, drift == 0)


@pytest.mark.parametrize("offset", [2.03, -3.05, -6.21])
def test_a_fraction_of_a_step_is_found_at_the_snapshots_rate(offset):
    (clocks,) = found(recording(offset, placed=True, rows=SLOW, hertz=1))
    assert worst_miss(clocks, offset, 0) < 0.004


def test_gaps_and_pauses_are_bridged():
    times, rows = (t + 200 * (t >= 14.95) for t in (SLOW, FAST))
    own = recording(0.4, 3e-4, rows=rows, times=times)
    own.record.values[np.random.default_rng(0).random(own.record.values.shape) < 0.2] = np.nan
    own.record.values[3000:5000] = np.nan
    assert worst_miss(found(own)[0], 0.4, 3e-4, times) < 3e-3


@pytest.mark.parametrize("placed", [False, True])
@pytest.mark.parametrize("delay", [0, 0.004, 0.06, -0.06])
def test_a_delay_of_either_sign_is_left_alone(delay, placed):
    (clocks,), late = synchronise([recording(delay=delay, placed=placed)])
    assert clocks.is_identity
    assert late == pytest.approx(delay if placed else 0, abs=3e-4)


@pytest.mark.parametrize("seed", range(2))
def test_glitches_and_a_spoilt_end_do_not_hide_an_offset(seed):
    own = recording(2.5, placed=True, rows=np.arange(500) / 10, hertz=1, seed=seed)
    own.record.values[[70, 200]] = 500
    own.record.values[330:] = 100 + 30 * own.record.values[330:]
    assert worst_miss(found(own)[0], 2.5, 0) < 0.004


@pytest.mark.parametrize(("offset", "corrected"), [(0.8, 0), (9, 9)])
def test_a_front_is_no_glitch(offset, corrected):
    def front(times):
        return np.tanh(2 * (times[:, None] - [14.5, 22, 27]))

    read = front(SLOW) + 0.01 * np.random.default_rng(0).normal(size=(len(SLOW), 3))
    (clocks,) = found(Recording(Record(SLOW + offset, read), SLOW, 0.1, front(SLOW), front(SLOW)))
    assert worst_miss(clocks, corrected, 0) < 0.02


def test_a_drift_is_corrected_and_the_delay_kept():
    (clocks,) = found(recording(drift=5e-4, delay=0.04))
    assert worst_miss(clocks, 0, 5e-4) < 5e-4


def test_a_sluggish_sensor_with_a_position_is_left_alone():
    own = recording(placed=True, rows=SLOW, hertz=1)
    own.record.values[:] = signal.lfilter([0.4], [1, -0.6], own.record.values, axis=0)
    assert found(own)[0].is_identity


@pytest.mark.parametrize("memory", [0, 0.9, 1])
@pytest.mark.parametrize("hertz", [0.05, 1])
def test_unrelated_readings_are_left_alone(memory, hertz):
    for seed in range(2):
        own = recording(placed=True, rows=SLOW, hertz=hertz, seed=seed)
        noise = np.random.default_rng(seed).normal(size=own.record.values.shape)
        own.record.values[:] = signal.lfilter([1], [1, -memory], noise, axis=0)
        assert found(own)[0].is_identity


def wave(phases):
    angles = phases[:, None] + np.arange(3)
    return np.sin(angles) + 0.5 * np.sin(3 * angles)


def waves(read, true, placed=True):
    """A recording of a periodic flow, from the phases that are read and the true ones."""
    expected = wave(true) if placed else np.full((len(SLOW), 3), np.nan)
    return Recording(Record(SLOW, wave(read)), SLOW, 0.1, wave(true), expected)


@pytest.mark.parametrize("placed", [False, True])
@pytest.mark.parametrize(("offset", "rate"), [(0, 2.65), (6.7, 2.65), (-3.7, 0.8)])
def test_a_periodic_flow_gets_no_offset(offset, rate, placed):
    assert found(waves(rate * (SLOW - offset), rate * SLOW, placed))[0].is_identity


def test_a_misplaced_probe_in_a_flow_that_speeds_up_is_no_drift():
    phases = 2 * SLOW * (1 + SLOW / 120)
    assert found(waves(phases + 0.5, phases))[0].is_identity


def test_a_misplaced_probe_in_runs_at_other_speeds_is_no_offset():
    maps = found(*(waves(rate * SLOW + 0.4, rate * SLOW) for rate in (1, 2, 4)))
    assert all(own.is_identity for own in maps)


@pytest.mark.parametrize("offsets", [(0, 0, 0), (1.5, 0, 0.02)])
def test_each_run_gets_its_own_offset_and_all_keep_one_delay(offsets):
    rows, times = FAST[:9000], SLOW[:150]
    runs = (recording(own, rows=rows, times=times, delay=0.03, seed=i) for i, own in enumerate(offsets))
    maps = found(*runs)
    assert [own.offset for own in maps] == pytest.approx(offsets, abs=1e-3)
    assert [own.is_identity for own in maps] == [own == 0 for own in offsets]
