"""Distances, and covariances that depend on them."""

from dataclasses import dataclass

import numpy as np

SMALLEST_EXPONENT = -25  # keeps denormal numbers, which are slow, out of single-precision products


def embedded(positions: np.ndarray, lengths: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """(point, axis) positions in units of `lengths`. An axis with a period becomes a circle."""
    wraps = periods > 0
    angles = 2 * np.pi * positions[:, wraps] / periods[wraps]
    radii = periods[wraps] / (2 * np.pi * lengths[wraps])
    return np.hstack([(positions / lengths)[:, ~wraps], radii * np.cos(angles), radii * np.sin(angles)])


def distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Between the rows of two arrays with a few columns, in their own precision."""
    square = np.zeros((len(left), len(right)), np.result_type(left, right))
    work = np.empty_like(square)
    for a, b in zip(left.T, np.ascontiguousarray(right.T), strict=True):
        np.subtract(a[:, None], b, out=work)
        square += np.square(work, out=work)
    return np.sqrt(square, out=square)


def squared_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Between rows with many columns, by one matrix product; small distances lose digits."""
    return np.vecdot(left, left)[:, None] + np.vecdot(right, right) - 2 * left @ right.T


def nearest(sites: np.ndarray, points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances and indices, (point, rank), of the closest `count` sites, or of all if they are fewer."""
    from scipy.spatial import KDTree

    return KDTree(sites, balanced_tree=False).query(points, range(1, min(count, len(sites)) + 1))


def nearest_alike(coordinates: np.ndarray, kind: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """As `nearest`, from each site to the others of its kind, padded with -1. A negative kind has none."""
    distance, index = np.zeros((len(kind), count)), np.full((len(kind), count), -1)
    for own in (np.flatnonzero(kind == k) for k in np.unique(kind[kind >= 0])):
        gaps, found = nearest(coordinates[own], coordinates[own], count + 1)
        # Among sites at one place, a site need not come first in its own list.
        others = np.argsort(own[found] == own[:, None], axis=1, kind="stable")[:, :-1]
        index[own, : others.shape[1]] = own[np.take_along_axis(found, others, 1)]
        distance[own, : others.shape[1]] = np.take_along_axis(gaps, others, 1)
    return distance, index


def within(left: np.ndarray, right: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every pair of rows that lie within `radius`: their two indices, and their distance."""
    from scipy.spatial import KDTree

    trees = [KDTree(rows, balanced_tree=False, compact_nodes=False) for rows in (left, right)]
    pairs = trees[0].sparse_distance_matrix(trees[1], radius, output_type="ndarray")
    return pairs["i"], pairs["j"], pairs["v"]


def farthest_points(positions: np.ndarray, count: int) -> np.ndarray:
    """The indices of up to `count` distinct positions, each the farthest from those before it."""
    chosen, gap = [0], np.linalg.norm(positions - positions[0], axis=1)
    while len(chosen) < count and gap.max() > 0:
        chosen.append(int(gap.argmax()))
        gap = np.minimum(gap, np.linalg.norm(positions - positions[chosen[-1]], axis=1))
    return np.array(chosen)


@dataclass(frozen=True)
class Matern:
    """With r = distance / length, the correlation for a smoothness of

    1/2: e⁻ʳ;   3/2: (1 + r) e⁻ʳ;   5/2: (1 + r + r²/3) e⁻ʳ;   infinity: exp(−r²/2).
    """

    length: float = 1.0
    smoothness: float = 1.5

    def __call__(self, distance: np.ndarray) -> np.ndarray:
        exponent = distance * distance.dtype.type(-1 / self.length)
        if self.smoothness == np.inf:
            exponent *= exponent
            exponent *= -0.5
        np.maximum(exponent, SMALLEST_EXPONENT, out=exponent)
        correlation = np.exp(exponent)
        if self.smoothness == 1.5:
            correlation *= np.subtract(1, exponent, out=exponent)
        elif self.smoothness == 2.5:
            correlation *= 1 - exponent + exponent**2 / 3
        return correlation


def wendland(distance: np.ndarray) -> np.ndarray:
    """(1 − r)⁴ (1 + 4 r): a smooth correlation that is zero from a distance of 1 (Wendland, 1995)."""
    return (1 - distance).clip(0) ** 4 * (1 + 4 * distance)


def tapered(
    samples: tuple[np.ndarray, np.ndarray],
    amplitudes: tuple[np.ndarray, np.ndarray],
    taper: np.ndarray,
    stationary: np.ndarray,
) -> np.ndarray:
    """taper ∘ Aᵀ B + stationary ∘ aᵀ b, between two sets of sites: a localised sample covariance, plus a
    stationary one for what the samples never showed (the hybrid of Hamill and Snyder, 2000).

    `samples` A and B are (sample, site), `amplitudes` a and b are (variable, site), and the two
    correlations are (site, site). `taper` is overwritten.
    """
    covariance = samples[0].T @ samples[1]
    covariance *= taper
    steady = np.dot(amplitudes[0].T, amplitudes[1], out=taper)
    steady *= stationary
    covariance += steady
    return covariance
