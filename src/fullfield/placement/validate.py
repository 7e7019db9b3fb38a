"""Choosing a layout inside each fold, to learn the error to expect of it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fullfield.messages import track
from fullfield.methods.auto.experts import window
from fullfield.metrics import ratio
from fullfield.placement.experts import Kriging, Smoother, Task, windowed
from fullfield.placement.prior import Prior
from fullfield.placement.rules import Rules
from fullfield.placement.search import choose
from fullfield.reduced.covariance import Kernel, tuned_kernel
from fullfield.reduced.evolution import Evolution
from fullfield.reduced.training import Fold, Training
from fullfield.threads import pool

BLENDS = np.linspace(0, 1, 5)  # the local expert's share of the estimate
HOPELESS = 1.2  # an expert whose error is this many times another's, on sensors at random
MOST_WINDOW_VALUES = 20_000  # snapshots × channels, as it is refitted for every layout
FEWEST_PILOT_SENSORS = 8
PILOT_STRIDE = 3  # through the sample, while settings are tuned
ROUNDING = 1e-9  # per cent

Expert = Smoother | Kriging


@dataclass(frozen=True)
class Validator:
    """`data` has the channels of all the sites on offer; see `Task` for the rest."""

    data: Training
    slots: np.ndarray
    weights: np.ndarray
    rules: Rules
    evolution: Evolution | None = None  # None for an expert that is not in use
    kernel: Kernel | None = None
    window_settings: window.Settings | None = None  # it has no Gaussian model to search on, but it judges

    def tuned(self, count: int) -> "Validator":
        """With the experts that have a chance, set for about `count` sensors.

        Those sensors are spread blindly: chosen ones would flatter the sample covariance.
        """
        marks = np.linspace(0, self.slots.shape[1], 2 * max(count, FEWEST_PILOT_SENSORS) + 1)[1::2]
        sites = np.unique(marks.astype(int)).tolist()
        pilot = replace(self._reading(sites), sample=self.data.sample[::PILOT_STRIDE], shift=0)
        if not pilot.channels.placed.any():  # only means over regions, which kriging cannot use
            return replace(self, evolution=Evolution.tuned(self.data))
        trial = replace(self, evolution=Evolution.tuned(self.data), kernel=Kernel.first(pilot))
        curves = _relative(trial._sums(0, sites))
        best = curves[-1].min()
        kriging, smoother = curves[:, -1] + ROUNDING, curves[:, 0] + ROUNDING
        smoother_leads, kriging_leads = (
            (kriging > HOPELESS * smoother).any(),
            (smoother > HOPELESS * kriging).any(),
        )
        if pilot.readings.size <= MOST_WINDOW_VALUES and (
            found := window.tuned_settings(pilot, (best / 100) ** 2)
        ):
            with_window = replace(trial, window_settings=found[0])
            if HOPELESS * _relative(with_window._sums(0, sites))[-1, -1] <= best:
                trial = with_window
        if smoother_leads and not kriging_leads:
            return replace(trial, kernel=None)
        evolution = None if kriging_leads and not smoother_leads else trial.evolution
        return replace(trial, evolution=evolution, kernel=tuned_kernel(pilot))

    def _reading(self, sites: list[int]) -> Training:
        """The data with the channels of these sites only."""
        return self.data.with_channels(self.task(self.data.whole).channels(sites)[0])

    def task(self, fold: Fold) -> Task:
        return Task(fold, self.slots, self.weights)

    def experts(self, fold: Fold) -> list[Expert]:
        task = self.task(fold)
        smoother: list[Expert] = [Smoother(task, self.evolution)] if self.evolution else []
        return smoother + ([Kriging(task, self.kernel)] if self.kernel else [])

    def priors(self) -> list[Prior]:
        return [expert.prior() for expert in self.experts(self.data.whole)]

    @cached_property
    def _by_fold(self) -> list[list[Expert]]:
        return [self.experts(fold) for fold in self.data.folds]

    def curve(self, count: int) -> np.ndarray:
        """The error from the first 0, 1, ... sensors of a layout with `count` new ones."""
        folds = self._by_fold

        def judged(index: int) -> np.ndarray:
            return self._sums(index, choose([e.prior() for e in folds[index] if count], self.rules, count))

        with pool(len(folds)) as threads:
            sums = list(track(threads.map(judged, range(len(folds))), "Cross-validating", len(folds)))
        return _relative(np.sum(sums, 0)).min(1)

    def merit(self, sites: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """Each sensor's contribution to those before it, and the cost of its loss, on held-out rows."""
        errors = _relative(
            np.sum([self._sums(index, sites, True) for index in range(len(self.data.folds))], 0)
        )
        growing, without = np.split(errors.min(1), [len(sites) + 1])
        return -np.diff(growing), without - growing[-1]

    def _sums(self, index: int, sites: list[int], losses: bool = False) -> np.ndarray:
        """Squared errors as (layout, estimator, variable): of the first 0, 1, ... sensors, then less each."""
        fold, counted = self.data.folds[index], self._by_fold[index][0].task.scored
        dynamic = self.evolution is not None and self.evolution.penalty < np.inf
        rows, reach = windowed(fold, int((self.slots[:, sites] >= 0).sum()), dynamic)
        trials = [expert.trial(sites, rows, reach) for expert in self._by_fold[index]]
        truth = fold.anomalies(rows)[:, counted].astype(float)
        unknown = np.isnan(truth)
        owner = np.nonzero(counted)[0]
        by_variable = np.eye(len(counted))[owner] * self.weights[counted][:, None]
        shares = np.array([(1 - BLENDS) ** 2, 2 * BLENDS * (1 - BLENDS), BLENDS**2]).T

        def squares(misses: list[np.ndarray]) -> np.ndarray:
            misses = [np.where(unknown, 0, miss) for miss in misses] if unknown.any() else misses
            pairs = (0, 0), (0, -1), (-1, -1)
            return shares @ [np.einsum("tv,tv->v", misses[a], misses[b]) for a, b in pairs] @ by_variable

        sums, misses = [squares([truth])], [truth - trial.base for trial in trials]
        for sensor in range(len(sites)):
            misses = [miss - trial.growing(sensor) for miss, trial in zip(misses, trials, strict=True)]
            sums.append(squares(misses))
        for sensor in range(len(sites) * losses):
            sums.append(squares([miss + t.without(sensor) for miss, t in zip(misses, trials, strict=True)]))
        if self.window_settings is None:
            return np.array(sums)
        layouts = [sites[: k + 1] for k in range(len(sites))]
        layouts += [sites[:k] + sites[k + 1 :] for k in range(len(sites) * losses)]
        modes, windows = fold.sample.modes[:, counted], [squares([truth])[:1]]
        for layout in layouts:
            miss = truth
            if layout:
                own = Fold(self._reading(layout), fold.train, fold.test)
                coefficients, _ = self.window_settings.learn(own).predict(own.record, self.data.times[rows])
                miss = truth - coefficients @ modes
            windows.append(squares([miss])[:1])
        return np.concatenate([sums, windows], 1)


def _relative(sums: np.ndarray) -> np.ndarray:
    """In per cent of the error with no sensors, averaged over the variables that count."""
    return np.nanmean(ratio(sums, sums[0]), -1)
