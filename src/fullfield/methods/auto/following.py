"""Running the tracker and the smoother through a log of any length, with a bounded number of rows in hand."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from fullfield.methods.auto.limits import Limits
from fullfield.methods.auto.posterior import Mode, Posterior, State, Summary
from fullfield.methods.auto.state_space import StateSpace
from fullfield.methods.auto.tracking import Hindsight, Row, Tracker
from fullfield.numerics import kalman
from fullfield.reduced.pairing import Scaling
from fullfield.sensors.record import Log


class Followed(NamedTuple):
    values: np.ndarray  # the raw readings
    row: Row
    states: dict[Mode, State]


@dataclass(frozen=True)
class Follower:
    model: StateSpace
    limits: Limits
    scaling: Scaling
    trusted: np.ndarray
    length: int  # of a stretch. Hindsight has the first, and the smoother looks at least half of one ahead.

    def rows(self, log: Log, mode: Mode) -> Iterator[Followed]:
        """A two-sided pass repeats its first stretch if that shows what it should have known.

        Later rows come from the first pass, which has learnt as much by then, and notices when it is over.
        """
        followed = self._pass(log, (mode,))
        if mode is Mode.CAUSAL:
            return followed
        first = list(islice(followed, self.length))
        if hindsight := self._hindsight(first):
            return chain(islice(self._pass(log, (mode,), hindsight), self.length), followed)
        return chain(iter(first), followed)

    def posteriors(self, log: Log, modes: tuple[Mode, ...]) -> dict[Mode, Posterior]:
        """Of the whole log. One pass serves both modes, but for hindsight."""
        first = list(self._pass(log, modes))
        found = dict.fromkeys(modes, first)
        if Mode.TWO_SIDED in modes and (hindsight := self._hindsight(first)):
            found[Mode.TWO_SIDED] = list(self._pass(log, (Mode.TWO_SIDED,), hindsight))
        return {mode: self.posterior(followed, mode, log.ahead) for mode, followed in found.items()}

    def posterior(self, followed: list[Followed], mode: Mode, ahead: int) -> Posterior:
        rows, states = [one.row for one in followed], [one.states[mode] for one in followed]
        return Posterior.of(Summary.of(self.model, mode), rows, states, ahead)

    def _hindsight(self, followed: list[Followed]) -> Hindsight | None:
        return Hindsight.of([one.row for one in followed], self.model.domain)

    def _pass(
        self, log: Log, modes: tuple[Mode, ...], hindsight: Hindsight | None = None
    ) -> Iterator[Followed]:
        tracker = Tracker(self.model, self.limits, self.trusted, hindsight, log.independent)
        summaries = {mode: Summary.of(self.model, mode) for mode in modes}
        waiting = deque[Followed]()  # for the smoother

        def steps() -> Iterator[kalman.Step]:
            causal, roaming = summaries.get(Mode.CAUSAL), iter(log.roaming)
            for times, block in log.timed_blocks():
                for time, values, scaled in zip(times.tolist(), block, self.scaling(block), strict=True):
                    row, step = tracker.read(time, scaled, next(roaming, None))
                    waiting.append(
                        Followed(values, row, {Mode.CAUSAL: causal(step.estimate)} if causal else {})
                    )
                    yield step

        if two_sided := summaries.get(Mode.TWO_SIDED):
            for estimate in kalman.smooth(steps(), self.model.familiar.cache, self.length):
                waiting[0].states[Mode.TWO_SIDED] = two_sided(estimate)
                yield waiting.popleft()
        else:
            for _ in steps():
                yield waiting.popleft()
