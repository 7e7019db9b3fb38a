"""What a model asks of a method.

A method is a frozen dataclass of arrays, numbers, strings, tuples and further such dataclasses,
which is all that saving it needs. Fields are (time, variable, point) arrays in the data's units.
"""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from fullfield.field.clock import STEP_TOLERANCE, nearest, usual_step
from fullfield.sensors import Probe

Points = slice | np.ndarray


@dataclass(frozen=True)
class Record:
    """Readings in time order: (time, channel) values, NaN where missing."""

    times: np.ndarray
    values: np.ndarray
    ahead: int = 0  # the last so many rows are empty, to be forecast

    def at(self, times: np.ndarray, step: float | None = None) -> np.ndarray:
        """The readings at any array of times: interpolated between rows about a `step` apart, else NaN."""
        step = step or float(np.nan_to_num(usual_step(self.times), nan=1))
        closest = nearest(self.times, times)
        offset = times - self.times[closest]
        other = (closest + np.sign(offset).astype(int)).clip(0, len(self.times) - 1)
        span = abs(self.times[other] - self.times[closest])
        between = (abs(offset) > 1e-4 * step) & (span > 0) & (span <= (1 + STEP_TOLERANCE) * step)
        values = self.values[closest]
        share = (abs(offset[between]) / span[between])[:, None]
        values[between] += share * (self.values[other[between]] - values[between])
        values[~between & (abs(offset) > 0.02 * step)] = np.nan
        return values


@dataclass(frozen=True)
class Sighting:
    """What moving sensors read at one time; each array has an entry for each reading."""

    time: float
    probe: Probe
    variable: np.ndarray
    values: np.ndarray
    noise: np.ndarray  # NaN where it is not stated


class Estimate(Protocol):
    """The fields of a whole record in a compact form, expanded on demand."""

    @property
    def set_aside(self) -> np.ndarray:
        """(time, channel): readings that were judged faulty and left out."""

    @property
    def unfamiliar(self) -> np.ndarray:
        """(time,): whether conditions were unlike the training data."""

    def mean(self, rows: np.ndarray, points: Points) -> np.ndarray: ...

    def std(self, rows: np.ndarray, points: Points) -> np.ndarray: ...


class Stream(Protocol):
    def update(self, time: float, values: np.ndarray) -> Estimate:
        """The causal estimate for one more row, as a record of length one."""


class Method(Protocol):
    name: ClassVar[str]

    def infer(self, record: Record, causal: bool, trusted: np.ndarray) -> Estimate:
        """`trusted` marks the channels that may not be set aside."""

    def stream(self, trusted: np.ndarray) -> Stream: ...
