"""Following a record row by row. Batches, streams, moving sensors and validation all come through here."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fullfield.methods.auto.adaptation import Adaptation
from fullfield.methods.auto.averaging import Averager
from fullfield.methods.auto.faults import FaultDetector
from fullfield.methods.auto.intensity import IntensityMeter
from fullfield.methods.auto.limits import NEGLIGIBLE, Limits, Statistics
from fullfield.methods.auto.residuals import Observation, Residuals, residuals_of
from fullfield.methods.auto.state_space import Levels, Sightings, StateSpace, System
from fullfield.methods.auto.stuck import HoldDetector
from fullfield.numerics.kalman import Step
from fullfield.reduced.domain import Domain
from fullfield.sensors.record import Roaming

NEARLY_ALL = 0.9  # of the rows: a channel set aside so often was faulty from the start
FREEDOM = 8  # of a Student's t, by which a row that fits badly is taken to be estimated badly too
OTHER_PACE = 1e-4  # process noise of 1% of the fluctuations a step, as from a few per cent in frequency


@dataclass(frozen=True, slots=True)
class Row:
    """What became of one row. Arrays are by channel, and scaled."""

    time: float
    readings: np.ndarray  # NaN where missing or set aside
    set_aside: np.ndarray
    statistics: Statistics
    own_share: float  # of the readings in use, those from the model's own channels
    system: System
    least_process_noise: float  # to keep the filter from lagging
    roughness: float  # from 1: a factor on the filter's variance, by the misfit of this row and the last few
    unfamiliar: bool
    change: float  # the logarithm of the readings' power over the training's, if that is unfamiliar; else 0
    surprise: float  # a variance: how far the whole flow may be from any that the model can describe
    averaged: int  # how many rows' readings these are the mean of
    sightings: Sightings | None


@dataclass(frozen=True)
class Hindsight:
    """The noise, the lag and the faults of most of a record, which a second pass knows from its first row."""

    levels: Levels
    faulty: np.ndarray

    @classmethod
    def of(cls, rows: list[Row], domain: Domain) -> "Hindsight | None":
        """None if the first pass knew as much from its first row."""
        noise = np.median([row.system.levels.noise for row in rows], 0)
        faulty = np.mean([row.set_aside for row in rows], 0) > NEARLY_ALL
        lagging = [row.least_process_noise for row in rows if row.least_process_noise]
        process_noise = lagging[0] if len(lagging) > len(rows) / 2 else 0
        if not (noise.any() or process_noise or (faulty & ~rows[0].set_aside).any()):
            return None
        return cls(replace(Levels.none(domain), noise=noise, process_noise=process_noise), faulty)


class Tracker:
    def __init__(
        self,
        model: StateSpace,
        limits: Limits,
        trusted: np.ndarray,
        hindsight: Hindsight | None = None,
        independent: bool = False,
    ) -> None:
        """The rows are `independent` if they are separate cases, and not one plant in time."""
        trusted = trusted[: len(model.domain.channels)] | model.domain.channels.is_parameter
        self.model, self.domain, self.time = model, model.domain, -np.inf
        self.system = model.system(hindsight.levels) if hindsight else model.familiar
        self.filter, self.restarted = self.system.filter(), -np.inf
        self.holds = HoldDetector(limits, trusted)
        self.faults = FaultDetector(self.domain, limits, trusted, hindsight.faulty if hindsight else None)
        self.adaptation = Adaptation(model, limits, self.system.levels.process_noise)
        self.meters = [IntensityMeter(intensity) for intensity in limits.intensities]
        averages = np.isnan(model.step) and model.domain.noise.any() and not independent
        self.averager = Averager(model.domain.noise) if averages else None
        self.in_sequence = any(intensity.memory > 1 for intensity in limits.intensities)

    def read(self, time: float, values: np.ndarray, roaming: Roaming | None = None) -> tuple[Row, Step]:
        """Take in the scaled values of the model's channels, and the readings of any moving sensors."""
        elapsed, self.time = time - self.time, time
        steps = elapsed / self.model.step if elapsed < self.model.step else 1.0
        values = values[: len(self.domain.channels)]  # any further parameters are no part of the filter
        present = np.isfinite(values)
        means, averaged = self.averager.update(values) if self.averager else (values, 1)
        observation = self._observation(time, means, present, roaming)
        judge = partial(self._judge, observation)

        stuck = self.holds.update(values, present, steps)
        screen = partial(self.faults.screen, judge, present, stuck)
        residuals = screen()
        if system := self._revised(residuals, steps, screen):
            self.filter = self.adaptation.restart(screen().observation, system)
            self._change_to(system)
            self.restarted = time
            residuals = screen()
        elif system := self.adaptation.unlagged(residuals, self.system):
            # The state keeps its meaning, so the filter goes on, and the smoother can mend the rows before.
            self._change_to(system)
            self.filter = system.filter(self.filter.recent)
            residuals = screen()

        self.faults.accept(residuals, present, steps)
        self.adaptation.accept(residuals.observation)
        step = self.filter.accept(residuals.step)
        if step.before < self.restarted:  # earlier rows had another state, so the smoother stops here
            step = step._replace(before=np.nan)
        return self._row(residuals, present, averaged), step

    def _change_to(self, system: System) -> None:
        if self.system is not self.model.familiar:
            self.system.cache.clear()  # its rows keep it alive
        self.system = system

    def _revised(self, residuals: Residuals, steps: float, screen: Callable[[], Residuals]) -> System | None:
        """The system with which the filter should start again, if the last rows show that it went wrong."""
        row, adaptation = residuals.observation, self.adaptation
        if not adaptation.alarm(residuals, self.system.levels, steps):
            # A channel that was faulty from the start has misled a filter that had little else to go by.
            aside = self.faults.aside
            misled = adaptation.is_young and (row.left_out[: len(aside)] & ~aside).any()
            return self.system if misled else None
        if culprit := adaptation.culprit(row, self.system):
            channel, energy = culprit
            self.faults.accuse(channel, energy)
            if not screen().observation.used[channel]:
                return self.system
        return adaptation.estimate(row, self.system)

    def _observation(
        self, time: float, values: np.ndarray, present: np.ndarray, roaming: Roaming | None
    ) -> Observation:
        if roaming is None:
            return Observation(time, values, self.domain.group, present, None)
        sightings = Sightings.of(roaming, self.model)
        values = np.r_[values, sightings.values]
        return Observation(
            time, values, np.r_[self.domain.group, sightings.variable], np.isfinite(values), sightings
        )

    def _judge(self, observation: Observation, aside: np.ndarray) -> tuple[Residuals, np.ndarray | float]:
        residuals = residuals_of(observation.without(aside), self.system, self.filter)
        return residuals, self._discrepancy(residuals)

    def _discrepancy(self, residuals: Residuals) -> np.ndarray | float:
        return self.system.discrepancy_at_channels(residuals.step.state) if len(self.system.groups) else 0.0

    def _row(self, residuals: Residuals, present: np.ndarray, averaged: int) -> Row:
        observation, system, count = residuals.observation, self.system, len(present)
        used = observation.used[:count]
        readings = np.where(used, observation.values[:count], np.nan)
        discrepancy, in_use = self._discrepancy(residuals), len(residuals.step.innovation)
        familiar = readings - discrepancy
        changes = [meter.update(observation.time, familiar, system.extra_noise) for meter in self.meters]
        change = max(changes, key=abs, default=0)
        frozen = self.holds.frozen and self.in_sequence
        pace = system.levels.process_noise
        other_pace = pace > OTHER_PACE
        # A frozen row is any other state of the flow, which differs from this one by twice its variance.
        surprise = change**2 + 2 * frozen + pace * other_pace
        discrepant = len(system.groups) and (np.abs(discrepancy).max() > NEGLIGIBLE or observation.sightings)
        row_misfit = (residuals.chi_square + FREEDOM) / (in_use + FREEDOM)
        statistics = Statistics(
            residuals.values[:count], residuals.scores[:count], self.faults.energy, self.adaptation.misfit
        )
        return Row(
            time=observation.time,
            readings=readings,
            set_aside=present > used,
            statistics=statistics,
            own_share=np.count_nonzero(used) / max(in_use, 1),
            system=system,
            least_process_noise=self.adaptation.lag.process_noise,
            roughness=max(row_misfit, self.adaptation.misfit[-1], 1),
            unfamiliar=bool(surprise or discrepant or system.levels.growth or self.faults.believed.any()),
            change=change,
            surprise=surprise,
            averaged=averaged,
            sightings=observation.sightings,
        )
