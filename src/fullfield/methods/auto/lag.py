"""Noticing that the filter lags the flow.

With noisy readings of a regular flow, the filter averages over very many rows. A pace that differs by a
thousandth then leaves it many standard deviations behind, long before the misfit shows that amid the noise.
What does show is that each correction points the same way as the last ones. In a filter with the right
process noise they are independent.
"""

import math

import numpy as np

from fullfield.methods.auto.state_space import System
from fullfield.numerics.gaussian import TINY
from fullfield.numerics.kalman import Step

FADING = 0.97  # of the earlier corrections in each step: they sum over about thirty
ALLOWANCE, LIMIT = 0.15, 17  # of Page's cumulative sum; chance passes the limit once in about 5,000 rows
MEMORY = 4  # rows that the filter still averages over, after it has lagged by a row's standard deviation
FACTOR = 4  # by which each later alarm changes the process noise, to halve or double that memory
LONG_MEMORY = 16  # rows; a filter that forgets sooner cannot fall far behind
LOST_AFTER = 2  # steps without a row that continues the last one


class LagMeter:
    def __init__(self, process_noise: float) -> None:
        self.process_noise = process_noise  # the least that the filter needs
        self.system: System | None = None
        self.averages_noise = False  # whether that system does
        self._forget()

    def _forget(self) -> None:
        self.time, self.corrections = np.nan, np.zeros(0)
        self.lagging = self.overshooting = 0.0
        self.rows = 0  # for which it has been lagging

    def alarm(self, step: Step, system: System) -> bool:
        """Take in a step of the filter. Returns whether `process_noise` has changed."""
        if system is not self.system:
            self.system, self.averages_noise = system, _averages_noise(system)
        if not self.averages_noise:
            return False
        dynamics = step.stage.dynamics
        if dynamics is None or step.before != self.time or len(self.corrections) != len(step.state):
            # Rows faster than the dynamics form several chains, of which one is followed.
            if not step.time - self.time < LOST_AFTER * system.model.step:
                self.time, self.corrections = step.time, np.zeros_like(step.state)
            return False
        earlier = dynamics.transition @ self.corrections
        correction = step.state - step.forecast
        # Only its direction counts, or the large ones of a young filter would drown the rest.
        seen = step.seen(correction)
        direction = correction / (math.sqrt(seen @ seen) + TINY)
        self.time, self.corrections = step.time, FADING * earlier + direction
        expected = step.seen(earlier)
        duals = step.update.solve(expected)
        score = float(duals @ step.innovation) / math.sqrt(abs(duals @ expected) + TINY)
        self.lagging = max(self.lagging + score - ALLOWANCE, 0)
        self.rows = self.rows + 1 if self.lagging else 0
        self.overshooting = max(self.overshooting - score - ALLOWANCE, 0)

        if self.lagging > LIMIT:
            lag = self.lagging / self.rows + ALLOWANCE
            needed = _process_noise_for(MEMORY / lag, system)
            self.process_noise = min(max(FACTOR * system.levels.process_noise, needed), 1)
        elif self.overshooting > LIMIT and self.process_noise:
            self.process_noise /= FACTOR
        else:
            return False
        self._forget()
        return True


def _averages_noise(system: System) -> bool:
    """Elsewhere innovations are mostly what the basis or the dynamics leave out, which lasts anyway."""
    model = system.model
    noisy = model.persistence and system.sensor_noise.sum() > model.unresolved.variance.sum()
    return bool(noisy and model.renewal < _process_noise_for(LONG_MEMORY, system))


def _process_noise_for(memory: float, system: System) -> float:
    """A random walk's filter remembers √(a row's variance ÷ process noise) rows; here, for the first mode."""
    precision = np.sum(np.square(system.model.domain.operator[:, 0]) / system.observer.noise)
    return 1 / (precision * memory**2 + TINY)
