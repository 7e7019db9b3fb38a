"""Snapshots that tell nothing new. Left in, they would let validation test on what it was trained on."""

import numpy as np

from fullfield.basis import Survey
from fullfield.field import Field
from fullfield.field.clock import nearest, usual_step
from fullfield.numerics import kernels
from fullfield.sensors.record import NEAR_ROW

SAME_SNAPSHOT = 1e-3  # of the fluctuations: the rounding of a copy that went through a text file
FEWEST_CANDIDATES, MOST_CANDIDATES = 4, 32  # nearest snapshots among which an original is sought
SEARCH_MODES = 8  # a k-d tree slows down with more
# A flow of so many modes that repeats exactly after so many steps is not periodic, but pasted in twice.
PASTED_FROM = 50
FEWEST_SHARED = 5  # snapshots at shared times, to tell whether two runs are one
BETWEEN = (
    0.75  # of the squared change over a step: a snapshot that is closer to one of them lies between them
)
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
    moving = np.r_[True, np.linalg.norm(np.diff(scores[:, :SEARCH_MODES], axis=0), axis=1) > tolerance]
    pasted = rich & moving[:, None] & (rows[:, None] - closest >= PASTED_FROM)
    own, rank = np.nonzero((earlier_run | pasted) & (gaps < tolerance))
    repeated[own[np.linalg.norm(scores[own] - scores[closest[own, rank]], axis=1) < tolerance]] = True

    for run in np.unique(runs[earlier_run.any(1)]):
        later = np.flatnonzero(runs == run)
        likeliest = np.bincount(runs[closest[later]][earlier_run[later]]).argmax()
        repeated[_retold(scores, field.times, np.flatnonzero(runs == likeliest), later, energy)] = True
    return repeated


def _retold(
    scores: np.ndarray, times: np.ndarray, earlier: np.ndarray, later: np.ndarray, energy: float
) -> np.ndarray:
    """The rows of a later run that show the same flow as an earlier one: at times between its own, or with
    other noise. Runs of a family differ from each other smoothly, and at the same times."""
    step = usual_step(times[earlier])
    match = earlier[nearest(times[earlier], times[later])]
    offset = abs(times[later] - times[match]) / step
    shared = offset < 1
    if min(shared.sum(), len(earlier)) < FEWEST_SHARED:
        return later[:0]
    difference = scores[later[shared]] - scores[match[shared]]
    size = np.square(difference).sum(1).mean()
    if np.median(offset[shared]) > NEAR_ROW:
        same = size < BETWEEN * np.square(np.diff(scores[earlier], axis=0)).sum(1).mean()
    else:
        lasting = np.vdot(difference[1:], difference[:-1]) > WHITE * np.vdot(difference, difference)
        same = size < SLIGHT * energy and not lasting
    return later[shared] if same else later[:0]
