"""A network on the rows that it has not seen: beside the other experts, and under stress."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fullfield.methods.auto.design import Design, learnt
from fullfield.methods.auto.experts.dynamics import Smoother
from fullfield.methods.auto.experts.protocol import Expert, Track
from fullfield.methods.auto.networks.frailty import SKIPPED, Frailty
from fullfield.methods.auto.posterior import Mode
from fullfield.methods.auto.state_space import LEAST_VARIANCE
from fullfield.methods.auto.validation import FoldRun, alone
from fullfield.numerics import holdout
from fullfield.numerics.gaussian import TINY
from fullfield.sensors.record import Record

if TYPE_CHECKING:
    from fullfield.methods.auto.networks.course import Network

# The stresses, each near the middle of those in training.
LOST, LOST_FOR = 0.25, 3  # the share of the readings, and for how many rows at a time
NOISE = 0.15  # a scaled standard deviation
STRESSED_ROWS = 200  # of the held-out ones; more would not be independent


class Mix(NamedTuple):
    """The best blend of a network with the other experts."""

    left: float  # the squared error, as a share of theirs
    weight: float  # of the network


class Judge:
    def __init__(self, design: Design) -> None:
        self.run = run = FoldRun.of(design, design.data.lean_fold)
        self.experts = {name: learnt(learner, run.fold) for name, learner in design.learners.items()}
        self.others = {
            mode: np.sum(
                [w * run.errors(self.experts[name], mode) for name, w in stack.weights.items()], 0, float
            )
            for mode, stack in design.stacks.items()
        }
        self.energy = run.fold.miss(run.fold.region.patch.mean) + TINY

    def mixes(self, network: Expert) -> dict[Mode, Mix]:
        return {mode: _mix(self.run.errors(network, mode), others) for mode, others in self.others.items()}

    def frailty(self, network: "Network") -> Frailty:
        track = self.run.posteriors[Mode.TWO_SIDED].track
        of_filter = self.run.errors(self.experts[Smoother.name], Mode.CAUSAL)
        roughness = np.quantile(network.symptoms(track).roughness[self.run.scored], holdout.COVERAGE)
        frailty = Frailty(float(of_filter @ of_filter) / self.energy, float(roughness))
        network = replace(network, frailty=frailty)
        slopes = [self._slopes(network, track, *stress) for stress in enumerate(_stressed(track))]
        risks, widenings = np.transpose(slopes)
        return replace(frailty, risks=risks, widenings=widenings)

    def _slopes(self, network: "Network", track: Track, stress: int, stressed: Track) -> np.ndarray:
        """For a unit of the stress: the added squared error, and the share of variance that is lacking."""
        symptoms, scored = network.symptoms(stressed), self.run.scored
        levels = network.frailty.stresses(symptoms)[scored, stress]
        in_use = np.minimum(symptoms.lost_now, symptoms.lost_lately)[scored] < 1
        some = holdout.thinned(np.flatnonzero(in_use & ((levels > 0) | (stress != SKIPPED))), STRESSED_ROWS)
        if not levels[some].any():
            return np.zeros(2)
        (usual, usual_factor), (found, factor) = (
            self._errors(network, own, some) for own in (track, stressed)
        )
        return np.maximum([found - usual, factor / usual_factor - 1], 0) / levels[some].mean()

    def _errors(self, network: Expert, track: Track, some: np.ndarray) -> tuple[float, float]:
        """On some of the scored rows, the mean squared error, and the factor that its band needs."""
        fold, rows, prediction = self.run.fold, self.run.scored[some], network.estimate(track)
        assert prediction.variance
        misses = alone(prediction, rows, fold.region) - fold.data.truth[fold.scored[some]]
        squares = np.square(misses / fold.region.units)[:, fold.domain.varying]
        ratios = squares / (prediction.variance(rows, fold.region)[:, fold.domain.varying] + LEAST_VARIANCE)
        return float(np.nanmean(squares)), holdout.band_factor(ratios[np.isfinite(ratios)]) + TINY


def _stressed(track: Track) -> list[Track]:
    """In the order of `Frailty.stresses`."""
    rng, (times, values) = np.random.default_rng(0), (track.record.times, track.record.values)
    lost = rng.random(values.shape).repeat(LOST_FOR, 0)[: len(values)] < LOST
    skipped = np.arange(len(values))[:, None] % 2 == 1
    noise = NOISE * rng.normal(size=values.shape)

    records = [Record(times, np.where(gaps, np.nan, values)) for gaps in (lost, skipped)]
    records.append(Record(times, values + noise))
    return [replace(track, record=record, readings=record.at(track.times)) for record in records]


def _mix(own: np.ndarray, others: np.ndarray) -> Mix:
    difference = others - own
    weight = float(np.clip(others @ difference / (difference @ difference + TINY), 0, 1))
    weight = 1.0 if weight > 1 - holdout.LEAST_WEIGHT else weight
    mixed = others - weight * difference
    return Mix(float(mixed @ mixed / (others @ others + TINY)), weight)
