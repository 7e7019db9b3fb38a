"""Deciding when the `Levels` need estimating anew, and from which rows.

The misfit is the running mean squared score of each group of channels, and of all of them together. While
it is about 1, as the filter expects, nothing changes.
"""

from collections import deque
from dataclasses import replace
from itertools import pairwise

import numpy as np

from fullfield.methods.auto.lag import LagMeter
from fullfield.methods.auto.likelihood import EVIDENCE, Likelihood, mean_misfit, misfit_sums, replay
from fullfield.methods.auto.limits import NEGLIGIBLE, Limits
from fullfield.methods.auto.residuals import Observation, Residuals, residuals_of
from fullfield.methods.auto.state_space import Levels, StateSpace, System
from fullfield.numerics.jitter import Jitter
from fullfield.numerics.kalman import NEARLY_ON_TIME, Filter

READINGS = 200  # in the last rows: enough to place a variance within 10%
FEWEST_ROWS = 4  # to tell what lasts from what does not
MOST_ROWS = 48  # so that even one channel answers a change within a few cycles
CHANCE = 4.3  # standard deviations that a Gaussian passes at `limits.FALSE_ALARMS`
SLACK = 3  # a misfit this many times lower than at the last estimate shows that a level is too high,
SLACK_READINGS = 50  # if it rests on so many readings that chance never takes it there
SETTLED = 2  # windows after an alarm, by when its first rows, and the filter's start on them, have passed
WORTH_CHANGING = EVIDENCE / 2  # less than a new level must save, but enough not to restart on chance
ROUNDING = 1e-10  # a mean squared residual under this is that of single-precision data


