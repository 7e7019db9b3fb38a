"""The steps of a fit by each method, once the data, the sensors and the readings are understood."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from fullfield import basis
from fullfield.api.assessment import assess_auto, assess_network
from fullfield.api.data import Names
from fullfield.api.ranking import Refits, ranked
from fullfield.api.recordings import synchronised
from fullfield.api.surveys import surveyed
from fullfield.field import Field
from fullfield.field.clock import usual_step
from fullfield.field.passes import Blocks
from fullfield.field.understand import words
from fullfield.io import store as stores
from fullfield.methods import svdnet
from fullfield.methods.auto import fitting as auto
from fullfield.methods.auto.correlating import correlation_of
from fullfield.methods.auto.networks.choosing import EFFORTS, Budget
from fullfield.methods.correlation import Correlation, Stretch, rows_to_keep
from fullfield.methods.svdnet import SvdNet
from fullfield.model import Model
from fullfield.model.readings import regular
from fullfield.reduced.cases import Cases
from fullfield.reduced.clocks.maps import Synchronisation
from fullfield.reduced.preparing import Plan, prepare
from fullfield.sensors import Channels
from fullfield.sensors.channels import Noise
from fullfield.sensors.record import Record
from fullfield.threads import small_matrices


@dataclass(frozen=True)
class Job:
    field: Field
    channels: Channels
    recorded: list[Record] | None
    noise: Noise | None
    seed: int
    scratch: Path | None
    store: Path | None  # which takes the arrays that are as large as the field
    cases: Cases | None
    keep_outliers: bool
    keep_clocks: bool

    def _allocate(self, name: str) -> basis.Allocate | None:
        return partial(stores.allocate, self.store, name=name) if self.store else None

    def _observed(self, survey: basis.Survey) -> tuple[Channels, np.ndarray]:
        channels, clean = self.channels.observed(
            survey.corners(self.channels.variable, self.channels.probe.points)
        )
        return channels.stating(self.noise, self.field.layout.variables, survey.scales), clean

    @property
    def _step(self) -> float:
        return (
            usual_step(self.recorded[0].times) if self.recorded and self.field.step > 0 else self.field.step
        )

    def auto(
        self,
        periodic: str | None,
        effort: str,
        modes: int | None = None,
        without: Names = None,
        ranking: bool = False,
    ) -> Model:
        field = self.field
        plan = Plan.of(field, self.channels.probe.points[self.channels.placed], periodic, self.seed)
        plan = plan.with_points(self.channels.in_regions, field.layout)
        wanted = np.union1d(plan.wanted, self.channels.probe.points)
        most = modes or basis.MOST_MODES
        surveying = surveyed(
            field, wanted, most, self.seed, self.scratch, distinct=True, keep_outliers=self.keep_outliers
        )
        with surveying as (blocks, survey):
            channels, _ = self._observed(survey)
            cases = self.cases and self.cases.of_runs(blocks.field.runs)
            means = channels.means_in(blocks)
            recorded, clocks = self._recorded_during(blocks.field, survey, channels, means)
            data, scaling = prepare(blocks.field, survey, plan, channels, recorded, self.seed, cases, means)
            budget = Budget(blocks, EFFORTS[effort], self.seed)
            with small_matrices(len(channels)):
                method, held_out = auto.fit(data, budget, tuple(words(without)), cases)
                validation = assess_auto(field, _places(blocks.field, field), method, held_out, cases)
            validation = replace(validation, clocks=clocks)
            for_basis = self._allocate(stores.BASIS)
            correlation = correlation_of(held_out, blocks, for_basis, self._allocate(stores.PATTERNS))
            spatial = basis.project(blocks, survey.coefficients, survey.varying, for_basis)
            method = method.for_service(scaling, spatial)
            if ranking:
                refits = Refits(data, scaling, budget, tuple(words(without)), cases)
                validation = replace(validation, ranking=ranked(method, validation, refits))
        return Model(field.layout, channels, spatial, method, self._step, validation, correlation)

    def _recorded_during(
        self, kept: Field, survey: basis.Survey, channels: Channels, means: np.ndarray
    ) -> tuple[list[Record] | None, Synchronisation | None]:
        """The real readings of the runs that were kept, with even times on the snapshots' clock."""
        if not self.recorded:
            return None, None
        records = [Record(r.times[0] + regular(r.times, kept.step), r.values) for r in self.recorded]
        clocks = None
        if not self.keep_clocks:
            records, clocks = synchronised(records, self.field, kept, survey, channels, means)
        if len(records) == 1:
            return records, clocks
        runs = np.searchsorted(np.unique(self.field.runs), np.unique(kept.runs))
        return [records[run] for run in runs], clocks

    def svdnet(self, n_train: int, options: svdnet.Options) -> Model:
        svdnet.lattice_of(self.channels, self.field.layout)
        points = basis.fair_sample(self.field, self.seed)
        wanted = np.union1d(points, self.channels.probe.points)
        surveying = surveyed(self.field, wanted, 1, self.seed, self.scratch, keep_outliers=self.keep_outliers)
        with surveying as (blocks, survey):
            mean = basis.project(blocks, survey.scores[:, :0], survey.varying)
            channels, readings = self._observed(survey)
            clocks = None
            if self.recorded:
                runs, records = self.field.times_by_run(), self.recorded
                if not self.keep_clocks:
                    records, clocks = synchronised(records, self.field, self.field, survey, channels)
                records = records * len(runs) if len(records) == 1 else records
                readings = np.concatenate([r.at(t) for r, t in zip(records, runs, strict=True)])
            else:
                readings = channels.noisy(readings, self.seed)
            method = svdnet.fit(blocks.field, channels, readings, n_train, options, self.keep_outliers)
            validation = assess_network(self.field, survey, points, channels, readings, method, n_train)
            correlation = self._correlation_of(method, readings, validation.snapshots, blocks, survey, points)
        validation = replace(validation, clocks=clocks)
        return Model(self.field.layout, channels, mean, method, self._step, validation, correlation)

    def _correlation_of(
        self,
        net: SvdNet,
        readings: np.ndarray,
        validating: np.ndarray,
        blocks: Blocks,
        survey: basis.Survey,
        points: np.ndarray,
    ) -> Correlation:
        rows = validating[: rows_to_keep(self.field.layout)]
        estimate, own = net.infer(Record(self.field.times[rows], readings[rows])), np.arange(len(rows))
        return Correlation.learn(
            blocks,
            [Stretch(rows, lambda: partial(estimate.mean, own))],
            estimate=estimate.mean(own, points),
            truth=(survey.unfilled or survey).at(points)[rows],
            std=estimate.std(own, points),
            coefficients=survey.scores[:, :0],
            allocate=self._allocate(stores.PATTERNS),
        )


def _places(part: Field, whole: Field) -> np.ndarray:
    """Where each snapshot of a selection stands in the field that it was taken from."""
    labels = [pd.MultiIndex.from_arrays([field.runs, field.times]) for field in (whole, part)]
    return labels[0].get_indexer(labels[1])
