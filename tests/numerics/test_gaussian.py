"""Conditioning against dense textbook formulas."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.stats import multivariate_normal

from fullfield.numerics import gaussian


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


@pytest.mark.parametrize("count", [3, 12])
def test_the_deviance_is_that_of_the_joint_gaussian(count):
    rng = np.random.default_rng(count)
    prior, operator, noise = covariance(rng, 5), rng.normal(size=(count, 5)), rng.uniform(0.1, 1, count)
    values, joint = rng.normal(size=count), operator @ prior @ operator.T + np.diag(noise)
    expected = -2 * multivariate_normal(cov=joint).logpdf(values) - count * np.log(2 * np.pi)
    assert gaussian.condition(prior, operator, noise).deviance(values) == pytest.approx(expected)


def test_correlated_noise_equals_the_dense_formulas():
    rng = np.random.default_rng(0)
    prior, operator, noise = covariance(rng, 4), rng.normal(size=(9, 4)), covariance(rng, 9)
    whitening = sparse.csr_array(gaussian.whitening(noise))
    update = gaussian.condition_correlated(prior, operator, whitening, np.linalg.slogdet(noise)[1])
    joint, values = operator @ prior @ operator.T + noise, rng.normal(size=9)
    precision = np.linalg.inv(joint)
    np.testing.assert_allclose(update.gain, prior @ operator.T @ precision, atol=1e-9)
    np.testing.assert_allclose(update.precision, precision.diagonal(), atol=1e-9)
    assert update.deviance(values) == pytest.approx(values @ precision @ values + np.linalg.slogdet(joint)[1])


def test_the_variances_that_gaps_add_are_the_conditional_ones():
    rng = np.random.default_rng(0)
    full, gain, missing = covariance(rng, 6), rng.normal(size=(6, 2)), np.array([[0, 1, 0, 0, 1, 0]], bool)
    lost, seen = missing[0], ~missing[0]
    left = full[lost][:, lost] - full[lost][:, seen] @ np.linalg.solve(
        full[seen][:, seen], full[seen][:, lost]
    )
    precision, values = np.linalg.inv(full), np.where(missing, np.nan, rng.normal(size=6))
    np.testing.assert_allclose(gaussian.completion_variance(precision, missing)[missing], left.diagonal())
    added = (gain[lost].T @ left @ gain[lost]).diagonal()
    np.testing.assert_allclose(gaussian.lost_variance(precision, missing, gain)[0], added)
    duals = np.linalg.solve(full[seen][:, seen], values[0, seen])
    np.testing.assert_allclose(gaussian.solve_present(full, values)[0, seen], duals)
