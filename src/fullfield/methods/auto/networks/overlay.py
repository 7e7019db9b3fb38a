"""Laying a network over the blend of the other experts. Whatever weight it loses goes back to them.

weight = validated weight / (1 + (risk / the others' expected error)²)

The square lets it keep nearly all of its weight while it is the better, as their errors are far from
independent. A network forces any readings into the shapes that it knows, and then misses its own sensors by
more than usual. That misfit is its own check, which tells of changes too slight for the filter.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from fullfield.methods.auto.calibration import Calibration
from fullfield.methods.auto.experts.protocol import Expert, OnRegion, Prediction, Track
from fullfield.methods.auto.honouring import Honouring
from fullfield.methods.auto.networks.frailty import Effects, Frailty, Symptoms
from fullfield.methods.auto.networks.hardship import MOST_LOST
from fullfield.methods.protocol import Tree
from fullfield.reduced.domain import Region

BETWEEN_SENSORS = 9  # times an excess misfit: the field is off by up to three times what its sensors show
LEAST_WEIGHT = 1e-3  # with less, the other experts are not worked out


class Network(Expert, Protocol):
    @property
    def step(self) -> float:
        """Between the rows that it reads."""

    def symptoms(self, track: Track) -> Symptoms: ...

    def unbridged(self, symptoms: Symptoms) -> np.ndarray:
        """For each row, the share of the readings that it must do without."""


@dataclass(frozen=True)
class Standing:
    """What validation found of a network, for causal or for two-sided use."""

    name: str
    weight: float
    error: float  # the share of the energy that it missed
    rival: float  # the same for the other experts
    frailty: Frailty
    calibration: Calibration  # of the whole blend, at that weight

    def to_tree(self) -> Tree:
        return {
            "name": self.name,
            "weight": self.weight,
            "error": self.error,
            "rival": self.rival,
            "frailty": self.frailty.to_tree(),
            "calibration": self.calibration.to_tree(),
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        frailty, calibration = Frailty.from_tree(tree["frailty"]), Calibration.from_tree(tree["calibration"])
        return cls(tree["name"], tree["weight"], tree["error"], tree["rival"], frailty, calibration)


def misfit(prediction: Prediction, track: Track, rows: np.ndarray) -> np.ndarray:
    """For each row, the mean squared miss at the sensors that have a position, scaled."""
    if not len(track.domain.placed):
        return np.zeros(len(rows))
    honouring = Honouring.of(track.domain)
    readings = track.readings[rows][:, track.domain.placed]
    misses = honouring.misses(prediction.at(rows, honouring.corners), readings)
    return np.nansum(np.square(misses), 1) / np.isfinite(misses).sum(1).clip(1)


@dataclass(frozen=True)
class Overlay:
    """The network runs on the rows that are asked for, when they are."""

    network: Network
    standing: Standing
    track: Track
    rival_error: np.ndarray  # (row,): the share of the energy that the other experts are expected to miss
    unseen: np.ndarray  # (row,): the share of the readings that come from moving sensors, which it cannot use

    def mean(self, others: OnRegion, rows: np.ndarray, region: Region) -> np.ndarray:
        return self._mixed(self._prediction.at(rows, region), others, rows, region)

    def variance(self, others: OnRegion, rows: np.ndarray, region: Region) -> np.ndarray:
        """Scaled, and not yet calibrated. The field follows the readings, so it has their noise too."""
        assert self._prediction.variance
        own = self._prediction.variance(rows, region)
        own += _by_row(self.standing.frailty.noise(self._symptoms)[rows], own)
        own *= _by_row(1 + self._effects.widening[rows], own)
        own += (
            _by_row(self._estrangement(rows, self.standing.frailty.misfit), own)
            * region.domain.varying[:, None]
        )
        return self._mixed(own, others, rows, region)

    def trust(self, rows: np.ndarray) -> np.ndarray:
        """The share of its validated weight that it keeps."""
        lost = self._unbridged[rows]
        with np.errstate(divide="ignore"):
            beyond_training = (lost - MOST_LOST).clip(0) / (1 - lost)
        risk = self._effects.risk[rows] + beyond_training + self.standing.error * self.unseen[rows]
        # A row that is merely hard, as the network foresees, is as hard for the others.
        foreseen = np.maximum(self._variance_at_sensors(rows), self.standing.frailty.worst_misfit)
        risk += self.track.novelty[rows] + self._estrangement(rows, foreseen)
        return 1 / (1 + np.square(risk / self.rival_error[rows]))

    def _mixed(self, own: np.ndarray, others: OnRegion, rows: np.ndarray, region: Region) -> np.ndarray:
        rest = 1 - self.standing.weight * self.trust(rows)
        if len(some := np.flatnonzero(rest > LEAST_WEIGHT)):
            own[some] *= _by_row(1 - rest[some], own)
            own[some] += _by_row(rest[some], own) * others(rows[some], region)
        return own

    def _estrangement(self, rows: np.ndarray, usual: np.ndarray | float) -> np.ndarray:
        """The squared error that an unfamiliar flow adds, going by the misfit beyond a `usual` one."""
        if len(new := rows[np.isnan(self._misfits[rows])]):
            self._misfits[new] = misfit(self._prediction, self.track, new)
        return BETWEEN_SENSORS * (self._misfits[rows] - usual - self._effects.misfit[rows]).clip(0)

    def _variance_at_sensors(self, rows: np.ndarray) -> np.ndarray:
        domain, variance = self.track.domain, self._prediction.variance
        if not (variance and len(domain.placed)):
            return np.zeros(len(rows))
        honouring = Honouring.of(domain)
        return honouring.at_sensors(variance(rows, honouring.corners)).mean(1)

    @cached_property
    def _misfits(self) -> np.ndarray:
        """NaN until a row is asked for."""
        return np.full(len(self.track.times), np.nan)

    @cached_property
    def _prediction(self) -> Prediction:
        return self.network.estimate(self.track)

    @cached_property
    def _symptoms(self) -> Symptoms:
        return self.network.symptoms(self.track)

    @cached_property
    def _unbridged(self) -> np.ndarray:
        return self.network.unbridged(self._symptoms)

    @cached_property
    def _effects(self) -> Effects:
        return self.standing.frailty.effects(self._symptoms)


def _by_row(values: np.ndarray, field: np.ndarray) -> np.ndarray:
    return values[:, None, None].astype(field.dtype)
