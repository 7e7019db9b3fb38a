"""Correcting a model by a survey of its plant.

The `difference` is a constant plus a linear function of the coefficients x. So it is added to the mean and to
the leading modes, the sensors' offsets go into their scaling, and the model is then used as before.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from fullfield.basis import Basis, Patch
from fullfield.field.layout import evenly_drawn
from fullfield.methods.auto.difference import Difference, Evidence, Places
from fullfield.methods.auto.experts.family import Family
from fullfield.methods.auto.experts.protocol import Track
from fullfield.methods.auto.family.inference import Components
from fullfield.methods.auto.limits import GROSS
from fullfield.methods.auto.method import Auto
from fullfield.methods.auto.posterior import Mode
from fullfield.methods.auto.state_space import LEAST_VARIANCE, Sightings
from fullfield.numerics.blind import UNIFORM_VARIANCE
from fullfield.numerics.gaussian import TINY
from fullfield.reduced.domain import Domain
from fullfield.reduced.pairing import Scaling
from fullfield.sensors.record import Record, Roaming

MOST_READINGS = 2000  # of the survey, and of the sensors at its times: the cost is cubic
LEADING_MODES = 4  # that the difference may depend on
LIKENESS = 0.15  # a standard deviation in the mean or the spread sets places so many domain sizes apart
UNSURE = 0.2  # of the correction at each point: what remains is largest where the difference is
FAINTEST = 1e-8  # a mode with a smaller share of the energy is rounding, and is not magnified further
BLOCK_POINTS = 2048
SAMPLE_POINTS = 1000


class Correction(NamedTuple):
    """The figures are in the data's units."""

    method: Auto
    offsets: np.ndarray  # (2, channel): what each sensor reads too much, and the std of that
    found: np.ndarray  # by variable, the RMS of the difference; NaN if it was not surveyed
    left: np.ndarray  # the same of what remains
    set_aside: np.ndarray = np.zeros(0, bool)  # whether each channel was, in some surveyed row
    outliers: np.ndarray = np.zeros(0)  # the positions of the readings that were left out


class Values(NamedTuple):
    """The survey's and the sensors' together, scaled."""

    values: np.ndarray
    noise: np.ndarray
    operator: np.ndarray
    positions: np.ndarray
    row: np.ndarray  # among the surveyed ones
    channel: np.ndarray  # -1 for the survey's own


def correct(method: Auto, record: Record, survey: dict[int, Roaming]) -> Correction:
    """`survey` has what was measured at some rows of the sensors' `record`."""
    domain, family = method.model.domain, method.family
    survey = {row: _with_usual_noise(roaming, domain) for row, roaming in survey.items()}
    track, geometry = _track(method, record, survey), _Geometry(domain)
    values, places = _values(track, list(survey.values()), geometry)
    # Other experts than the family's have learnt the modes as they are, so for them only the mean may change.
    sizes = np.sqrt(domain.shares[:LEADING_MODES]) if family else np.zeros(0)

    def corrected(so_far: Auto, seen: Track) -> Correction:
        difference, kept = Difference.without_outliers(_evidence(values, places, _prior(so_far, seen), sizes))
        set_aside = np.isfinite(record.values[list(survey), : len(domain.channels)]) & np.isnan(
            track.readings
        )
        correction = _applied(difference, method, geometry, sizes)
        return correction._replace(set_aside=set_aside.any(0), outliers=np.delete(values.positions, kept, 0))

    first = corrected(method, track)
    if not family:
        return first
    # The parameters of the surveyed rows are found anew, now that the difference is roughly known.
    second = corrected(first.method, _track(first.method, record, survey))
    experts = second.method.experts | {family.name: replace(family, bias=_bias(family, track))}
    return second._replace(method=replace(second.method, experts=experts))


def _with_usual_noise(roaming: Roaming, domain: Domain) -> Roaming:
    """Where the survey states none, that of the model's own sensors of the variable."""
    channels = domain.channels
    usual = pd.Series(channels.noise).groupby(channels.variable).median().reindex(roaming.variable)
    return replace(roaming, noise=np.where(np.isnan(roaming.noise), usual, roaming.noise))


