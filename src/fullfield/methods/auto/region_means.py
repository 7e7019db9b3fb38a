"""Making the field meet the readings of sensors that average over a region.

Only the filter knows what such a sensor reads; the other experts, and so the blend, can miss it widely. The
miss m is taken for the mean of an error with two parts: modes, with the covariance P that the point sensors
leave them, and a smooth blob on each region, with a variance U for what the modes leave out. So

    correction = (modes @ P Hᵀ + blobs × U) S⁻¹ m,    S = H P Hᵀ + the blobs' means × U + noise.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fullfield.basis import product
from fullfield.methods.auto.posterior import Posterior
from fullfield.methods.auto.state_space import LEAST_VARIANCE, StateSpace
from fullfield.numerics import gaussian
from fullfield.reduced.domain import Region

WIDENING = 2  # of a blob's covariance over its region's, so that it is nearly even there
NARROWEST = 0.05  # the std of a blob, in sensor pitches, across a region as thin as a wall
# Of the modes' error variance at a region's points, a blob has this much more. Where the modes hardly move a
# mean, as if it is conserved, they would otherwise meet its miss by a huge change everywhere else.
BLOB_SHARE = 0.1
PENALTY = 1e-3  # keeps two nearly equal regions from being met by two huge, opposite corrections
ROUNDS = 6  # where bounds take back half of each, a few per cent of the miss are left
ROUND_PENALTY = 0.1  # beside a blob's own mean, of about 0.7: overlapping blobs must not overshoot
TOLERANCE = 1e-4  # scaled; a mean this close to its reading is left alone, which saves a pass over the field
BLOB_VALUES = 2**21  # regions × points, made at once


class Correction(NamedTuple):
    coefficients: np.ndarray  # (row, mode)
    heights: np.ndarray  # (row, channel): of the blobs, scaled


class RegionMeans:
    def __init__(self, model: StateSpace) -> None:
        domain, means = model.domain, list(model.domain.channels.means.values())
        self.channels = np.flatnonzero(domain.channels.is_mean)
        self.variable = np.array([mean.variable for mean in means])
        self.operator, self.units = domain.operator[self.channels], domain.units[self.variable]
        points, index = np.unique(np.concatenate([mean.points for mean in means]), return_inverse=True)
        self.sample = Region(domain, points)
        self.sites = np.split(index, np.cumsum([len(mean.points) for mean in means[:-1]]))
        self.shares = [mean.shares for mean in means]

        pairs = zip(self.sites, self.shares, strict=True)
        shapes = [_ellipsoid(self.sample.coordinates[sites], shares) for sites, shares in pairs]
        self.centres, self.whitening = (np.array(part) for part in zip(*shapes, strict=True))
        blobs = self._blobs(self.sample.coordinates)
        by_variable = np.broadcast_to(blobs[:, None], (len(blobs), len(domain.units), len(points)))
        seen = self._averaged(by_variable).T * (self.variable[:, None] == self.variable)
        left, modes = _left_by_points(model), self.sample.patch.modes
        at_points = (modes * np.tensordot(left, modes, 1)).sum(0, keepdims=True)
        least = BLOB_SHARE * self._averaged(at_points)[0] / np.square(self.units)
        self.sizes = (model.unresolved.variance[self.channels] + least) / seen.diagonal().clip(PENALTY)
        self.unmixing = np.linalg.inv(seen + ROUND_PENALTY * np.eye(len(seen)))

        self.cross = left @ self.operator.T
        covariance = self.operator @ self.cross + seen * self.sizes
        self.noise = domain.noise[self.channels] + PENALTY * covariance.diagonal() + LEAST_VARIANCE
        self.precision = np.linalg.inv(covariance + np.diag(self.noise))

    @classmethod
    def of(cls, model: StateSpace) -> "RegionMeans":
        return model.domain.kept(cls, lambda: cls(model))

    def correction(
        self,
        on_sample: np.ndarray,
        modal: np.ndarray,
        likeliest: np.ndarray,
        bounded: Callable[[np.ndarray], np.ndarray],
    ) -> Correction:
        """For a field on the `sample` that is near the (row, mode) coefficients `modal`.

        Bounds take back some of a correction. Further rounds make up for that by the blobs alone, as modes
        would carry an unreachable demand all over the field.
        """

        def means(correction: Correction) -> np.ndarray:
            """Those of the modes are known exactly, so only the rest is averaged on the sample."""
            field, coefficients = on_sample.copy(), modal + correction.coefficients
            self.add(field, correction, self.sample)
            rest = bounded(field) - self.sample.patch.expand(coefficients)
            return coefficients @ self.operator.T + self._averaged(rest) / self.units

        misses = _significant(likeliest - means(Correction(np.zeros_like(modal), np.zeros_like(likeliest))))
        duals = misses @ self.precision.T
        correction = Correction(duals @ self.cross.T, duals * self.sizes)
        aim = likeliest - duals * self.noise
        for _ in range(ROUNDS):
            if not (misses := _significant(aim - means(correction))).any():
                break
            correction.heights[...] += misses @ self.unmixing.T
        return correction

    def likeliest(self, posterior: Posterior, rows: np.ndarray) -> np.ndarray:
        """(row, channel): the scaled readings, less the part that the filter takes for noise."""
        filtered = posterior.track.coefficients[rows] @ self.operator.T
        noise_share = np.array([posterior.rows[row].system.noise_share[self.channels] for row in rows])
        readings = posterior.readings[rows][:, self.channels]
        return readings - noise_share * (readings - filtered)

    def add(self, values: np.ndarray, correction: Correction, region: Region) -> None:
        """Add it to a (row, variable, point) field."""
        if not correction.heights.any():
            return
        values += product(correction.coefficients, region.patch.modes)
        heights = (correction.heights * self.units).astype(values.dtype)
        length = max(BLOB_VALUES // len(self.channels), 1)
        for start in range(0, values.shape[2], length):
            block = slice(start, start + length)
            blobs = self._blobs(region.coordinates[block]).astype(values.dtype)
            for variable in np.unique(self.variable):
                own = self.variable == variable
                values[:, variable, block] += heights[:, own] @ blobs[own]

    def _blobs(self, coordinates: np.ndarray) -> np.ndarray:
        """(channel, point)"""
        offsets = (coordinates - self.centres[:, None]) @ self.whitening.mT
        return np.exp(-np.vecdot(offsets, offsets) / 2)

    def _averaged(self, values: np.ndarray) -> np.ndarray:
        """(row, channel), from a (row, variable, point) field on the sample, less its masked points."""
        means = []
        for variable, sites, shares in zip(self.variable, self.sites, self.shares, strict=True):
            unmasked = np.isfinite(self.sample.patch.mean[variable, sites])
            own = shares[unmasked]
            means.append(values[:, variable, sites[unmasked]] @ (own / own.sum()))
        return np.column_stack(means)


def _significant(misses: np.ndarray) -> np.ndarray:
    """Zero where there is no reading, or next to no miss."""
    return np.where(abs(misses) > TOLERANCE, misses, 0)


def _ellipsoid(coordinates: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre of a region's blob, and the whitening of its covariance."""
    centre = shares @ coordinates
    offsets = coordinates - centre
    covariance = WIDENING * (offsets.T * shares) @ offsets + NARROWEST**2 * np.eye(len(centre))
    return centre, gaussian.whitening(covariance)


def _left_by_points(model: StateSpace) -> np.ndarray:
    """The covariance of the coefficients, given one row of the point sensors."""
    domain, prior = model.domain, np.eye(model.domain.operator.shape[1])
    if not len(domain.placed):
        return prior
    noise = domain.noise + model.unresolved.variance + LEAST_VARIANCE
    return gaussian.condition(prior, domain.operator[domain.placed], noise[domain.placed]).covariance
