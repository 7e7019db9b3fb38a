"""Checking each row's field against its own readings, and mending the rows that fail.

The output is a product of three factors that all grow with the readings, so outside the training
range its error can grow as their cube. Nothing makes the output meet the sensors, so its residuals
there are a sample of that error, whatever the cause.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fullfield.methods.svdnet.spread import Spread

MOST_MISFIT = 2.5  # times the usual; at that, a 95% band of the usual width would hold little over half
# Leaving out its largest readings flatters any row. So they are faults only if the others then pass a
# stricter limit, or fit many times better than the whole row can be made to.
MENDED_MISFIT = 2
CLEAR_GAIN = 3
SUSPECT_SCORE = 4  # standard deviations, which one Gaussian reading in 16,000 exceeds
MOST_SUSPECTS = 1 / 5  # of a row's readings: more are an event, and not a fault
SHRINKAGES = (1 / 2, 1 / 4, 0)  # of the anomalies of an unfamiliar row, tried in search of a closer field


@dataclass(frozen=True)
class CheckedRows:
    """What the network should read in each row, and how far to believe what it makes of that."""

    inputs: np.ndarray  # (time, channel)
    set_aside: np.ndarray  # (time, channel)
    unfamiliar: np.ndarray  # (time,)
    widening: np.ndarray  # (time, variable): the factor on the usual error
    local_error: np.ndarray  # (time, channel): a further error, around that sensor


@dataclass(frozen=True)
class RowCheck:
    predict: Callable[[np.ndarray], np.ndarray]  # from complete readings, the output at the same channels
    spread: Spread
    variable: np.ndarray  # of each channel
    usual: np.ndarray  # (channel,): the RMS residual of its variable on the validation snapshots

    def check(self, readings: np.ndarray, trusted: np.ndarray) -> CheckedRows:
        """A row that the network fits about as well as usual passes unchanged."""
        inputs, uncertainty = self._completed(readings)
        residuals = self._residuals(inputs, inputs, uncertainty)
        unfamiliar = self._worst_misfit(residuals) > MOST_MISFIT
        set_aside = np.zeros(readings.shape, bool)
        if len(rows := np.flatnonzero(unfamiliar)):
            inputs[rows], residuals[rows] = self._shrunk(inputs[rows], uncertainty[rows], residuals[rows])
            suspects = self._suspects(readings[rows], trusted)
            mended, remaining = self._without(suspects, readings[rows])
            needed = np.maximum(MENDED_MISFIT, self._worst_misfit(residuals[rows]) / CLEAR_GAIN)
            cured = suspects.any(1) & (self._worst_misfit(remaining) <= needed)
            rows = rows[cured]
            set_aside[rows], inputs[rows], residuals[rows] = suspects[cured], mended[cured], remaining[cured]
            unfamiliar[rows] = self._worst_misfit(residuals[rows]) > MOST_MISFIT

        local_error = np.where(unfamiliar[:, None], residuals, 0)
        # A reading that is set aside may still be true, so the band around its sensor reaches it.
        local_error = np.where(set_aside, abs(readings - inputs), local_error)
        return CheckedRows(inputs, set_aside, unfamiliar, self._misfit(residuals).clip(1), local_error)

    def _suspects(self, readings: np.ndarray, trusted: np.ndarray) -> np.ndarray:
        """The readings that are far from training, in the rows that have few such."""
        suspects = self._is_far(readings) & ~trusted
        few = suspects.sum(1) <= MOST_SUSPECTS * np.isfinite(readings).sum(1)
        return suspects & few[:, None]

    def _without(self, suspects: np.ndarray, readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Inputs in which the suspects are filled in from the other readings, and their residuals."""
        inputs, uncertainty = self._completed(np.where(suspects, np.nan, readings))
        # A spike that has leaked into other readings, as in filtered data, comes back in their guess.
        inputs = np.where(suspects & self._is_far(inputs), self.spread.mean, inputs)
        return inputs, self._residuals(inputs, inputs, uncertainty)

    def _shrunk(
        self, readings: np.ndarray, uncertainty: np.ndarray, residuals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Inputs drawn as far towards the training mean as fits the readings best, and their residuals."""
        inputs = readings
        for share in SHRINKAGES:
            candidate = self.spread.mean + share * (readings - self.spread.mean)
            remaining = self._residuals(candidate, readings, uncertainty)
            better = self._misfit(remaining).sum(1) <= self._misfit(residuals).sum(1)
            inputs = np.where(better[:, None], candidate, inputs)
            residuals = np.where(better[:, None], remaining, residuals)
        return inputs, residuals

    def _is_far(self, readings: np.ndarray) -> np.ndarray:
        return abs(self.spread.scores(readings)) > SUSPECT_SCORE

    def _completed(self, readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A copy with no gaps, and the standard deviation of what fills them."""
        variance = self.spread.completion_variance(np.isnan(readings))
        return self.spread.complete(readings).copy(), np.sqrt(variance)

    def _residuals(self, inputs: np.ndarray, readings: np.ndarray, uncertainty: np.ndarray) -> np.ndarray:
        """|output − reading| at each channel; for a reading that was filled in, the RMS to expect of that."""
        with np.errstate(over="ignore", invalid="ignore"):
            residuals = np.hypot(self.predict(inputs) - readings, uncertainty)
        return np.where(np.isnan(residuals), np.inf, residuals)  # the output overflowed

    def _misfit(self, residuals: np.ndarray) -> np.ndarray:
        """(time, variable): the RMS residual over the usual one."""
        with np.errstate(over="ignore"):
            squares = np.square(residuals / self.usual)
        return np.sqrt(np.stack([squares[:, own].mean(1) for own in self._by_variable], 1))

    def _worst_misfit(self, residuals: np.ndarray) -> np.ndarray:
        return self._misfit(residuals).max(1)

    @cached_property
    def _by_variable(self) -> list[np.ndarray]:
        return [np.flatnonzero(self.variable == v) for v in np.unique(self.variable)]
