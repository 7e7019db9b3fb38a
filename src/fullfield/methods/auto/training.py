"""The training data in the compact, scaled form that the experts learn from, and its folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fullfield.methods.protocol import Record

LEAD_IN = 40  # readings before a held-out block that an expert may use, as it could in service


@dataclass(frozen=True)
class Beside:
    """The field `shift` grid points away from the sample and the channels, each way along each axis."""

    shift: int
    sample: np.ndarray  # (time, variable, direction, point)
    channels: np.ndarray  # (time, direction, channel)


@dataclass(frozen=True)
class Training:
    """Values are fluctuations in units of their variable's RMS. Runs lie far apart on one time line."""

    times: np.ndarray
    step: float
    follows: np.ndarray  # whether each snapshot is one step after the one before
    runs: np.ndarray
    scores: np.ndarray  # (time, mode)
    rank: int
    sample: np.ndarray  # (time, variable, point) at a fair sample of points
    sample_positions: np.ndarray
    clean: np.ndarray  # (time, channel): what perfect sensors would read
    readings: np.ndarray  # (time, channel): what the real ones read; NaN if they did not
    record: Record  # the real readings at their own rate
    noise: np.ndarray  # variance of each channel
    variable: np.ndarray  # of each channel; -1 if it is no part of the field
    positions: np.ndarray  # of each channel
    periods: np.ndarray  # of each axis; 0 if it does not wrap
    beside: Beside | None = None

    @cached_property
    def whole(self) -> "Fold":
        return Fold(self, np.arange(len(self.times)), np.arange(0))

    @cached_property
    def folds(self) -> list["Fold"]:
        """Hold out whole runs if there are enough, else blocks of time: never scattered rows."""
        rows = np.arange(len(self.times))
        count = min(8 if len(rows) < 60 else 4 if len(rows) < 1000 else 3, len(rows))
        longest = int(np.clip(len(rows) // 10, 200, 600))
        if self.runs.max() >= min(count, 4) - 1 and np.bincount(self.runs).max() < len(rows) / 2:
            count = min(count, self.runs.max() + 1)
            held = [rows[self.runs % count == k] for k in range(count)]
            tested = [
                np.concatenate(np.array_split(h, 4 * -(-len(h) // longest))[:: -(-len(h) // longest)])
                for h in held
            ]
        else:
            held = tested = [block[-longest:] for block in np.array_split(rows, count)]
        return [Fold(self, np.setdiff1d(rows, h), t) for h, t in zip(held, tested, strict=True)][::-1]


@dataclass(frozen=True)
class Fold:
    """A POD of the `train` rows alone, so that its truncation error shows on the `test` rows."""

    data: Training
    train: np.ndarray
    test: np.ndarray
    learnt: dict[Any, Any] = field(default_factory=dict, init=False)  # results by their settings

    @cached_property
    def _pod(self) -> tuple[np.ndarray, np.ndarray]:
        scores = self.data.scores - self.data.scores[self.train].mean(0)
        if len(self.test):
            energy, vectors = np.linalg.eigh(scores[self.train].T @ scores[self.train])
            scores = scores @ vectors[:, ::-1][:, : max((energy > 1e-14 * energy[-1]).sum(), 1)]
        energy = np.square(scores[self.train]).mean(0).clip(1e-300)
        return (scores / np.sqrt(energy))[:, : self.data.rank], (energy / energy.sum())[: self.data.rank]

    @property
    def coefficients(self) -> np.ndarray:
        """Of every snapshot, with unit variance over the `train` rows."""
        return self._pod[0]

    @property
    def shares(self) -> np.ndarray:
        """Each mode's share of the energy."""
        return self._pod[1]

    @cached_property
    def sensors(self) -> np.ndarray:
        """The basis at the channels, in the rows of a `Patch`."""
        return self._basis(self.data.clean)

    @cached_property
    def sample(self) -> np.ndarray:
        """The basis at the sample points, in the rows of a `Patch`."""
        values = self.data.sample
        return self._basis(values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])

    def modes_of(self, values: np.ndarray) -> np.ndarray:
        """The modes of any quantities given along a first axis of time."""
        weights = np.zeros(self.coefficients.shape, values.dtype)
        weights[self.train] = self.coefficients[self.train] / len(self.train)
        return np.tensordot(weights.T, values, 1)

    def _basis(self, values: np.ndarray) -> np.ndarray:
        swing, coefficients = values[self.train], self.coefficients[self.train].astype(values.dtype)
        mean = swing.mean(0, dtype=float).astype(values.dtype)
        swing -= mean
        modes = coefficients.T @ swing / len(swing)
        spread = np.sqrt(np.einsum("tp,tp->p", swing, swing) / len(swing))
        some = slice(None, None, -(-len(swing) // 400))
        return np.vstack(
            [modes, mean, spread, np.sqrt(np.square(swing[some] - coefficients[some] @ modes).mean(0))]
        )

    @cached_property
    def context(self) -> np.ndarray:
        """The test rows and those that lead up to them."""
        return np.unique((self.test[:, None] - np.arange(LEAD_IN + 1)).clip(0))

    @cached_property
    def scored(self) -> np.ndarray:
        """The test rows, less the start of each run, where no method has any history to go by."""
        runs = self.data.runs
        age, length = np.arange(len(runs)) - np.searchsorted(runs, runs), np.bincount(runs)[runs]
        settled = (age >= np.minimum(length // 8, LEAD_IN // 2))[self.test]
        return self.test[settled] if settled.any() else self.test

    @cached_property
    def truth(self) -> np.ndarray:
        return self.data.sample[self.scored]

    def miss(self, estimate: np.ndarray) -> float:
        """The mean squared error of (scored row, variable, sample point) values."""
        error = (estimate - self.truth).ravel()
        return float(error @ error) / len(error)


def descend(
    cost: Callable[[np.ndarray], float], start: Sequence[float], steps: Sequence[float]
) -> np.ndarray:
    """Coordinate search: one sweep over the settings for each step length, moving while it pays."""
    best = np.array(start, float)
    lowest = cost(best)
    for step in steps:
        for move in step * np.eye(len(best)):
            for direction in (move, -move):
                origin = best
                for _ in range(6):
                    if not (value := cost(best + direction)) < lowest * (1 - 3e-4):
                        break
                    best, lowest = best + direction, value
                if best is not origin:
                    break
    return best
