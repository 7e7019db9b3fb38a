"""The fitted `auto` method: it follows a record row by row and blends its experts."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from fullfield.basis import Basis
from fullfield.methods.auto.adapt import Conditions, Habits, Levels, Novelty
from fullfield.methods.auto.dynamics import Dynamics
from fullfield.methods.auto.estimate import Blend, Decoder, Terms
from fullfield.methods.auto.faults import Limits, Verdict, Watch, residuals
from fullfield.methods.auto.kalman import Filter, Sight, Step
from fullfield.methods.auto.window import Window
from fullfield.methods.protocol import Record, Sighting

EXPERTS = ("dynamics", "window", "local", "periodic", "mean")
DYNAMICS, WINDOW, LOCAL, PERIODIC, MEAN = range(len(EXPERTS))


@dataclass(frozen=True)
class Stack:
    """How the experts combine, for causal or for two-sided use."""

    weights: np.ndarray  # of EXPERTS
    window: Window | None
    rotation: np.ndarray  # the principal axes of the coefficients' usual error
    window_variance: np.ndarray  # along those axes
    calibration: np.ndarray  # a factor on each variable's error variance


@dataclass(frozen=True)
class Auto:
    name: ClassVar[str] = "auto"

    decoder: Decoder
    offset: np.ndarray  # readings are scaled as (value - offset) * gain
    gain: np.ndarray
    group: np.ndarray  # of each channel: its variable or, last, no part of the field
    operator: np.ndarray  # what each channel sees of each mode
    noise: np.ndarray  # variance of each channel, truncation included
    shares: np.ndarray  # of the energy, by mode
    dynamics: Dynamics
    step: float
    usual: float  # mean squared standardised residual in cross-validation
    limits: Limits
    habits: Habits
    two_sided: Stack
    causal: Stack

    @property
    def basis(self) -> Basis:
        return self.decoder.basis

    def infer(self, record: Record, causal: bool, trusted: np.ndarray) -> Blend:
        scaled = Record(record.times, (record.values - self.offset) * self.gain)
        tracker = _Tracker(self, trusted)
        posterior = tracker.posterior(map(tracker.step, scaled.times, scaled.values), causal)
        if not causal and (extra := np.median([row.extra for row in tracker.rows], 0)).any():
            # Hindsight: start again knowing the noise, so that the first rows gain from it too.
            tracker = _Tracker(self, trusted, extra)
            posterior = tracker.posterior(map(tracker.step, scaled.times, scaled.values), causal)
        return self.blend(tracker.rows, *posterior, causal, tracker.rows)

    def follow(self, sightings: list[Sighting], causal: bool) -> Blend:
        """The estimate from sensors that move: the dynamics alone, seen from each row's own positions."""
        tracker = _Tracker(self, np.ones(len(self.noise), bool))
        mean, variance, _ = tracker.posterior(map(tracker.sighting, sightings), causal)
        stack, count = self.causal if causal else self.two_sided, len(sightings)
        calibration = np.tile(np.maximum(stack.calibration, 1), (count, 1))
        terms = Terms(mean, variance, np.ones(count), np.zeros(count), calibration)
        return Blend(
            self.decoder,
            stack.rotation,
            terms,
            np.zeros((count, len(self.noise)), bool),
            np.zeros(count, bool),
        )

    def stream(self, trusted: np.ndarray) -> "_Stream":
        return _Stream(self, trusted)

    def blend(
        self,
        rows: list["_Row"],
        mean: np.ndarray,
        variance: np.ndarray,
        error: np.ndarray,
        causal: bool,
        history: Iterable["_Row"],
    ) -> Blend:
        """Join the dynamics' posterior with the other experts. `history` ends with `rows`."""
        stack, times = self.causal if causal else self.two_sided, np.array([row.time for row in rows])
        shift, growth, excess = np.array(
            [(c.shift, c.growth, c.excess) for c in (row.conditions for row in rows)]
        ).T
        weights = np.tile(stack.weights, (len(rows), 1))
        empty = np.array([row.empty for row in rows])
        weights[empty] = np.eye(len(EXPERTS))[
            DYNAMICS
        ]  # nothing but the dynamics can bridge a row with no readings
        if stack.window:
            record = Record(*map(np.array, zip(*((row.time, row.values) for row in history), strict=True)))
            extra = np.array([row.extra for row in rows])[:, self.group]
            coefficients, harm = stack.window.predict(record, times, extra)
            if not self.dynamics.transition.any():
                weights[empty] = stack.weights
            distrusted = weights[:, WINDOW] * harm / (harm + error + 1e-300)
            weights[:, WINDOW] -= distrusted
            weights[:, DYNAMICS] += distrusted
        shift = np.where((shift < 0.02) | empty, 0, shift)
        weights *= 1 - shift[:, None]
        weights[:, LOCAL] += shift
        modal = weights[:, DYNAMICS, None] * mean
        doubt = weights[:, [DYNAMICS, PERIODIC]].sum(1, keepdims=True) * variance + weights[:, MEAN, None]
        if stack.window:
            modal += weights[:, WINDOW, None] * coefficients
            doubt += weights[:, WINDOW, None] * stack.window_variance
        # The calibration belongs to the usual blend; one that falls back on the dynamics may not shrink its bars.
        fallen = (abs(weights - stack.weights).sum(1, keepdims=True) / 2).clip(0, 1)
        calibration = stack.calibration + fallen * (1 - stack.calibration).clip(0)
        terms = Terms(
            modal,
            doubt,
            1 - weights[:, LOCAL],
            excess,
            calibration,
            weights[:, LOCAL],
            growth,
            weights[:, PERIODIC],
        )
        set_aside, unfamiliar = (
            np.array([row.set_aside for row in rows]),
            np.array([row.conditions.unfamiliar for row in rows]),
        )
        if not weights[:, LOCAL:MEAN].any():
            return Blend(self.decoder, stack.rotation, terms, set_aside, unfamiliar)
        completed = Record(*map(np.array, zip(*((row.time, row.completed) for row in history), strict=True)))
        missing = np.isnan([row.values for row in rows])
        return Blend(self.decoder, stack.rotation, terms, set_aside, unfamiliar, completed, missing, causal)


