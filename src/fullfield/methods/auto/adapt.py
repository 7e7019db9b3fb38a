"""Learning, from the readings themselves, how far they depart from the training conditions."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fullfield.methods.auto.faults import Verdict

FORGETTING = 0.99
LONGEST_AVERAGE = 16  # rows


class Levels:
    """Running maximum-likelihood estimates of extra noise: on each group of channels and, last, on the dynamics.

    A level changes, by one Fisher-scoring step, only once the residuals contradict it, so that the
    filter's covariances can settle in between.
    """

    def __init__(self, extra: np.ndarray, usual: float) -> None:
        self.extra = extra
        self.usual = usual  # the mean squared score in cross-validation
        self.sums = np.zeros((4, len(extra)))

    def revise(self, verdict: Verdict, group: np.ndarray, dynamic: bool) -> float:
        """Take in a row. Returns 0 if the levels stand, else the factor by which the row was misjudged."""
        used, step = verdict.used, verdict.step
        weight, error, group = verdict.precision[used], verdict.error[used], group[used]
        square = error * error * weight
        if dynamic and step.stage.dynamics and len(weight):
            pulled, information = step.stage.leading
            weight, group = (
                np.concatenate([weight, information]),
                np.concatenate([group, [len(self.extra) - 1] * len(information)]),
            )
            square = np.concatenate([square, np.square(step.innovation @ pulled) / (information + 1e-300)])
        square /= self.usual
        terms = np.array([np.ones(len(square)), square, weight * (square - 1), weight * weight])
        self.sums *= FORGETTING
        self.sums += terms @ (group[:, None] == np.arange(len(self.extra)))
        count, total, slope, curvature = self.sums
        ratio, active = (total + 1e-9) / (count + 1e-9), self.extra > 0
        margin = np.where(active, 1.15, 1.6) * (1 + 4 * np.sqrt(2 / (count + 1e-9)))
        wrong = ((ratio > margin) & (slope > 0)) | (active & (ratio * margin < 1))
        if not wrong.any():
            return 0.0
        # Misfit that lies along the leading modes is the dynamics' fault; any other is the sensors'.
        if wrong[-1] and ratio[-1] > 3 * ratio[:-1].max() and self.extra[-1] < 1:
            wrong[:-1] = False
        elif ratio[-1] > 1:
            wrong[-1] &= not wrong[:-1].any() and self.extra[-1] < 1
        if not wrong.any():
            return 0.0
        revised = np.maximum(
            self.extra + slope / (curvature + 1e-300), self.extra * np.minimum(ratio, 0.5) / 4
        )
        self.extra = np.where(wrong, np.where(revised > 1e-14, revised, 0), self.extra)
        self.extra[-1] = min(self.extra[-1], 1)
        self.sums[:] = 0
        return float(ratio[wrong].max())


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
        self.recent: deque[tuple[float, ...]] = deque(maxlen=LONGEST_AVERAGE)
        self.last: np.ndarray | None = None

    def observe(self, values: np.ndarray, verdict: Verdict, local_error: np.ndarray | None) -> Conditions:
        habits, used = self.habits, verdict.used
        if not (count := int(np.count_nonzero(used))):
            return FAMILIAR
        error, values = verdict.error * used, values[used]
        change = error * 2**0.5 if self.last is None else error - self.last * used
        others = error if local_error is None else local_error
        self.last = error
        self.recent.append(tuple(float(v @ v) / count for v in (error, others, change, values)))
        # Averaged over enough rows to hold a hundred readings; rows before the first count as usual.
        length = min(max(100 // count, 3), LONGEST_AVERAGE)
        usual_dynamic, usual_local = habits.surprise.tolist()
        rows = [*[(usual_dynamic, usual_local, 2 * usual_dynamic, 0.0)] * length, *self.recent][-length:]
        dynamic, local, jitter, amplitude = (sum(column) / length for column in zip(*rows, strict=True))
        white = min(dynamic, local, jitter / 2)
        growth = max(local / (1.3 * usual_local), 1)
        misfit = max(dynamic - max(2 * white, 2 * usual_dynamic), 0)
        excess = misfit * min(max(habits.error[0] / usual_dynamic, 0.5), 3)
        behind = max(excess - habits.error[0] * (growth - 1), 0)
        # Between experts that already share the work, a mild difference is enough to move the weights.
        relative = (dynamic / usual_dynamic) / max(local / usual_local, 1)
        slipped = habits.error[0] * min(max(relative - 1, 0), 1)
        shift = max(behind / (behind + habits.error[1] * growth), slipped / (slipped + habits.disagreement))
        unfamiliar = misfit > max(2 * usual_dynamic, 1e-3) or amplitude > 1.5 * habits.amplitude + 2 * white
        return Conditions(unfamiliar, 0 if local_error is None else shift, growth, excess)
