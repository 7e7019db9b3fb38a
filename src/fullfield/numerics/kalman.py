"""A Kalman filter and smoother, for rows of observations at any times."""

import math
from bisect import bisect
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fullfield.numerics import gaussian
from fullfield.numerics.amendment import Amendment, Carried
from fullfield.numerics.dropouts import Dropouts
from fullfield.numerics.dynamics import Dynamics
from fullfield.numerics.jitter import ON_TIME, Jitter
from fullfield.numerics.vecchia import Correlated

T = TypeVar("T")
REACH = 4  # steps to look back for a row that lies a whole number of steps earlier
LONGEST_GAP = 10_000  # steps after which nothing is remembered
NEARLY_ON_TIME = 0.02  # of a step: a row that slips less is worth more than an older one that does not
SETTLED = 1e-2  # a covariance that changes by less than this has converged
MEMORY_BYTES = 2**28  # for covariances that are kept, and again for those that await the smoother
SHORTEST_LOOK_AHEAD = 10  # rows, however large the covariances
MOST_KEPT = 512  # covariances, however small
AMENDED_FROM = 64  # states. With fewer, a row's own covariances cost no more than an amendment.
MOST_EXCESS = 0.5  # columns for each state; likewise with more
# Of the process noise, the most that a shared slip may add. With a few times as much, flows with waves lose
# 5% or more of their accuracy beside a search for the earlier row that fits best.
SLIP_SHARE = 0.1


class Cache:
    """Covariances do not depend on the values observed, so rows and records can share them."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.entries: dict[Hashable, Any] = {}
        self.bytes = 0

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy, such as one for a cluster, starts empty."""
        return Cache, ()

    def get(self, key: Hashable, make: Callable[[], T], size: int) -> T:
        value = self.entries.get(key)
        if value is None:
            if self.bytes > MEMORY_BYTES or len(self.entries) > MOST_KEPT:
                self.clear()
            value = self.entries[key] = make()
            self.bytes += size
        return value


