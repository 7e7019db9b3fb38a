"""Distances and covariances against SciPy and dense formulas."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import gamma, kv

from fullfield.numerics import kernels, vecchia

RNG = np.random.default_rng(0)
LEFT, RIGHT = RNG.normal(size=(11, 3)), RNG.normal(size=(7, 3))


def test_distances_and_neighbours_match_scipy():
    expected = cdist(LEFT, RIGHT)
    np.testing.assert_allclose(kernels.distances(LEFT, RIGHT), expected)
    np.testing.assert_allclose(kernels.squared_distances(LEFT, RIGHT), expected**2)
    np.testing.assert_array_equal(kernels.nearest(RIGHT, LEFT, 99)[1], expected.argsort(1))
    left, right, distance = kernels.within(LEFT, RIGHT, 1.5)
    assert sorted(zip(left, right, strict=True)) == sorted(map(tuple, np.argwhere(expected <= 1.5)))
    np.testing.assert_allclose(distance, expected[left, right])


def test_neighbours_of_a_kind_leave_out_the_site_itself_even_among_twins():
    _, index = kernels.nearest_alike(np.array([[0.0], [0], [1], [0.1], [0.2]]), np.array([0, 0, 0, 1, -1]), 3)
    assert index[:2].tolist() == [[1, 2, -1], [0, 2, -1]] and (index[3:] == -1).all()


def test_farthest_points_halve_a_line():
    assert kernels.farthest_points(np.arange(9.0)[:, None], 5).tolist() == [0, 8, 4, 2, 6]


def test_a_periodic_axis_joins_its_ends():
    places = kernels.embedded(
        np.array([[0.01, 0], [9.99, 0], [5, 0]]), np.array([2.0, 1]), np.array([10.0, 0])
    )
    np.testing.assert_allclose(
        kernels.distances(places[:1], places[1:])[0], [0.01, 10 / np.pi / 2], rtol=1e-3
    )


@pytest.mark.parametrize("smoothness", [0.5, 1.5, 2.5])
def test_matern_correlations_match_the_bessel_form(smoothness):
    r = np.linspace(0.05, 6, 30)
    expected = 2 ** (1 - smoothness) / gamma(smoothness) * r**smoothness * kv(smoothness, r)
    np.testing.assert_allclose(kernels.Matern(2, smoothness)(2 * r), expected)


def test_a_tapered_covariance_is_positive_definite_where_the_sample_one_is_not():
    samples, distance = RNG.normal(size=(3, 11)), cdist(LEFT, LEFT)
    amplitude, taper = np.full((1, 11), 0.5), np.exp(-(distance**2) / 2)
    found = kernels.tapered(
        (samples, samples),
        (amplitude, amplitude),
        kernels.Matern(1, np.inf)(distance),
        kernels.wendland(distance),
    )
    stationary = np.where(distance < 1, (1 - distance) ** 4 * (4 * distance + 1), 0)
    np.testing.assert_allclose(found, samples.T @ samples * taper + stationary / 4, atol=1e-9)
    assert np.linalg.eigvalsh(found).min() > 0.1


def correlated(count):
    rng = np.random.default_rng(count)
    places, sizes, white = rng.uniform(0, 8, (count, 2)), rng.uniform(0.5, 2, count), np.full(count, 0.05)
    model = vecchia.Correlated(places, sizes, vecchia.Neighbours.of(places, np.zeros(count, int)))
    dense = vecchia.CORRELATION(cdist(places, places)) * np.outer(sizes, sizes) + np.diag(white)
    return model, white, dense, rng.random(count) < 0.8


def test_vecchia_is_exact_when_every_site_is_a_neighbour():
    model, white, dense, used = correlated(vecchia.NEIGHBOURS + 1)
    whitening, log_determinant = model.whitening(white, used)
    among = dense[used][:, used]
    np.testing.assert_allclose((whitening.T @ whitening).toarray(), np.linalg.inv(among), atol=1e-8)
    assert log_determinant == pytest.approx(np.linalg.slogdet(among)[1])
    _, _, variance = model.predictors(np.flatnonzero(~used), white, used)
    cross = dense[~used][:, used]
    np.testing.assert_allclose(
        variance, (dense[~used][:, ~used] - cross @ np.linalg.solve(among, cross.T)).diagonal()
    )


def test_vecchia_is_close_among_many_sites():
    model, white, dense, used = correlated(150)
    _, log_determinant = model.whitening(white, used)
    divergence = (log_determinant - np.linalg.slogdet(dense[used][:, used])[1]) / 2  # Kullback and Leibler's
    assert 0 < divergence / used.sum() < 0.1
