"""Whole fields that the readings allow: the estimate, plus errors of the right size and correlation."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr

from fullfield.basis import Basis, product
from fullfield.methods.correlation import Correlation, as_rms
from fullfield.methods.protocol import Estimate, Points
from fullfield.model.sites import EAGER_BYTES, Sites
from fullfield.numerics.bounds import censored
from fullfield.numerics.surrogate import Surrogate

MOST_SAMPLES = 10_000
TOGETHER = 8  # samples that share the work of the estimate, in a lazy result
LASTING_ROWS = 40  # over which an unfamiliar error changes: twice the memory of a discrepancy
ERRORS, FLOW, COMMON = range(3)  # each part has random numbers of its own


@dataclass(frozen=True)
class Sampler:
    estimate: Estimate
    correlation: Correlation
    basis: Basis
    times: np.ndarray  # of the estimate's rows, from zero
    independent: bool  # whether they are separate cases
    seed: int

    def dataset(self, sites: Sites, count: int, std: bool, rows: np.ndarray, time: xr.Variable) -> xr.Dataset:
        """The variables on (sample, time, space); with `std`, the estimate's error bars beside each."""
        layout, basis = sites.layout, self.basis
        names = layout.variables
        lazy = count * len(rows) * len(names) * layout.size * basis.dtype.itemsize > EAGER_BYTES
        fields = []
        for numbers in np.array_split(np.arange(count), -(-count // TOGETHER) if lazy else 1):
            compute = partial(self._at_sites, sites, numbers, rows)
            arrays = sites.arrays(compute, len(numbers) * len(names), len(rows), basis, lazy)
            for start in range(0, len(arrays), len(names)):
                fields.append(layout.dataset(dict(zip(names, arrays[start:], strict=False)), time))
        joined = xr.concat(fields, "sample", coords="minimal", compat="override", join="override")
        if std:
            bars = sites.estimated(self.estimate, std, rows, time, basis, lazy).drop_vars(names)
            joined.update(bars.expand_dims(sample=count))
        return joined.assign_coords(sample=np.arange(count))

    def _at_sites(
        self, sites: Sites, numbers: np.ndarray, rows: np.ndarray, some: np.ndarray, points: slice
    ) -> list[np.ndarray]:
        return sites.values([partial(self.fields, numbers)], rows[some], points)

    def fields(self, numbers: np.ndarray, rows: np.ndarray, points: Points) -> np.ndarray:
        """(row, sample × variable, point)"""
        estimate, sensors = self.estimate, self.estimate.sensor_points
        mean = estimate.mean(rows, points)
        bounds = np.stack([estimate.bounds_in_force(rows, v) for v in range(mean.shape[1])], 2)
        bounds = bounds.astype(mean.dtype)
        fields = self._errors(numbers, rows, points, mean, bounds)
        if sensors is not None:
            at_sensors = self._errors(numbers, rows, sensors, estimate.mean(rows, sensors), bounds)
            for field, own in zip(fields, at_sensors, strict=True):
                estimate.undo_at_sensors(field, own, rows, points)
        for field in fields:
            field += mean
            np.clip(field, *bounds, out=field)
        return np.concatenate(fields, 1)

    def _errors(
        self, numbers: np.ndarray, rows: np.ndarray, points: Points, mean: np.ndarray, bounds: np.ndarray
    ) -> list[np.ndarray]:
        """A (row, variable, point) array for each sample. The `bounds` are (2, row, variable, 1)."""
        correlation, std = self.correlation, self.estimate.std_parts(rows, points)
        std = std._replace(validated=as_rms(std.validated, correlation.usual_error(points)))
        like_errors = correlation.like_errors(points)
        like_flow = None if std.unread is None else correlation.like_flow(self.basis, points)
        bounded = np.flatnonzero(np.isfinite(bounds).any((0, 1, 3)))
        whole_std = np.linalg.norm([part[:, bounded] for part in std if part is not None], axis=0)
        errors = []
        for number in numbers.tolist():
            draw = partial(self._series, number, rows)
            error = product(draw(correlation.errors, ERRORS), like_errors)
            error *= std.validated
            if like_flow is not None:
                error += std.unread * product(draw(correlation.flow, FLOW), like_flow)
            if std.common is not None:
                by_variable = [draw(self._lasting, COMMON + v) for v in range(error.shape[1])]
                error += std.common * np.stack(by_variable, 1)
            error[:, bounded] = censored(
                mean[:, bounded], error[:, bounded], whole_std, *bounds[:, :, bounded]
            )
            errors.append(error)
        return errors

    @property
    def _lasting(self) -> Surrogate:
        window = np.hanning(LASTING_ROWS)[:, None]
        return Surrogate.of(window / np.linalg.norm(window), self.correlation.errors.step)

    def _series(self, number: int, rows: np.ndarray, surrogate: Surrogate, part: int) -> np.ndarray:
        independent = self.independent or np.isnan(surrogate.step)
        return surrogate.at(rows if independent else self.times[rows], [self.seed, number, part], independent)
