"""Finding channels that are stuck, spiking or drifting against the others."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fullfield.methods.auto.kalman import Sight, Step

MEMORY = 1 / 16  # the weight of each row in a channel's running bias
NEGLIGIBLE = 0.05  # of the fluctuation RMS: a smaller disagreement is never called a fault
NEIGHBOURS = 4


@dataclass(frozen=True)
class Limits:
    """What healthy channels stayed within during cross-validation, with a margin."""

    spike: float  # in standard deviations of the prediction from the other channels
    bias: float  # the same, for the running mean
    movement: np.ndarray  # each channel's RMS change over a step; zero if it often stands still
    neighbours: np.ndarray  # (channel, k): the closest channels of the same variable; -1 for none

    @classmethod
    def learn(
        cls, scores: list[np.ndarray], readings: np.ndarray, variable: np.ndarray, positions: np.ndarray
    ) -> "Limits":
        """`scores` are held-out (row, channel) residuals in standard deviations."""
        spike = bias = 0.0
        for block in scores:
            running = np.zeros(block.shape[1])
            for row in np.nan_to_num(block):
                running += MEMORY * (row - running)
                spike, bias = max(spike, abs(row).max()), max(bias, abs(running).max())
        changes = np.nan_to_num(np.diff(readings, axis=0), nan=1e-9)
        movement = np.sqrt(np.square(changes).mean(0)) * ((changes == 0).mean(0) < 0.2)
        neighbours = np.full((len(variable), NEIGHBOURS), -1)
        for channel in np.flatnonzero(variable >= 0):
            kin = np.flatnonzero(variable == variable[channel])
            kin = kin[kin != channel]
            closest = kin[np.argsort(np.square(positions[kin] - positions[channel]).sum(1))[:NEIGHBOURS]]
            neighbours[channel, : len(closest)] = closest
        return cls(float(np.clip(1.5 * spike, 7, 15)), float(np.clip(1.5 * bias, 2, 6)), movement, neighbours)


def residuals(
    step: Step, sight: Sight, values: np.ndarray, used: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each value less its prediction from the past and the other channels in use, and its precision."""
    update = step.stage.update
    if used.all():
        return update.solve(step.innovation) / update.precision, update.precision
    error, precision, unused = np.empty(len(values)), np.empty(len(values)), sight.operator[~used]
    error[used], precision[used] = update.solve(step.innovation) / update.precision, update.precision
    error[~used] = values[~used] - unused @ step.state
    precision[~used] = 1 / (((unused @ update.covariance) * unused).sum(1).clip(0) + sight.noise[~used])
    return error, precision


@dataclass(frozen=True)
class Verdict:
    step: Step
    used: np.ndarray
    error: np.ndarray
    precision: np.ndarray


class Watch:
    """Follows one record and decides, row by row, which channels to use."""

    def __init__(self, limits: Limits, trusted: np.ndarray, step: float) -> None:
        self.limits, self.suspect, self.step = limits, ~trusted, step
        count = len(trusted)
        self.bias, self.out = np.zeros(count), np.zeros(count, bool)
        self.last, self.quantum = np.full(count, np.nan), np.full(count, np.inf)
        self.repeats, self.since = np.zeros(count), np.full(count, np.inf)

    def stuck(self, time: float, values: np.ndarray) -> np.ndarray:
        """Channels that hold a value, while most others move, for longer than their resolution explains."""
        change = abs(values - self.last)
        moved, held = change > 0, change == 0
        self.last = np.where(np.isnan(values), self.last, values)
        np.minimum(self.quantum, change, out=self.quantum, where=moved)
        self.since = np.where(moved, time, np.minimum(self.since, time))
        self.repeats[moved] = 0
        if not held.any():
            return held
        self.repeats += held * (moved.sum() >= held.sum())
        steps = np.fmin(self.repeats, (time - self.since) / self.step)
        resolution = np.nan_to_num(self.quantum, posinf=0)
        expected = self.limits.movement * np.sqrt(steps)
        return held & self.suspect & (steps >= 5) & (expected > np.maximum(5 * resolution, NEGLIGIBLE))

    def screen(
        self, trial: Callable[[np.ndarray], Step], sight: Sight, values: np.ndarray, present: np.ndarray
    ) -> Verdict:
        """Set the worst channels aside until the rest agree, then readmit all that do not stand out."""

        def judge(out: np.ndarray) -> tuple[Verdict, np.ndarray]:
            used = present & ~out
            step = trial(used)
            error, precision = residuals(step, sight, values, used)
            error = np.where(present, error, 0)
            score = error * np.sqrt(precision)
            severity = np.maximum(
                abs(score) / self.limits.spike, self.bias * np.sign(score) / self.limits.bias
            )
            return Verdict(step, used, error, precision), severity

        out = self.out & present
        verdict, severity = judge(out)
        if severity.max(initial=0) <= 1 and not out.any():
            return verdict
        for _ in range(8):
            worst = severity * (verdict.used & self.suspect & (abs(verdict.error) > NEGLIGIBLE))
            room = present.sum() // 3 - out.sum()
            if worst.max() <= 1 or room <= 0:
                break
            order = np.argsort(-worst)[:room]
            out[order[worst[order] > max(1, 0.8 * worst.max())]] = True
            verdict, severity = judge(out)
        if not out.any():
            return verdict
        score = abs(verdict.error) * np.sqrt(verdict.precision)
        usual = max(np.median(score[verdict.used]) / 0.675, 1) if verdict.used.any() else 1
        guilty = out & (severity > usual * np.where(self.out, 0.6, 1)) & (abs(verdict.error) > NEGLIGIBLE)
        guilty &= ~self._corroborated(verdict.error, severity)
        return verdict if (guilty == out).all() else judge(guilty)[0]

    def _corroborated(self, error: np.ndarray, severity: np.ndarray) -> np.ndarray:
        """A gust: neighbours that were healthy until now deviate the same way, by a like amount."""
        neighbours = self.limits.neighbours
        ratio = error[neighbours] / np.where(error == 0, np.inf, error)[:, None]
        notable = severity[neighbours] > 0.2 * severity[:, None]
        witness = (neighbours >= 0) & ~self.out[neighbours] & notable & (ratio > 0.15)
        core = (witness & (ratio < 4) & (ratio > 0.25)).sum(1) >= 2
        return core | (witness & core[neighbours]).any(1)

    def accept(self, verdict: Verdict, present: np.ndarray) -> None:
        score = (verdict.error * np.sqrt(verdict.precision)).clip(-self.limits.spike, self.limits.spike)
        self.bias += MEMORY * present * (score - self.bias)
        self.out = np.where(present, ~verdict.used, self.out)
