"""Errors that are correlated between nearby sites, at a cost that grows only with the number of sites.

In some order, each site is conditioned on a few near neighbours that come before it, and not on them all
(Vecchia, 1988). That gives a sparse triangular factor of the precision.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fullfield.numerics import kernels

NEIGHBOURS = 12  # enough to surround a site in three dimensions, or in two with half of them missing
CANDIDATES = 4 * NEIGHBOURS  # nearest sites, among which those earlier in the order are sought
CORRELATION = kernels.Matern(smoothness=2.5)


@dataclass(frozen=True)
class Neighbours:
    """For each site, (site, rank) indices of the closest others of its kind, padded with -1."""

    earlier: np.ndarray
    nearest: np.ndarray

    @classmethod
    def of(cls, coordinates: np.ndarray, kind: np.ndarray) -> "Neighbours":
        """Sites of a negative `kind` have none. The order is random, which does better than a sweep."""
        order, found = (
            np.random.default_rng(0).permutation(len(kind)),
            kernels.nearest_alike(coordinates, kind, CANDIDATES)[1],
        )
        before = (found >= 0) & (order[found] < order[:, None])
        first = np.argsort(~before, axis=1, kind="stable")[:, :NEIGHBOURS]
        return cls(np.take_along_axis(np.where(before, found, -1), first, 1), found[:, :NEIGHBOURS])


@dataclass(frozen=True, eq=False)
class Correlated:
    """The covariance of two sites is size₁ size₂ CORRELATION(distance). Each has white noise besides."""

    coordinates: np.ndarray  # in correlation lengths
    sizes: np.ndarray
    neighbours: Neighbours

    def conditionals(
        self, sites: np.ndarray, given: np.ndarray, white: np.ndarray, covariance: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weights that predict each site from its (site, rank) `given` ones, and the variance left.

        `white` is the noise variance of every site. A `given` of -1 gets no weight.
        """
        members = np.c_[sites, given]
        known = members >= 0
        covariance = self.blocks(members) if covariance is None else covariance
        covariance = covariance * known[:, :, None] * known[:, None]
        diagonal = np.arange(members.shape[1])
        covariance[:, diagonal, diagonal] += np.where(known, white[members], 1)
        weights = np.linalg.solve(covariance[:, 1:, 1:], covariance[:, 1:, :1])[..., 0]
        return weights, covariance[:, 0, 0] - np.vecdot(weights, covariance[:, 0, 1:])

    def blocks(self, members: np.ndarray) -> np.ndarray:
        """The covariance within each row of sites."""
        places, sizes = self.coordinates[members], self.sizes[members]
        distance = np.sqrt(
            sum(np.square(axis[:, :, None] - axis[:, None]) for axis in np.moveaxis(places, -1, 0))
        )
        return CORRELATION(distance) * sizes[:, :, None] * sizes[:, None]

    @cached_property
    def _earlier_blocks(self) -> np.ndarray:
        return self.blocks(np.c_[np.arange(len(self.sizes)), self.neighbours.earlier])

    def whitening(self, white: np.ndarray, used: np.ndarray) -> tuple[Any, float]:
        """The sparse W that makes the errors at the `used` sites independent with unit variance; and the
        logarithm of the determinant of their covariance. Sites past this model's own are independent."""
        from scipy import sparse

        own, given = self._available(np.flatnonzero(used), self.neighbours.earlier, used)
        weights, variance = self.conditionals(own, given, white, self._earlier_blocks[own])
        scale = 1 / np.sqrt(np.r_[variance, white[used][len(own) :]])
        rows, ranks = np.nonzero(given >= 0)
        diagonal, place = np.arange(len(scale)), np.cumsum(used) - 1
        entries = np.r_[scale, -weights[rows, ranks] * scale[rows]]
        indices = np.r_[diagonal, rows], np.r_[diagonal, place[given[rows, ranks]]]
        return sparse.csr_array((entries, indices), (len(scale),) * 2), -2 * float(np.log(scale).sum())

    def predictors(
        self, sites: np.ndarray, white: np.ndarray, used: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For some sites: their nearest `used` ones, the weights of those, and the variance left."""
        _, given = self._available(sites, self.neighbours.nearest, used)
        return given, *self.conditionals(sites, given, white)

    def _available(
        self, sites: np.ndarray, neighbours: np.ndarray, used: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        own = sites[sites < len(self.sizes)]
        given = neighbours[own]
        return own, np.where((given >= 0) & used[given], given, -1)
