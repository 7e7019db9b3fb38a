"""What `auto` asks of an expert, and what it gives one to work with.

Readings are scaled: departures from the training mean, in units of their variable's fluctuation RMS.
An expert sees only their familiar part. Disputed readings are missing, and whatever training cannot
explain has been taken out, to be added to the blend afterwards.

`Domain.units` has that RMS for each variable, and `Domain.group` each channel's variable.
`Region.positions` says where a field is asked for.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Protocol, Self

import numpy as np

from fullfield.methods.auto.state_space import Sightings, StateSpace
from fullfield.methods.protocol import Tree
from fullfield.reduced.domain import Domain, Region
from fullfield.reduced.training import Fold, Training
from fullfield.sensors.record import Record

# Some rows of a track → a (row, variable, point) array of floats. It must be new: the blend writes into it.
OnRegion = Callable[[np.ndarray, Region], np.ndarray]


@dataclass(frozen=True)
class Track:
    """The rows to estimate, as the Kalman filter and the fault detector leave them."""

    model: StateSpace
    causal: bool  # if so, no estimate may use a later reading than its own
    times: np.ndarray
    readings: np.ndarray  # (row, channel); NaN where missing
    record: Record  # the readings around those times too, at least `Expert.span` back
    coefficients: np.ndarray  # (row, mode): the filter's own estimate
    noise: np.ndarray  # (row, channel): the variance of noise that training did not have
    process_noise: np.ndarray  # (row,): the same for the change over a step, as a share of the energy
    # (row,): how far the readings are from any in training, as a scaled variance. A livelier flow or another
    # pace counts only as far as their power shows it, since chaos can pass for either in a linear filter.
    novelty: np.ndarray
    averaged: np.ndarray  # (row,): how many rows' readings each is the mean of; see `averaging`
    sightings: list[Sightings | None]  # what moving sensors read in each row
    ahead: int = 0  # the last so many rows are empty, to be forecast

    @property
    def domain(self) -> Domain:
        return self.model.domain

    def take(self, rows: np.ndarray) -> "Track":
        """Only those rows to estimate, amid the same record."""
        names = "times", "readings", "coefficients", "noise", "process_noise", "novelty", "averaged"
        sightings = [self.sightings[row] for row in rows]
        return replace(
            self, ahead=0, sightings=sightings, **{name: getattr(self, name)[rows] for name in names}
        )


@dataclass(frozen=True)
class Prediction:
    """An expert's estimate: the training mean, plus `coefficients` of the modes, plus `field`."""

    coefficients: np.ndarray | None = None  # (row, mode)
    field: OnRegion | None = None  # in the data's units: a scaled one times `Region.units`
    variance: OnRegion | None = None  # scaled; by default the filter's. Validation calibrates either.
    # For each row, the squared error that gaps and noise add, as a share of the energy.
    # The larger it is, the more of this expert's weight goes to the filter.
    risk: np.ndarray | float = 0

    def at(self, rows: np.ndarray, region: Region) -> np.ndarray:
        """The (row, variable, point) estimate, in the data's units."""
        if self.coefficients is None:
            estimate = np.repeat(region.patch.mean[None], len(rows), 0)
        else:
            estimate = region.patch.expand(self.coefficients[rows])
        if self.field:
            estimate += self.field(rows, region)
        return estimate


@dataclass(frozen=True)
class Contest:
    """What an expert tunes its settings on."""

    data: Training
    # The least held-out squared error of the experts so far, as a share of the mean field's.
    two_sided_rival: float
    causal_rival: float
    without: tuple[str, ...]  # parts that the user left out


class Expert(Protocol):
    name: ClassVar[str]  # in the verdict, in `without=` and in the model file

    @property
    def span(self) -> float:
        """How much time before a row `estimate` reads. A stream keeps that much."""

    def estimate(self, track: Track) -> Prediction: ...

    def to_tree(self) -> Tree:
        """The arrays and numbers to save. Their keys are part of the model format."""

    @classmethod
    def from_tree(cls, tree: Tree) -> Self: ...


class Tuned(Expert, Protocol):
    """An expert that is cheap enough to fit to every fold. The networks are not; see `networks.course`."""

    @classmethod
    def tune(cls, contest: Contest) -> Callable[[Fold], Self] | None:
        """Choose the settings. Return what fits an expert to a fold's `train` rows, or None to stay out."""


class Untrained:
    """The rest of the protocol, for an expert that has only a `name` and an `estimate`."""

    name: ClassVar[str]
    span = 0.0

    @classmethod
    def tune(cls, contest: Contest) -> Callable[[Fold], Self] | None:
        return lambda fold: cls()

    def to_tree(self) -> Tree:
        return {}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls()
