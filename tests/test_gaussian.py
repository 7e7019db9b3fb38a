"""Conditioning and smoothing against dense textbook formulas."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fullfield import gaussian
from fullfield.methods.auto import kalman
from fullfield.methods.auto.dynamics import Dynamics


def covariance(rng, size):
    root = rng.normal(size=(size, size + 2))
    return root @ root.T / size


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(1, 60), st.integers(0, 130), st.integers(0, 99))
def test_conditioning_equals_the_dense_formulas(size, count, seed):
    rng = np.random.default_rng(seed)
    prior, operator, noise = covariance(rng, size), rng.normal(size=(count, size)), rng.uniform(0.1, 1, count)
    precision = np.linalg.inv(operator @ prior @ operator.T + np.diag(noise))
    gain, update = prior @ operator.T @ precision, gaussian.condition(prior, operator, noise)
    np.testing.assert_allclose(update.gain, gain, atol=1e-8)
    np.testing.assert_allclose(update.covariance, prior - gain @ operator @ prior, atol=1e-8)
    np.testing.assert_allclose(update.solve(np.eye(count)), precision, atol=1e-8)
    np.testing.assert_allclose(update.precision, precision.diagonal(), atol=1e-8)


@pytest.mark.parametrize("count", [5, 9])
def test_nearly_exact_observations_recover_the_state(count):
    rng = np.random.default_rng(0)
    operator, state = rng.normal(size=(count, 5)) * 10.0 ** -np.arange(5), rng.normal(size=5)
    update = gaussian.condition(np.eye(5), operator, np.full(count, 1e-16))
    np.testing.assert_allclose(update.gain @ operator @ state, state, atol=1e-3)
    assert (np.linalg.eigvalsh(update.covariance) > -1e-18).all()


def test_completion_is_the_conditional_mean():
    rng = np.random.default_rng(0)
    full = covariance(rng, 7)
    values = np.where(rng.random((30, 7)) < 0.4, np.nan, rng.normal(size=(30, 7)))
    for row, filled in zip(values, gaussian.complete(np.linalg.inv(full), values), strict=True):
        seen = np.isfinite(row)
        np.testing.assert_allclose(
            filled, full[:, seen] @ np.linalg.solve(full[seen][:, seen], row[seen]), atol=1e-9
        )


def test_the_smoother_equals_conditioning_on_the_whole_record(monkeypatch):
    monkeypatch.setattr(kalman, "SETTLED", 1e-12)
    rng, size, length = np.random.default_rng(0), 3, 14
    move, offset, noise = 0.4 * rng.normal(size=(size, size)), rng.normal(size=size), covariance(rng, size)
    sight, times = (
        kalman.Sight(rng.normal(size=(2, size)), np.array([0.2, 0.5])),
        [0, 1, 2, 3, 7, 8, 10, 11, 12, 13],
    )
    values, used = rng.normal(size=(len(times), 2)), rng.random((len(times), 2)) < 0.8
    tracker = kalman.Filter(Dynamics(move, offset, noise), 0.5)
    steps = [
        tracker.accept(tracker.trial(t / 2, sight, v, u)) for t, v, u in zip(times, values, used, strict=True)
    ]

    unroll = np.linalg.inv(np.eye(size * length) - np.kron(np.eye(length, k=-1), move))
    shocks = np.kron(np.eye(length), noise)
    shocks[:size, :size] = np.eye(size)
    mean, joint = unroll @ np.r_[np.zeros(size), np.tile(offset, length - 1)], unroll @ shocks @ unroll.T
    seen = np.kron(np.eye(length)[times], sight.operator)[used.ravel()]
    errors = np.diag(np.tile(sight.noise, len(times))[used.ravel()])
    gain = joint @ seen.T @ np.linalg.inv(seen @ joint @ seen.T + errors)
    mean, joint = mean + gain @ (values[used] - seen @ mean), joint - gain @ seen @ joint
    for t, (state, doubt) in zip(times, tracker.smooth(steps), strict=True):
        own = slice(t * size, (t + 1) * size)
        np.testing.assert_allclose(state, mean[own], atol=1e-9)
        np.testing.assert_allclose(doubt, joint[own, own], atol=1e-9)


def test_growing_modes_are_damped_and_the_rest_kept():
    stable = Dynamics(np.diag([1.2, 0.5]), np.zeros(2), 0.1 * np.eye(2)).stable()
    assert 0.9 < stable.transition[0, 0] < 1 and stable.transition[1, 1] == 0.5