class Adaptation:
    def __init__(self, model: StateSpace, limits: Limits, least_process_noise: float) -> None:
        self.model, self.limits, self.groups = model, limits.misfit, len(limits.misfit) - 1
        self.channels = len(model.domain.channels)
        self.misfit = np.ones(self.groups + 1)
        self.baseline = self.misfit  # what the last estimate left
        self.window: deque[Observation] = deque(maxlen=MOST_ROWS)  # rows at least a step apart
        self.latest: deque[Observation] = deque(maxlen=MOST_ROWS)  # at their own rate
        self.jitter = Jitter()
        # An estimate from a change's first rows is repeated whenever their number has doubled.
        self.since_alarm, self.due = 0.0, np.inf
        self.lag = LagMeter(least_process_noise)
        self.watches_lag = np.isfinite(self.limits).all()  # not while the limits are being learnt

    def alarm(self, residuals: Residuals, levels: Levels, steps: float) -> bool:
        """Take in a row, `steps` (up to 1) after the last. Returns whether to estimate the levels anew."""
        counts, sums = misfit_sums(residuals, self.groups)
        if not counts[-1]:
            return False
        rows = _rows_for(float(counts[-1]))
        self.misfit = self.misfit + (sums - counts * self.misfit) / np.maximum(counts, 1) * (steps / rows)
        self.since_alarm += steps
        relative = self.misfit / np.maximum(self.baseline, 1)
        high = relative > self.limits
        if np.count_nonzero(high) and np.square(residuals.values).mean() > ROUNDING:
            by_chance = relative < _chance_misfit(counts.clip(1) * rows)
            if (high & ~by_chance).any():
                self.since_alarm, self.due = 0, FEWEST_ROWS
                return True
        if self.since_alarm >= self.due:
            self.due = 2 * self.due if levels.active else np.inf
            # Long after an alarm whose levels have gone, an estimate could find one only by chance.
            return levels.active or self.since_alarm <= SETTLED * MOST_ROWS
        if not levels.active:
            return False
        return bool(((SLACK * self.misfit < self.baseline) & (counts * rows >= SLACK_READINGS)).any())

    def unlagged(self, residuals: Residuals, system: System) -> System | None:
        """The system to go on with, if the filter has lagged the readings or overshot them."""
        if not (self.watches_lag and self.lag.alarm(residuals.step, system)):
            return None
        return self.model.system(replace(system.levels, process_noise=self.lag.process_noise))

    def culprit(self, row: Observation, system: System) -> tuple[int, float] | None:
        """The one channel without which the last rows would fit, if any, and its mean squared score."""
        rows = self._last_rows(row)
        replayed = list(replay(rows, system))
        energy = np.mean([np.square(r.scores * r.observation.used)[: self.channels] for r in replayed], 0)
        worst = int(energy.argmax())
        if max(abs(r.values[worst]) for r in replayed) < NEGLIGIBLE or not row.used[worst]:
            return None
        others = [other.without(np.arange(self.channels) == worst) for other in rows]
        limit = self.limits * np.maximum(self.baseline, 1)
        fails_with_it = (mean_misfit(replayed, self.groups) > limit).any()
        fits_without = (mean_misfit(replay(others, system), self.groups) < limit).all()
        return (worst, energy[worst]) if fails_with_it and fits_without else None

    def estimate(self, row: Observation, system: System) -> System | None:
        """The system to start again with; None if the filter can go on as it is."""
        rows, current = self._last_rows(row), system.levels.array
        likelihood = Likelihood(self.model, rows, self._most_noise(row))
        best = likelihood.none.array
        if not likelihood.is_calm(best):
            # Once the rows lie well after the alarm, the explanation stands and only its size may change.
            settled = self.since_alarm > SETTLED * len(rows) and current.any()
            best = likelihood.refined(current) if settled else likelihood.maximum()
            if likelihood.cost(best) > likelihood.cost(current) - WORTH_CHANGING:
                best = current
        # A lag builds up over more rows than these, so their likelihood cannot tell that it is over.
        levels = Levels.from_array(best)
        levels = replace(levels, process_noise=max(levels.process_noise, self.lag.process_noise))
        if not np.array_equal(levels.array, current):
            return self.model.system(levels)
        self.baseline = self.misfit
        # An alarm that no level explains was the filter's own doing: an earlier row had misled it.
        return system if self.since_alarm == 0 else None

    def restart(self, row: Observation, system: System) -> Filter:
        """A filter that has run on the last rows before this one, and knows of no earlier ones."""
        *earlier, last = self._last_rows(row)
        kalman_filter = system.filter()
        replayed = [*replay(earlier, system, kalman_filter), residuals_of(last, system, kalman_filter)]
        # The first rows of a filter that starts from nothing are not typical.
        self.misfit = self.baseline = mean_misfit(replayed[len(replayed) // 2 :], self.groups)
        return kalman_filter

    def accept(self, row: Observation) -> None:
        if self.latest:
            self.jitter.update((row.time - self.latest[-1].time) / self.model.step)
        self.latest.append(row)
        if not self.window or self._apart(self.window[-1], row):
            self.window.append(row)

    @property
    def is_young(self) -> bool:
        """Whether the filter has had some rows, but too few to have outgrown the first."""
        return 0 < len(self.window) < _rows_for(self.channels)

    def _apart(self, earlier: Observation, later: Observation) -> bool:
        """Independent cases have no step, and are always apart."""
        early = 1 - (later.time - earlier.time) / self.model.step
        return not early > NEARLY_ON_TIME or self.jitter.explains(early)

    def _last_rows(self, row: Observation) -> list[Observation]:
        """The rows to estimate from, without the channels that have been set aside since."""
        aside = row.left_out[: self.channels]
        earlier = [other.without(aside) for other in self.window if self._apart(other, row)]
        return [*(other for other in earlier if other.used.any()), row][-_rows_for(row.used.sum()) :]

    def _most_noise(self, row: Observation) -> np.ndarray:
        """By group, the mean squared change from row to row. White noise makes twice its variance."""
        counts, sums = np.zeros((2, self.groups))
        for before, after in pairwise([*self.latest, row][-_rows_for(row.used.sum()) :]):
            if before.sightings is None and after.sightings is None:
                both = before.used & after.used
                counts += np.bincount(after.group[both], minlength=self.groups)
                sums += np.bincount(
                    after.group[both], np.square(after.values - before.values)[both], self.groups
                )
        return np.where(counts > 0, sums / counts.clip(1), np.inf)


def _rows_for(readings: float) -> int:
    """How many rows of so many readings an estimate needs."""
    return min(max(round(READINGS / max(readings, 1)), FEWEST_ROWS), MOST_ROWS)


def _chance_misfit(count: np.ndarray) -> np.ndarray:
    """The mean of so many squared Gaussians that chance explains (Wilson and Hilferty, 1931)."""
    variance = 2 / (9 * count)
    return (1 - variance + CHANCE * np.sqrt(variance)) ** 3
