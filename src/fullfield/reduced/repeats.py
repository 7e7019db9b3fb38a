"""Snapshots that tell nothing new. Left in, they would let validation test on what it was trained on."""

import numpy as np

from fullfield.basis import Survey
from fullfield.field import Field
from fullfield.field.clock import nearest, usual_step
from fullfield.numerics import kernels
from fullfield.numerics.gaussian import TINY
from fullfield.sensors.record import NEAR_ROW

SAME_SNAPSHOT = 1e-3  # of the fluctuations: the rounding of a copy that went through a text file
FEWEST_CANDIDATES, MOST_CANDIDATES = 4, 32  # nearest snapshots among which an original is sought
SEARCH_MODES = 8  # a k-d tree slows down with more
# A flow of so many modes that repeats exactly after so many steps is not periodic, but pasted in twice.
PASTED_FROM = 50
FEWEST_SHARED = 5  # snapshots at shared times, to tell whether two runs are one
BETWEEN = 0.75  # of the squared change over a step: a snapshot that is closer to one lies between two
RECALIBRATED = 0.05  # of the fluctuations: a gain or an offset under this makes no new condition
SLIGHT, WHITE = 0.1, 0.3  # a difference under this share of the energy and this correlation in time is noise


def repeats(survey: Survey, field: Field) -> np.ndarray:
    """Whether each snapshot is a copy of an earlier one, or shows a flow that an earlier run has."""
    scores, runs, rows = survey.scores, field.runs, np.arange(len(field))
    repeated, rich = np.zeros(len(rows), bool), survey.rank > PASTED_FROM
    if runs[0] == runs[-1] and not rich:
        return repeated
    count = int(np.clip(len(np.unique(runs)) + 1, FEWEST_CANDIDATES, MOST_CANDIDATES))
    gaps, closest = kernels.nearest(scores[:, :SEARCH_MODES], scores[:, :SEARCH_MODES], count)
    energy = np.square(scores).sum(1).mean()
    tolerance = SAME_SNAPSHOT * np.sqrt(energy)
    earlier_run = runs[closest] < runs[:, None]
    pasted = rich & (rows[:, None] - closest >= PASTED_FROM)
    own, rank = np.nonzero((earlier_run | pasted) & (gaps < tolerance))
    repeated[own[np.linalg.norm(scores[own] - scores[closest[own, rank]], axis=1) < tolerance]] = True
    # An intermittent flow comes back to rest by itself, and how often it does is worth learning.
    in_a_new_run = np.isin(runs, runs[~repeated])
    repeated &= ~(in_a_new_run & _at_rest(scores[:, :SEARCH_MODES], runs, tolerance))

    for run in np.unique(runs[earlier_run.any(1)]):
        later = np.flatnonzero(runs == run)
        originals = closest[later][earlier_run[later] & ~repeated[closest[later]]]
        likeliest = np.bincount(runs[originals], minlength=1).argmax()
        earlier = np.flatnonzero((runs == likeliest) & ~repeated)
        if len(originals) and len(earlier) >= FEWEST_SHARED:
            for times in field.times, _realigned(field.times, earlier, later, closest[later]):
                repeated[_retold(scores, times, earlier, later, energy)] = True
    return repeated


def _at_rest(scores: np.ndarray, runs: np.ndarray, tolerance: float) -> np.ndarray:
    """Whether each snapshot shows a state that the flow somewhere holds from one snapshot to the next."""
    held = (np.linalg.norm(np.diff(scores, axis=0), axis=1) < tolerance) & (np.diff(runs) == 0)
    if not held.any():
        return np.zeros(len(scores), bool)
    return kernels.nearest(scores[1:][held], scores, 1)[0][:, 0] < tolerance


def _realigned(times: np.ndarray, earlier: np.ndarray, later: np.ndarray, closest: np.ndarray) -> np.ndarray:
    """The times, with the later run's clock set by the earlier snapshots that are `closest` to its own.

    Most of them must agree on the offset. Those of a periodic flow scatter over the periods.
    """
    known = np.isin(closest, earlier)
    match = closest[np.arange(len(later)), known.argmax(1)]
    offsets, counts = np.unique((later - match)[known.any(1)], return_counts=True)
    if counts.max(initial=0) <= min(len(earlier), len(later)) / 2:
        return times
    agreeing = later - match == offsets[counts.argmax()]
    realigned = times.copy()
    realigned[later] -= np.median(times[later[agreeing]] - times[match[agreeing]])
    return realigned


def _retold(
    scores: np.ndarray, times: np.ndarray, earlier: np.ndarray, later: np.ndarray, energy: float
) -> np.ndarray:
    """The rows of a later run that show the same flow as an earlier one: at times between its own, with
    other noise or in a slightly different calibration. Runs of a family differ in more, and smoothly."""
    step = usual_step(times[earlier])
    match = earlier[nearest(times[earlier], times[later])]
    offset = abs(times[later] - times[match]) / step
    shared = offset < 1
    if shared.sum() < FEWEST_SHARED:
        return later[:0]
    difference = scores[later[shared]] - scores[match[shared]]
    size = np.square(difference).sum(1).mean()
    if np.median(offset[shared]) > NEAR_ROW:
        same = size < BETWEEN * np.square(np.diff(scores[earlier], axis=0)).sum(1).mean()
    else:
        same = size < SLIGHT * energy and _is_noise(difference, scores[match[shared]])
    return later[shared] if same else later[:0]


def _is_noise(difference: np.ndarray, original: np.ndarray) -> bool:
    """Whether the difference between two runs is white, but for a slight gain and offset."""
    swing = original - original.mean(0)
    energy = np.vdot(swing, swing) + TINY
    calibration = difference.mean(0) + swing * (np.vdot(swing, difference) / energy)
    if np.vdot(calibration, calibration) < RECALIBRATED**2 * energy:
        difference = difference - calibration
    size = np.vdot(difference, difference)
    return size < SAME_SNAPSHOT**2 * energy or np.vdot(difference[1:], difference[:-1]) < WHITE * size
