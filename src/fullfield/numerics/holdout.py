"""Choosing what to hold out, and what held-out errors say about weights, error bars and alarms."""

from itertools import combinations

import numpy as np

Split = tuple[np.ndarray, np.ndarray]  # the rows to train on, and those to test on
BAND = 1.96  # standard deviations, either way, that hold 95% of a Gaussian
COVERAGE = 0.95
STRETCHES = 4
MOST_RATIOS = 40_000  # enough to place the edge of the band within 1%
LEAST_WEIGHT = 0.05  # a poor estimator with less helps in the few hardest rows, and harms in the rest
WORTH_ADDING = 1.006  # in the squared error: one more estimator must lower the error by 0.3%


def blocks(count: int, folds: int, gap: int = 0, longest: int | None = None) -> list[Split]:
    """Consecutive blocks of `count` rows, the last first. Training keeps `gap` rows clear of each."""
    rows, splits = np.arange(count), []
    for block in np.array_split(rows, folds)[::-1]:
        test = block[-(longest or count) :]
        splits.append((rows[(rows < test[0] - gap) | (rows > test[-1] + gap)], test))
    return splits


def groups(labels: np.ndarray, folds: int) -> list[Split]:
    """Deal whole groups of rows out to the folds in turn, the last fold first."""
    fold = np.unique(labels, return_inverse=True)[1] % folds
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)[::-1]]


def thinned(rows: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of the rows, at an even stride."""
    return rows[:: max(-(-len(rows) // most), 1)]


def stretches(rows: np.ndarray, most: int) -> np.ndarray:
    """At most about `most` of the rows, in a few consecutive stretches."""
    stride = -(-len(rows) // most)
    return np.concatenate(np.array_split(rows, STRETCHES * stride)[::stride])


def band_factor(ratios: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The factor on a variance that puts 95% of the errors in its band, from their error² / variance."""
    some: np.ndarray = np.arange(len(ratios))
    if len(ratios) > MOST_RATIOS:  # at random, as a stride could fall in step with the points
        some = np.random.default_rng(0).integers(len(ratios), size=MOST_RATIOS)
    weights = None if weights is None else weights[some]
    return float(np.quantile(ratios[some], COVERAGE, weights=weights, method="inverted_cdf")) / BAND**2


def tail_limit(values: np.ndarray, rate: float) -> float:
    """The level that a positive statistic passes at `rate`, judged from far fewer than 1 / rate values.

    The tail is continued as a power law, through the largest of n values and the √n-th largest. That errs
    a little high, for heavy tails and for light ones. With under 4 values nothing is known: zero.
    """
    ordered = np.sort(values[np.isfinite(values)], None)[::-1]
    if len(ordered) < 4:
        return 0.0
    rank = round(np.sqrt(len(ordered)))
    if not ordered[rank - 1] > 0:
        return float(ordered[0])
    exponent = np.log(ordered[0] / ordered[rank - 1]) / np.log(rank)
    return float(ordered[0] * max(1 / (rate * len(ordered)), 1) ** min(exponent, 1))


def stacking_weights(gram: np.ndarray) -> np.ndarray:
    """Weights w ≥ 0 that sum to one and minimise wᵀ gram w, where gram holds products of estimators' errors.

    Each subset has the closed form w ∝ gram⁻¹ 1 (Bates and Granger, 1969); smaller subsets are preferred.
    """
    best: np.ndarray = np.zeros(len(gram))
    lowest = np.inf
    for size in range(1, len(gram) + 1):
        for subset in combinations(range(len(gram)), size):
            block = gram[np.ix_(subset, subset)]
            weights = np.linalg.solve(block + np.diag(1e-9 * block.diagonal() + 1e-300), np.ones(size))
            weights /= weights.sum()
            cost = weights @ block @ weights * WORTH_ADDING**size
            if weights.min() > LEAST_WEIGHT and cost < lowest:
                best, lowest = np.bincount(subset, weights, len(gram)), cost
    return best
