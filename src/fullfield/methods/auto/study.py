"""Training the experts of `auto`, and weighing them by cross-validation."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations

import numpy as np

from fullfield.basis import Patch
from fullfield.methods.auto.adapt import Habits
from fullfield.methods.auto.dynamics import Dynamics, Recipe, choose_recipe
from fullfield.methods.auto.faults import Limits, Verdict
from fullfield.methods.auto.kalman import Filter, Sight
from fullfield.methods.auto.local import Kernel, Local, View, first_kernel, sample_sites, tuned_kernel
from fullfield.methods.auto.method import DYNAMICS, EXPERTS, LOCAL, MEAN, PERIODIC, WINDOW, Stack
from fullfield.methods.auto.periodic import Lines, Periodic, Trainer
from fullfield.methods.auto.training import Fold, Training, descend
from fullfield.methods.auto.window import Shape, choose_shapes
from fullfield.methods.protocol import Record
from fullfield.threads import each

MODES = (False, True)  # two-sided, causal


@dataclass(frozen=True)
class Tracked:
    """The dynamics expert on one fold's scored rows; the first two by mode."""

    states: dict[bool, np.ndarray]
    covariance: dict[bool, np.ndarray]
    error: np.ndarray  # each reading less its prediction from the rest
    scores: np.ndarray  # the same in standard deviations


