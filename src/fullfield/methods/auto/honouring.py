"""Making the field meet each reading at its sensor.

What the blend misses at a sensor is finer than any expert resolves, so it is spread over a small bump there.
A noisy sensor is met only in the share that is likely to be real.
"""

from functools import cached_property
from typing import Any

import numpy as np

from fullfield.numerics import kernels
from fullfield.reduced.domain import Domain, Region
from fullfield.sensors import Probe

RADIUS = 0.5  # of a bump, in sensor pitches: those of a lattice just touch. Among closer sensors it is less.
AT_CORNERS = 0.05  # added at the points that a sensor reads, in case its bump falls between them
PENALTY = 1e-4  # keeps two sensors at nearly one place from being met by two huge, opposite bumps
VALUES_AT_ONCE = 2**21  # bumps cover most of a field, so all rows at once would triple its memory
TOLERANCE = 1e-3  # scaled; a field this close to a reading is left alone, which saves a pass over it


class Honouring:
    """Works on the channels that have a position."""

    def __init__(self, domain: Domain) -> None:
        self.domain, self.channels = domain, domain.channels.take(domain.placed)
        self.corners = Region(domain, self.channels.probe.points.ravel())
        self._own = np.arange(self.channels.probe.points.size).reshape(self.channels.probe.points.shape)
        self.coordinates = domain.embedded(self.channels.positions)
        gaps = kernels.nearest_alike(self.coordinates, self.channels.variable, 1)[0]
        self.radius = min(RADIUS, float(np.median(gaps)) or RADIUS)
        self._units = domain.units[self.channels.variable]

    @classmethod
    def of(cls, domain: Domain) -> "Honouring":
        return domain.kept(cls, lambda: cls(domain))

    def amplitudes(self, misses: np.ndarray) -> np.ndarray | None:
        """The (row, channel) heights of the bumps, in the data's units; None if there is no need for any."""
        significant = abs(misses) > TOLERANCE
        if not significant.any():
            return None
        return self._solver.solve((np.where(significant, misses, 0) * self._units).T).T

    def misses(self, at_corners: np.ndarray, readings: np.ndarray) -> np.ndarray:
        """(row, channel): the scaled readings, less what a field would have them read."""
        return readings - (self.at_sensors(at_corners) - self.domain.at_channels.mean) / self._units

    def at_sensors(self, at_corners: np.ndarray) -> np.ndarray:
        return self.channels.probe.combine(at_corners[:, self.channels.variable[:, None], self._own])

    def add(self, values: np.ndarray, amplitudes: np.ndarray, region: Region) -> None:
        """Add the bumps to a (row, variable, point) field."""
        bumps = region.kept(Honouring, lambda: self._bumps(region).astype(values.dtype))
        length = max(VALUES_AT_ONCE // bumps.shape[0], 1)
        for start in range(0, len(values), length):
            part, heights = values[start : start + length], amplitudes[start : start + length]
            part += (bumps @ heights.T.astype(values.dtype)).T.reshape(part.shape)

    @cached_property
    def _solver(self) -> Any:
        """From misses to amplitudes: the inverse of what each channel reads of each bump."""
        from scipy import sparse
        from scipy.sparse.linalg import splu

        probe = self.channels.probe
        sites = self.channels.variable[:, None] * self._own.size + self._own
        reading = Probe(sites, probe.shares).matrix(len(self.domain.units) * self._own.size)
        read = reading @ self._bumps(self.corners)
        return splu(sparse.csc_array(read + PENALTY * sparse.diags_array(abs(read.diagonal()))))

    def _bumps(self, region: Region) -> Any:
        """A sparse (variable × point, channel) matrix."""
        from scipy import sparse

        channels, count, size = self.channels, len(self.channels), self.domain.layout.size
        channel, point, distance = kernels.within(self.coordinates, region.coordinates, self.radius)
        shape = len(region.indices), count
        smooth = sparse.coo_array((kernels.wendland(distance / self.radius), (point, channel)), shape)
        read = channels.probe.matrix(size).T.tocsr()
        bumps = sparse.coo_array(smooth + AT_CORNERS * read[region.indices])
        sites = channels.variable[bumps.col] * len(region.indices) + bumps.row
        return sparse.csr_array((bumps.data, (sites, bumps.col)), (len(self.domain.units) * shape[0], count))
