"""Surrogate series and censored errors, against their closed forms."""

import numpy as np
import pytest
from scipy import signal

from fullfield.numerics.bounds import censored
from fullfield.numerics.surrogate import Surrogate


def autoregressive(memory, count, columns=1, seed=0):
    noise = np.random.default_rng(seed).normal(size=(count, columns))
    return signal.lfilter([1], [1, -memory], noise, axis=0)


def of(series, step=0.5):
    return Surrogate.of(np.linalg.qr(series)[0], step)


def test_it_has_the_covariances_of_its_example_at_each_lag():
    series = autoregressive(0.7, 2003)[:, 0]
    surrogate = of(np.c_[series[3:], series[:-3]])
    example, drawn = surrogate.example, surrogate.at(0.5 * np.arange(40_000), [0])
    assert abs(example[:-3].T @ example[3:]).max() > 0.8  # one column foretells the other
    np.testing.assert_allclose(drawn.T @ drawn / len(drawn), np.eye(2), atol=0.05)
    for lag in (1, 3):
        found = drawn[:-lag].T @ drawn[lag:] / len(drawn)
        np.testing.assert_allclose(found, example[:-lag].T @ example[lag:], atol=0.05)


def test_any_stretch_is_the_same_by_itself_and_seeds_differ():
    surrogate, times = of(autoregressive(0.7, 200, 3)), 0.5 * np.arange(9000)
    whole = surrogate.at(times, [1])
    np.testing.assert_allclose(surrogate.at(times[4000:4300:7], [1]), whole[4000:4300:7], atol=1e-5)
    assert abs(np.corrcoef(whole[:, 0], surrogate.at(times, [2])[:, 0])[0, 1]) < 0.1


def test_its_variance_holds_between_its_steps():
    drawn = of(autoregressive(0.0, 300)).at(0.25 + 0.5 * np.arange(20_000), [0])
    assert drawn.var() == pytest.approx(1, abs=0.06)


def test_cases_are_independent_however_smooth_the_example():
    drawn = of(autoregressive(0.99, 100)).at(np.arange(1000), [0], independent=True)[:, 0]
    assert abs(np.corrcoef(drawn[1:], drawn[:-1])[0, 1]) < 0.1 and drawn.var() == pytest.approx(1, abs=0.15)


def test_an_example_that_shows_no_evolution_takes_that_of_faster_readings():
    readings = autoregressive(0.8, 20_000, 2)
    drawn = (
        of(autoregressive(0.0, 100), step=1).paced_by(readings, 0.01).at(0.01 * np.arange(20_000), [0])[:, 0]
    )
    assert drawn.var() == pytest.approx(1, abs=0.1)
    assert np.corrcoef(drawn[2:], drawn[:-2])[0, 1] == pytest.approx(0.8**2, abs=0.05)
    resolved = of(autoregressive(0.9, 100), step=1)
    assert resolved.paced_by(readings, 0.01) is resolved


@pytest.mark.parametrize("mean", [0.03, 0.1, 0.3, 2.0])
@pytest.mark.parametrize("side", [1, -1])
def test_censored_errors_keep_the_mean_the_std_and_the_bound(mean, side):
    errors, bounds = 0.2 * np.random.default_rng(0).normal(size=400_000), sorted([0, side * np.inf])
    values = mean + side * censored(np.array(side * mean), errors, np.array(0.2), *map(np.array, bounds))
    assert values.min() > -1e-12
    assert (values.mean(), values.std()) == pytest.approx((mean, 0.2), rel=0.03)
