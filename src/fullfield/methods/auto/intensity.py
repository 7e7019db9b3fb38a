"""Whether the readings fluctuate more or less, or faster or slower, than they did in training.

A flow that runs a little faster fits the modes well, so no single row shows it. Its power adds up over rows.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import Self

import numpy as np

from fullfield.methods.protocol import Tree
from fullfield.sensors.record import Record

MEMORIES_PER_RUN = 30  # training must hold so many, to show how the running mean varies
LONGEST_MEMORY = 512  # rows, so that a change in a long record is still told soon
IN_SEQUENCE = 0.3  # the correlation of consecutive rows above which a record follows the flow in time
SLOW_ENOUGH = 0.8  # the correlation at the lag for changes: over a shorter one, noise would outweigh the flow
BEYOND = 1.5  # times the highest power among independent cases; a little more than that is no surprise
LAG_TOLERANCE = 0.03  # a lag that is further off would itself look like another pace
DEVIATIONS = 5  # of the running mean's logarithm in training
LEAST_POWER = 0.01  # stands in for what is left when the noise is taken for all of it
LEAST_CHANGE = 0.15  # in that logarithm: 7% in amplitude, under what a tunnel 10% faster shows


@dataclass(frozen=True)
class Intensity:
    """The usual power of the readings or, with a `lag`, of their changes over that time.

    Power is the sum of their squares over the sum of their `usual` squares.
    """

    lag: float
    usual: np.ndarray  # each channel's mean square in training
    memory: float  # of the running mean, in training rows; 1 if those are independent cases
    interval: float  # between training rows
    lowest: float  # the logarithm of the running mean stays between these
    highest: float

    def to_tree(self) -> Tree:
        return {
            "lag": self.lag,
            "usual": self.usual,
            "memory": self.memory,
            "interval": self.interval,
            "lowest": self.lowest,
            "highest": self.highest,
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls(*(tree[key] for key in ("lag", "usual", "memory", "interval", "lowest", "highest")))


def learn_intensities(record: Record, longest_run: float) -> tuple[Intensity, ...]:
    """`longest_run` is a duration. Only a record that follows the flow in time has a pace."""
    values = np.nan_to_num(record.values)

    def correlation(rows: int) -> float:
        return float(np.vdot(values[rows:], values[:-rows]) / (np.vdot(values, values) + 1e-300))

    memory = min(longest_run / record.step / MEMORIES_PER_RUN, LONGEST_MEMORY)
    if memory <= 1 or correlation(1) < IN_SEQUENCE:
        usual, power = _power(record.values)
        return (Intensity(0, usual, 1, record.step, -np.inf, float(np.log(BEYOND * power.max(initial=1)))),)
    rows = next((rows for rows in range(1, int(memory) + 1) if correlation(rows) < SLOW_ENOUGH), None)
    amplitude = _running(record.values, 0, memory, record.step)
    if rows is None:
        return (amplitude,)
    changes = record.values - record.at(record.times - rows * record.step)
    return amplitude, _running(changes, rows * record.step, memory, record.step)


def _power(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean square, and the power of each row that has readings."""
    present, squares = np.isfinite(values), np.square(np.nan_to_num(values))
    usual = squares.sum(0) / present.sum(0).clip(1)
    expected = present @ usual
    return usual, squares.sum(1)[expected > 0] / expected[expected > 0]


def _running(values: np.ndarray, lag: float, memory: float, interval: float) -> Intensity:
    usual, power = _power(values)
    running, logarithms = 1.0, [0.0]
    for value in power.tolist():
        running += (value - running) / memory
        logarithms.append(np.log(running))
    centre, width = np.mean(logarithms), DEVIATIONS * np.std(logarithms)
    lowest = min(centre - width, min(logarithms) - LEAST_CHANGE)
    highest = max(centre + width, max(logarithms) + LEAST_CHANGE)
    return Intensity(lag, usual, memory, interval, float(lowest), float(highest))


class IntensityMeter:
    def __init__(self, intensity: Intensity) -> None:
        self.intensity, self.total = intensity, float(intensity.usual.sum())
        self.counted = intensity.usual > 0
        self.earlier: deque[tuple[float, np.ndarray]] = deque()
        self.time, self.power, self.change = -np.inf, 1.0, 0.0

    def update(self, time: float, values: np.ndarray, noise: np.ndarray) -> float:
        """The logarithm of the running power if it is outside its limits, and else zero.

        `values` are NaN where they are not in use, and `noise` is the variance that training did not have.
        """
        intensity = self.intensity
        if intensity.lag:
            values, noise = values - self._lagged(time, values), 2 * noise
        used = self.counted & np.isfinite(values)
        if not (expected := float(intensity.usual @ used)):
            return self.change
        values, noise_share = values[used], float(noise @ used) / expected
        rows = min((time - self.time) / intensity.interval, 1) if intensity.memory > 1 else 1
        self.time = time
        self.power += (float(values @ values) / expected - noise_share - self.power) * rows / intensity.memory
        # Noise, and lost channels, make the power vary more than it did in training, each by about its share.
        # A small share of the power is the same change in its logarithm.
        margin = noise_share + (self.total / expected - 1)
        logarithm = math.log(max(self.power, LEAST_POWER))
        usual = intensity.lowest - margin <= logarithm <= intensity.highest + margin
        # A lasting change is measured from the usual power, and a single case from the highest seen.
        reference = 0 if intensity.memory > 1 else intensity.highest - math.log(BEYOND)
        self.change = 0.0 if usual else logarithm - reference
        return self.change

    def _lagged(self, time: float, values: np.ndarray) -> np.ndarray | float:
        """The row one lag ago, if there was one."""
        lag = self.intensity.lag
        tolerance = lag * LAG_TOLERANCE
        self.earlier.append((time, values))
        while self.earlier[0][0] < time - lag - tolerance:
            self.earlier.popleft()
        then, before = self.earlier[0]
        return before if then <= time - lag + tolerance else np.nan
