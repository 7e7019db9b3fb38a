"""Which `Levels` explain some rows best, by the likelihood that the Kalman filter gives them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from fullfield.methods.auto.residuals import Observation, Residuals, residuals_of
from fullfield.methods.auto.state_space import Levels, StateSpace, System
from fullfield.numerics.kalman import Filter
from fullfield.numerics.search import coordinate_search

EVIDENCE = 9  # the deviance that each level must save: that of three standard deviations
TOLERANCE = 1  # in deviance: a step of a search that saves less is chance
COARSE_STEPS, FINE_STEPS = np.log([30, 5]), np.log([3, 1.5])  # the factors by which the searches move
CALM = 1.5  # a misfit that needs no explaining. Between this and an alarm, levels stay as they are.
# The least levels. Anything smaller is like what training leaves unexplained, and is found in any record.
LEAST_DISCREPANCY = 4  # times the unresolved variance, so twice as large as that part
LEAST_GROWTH = CALM - 1  # less would leave the misfit calm
FIRST_PROCESS_NOISE = 0.1  # of the residuals' mean square, where its search starts


def replay(
    rows: Iterable[Observation], system: System, kalman_filter: Filter | None = None
) -> Iterator[Residuals]:
    """Run a filter over the rows; by default, one that starts from nothing."""
    kalman_filter = kalman_filter or system.filter(exact=True)
    for row in rows:
        residuals = residuals_of(row, system, kalman_filter)
        kalman_filter.accept(residuals.step)
        yield residuals


def misfit_sums(residuals: Residuals, groups: int) -> tuple[np.ndarray, np.ndarray]:
    """The count of the scores in use and the sum of their squares, by group and then for all together."""
    used, group = residuals.observation.used, residuals.observation.group
    counts = np.bincount(group, used, groups + 1)
    sums = np.bincount(group, np.square(residuals.scores) * used, groups + 1)
    counts[-1], sums[-1] = len(residuals.step.innovation), residuals.chi_square
    return counts, sums


def mean_misfit(rows: Iterable[Residuals], groups: int) -> np.ndarray:
    """The mean squared score, as in `misfit_sums`; 1 where there is none."""
    counts, sums = np.sum([misfit_sums(residuals, groups) for residuals in rows], 0)
    return np.where(counts > 0, sums / counts.clip(1), 1)


class Likelihood:
    """Its methods take and give levels as `Levels.array`."""

    def __init__(self, model: StateSpace, rows: list[Observation], most_noise: np.ndarray) -> None:
        self.model, self.rows, self.groups = model, rows, len(most_noise)
        self.none, group = Levels.none(model.domain), model.domain.group
        counts = np.bincount(group, minlength=self.groups).clip(1)
        unresolved = np.bincount(group, model.unresolved.variance, self.groups) / counts
        self.least = Levels(
            self.none.noise, LEAST_DISCREPANCY * unresolved, model.renewal, LEAST_GROWTH
        ).array
        # Process noise of 1 renews the whole state at every step; static dynamics do that already.
        most_process_noise = 0 if model.dynamics.static else 1
        self.most = Levels(most_noise, np.full(self.groups, np.inf), most_process_noise, np.inf).array
        self._deviance = cache(self._deviance_at)

    def cost(self, levels: np.ndarray) -> float:
        """The deviance, plus the evidence that each level in use must bring."""
        return self._deviance(tuple(levels)) + EVIDENCE * np.count_nonzero(levels)

    def is_calm(self, levels: np.ndarray) -> bool:
        return bool((mean_misfit(replay(self.rows, self._system(levels)), self.groups) < CALM).all())

    def maximum(self) -> np.ndarray:
        """Forward selection: add the explanation that helps most, until the rows are calm or none helps."""
        explanations, best = self._explanations(), self.none.array
        while explanations:
            trials = [self._scaled(best, explanation) for explanation in explanations]
            winner = int(np.argmin([self._deviance(tuple(trial)) for trial in trials]))
            refined = self.refined(trials[winner])
            if self.cost(refined) >= self.cost(best):
                break
            best = refined
            if self.is_calm(best):
                break
            del explanations[winner]
        return best

    def refined(self, start: np.ndarray) -> np.ndarray:
        """Each level dropped if it brings no evidence, and else searched by itself."""
        start = self._pruned(start)
        active = np.flatnonzero(start)

        def levels(logarithms: np.ndarray) -> np.ndarray:
            return self._allowed(start * np.exp(np.bincount(active, logarithms, len(start))))

        found = coordinate_search(lambda x: self.cost(levels(x)), 0 * active, FINE_STEPS, TOLERANCE)
        return self._pruned(levels(found))

    def _system(self, levels: np.ndarray) -> System:
        return self.model.system(Levels.from_array(levels))

    def _deviance_at(self, levels: tuple[float, ...]) -> float:
        system = self._system(np.array(levels))
        kalman_filter, total = system.filter(exact=True), 0.0
        for row in self.rows:
            step = kalman_filter.propose(row.time, system.observer_with(row.sightings), row.values, row.used)
            total += kalman_filter.accept(step).stage.update.deviance(step.innovation)
        return total

    def _explanations(self) -> list[np.ndarray]:
        """For each kind of level, about what it would take to explain the residuals alone."""
        counts, sums = np.zeros((2, self.groups))
        for residuals in replay(self.rows, self.model.familiar):
            used, group = residuals.observation.used, residuals.observation.group
            counts += np.bincount(group, used, self.groups)
            sums += np.bincount(group, np.square(residuals.values) * used, self.groups)
        size = sums / counts.clip(1)
        candidates = (
            replace(self.none, noise=size),
            replace(self.none, discrepancy=size),
            replace(self.none, process_noise=FIRST_PROCESS_NOISE * min(size.max(), 1)),
            replace(self.none, growth=1),
        )
        return [levels.array for levels in candidates if self._allowed(levels.array).any()]

    def _allowed(self, levels: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(levels, self.least), self.most) * (levels > 0)

    def _scaled(self, base: np.ndarray, explanation: np.ndarray) -> np.ndarray:
        """`base` with the best multiple of an explanation."""

        def levels(logarithm: np.ndarray) -> np.ndarray:
            return self._allowed(base + np.exp(logarithm) * self._allowed(explanation))

        return levels(coordinate_search(lambda x: self.cost(levels(x)), [0], COARSE_STEPS, TOLERANCE))

    def _pruned(self, levels: np.ndarray) -> np.ndarray:
        for index in np.flatnonzero(levels):
            without = np.where(np.arange(len(levels)) == index, 0, levels)
            levels = min(levels, without, key=self.cost)
        return levels
