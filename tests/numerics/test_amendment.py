"""The amended filter against the exact one, and the jitter of clocks whose jitter is known."""

import numpy as np
import pytest

from fullfield.numerics import amendment, gaussian, kalman
from fullfield.numerics.dynamics import Dynamics
from fullfield.numerics.jitter import DRIFT, Jitter

SIZE, CHANNELS, ROWS = kalman.AMENDED_FROM, 12, 300


@pytest.mark.parametrize("channels", [4, 9])
def test_an_amendment_equals_conditioning_anew(channels):
    rng = np.random.default_rng(0)
    operator, root, wider = rng.normal(size=(channels, 6)), rng.normal(size=(6, 6)), rng.normal(size=(6, 2))
    noise, present = rng.uniform(0.1, 1, channels), np.arange(channels) % 3 > 0
    values = rng.normal(size=present.sum())
    update = gaussian.condition(root @ root.T, operator, noise)
    amended = amendment.Amendment.of(update, operator, present, wider)

    prior, seen = root @ root.T + wider @ wider.T, operator[present]
    precision = np.linalg.inv(seen @ prior @ seen.T + np.diag(noise[present]))
    gain = prior @ seen.T @ precision
    np.testing.assert_allclose(amended.mean(values), gain @ values)
    np.testing.assert_allclose(amended.solve(values), precision @ values)
    np.testing.assert_allclose(amended.precision, precision.diagonal())
    np.testing.assert_allclose(
        update.covariance + amended.excess @ amended.excess.T, prior - gain @ seen @ prior
    )


@pytest.fixture(scope="module")
def plant():
    """Its dynamics and observer, with a run of states and readings."""
    rng = np.random.default_rng(1)
    decay = np.linspace(0.98, 0.6, SIZE)
    turn = np.linalg.qr(np.eye(SIZE) + 0.03 * rng.normal(size=(SIZE, SIZE)))[0]
    turn *= np.sign(turn.diagonal())  # a small one
    dynamics = Dynamics(decay[:, None] * turn, np.zeros(SIZE), np.diag(1 - decay**2))
    operator = rng.normal(size=(CHANNELS, SIZE)) / np.arange(1, SIZE + 1)
    states = [rng.normal(size=SIZE)]
    for shock in rng.normal(size=(ROWS - 1, SIZE)):
        states.append(dynamics.transition @ states[-1] + np.sqrt(1 - decay**2) * shock)
    values = states @ operator.T + 0.1 * rng.normal(size=(ROWS, CHANNELS))
    return dynamics, kalman.Observer(operator, np.full(CHANNELS, 0.01)), np.array(states), values


def filtered(plant, times, used, exact):
    dynamics, observer, _, values = plant
    tracker = kalman.Filter(dynamics, 1.0, exact=exact)
    rows = zip(times, values, used, strict=False)
    steps = [tracker.accept(tracker.propose(time, observer, row, own)) for time, row, own in rows]
    return steps, list(kalman.smooth(steps, tracker.cache))


def variance(estimate, operator):
    excess = 0 if estimate.excess is None else np.square(operator @ estimate.excess).sum(1)
    return np.vecdot(operator @ estimate.covariance, operator) + excess


def test_with_nothing_forgotten_the_amended_filter_is_exact(plant, monkeypatch):
    monkeypatch.setattr(amendment, "FADED", 0)
    monkeypatch.setattr(kalman, "SETTLED", 0)
    times, used = [*range(12), *range(14, 26)], np.random.default_rng(2).random((24, CHANNELS)) > 0.08
    used[5:15, 3] = False
    (steps, smoothed), (exact, exactly_smoothed) = (filtered(plant, times, used, e) for e in (False, True))
    assert steps[-1].carried
    for step, truth in zip(steps, exact, strict=True):
        np.testing.assert_allclose(step.state, truth.state, atol=1e-8)
        np.testing.assert_allclose(*(variance(s.estimate, np.eye(SIZE)) for s in (step, truth)), atol=1e-8)
    np.testing.assert_allclose([s.mean for s in smoothed], [s.mean for s in exactly_smoothed], atol=1e-8)


def test_a_rough_log_shares_covariances_and_stays_honest(plant):
    rng, (_, observer, states, _) = np.random.default_rng(3), plant
    used = rng.random((ROWS, CHANNELS)) > 0.05
    steps, smoothed = filtered(plant, np.arange(ROWS) + rng.uniform(-0.1, 0.1, ROWS), used, exact=False)
    exact, exactly_smoothed = filtered(plant, np.arange(ROWS), used, exact=True)
    assert len({step.stage for step in steps}) < ROWS / 5
    causal, exactly_causal = ([step.estimate for step in own] for own in (steps, exact))
    for found, best in [(causal, exactly_causal), (smoothed, exactly_smoothed)]:
        misses, least = (([e.mean for e in own] - states) @ observer.operator.T for own in (found, best))
        assert np.linalg.norm(misses) < 1.05 * np.linalg.norm(least)
        inside = abs(misses) < 1.96 * np.sqrt([variance(e, observer.operator) for e in found])
        assert 0.94 < inside.mean() < 0.98 and inside[~used].mean() > 0.9


def jitter_of(times):
    jitter = Jitter()
    for interval in np.diff(times).tolist():
        jitter.update(interval)
    return jitter.level


def test_jitter_is_measured_and_nothing_else_passes_for_it():
    rng, rows = np.random.default_rng(4), np.arange(300.0)
    assert 1 / DRIFT < jitter_of(np.cumsum(rng.normal(1, 0.05, 300))) / 0.05 < DRIFT
    assert jitter_of(0.37 * rows) == 0
    assert jitter_of(0.37 * rows[rng.random(300) > 0.3]) == 0
    assert jitter_of(rows + 0.3 * (rows == 290)) == 0


@pytest.mark.parametrize(("rate", "shared"), [(0.4, False), (1.3, False), (1.5, False), (2, True)])
def test_jitter_is_scatter_about_a_whole_number_of_steps(rate, shared):
    times = rate * np.arange(300) + 0.05 * np.random.default_rng(5).normal(size=300)
    assert (jitter_of(times) > 0) == shared


def test_a_flow_whose_sensors_see_mostly_waves_shares_no_slip(plant):
    """Most states are random, but the channels read the few that are not."""
    dynamics, observer, states, values = plant
    transition, noise = dynamics.transition.copy(), dynamics.noise.copy()
    transition[:8] = noise[:8] = 0
    transition[:8, :8] = np.kron(np.eye(4), [[0.6, -0.8], [0.8, 0.6]])
    waves = Dynamics(transition, dynamics.offset, noise), observer, states, values
    rng = np.random.default_rng(6)
    times, used = np.arange(60) + rng.uniform(-0.1, 0.1, 60), np.ones((60, CHANNELS), bool)
    found, exact = ([step.state for step in filtered(waves, times, used, e)[0]] for e in (False, True))
    np.testing.assert_allclose(found, exact, atol=1e-8)