@dataclass(frozen=True)
class HeldOut:
    """The stack's cross-validated estimate of the sample, (row, variable, point), and its variance."""

    truth: np.ndarray
    estimate: np.ndarray
    variance: np.ndarray

    @cached_property
    def calibration(self) -> np.ndarray:
        """The factor on each variable's variance that puts 95% of the errors within 1.96 std."""
        factors = np.ones(self.truth.shape[1])
        for v in range(len(factors)):
            if (varies := self.variance[:, v] > 0).any():
                ratios = (
                    np.square(self.estimate[:, v] - self.truth[:, v])[varies] / self.variance[:, v][varies]
                )
                factors[v] = np.quantile(ratios[:: len(ratios) // 100_000 + 1], 0.95) / 1.96**2
        return factors


@dataclass(frozen=True)
class Study:
    """Each expert's settings and held-out estimates, worked out when first needed."""

    data: Training
    lines: Lines | None = None
    without: tuple[str, ...] = ()  # experts to leave out, for ablations

    @cached_property
    def rows(self) -> np.ndarray:
        return np.concatenate([fold.scored for fold in self.data.folds])

    @cached_property
    def truth(self) -> np.ndarray:
        return self.data.sample[self.rows]

    @cached_property
    def mean(self) -> np.ndarray:
        return np.concatenate([np.broadcast_to(f.sample[-3], f.truth.shape) for f in self.data.folds])

    def _miss(self, estimates: list[np.ndarray]) -> float:
        """The mean squared error on the first folds."""
        return float(np.mean([fold.miss(e) for fold, e in zip(self.data.folds, estimates, strict=False)]))

    # The dynamics expert.

    @cached_property
    def recipe(self) -> Recipe:
        return Recipe() if "dynamics" in self.without else choose_recipe(self.data)

    @cached_property
    def _unseen(self) -> np.ndarray:
        """The variance of each channel outside the basis, on held-out snapshots."""
        errors = [
            self.data.clean[f.test] - f.sensors[-3] - f.coefficients[f.test] @ f.sensors[:-3]
            for f in self.data.folds
        ]
        return np.square(np.concatenate(errors)).mean(0)

    @cached_property
    def truncation(self) -> np.ndarray:
        """By variable, the share of the variance that lies outside the basis only in new snapshots."""
        shares = [
            np.square(Patch(f.sample).expand(f.coefficients[f.scored]) - f.truth).mean((0, 2))
            - np.square(f.sample[-1]).mean(1)
            for f in self.data.folds
        ]
        return np.mean(shares, 0).clip(0) / np.square(self.data.sample).mean((0, 2)).clip(1e-30)

    @cached_property
    def noise(self) -> np.ndarray:
        """Truncation errors are correlated between channels, so they may have to count for more."""
        data = self.data

        def noise(inflation: np.ndarray) -> np.ndarray:
            return data.noise + np.exp(inflation[0]) * self._unseen + 1e-12

        def cost(inflation: np.ndarray) -> float:
            folds = range(1 if data.rank > 60 else len(data.folds))
            return self._miss(
                [self._expand(k, self._track(k, noise(inflation), (True,)), True) for k in folds]
            )

        if self._unseen.mean() < 1e-2 * data.noise.mean() + 1e-7:
            return noise(np.zeros(1))
        return noise(descend(cost, [np.log(max(len(data.noise) / 100, 1))], (np.log(4),)))

    def _track(self, index: int, noise: np.ndarray, modes: tuple[bool, ...] = MODES) -> Tracked:
        data, fold = self.data, self.data.folds[index]
        tracker, sight = (
            Filter(self.recipe.learn(fold), data.step),
            Sight(fold.sensors[:-3].T.copy(), noise),
        )
        rows = fold.scored if tracker.static else fold.context
        values = data.readings[rows] - fold.sensors[-3]
        steps = [
            tracker.accept(tracker.trial(t, sight, v, v == v))
            for t, v in zip(data.times[rows].tolist(), values, strict=True)
        ]
        scored = np.searchsorted(rows, fold.scored)
        states, covariance = {}, {}
        for causal in modes:
            posterior = (
                [(s.state, s.stage.update.covariance) for s in steps]
                if causal
                else list(tracker.smooth(steps))
            )
            states[causal] = np.array([posterior[i][0] for i in scored])
            covariance[causal] = posterior[scored[len(scored) // 2]][1]
        verdicts = [Verdict.of(steps[i], sight, values[i], values[i] == values[i]) for i in scored]
        error, scores = np.where(
            np.isnan(values[scored]), np.nan, np.stack([(v.error, v.score) for v in verdicts], 1)
        )
        return Tracked(states, covariance, error, scores)

    def _expand(self, index: int, tracked: Tracked, causal: bool) -> np.ndarray:
        return Patch(self.data.folds[index].sample).expand(tracked.states[causal])

    @cached_property
    def tracked(self) -> list[Tracked]:
        return each(partial(self._track, noise=self.noise), range(len(self.data.folds)), self.data.rank > 100)

    @cached_property
    def _by_dynamics(self) -> dict[bool, list[np.ndarray]]:
        return {causal: [self._expand(k, t, causal) for k, t in enumerate(self.tracked)] for causal in MODES}

    # The periodic expert.

    @cached_property
    def _trainer(self) -> Trainer | None:
        if not self.lines or "periodic" in self.without:
            return None
        data = self.data
        readings = np.where(np.isnan(data.readings), data.clean, data.readings)[:, data.variable >= 0]
        return Trainer(self.lines, Record(data.times, readings), data.whole)

    @cached_property
    def _by_periodic(self) -> dict[bool, list[np.ndarray]]:
        trainer = self._trainer
        return (
            {c: each(partial(trainer.held_out, causal=c), self.data.folds) for c in MODES} if trainer else {}
        )

    @cached_property
    def periodic(self) -> Periodic | None:
        used = any(self.weights[causal][PERIODIC] for causal in MODES)
        return self._trainer.learn() if self._trainer and used else None

    # The local expert.

    def _view(self, fold: Fold, kernel: Kernel) -> View:
        return Local.learn(fold, kernel).view(sample_sites(fold, kernel))

    def _local_estimate(self, fold: Fold, view: View) -> np.ndarray:
        swing = view.fluctuation(view.local.completed(self.data.readings[fold.scored]))
        return fold.sample[-3] + swing.reshape(fold.truth.shape)

    @cached_property
    def _views(self) -> list[View]:
        """One for each fold; only an untuned first one if the expert is hopeless in familiar conditions."""
        data = self.data
        if not (data.variable >= 0).any() or "local" in self.without:
            return []
        first = self._view(data.folds[0], first_kernel(data))
        rival = min(self._miss(by[True][:1]) for by in (self._by_dynamics, self._by_periodic) if by)
        if self._miss([self._local_estimate(data.folds[0], first)]) > 1.5 * rival:
            return [first]
        kernel = tuned_kernel(data, first.local.kernel)
        return each(partial(self._view, kernel=kernel), data.folds)

    @cached_property
    def _by_local(self) -> list[np.ndarray]:
        return [
            self._local_estimate(fold, view) for fold, view in zip(self.data.folds, self._views, strict=False)
        ]

    @cached_property
    def local(self) -> Local | None:
        if not self._views:
            return None
        return Local.learn(self.data.whole, replace(self._views[0].local.kernel, uniform=True))

    # The window expert.

    @cached_property
    def _shapes(self) -> list[Shape]:
        if "window" in self.without:
            return []
        rivals = [self._by_dynamics[False], self._by_periodic.get(False), self._by_local]
        prior = self._miss([fold.sample[-3] for fold in self.data.folds])
        return choose_shapes(
            self.data,
            min(self._miss(r) for r in rivals if r) / max(prior, 1e-300),
            "network" not in self.without,
        )

    @cached_property
    def _by_window(self) -> dict[bool, list[tuple[np.ndarray, np.ndarray]]]:
        return {
            shape.causal: each(shape.held_out, self.data.folds, len(self.data.times) > 400)
            for shape in self._shapes
        }

    # The stack.

    def _estimates(self, causal: bool) -> dict[int, np.ndarray]:
        parts = {
            DYNAMICS: self._by_dynamics[causal],
            WINDOW: [estimate for estimate, _ in self._by_window.get(causal, [])],
            LOCAL: self._by_local,
            PERIODIC: self._by_periodic.get(causal, []),
        }
        return {MEAN: self.mean} | {
            k: np.concatenate(p) for k, p in parts.items() if len(p) == len(self.data.folds)
        }

    @cached_property
    def weights(self) -> dict[bool, np.ndarray]:
        """Non-negative, summing to one. An expert must lower the error by 0.3% to be taken on."""
        result = {}
        for causal in MODES:
            estimates = self._estimates(causal)
            errors = np.array([(e - self.truth).ravel() for e in estimates.values()], float)
            gram, experts, best = errors @ errors.T, np.array(list(estimates)), np.inf
            for size in range(1, len(gram) + 1):
                for chosen in map(list, combinations(range(len(gram)), size)):
                    block = gram[np.ix_(chosen, chosen)]
                    weights = np.linalg.solve(
                        block + np.diag(1e-9 * block.diagonal() + 1e-300), np.ones(size)
                    )
                    weights /= weights.sum()
                    if (weights > 0.02).all() and (cost := weights @ block @ weights * 1.006**size) < best:
                        best, result[causal] = cost, np.bincount(experts[chosen], weights, len(EXPERTS))
        return result

    @cached_property
    def held_out(self) -> dict[bool, HeldOut]:
        """The variance is the one that `Blend.std` would give, before calibration."""
        result = {}
        for causal, weights in self.weights.items():
            variances = []
            for k, fold in enumerate(self.data.folds):
                patch = Patch(fold.sample)
                modal = (weights[DYNAMICS] + weights[PERIODIC]) * _spread(
                    self.tracked[k].covariance[causal], patch
                )
                variance = modal + weights[MEAN] * np.square(patch.modes).sum(0)
                variance += (1 - weights[LOCAL]) * (
                    np.square(patch.remainder) + self.truncation[:, None] * np.square(patch.spread)
                )
                if weights[WINDOW]:
                    variance += weights[WINDOW] * _spread(
                        self._window_covariance(causal), Patch(self.data.whole.sample)
                    )
                if weights[LOCAL]:
                    variance += weights[LOCAL] * self._views[k].variance(
                        np.zeros((1, len(self.noise)), bool)
                    ).reshape(variance.shape)
                variances.append(np.broadcast_to(variance, fold.truth.shape))
            estimate = sum(
                e * e.dtype.type(weights[k]) for k, e in self._estimates(causal).items() if weights[k]
            )
            result[causal] = HeldOut(self.truth, np.asarray(estimate), np.concatenate(variances))
        return result

    def _window_covariance(self, causal: bool) -> np.ndarray:
        errors = (
            np.concatenate([c for _, c in self._by_window[causal]]) - self.data.whole.coefficients[self.rows]
        )
        return errors.T @ errors / len(errors)

    def stack(self, causal: bool) -> Stack:
        data, weights, held = self.data, self.weights[causal], self.held_out[causal]
        tracker = Filter(self.dynamics, data.step)
        sight, used = Sight(data.whole.sensors[:-3].T.copy(), self.noise), np.ones(len(self.noise), bool)
        times = np.arange(1 if tracker.static else 30) * data.step
        steps = [
            tracker.accept(tracker.trial(time, sight, np.zeros(len(used)), used)) for time in times.tolist()
        ]
        usual = (
            steps[-1].stage.update.covariance if causal else list(tracker.smooth(steps))[len(steps) // 2][1]
        )
        window, windowed = None, np.zeros_like(usual)
        if weights[WINDOW]:
            window, windowed = self._shapes[causal].learn(data.whole), self._window_covariance(causal)
        rotation = np.linalg.eigh((1 - weights[WINDOW]) * usual + weights[WINDOW] * windowed)[1]
        return Stack(
            weights,
            window,
            rotation,
            (windowed @ rotation * rotation).sum(0),
            1.2 * float(usual.diagonal() @ data.whole.shares),
            held.calibration,
        )

    @cached_property
    def dynamics(self) -> Dynamics:
        dynamics = self.recipe.learn(self.data.whole)
        return dynamics.stable() if dynamics.transition.any() else dynamics

    # What healthy readings in familiar conditions look like.

    @property
    def usual(self) -> float:
        return float(np.clip(np.nanmean(np.square(np.concatenate([t.scores for t in self.tracked]))), 1, 4))

    @property
    def limits(self) -> Limits:
        data = self.data
        return Limits.learn([t.scores for t in self.tracked], data.readings, data.variable, data.positions)

    @property
    def habits(self) -> Habits:
        data = self.data
        surprise = [np.nanmean(np.square(np.concatenate([t.error for t in self.tracked])))] * 2
        error = [self._miss(self._by_dynamics[True])] * 2
        if self._views:
            experts = zip(data.folds, (view.local for view in self._views), strict=False)
            left_out = np.concatenate(
                [e.left_out(e.completed(data.readings[fold.scored])) for fold, e in experts]
            )
            surprise[1], error[1] = (
                np.square(left_out).sum(1).mean() / len(data.noise),
                self._miss(self._by_local),
            )
        disagreement = np.inf
        if self.weights[False][LOCAL]:
            estimates = self._estimates(causal=False)
            disagreement = float(np.square(estimates[DYNAMICS] - estimates[LOCAL]).mean()) + 1e-14
        power = np.square(np.nan_to_num(data.readings)).mean(1)
        return Habits(
            np.clip(surprise, 1e-14, None),
            np.clip(error, 1e-14, None),
            disagreement,
            float(max(np.convolve(power, np.ones(3) / 3).max(), power.mean() + 4 * power.std())),
        )


def _spread(covariance: np.ndarray, patch: Patch) -> np.ndarray:
    """The variance at each point that a covariance of the coefficients implies."""
    modes = patch.modes.astype(float)
    return (np.tensordot(covariance, modes, 1) * modes).sum(0).clip(0)
