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
from numpy.lib.stride_tricks import sliding_window_view

RESOLVED = 0.3  # the correlation from one row to the next, under which an example shows nothing between them
FILTER_LENGTH = 256  # rows: a spectrum in 128 bands
WINDOWS, SHORTEST_HOP = 8, 32  # the hop is in rows; correlations over much longer are lost
CHUNK = 4096  # values of noise that share a seed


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
        if not step < self.step / 2 or self.persistence.mean() > RESOLVED:
            return self
        from scipy import signal

        power = signal.welch(np.nan_to_num(values), nperseg=min(FILTER_LENGTH, len(values)), axis=0)[1]
        power = power[:, power.any(0)]
        if not power.size:
            return self
        colour = np.fft.fftshift(np.fft.irfft(np.sqrt((power / power.sum(0)).mean(1))))
        return type(self)(self.example, step, colour / np.linalg.norm(colour))

    @cached_property
    def persistence(self) -> np.ndarray:
        """Each column's correlation from one step to the next."""
        series = self.colour[:, None] if len(self.colour) > 1 else np.concatenate(self._windows)
        return (series[1:] * series[:-1]).sum(0)

    @cached_property
    def _windows(self) -> list[np.ndarray]:
        """The rows of each, the last first."""
        count = len(self.example)
        hops = min((count - 1) // SHORTEST_HOP, WINDOWS - 1)
        windows = []
        for offsets in np.linspace(0, hops, count) - np.arange(hops + 1)[:, None]:
            rows = np.flatnonzero(abs(offsets) < 1)[::-1]
            windows.append(np.cos(np.pi / 2 * offsets[rows, None], dtype=np.float32) * self.example[rows])
        return windows

    def at(self, times: np.ndarray, seed: list[int], independent: bool = False) -> np.ndarray:
        """(time, column), for times that ascend from zero. `independent` ones are the numbers of cases."""
        stride = len(self.colour)
        places = times * stride * len(self.example) if independent else times / self.step
        chunk, place = np.divmod(np.floor(places).astype(int), CHUNK)
        part = (places % 1)[:, None].astype(np.float32)
        values = np.zeros((len(times), self.example.shape[1]), np.float32)
        for rows in np.split(np.arange(len(times)), np.flatnonzero(np.diff(chunk)) + 1):
            for number, window in enumerate(self._windows):
                span = stride * len(window)
                noise = self._noise([*seed, number], chunk[rows[0]], place[rows[-1]] + span + 1)
                lagged = sliding_window_view(noise, span)[:, ::stride]
                before, after = lagged[place[rows]], lagged[place[rows] + 1]
                values[rows] += (before + part[rows] * (after - before)) @ window
        lost = 2 * part * (1 - part) * (1 - self.persistence)  # of the variance, by interpolating
        return values / np.sqrt(1 - lost, dtype=np.float32)

    def _noise(self, seed: list[int], first_chunk: int, count: int) -> np.ndarray:
        needed = count + len(self.colour) - 1
        chunks = range(first_chunk, first_chunk + needed // CHUNK + 1)
        white = [np.random.default_rng([*seed, chunk]).standard_normal(CHUNK, np.float32) for chunk in chunks]
        return np.convolve(np.concatenate(white)[:needed], self.colour.astype(np.float32), "valid")
