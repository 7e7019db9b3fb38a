"""A Kalman filter and smoother on the POD coefficients, for rows at any times."""

from bisect import bisect
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from fullfield import gaussian
from fullfield.methods.auto.dynamics import Dynamics

T = TypeVar("T")
REACH = 4  # steps to look back for a row that lies a whole number of steps earlier
LONGEST_GAP = 10_000  # steps after which nothing is remembered
SETTLED = 1e-2  # a covariance that changes by less than this has converged
MEMORY_BYTES = 2**28


@dataclass(frozen=True, eq=False)
class Sight:
    """What the channels of one row see: values = operator @ x + noise. Compared by identity."""

    operator: np.ndarray
    noise: np.ndarray


@dataclass(frozen=True, eq=False)
class Stage:
    """The covariances of one step. They do not depend on the values, so most rows share a Stage."""

    key: Hashable
    dynamics: Dynamics | None  # None at the start of a chain of rows
    prior: np.ndarray
    operator: np.ndarray  # of the channels in use
    update: gaussian.Update

    @cached_property
    def leading(self) -> tuple[np.ndarray, np.ndarray]:
        """S⁻¹h and hᵀS⁻¹h for what the channels see of each leading mode, h."""
        seen = self.operator[:, :4]
        pulled = self.update.solve(seen)
        return pulled, (pulled * seen).sum(0)


@dataclass(frozen=True)
class Step:
    time: float
    before: float  # the time of the row that this one continues; NaN if none
    stage: Stage
    forecast: np.ndarray
    innovation: np.ndarray  # of the channels in use
    state: np.ndarray


