"""Choosing a layout inside each fold, to learn the error to expect of it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fullfield.messages import track
from fullfield.methods.auto.dynamics import Recipe, choose_recipe
from fullfield.methods.auto.local import Kernel, first_kernel, tuned_kernel
from fullfield.methods.auto.training import Fold, Training
from fullfield.methods.auto.window import Shape, choose_shapes
from fullfield.methods.protocol import Record
from fullfield.metrics import ratio
from fullfield.placement.experts import Kriging, Smoother, Task, windowed
from fullfield.placement.prior import Prior
from fullfield.placement.rules import Rules
from fullfield.placement.search import choose
from fullfield.threads import pool

BLENDS = np.linspace(0, 1, 5)  # the local expert's share of the estimate
HOPELESS = 1.2  # an expert whose error is this many times another's, on sensors at random
MOST_WINDOW_VALUES = 20_000  # snapshots × channels, as it is refitted for every layout

Expert = Smoother | Kriging


@dataclass(frozen=True)
class Validator:
    """`data` has the channels of all the sites on offer; see `Task` for the rest."""

    data: Training
    slots: np.ndarray
    weights: np.ndarray
    rules: Rules
    recipe: Recipe | None = None  # None for an expert that is not in use
    kernel: Kernel | None = None
    shape: Shape | None = None  # the window expert has no Gaussian model to search on, but it judges

    def tuned(self, count: int) -> "Validator":
        """With the experts that have a chance, set for about `count` sensors.

        Those sensors are spread blindly: chosen ones would flatter the sample covariance.
        """
        marks = np.linspace(0, self.slots.shape[1], 2 * max(count, 8) + 1)[1::2]
        sites = np.unique(marks.astype(int)).tolist()
        pilot = self._reading(sites, self.data.sample[:, :, ::3].copy())
        pilot = replace(pilot, sample_positions=pilot.sample_positions[::3])
        trial = replace(self, recipe=choose_recipe(self.data), kernel=first_kernel(pilot))
        curves = _relative(trial._sums(0, sites))
        errors, lag = curves[-1], (curves[:, -1] + 1e-9) / (curves[:, 0] + 1e-9)
        smoother_leads, kriging_leads = lag.max() > HOPELESS, lag.min() < 1 / HOPELESS
        if len(pilot.times) * len(pilot.noise) <= MOST_WINDOW_VALUES:
            shapes = choose_shapes(pilot, (errors.min() / 100) ** 2, neural=False)
            trial = replace(trial, shape=shapes[0] if shapes else None)
        if trial.shape and HOPELESS * _relative(trial._sums(0, sites))[-1, -1] > errors.min():
            trial = replace(trial, shape=None)
        if smoother_leads and not kriging_leads:
            return replace(trial, kernel=None)
        recipe = None if kriging_leads and not smoother_leads else trial.recipe
        return replace(trial, recipe=recipe, kernel=tuned_kernel(pilot, first_kernel(pilot)))

    def _reading(self, sites: list[int], sample: np.ndarray) -> Training:
        """The data with the channels of these sites only."""
        data, channels = self.data, self.task(self.data.whole).channels(sites)[0]
        own = {
            name: getattr(data, name)[..., channels] for name in ("clean", "readings", "noise", "variable")
        }
        record = Record(data.record.times, data.record.values[:, channels])
        return replace(
            data, sample=sample, record=record, beside=None, positions=data.positions[channels], **own
        )

    def task(self, fold: Fold) -> Task:
        return Task(fold, self.slots, self.weights)

    def experts(self, fold: Fold) -> list[Expert]:
        task = self.task(fold)
        smoother: list[Expert] = [Smoother(task, self.recipe)] if self.recipe else []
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
        dynamic = self.recipe is not None and self.recipe.ridge < np.inf
        rows, reach = windowed(fold, int((self.slots[:, sites] >= 0).sum()), dynamic)
        trials = [expert.trial(sites, rows, reach) for expert in self._by_fold[index]]
        truth = (self.data.sample[rows] - fold.sample[-3])[:, counted].astype(float)
        owner = np.nonzero(counted)[0]
        by_variable = np.eye(len(counted))[owner] * self.weights[counted][:, None]
        shares = np.array([(1 - BLENDS) ** 2, 2 * BLENDS * (1 - BLENDS), BLENDS**2]).T

        def squares(misses: list[np.ndarray]) -> np.ndarray:
            pairs = (0, 0), (0, -1), (-1, -1)
            return shares @ [np.einsum("tv,tv->v", misses[a], misses[b]) for a, b in pairs] @ by_variable

        sums, misses = [squares([truth])], [truth - trial.base for trial in trials]
        for sensor in range(len(sites)):
            misses = [miss - trial.growing(sensor) for miss, trial in zip(misses, trials, strict=True)]
            sums.append(squares(misses))
        for sensor in range(len(sites) * losses):
            sums.append(squares([miss + t.without(sensor) for miss, t in zip(misses, trials, strict=True)]))
        if self.shape is None:
            return np.array(sums)
        layouts = [sites[: k + 1] for k in range(len(sites))]
        layouts += [sites[:k] + sites[k + 1 :] for k in range(len(sites) * losses)]
        sample, own, windows = self.data.sample[:, counted], np.isin(fold.scored, rows), []
        for layout in [[], *layouts]:
            miss = truth
            if layout:
                estimate = self.shape.held_out(replace(fold, data=self._reading(layout, sample)))[0]
                miss = sample[rows] - estimate[own]
            windows.append(squares([miss])[:1])
        return np.concatenate([sums, windows], 1)


def _relative(sums: np.ndarray) -> np.ndarray:
    """In per cent of the error with no sensors, averaged over the variables that count."""
    return np.nanmean(ratio(sums, sums[0]), -1)
