"""Following a record row by row: filter, faults, noise and novelty. Batches and streams both run this."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fullfield.methods.auto.adapt import FAMILIAR, Conditions, Habits, Levels, Novelty
from fullfield.methods.auto.dynamics import Dynamics
from fullfield.methods.auto.estimate import Decoder
from fullfield.methods.auto.faults import Limits, Verdict, Watch
from fullfield.methods.auto.kalman import Filter, Sight, Step
from fullfield.methods.protocol import Sighting

ATTEMPTS = 4  # at one row, while its residuals contradict the noise levels


@dataclass(frozen=True)
class System:
    """The dynamics, what the channels see of them, and what is normal for both."""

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


@dataclass(frozen=True)
class Row:
    time: float
    values: np.ndarray  # scaled; NaN where missing or set aside
    completed: np.ndarray  # the local expert's view of them
    unread: bool  # whether none of the model's channels is in use, so that only the dynamics can speak
    set_aside: np.ndarray
    extra: np.ndarray  # noise variance beyond the model's, by group
    conditions: Conditions


class Tracker:
    def __init__(
        self, system: System, decoder: Decoder, trusted: np.ndarray, extra: np.ndarray | None = None
    ) -> None:
        self.system, self.decoder, self.rows = system, decoder, list[Row]()
        self.time, self.share = np.nan, 1.0  # of the last row: when, and after what share of a training step
        self.filter = Filter(system.dynamics, system.step)
        self.watch, self.novelty = Watch(system.limits, trusted, system.step), Novelty(system.habits)
        self.levels = Levels(np.zeros(len(decoder.scales) + 2) if extra is None else extra, system.usual)
        self.sight = Sight(system.operator, system.noise + self.levels.extra[system.group])

    def read(self, time: float, values: np.ndarray) -> Step:
        """Take in a row of the model's own channels."""
        system, local = self.system, self.decoder.local
        values = (values - system.offset) * system.gain
        read = values == values
        present = read if (stuck := self.watch.stuck(time, values)) is None else read & ~stuck
        judge = partial(self.watch.screen, values=values, present=present)
        verdict, self.sight = self._settle(time, self.sight, system.noise, system.group, values, judge)
        self.watch.accept(verdict, present, self.share)
        kept = values if verdict.count == len(values) else np.where(verdict.used, values, np.nan)
        completed = local.completed(kept[None])[0] if local else kept[:0]
        conditions = self.novelty.observe(values, verdict, local.left_out(completed) if local else None)
        if self.watch.frozen >= 5:
            conditions = conditions._replace(unfamiliar=True)
        completed = completed if verdict.count else completed * np.nan
        self.rows.append(
            Row(time, kept, completed, not verdict.count, read > verdict.used, self.levels.extra, conditions)
        )
        return self.filter.accept(verdict.step)

    def sight_from(self, seen: Sighting) -> Step:
        """Take in readings at any positions."""
        decoder, gain = self.decoder, self.decoder.gains[seen.variable]
        rows = seen.probe.combine(decoder.basis.at_corners(seen.variable, seen.probe.points)) * gain
        values = seen.values * gain - rows[-3]
        used, rows = values == values, np.nan_to_num(rows)
        noise = decoder.unseen(rows, seen.variable) + np.nan_to_num(seen.noise * gain) ** 2 + 1e-10

        def judge(trial: Callable[[np.ndarray], Step], sight: Sight) -> Verdict:
            return Verdict.of(trial(used), sight, values, used)

        sight = Sight(rows[:-3].T, noise + self.levels.extra[seen.variable])
        verdict, _ = self._settle(seen.time, sight, noise, seen.variable, values, judge)
        blank = np.full(len(self.system.noise), np.nan)
        completed = blank[decoder.local.channels] if decoder.local else blank[:0]
        self.rows.append(Row(seen.time, blank, completed, True, blank == blank, self.levels.extra, FAMILIAR))
        return self.filter.accept(verdict.step)

    def _settle(
        self,
        time: float,
        sight: Sight,
        noise: np.ndarray,
        group: np.ndarray,
        values: np.ndarray,
        judge: Callable[[Callable[[np.ndarray], Step], Sight], Verdict],
    ) -> tuple[Verdict, Sight]:
        """Judge a row, again whenever it changes the noise levels."""
        self.share, self.time = float(np.fmin((time - self.time) / self.system.step, 1)), time
        for attempt in range(ATTEMPTS):
            verdict = judge(
                partial(self.filter.trial, time, sight, values, drift=self.levels.extra[-1]), sight
            )
            if attempt == ATTEMPTS - 1 or not self.levels.revise(
                verdict, group, not self.filter.static, self.share
            ):
                break
            before, sight = sight, Sight(sight.operator, noise + self.levels.extra[group])
            renewal = self.system.dynamics.noise.diagonal() @ self.system.shares
            rise = (sight.noise - 5 * before.noise).max(initial=0)
            if rise > renewal and not self.levels.extra[-1]:
                self.filter.forget()  # its state took noise for signal, and would not soon shed that
        self.levels.accept(verdict)
        return verdict, sight