class Filter:
    """Each row continues the row that lies a whole number of model steps before it.

    Readings faster than the model thus form interleaved chains, gaps are bridged by forecasting, and
    what remains of a mismatch in time counts as process noise.
    """

    def __init__(self, dynamics: Dynamics, step: float) -> None:
        self.dynamics, self.step = dynamics, step
        self.static = not dynamics.transition.any()
        self.recent: list[Step] = []
        self.memo: dict[Hashable, Any] = {}
        self.capacity = int(np.clip(MEMORY_BYTES // (40 * dynamics.noise.size), 8, 256))

    def trial(
        self, time: float, sight: Sight, values: np.ndarray, used: np.ndarray, drift: float = 0
    ) -> Step:
        """The step for this row from the `used` channels, with `drift` added to the process noise."""
        last, count, slip = self._predecessor(time)
        key = count, slip, drift, sight, used.tobytes()
        earlier = last.stage if last else None
        stage = self._remember(
            (earlier, key), lambda: self._stage(earlier, key, sight, used, count, slip, drift)
        )
        forecast = np.zeros(len(stage.prior))
        if last and stage.dynamics:
            forecast = stage.dynamics.transition @ last.state + stage.dynamics.offset
        innovation = values[used] - stage.operator @ forecast
        state = forecast + stage.update.gain @ innovation
        return Step(time, last.time if last else np.nan, stage, forecast, innovation, state)

    def accept(self, step: Step) -> Step:
        if not self.static:
            self.recent.append(step)
            while self.recent[0].time < step.time - (REACH + 0.5) * self.step:
                del self.recent[0]
        return step

    def forget(self) -> None:
        self.recent.clear()

    def _predecessor(self, time: float) -> tuple[Step | None, int, float]:
        """The row to continue, the whole steps since, and the size of the fraction left over."""
        if not self.recent or time - self.recent[-1].time > LONGEST_GAP * self.step:
            return None, 0, 0.0
        if abs(time - self.recent[-1].time - self.step) < 1e-4 * self.step:
            return self.recent[-1], 1, 0.0
        best: tuple[Step | None, int, float] = None, 0, np.inf
        first = max(round((time - self.recent[-1].time) / self.step), 1)
        for count in range(first, first + REACH):
            wanted = time - count * self.step
            index = bisect(self.recent, wanted, key=lambda step: step.time)
            last = min(self.recent[max(index - 1, 0) : index + 1], key=lambda step: abs(step.time - wanted))
            slip = abs(last.time - wanted) / self.step
            if slip < best[2] / 2:
                best = last, count, slip
            if slip < 0.02:
                break
        # Rounded up to a power of four, so that jittering rows still share their covariances.
        return best[0], best[1], 0.0 if best[2] < 1e-4 else min(4.0 ** np.ceil(np.log2(best[2]) / 2), 1)

    def _stage(
        self,
        earlier: Stage | None,
        key: Hashable,
        sight: Sight,
        used: np.ndarray,
        count: int,
        slip: float,
        drift: float,
    ) -> Stage:
        dynamics, prior = None, np.eye(len(self.dynamics.noise))
        if earlier:
            dynamics = self._remember(count, lambda: self.dynamics.repeated(count))
            move = dynamics.transition
            prior = move @ earlier.update.covariance @ move.T + dynamics.noise + drift * prior
            prior += slip**2 * self.dynamics.change if slip else 0
            if earlier.key == key and used.any() and _close(prior, earlier.prior):
                return earlier
        operator = sight.operator[used]
        return Stage(key, dynamics, prior, operator, gaussian.condition(prior, operator, sight.noise[used]))

    def _remember(self, key: Hashable, make: Callable[[], T]) -> T:
        value = self.memo.pop(key) if key in self.memo else make()
        self.memo[key] = value
        if len(self.memo) > self.capacity:
            del self.memo[next(iter(self.memo))]
        return value

    def smooth(self, steps: Iterable[Step]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The mean and covariance of each step given the later rows too (Rauch–Tung–Striebel).

        If gaps give most rows their own covariances, the look ahead is limited to what fits in memory.
        """
        held: list[Step] = []
        stages: set[Stage] = set()
        for step in steps:
            held.append(step)
            stages.add(step.stage)
            if (
                len(stages) * (5 * step.stage.prior.nbytes + 3 * step.stage.operator.nbytes) > MEMORY_BYTES
                and len(held) > 20
            ):
                yield from self._backwards(held)[: len(held) // 2]
                held = held[len(held) // 2 :]
                stages = {step.stage for step in held}
        yield from self._backwards(held)

    def _backwards(self, steps: list[Step]) -> list[tuple[np.ndarray, np.ndarray]]:
        results = []
        later: dict[float, tuple[Step, np.ndarray, np.ndarray]] = {}
        for step in reversed(steps):
            mean, covariance = step.state, step.stage.update.covariance
            if step.time in later:
                after, after_mean, doubt = later.pop(step.time)
                stages = step.stage, after.stage
                gain = self._remember(stages, partial(_smoothing_gain, *stages))
                mean = mean + gain @ (after_mean - after.forecast)
                # The entry holds on to `doubt`, so that its identity stays its own.
                covariance, _ = self._remember((*stages, id(doubt)), partial(_smoothed, *stages, gain, doubt))
            results.append((mean, covariance))
            # Of several rows that continue one row, the surest one speaks for them.
            rival = later.get(step.before)
            if step.stage.dynamics and not (
                rival and rival[0].stage.prior.trace() < step.stage.prior.trace()
            ):
                later[step.before] = step, mean, covariance
        return results[::-1]


def _smoothing_gain(stage: Stage, after: Stage) -> np.ndarray:
    assert after.dynamics
    return gaussian.solve(after.prior, after.dynamics.transition @ stage.update.covariance).T


def _smoothed(
    stage: Stage, after: Stage, gain: np.ndarray, doubt: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    covariance = stage.update.covariance + gain @ (doubt - after.prior) @ gain.T
    return doubt if stage is after and _close(covariance, doubt) else covariance, doubt


def _close(new: np.ndarray, old: np.ndarray) -> bool:
    return bool((abs(new.diagonal() - old.diagonal()) <= SETTLED * abs(old.diagonal())).all())
