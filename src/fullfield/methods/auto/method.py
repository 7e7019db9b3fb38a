"""The fitted `auto` method: it follows a record and blends its experts."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fullfield.methods.auto.estimate import Blend, Decoder, Terms
from fullfield.methods.auto.kalman import Step
from fullfield.methods.auto.outlook import Outlook
from fullfield.methods.auto.tracking import Row, System, Tracker
from fullfield.methods.auto.window import Window
from fullfield.methods.protocol import Record, Sighting

EXPERTS = ("dynamics", "window", "local", "periodic", "mean")
DYNAMICS, WINDOW, LOCAL, PERIODIC, MEAN = range(len(EXPERTS))
ONLY_DYNAMICS = np.eye(len(EXPERTS))[DYNAMICS]
Posterior = tuple[np.ndarray, np.ndarray, float]


@dataclass(frozen=True)
class Stack:
    """How the experts combine, for causal or for two-sided use."""

    weights: np.ndarray  # of EXPERTS
    window: Window | None
    rotation: np.ndarray  # the principal axes of the coefficients' usual error
    window_variance: np.ndarray  # along those axes
    usual_error: float  # the share of the energy that the dynamics usually expect to miss
    calibration: np.ndarray  # a factor on each variable's error variance


@dataclass(frozen=True)
class Auto:
    name: ClassVar[str] = "auto"

    system: System
    decoder: Decoder
    two_sided: Stack
    causal: Stack
    outlook: Outlook | None

    def infer(self, record: Record, causal: bool, trusted: np.ndarray) -> Blend:
        return self._run(
            lambda tracker: map(tracker.read, record.times.tolist(), record.values),
            causal,
            trusted,
            record.ahead,
        )

    def follow(self, sightings: list[Sighting], causal: bool) -> Blend:
        """The estimate from sensors that move."""
        return self._run(lambda tracker: map(tracker.sight_from, sightings), causal, np.zeros(0, bool))

    def stream(self, trusted: np.ndarray) -> "Stream":
        return Stream(self, trusted)

    def _run(
        self, steps: Callable[[Tracker], Iterator[Step]], causal: bool, trusted: np.ndarray, ahead: int = 0
    ) -> Blend:
        def run(extra: np.ndarray | None) -> tuple[list[Row], Blend]:
            tracker = Tracker(self.system, self.decoder, trusted, extra)
            states = map(_filtered, steps(tracker)) if causal else tracker.filter.smooth(steps(tracker))
            posterior = list(map(_Summary(self, causal), states))
            if ahead and self.outlook:
                _look_ahead(self.outlook, tracker.rows, posterior, ahead)
            return tracker.rows, _blend(self, tracker.rows, posterior, causal, tracker.rows)

        rows, blend = run(None)
        # Hindsight: knowing the noise, start again, so that the first rows gain from it too.
        return (
            blend
            if causal or not (extra := np.median([row.extra for row in rows], 0)).any()
            else run(extra)[1]
        )


class Stream:
    def __init__(self, method: Auto, trusted: np.ndarray) -> None:
        self.method, self.tracker = method, Tracker(method.system, method.decoder, trusted)
        self.history, self.summary = deque[Row](), _Summary(method, causal=True)
        window, periodic = method.causal.window, method.decoder.periodic
        self.span = max(
            2 * window.features.step - window.features.lags.min() if window else 0,
            4 * periodic.step if periodic else 0,
        )

    def update(self, time: float, values: np.ndarray) -> Blend:
        posterior = self.summary(_filtered(self.tracker.read(time, values)))
        self.history.append(row := self.tracker.rows.pop())
        while self.history[0].time < time - self.span:
            self.history.popleft()
        return _blend(self.method, [row], [posterior], True, self.history)


def _look_ahead(outlook: Outlook, rows: list[Row], posterior: list[Posterior], ahead: int) -> None:
    """Replace the means of the last rows by the outlook's, as far as it reaches."""
    times = np.array([row.time for row in rows])
    seen, start = Record(times[:-ahead], np.array([p[0] for p in posterior[:-ahead]])), times[-ahead - 1]
    for index, mean in enumerate(
        outlook.forecast(seen, start[None], (times[-ahead:] - start) / outlook.step), -ahead
    ):
        if np.isfinite(mean).all():
            posterior[index] = mean[0], *posterior[index][1:]


def _filtered(step: Step) -> tuple[np.ndarray, np.ndarray]:
    return step.state, step.stage.update.covariance


class _Summary:
    """A state with its variance along the stack's axes, and the share of the energy that it may miss."""

    def __init__(self, method: Auto, causal: bool) -> None:
        self.rotation, self.shares = (
            (method.causal if causal else method.two_sided).rotation,
            method.system.shares,
        )
        self.known: dict[int, tuple[np.ndarray, np.ndarray, float]] = {}  # each holds on to its covariance

    def __call__(self, state: tuple[np.ndarray, np.ndarray]) -> Posterior:
        mean, covariance = state
        if id(covariance) not in self.known:
            if len(self.known) > 32:
                self.known.clear()
            variance = (covariance @ self.rotation * self.rotation).sum(0).clip(0)
            self.known[id(covariance)] = (
                covariance,
                variance,
                abs(covariance.diagonal()) @ self.shares + 1e-300,
            )
        return mean, *self.known[id(covariance)][1:]


def _blend(
    method: Auto,
    rows: list[Row],
    posterior: list[Posterior],
    causal: bool,
    history: Iterable[Row],
) -> Blend:
    """Join the dynamics' posterior with the other experts. `history` ends with `rows`."""
    stack, system = method.causal if causal else method.two_sided, method.system
    mean, variance, error = map(np.array, zip(*posterior, strict=True))
    unread, unfamiliar, shift, growth, excess = np.array(
        [(row.unread, *row.conditions) for row in rows], float
    ).T
    weights = stack.weights + unread[:, None] * (ONLY_DYNAMICS - stack.weights)
    if stack.window:
        record = Record(np.array([row.time for row in history]), np.array([row.values for row in history]))
        extra = np.array([row.extra for row in rows])[:, system.group]
        coefficients, harm = stack.window.predict(record, record.times[-len(rows) :], extra)
        weights[:, WINDOW] = stack.weights[WINDOW] * error / (error + harm)
        weights[:, LOCAL:] *= 1 - unread[:, None]
        weights[:, DYNAMICS] = 1 - weights[:, WINDOW:].sum(1)
    if (shift := shift * (shift > 0.02) * (1 - unread)).any():
        weights *= 1 - shift[:, None]
        weights[:, LOCAL] += shift
    dynamics, window, local, periodic, rest = weights.T[..., None]
    mean, variance = dynamics * mean, (dynamics + periodic) * variance + rest
    if stack.window:
        mean, variance = mean + window * coefficients, variance + window * stack.window_variance
    # The calibration holds as far as the blend and the dynamics' doubt are the usual ones.
    usual = np.minimum(stack.usual_error / error, 1) * np.minimum(weights, stack.weights).sum(1)
    calibration = 1 + usual[:, None] * (stack.calibration - 1)
    terms = Terms(mean, variance, excess, calibration, local[:, 0], growth, periodic[:, 0])
    parts = method.decoder, stack.rotation, terms, np.array([row.set_aside for row in rows]), unfamiliar > 0
    if not weights[:, LOCAL:MEAN].any():
        return Blend(*parts)
    completed = Record(np.array([row.time for row in history]), np.array([row.completed for row in history]))
    return Blend(*parts, completed, np.isnan([row.values for row in rows]), causal)