@dataclass(frozen=True, eq=False)
class Observer:
    """What the channels of one row see: values = operator @ x + error. Compared by identity."""

    operator: np.ndarray
    noise: np.ndarray  # the variance of the error's white part
    correlated: Correlated | None = None  # the rest of it, if any

    def predicted(
        self, channels: np.ndarray, step: "Step", values: np.ndarray, used: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance of some channels that a step did not use."""
        operator, mean, variance = self.operator[channels], np.zeros(len(channels)), self.noise[channels]
        if self.correlated:
            given, weights, variance = self.correlated.predictors(channels, self.noise, used)
            operator = operator - np.einsum("cn,cnk->ck", weights, self.operator[given])
            mean = np.vecdot(weights, np.where(given >= 0, values[given], 0))
        of_state = np.vecdot(operator @ step.stage.update.covariance, operator).clip(0)
        if step.excess is not None:
            of_state += np.square(operator @ step.excess).sum(1)
        return mean + operator @ step.state, variance + of_state


@dataclass(frozen=True, eq=False)
class Stage:
    """The covariances of one step. Once they have settled, all the rows that follow share a Stage."""

    key: Hashable
    dynamics: Dynamics | None  # None at the start of a chain of rows
    prior: np.ndarray
    operator: np.ndarray  # of the channels that it expects
    update: gaussian.Update

    @cached_property
    def whitening(self) -> np.ndarray:
        return gaussian.whitening(self.prior)


def _stage_bytes(states: int, channels: int) -> int:
    """About four square matrices, with the smoother's, and three that are as large as the operator."""
    return 8 * states * (4 * states + 3 * channels)


class Gaussian(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray  # which many rows may share
    excess: np.ndarray | None  # this times its transpose adds to that


class Step(NamedTuple):
    time: float
    before: float  # the time of the row that this one continues; NaN if none
    used: np.ndarray
    stage: Stage
    forecast: np.ndarray
    innovation: np.ndarray  # of the channels in use
    state: np.ndarray
    amendment: Amendment | None = None  # for what this row and the last few lack of their stages' channels
    carried: Carried | None = None

    @property
    def update(self) -> gaussian.Update | Amendment:
        return self.amendment or self.stage.update

    @property
    def excess(self) -> np.ndarray | None:
        """The state's covariance is that of the stage, plus this times its transpose."""
        return self.amendment.excess if self.amendment else None

    @property
    def estimate(self) -> "Gaussian":
        return Gaussian(self.state, self.stage.update.covariance, self.excess)

    def seen(self, state: np.ndarray) -> np.ndarray:
        """What the channels in use read of any state."""
        values = self.stage.operator @ state
        return values[self.amendment.present] if self.amendment else values


class Filter:
    """Each row continues the row that lies a whole number of model steps before it, or x ~ N(0, I).

    Readings faster than the model thus form interleaved chains, gaps are bridged by forecasting, and
    what remains of a mismatch in time, the slip, counts as process noise.

    Covariances cost the cube of the state's size until they settle, and scattered losses would never let
    them. So unless the filter is `exact`, a large state's stages go on expecting a channel that drops out
    briefly, and each row is amended for what it lacks. For the same reason, its rows share one slip for the
    jitter of their clock, where that is small beside the process noise.
    """

    def __init__(
        self, dynamics: Dynamics, step: float, cache: Cache | None = None, exact: bool = False
    ) -> None:
        self.dynamics, self.step, self.cache = dynamics, step, cache or Cache()
        self.amends = not exact and len(dynamics) >= AMENDED_FROM
        self.recent: list[Step] = []
        self.jitter, self.dropouts = Jitter(), Dropouts()

    def propose(self, time: float, observer: Observer, values: np.ndarray, used: np.ndarray) -> Step:
        """The step for this row from the `used` channels. The filter is unchanged until `accept`."""
        shared = self._shared_slip(observer)
        last, count, slip = self._predecessor(time, shared)
        unsettled = self.jitter.uneven and slip != shared  # its covariances are new in any case
        expected = used if unsettled else self._expected(used, last)
        key = count, slip, observer, expected.tobytes()
        earlier = last.stage if last else None
        make = partial(self._stage, earlier, key, observer, expected, count, slip)
        stage = self.cache.get((earlier, key), make, _stage_bytes(len(self.dynamics), len(used)))
        carried = None
        if last and stage.dynamics is not None:
            forecast = stage.dynamics.transition @ last.state + stage.dynamics.offset
            if last.excess is not None:
                carried = Carried.of(last.excess, stage.dynamics.transition, stage.whitening)
        else:
            forecast = np.zeros(len(stage.prior))
        innovation = values[expected] - stage.operator @ forecast
        amendment = None
        if carried or expected is not used:
            root = carried.root if carried else np.zeros((len(forecast), 0))
            amendment = Amendment.of(stage.update, stage.operator, used[expected], root)
            innovation = innovation[amendment.present]
        state = forecast + (amendment or stage.update).mean(innovation)
        before = last.time if last else np.nan
        return Step(time, before, used, stage, forecast, innovation, state, amendment, carried)

    def accept(self, step: Step) -> Step:
        if self.amends:
            self.dropouts.update(step.used)
        if not self.dynamics.static:
            if self.amends and self.recent:
                self.jitter.update((step.time - self.recent[-1].time) / self.step)
            self.recent.append(step)
            while self.recent[0].time < step.time - (REACH + 0.5) * self.step:
                del self.recent[0]
        return step

    def _expected(self, used: np.ndarray, last: Step | None) -> np.ndarray:
        """The channels of the row's stage: `used` itself, unless it pays to amend."""
        if not self.amends or (lost := self.dropouts.brief(used)) is None:
            return used
        carried = last.excess.shape[1] if last and last.excess is not None else 0
        return used | lost if carried + np.count_nonzero(lost) <= MOST_EXCESS * len(self.dynamics) else used

    def _shared_slip(self, observer: Observer) -> float:
        """That of the clock's jitter, if the process noise drowns it; else 0."""
        if not (slip := self.jitter.slip):
            return 0.0
        make = partial(_renewed_share, self.dynamics, observer.operator)
        renewed = self.cache.get((self.dynamics, observer), make, observer.operator.nbytes)
        return slip if slip**2 <= SLIP_SHARE * renewed else 0.0

    def _predecessor(self, time: float, shared: float) -> tuple[Step | None, int, float]:
        """The row to continue, the whole steps since, and the slip."""
        elapsed = (time - self.recent[-1].time) / self.step if self.recent else np.inf
        if elapsed > LONGEST_GAP:
            return None, 0, 0.0
        if abs(elapsed - 1) < ON_TIME:
            return self.recent[-1], 1, shared
        best, steps, least = None, 0, np.inf
        first = max(round(elapsed), 1)
        for count in range(first, first + REACH):
            row = self._closest(time - count * self.step)
            slip = abs((time - row.time) / self.step - count)
            if shared and self.jitter.explains(slip):  # an older row could fit better only by chance
                return row, count, shared
            if slip < least / 2:  # an older row must fit much better
                best, steps, least = row, count, slip
            if slip < NEARLY_ON_TIME:
                break
        if least < ON_TIME:
            return best, steps, 0.0
        # Rounded up to a power of four, so that rows which slip alike share their covariances.
        return best, steps, min(4.0 ** math.ceil(math.log(least, 4)), 1)

    def _closest(self, time: float) -> Step:
        index = bisect(self.recent, time, key=lambda step: step.time)
        return min(self.recent[max(index - 1, 0) : index + 1], key=lambda step: abs(step.time - time))

    def _stage(
        self,
        earlier: Stage | None,
        key: Hashable,
        observer: Observer,
        used: np.ndarray,
        count: int,
        slip: float,
    ) -> Stage:
        dynamics, prior = None, np.eye(len(self.dynamics))
        if earlier:
            repeated = partial(self.dynamics.repeated, count)
            dynamics = self.cache.get((self.dynamics, count), repeated, 2 * prior.nbytes)
            prior = dynamics.transition @ earlier.update.covariance @ dynamics.transition.T + dynamics.noise
            if slip:
                prior += slip**2 * self.dynamics.change
            if earlier.key == key and used.any() and _close(prior, earlier.prior):
                return earlier
        operator = observer.operator[used]
        if observer.correlated and used.any():
            make = partial(observer.correlated.whitening, observer.noise, used)
            whitening = self.cache.get((observer, used.tobytes()), make, operator.nbytes)
            update = gaussian.condition_correlated(prior, operator, *whitening)
        else:
            update = gaussian.condition(prior, operator, observer.noise[used])
        return Stage(key, dynamics, prior, operator, update)


def _renewed_share(dynamics: Dynamics, operator: np.ndarray) -> float:
    """Of the channels' change over a step, the share of the variance that is process noise."""
    noise, change = (np.vdot(operator @ matrix, operator) for matrix in (dynamics.noise, dynamics.change))
    return float(noise / (change + gaussian.TINY))


def smooth(steps: Iterable[Step], cache: Cache, most_rows: float = np.inf) -> Iterator[Gaussian]:
    """Each step given the later rows too (Rauch, Tung and Striebel, 1965).

    It holds `most_rows` at once, or fewer if gaps give them covariances of their own that would not fit in
    memory; every step is given at least half as many.
    An excess stays as the filter left it: later rows would lessen it, but their own losses would add to it.
    """
    held: list[Step] = []
    stages: set[Stage] = set()
    amendments = 0
    for step in steps:
        held.append(step)
        stages.add(step.stage)
        amendments += _amendment_bytes(step)
        size = amendments + len(stages) * _stage_bytes(len(step.state), len(step.innovation))
        full = size > MEMORY_BYTES or len(held) > most_rows
        if full and (half := len(held) // 2) > SHORTEST_LOOK_AHEAD:
            yield from _backwards(held, cache)[:half]
            held = held[half:]
            stages = {step.stage for step in held}
            amendments = sum(map(_amendment_bytes, held))
    yield from _backwards(held, cache)


def _amendment_bytes(step: Step) -> int:
    """Its own two matrices, and the three that were carried."""
    return 4 * step.amendment.excess.nbytes + step.amendment.factor.nbytes if step.amendment else 0


def _backwards(steps: list[Step], cache: Cache) -> list[Gaussian]:
    results = []
    successors: dict[float, tuple[Step, np.ndarray, np.ndarray]] = {}  # by the time of the row they continue
    for step in reversed(steps):
        mean, covariance = step.state, step.stage.update.covariance
        if step.time in successors:
            after, after_mean, after_covariance = successors.pop(step.time)
            stages = step.stage, after.stage
            gain = cache.get(stages, partial(_smoothing_gain, *stages), covariance.nbytes)
            mean = mean + _correction(gain, after, after_mean - after.forecast)
            make = partial(_smoothed, *stages, gain, after_covariance)
            covariance, _ = cache.get((*stages, id(after_covariance)), make, covariance.nbytes)
        results.append(Gaussian(mean, covariance, step.excess))
        # Of several rows that continue one row, the surest one speaks for them.
        rival = successors.get(step.before)
        outdone = rival and rival[0].stage.prior.trace() < step.stage.prior.trace()
        if not math.isnan(step.before) and not outdone:
            successors[step.before] = step, mean, covariance
    return results[::-1]


def _correction(gain: np.ndarray, after: Step, miss: np.ndarray) -> np.ndarray:
    """Of a state, by the `miss` of the forecast from it. What its excess explains goes back to that."""
    if not (carried := after.carried):
        return gain @ miss
    weights = carried.weights(after.stage.whitening @ miss)
    return gain @ (miss - carried.root @ weights) + carried.earlier @ weights


def _smoothing_gain(stage: Stage, after: Stage) -> np.ndarray:
    assert after.dynamics is not None
    return gaussian.solve(after.prior, after.dynamics.transition @ stage.update.covariance).T


def _smoothed(
    stage: Stage, after: Stage, gain: np.ndarray, later: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The smoothed covariance; and `later`, which the cache must keep alive, as its identity is the key."""
    covariance = stage.update.covariance + gain @ (later - after.prior) @ gain.T
    settled = stage is after and _close(covariance, later)
    return later if settled else covariance, later


def _close(new: np.ndarray, old: np.ndarray) -> bool:
    return bool((abs(new.diagonal() - old.diagonal()) <= SETTLED * abs(old.diagonal())).all())
