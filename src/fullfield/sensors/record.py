"""Readings as arrays."""

from collections.abc import Callable, Iterable, Iterator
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

    @property
    def log(self) -> "Log":
        read = self.values[: len(self.times) - self.ahead]
        return Log(self.times, lambda: [read], self.roaming, self.ahead, self.independent)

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


@dataclass(frozen=True)
class Log:
    """A `Record` of any length. Its values come a block at a time, perhaps from a file."""

    times: np.ndarray
    blocks: Callable[[], Iterable[np.ndarray]]  # of all the rows but those `ahead`, from the first
    roaming: tuple[Roaming | None, ...] = ()
    ahead: int = 0
    independent: bool = False

    def timed_blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The times and the values of each block, and last of the empty rows."""
        start = 0
        for block in self.blocks():
            yield self.times[start : start + len(block)], block
            start += len(block)
        if self.ahead:
            yield self.times[start:], np.full((self.ahead, block.shape[1]), np.nan)

    def whole(self) -> Record:
        values = np.concatenate([block for _, block in self.timed_blocks()])
        return Record(self.times, values, self.roaming, self.ahead, self.independent)

    def around(self, rows: np.ndarray, length: int, margin: int, duration: float) -> slice:
        """The whole stretches of that `length` in which some `rows` lie, and beyond each end the more of
        `margin` rows and a `duration`. Forecasts belong to the stretch of the last reading."""
        count = len(self.times)
        first, last = (np.minimum(rows[[0, -1]], count - self.ahead - 1) // length).tolist()
        start, stop = first * length, min(max((last + 1) * length, int(rows[-1]) + 1), count)
        early, late = np.searchsorted(
            self.times, self.times[[start, stop - 1]] + [-duration, duration]
        ).tolist()
        return slice(max(min(start - margin, early), 0), min(max(stop + margin, late), count))
