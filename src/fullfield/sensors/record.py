"""Readings as arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fullfield.field.clock import STEP_TOLERANCE, nearest, usual_step
from fullfield.sensors.probe import Probe

ON_ROW = 1e-4  # of a step: closer than this to a row is that row
NEAR_ROW = 0.02  # of a step: a row this close serves, if there is none on the other side


@dataclass(frozen=True)
class Roaming:
    """What moving sensors read at one time; each array has an entry for each reading."""

    probe: Probe
    positions: np.ndarray
    variable: np.ndarray
    values: np.ndarray
    noise: np.ndarray  # a standard deviation; NaN where it is not stated


@dataclass(frozen=True)
class Record:
    """Readings in time order: (time, channel) values, NaN where missing."""

    times: np.ndarray
    values: np.ndarray
    roaming: tuple[Roaming | None, ...] = ()  # one for each time, if any sensor moves
    ahead: int = 0  # the last so many rows are empty, to be forecast
    independent: bool = False  # whether the rows are separate cases, which say nothing of each other

    @cached_property
    def step(self) -> float:
        """The usual time between rows; 1 for a single row."""
        return float(np.nan_to_num(usual_step(self.times), nan=1))

    def at(self, times: np.ndarray, step: float | None = None) -> np.ndarray:
        """The readings at any array of times: interpolated between rows about a `step` apart, else NaN."""
        step = step or self.step
        closest = nearest(self.times, times)
        offset = times - self.times[closest]
        other = (closest + np.sign(offset).astype(int)).clip(0, len(self.times) - 1)
        span = abs(self.times[other] - self.times[closest])
        between = (abs(offset) > ON_ROW * step) & (span > 0) & (span <= (1 + STEP_TOLERANCE) * step)
        values = self.values[closest]
        share = (abs(offset[between]) / span[between])[:, None]
        values[between] += share * (self.values[other[between]] - values[between])
        values[~between & (abs(offset) > NEAR_ROW * step)] = np.nan
        return values
