"""A network on the rows that it has not seen: beside the other experts, and under stress."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fullfield.methods.auto.calibration import Calibration
from fullfield.methods.auto.design import Design, learnt
from fullfield.methods.auto.experts.protocol import Expert, Track
from fullfield.methods.auto.networks.frailty import SLOWER, Effects, Frailty
from fullfield.methods.auto.networks.overlay import Network, Standing, misfit
from fullfield.methods.auto.posterior import Mode
from fullfield.methods.auto.state_space import LEAST_VARIANCE
from fullfield.methods.auto.validation import FoldRun
from fullfield.numerics import holdout
from fullfield.numerics.gaussian import TINY
from fullfield.sensors.record import Record

# The stresses, each near the middle of those in training.
LOST_SHARE, LOST_ROWS = 0.25, 3  # of the readings, and for how many rows at a time
NOISE_STD = 0.15  # scaled
PHASES = 4  # of a slower log, at most
STRESSED_ROWS = 200  # of the held-out ones; more would not be independent


class Mix(NamedTuple):
    """The best blend of a network with the other experts."""

    left: float  # the squared error, as a share of theirs
    weight: float  # of the network


class Trial(NamedTuple):
    """How a network did on some rows. Each array has those along its first axis."""

    rows: np.ndarray  # among the fold's scored ones
    stresses: np.ndarray
    squares: np.ndarray  # the scaled errors'
    ratios: np.ndarray  # of those to their variances
    misfit: np.ndarray

    def figures(self, rows: np.ndarray | slice = slice(None)) -> tuple[float, float, float]:
        """The mean squared error, the factor that the band needs, and the misfit that few rows exceed."""
        ratios = self.ratios[rows]
        factor = holdout.band_factor(ratios[np.isfinite(ratios)]) + TINY
        return float(np.nanmean(self.squares[rows])), factor, _usual(self.misfit[rows])


class Judge:
    def __init__(self, design: Design) -> None:
        self.run = run = FoldRun.of(design, design.data.lean_fold)
        experts = {name: learnt(learner, run.fold) for name, learner in design.learners.items()}
        self.others = {
            mode: np.sum([w * run.errors(experts[name], mode) for name, w in stack.weights.items()], 0, float)
            for mode, stack in design.stacks.items()
        }

    def mixes(self, network: Expert) -> dict[Mode, Mix]:
        return {mode: _mix(self.run.errors(network, mode), others) for mode, others in self.others.items()}

    def standing(self, network: Network, mode: Mode, weight: float) -> Standing:
        """Not yet calibrated."""
        fold = self.run.fold
        energy = fold.miss(fold.region.patch.mean) + TINY
        error, rival = (
            float(e @ e) / energy + TINY for e in (self.run.errors(network, mode), self.others[mode])
        )
        uniform = Calibration.uniform(np.ones(len(fold.domain.units)))
        return Standing(network.name, weight, error, rival, self._frailty(network, mode), uniform)

    def _frailty(self, network: Network, mode: Mode) -> Frailty:
        rows = holdout.thinned(np.arange(len(self.run.scored)), STRESSED_ROWS)
        track = self.run.posteriors[mode].track.take(self.run.scored[rows])
        frailty = Frailty(_usual(network.symptoms(track).roughness), np.inf, np.inf, np.zeros(0))
        clean = self._trial(network, frailty, track, rows)
        slopes = []
        for stress, records in enumerate(_stressed(track.record, network.step)):
            tracks = (replace(track, record=record, readings=record.at(track.times)) for record in records)
            trials = (self._trial(network, frailty, own, rows) for own in tracks)
            slopes.append(_slopes(clean, Trial(*map(np.concatenate, zip(*trials, strict=True))), stress))
        slopes[-len(SLOWER) :] = np.maximum.accumulate(slopes[-len(SLOWER) :])  # slower is never better
        whole = self.run.posteriors[mode].track
        misfits = misfit(network.estimate(whole), whole, self.run.scored)
        return Frailty(frailty.roughness, _usual(misfits), float(misfits.max()), np.array(slopes))

    def _trial(self, network: Network, frailty: Frailty, track: Track, rows: np.ndarray) -> Trial:
        """On those of the track's rows that have readings. `rows` are their places among the scored ones."""
        fold, read = self.run.fold, np.flatnonzero(np.isfinite(track.readings).any(1))
        prediction, symptoms = network.estimate(track), network.symptoms(track)
        assert prediction.variance
        misses = prediction.at(read, fold.region) - fold.data.truth[fold.scored[rows[read]]]
        squares = np.square(misses / fold.region.units)[:, fold.domain.varying]
        variance = prediction.variance(read, fold.region)[:, fold.domain.varying]
        ratios = squares / (variance + frailty.noise(symptoms)[read, None, None] + LEAST_VARIANCE)
        return Trial(
            rows[read], frailty.stresses(symptoms)[read], squares, ratios, misfit(prediction, track, read)
        )


def _stressed(record: Record, step: float) -> Iterator[list[Record]]:
    """For each stress, in the order of `Frailty.stresses`, one or more records under it."""
    rng, times, values = np.random.default_rng(0), record.times, record.values
    lost = rng.random(values.shape).repeat(LOST_ROWS, 0)[: len(values)] < LOST_SHARE
    yield [Record(times, np.where(lost, np.nan, values))]
    yield [Record(times, values + NOISE_STD * rng.normal(size=values.shape))]
    steps = np.round((times - times[0]) / step)[:, None]
    for gap in SLOWER:
        phases = holdout.thinned(np.arange(gap), PHASES)
        yield [Record(times, np.where(steps % gap == phase, values, np.nan)) for phase in phases]


def _slopes(clean: Trial, stressed: Trial, stress: int) -> np.ndarray:
    """The `Effects` of a unit of that stress."""
    if not stressed.stresses[:, stress].any():
        return np.zeros(len(Effects._fields))
    usual_error, usual_factor, usual_misfit = clean.figures(np.searchsorted(clean.rows, stressed.rows))
    error, factor, stressed_misfit = stressed.figures()
    effects = error - usual_error, factor / usual_factor - 1, stressed_misfit - usual_misfit
    return np.maximum(effects, 0) / stressed.stresses[:, stress].mean()


def _usual(values: np.ndarray) -> float:
    return float(np.quantile(values, holdout.COVERAGE))


def _mix(own: np.ndarray, others: np.ndarray) -> Mix:
    difference = others - own
    weight = float(np.clip(others @ difference / (difference @ difference + TINY), 0, 1))
    weight = 1.0 if weight > 1 - holdout.LEAST_WEIGHT else weight
    mixed = others - weight * difference
    return Mix(float(mixed @ mixed / (others @ others + TINY)), weight)
