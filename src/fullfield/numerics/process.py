"""Gaussian process regression of many outputs on a few inputs, each of which spans −1 to 1.

    covariance = scale × (1 + trend × uᵀv + 1 / (1 + |(u − v) / lengths|² / 2) + nugget × [u = v])

The outputs share one kernel, since a few dozen points cannot tell one for each. So the mean does not
depend on the basis that they are in. Each has its own scale.
See Rasmussen and Williams (2006), chapters 2 and 5.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fullfield.numerics.blind import BlindSpots, BlindVariance
from fullfield.numerics.gaussian import TINY
from fullfield.numerics.search import likeliest

# Normal priors on the logarithms, as (mean, std): a parameter's effect is mostly smooth over its range.
LENGTH_PRIOR, TREND_PRIOR = (1.0, 2.0), (0.0, 5.0)
NUGGET_PRIOR = -20.0, 6.0  # and simulations repeat
SHORTEST = 0.1
LONGEST, TREND_BOUNDS = 6, (-10, 8)  # logarithms, past which nothing changes
NUGGET_BOUNDS = -25, 7  # from rounding, to outputs that the inputs say nothing of
FIRST_NUGGETS = 1e-5, 1e-1  # where the searches start, as the likelihood often has a peak near each
# Of the mean variance, counted as noise: a point beside a known one tells much only if the kernel is exact.
MISFIT = 1
OUTWARD = 4  # the power of an input by which a variance may grow outside, as a parabola's does


@dataclass(frozen=True, eq=False)
class Kernel:
    lengths: np.ndarray
    trend: float
    nugget: float

    def __call__(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return 1 + self.trend * left @ right.T + self._correlation(left[:, None] - right)

    def variance(self, inputs: np.ndarray) -> np.ndarray:
        return 2 + self.trend * np.vecdot(inputs, inputs)

    def slopes(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """(left, right, input): the derivative by the left inputs."""
        gaps = left[:, None] - right
        return self.trend * right - np.square(self._correlation(gaps))[..., None] * gaps / self.lengths**2

    def _correlation(self, gaps: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.square(gaps) @ (0.5 / self.lengths**2))

    @classmethod
    def likeliest(cls, inputs: np.ndarray, outputs: np.ndarray) -> tuple["Kernel", float]:
        """For (point, output) values, and its deviance."""

        def kernel(logarithms: np.ndarray) -> "Kernel":
            return cls(np.exp(logarithms[:-2]), *np.exp(logarithms[-2:]).tolist())

        def deviance(logarithms: np.ndarray) -> float:
            own = kernel(logarithms)
            spectrum, axes = _spectrum(contrasts.T @ own(inputs, inputs) @ contrasts, own.nugget)
            squares = np.square(axes.T @ contrasts.T @ outputs)
            scales = (1 / spectrum) @ squares + TINY  # each output's likeliest
            of_data = len(spectrum) * np.log(scales).sum() + len(scales) * np.log(spectrum).sum()
            return of_data + np.square((logarithms - centres) / widths).sum()

        # The outputs' mean was taken out, so only their contrasts count (Patterson and Thompson, 1971).
        contrasts = np.linalg.qr(np.ones((len(inputs), 1)), "complete")[0][:, 1:]
        count = inputs.shape[1]
        centres, widths = np.transpose([*[LENGTH_PRIOR] * count, TREND_PRIOR, NUGGET_PRIOR])
        # A length under the widest gap between the points could not be told, nor bridge that gap.
        gaps = np.diff(np.sort(inputs, 0), axis=0).max(0).clip(SHORTEST)
        bounds = [*((np.log(gap), LONGEST) for gap in gaps), TREND_BOUNDS, NUGGET_BOUNDS]
        best, least = likeliest(
            deviance, (np.r_[centres[:-1], np.log(nugget)] for nugget in FIRST_NUGGETS), bounds
        )
        return kernel(best), least


class Response(NamedTuple):
    mean: np.ndarray  # (point, output)
    slopes: np.ndarray  # (point, output, input)
    variance: np.ndarray


@dataclass(frozen=True, eq=False)
class Process:
    kernel: Kernel
    inputs: np.ndarray
    outputs: np.ndarray

    def __call__(self, inputs: np.ndarray) -> Response:
        cross = self.kernel(inputs, self.inputs)
        explained = np.square(cross @ self._whitening).sum(1)
        left = (self.kernel.variance(inputs) - explained).clip(0) + self.kernel.nugget
        # Few levels of an input leave its length in doubt, which points held out at those levels cannot show.
        left *= 1 + self.blind.spots.between(inputs).sum(1)
        # Between the points, no output is less known than it would be from none of them.
        most = self.outputs.var(0) * abs(inputs).max(1, keepdims=True).clip(1) ** OUTWARD
        variance = 1 / (1 / (left[:, None] * self._scales + TINY) + 1 / (most + TINY)) + self.blind(inputs)
        return Response(
            cross @ self._duals, self._duals.T @ self.kernel.slopes(inputs, self.inputs), variance
        )

    @cached_property
    def blind(self) -> BlindVariance:
        return BlindSpots(self.inputs).variance(self.outputs)

    @cached_property
    def misses(self) -> np.ndarray:
        """(point, output): each value, less its prediction from the other points."""
        return self._duals / np.square(self._whitening).sum(1, keepdims=True)

    @cached_property
    def _scales(self) -> np.ndarray:
        """The likeliest or, if the `misses` are larger than those would have them, theirs."""
        return np.maximum((self._duals * self.outputs).mean(0), (self._duals * self.misses).mean(0))

    @cached_property
    def _whitening(self) -> np.ndarray:
        spectrum, axes = _spectrum(self.kernel(self.inputs, self.inputs), self.kernel.nugget)
        return axes / np.sqrt(spectrum)

    @cached_property
    def _duals(self) -> np.ndarray:
        return self._whitening @ (self._whitening.T @ self.outputs)


def _spectrum(covariance: np.ndarray, nugget: float) -> tuple[np.ndarray, np.ndarray]:
    values, axes = np.linalg.eigh(covariance)
    return values.clip(0) + nugget, axes


def most_telling(
    kernel: Kernel, known: np.ndarray, candidates: np.ndarray, targets: np.ndarray, count: int
) -> list[int]:
    """One by one, the candidates that most lower the variance over the targets (Cohn, 1996)."""
    spectrum, axes = _spectrum(kernel(known, known), kernel.nugget)
    both, own = np.vstack([candidates, targets]), len(candidates)
    seen = kernel(both, known) @ axes / np.sqrt(spectrum)
    covariance, chosen = kernel(candidates, both) - seen[:own] @ seen.T, list[int]()
    for _ in range(count):
        variance = covariance.diagonal().clip(0) + kernel.nugget
        gains = np.square(covariance[:, own:]).sum(1) / (variance + MISFIT * variance.mean())
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        covariance = covariance - np.outer(covariance[:, best], covariance[best]) / variance[best]
    return chosen
