"""The shapes of a discrepancy: something real in the readings that training never showed.

It is a Gaussian process for each variable, with a uniform part and a Matérn part that spans about the
distance between sensors. It enters the Kalman filter through its values at a few landmarks (the predictive
process of Banerjee, Gelfand, Finley and Sang, 2008); what those cannot resolve counts as noise.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fullfield.numerics import kernels
from fullfield.reduced.domain import Domain

CORRELATION = kernels.Matern(length=1)  # in sensor pitches
UNIFORM = 4  # the uniform part's variance over the local part's: a new free stream is the commonest change
NUGGET = 1e-4  # unresolved even at a landmark, which keeps the filter well conditioned
MOST_STATES = 128  # over all variables: the filter's cost grows with their cube


class Discrepancies(NamedTuple):
    """By row and variable, scaled."""

    level: np.ndarray
    mean: np.ndarray  # with an axis of landmarks: the weights of `Shapes`
    variance: np.ndarray  # of those


def _covariance(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return UNIFORM + CORRELATION(kernels.distances(left, right))


class Shapes:
    """A discrepancy of unit level is `at(...)[0] @ z`, with z ~ N(0, I), plus its unresolved part."""

    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        positions = domain.channels.positions[domain.placed]
        if not len(positions):
            positions = domain.layout.positions(slice(1))
        coordinates = domain.embedded(positions)
        self.landmarks = coordinates[
            kernels.farthest_points(coordinates, max(MOST_STATES // len(domain.units), 1))
        ]
        values, vectors = np.linalg.eigh(_covariance(self.landmarks, self.landmarks))
        self.whitening = vectors / np.sqrt(values.clip(0) + NUGGET)
        unplaced = len(domain.channels) - len(domain.placed)
        self.width = max(len(self), min(unplaced, MOST_STATES))  # the states of any one group of channels

    @classmethod
    def of(cls, domain: Domain) -> "Shapes":
        return domain.kept(cls, lambda: cls(domain))

    def __len__(self) -> int:
        return len(self.landmarks)

    def at(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (site, state) shapes, and the variance that they leave out at each site."""
        shapes = _covariance(coordinates, self.landmarks) @ self.whitening
        return shapes, (UNIFORM + 1 - np.vecdot(shapes, shapes)).clip(NUGGET)

    @cached_property
    def at_channels(self) -> tuple[np.ndarray, np.ndarray]:
        """The same. Channels with no position have no neighbours, so each has a state of its own."""
        domain, unplaced = self.domain, ~self.domain.channels.placed
        shapes, unresolved = np.zeros((len(unplaced), self.width)), np.zeros(len(unplaced))
        coordinates = domain.embedded(domain.channels.positions[domain.placed])
        shapes[domain.placed, : len(self)], unresolved[domain.placed] = self.at(coordinates)
        shapes[unplaced] = np.eye(unplaced.sum(), self.width)
        unresolved[unplaced] = (1 - shapes[unplaced].sum(1)).clip(NUGGET)
        return shapes, unresolved