@dataclass(frozen=True)
class _Row:
    time: float
    values: np.ndarray  # scaled; NaN where missing or set aside
    completed: np.ndarray  # the local expert's view of them
    empty: bool
    set_aside: np.ndarray
    extra: np.ndarray
    conditions: Conditions


class _Tracker:
    """The causal part: filter, faults, noise and novelty. The batch and the stream both run it."""

    def __init__(self, method: Auto, trusted: np.ndarray, extra: np.ndarray | None = None) -> None:
        self.method, self.rows = method, list[_Row]()
        self.filter = Filter(method.dynamics, method.step)
        self.watch, self.novelty = Watch(method.limits, trusted, method.step), Novelty(method.habits)
        self.levels = Levels(len(method.decoder.scales) + 1, method.usual)
        if extra is not None:
            self.levels.extra = extra
        self.sight = self._sight(method.operator, method.noise, method.group)

    def _sight(self, operator: np.ndarray, noise: np.ndarray, group: np.ndarray) -> Sight:
        return Sight(operator, noise + self.levels.extra[group])

    def _revised(self, verdict: Verdict, group: np.ndarray) -> bool:
        before = self.levels.extra
        misjudged = self.levels.revise(verdict, group, not self.filter.static)
        if misjudged > 10 and (self.levels.extra[:-1] > before[:-1]).any():
            self.filter.forget()  # its state took noise for signal
        return misjudged > 0

    def step(self, time: float, values: np.ndarray) -> Step:
        method, read = self.method, ~np.isnan(values)
        present = read & ~self.watch.stuck(time, values)
        for attempt in range(4):
            trial = partial(self.filter.trial, time, self.sight, values, drift=self.levels.extra[-1])
            verdict = self.watch.screen(trial, self.sight, values, present)
            if attempt == 3 or not self._revised(verdict, method.group):
                break
            self.sight = self._sight(method.operator, method.noise, method.group)
        self.watch.accept(verdict, present)
        kept, local = np.where(verdict.used, values, np.nan), method.decoder.local
        completed, left_out, empty = kept[:0], None, not verdict.used.any()
        if local:
            completed = local.completed(kept[None])[0]
            left_out = local.left_out(completed)
        conditions = self.novelty.observe(values, verdict, left_out)
        completed = completed * np.nan if empty else completed
        self.rows.append(
            _Row(time, kept, completed, empty, read & ~verdict.used, self.levels.extra, conditions)
        )
        return self.filter.accept(verdict.step)

    def sighting(self, seen: Sighting) -> Step:
        decoder = self.method.decoder
        gain = decoder.gains[seen.variable]
        rows = seen.probe.combine(decoder.basis.at_corners(seen.variable, seen.probe.points)) * gain
        values = seen.values * gain - rows[-3]
        noise = decoder.unseen(rows, seen.variable) + np.nan_to_num(seen.noise * gain) ** 2 + 1e-10
        used = ~np.isnan(values)
        for attempt in range(4):
            sight = self._sight(np.nan_to_num(rows[:-3].T), np.nan_to_num(noise, nan=1), seen.variable)
            step = self.filter.trial(seen.time, sight, values, used, self.levels.extra[-1])
            if attempt == 3 or not self._revised(
                Verdict(step, used, *residuals(step, sight, values, used)), seen.variable
            ):
                break
        return self.filter.accept(step)

    def posterior(self, steps: Iterator[Step], causal: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each step: the coefficients, their variance along the stack's axes, and the field's squared error."""
        method = self.method
        rotation = (method.causal if causal else method.two_sided).rotation
        states = (
            ((s.state, s.stage.update.covariance) for s in steps) if causal else self.filter.smooth(steps)
        )
        results = []
        for mean, covariance in states:
            if covariance is not getattr(self, "_covariance", None):
                self._covariance = covariance
                self._doubt = (
                    (covariance @ rotation * rotation).sum(0).clip(0),
                    abs(covariance.diagonal()) @ method.shares,
                )
            results.append((mean, *self._doubt))
        mean, variance, error = map(np.array, zip(*results, strict=True))
        return mean, variance, error


class _Stream:
    def __init__(self, method: Auto, trusted: np.ndarray) -> None:
        self.method, self.tracker, self.history = method, _Tracker(method, trusted), deque[_Row]()
        window, periodic = method.causal.window, method.decoder.periodic
        self.span = max(
            2 * window.step - window.lags.min() if window else 0, 4 * periodic.step if periodic else 0
        )

    def update(self, time: float, values: np.ndarray) -> Blend:
        step = self.tracker.step(time, (values - self.method.offset) * self.method.gain)
        self.history.append(self.tracker.rows.pop())
        while self.history[0].time < time - self.span:
            self.history.popleft()
        return self.method.blend(
            [self.history[-1]], *self.tracker.posterior(iter([step]), True), True, self.history
        )
