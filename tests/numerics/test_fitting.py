"""Ridge regression, the search, held-out statistics and bounds, against closed forms."""

import numpy as np
import pytest
from scipy import optimize, stats

from fullfield.numerics import holdout, ridge
from fullfield.numerics.bounds import find_bounds
from fullfield.numerics.search import coordinate_search


@pytest.mark.parametrize("count", [6, 40])
def test_the_ridge_path_equals_augmented_least_squares(count):
    rng = np.random.default_rng(count)
    inputs, targets, queries = (
        rng.normal(size=(count, 10)),
        rng.normal(size=(count, 2)),
        rng.normal(size=(3, 10)),
    )
    penalties = np.array([1e-3, 0.5])
    for penalty, found in zip(penalties, ridge.path(inputs, targets, queries, penalties), strict=True):
        system = np.block(
            [[inputs, np.ones((count, 1))], [np.sqrt(count * penalty) * np.eye(10), np.zeros((10, 1))]]
        )
        weights = np.linalg.lstsq(system, np.vstack([targets, np.zeros((10, 2))]))[0]
        np.testing.assert_allclose(found, queries @ weights[:-1] + weights[-1], atol=1e-9)
        centred = inputs - inputs.mean(0)
        np.testing.assert_allclose(
            ridge.solve(centred.T @ centred, centred.T @ targets, count * penalty), weights[:-1]
        )


def test_the_search_finds_the_bottom_of_a_bowl_and_repeats_no_point():
    visited = []

    def cost(point):
        visited.append(tuple(point))
        return 1 + np.square(point - [2.5, -3, 0]).sum()

    np.testing.assert_array_equal(coordinate_search(cost, [0, 0, 0], (1, 0.5)), [2.5, -3, 0])
    assert len(visited) == len(set(visited))


def test_blocks_keep_their_gap_and_groups_stay_whole():
    splits = holdout.blocks(30, 3, gap=2, longest=8)
    assert [test.tolist() for _, test in splits][1] == list(range(12, 20))
    assert all(abs(train[:, None] - test).min() == 3 for train, test in splits)
    labels = np.repeat([4, 7, 9, 11, 20], [3, 1, 4, 2, 2])
    splits = holdout.groups(labels, 3)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(12))
    assert not any(set(labels[train]) & set(labels[test]) for train, test in splits)


def test_the_band_factor_of_gaussian_errors_is_their_variance():
    errors = 3 * np.random.default_rng(0).normal(size=200_000)
    assert holdout.band_factor(errors**2) == pytest.approx(9, rel=0.03)


@pytest.mark.parametrize("law", [stats.pareto(3), stats.halfnorm()])
def test_a_tail_limit_is_near_the_true_quantile(law):
    limits = [holdout.tail_limit(law.rvs(2000, random_state=seed), 1e-5) for seed in range(200)]
    assert 1 < np.median(limits) / law.isf(1e-5) < 1.6


def test_stacking_matches_constrained_least_squares():
    rng = np.random.default_rng(0)
    errors = rng.normal(size=(4, 500)) * [[1], [1.5], [2], [0.1]]
    errors[3] += 2 * errors[0]
    gram = errors @ errors.T / 500
    whole = {"type": "eq", "fun": lambda w: w.sum() - 1}
    best = optimize.minimize(lambda w: w @ gram @ w, np.ones(4) / 4, bounds=[(0, 1)] * 4, constraints=whole).x
    np.testing.assert_allclose(holdout.stacking_weights(gram), best, atol=1e-3)


NORMAL = np.random.default_rng(0).normal(size=20_000)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (NORMAL, (-np.inf, np.inf)),
        (np.sin(np.arange(20_000)), (-np.inf, np.inf)),
        (np.exp(NORMAL), (0, np.inf)),
        (-np.exp(NORMAL), (-np.inf, 0)),
        (stats.norm.cdf(NORMAL), (0, 1)),
        (100 * NORMAL.clip(0, 1), (0, 100)),
        (300 + 10 * NORMAL.clip(-1, 1.5), (290, 315)),
    ],
)
def test_bounds_are_found_only_where_the_values_show_them(values, expected):
    assert find_bounds(values, values.min(), values.max()) == expected
