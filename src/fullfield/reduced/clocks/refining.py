"""From a coarse map that holds on a stretch to an exact one that holds on all the snapshots."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fullfield.field.clock import nearest
from fullfield.numerics.search import coordinate_search
from fullfield.reduced.clocks.judging import EXACT
from fullfield.reduced.clocks.maps import ClockMap
from fullfield.reduced.clocks.matching import PENALTIES, ClockMatch

GROWTH = 3  # of the number of snapshots, from one stage to the next
SURVIVING = 0.8  # of the best similarity, for a map to go on to the next stage
UNCERTAIN = 1.5  # resolutions by which the ends of a stage may still be off
MOST_TRIALS = 1000  # drifts of each sign in one stage: enough for a pause of 300 times its length
COARSE_STEPS = 1 / 2, 1 / 6  # in resolutions
FINE_STEPS = 1 / 4 * 3.0 ** -np.arange(6)  # down to a thousandth


def extended(
    match: ClockMatch, maps: list[ClockMap], stretch: np.ndarray, rows: np.ndarray
) -> list[ClockMap]:
    """Follow maps of a stretch outwards over all the `rows`. Those that hold best come first."""
    distance = abs(match.times[rows] - match.times[stretch].mean())
    outwards = rows[np.argsort(distance)]
    stage = stretch
    while maps:
        known, stage = stage, np.sort(outwards[: GROWTH * len(stage)])
        maps = [_with_best_drift(match, own, known, stage) for own in maps]
        maps = _survivors(match, maps, stage)
        cost = partial(_dissimilarity, match, stage)
        maps = [_descended(match, cost, own, COARSE_STEPS) for own in maps]
        if len(stage) == len(rows):
            break
    return _survivors(match, maps, rows)


def polished(match: ClockMatch, clocks: ClockMap, rows: np.ndarray) -> ClockMap:
    """The map nearby with the least error of a window regression. An offset or a drift of zero stays.

    A window, unlike the similarity, gains nothing from the noise that interpolation averages away. A wide
    one hardly feels the offset, so that stays too.
    """

    def error(trial: ClockMap) -> float:
        pairs = match.pairs(trial, rows, match.window)
        if not pairs.present.any() or not match.allows(trial):
            return np.inf
        return _generalised_variance(pairs.residuals(pairs, PENALTIES[:1]))

    moves_offset, moves_drift = match.placed and clocks.offset != 0, clocks.drift != 0
    return _descended(match, error, clocks, FINE_STEPS, (moves_offset, moves_drift))


def on_rows(match: ClockMatch, clocks: ClockMap) -> ClockMap:
    """With the offset moved by under a row, so that the snapshots need no interpolated readings.

    This is for sensors with no position, whose offset is known only to within a delay.
    """
    rows, logged = match.signals.record.times, clocks.to_logger(match.times)
    misses = rows[nearest(rows, logged)] - logged
    miss = np.quantile(misses[abs(misses) <= match.signals.resolution], 0.5, method="lower")
    return replace(clocks, offset=clocks.offset + float(miss))


def _generalised_variance(residuals: np.ndarray) -> float:
    """The determinant of their covariance. Unlike their sum, it is not swamped by what no sensor sees."""
    counts = np.isfinite(residuals[..., :1]).sum(1, keepdims=True).clip(1)
    present = np.nan_to_num(residuals)
    covariance = present.mT @ present / counts + EXACT * np.eye(residuals.shape[2])
    return float(np.exp(np.linalg.slogdet(covariance).logabsdet.mean()))


def _dissimilarity(match: ClockMatch, rows: np.ndarray, clocks: ClockMap) -> float:
    return 1 - match.similarity(clocks, rows)


def _survivors(match: ClockMatch, maps: list[ClockMap], rows: np.ndarray) -> list[ClockMap]:
    values = np.array([match.similarity(own, rows) for own in maps])
    return [maps[i] for i in np.argsort(-values) if values[i] > SURVIVING * abs(values.max())]


def _with_best_drift(match: ClockMatch, clocks: ClockMap, known: np.ndarray, stage: np.ndarray) -> ClockMap:
    """Among the drifts that the `known` rows allow, one resolution apart at the ends of the `stage`."""
    reach, further = (abs(match.times[rows] - clocks.origin).max() for rows in (known, stage))
    count = min(int(UNCERTAIN * further / reach), MOST_TRIALS)
    changes = np.arange(-count, count + 1) * match.signals.resolution / further
    trials = (replace(clocks, drift=clocks.drift + change) for change in changes)
    return min(trials, key=partial(_dissimilarity, match, stage))


def _descended(
    match: ClockMatch,
    cost: Callable[[ClockMap], float],
    start: ClockMap,
    steps: tuple[float, ...] | np.ndarray,
    free: tuple[bool, bool] = (True, True),
) -> ClockMap:
    """Over the offset and the drift, if `free`. A unit of either moves a snapshot by a resolution."""
    reach = abs(match.times - start.origin).max()
    units = np.diag([1, 1 / reach])[list(free)] * match.signals.resolution

    def moved(point: np.ndarray) -> ClockMap:
        offset, drift = point @ units
        return ClockMap(start.origin, start.offset + offset, start.drift + drift)

    return moved(coordinate_search(lambda point: cost(moved(point)), np.zeros(len(units)), steps))
