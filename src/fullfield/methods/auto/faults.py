"""Finding channels that are stuck, spiking or drifting against the others."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fullfield.methods.auto.kalman import Sight, Step

MEMORY = 1 / 16  # the weight of each row in a channel's running bias
NEGLIGIBLE = 0.05  # of the fluctuation RMS: a smaller disagreement is never called a fault
NEIGHBOURS = 4
QUIET = 0.3  # the least mean squared score that a typical channel is credited with
ABSURD = 300  # fluctuation RMSs from the mean: a logger's code for no value, or a wrong unit


@dataclass(frozen=True)
class Limits:
    """What healthy channels stayed within during cross-validation, with a margin."""

    spike: float  # in standard deviations of the prediction from the other channels
    bias: float  # the same, for the running mean
    scatter: float  # a channel's running mean square over that of the typical channel
    movement: np.ndarray  # each channel's RMS change over a step; zero if it often stands still
    neighbours: np.ndarray  # (channel, k): the closest channels of the same variable; -1 for none

    @classmethod
    def learn(
        cls, scores: list[np.ndarray], readings: np.ndarray, variable: np.ndarray, positions: np.ndarray
    ) -> "Limits":
        """`scores` are held-out (row, channel) residuals in standard deviations."""
        spike = bias = scatter = 0.0
        for block in scores:
            mean, square = np.zeros(block.shape[1]), np.ones(block.shape[1])
            for row in np.nan_to_num(block):
                mean += MEMORY * (row - mean)
                square += MEMORY * (row**2 - square)
                spike, bias = max(spike, abs(row).max()), max(bias, abs(mean).max())
                scatter = max(scatter, square.max() / max(np.sort(square)[len(row) // 2], QUIET))
        changes = np.nan_to_num(np.diff(readings, axis=0), nan=1e-9)
        movement = np.sqrt(np.square(changes).mean(0)) * ((changes == 0).mean(0) < 0.2)
        neighbours = np.full((len(variable), NEIGHBOURS), -1)
        for channel in np.flatnonzero(variable >= 0):
            kin = np.flatnonzero(variable == variable[channel])
            kin = kin[kin != channel]
            closest = kin[np.argsort(np.square(positions[kin] - positions[channel]).sum(1))[:NEIGHBOURS]]
            neighbours[channel, : len(closest)] = closest
        limits = np.clip([1.5 * spike, 1.5 * bias, 3 * scatter], [7, 2, 10], [15, 6, 100]).tolist()
        return cls(limits[0], limits[1], limits[2], movement, neighbours)


@dataclass(frozen=True)
class Verdict:
    """One row against its predictions: each from the past and from the other channels in use."""

    step: Step
    used: np.ndarray
    count: int  # of the channels in use
    error: np.ndarray  # zero where there is no reading
    precision: np.ndarray
    score: np.ndarray  # the error in standard deviations

    @classmethod
    def of(cls, step: Step, sight: Sight, values: np.ndarray, used: np.ndarray) -> "Verdict":
        update, count = step.stage.update, len(step.innovation)
        error, precision = update.solve(step.innovation) / update.precision, update.precision
        if count < len(used):
            unused, order = sight.operator[~used], np.argsort(np.argsort(~used, kind="stable"))
            doubt = ((unused @ update.covariance) * unused).sum(1).clip(0) + sight.noise[~used]
            error = np.concatenate([error, np.nan_to_num(values[~used] - unused @ step.state)])[order]
            precision = np.concatenate([precision, 1 / doubt])[order]
        return cls(step, used, count, error, precision, error * np.sqrt(precision))


class Watch:
    """Follows one record and decides, row by row, which channels to use."""

    def __init__(self, limits: Limits, trusted: np.ndarray, step: float) -> None:
        self.limits, self.suspect, self.step = limits, ~trusted, step
        count = len(trusted)
        self.bias, self.square, self.out = np.zeros(count), np.ones(count), np.zeros(count, bool)
        self.size, self.erratic = np.zeros(count), np.zeros(count, bool)
        self.frozen = 0  # rows for which no channel has moved
        self.last, self.quantum = np.full(count, np.nan), np.full(count, np.inf)
        self.held: np.ndarray | None = None  # for how many rows, while most other channels moved
        self.since, self.time = np.zeros(count), 0.0

    def stuck(self, time: float, values: np.ndarray) -> np.ndarray | None:
        """Channels that hold a value, while most others move, for longer than their resolution explains."""
        change, before, self.time = abs(values - self.last), self.time, time
        np.copyto(self.last, values, where=values == values)
        np.minimum(self.quantum, change, out=self.quantum, where=(moved := change > 0))
        if np.count_nonzero(change) == len(change):
            self.frozen = 0
            self.held = None if self.held is None or moved.all() else self.held * ~moved
            return None
        same, rows = change == 0, np.zeros(len(change)) if self.held is None else self.held
        self.frozen = 0 if moved.any() else self.frozen + 1
        self.since = np.where(rows == 0, before, self.since)
        self.held = rows * ~moved + same * (moved.sum() >= same.sum())
        steps = np.fmin(self.held, (time - self.since) / self.step)
        expected, resolution = self.limits.movement * np.sqrt(steps), np.nan_to_num(self.quantum, posinf=0)
        return same & self.suspect & (steps >= 5) & (expected > np.maximum(5 * resolution, NEGLIGIBLE))

    def screen(
        self, trial: Callable[[np.ndarray], Step], sight: Sight, values: np.ndarray, present: np.ndarray
    ) -> Verdict:
        """Set the worst channels aside until the rest agree, then readmit all that do not stand out."""

        def judge(out: np.ndarray) -> tuple[Verdict, np.ndarray]:
            used = present & ~out
            verdict = Verdict.of(trial(used), sight, values, used)
            lasting = self.bias * np.sign(verdict.score) * (self.limits.spike / self.limits.bias)
            return verdict, np.maximum(abs(verdict.score), lasting) / self.limits.spike

        if np.count_nonzero(absurd := abs(values) > ABSURD):
            present = present & ~(absurd & self.suspect)
        self._find_erratic()
        out = (self.out | self.erratic) & present
        verdict, severity = judge(out)
        if not (np.count_nonzero(severity > 1) or np.count_nonzero(out)):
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
        guilty = self._guilty(verdict, severity, sight, np.where(present, values, 0), out)
        return verdict if (guilty == out).all() else judge(guilty)[0]

    def _guilty(
        self, verdict: Verdict, severity: np.ndarray, sight: Sight, values: np.ndarray, out: np.ndarray
    ) -> np.ndarray:
        """Those of the channels left `out` that stand out from the rest, with no neighbours to back them."""
        usual = max(np.median(abs(verdict.score[verdict.used])) / 0.675, 1) if verdict.count else 1
        guilty = out & (severity > usual * np.where(self.out, 0.6, 1)) & (abs(verdict.error) > NEGLIGIBLE)
        # A gust shows in the residuals, a sudden change in the forecast's error, a lasting one in the values.
        surprise = (values - sight.operator @ verdict.step.forecast) * (verdict.used | out)
        expected = ((sight.operator @ verdict.step.stage.prior) * sight.operator).sum(1) + sight.noise
        guilty &= ~self._corroborated(verdict.error, severity)
        guilty &= ~self._corroborated(surprise, 1.0 * (surprise**2 > 9 * usual**2 * expected))
        if guilty.sum() >= max((verdict.count + out.sum()) // 3, 3):  # too many to be faults
            guilty[:] = False
        return (guilty | (out & self.erratic)) & ~self._corroborated(values, 1.0 * (abs(values) > 3))

    def _find_erratic(self) -> None:
        """Channels that scatter far more than the rest. One at a time, since each disturbs its neighbours."""
        if self.square.max() < 3 or len(self.square) < 4:
            self.erratic.fill(False)
            return
        limit = self.limits.scatter * max(np.median(self.square), QUIET)
        self.erratic &= self.square > limit / 3
        candidates = self.square * (self.suspect & ~self.erratic & ~self.out & (self.size > NEGLIGIBLE**2))
        # Neighbours of a faulty channel lean against it; in a gust they lean with it.
        candidates *= ~self._corroborated(self.bias, 1.0 * (abs(self.bias) > 0.7))
        if candidates.max() > limit and self.erratic.sum() < len(candidates) // 3:
            self.erratic[candidates.argmax()] = True
            self.square = np.where(self.erratic, self.square, 1)

    def _corroborated(self, error: np.ndarray, severity: np.ndarray) -> np.ndarray:
        """A gust: neighbours that were healthy until now deviate the same way, by a like amount."""
        neighbours = self.limits.neighbours
        ratio = error[neighbours] / np.where(error == 0, np.inf, error)[:, None]
        notable = severity[neighbours] > 0.2 * severity[:, None]
        witness = (neighbours >= 0) & ~self.out[neighbours] & notable & (ratio > 0.15)
        core = (witness & (ratio < 4) & (ratio > 0.25)).sum(1) >= np.clip((neighbours >= 0).sum(1), 1, 2)
        return core | (witness & core[neighbours]).any(1)

    def accept(self, verdict: Verdict, present: np.ndarray, share: float) -> None:
        """`share` is how much of a training step has passed: faster rows are no fresh evidence."""
        memory = MEMORY * share
        score = np.minimum(np.maximum(verdict.score, -self.limits.spike), self.limits.spike)
        np.add(self.bias, memory * (score - self.bias), out=self.bias, where=present)
        np.add(self.square, memory * (score * score - self.square), out=self.square, where=present)
        self.size += memory * (np.square(verdict.error) - self.size)
        np.logical_not(verdict.used, out=self.out, where=present)
