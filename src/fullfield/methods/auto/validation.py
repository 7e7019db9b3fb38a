"""Running a design on a fold. It is the `Auto` that ships, given only what that fold's sensors read."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fullfield.methods.auto.blend import Blend
from fullfield.methods.auto.design import Design
from fullfield.methods.auto.experts.protocol import Expert
from fullfield.methods.auto.method import Auto
from fullfield.methods.auto.posterior import Mode, Posterior
from fullfield.methods.auto.tracking import Row
from fullfield.reduced.training import LEAD_IN, Fold
from fullfield.sensors.record import Record

LEAD_OUT = 8  # readings after a held-out block, so that its last rows are two-sided too


class Outcome(NamedTuple):
    """A model's result on some held-out rows. The first two are (row, variable, sample point)."""

    estimate: np.ndarray  # in the data's units
    variance: np.ndarray  # scaled, and not yet calibrated
    strain: np.ndarray
    parameters: np.ndarray  # (row, 2, parameter): the family expert's values and std, if it serves


@dataclass(frozen=True)
class FoldRun:
    fold: Fold
    method: Auto
    posteriors: dict[Mode, Posterior]
    scored: np.ndarray  # the places of the fold's scored rows among the posteriors'

    @classmethod
    def of(cls, design: Design, fold: Fold) -> Self:
        """Only rows at snapshots can be scored, so only those are followed. Experts see those between too."""
        data, method = design.data, design.build(fold)
        lags = [0] if method.model.dynamics.static else range(-LEAD_IN, LEAD_OUT + 1)
        rows = np.unique((fold.scored[:, None] + lags).clip(0, len(data.times) - 1))
        trusted = np.zeros(len(data.channels), bool)
        posteriors = method.follow(
            Record(data.times[rows], data.readings[rows], independent=True), trusted, tuple(Mode)
        )
        for mode, posterior in posteriors.items():
            posteriors[mode] = posterior.amid(_among(posterior.track.record, fold.record))
        return cls(fold, method, posteriors, np.searchsorted(rows, fold.scored))

    @property
    def rows(self) -> list[Row]:
        """What the tracker made of the scored rows."""
        return [self.posteriors[Mode.CAUSAL].rows[index] for index in self.scored]

    @cached_property
    def blends(self) -> dict[Mode, Blend]:
        return {mode: self.method.blend(posterior) for mode, posterior in self.posteriors.items()}

    def errors(self, expert: Expert, mode: Mode) -> np.ndarray:
        """The scaled errors of one expert alone on the sample, flat."""
        estimate = expert.estimate(self.posteriors[mode].track).at(self.scored, self.fold.region)
        return self.fold.errors(estimate).ravel()

    def outcome(self, mode: Mode) -> Outcome:
        blend, region = self.blends[mode], self.fold.region
        estimate = blend.mean_on(self.scored, region)
        variance, rows = blend.uncalibrated_variance(self.scored, region), self.scored
        found = np.stack(blend.parameters[:2], 1)[rows] if blend.parameters else np.zeros((len(rows), 2, 0))
        return Outcome(estimate, variance, blend.strain[rows], found)


def _among(followed: Record, record: Record) -> Record:
    """The `record`, with the rows that were followed in place of its own at those times."""
    times, first = np.unique(np.r_[followed.times, record.times], return_index=True)
    return Record(times, np.concatenate([followed.values, record.values])[first])
