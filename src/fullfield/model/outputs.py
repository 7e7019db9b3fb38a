"""What a reconstruction is to hold, and making that from the estimate of some rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr

from fullfield.basis import Basis
from fullfield.methods.correlation import Correlation
from fullfield.methods.protocol import Estimate
from fullfield.model.labels import recorded, with_parameters, with_quantities
from fullfield.model.measuring import Gauge
from fullfield.model.samples import Sampler
from fullfield.model.sites import Sites
from fullfield.sensors import Channels
from fullfield.sensors.record import Log

SEEDS = 2**64  # apart, the seeds of two stretches: no user's seed is likely to be another's


class Draws(NamedTuple):
    samples: int
    correlation: Correlation
    seed: int


@dataclass(frozen=True)
class Outputs:
    basis: Basis
    channels: Channels
    sites: Sites
    std: bool
    gauge: Gauge | None
    draws: Draws | None

    @property
    def has_field(self) -> bool:
        """Quantities take the place of the whole field, but not of chosen points."""
        return not self.gauge or self.sites.probe is not None

    @property
    def row_bytes(self) -> float:
        """Of the field in one row; infinite if the basis is on disk, so that it is lazy at any size."""
        if not self.has_field:
            return 0
        if not (self.basis.in_memory or self.sites.probe):
            return np.inf
        values = len(self.sites.names(self.std)) * self.sites.layout.size
        return values * self.basis.dtype.itemsize * (self.draws.samples if self.draws else 1)

    def dataset(
        self, estimate: Estimate, log: Log, covered: slice, rows: np.ndarray, time: xr.Variable, long: bool
    ) -> xr.Dataset:
        """Of some `rows` of an estimate, which is of the `covered` rows of a log that may be `long`."""
        dim = self.sites.layout.clock.dim
        if self.draws:
            sampler = self._sampler(self.draws, estimate, log, covered)
            field = sampler.dataset(self.sites, self.draws.samples, self.std, rows, time)
        elif self.has_field:
            field = self.sites.estimated(estimate, self.std, rows, time, self.basis)
        else:
            field = xr.Dataset(coords={dim: time})
        if self.gauge:
            field = with_quantities(field, dim, self.gauge, self.gauge(estimate, rows))
        names = self.channels.names
        aside = ([names[channel] for channel in row.nonzero()[0]] for row in estimate.set_aside[rows])
        field = recorded(field, dim, aside, estimate.unfamiliar[rows], long)
        if found := estimate.parameters:
            field = with_parameters(
                field, dim, self.channels, np.hstack([found.mean, found.std])[rows], self.std
            )
        return field

    def _sampler(self, draws: Draws, estimate: Estimate, log: Log, covered: slice) -> Sampler:
        # Draws follow the time, and so have no seams. But separate cases are drawn by their place in the
        # estimate, and would repeat from stretch to stretch under one seed.
        separate = log.independent or np.isnan(draws.correlation.errors.step)
        seed = int(draws.seed) + (SEEDS * covered.start if separate else 0)
        passed = log.times[covered] - log.times[0]
        return Sampler(estimate, draws.correlation, self.basis, passed, log.independent, seed)
