"""Several records. Each must show the flow with the delay that a reference run has."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fullfield.basis import centred, whitened
from fullfield.numerics import holdout, ridge
from fullfield.reduced.clocks.choosing import WORTH_CORRECTING, Choice, choose, choose_beyond
from fullfield.reduced.clocks.delays import spread_between_runs
from fullfield.reduced.clocks.judging import EXACT, Errors, held_out, judged
from fullfield.reduced.clocks.maps import ClockMap
from fullfield.reduced.clocks.matching import ClockMatch
from fullfield.reduced.clocks.recording import MOST_MODES, Recording
from fullfield.reduced.clocks.signals import MOST_COMPONENTS
from fullfield.sensors.record import Record

SAME_FLOW = 2  # times the squared error in the reference run, which another sample of that flow may have
PENALTY = 1e-3  # of the scores' mean variance, so that modes which the reference run lacks count for nothing


@dataclass(frozen=True)
class Reference:
    """A run whose clock is settled. It tells what the sensors read of any snapshot, as a position would."""

    recording: Recording
    match: ClockMatch
    choice: Choice

    @cached_property
    def delay(self) -> float:
        """From a snapshot to the readings that are most like it, after the correction."""
        middle = self.recording.times.mean()
        return self.choice.best.about(middle).offset - self.choice.chosen.about(middle).offset

    @property
    def clear_delay(self) -> float:
        """The delay, if the sensors have positions and match clearly better with it; else 0."""
        if not self.match.placed:
            return 0.0
        delayed, chosen = (judged(self.match, own) for own in (self.choice.best, self.choice.chosen))
        return self.delay if delayed.beats(chosen, WORTH_CORRECTING) else 0.0

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The scores, and the readings a delay later."""
        read = self.recording.record.at(self._delayed(self.choice.chosen).to_logger(self.recording.times))
        covered = np.isfinite(read).any(1)
        return self.recording.scores[covered, :MOST_MODES], whitened(centred(read[covered], float)[0])

    def _delayed(self, clocks: ClockMap) -> ClockMap:
        return replace(clocks, offset=clocks.offset + self.delay)

    def match_of(self, other: Recording) -> ClockMatch | None:
        """Another run against what its sensors should read, a delay later."""
        delayed = replace(other, times=other.times + self.delay)
        if self.match.placed:
            return delayed.by_position()
        scores, read = self._pairs
        if not len(scores):
            return None
        penalty = PENALTY * scores.var(0).mean(keepdims=True)
        expected = next(ridge.path(scores, read, other.scores[:, :MOST_MODES], penalty))
        return replace(delayed, expected=expected).by_position()

    def map_of(self, other: Recording, match: ClockMatch) -> ClockMap:
        """From its `match_of`, or less. In another flow, such as at another speed, the delay may differ."""
        tolerance = (
            spread_between_runs(match, self.delay) if self.match.placed else match.signals.coherence_time
        )
        choice = choose_beyond(match, tolerance)
        clocks = choice.chosen if choice else ClockMap()
        if clocks.is_identity or self.match.placed or self._transfers(other, clocks):
            return clocks
        own = other.by_modes()
        alone = own and choose(own)
        if not alone:
            return clocks if self.choice.chosen.offset else ClockMap()
        return clocks if alone.chosen.offset else alone.chosen

    def _transfers(self, other: Recording, clocks: ClockMap) -> bool:
        """Whether the regression of the reference serves the other run too, but only once it is corrected."""
        window, match = self.match.window, self._alike(other)
        train, test = held_out(self._alike(self.recording), self._delayed(self.choice.chosen), window)
        corrected, unchanged = (
            Errors.of(train, held_out(match, self._delayed(own), window)[1]) for own in (clocks, ClockMap())
        )
        usual = Errors.of(train, test).left + EXACT
        return corrected.left < SAME_FLOW * usual and corrected.beats(unchanged, WORTH_CORRECTING)

    def _alike(self, other: Recording) -> ClockMatch:
        """With the channels and the scales of the reference."""
        channels = holdout.thinned(self.recording.live_channels, MOST_COMPONENTS)
        own = self.recording.record.values[:, channels]
        values = (other.record.values[:, channels] - np.nanmean(own, 0)) / np.nanstd(own, 0)
        signals = replace(self.match.signals, record=Record(other.record.times, values))
        scale = np.sqrt(self.recording.scores[:, :MOST_MODES].var(0).mean())
        return ClockMatch(other.times, other.scores[:, :MOST_MODES] / scale, signals, placed=False)
