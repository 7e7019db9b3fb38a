"""Comparing each reading of a row with its prediction from the past and from the other channels."""

from typing import NamedTuple

import numpy as np

from fullfield.methods.auto.state_space import Sightings, System
from fullfield.numerics.kalman import Filter, Step


class Observation(NamedTuple):
    """One row, scaled. Its arrays have the model's own channels, and then any moving sensors."""

    time: float
    values: np.ndarray
    group: np.ndarray
    used: np.ndarray
    sightings: Sightings | None

    @property
    def left_out(self) -> np.ndarray:
        """Whether each channel has a reading that is not in use."""
        return np.isfinite(self.values) & ~self.used

    def without(self, channels: np.ndarray) -> "Observation":
        """Not using those of the model's own channels that are marked."""
        if not np.count_nonzero(channels):
            return self
        used = self.used.copy()
        used[: len(channels)] &= ~channels
        return self._replace(used=used)


class Residuals(NamedTuple):
    """Arrays are like those of the observation, with zeros where there is no reading."""

    observation: Observation
    step: Step
    values: np.ndarray  # each reading less its prediction
    precision: np.ndarray  # 1 / the variance of that
    scores: np.ndarray  # the same in standard deviations
    chi_square: float  # of all the innovations together


def residuals_of(observation: Observation, system: System, kalman_filter: Filter) -> Residuals:
    """For a channel in use that is the leave-one-out residual, (S⁻¹ v) / diag S⁻¹ for innovations v."""
    time, readings, _, used, sightings = observation
    observer = system.observer_with(sightings)
    step = kalman_filter.propose(time, observer, readings, used)
    duals, precision = step.update.solve(step.innovation), step.update.precision
    values = duals / precision
    if len(duals) < len(used):
        all_values, all_precision = np.zeros((2, len(used)))
        all_values[used], all_precision[used] = values, precision
        if len(left_out := np.flatnonzero(observation.left_out)):
            mean, variance = observer.predicted(left_out, step, readings, used)
            all_values[left_out], all_precision[left_out] = readings[left_out] - mean, 1 / variance
        values, precision = all_values, all_precision
    scores = values * np.sqrt(precision)
    return Residuals(observation, step, values, precision, scores, abs(duals @ step.innovation))
