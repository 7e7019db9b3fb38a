"""The local expert: kriging of each row, with the covariance of `reduced.covariance`.

With S the covariance of the readings y, and k theirs with a site, the estimate there is kᵀ S⁻¹ y and its
variance is the prior's less kᵀ S⁻¹ k.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

import numpy as np

from fullfield.methods.auto.experts.protocol import Contest, Prediction, Track
from fullfield.methods.protocol import Tree
from fullfield.numerics import gaussian
from fullfield.reduced.covariance import (
    LEAST_NUGGET,
    LEAST_VARIANCE,
    Factors,
    Kernel,
    Sites,
    Trial,
    channel_noise,
    tuned_kernel,
)
from fullfield.reduced.domain import Domain, Region
from fullfield.reduced.training import Fold

OUT_OF_REACH = 1e-4  # a rival that leaves less of the energy is beyond any kriging
HOPELESS = 1.5  # times the rival's squared error, before tuning
ROWS_TO_JUDGE = 50  # a fold with fewer may be that far off by chance, so then all are tried
TILE_VALUES = 2**18  # channels × sites in one tile, to stay in cache
NARROWEST_TILE = 256  # points
KEPT_BYTES = 2**29  # of tiles, so that a stream need not build them for every row
BYTES_PER_PAIR = 12  # a covariance in single precision and a gain in double
# Noise that is small beside the usual leave-one-out residual cannot be detected, yet it is the whole error
# next to a sensor. So no variance is under this share of that residual's.
UNDETECTABLE = 0.25
USUAL_RANGE = 1.5  # within which the misfit of a healthy row varies


@dataclass(frozen=True, eq=False)
class Kriging:
    name: ClassVar[str] = "local"
    span: ClassVar[float] = 0.0

    kernel: Kernel
    scale: (
        float  # of the kernel, which the estimate leaves open: the held-out mean squared leave-one-out score
    )
    usual_residual: float  # the held-out mean square of a reading less its prediction from the others
    usual_misfit: float  # the held-out |S⁻¹ y|² over the trace of S⁻¹, which is what the kernel expects of it

    @classmethod
    def tune(cls, contest: Contest) -> Callable[[Fold], Self] | None:
        data, rival = contest.data, contest.causal_rival
        if rival < OUT_OF_REACH or not data.channels.placed.any():
            return None
        first = Kernel.first(data)
        folds = range(len(data.folds) if len(data.folds[0].scored) < ROWS_TO_JUDGE else 1)
        if np.mean([Trial.of(data, index, first).unexplained(first) for index in folds]) > HOPELESS * rival:
            return None
        kernel = tuned_kernel(data, "shifts" not in contest.without)
        residuals, scores, found, expected = [], [], 0.0, 0.0
        for fold in data.folds:
            readings = fold.readings[np.ix_(fold.scored, fold.domain.placed)]
            precision = _precision(kernel, fold.domain, np.zeros(readings.shape[1]))
            duals, present = _duals(precision, readings), np.isfinite(readings)
            residuals.append((duals / precision.diagonal())[present])
            scores.append((duals / np.sqrt(precision.diagonal()))[present])
            found += np.vdot(duals, duals)
            expected += _traces(precision, ~present).sum()
        scale, residual = (float(np.square(np.concatenate(parts)).mean()) for parts in (scores, residuals))
        expert = cls(kernel, max(scale, LEAST_NUGGET), residual, float(found / expected))
        return lambda fold: expert  # all else that it needs is in the fold's basis

    def estimate(self, track: Track) -> Prediction:
        domain = track.domain
        readings, noise = track.readings[:, domain.placed], track.noise[:, domain.placed] / self.scale
        missing, duals = np.isnan(readings), np.empty(readings.shape, np.float32)
        surplus = np.empty(len(readings))
        for rows in _same_noise(noise):
            precision = _precision(self.kernel, domain, noise[rows[0]])
            duals[rows] = _duals(precision, readings[rows])
            surplus[rows] = self._surplus(duals[rows], missing[rows], precision)
        variance = partial(self._variance, missing, noise, surplus)
        return Prediction(field=partial(self._field, duals), variance=variance)

    def _surplus(self, duals: np.ndarray, missing: np.ndarray, precision: np.ndarray) -> np.ndarray:
        """For each row, how far |S⁻¹ y|² exceeds its usual range, as a multiple of its mean.

        Close sensors betray what the filter overlooks: a livelier flow, or a little noise.
        """
        expected = self.usual_misfit * _traces(precision, missing)
        return (np.square(duals, dtype=float).sum(1) / expected - USUAL_RANGE).clip(0)

    def _field(self, duals: np.ndarray, rows: np.ndarray, region: Region) -> np.ndarray:
        values = np.empty((len(rows), *region.patch.mean.shape), region.units.dtype)
        for points, tile in self._tiles(region):
            part = values[:, :, points]
            np.multiply((duals[rows] @ tile.cross).reshape(part.shape), region.units, out=part)
        return values

    def _variance(
        self, missing: np.ndarray, noise: np.ndarray, surplus: np.ndarray, rows: np.ndarray, region: Region
    ) -> np.ndarray:
        variance = np.empty((len(rows), *region.patch.mean.shape), np.float32)
        for alike in _same_noise(noise[rows]):
            own = rows[alike]
            precision = _precision(self.kernel, region.domain, noise[own[0]])
            for points, tile in self._tiles(region):
                gain, complete, amplification = tile.conditioned(precision)
                floor = np.minimum(UNDETECTABLE * self.usual_residual, self.scale * tile.prior)
                usual = np.maximum(self.scale * complete, floor)
                if missing[own].any():
                    usual = usual + self.scale * gaussian.lost_variance(precision, missing[own], gain)
                part = usual + surplus[own, None] * np.maximum(self.usual_misfit * amplification, usual)
                variance[alike, :, points] = part.reshape(len(own), variance.shape[1], -1)
        return variance

    def _tiles(self, region: Region) -> Iterator[tuple[slice, "_Tile"]]:
        domain, (variables, count) = region.domain, region.patch.mean.shape
        pairs = len(domain.placed) * variables

        def make(points: slice) -> _Tile:
            sites = self.kernel.factors(Sites.on_points(region, self.kernel.shift, points), domain)
            return _Tile(_sensors(self.kernel, domain).covariance(sites), sites.variance)

        length = max(TILE_VALUES // pairs, NARROWEST_TILE)
        keep = BYTES_PER_PAIR * pairs * count <= KEPT_BYTES
        for start in range(0, count, length):
            points = slice(start, start + length)
            yield points, region.kept((self.kernel, start), partial(make, points)) if keep else make(points)

    def to_tree(self) -> Tree:
        kernel = self.kernel
        return {
            "taper_lengths": kernel.lengths,
            "leading": kernel.leading,
            "stationary": kernel.stationary,
            "stationary_length": kernel.stationary_length,
            "nugget": kernel.nugget,
            "power": kernel.power,
            "shift": kernel.shift,
            "scale": self.scale,
            "usual_residual": self.usual_residual,
            "usual_misfit": self.usual_misfit,
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        keys = "taper_lengths", "leading", "stationary", "stationary_length", "nugget", "power", "shift"
        return cls(
            Kernel(*(tree[key] for key in keys)), tree["scale"], tree["usual_residual"], tree["usual_misfit"]
        )


class _Tile:
    """The covariances of some sites."""

    def __init__(self, cross: np.ndarray, prior: np.ndarray) -> None:
        self.cross, self.prior = cross, prior  # (channel, site) and (site,)
        self._last: tuple[np.ndarray, ...] | None = None

    def conditioned(self, precision: np.ndarray) -> tuple[np.ndarray, ...]:
        """The (channel, site) gain; the variance given every channel; and that which noise would add,
        were it to double |S⁻¹ y|². Noise of variance v raises that by v times the sum of the squares in S⁻¹.
        """
        last = self._last
        if last is None or last[0] is not precision:
            gain = precision @ self.cross
            variance = self.prior - np.einsum("cp,cp->p", gain, self.cross)
            doubling = precision.trace() / np.vdot(precision, precision)
            amplification = doubling * np.einsum("cp,cp->p", gain, gain)
            last = self._last = precision, gain, variance.clip(LEAST_NUGGET * self.prior), amplification
        return last[1:]


def _sensors(kernel: Kernel, domain: Domain) -> Factors:
    return domain.kept(
        (kernel, "sensors"), lambda: kernel.factors(Sites.on_channels(domain, kernel.shift), domain)
    )


def _precision(kernel: Kernel, domain: Domain, extra_noise: np.ndarray) -> np.ndarray:
    def make() -> np.ndarray:
        return gaussian.inverse(_sensors(kernel, domain).among(channel_noise(domain) + extra_noise))

    return domain.kept((kernel, "precision"), make, extra_noise.tobytes())


def _duals(precision: np.ndarray, readings: np.ndarray) -> np.ndarray:
    return gaussian.complete(precision, readings) @ precision


def _traces(precision: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """For each row, the trace of S⁻¹ for the readings that are present."""
    lost = (
        gaussian.lost_variance(precision, missing, precision).sum(1)
        if missing.any()
        else np.zeros(len(missing))
    )
    return (precision.trace() - lost).clip(LEAST_VARIANCE)


def _same_noise(noise: np.ndarray) -> list[np.ndarray]:
    """The rows, in stretches that share their noise levels."""
    changes = np.flatnonzero((noise[1:] != noise[:-1]).any(1))
    return np.split(np.arange(len(noise)), changes + 1)
