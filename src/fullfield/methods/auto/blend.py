"""From the experts' predictions to values and error bars on any points.

field = Σ weight × expert + discrepancy + bumps that meet the readings, within the variable's bounds
variance = calibration × Σ weight × expert's variance + what unfamiliar or disputed readings add

A network, if there is one, takes its share of both sums; see `networks.overlay`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fullfield.basis import product
from fullfield.methods.auto.calibration import Calibration
from fullfield.methods.auto.discrepancy import Shapes
from fullfield.methods.auto.experts.protocol import OnRegion, Prediction
from fullfield.methods.auto.honouring import Honouring
from fullfield.methods.auto.networks.overlay import Overlay
from fullfield.methods.auto.posterior import Posterior
from fullfield.methods.auto.region_means import RegionMeans
from fullfield.methods.protocol import Points, StdParts
from fullfield.numerics import holdout, kernels
from fullfield.numerics.gaussian import TINY
from fullfield.reduced.cases import Parameters
from fullfield.reduced.domain import Domain, Region

USUAL_RANGE = 1.2  # within which the filter's expected error varies in a familiar record
UNEVEN = 0.05  # of its mean error, an expert may have even where the filter is exact, as at a sensor
UNSEEN = 4  # times the surprise, for a variable with no sensor: its mean may have moved with its amplitude
MOST_SURPRISE = 9  # a variance: an unseen variable may be 3 RMS off, but readings do not say how far
PER_COORDINATE = 0.5  # of the fluctuations: about what a flow changes by over half a parameter's range
OUTSIDE = 4  # standard deviations of its noise by which a reading must pass a bound to lift it
LIFT = 10  # times a reading's excess, by which the bound gives way: the peak may lie between sensors
BOUND_ROUNDING = 1e-4  # scaled
DISPUTED_REACH = kernels.Matern(length=0.7, smoothness=np.inf)  # in pitches: it fades by the next sensors
BLOCK_POINTS = 2**14  # of a discrepancy's shapes, made at once


class Squares(NamedTuple):
    packed: np.ndarray  # of the rotated modes, of what lies outside them, and then the two below
    spread: np.ndarray
    least: np.ndarray  # of the error


@dataclass(frozen=True)
class Blend:
    posterior: Posterior
    predictions: list[Prediction]  # the filter's own first
    weights: np.ndarray  # (row, prediction)
    as_validated: np.ndarray  # (row,): the share of the weight that is where validation put it
    calibration: Calibration
    bounds: np.ndarray  # (variable, 2)
    overlay: Overlay | None = None
    parameters: Parameters | None = None
    of_family: bool = False  # that expert finds its own discrepancy, and knows its error outside the runs

    @property
    def domain(self) -> Domain:
        return self.posterior.model.domain

    @property
    def set_aside(self) -> np.ndarray:
        return self.posterior.set_aside

    @cached_property
    def unfamiliar(self) -> np.ndarray:
        unfamiliar = np.array([row.unfamiliar for row in self.posterior.rows])
        if self.parameters:
            unfamiliar |= self.parameters.excess.any(1)
        if self.of_family and self.posterior.discrepancies:
            unfamiliar |= self.posterior.discrepancies.level.any(1)
        return unfamiliar

    @cached_property
    def strain(self) -> np.ndarray:
        """For each row, how many times harder it is than a complete, familiar one: by the filter's expected
        error, and by the weight that the other experts have lost."""
        return self.posterior.error / self.posterior.usual_error / self.as_validated.clip(TINY)

    def mean(self, rows: np.ndarray, points: Points) -> np.ndarray:
        return self.mean_on(rows, self.domain.region(points))

    def mean_on(self, rows: np.ndarray, region: Region) -> np.ndarray:
        values = self._bounded(self._unmet(rows, region), rows)
        if len(self.domain.placed) and self._add_bumps(values, self._misses(rows), rows, region):
            self._bounded(values, rows)
        return values

    def std(self, rows: np.ndarray, points: Points) -> np.ndarray:
        region = self.domain.region(points)
        variance = self._familiar_variance(rows, region)
        self._add_unfamiliar_variance(variance, rows, region)
        self._add_disputes(variance, rows, region)
        return _as_std(variance, region)

    def std_parts(self, rows: np.ndarray, points: Points) -> StdParts:
        region = self.domain.region(points)
        familiar = self._familiar_variance(rows, region)
        unfamiliar = np.zeros_like(familiar)
        self._add_unfamiliar_variance(unfamiliar, rows, region)
        common = _as_std(unfamiliar, region) if (unfamiliar > 0).any() else None
        held = self._held(rows).astype(familiar.dtype)[:, None, None]
        if (held == 1).all():
            return StdParts(_as_std(familiar, region), None, common)
        return StdParts(_as_std(held * familiar, region), _as_std((1 - held) * familiar, region), common)

    def disputed_std(self, rows: np.ndarray, points: Points) -> np.ndarray | None:
        if not self.set_aside[rows].any():
            return None
        region = self.domain.region(points)
        variance = np.zeros((2, len(rows), *region.patch.mean.shape), region.units.dtype)
        for own, side in zip(variance, (1, -1), strict=True):
            self._add_disputes(own, rows, region, side)
        return _as_std(variance, region)

    @property
    def sensor_points(self) -> np.ndarray | None:
        return Honouring.of(self.domain).corners.indices if len(self.domain.placed) else None

    def undo_at_sensors(
        self, change: np.ndarray, at_sensors: np.ndarray, rows: np.ndarray, points: Points
    ) -> None:
        domain = self.domain
        misses = -Honouring.of(domain).at_sensors(at_sensors) / domain.units[domain.group[domain.placed]]
        misses[np.isnan(self.posterior.readings[rows][:, domain.placed])] = np.nan
        self._add_bumps(change, misses, rows, domain.region(points))

    def _familiar_variance(self, rows: np.ndarray, region: Region) -> np.ndarray:
        if overlay := self.overlay:
            variance = self.uncalibrated_variance(rows, region)
            overlay.standing.calibration.apply(variance, overlay.trust(rows), region)
            np.maximum(variance, self._least_variance(region), out=variance)
        else:
            variance = self._calibrated_variance(rows, region)
        if (amplitude := self.posterior.amplitude[rows]).max() > 1:
            variance *= np.square(amplitude).astype(variance.dtype)[:, None, None]
        return variance

    def _add_unfamiliar_variance(self, variance: np.ndarray, rows: np.ndarray, region: Region) -> None:
        if self.calibration.floor is not None:
            variance += self.calibration.floor[:, None].astype(variance.dtype)
        self._add_surprise(variance, rows, region)
        if self.posterior.discrepancies:
            self._add_discrepancy_variance(variance, rows, region)

    def _held(self, rows: np.ndarray) -> np.ndarray:
        """How far validation speaks for each row: wholly, if it is no harder than the held-out ones were."""
        return (USUAL_RANGE * self.calibration.strain / self.strain[rows]).clip(max=1)

    def uncalibrated_variance(self, rows: np.ndarray, region: Region) -> np.ndarray:
        """Scaled, before the last calibration: the network's, if there is one."""
        if not self.overlay:
            return self._experts_variance(rows, region)
        return self.overlay.variance(self._calibrated_variance, rows, region) + self._least_variance(region)

    def _calibrated_variance(self, rows: np.ndarray, region: Region) -> np.ndarray:
        variance = self._experts_variance(rows, region)
        self.calibration.apply(variance, self._held(rows), region)
        if self.calibration.at(region).min() < 1:
            np.maximum(variance, self._least_variance(region), out=variance)
        if (risk := self._borrowers_risk[rows]).any():
            variance += risk[:, None, None].astype(variance.dtype) * self._kept_squares(region).spread
        return variance

    @cached_property
    def _borrowers_risk(self) -> np.ndarray:
        """What gaps and noise add to the experts with no variance of their own. It may be small beside the
        filter's variance, and yet large beside the calibrated share of that."""
        risks = np.zeros(len(self.weights))
        for prediction, weights in zip(self.predictions, self.weights.T, strict=True):
            if prediction.variance is None:
                risks += np.square(weights) * np.where(weights > 0, prediction.risk, 0)
        return risks

    def _experts_mean(self, rows: np.ndarray, region: Region) -> np.ndarray:
        values = region.patch.expand(self._coefficients[rows])
        for field in self._weighted([prediction.field for prediction in self.predictions], rows, region):
            values += field
        return values

    def _unmet(self, rows: np.ndarray, region: Region) -> np.ndarray:
        """All but the bumps at the point sensors. The family expert weighs the regions' means itself."""
        values = self._combined(rows, region)
        if self.domain.channels.means and not self.of_family:
            means = RegionMeans.of(self.posterior.model)
            not_modal = self.weights[rows] @ [p.coefficients is None for p in self.predictions]
            modal = self._coefficients[rows] + not_modal[:, None] * self.posterior.track.coefficients[rows]
            on_sample, likeliest = self._combined(rows, means.sample), means.likeliest(self.posterior, rows)
            correction = means.correction(on_sample, modal, likeliest, lambda own: self._bounded(own, rows))
            means.add(values, correction, region)
        return values

    def _combined(self, rows: np.ndarray, region: Region) -> np.ndarray:
        """The experts and the discrepancy."""
        if self.overlay:
            values = self.overlay.mean(self._experts_mean, rows, region)
        else:
            values = self._experts_mean(rows, region)
        if discrepancies := self.posterior.discrepancies:
            scaled = discrepancies.mean[rows] * self.domain.units[:, None]
            for block, shapes, _ in self._shapes(region) if scaled.any() else ():
                values[:, :, block] += scaled @ shapes.T
        return values

    @cached_property
    def _coefficients(self) -> np.ndarray:
        total = np.zeros_like(self.posterior.track.coefficients)
        for prediction, weights in zip(self.predictions, self.weights.T, strict=True):
            if prediction.coefficients is not None:
                total += weights[:, None] * prediction.coefficients
        return total

    def _shapes(self, region: Region) -> list[tuple[slice, np.ndarray, np.ndarray]]:
        def make() -> list[tuple[slice, np.ndarray, np.ndarray]]:
            blocks = [slice(i, i + BLOCK_POINTS) for i in range(0, len(region.indices), BLOCK_POINTS)]
            return [(block, *Shapes.of(self.domain).at(region.coordinates[block])) for block in blocks]

        return region.kept(Shapes, make)

    def _misses(self, rows: np.ndarray) -> np.ndarray:
        honouring = Honouring.of(self.domain)
        at_corners = self._bounded(self._unmet(rows, honouring.corners), rows)
        return honouring.misses(at_corners, self.posterior.readings[rows][:, self.domain.placed])

    def _add_bumps(self, values: np.ndarray, misses: np.ndarray, rows: np.ndarray, region: Region) -> bool:
        """Meet the share of each miss that is not noise. Returns whether there was any."""
        honouring = Honouring.of(self.domain)
        real = 1 - np.array([self.posterior.rows[row].system.noise_share for row in rows])
        amplitudes = honouring.amplitudes(misses * real[:, self.domain.placed])
        if amplitudes is not None:
            honouring.add(values, amplitudes, region)
        return amplitudes is not None

    def _bounded(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Clips in place."""
        for v in np.flatnonzero(np.isfinite(self.bounds).any(1)).tolist():
            lower, upper = self.bounds_in_force(rows, v)
            np.clip(values[:, v], lower.astype(values.dtype), upper.astype(values.dtype), out=values[:, v])
        return values

    def bounds_in_force(self, rows: np.ndarray, variable: int) -> tuple[np.ndarray, np.ndarray]:
        """A reading in use that is outside a bound lifts it."""
        domain, (lower, upper) = self.domain, self.bounds[variable]
        own, unit = domain.group[domain.placed] == variable, domain.units[variable]
        channels = domain.placed[own]
        readings = domain.at_channels.mean[own] + unit * self.posterior.readings[rows][:, channels]
        noise = np.array([self.posterior.rows[row].system.sensor_noise[channels] for row in rows])
        margin = unit * (OUTSIDE * np.sqrt(noise) + BOUND_ROUNDING)
        below = np.max(lower - readings, 1, keepdims=True, initial=0, where=readings + margin < lower)
        above = np.max(readings - upper, 1, keepdims=True, initial=0, where=readings - margin > upper)
        return lower - LIFT * below, upper + LIFT * above

    def _weighted(
        self, parts: list[OnRegion | None], rows: np.ndarray, region: Region
    ) -> Iterator[np.ndarray]:
        """Each expert's part, if it has one, times its weight."""
        for part, weights in zip(parts, self.weights[rows].T, strict=True):
            if part and weights.any():
                values = part(rows, region)
                values *= weights[:, None, None].astype(values.dtype)
                yield values

    def _experts_variance(self, rows: np.ndarray, region: Region) -> np.ndarray:
        """Scaled. An expert with no variance of its own borrows the filter's."""
        posterior, weights = self.posterior, self.weights[rows]
        modal = weights @ [prediction.variance is None for prediction in self.predictions]
        borrowed = (modal - weights[:, 0]).clip(0)
        modal *= posterior.roughness[rows]
        terms = np.column_stack(
            [
                modal[:, None] * posterior.variance[rows],
                modal,
                UNEVEN * borrowed * posterior.error[rows],
                np.ones(len(rows)),
            ]
        )
        variance = product(terms, self._kept_squares(region).packed)
        for part in self._weighted([prediction.variance for prediction in self.predictions], rows, region):
            variance += part
        return variance

    def _least_variance(self, region: Region) -> np.ndarray:
        return self._kept_squares(region).least

    def _kept_squares(self, region: Region) -> Squares:
        return region.kept(("squares", self.posterior.mode), lambda: self._squares(region))

    def _squares(self, region: Region) -> Squares:
        patch, model = region.patch.scaled(1 / self.domain.units), self.posterior.model
        squares = np.empty((len(patch.modes) + 3, *patch.mean.shape), patch.packed.dtype)
        *_, outside, spread, least = squares
        np.square(product(self.posterior.rotation.T, patch.modes), out=squares[: len(patch.modes)])
        outside[...] = model.outside_basis(patch, np.arange(len(outside))[:, None])
        np.square(patch.spread, out=spread)
        rounding = np.square(np.spacing(region.patch.mean) / region.units)  # NaN where masked
        least[...] = rounding + model.still_variance[:, None]
        return Squares(squares, spread, least)

    def _add_surprise(self, variance: np.ndarray, rows: np.ndarray, region: Region) -> None:
        """What readings say is unfamiliar, but cannot place: it may be anywhere that no sensor sees."""
        domain, power = self.domain, self.posterior.discrepancy_power[rows]
        unplaced, anywhere = power[:, -1:], power.max(1, keepdims=True)
        measured = np.isin(np.arange(len(domain.units)), domain.group)
        surprise = np.array([[self.posterior.rows[row].surprise] for row in rows])
        if self.parameters and not self.of_family:
            surprise += np.square(PER_COORDINATE * self.parameters.excess[rows]).sum(1, keepdims=True)
        surprise = np.where(measured, surprise + unplaced, UNSEEN * surprise + anywhere).clip(
            max=MOST_SURPRISE
        )
        if surprise.any():
            # At least the typical fluctuation: a new free stream shows in quiet places too.
            size = np.maximum(np.square(region.patch.spread / region.units), 1)
            variance += surprise[:, :, None].astype(size.dtype) * size

    def _add_disputes(self, variance: np.ndarray, rows: np.ndarray, region: Region, side: int = 0) -> None:
        """A reading that was set aside may be true, so the band at its sensor reaches it.

        A `side` of 1 or -1 counts only those that may mean a higher field, or a lower one.
        """
        aside, domain = self.set_aside[rows], self.domain
        if not aside.any():
            return
        departures = np.array([self.posterior.rows[row].statistics.residuals for row in rows])
        unplaced = ~domain.channels.placed
        squares = np.square(departures / holdout.BAND) * aside * (unplaced | (side * departures >= 0))
        if aside[:, unplaced].any():
            anywhere = np.minimum(squares[:, unplaced], MOST_SURPRISE).mean(1)
            variance += anywhere[:, None, None].astype(variance.dtype)
        for variable in range(len(domain.units)):
            channels = np.flatnonzero(aside.any(0) & (domain.group == variable))
            sensors = domain.embedded(domain.channels.positions[channels])
            for start in range(0, len(region.indices) if len(channels) else 0, BLOCK_POINTS):
                block = slice(start, start + BLOCK_POINTS)
                reach = DISPUTED_REACH(kernels.distances(sensors, region.coordinates[block]))
                variance[:, variable, block] += squares[:, channels] @ np.square(reach)

    def _add_discrepancy_variance(self, variance: np.ndarray, rows: np.ndarray, region: Region) -> None:
        assert self.posterior.discrepancies
        level, _, of_weights = (part[rows] for part in self.posterior.discrepancies)
        for block, shapes, unresolved in self._shapes(region) if level.any() else ():
            variance[:, :, block] += of_weights @ np.square(shapes).T + level[:, :, None] * unresolved


def _as_std(variance: np.ndarray, region: Region) -> np.ndarray:
    """From scaled to the data's units, in place."""
    np.sqrt(variance, out=variance)
    variance *= region.units
    return variance
