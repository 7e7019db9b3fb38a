"""The training data in the compact form that is learnt from, and its folds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fullfield.basis import STATISTICS, Basis, Patch, Survey, patch_of
from fullfield.field import Layout
from fullfield.field.clock import nearest
from fullfield.numerics import holdout
from fullfield.reduced.domain import Domain, Memo, Region
from fullfield.sensors import Channels
from fullfield.sensors.record import Record

LEAD_IN = 40  # readings before a held-out block that an estimate may use, as it could in service
# The number of folds, from so many snapshots: a short record cannot spare much, a long one needs few.
FOLDS_FROM = {0: 8, 60: 4, 1000: 3}
FEWEST_RUNS = 4  # for whole runs to be held out
TESTED_ROWS = 200, 600  # a fold tests a tenth of the snapshots, within these counts
SPARED_PARTS = 8  # a network is tested on one of so many parts of the snapshots,
SPARED_ROWS = 10, 2000  # within these counts
INDEPENDENT = 0.3  # the correlation below which a snapshot gives little of another away
WIDEST_GAP = 0.15  # of the record, on each side of a held-out block
INNER_SHARE = 3  # a block's rows lie, on average, about a third of its length from the rows around it
LARGE_RANK = 60
RESOLVED = 1e-14  # an eigenvalue under this share of the first is rounding


@dataclass(frozen=True, eq=False)
class Training(Memo):
    """Channels are scaled, as in `domain`. Runs lie far apart on one time line."""

    layout: Layout
    survey: Survey
    units: np.ndarray
    times: np.ndarray
    step: float
    follows: np.ndarray  # whether each snapshot is one step after the one before
    runs: np.ndarray
    sample: np.ndarray  # a fair sample of points, on which errors are measured
    shift: int  # the survey also has the values this many grid points beside the sample and the channels
    periodic: str | None  # the axis along which the sample is whole lines
    channels: Channels
    clean: np.ndarray  # (time, channel): what perfect sensors would read
    record: Record  # what the real ones read, at their own rate
    noise: np.ndarray  # variance of each channel
    alike: np.ndarray | None = None  # a label that snapshots of nearly the same case share

    @property
    def scores(self) -> np.ndarray:
        """(time, mode) POD scores of the modes that are kept."""
        return self.survey.scores[:, : self.survey.rank]

    @cached_property
    def readings(self) -> np.ndarray:
        """(time, channel) at the snapshots; NaN where there was none."""
        return self.record.at(self.times)

    @cached_property
    def positions(self) -> np.ndarray:
        return self.layout.positions(self.sample)

    @cached_property
    def truth(self) -> np.ndarray:
        """(time, variable, sample point) in the data's units; NaN where the field had no value."""
        return (self.survey.unfilled or self.survey).at(self.sample)

    @property
    def is_large(self) -> bool:
        """Whether work on a fold is mostly matrix products, which gain from threads."""
        return self.survey.rank > LARGE_RANK

    @property
    def run_scores(self) -> np.ndarray:
        """(run, mode): the mean scores of each."""
        starts = np.flatnonzero(np.diff(self.runs, prepend=-1))
        return np.add.reduceat(self.scores, starts) / np.bincount(self.runs)[:, None]

    def with_channels(self, index: np.ndarray) -> "Training":
        return replace(
            self,
            channels=self.channels.take(index),
            clean=self.clean[:, index],
            record=Record(self.record.times, self.record.values[:, index]),
            noise=self.noise[index],
        )

    @cached_property
    def whole(self) -> "Fold":
        return Fold(self, np.arange(len(self.times)), np.arange(0))

    @cached_property
    def folds(self) -> list["Fold"]:
        total = len(self.times)
        count = min(next(n for least, n in reversed(FOLDS_FROM.items()) if total >= least), total)
        return self._folds(count, int(np.clip(total // 10, *TESTED_ROWS)))

    @cached_property
    def lean_fold(self) -> "Fold":
        """One fold that holds little out, for what is too dear to train on each of the `folds`."""
        total = len(self.times)
        rows = int(np.clip(total // SPARED_PARTS, *SPARED_ROWS))
        return self._folds(max(total // rows, 2), SPARED_ROWS[-1])[0]

    def _folds(self, count: int, longest: int) -> list["Fold"]:
        """Hold out whole runs if there are enough, else blocks of time: never scattered rows."""
        labels = self.runs if self.alike is None else np.unique(self.alike, return_inverse=True)[1]
        total, lengths = len(self.times), np.bincount(labels)
        if len(lengths) >= min(count, FEWEST_RUNS) and lengths.max() < total / 2:
            splits = [
                (train, holdout.stretches(held, longest)) for train, held in holdout.groups(labels, count)
            ]
        else:
            # Most rows of a long block are far from the training rows as it is.
            gap = self.memory - min(total // count, longest) // INNER_SHARE
            splits = holdout.blocks(total, count, int(np.clip(gap, 0, WIDEST_GAP * total)), longest)
        folds = [Fold(self, train, test) for train, test in splits]
        return [fold for fold in folds if len(fold.scored)] or folds

    @cached_property
    def memory(self) -> int:
        """For how many steps a snapshot still resembles an earlier one."""
        scores, longest = self.scores, min(len(self.times) // 2, LEAD_IN)
        energy = np.vdot(scores, scores) / len(scores)
        for lag in range(1, longest + 1):
            if np.vdot(scores[lag:], scores[:-lag]) / (len(scores) - lag) < INDEPENDENT * energy:
                return lag - 1
        return longest


@dataclass(frozen=True, eq=False)
class Fold(Memo):
    """A POD of the `train` rows alone, so that its truncation error shows on the `test` rows."""

    data: Training
    train: np.ndarray
    test: np.ndarray

    @cached_property
    def _pod(self) -> tuple[np.ndarray, np.ndarray]:
        survey = self.data.survey
        scores = survey.scores - survey.scores[self.train].mean(0)
        if len(self.train) < len(scores):
            energy, vectors = np.linalg.eigh(scores[self.train].T @ scores[self.train])
            resolved = max((energy > RESOLVED * energy[-1]).sum(), 1)
            scores = scores @ vectors[:, ::-1][:, :resolved]
        energy = np.square(scores[self.train]).mean(0).clip(1e-300)
        return (scores / np.sqrt(energy))[:, : survey.rank], (energy / energy.sum())[: survey.rank]

    @property
    def coefficients(self) -> np.ndarray:
        """Of every snapshot, with unit variance over the `train` rows."""
        return self._pod[0]

    @property
    def shares(self) -> np.ndarray:
        """Each mode's share of the energy."""
        return self._pod[1]

    @cached_property
    def sensors(self) -> Patch:
        """The scaled basis at the channels."""
        patch = patch_of([self.data.clean[self.train]], self.coefficients[self.train], np.ones(1))
        patch.modes[...] *= np.r_[self.data.survey.varying, True][self.data.channels.variable]
        return Patch(patch.packed[:, 0])

    @cached_property
    def domain(self) -> Domain:
        """As a fit to the `train` rows would have it, on the points that the survey collected."""
        data = self.data
        basis = _CollectedBasis.of(data.survey, self.train, self.coefficients[self.train])
        operator = np.ascontiguousarray(self.sensors.modes.T)
        return Domain(
            data.layout,
            basis,
            data.channels,
            data.units,
            data.survey.varying,
            self.shares,
            operator,
            data.noise,
        )

    @cached_property
    def region(self) -> Region:
        """The sample."""
        return self.domain.region(self.data.sample)

    @cached_property
    def sample(self) -> Patch:
        """The scaled basis at the sample."""
        return self.region.patch.scaled(self.domain.gains)

    @cached_property
    def record(self) -> Record:
        """What the sensors read, about this fold's mean. As in service, constant ones read zero."""
        record = self.data.record
        return Record(record.times, (record.values - self.sensors.mean) * self.domain.informative)

    def record_during(self, rows: np.ndarray) -> Record:
        """The part of that which goes with some snapshots."""
        own = np.isin(nearest(self.data.times, self.record.times), rows)
        return Record(self.record.times[own], self.record.values[own])

    @cached_property
    def readings(self) -> np.ndarray:
        """What they read at the snapshots."""
        return (self.data.readings - self.sensors.mean) * self.domain.informative

    @cached_property
    def scored(self) -> np.ndarray:
        """The test rows with readings, less the start of each run, where there is no history to go by."""
        runs, test = self.data.runs, self.test
        read = test[np.isfinite(self.data.readings[test]).any(1)]
        age = read - np.searchsorted(runs, runs[read])
        settled = age >= np.minimum(np.bincount(runs)[runs[read]] // 8, LEAD_IN // 2)
        return read[settled] if settled.any() else read

    def anomalies(self, rows: np.ndarray) -> np.ndarray:
        """The scaled truth at the sample, about this fold's mean; NaN where it is not known."""
        return (self.data.truth[rows] - self.region.patch.mean) * self._gains

    def errors(self, estimate: np.ndarray) -> np.ndarray:
        """The scaled error of a (scored row, variable, sample point) field; zero where no truth is known."""
        errors = estimate - self._truth
        errors *= self._gains
        errors[self._unknown] = 0
        return errors

    @cached_property
    def _truth(self) -> np.ndarray:
        return self.data.truth[self.scored]

    @cached_property
    def _unknown(self) -> np.ndarray:
        return np.isnan(self._truth - self.region.patch.mean)

    @cached_property
    def _gains(self) -> np.ndarray:
        return self.domain.gains[:, None].astype(self.domain.basis.dtype)

    def miss(self, estimate: np.ndarray) -> float:
        """The sum of the squares of those errors."""
        errors = self.errors(estimate)
        return float(np.vdot(errors, errors))


@dataclass(frozen=True)
class _CollectedBasis(Basis):
    """The basis of some snapshots, worked out where it is asked for, among a survey's points."""

    survey: Survey
    rows: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def of(cls, survey: Survey, rows: np.ndarray, coefficients: np.ndarray) -> "_CollectedBasis":
        dtype = survey.values.dtype
        nowhere = np.empty((coefficients.shape[1] + len(STATISTICS), len(survey.scales), 0), dtype)
        return cls(nowhere, survey, rows, coefficients.astype(dtype))

    def at(self, points: slice | np.ndarray) -> Patch:
        values = self.survey.at(np.r_[points]).take(self.rows, 0)
        return patch_of(list(values.swapaxes(0, 1)), self.coefficients, self.survey.varying)
