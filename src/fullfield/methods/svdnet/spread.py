"""How the training readings vary together, from which missing ones are filled in."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fullfield.messages import FullfieldError, listing
from fullfield.methods.svdnet.targets import components
from fullfield.numerics import gaussian
from fullfield.sensors import Channels

UNEXPLAINED = 1e-3  # the share of a reading's variance that the other readings are not trusted to explain


@dataclass(frozen=True)
class Spread:
    mean: np.ndarray
    unit: np.ndarray
    root: np.ndarray  # (component, channel), with orthogonal rows: rootᵀ root is the covariance in `unit`s

    @classmethod
    def of(cls, readings: np.ndarray, channels: Channels, rng: np.random.Generator) -> Self:
        if (dead := np.isnan(readings).all(0)).any():
            names = listing(np.array(channels.names)[dead])
            raise FullfieldError(
                f"There are no readings of {names} in the training period; drop those sensors."
            )
        mean = np.nanmean(readings, 0)
        anomalies = np.nan_to_num(readings - mean)
        # One unit for each variable, or rounding in a nearly constant channel would pass for signal.
        variance = np.bincount(channels.variable, np.square(anomalies).mean(0)) / np.bincount(
            channels.variable
        )
        unit = np.sqrt(np.where(variance > 0, variance, 1))[channels.variable]
        return cls(mean, unit, components(anomalies / unit, rng))

    def complete(self, readings: np.ndarray) -> np.ndarray:
        missing = np.isnan(readings)
        if not missing.any():
            return readings
        guess = gaussian.complete(self._precision, (readings - self.mean) / self.unit)
        return np.where(missing, self.mean + self.unit * guess, readings)

    def completion_variance(self, missing: np.ndarray) -> np.ndarray:
        """The error variance of each value that `complete` fills in, and zero for the others."""
        if not missing.any():
            return np.zeros(missing.shape)
        return gaussian.completion_variance(self._precision, missing) * self.unit**2

    def scores(self, readings: np.ndarray) -> np.ndarray:
        """Standard scores. A channel that was quiet in training is granted its variable's fluctuation."""
        return (readings - self.mean) / self._deviation

    @cached_property
    def _deviation(self) -> np.ndarray:
        return self.unit * np.linalg.norm(self.root, axis=0).clip(1)

    @cached_property
    def _precision(self) -> np.ndarray:
        variances = np.square(self.root).sum(1) + UNEXPLAINED
        precision = (self.root.T / (-UNEXPLAINED * variances)) @ self.root  # by Woodbury's identity
        precision[np.diag_indices_from(precision)] += 1 / UNEXPLAINED
        return precision
