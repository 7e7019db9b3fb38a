"""The dynamics' algebra, the filter and the smoother against one joint Gaussian of the whole record."""

import numpy as np
import pytest

from fullfield.numerics import kalman
from fullfield.numerics.dynamics import Dynamics

SIZE, LENGTH = 3, 14


@pytest.fixture
def dynamics():
    rng = np.random.default_rng(0)
    root = rng.normal(size=(SIZE, SIZE + 2))
    return Dynamics(0.4 * rng.normal(size=(SIZE, SIZE)), rng.normal(size=SIZE), root @ root.T / SIZE)


def joint_law(dynamics):
    """Of all the states, stacked, from a first one of N(0, I)."""
    unroll = np.linalg.inv(np.eye(SIZE * LENGTH) - np.kron(np.eye(LENGTH, k=-1), dynamics.transition))
    shocks = np.kron(np.eye(LENGTH), dynamics.noise)
    shocks[:SIZE, :SIZE] = np.eye(SIZE)
    return unroll @ np.r_[np.zeros(SIZE), np.tile(dynamics.offset, LENGTH - 1)], unroll @ shocks @ unroll.T


def test_the_smoother_equals_conditioning_on_the_whole_record(dynamics, monkeypatch):
    monkeypatch.setattr(kalman, "SETTLED", 1e-12)
    rng, times = np.random.default_rng(1), [0, 1, 2, 3, 7, 8, 10, 11, 12, 13]
    observer = kalman.Observer(rng.normal(size=(2, SIZE)), np.array([0.2, 0.5]))
    values, used = rng.normal(size=(len(times), 2)), rng.random((len(times), 2)) < 0.8
    tracker = kalman.Filter(dynamics, 0.5)
    rows = zip(times, values, used, strict=True)
    steps = [tracker.accept(tracker.propose(t / 2, observer, v, u)) for t, v, u in rows]

    mean, joint = joint_law(dynamics)
    seen = np.kron(np.eye(LENGTH)[times], observer.operator)[used.ravel()]
    errors = np.diag(np.tile(observer.noise, len(times))[used.ravel()])
    gain = joint @ seen.T @ np.linalg.inv(seen @ joint @ seen.T + errors)
    mean, joint = mean + gain @ (values[used] - seen @ mean), joint - gain @ seen @ joint
    for t, (state, covariance, _) in zip(times, kalman.smooth(steps, tracker.cache), strict=True):
        own = slice(t * SIZE, (t + 1) * SIZE)
        np.testing.assert_allclose(state, mean[own], atol=1e-9)
        np.testing.assert_allclose(covariance, joint[own, own], atol=1e-9)


@pytest.mark.parametrize("target", [0, 5, LENGTH - 1])
def test_a_window_has_the_joint_law(dynamics, target):
    operator = np.random.default_rng(2).normal(size=(2, SIZE))
    window, (mean, joint) = dynamics.window(operator, LENGTH, target), joint_law(dynamics)
    seen = np.concatenate([np.kron(np.eye(LENGTH), channel) for channel in operator])
    own = slice(target * SIZE, (target + 1) * SIZE)
    np.testing.assert_allclose(window.mean, seen @ mean, atol=1e-9)
    np.testing.assert_allclose(window.covariance, seen @ joint @ seen.T, atol=1e-9)
    np.testing.assert_allclose(window.cross, (seen @ joint)[:, own], atol=1e-9)
    np.testing.assert_allclose(window.state_mean, mean[own], atol=1e-9)


def test_the_spectrum_of_red_noise_is_the_textbook_one():
    bands, correlation = 200, 0.6
    frequencies = np.pi * (np.arange(bands) + 0.5) / bands
    expected = (1 - correlation**2) / abs(1 - correlation * np.exp(1j * frequencies)) ** 2
    found = Dynamics.autoregressive(1, correlation).spectrum(bands)[:, 0, 0].real
    np.testing.assert_allclose(found, expected, rtol=0.02)


def test_growing_modes_are_damped_and_the_rest_kept():
    stable = Dynamics(np.diag([1.2, 0.5]), np.zeros(2), 0.1 * np.eye(2)).stable()
    assert 0.9 < stable.transition[0, 0] < 1 and stable.transition[1, 1] == 0.5
