"""The lost and noisy readings that a network is trained on."""

from dataclasses import dataclass

import numpy as np

MOST_LOST = 0.5  # of the readings
LEAST_NOISE, MOST_NOISE = 0.03, 0.4  # scaled standard deviations
KINDS_OF_LOSS = 0.5, 0.35, 0.15  # how often single readings are lost, whole channels, and whole rows


@dataclass(frozen=True)
class Hardship:
    """Shares of the examples. More, or more emphasis, would cost accuracy on whole, clean readings."""

    noisy: float
    with_losses: float
    emphasis: float  # of those examples in the loss

    def __call__(self, readings: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """(row, channel) readings, now and then with noise or gaps; and their emphasis."""
        noisy, with_losses = rng.random(2) < (self.noisy, self.with_losses)
        if noisy:
            level = np.exp(rng.uniform(np.log(LEAST_NOISE), np.log(MOST_NOISE)))
            readings = readings + level * rng.standard_normal(readings.shape)
        if with_losses:
            rows, channels = readings.shape
            shapes = (rows, channels), (1, channels), (rows, 1)
            lost = rng.random(shapes[rng.choice(len(shapes), p=KINDS_OF_LOSS)]) < rng.uniform(0, MOST_LOST)
            readings = np.where(lost, np.nan, readings)
        return readings, self.emphasis if noisy or with_losses else 1.0
