"""Minimising a cost that has no gradient at hand."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np

MOST_MOVES = 6  # along one coordinate at one step length, which bounds the number of evaluations
LEAST_GAIN = 3e-4  # relative to the cost: a held-out error does not resolve less
DIFFERENCE = 1e-4  # for a gradient: the likelihood of a smooth process has few exact digits
ITERATIONS, SETTLED = 40, 1e-6  # the most, and the relative gain under which they end


def likeliest(
    deviance: Callable[[np.ndarray], float], starts: Iterable[np.ndarray], bounds: Sequence[Sequence[float]]
) -> tuple[np.ndarray, float]:
    """The best of the minima near the `starts`, and its value. For a smooth cost with long ridges."""
    from scipy.optimize import minimize

    options = {"eps": DIFFERENCE, "maxiter": ITERATIONS, "ftol": SETTLED}
    found = (minimize(deviance, start, method="L-BFGS-B", bounds=bounds, options=options) for start in starts)
    best = min(found, key=lambda result: result.fun)
    return best.x, float(best.fun)


def coordinate_search(
    cost: Callable[[np.ndarray], float],
    start: Sequence[float] | np.ndarray,
    steps: Sequence[float] | np.ndarray,
    tolerance: float | None = None,
) -> np.ndarray:
    """For each step length, move along one coordinate after another for as long as the cost falls.

    A move must gain `tolerance`, or by default LEAST_GAIN of the cost. No point is evaluated twice.
    """
    cost_at = cache(lambda point: cost(np.array(point)))

    def better(point: np.ndarray, than: np.ndarray) -> bool:
        old = cost_at(tuple(than))
        return cost_at(tuple(point)) < old - (LEAST_GAIN * abs(old) if tolerance is None else tolerance)

    def walked(point: np.ndarray, move: np.ndarray) -> np.ndarray:
        for _ in range(MOST_MOVES):
            if not better(point + move, point):
                break
            point = point + move
        return point

    best = np.array(start, float)
    for step in steps:
        for move in step * np.eye(len(best)):
            best = walked(best, move if better(best + move, best) else -move)
    return best