def _bias(family: Family, track: Track) -> np.ndarray:
    """Only a parameter that was given in the surveyed rows has been told apart from the difference."""
    std = family.findings(replace(track, sightings=[None] * len(track.times))).parameters[:, 1]
    estimated = np.isnan(track.readings[:, track.domain.channels.is_parameter]).any(0)
    return np.sqrt(np.square(std).mean(0)) * estimated


@dataclass(frozen=True)
class _Geometry:
    domain: Domain

    def places(self, patch: Patch, variable: np.ndarray, positions: np.ndarray) -> Places:
        """From the basis at those sites."""
        domain = self.domain
        modes = patch.modes.T * domain.gains[variable, None] / np.sqrt(domain.shares.clip(FAINTEST))
        traits = np.column_stack([patch.mean, patch.spread]) * self._trait_gains[variable]
        coordinates = domain.embedded(positions, np.full(positions.shape[1], domain.extent))
        return Places(np.nan_to_num(modes), variable, np.nan_to_num(np.hstack([coordinates, traits])))

    def at_points(self, points: np.ndarray, variable: int) -> Places:
        patch = Patch(self.domain.basis.at(points).packed[:, variable])
        return self.places(patch, np.full(len(points), variable), self.domain.layout.positions(points))

    @cached_property
    def sample(self) -> np.ndarray:
        return evenly_drawn(self.domain.layout.weights, SAMPLE_POINTS)

    @cached_property
    def _trait_gains(self) -> np.ndarray:
        """(variable, 2). A trait that hardly varies over the field tells nothing."""
        patch = self.domain.basis.at(self.sample)
        sizes = np.nanstd([patch.mean, patch.spread], -1, float).T
        return LIKENESS / np.maximum(sizes, LIKENESS * self.domain.units[:, None])


def _track(method: Auto, record: Record, survey: dict[int, Roaming]) -> Track:
    trusted = np.zeros(record.values.shape[1], bool)
    lenient = replace(method, limits=replace(method.limits, negligible=GROSS))  # any less is to be learnt
    posterior = lenient.follow(record, trusted, (Mode.CAUSAL,))[Mode.CAUSAL]
    sightings: list[Sightings | None] = [Sightings.of(roaming, method.model) for roaming in survey.values()]
    rows = np.array(list(survey))
    return replace(posterior.track.take(rows), readings=posterior.readings[rows], sightings=sightings)


def _values(track: Track, survey: list[Roaming], geometry: _Geometry) -> tuple[Values, Places]:
    domain, channels = track.domain, track.domain.channels
    noise = domain.noise + track.model.unresolved.variance
    at_channels = domain.basis.probed(channels.variable, channels.probe)
    fixed = geometry.places(at_channels, channels.variable, channels.positions)
    parts, places = [], []
    for row, (readings, seen, roaming) in enumerate(
        zip(track.readings, track.sightings, survey, strict=True)
    ):
        assert seen
        own = np.flatnonzero(np.isfinite(readings) & ~channels.is_parameter)
        columns = readings, noise, domain.operator, channels.positions
        parts.append([*(column[own] for column in columns), np.full(len(own), row), own])
        places.append(fixed.take(own))

        read = np.flatnonzero(np.isfinite(seen.values))
        columns = seen.values, seen.noise, seen.operator, roaming.positions
        parts.append([*(column[read] for column in columns), np.full(len(read), row), np.full(len(read), -1)])
        patch = domain.basis.probed(roaming.variable, roaming.probe)
        places.append(geometry.places(patch, roaming.variable, roaming.positions).take(read))
    values = Values(*map(np.concatenate, zip(*parts, strict=True)))
    return values, Places(*map(np.concatenate, zip(*places, strict=True)))


def _prior(method: Auto, track: Track) -> Components:
    """Of each row's x. A family's is linear about the parameters that fit that row best."""
    count, rank = track.coefficients.shape
    if not (family := method.family):
        return Components(np.zeros((count, rank)), np.broadcast_to(np.eye(rank), (count, rank, rank)))
    found = family.dependence.space.coordinates(family.findings(track).parameters[:, 0])
    size = found.shape[1]
    widths = np.sqrt(UNIFORM_VARIANCE) * np.isnan(track.readings[:, -size:])
    mean, factor = Components.of(family.process, found, widths, found, 0)
    return Components(mean[:, size:], factor[:, size:])


