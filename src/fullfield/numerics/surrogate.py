"""Endless Gaussian series with the covariances, at every lag, of a short example.

    surrogate(t) = Σ_j Σ_k noise_j(t − k) × window_j(k) × example(k)

This is the phase randomisation of Prichard and Theiler (1994), as a moving average. It has no seams, never
repeats, and any stretch of it can be drawn without the rest. With one noise for the whole example, the energy
of a short record would vary far more than the example's own does. So overlapping windows, whose squares sum
to one, each have their own.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

RESOLVED = 0.3  # the correlation from one row to the next, under which an example shows nothing between them
FILTER_LENGTH = 256  # rows: a spectrum in 128 bands
WINDOWS, SHORTEST_HOP = 8, 32  # the hop is in rows; correlations over much longer are lost
WINDOW_GAP = 2**50  # values of noise between those of two windows
CHUNK = 4096  # values of noise that share a seed
VALUES_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False)
class Surrogate:
    example: np.ndarray  # (row, column); the columns are orthonormal, so the surrogate's have unit variance
    step: float  # between values of the noise; NaN if the rows are independent cases
    # A filter of unit norm for the noise. The rows of the example then count as its whole length apart.
    colour: np.ndarray

    @classmethod
    def of(cls, example: np.ndarray, step: float) -> Self:
        return cls(example.astype(np.float32), step, np.ones(1))

    def paced_by(self, values: np.ndarray, step: float) -> Self:
        """If the example is too sparse to show how it evolves, with the spectrum of faster (row, channel)
        `values`, which are a `step` apart."""
        from scipy import signal

        if not step < self.step / 2 or self.persistence.mean() > RESOLVED:
            return self
        power = signal.welch(np.nan_to_num(values), nperseg=min(FILTER_LENGTH, len(values)), axis=0)[1]
        power = power[:, power.any(0)]
        if not power.size:
            return self
        colour = np.fft.fftshift(np.fft.irfft(np.sqrt((power / power.sum(0)).mean(1))))
        return type(self)(self.example, step, colour / np.linalg.norm(colour))

    @cached_property
    def persistence(self) -> np.ndarray:
        """Each column's correlation from one step to the next."""
        series = self.colour[:, None] if len(self.colour) > 1 else self._windowed[1]
        return (series[1:] * series[:-1]).sum(0)

    @cached_property
    def _windowed(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows of each window in turn: where each takes its noise, and its values."""
        count = len(self.example)
        hops = min((count - 1) // SHORTEST_HOP, WINDOWS - 1)
        offsets = np.linspace(0, hops, count) - np.arange(hops + 1)[:, None]
        window, row = np.nonzero(abs(offsets) < 1)
        values = np.cos(np.pi / 2 * offsets[window, row, None]) * self.example[row]
        return window * WINDOW_GAP + len(self.colour) * (count - 1 - row), values.astype(np.float32)

    def at(self, times: np.ndarray, seed: list[int], independent: bool = False) -> np.ndarray:
        """(time, column), for times from zero. `independent` ones are whole numbers that label cases."""
        lags, example = self._windowed
        places = times * (len(self.colour) * len(self.example)) if independent else times / self.step
        values = np.empty((len(times), self.example.shape[1]), np.float32)
        length = max(VALUES_AT_ONCE // len(lags), 1)
        for start in range(0, len(times), length):
            whole, part = np.divmod(places[start : start + length, None], 1)
            before, after = self._noise(whole.astype(int) + lags + np.arange(2)[:, None, None], seed)
            lost = 2 * part * (1 - part) * (1 - self.persistence)  # of the variance, by interpolating
            noise = before + part.astype(np.float32) * (after - before)
            values[start : start + length] = noise @ example / np.sqrt(1 - lost)
        return values

    def _noise(self, places: np.ndarray, seed: list[int]) -> np.ndarray:
        def white(chunk: int) -> np.ndarray:
            return np.random.default_rng([*seed, chunk]).standard_normal(CHUNK, np.float32)

        def coloured(chunk: int) -> np.ndarray:
            reach = np.r_[white(chunk), white(chunk + 1)[: len(self.colour) - 1]]
            return np.convolve(reach, self.colour, "valid")

        chunk, within = np.divmod(places, CHUNK)
        chunks = np.unique(chunk)
        noise = np.array([coloured(number) for number in chunks.tolist()], np.float32)
        return noise[np.searchsorted(chunks, chunk), within]
