"""The interpolation expert: the readings themselves, spread between the sensors.

It owes nothing to the snapshots, not even their mean. So it serves a flow that never comes back to a state,
such as a front that passes once.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

import numpy as np

from fullfield.methods.auto.experts.protocol import Contest, Prediction, Track
from fullfield.methods.interpolation import MOST_SENSORS, Interpolant
from fullfield.methods.protocol import Tree
from fullfield.numerics import gaussian, holdout
from fullfield.reduced.domain import Domain, Region
from fullfield.reduced.training import Fold
from fullfield.sensors.record import Record

OUT_OF_REACH = 1e-3  # a rival that leaves less of the energy is beyond any interpolation
HOPELESS = 1.5  # times the rival's squared error, on a few rows
TRIED_ROWS = 24
TILE_VALUES = 2**20  # sensors × points at once


@dataclass(frozen=True, eq=False)
class Interpolation:
    name: ClassVar[str] = "interpolation"
    span: ClassVar[float] = 0.0

    usual_scales: np.ndarray  # of each variable's covariance, in training

    @classmethod
    def tune(cls, contest: Contest) -> Callable[[Fold], Self] | None:
        data, rival = contest.data, contest.causal_rival
        if rival < OUT_OF_REACH or not 1 < data.channels.places <= MOST_SENSORS:
            return None
        fold = data.folds[0]
        rows = holdout.thinned(fold.scored, TRIED_ROWS)
        truth = fold.anomalies(rows)
        estimate = cls._field(
            Record(data.times[rows], fold.readings[rows]), np.arange(len(rows)), fold.region
        )
        misses = estimate / fold.region.units - truth
        if np.nansum(np.square(misses)) > HOPELESS * rival * np.nansum(np.square(truth)):
            return None
        return cls._learn

    @classmethod
    def _learn(cls, fold: Fold) -> Self:
        scales = np.zeros(len(fold.domain.units))
        readings = fold.readings[holdout.thinned(fold.train, TRIED_ROWS)]
        for variable, interpolant, values, _ in _by_variable(readings, fold.domain):
            scales[variable] = _likeliest_scales(interpolant, values).mean()
        return cls(scales)

    def estimate(self, track: Track) -> Prediction:
        record, placed = Record(track.times, track.readings), track.domain.placed
        unread = np.isnan(track.readings[:, placed]).all(1)
        risk = np.where(unread, np.inf, track.noise[:, placed].mean(1))
        return Prediction(
            field=partial(self._field, record), variance=partial(self._variance, record), risk=risk
        )

    @staticmethod
    def _field(record: Record, rows: np.ndarray, region: Region) -> np.ndarray:
        field = np.zeros((len(rows), *region.patch.mean.shape), region.units.dtype)
        for variable, interpolant, values, level in _by_variable(record.values[rows], region.domain):
            duals, read = interpolant.duals(values), np.isfinite(values).any(1, keepdims=True)
            for points, covariance in _tiles(interpolant, region):
                whole = level + region.units[variable] * (duals @ covariance)
                field[:, variable, points] = read * (whole - region.patch.mean[variable, points])
        return field

    def _variance(self, record: Record, rows: np.ndarray, region: Region) -> np.ndarray:
        """Kriging's, at the likeliest scale for each row. Lost sensors may hide all that is rough in a row,
        so what they add has at least the usual scale."""
        variance = np.square(region.patch.spread / region.units)[None].repeat(len(rows), 0)
        for variable, interpolant, values, _ in _by_variable(record.values[rows], region.domain):
            missing, precision = np.isnan(values), interpolant.precision
            scales, enough = _likeliest_scales(interpolant, values), (~missing).sum(1, keepdims=True) > 1
            for points, covariance in _tiles(interpolant, region):
                gain = precision @ covariance
                between = scales * abs(1 - np.einsum("sp,sp->p", gain, covariance))
                lost = scales.clip(self.usual_scales[variable]) * gaussian.lost_variance(
                    precision, missing, gain
                )
                np.copyto(variance[:, variable, points], between + abs(lost), "same_kind", where=enough)
        return variance

    def to_tree(self) -> Tree:
        return {"usual_scales": self.usual_scales}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls(tree["usual_scales"])


def _likeliest_scales(interpolant: Interpolant, values: np.ndarray) -> np.ndarray:
    """(row, 1)"""
    freedom = np.isfinite(values).sum(1, keepdims=True) - 1
    return abs(np.nansum(interpolant.duals(values) * values, 1, keepdims=True)) / freedom.clip(1)


def _by_variable(
    readings: np.ndarray, domain: Domain
) -> Iterator[tuple[int, Interpolant, np.ndarray, float]]:
    """Each measured variable, its interpolant, and its scaled readings about one level for them all."""
    group = domain.group[domain.placed]
    for variable in np.unique(group[domain.varying[group]]).tolist():
        channels, mean = domain.placed[group == variable], domain.at_channels.mean[group == variable]
        sensors = _coordinates(domain, domain.channels.positions[channels])
        interpolant = domain.kept((Interpolant, variable), partial(Interpolant, sensors, 1))
        level = float(mean.mean())
        yield variable, interpolant, readings[:, channels] + (mean - level) / domain.units[variable], level


def _tiles(interpolant: Interpolant, region: Region) -> Iterator[tuple[slice, np.ndarray]]:
    length = TILE_VALUES // len(interpolant.sensors)
    for start in range(0, len(region.indices), length):
        points = slice(start, start + length)
        yield points, interpolant.covariance(_coordinates(region.domain, region.positions[points]))


def _coordinates(domain: Domain, positions: np.ndarray) -> np.ndarray:
    return domain.embedded(positions, np.full(positions.shape[1], domain.extent))
