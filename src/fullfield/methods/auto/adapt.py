"""Learning, from the readings themselves, how far they depart from the training conditions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fullfield.methods.auto.faults import Verdict

FORGETTING = 0.99
EVIDENCE = 9  # twice the log-likelihood ratio that changes a level
LONGEST_AVERAGE = 16  # rows


class Levels:
    """Running estimates of extra noise: on each group of channels and, last, on the dynamics.

    A level changes (upwards, by one Fisher-scoring step) only once the residuals contradict it, so that the
    filter's covariances can settle in between.
    """

    def __init__(self, extra: np.ndarray, usual: float) -> None:
        self.extra, self.active, self.unrest = extra, extra.any(), 1.0
        self.usual = usual  # the mean squared score in cross-validation
        self.startled = False
        self.sums = np.zeros((4, len(extra)))
        self.last = np.zeros(0)
        self.echoes = np.zeros(2)  # of the innovations: summed cosines with the row before, and their count

    def accept(self, verdict: Verdict) -> None:
        if not self.active:
            return
        innovation = np.zeros(len(verdict.used))
        innovation[verdict.used] = verdict.step.innovation
        innovation /= np.sqrt(innovation @ innovation) + 1e-300
        if len(innovation) == len(self.last):
            self.echoes = 0.9 * self.echoes + [innovation @ self.last, 1]
        self.last = innovation

    def revise(self, verdict: Verdict, group: np.ndarray, dynamic: bool, share: float) -> bool:
        """Take in a row. Returns whether the levels changed."""
        # Calm records, the usual kind, skip the sums.
        score = verdict.score if verdict.count == len(verdict.used) else verdict.score[verdict.used]
        misfit = score @ score / self.usual
        # One odd snapshot is no noise level: a moderate jump counts only if the next row has it too.
        self.startled = not self.startled and 2 * verdict.count + 20 < misfit < 50 * verdict.count
        if self.startled:
            return False
        self.unrest += (misfit - verdict.count * self.unrest) / (verdict.count + 60)
        if self.unrest < 1.3 and not self.active:
            self.sums.fill(0)
            return False
        count, total, slope, curvature = self._add(verdict, group, dynamic)
        ratio, active = (total + 1e-30) / (count + 1e-30), self.extra > 0
        # A likelihood-ratio test, against a tolerance that is wide until a level is known to be needed.
        tolerance = np.where(active, 1.15, 1.6)
        beyond = np.maximum(ratio / tolerance, 1) * np.minimum(ratio * tolerance, 1)
        wrong = (
            np.maximum(count * share, count.clip(max=verdict.count)) * (beyond - 1 - np.log(beyond))
            > EVIDENCE
        )
        raised, lowered = wrong & (ratio > 1) & (slope > 0), wrong & (ratio < 1) & active
        # Misfit is the dynamics' fault if many channels show it along the leading modes.
        raised[-1] &= self.extra[-1] < 1 and ratio[-1] > 3 * ratio[:-1].max() and verdict.count >= 8
        raised[:-1] &= not raised[-1]
        extra = np.where(raised, self.extra + slope / (curvature + 1e-300), self.extra * ratio**lowered)
        if not active[:-1].any():  # until they show otherwise, the other channels are as noisy
            extra[:-1] = np.where(raised[:-1] | (count[:-1] > 10), extra[:-1], extra[:-1].max())
        # Noise is white. Misfit that lasts from row to row is the dynamics' too; one that alternates is not.
        echo, rows = self.echoes
        lasting = (
            dynamic
            and echo > 0.5 * rows + 2 / np.sqrt(len(self.last) + 1)
            and extra[:-1].any()
            and extra[-1] < 1
        )
        if lasting:
            extra = np.r_[extra[:-1] / 4, max(4 * extra[-1], extra[:-1].max() / 16)]
        elif alternating := active[-1] and echo < -0.15 * rows - 2 / np.sqrt(len(self.last) + 1):
            extra[-1] /= 4
        if lasting or alternating:
            self.echoes[:] = 0
        elif not (raised.any() or lowered.any()):
            return False
        extra[-1] = min(extra[-1], 1)
        self.extra, self.sums[:] = np.where(extra > 1e-14, extra, 0), 0
        self.active, self.unrest = self.extra.any(), 1.0
        return True

    def _add(self, verdict: Verdict, group: np.ndarray, dynamic: bool) -> np.ndarray:
        """For each level: the scores' count and summed square, and the likelihood's slope and curvature."""
        used, stage, last = verdict.used, verdict.step.stage, len(self.extra) - 1
        weight, group = verdict.precision[used], group[used]
        square = np.square(verdict.score[used])
        if dynamic and stage.dynamics and len(weight):
            pulled, information = stage.leading
            weight, group = (
                np.concatenate([weight, information]),
                np.concatenate([group, [last] * len(information)]),
            )
            square = np.concatenate(
                [square, np.square(verdict.step.innovation @ pulled) / (information + 1e-300)]
            )
        square /= self.usual
        terms = np.array([np.ones(len(square)), square, weight * (square - 1), weight * weight])
        self.sums *= FORGETTING
        self.sums += terms @ (group[:, None] == np.arange(last + 1))
        return self.sums


@dataclass(frozen=True)
class Habits:
    """Mean squares in cross-validation, in units of the fluctuations."""

    surprise: np.ndarray  # of each reading less its prediction from the rest: (dynamics, local)
    error: np.ndarray  # of the field's error: (dynamics, local)
    disagreement: float  # between those two experts; infinite unless both are in use
    amplitude: float  # the largest running mean square of the readings


class Conditions(NamedTuple):
    unfamiliar: bool
    shift: float  # the share of the other experts' weight that moves to the local one
    growth: float  # of the local expert's error variance
    excess: float  # error variance that the dynamics do not account for, relative to the field's


FAMILIAR = Conditions(False, 0, 1, 0)


class Novelty:
    """Tells unfamiliar conditions from noise, which neither the neighbours nor the last row can explain."""

    def __init__(self, habits: Habits) -> None:
        self.habits = habits
        usual_dynamic, usual_local = habits.surprise.tolist()
        # Rows before the first count as usual.
        self.recent: list[tuple[float, ...]] = [
            (usual_dynamic, usual_local, 2 * usual_dynamic, 0.0)
        ] * LONGEST_AVERAGE
        self.last: np.ndarray | None = None

    def observe(self, values: np.ndarray, verdict: Verdict, local_error: np.ndarray | None) -> Conditions:
        habits, used, count, error = self.habits, verdict.used, verdict.count, verdict.error
        if not count:
            return FAMILIAR
        change = error * 2**0.5 if self.last is None else error - self.last
        if count < len(used):
            error, change, values = error * used, change * used, values[used]
        others, self.last = error if local_error is None else local_error, error
        squares = error.dot(error), others.dot(others), change.dot(change), values.dot(values)
        self.recent = [*self.recent[1:], tuple([float(square) / count for square in squares])]
        length = min(max(100 // count, 3), LONGEST_AVERAGE)  # enough rows to hold a hundred readings
        dynamic, local, jitter, amplitude = [
            sum(column) / length for column in zip(*self.recent[-length:], strict=True)
        ]
        (usual_dynamic, usual_local), (dynamic_error, local_field_error) = (
            habits.surprise.tolist(),
            habits.error.tolist(),
        )
        white = min(dynamic, local, jitter / 2)
        growth = max(local / (1.3 * usual_local), 1)
        misfit = max(dynamic - max(min(2 * white, 1.2 * local), 2 * usual_dynamic), 0)
        excess = misfit * min(max(dynamic_error / usual_dynamic, 0.5), 3)
        behind = max(excess - dynamic_error * (growth - 1), 0)
        # Between experts that already share the work, a mild difference is enough to move the weights.
        relative = (dynamic / usual_dynamic) / max(local / usual_local, 1)
        slipped = dynamic_error * min(max(relative - 1, 0), 1)
        shift = max(behind / (behind + local_field_error * growth), slipped / (slipped + habits.disagreement))
        unfamiliar = misfit > max(2 * usual_dynamic, 1e-3) or amplitude > 1.5 * habits.amplitude + 2 * white
        return Conditions(unfamiliar, 0 if local_error is None else shift, growth, excess)