def _evidence(readings: Values, places: Places, prior: Components, sizes: np.ndarray) -> Evidence:
    row, seen = readings.row, np.empty((len(readings.row), prior.factor.shape[2]))
    for index, factor in enumerate(prior.factor):
        seen[row == index] = readings.operator[row == index] @ factor
    unknown = (row[:, None] == row) * (seen @ seen.T) + np.diag(readings.noise + LEAST_VARIANCE)
    misses = readings.values - np.vecdot(readings.operator, prior.mean[row])
    return Evidence(places, misses, row, readings.channel, prior.mean[row, : len(sizes)] * sizes, unknown)


def _applied(difference: Difference, method: Auto, geometry: _Geometry, sizes: np.ndarray) -> Correction:
    domain, evidence = method.model.domain, difference.evidence
    basis, factors = Basis(np.array(domain.basis.packed)), np.r_[1, sizes]
    found, left = np.full((2, len(domain.units)), np.nan)
    # What is left has two parts: at places that were not surveyed, and in conditions that were not.
    by_hand = evidence.channel < 0
    labels = evidence.sites, np.where(by_hand, evidence.row, -1)
    squares = np.array([difference.left_out(own) for own in labels])
    for variable in np.unique(evidence.places.variable[evidence.places.variable >= 0]).tolist():
        own = evidence.places.variable == variable
        _add(difference, Patch(basis.packed[:, variable]), variable, factors, geometry)
        if (own & by_hand).any():
            at_sample = difference.at(geometry.at_points(geometry.sample, variable)) * factors
            found[variable] = np.square(at_sample).sum(1).mean()
            left[variable] = squares[:, own & by_hand].mean(1).clip(0).sum()
    # A variable that was not surveyed is still off, and now no misfit tells of that.
    floor = np.nan_to_num(left, nan=float(np.nanmean(found + left))) * domain.varying
    offsets = difference.offsets(len(domain.channels))
    in_units = offsets / (method.scaling.gain[: len(domain.channels)] + TINY)
    better = _with_basis(method, basis, offsets[0], floor)
    return Correction(better, in_units, np.sqrt(found) * domain.units, np.sqrt(floor) * domain.units)


def _add(
    difference: Difference, patch: Patch, variable: int, factors: np.ndarray, geometry: _Geometry
) -> None:
    """To one variable's basis, in place. Its remainder grows where the difference is large, or far from any
    reading. Near the readings, the variance is that of what x would absorb, which is no error."""
    surveyed, unit = difference.evidence.places, geometry.domain.units[variable]
    harmless = difference.variance(surveyed.take(surveyed.variable == variable)).mean()
    for start in range(0, len(patch.mean), BLOCK_POINTS):
        points = np.arange(start, min(start + BLOCK_POINTS, len(patch.mean)))
        places = geometry.at_points(points, variable)
        patterns = (difference.at(places) * factors).T
        patch.mean[points] += unit * patterns[0]
        patch.modes[: len(patterns) - 1, points] += unit * patterns[1:]
        unsure = UNSURE**2 * np.square(patterns).sum(0) + (difference.variance(places) - harmless).clip(0)
        patch.remainder[points] = np.hypot(patch.remainder[points], unit * np.sqrt(unsure))


def _with_basis(method: Auto, basis: Basis, offsets: np.ndarray, floor: np.ndarray) -> Auto:
    """`offsets` are scaled."""
    old = method.model.domain
    new, placed = replace(old, basis=basis), old.placed
    units, operator, shift = old.units[old.channels.variable[placed]], old.operator.copy(), offsets.copy()
    operator[placed] += ((new.at_channels.modes - old.at_channels.modes) / units).T
    shift[placed] += (new.at_channels.mean - old.at_channels.mean) / units
    gain = method.scaling.gain
    shift = np.divide(
        np.pad(shift, (0, len(gain) - len(shift))), gain, out=np.zeros_like(gain), where=gain != 0
    )
    stacks = {
        mode: replace(stack, calibration=replace(stack.calibration, floor=floor))
        for mode, stack in method.stacks.items()
    }
    model = replace(method.model, domain=replace(new, operator=operator))
    return replace(method, scaling=Scaling(method.scaling.offset + shift, gain), model=model, stacks=stacks)
