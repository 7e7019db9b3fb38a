"""A weighted sum over a large region, from a fixed number of its points.

The nodes are drawn evenly, and more densely where the flow is lively. Their weights are then changed as
little as makes the sum exact for the training mean and for every mode (the regression estimator of survey
sampling). Only what lies outside the basis is sampled.
"""

import numpy as np

from fullfield.basis import Basis
from fullfield.field.layout import evenly_drawn

NODES = 4096  # taken at random, they would miss by 1.6% of the RMS of what lies outside the basis
RESOLVED = 1e-6  # of the first singular value: single precision tells no finer mixture of modes apart
BLOCK_POINTS = 2**16


def nodes_for(
    basis: Basis, variable: int, points: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Some of the `points`, with weights that stand for all of them."""
    if len(points) <= NODES:
        return points, weights
    spread = basis.statistics.spread[variable, points]
    interest = weights * (1 + spread / (spread.mean() or 1))
    drawn, times = np.unique(evenly_drawn(interest, NODES), return_counts=True)
    rough = times * weights[drawn] / interest[drawn] * interest.sum() / NODES

    blocks = np.array_split(np.arange(len(points)), -(-len(points) // BLOCK_POINTS))
    exact = sum(_shapes(basis, variable, points[block]) @ weights[block] for block in blocks)
    shapes, root = _shapes(basis, variable, points[drawn]), np.sqrt(rough)
    norms = np.linalg.norm(shapes * root, axis=1).clip(np.finfo(float).tiny)
    change = np.linalg.lstsq(shapes * root / norms[:, None], (exact - shapes @ rough) / norms, RESOLVED)[0]
    return points[drawn], rough + root * change


def _shapes(basis: Basis, variable: int, points: np.ndarray) -> np.ndarray:
    """(shape, point): the modes, the mean and a constant."""
    return np.vstack([basis.at(points).modes_and_mean[:, variable], np.ones(len(points))])
