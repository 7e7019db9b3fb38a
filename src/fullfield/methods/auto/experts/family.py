"""The family expert: a Gaussian process from the parameters of steady runs to their POD coefficients.

It serves alone. It weighs the readings itself, those of moving sensors too; see `family.inference`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import ClassVar, NamedTuple, Self

import numpy as np

from fullfield.basis import product
from fullfield.methods.auto.discrepancy import UNIFORM, Discrepancies, Shapes
from fullfield.methods.auto.experts.protocol import Prediction, Track
from fullfield.methods.auto.family.inference import (
    KEPT_SETTINGS,
    NODE_VALUES,
    NODES,
    Inference,
    Prior,
    Setting,
    Stage,
)
from fullfield.methods.auto.state_space import Sightings, StateSpace
from fullfield.methods.protocol import Tree
from fullfield.numerics.process import Process
from fullfield.reduced.cases import Dependence
from fullfield.reduced.domain import Region
from fullfield.reduced.training import Fold

FEWEST_NODES = 2**6
OWN_SHARE = (
    0.5  # of the model's own error, each sensor has by itself: an offset, or noise that was not stated
)
BEYOND_MODES = 0.1  # of what lies between the levels of a sweep is outside the span of its runs
PATTERNS = 3  # of a row's error are kept whole, beyond one for each parameter; the rest count mode by mode


class Finding(NamedTuple):
    """Of one row or, stacked, of many."""

    coefficients: np.ndarray
    patterns: np.ndarray  # (pattern, mode): their error is a sum of these, and of the `rest`
    rest: np.ndarray  # a variance by mode
    parameters: np.ndarray  # (2, parameter): their values and std, in their own units
    level: np.ndarray  # as in `Discrepancies`
    discrepancy: np.ndarray
    discrepancy_variance: np.ndarray


class RowSensors(NamedTuple):
    """The sensors of one row, its moving ones last."""

    operator: np.ndarray
    noise: np.ndarray
    group: np.ndarray
    shapes: np.ndarray  # (site, landmark), of a discrepancy of unit variance
    unresolved: np.ndarray


@dataclass(frozen=True, eq=False)
class Family:
    name: ClassVar[str] = "family"
    span: ClassVar[float] = 0.0

    dependence: Dependence
    runs: np.ndarray  # which of its runs the coefficients are of
    coefficients: np.ndarray
    offset: np.ndarray  # a parameter is offset + size × its scaled reading
    size: np.ndarray
    # The std of each parameter's bias. A survey tells the plant's field, but not which parameters made it.
    bias: np.ndarray

    @classmethod
    def learn(cls, dependence: Dependence, fold: Fold) -> Self:
        values = dependence.space.values
        return cls(
            dependence,
            fold.train,
            fold.coefficients[fold.train],
            values[fold.train].mean(0),
            values.std(0),
            0 * values[0],
        )

    @cached_property
    def process(self) -> Process:
        return Process(self.dependence.kernel, self.dependence.space.runs[self.runs], self.coefficients)

    def between_levels(self, region: Region) -> np.ndarray:
        """By variable, the mean squared error to expect between the levels of a sweep."""
        space = self.dependence.space
        variance = self.process(space.spread(NODES)).variance.mean(0) * bool(space.blind_spots.levels)
        return variance @ np.nanmean(np.square(region.patch.modes), 2, float)

    def beyond_modes(self, model: StateSpace) -> float:
        """A share of the variance at any point. Runs that are held out of a sweep cannot show it."""
        return BEYOND_MODES * float(self.process.blind.between_levels.sum(0) @ model.domain.shares)

    def estimate(self, track: Track) -> Prediction:
        return self.prediction(self.findings(track), track.model)

    def findings(self, track: Track) -> Finding:
        found = (self._finding(track, row) for row in range(len(track.times)))
        return Finding(*map(np.array, zip(*found, strict=True)))

    def prediction(self, found: Finding, model: StateSpace) -> Prediction:
        model = replace(model, truncation=model.truncation + self.beyond_modes(model))
        return Prediction(found.coefficients, variance=partial(_variance, found, model))

    @staticmethod
    def discrepancies(found: Finding) -> Discrepancies | None:
        return (
            Discrepancies(found.level, found.discrepancy, found.discrepancy_variance)
            if found.level.any()
            else None
        )

    def _finding(self, track: Track, row: int) -> Finding:
        model, space, size = track.model, self.dependence.space, len(self.size)
        values, sightings = track.readings[row], track.sightings[row]
        present = np.isfinite(values)
        if sightings is None:
            prepared = track.domain.kept(
                self, lambda: lru_cache(KEPT_SETTINGS)(partial(self._prepared, model))
            )
            inference, sites = prepared(present.tobytes(), int(track.averaged[row]), None)
        else:
            inference, sites = self._prepared(model, present.tobytes(), int(track.averaged[row]), sightings)
        given = self.offset + self.size * values[-size:]
        readings = np.r_[values[:-size][present[:-size]], sightings.values if sightings else []]
        readings = readings[np.isfinite(readings)]
        stage, belief = inference(space.coordinates(given)[present[-size:]], readings)

        coefficients = belief.mean[size:]
        patterns, rest = _patterns(belief.covariance[size:, size:], track.domain.shares, size + PATTERNS)
        misses = readings - sites.operator @ coefficients
        discrepancy = _discrepancy(stage, sites, misses, track.domain.varying)
        mean, std = belief.parameters(space)
        return Finding(coefficients, patterns, rest, np.array([mean, np.hypot(std, self.bias)]), *discrepancy)

    def _prepared(
        self, model: StateSpace, pattern: bytes, averaged: int, sightings: Sightings | None
    ) -> tuple[Inference, RowSensors]:
        present, size = np.frombuffer(pattern, bool), len(self.size)
        sites = _sites(model, np.flatnonzero(present[:-size]), averaged, sightings)
        sites.noise[:] += self.beyond_modes(model) * np.square(sites.operator).sum(1)
        alike = sites.group[:, None] == sites.group
        discrepancy = alike * (sites.shapes @ sites.shapes.T) + np.diag(sites.unresolved + OWN_SHARE)
        rank = self.coefficients.shape[1]
        affordable = NODE_VALUES / ((size + min(len(sites.noise), rank)) * (size + rank))
        prior = self._priors(int(np.clip(2 ** int(np.log2(affordable)), FEWEST_NODES, NODES)))
        given, (_, slopes) = present[-size:], self.dependence.space.values_at(np.zeros(size))
        given_noise = model.domain.noise[-size:] / averaged * np.square(self.size / slopes)
        return Inference(
            prior, Setting(given, given_noise[given], sites.operator, sites.noise, discrepancy)
        ), sites

    @cached_property
    def _priors(self) -> Callable[[int], Prior]:
        return lru_cache(partial(Prior.over, self.dependence.space, self.process))

    def to_tree(self) -> Tree:
        keys = "runs", "coefficients", "offset", "size", "bias"
        return {"dependence": self.dependence.to_tree()} | {key: getattr(self, key) for key in keys}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        keys = "runs", "coefficients", "offset", "size", "bias"
        return cls(Dependence.from_tree(tree["dependence"]), *(tree[key] for key in keys))


def _sites(model: StateSpace, channels: np.ndarray, averaged: int, sightings: Sightings | None) -> RowSensors:
    domain, shapes = model.domain, Shapes.of(model.domain)
    noise = domain.noise / averaged + model.unresolved.variance
    own, unresolved = shapes.at_channels
    own = own[:, : len(shapes)] * domain.channels.placed[:, None]
    columns = [column[channels] for column in (domain.operator, noise, domain.group, own, unresolved)]
    if sightings:
        read = np.isfinite(sightings.values)
        moving = sightings.operator, sightings.noise, sightings.variable, *shapes.at(sightings.coordinates)
        columns = [np.concatenate([fixed, more[read]]) for fixed, more in zip(columns, moving, strict=True)]
    operator, noise, group, own, unresolved = columns
    return RowSensors(operator, noise, group, own / np.sqrt(UNIFORM + 1), unresolved / (UNIFORM + 1))


def _discrepancy(
    stage: Stage, sites: RowSensors, misses: np.ndarray, varying: np.ndarray
) -> list[np.ndarray]:
    """The parts of `Discrepancies`, given what the coefficients leave of the readings."""
    level = np.full(len(varying), stage.level / (UNIFORM + 1))
    by_variable = (sites.group == np.arange(len(varying))[:, None])[..., None] * sites.shapes
    seen = np.sqrt(stage.level) * stage.whitening @ by_variable
    mean, variance = (stage.whitening @ misses) @ seen, 1 - np.square(seen).sum(1)
    return [level, np.sqrt(level)[:, None] * mean, level[:, None] * variance.clip(0)]


def _patterns(covariance: np.ndarray, shares: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading patterns by energy, and the variance of each mode beyond them."""
    sizes = np.sqrt(shares)
    energy, axes = np.linalg.eigh(sizes[:, None] * covariance * sizes)
    patterns = (axes * np.sqrt(energy.clip(0))).T[::-1] / sizes
    return patterns[:count], np.square(patterns[count:]).sum(0)


def _variance(found: Finding, model: StateSpace, rows: np.ndarray, region: Region) -> np.ndarray:
    def make() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        patch = region.patch.scaled(region.domain.gains)
        return (
            patch.modes,
            np.square(patch.modes),
            model.outside_basis(patch, np.arange(len(region.units))[:, None]),
        )

    modes, squares, outside = region.kept(Family, make)
    variance = product(found.rest[rows], squares)
    variance += outside
    for pattern in found.patterns[rows].swapaxes(0, 1):
        variance += np.square(product(pattern, modes))
    return variance
