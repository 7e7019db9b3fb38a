"""A record with its snapshots, and the two ways to match them."""

from dataclasses import dataclass

import numpy as np

from fullfield.basis import centred
from fullfield.numerics import holdout
from fullfield.reduced.clocks.matching import ClockMatch
from fullfield.reduced.clocks.signals import Signals, components
from fullfield.sensors.record import Record

MOST_PLACED, MOST_UNPLACED, MOST_MODES = 16, 64, 20  # that are looked at, for the cost
FEWEST_VALUES = 12  # in a column, for its spread to mean something


@dataclass(frozen=True)
class Recording:
    record: Record
    times: np.ndarray  # of the snapshots
    step: float  # between them
    scores: np.ndarray  # (snapshot, mode)
    expected: np.ndarray  # (snapshot, channel): the scaled field at each sensor or over its region; else NaN

    @property
    def live_channels(self) -> np.ndarray:
        return np.flatnonzero(_varies(self.record.values))

    def match(self, placed: bool) -> ClockMatch | None:
        return self.by_position() if placed else self.by_modes()

    def by_position(self) -> ClockMatch | None:
        """Each channel against the field where it is; those that see the most of the flow."""
        channels = np.intersect1d(self.live_channels, np.flatnonzero(_varies(self.expected)))
        if not len(channels):
            return None
        anomalies = centred(self.expected[:, channels], float)[0]
        liveliest = np.argsort(-anomalies.std(0))[:MOST_PLACED]
        signals = Signals.of(self._of(channels[liveliest]), self.step)
        return ClockMatch(self.times, _unit(anomalies[:, liveliest]), signals, placed=True)

    def by_modes(self) -> ClockMatch | None:
        """The channels together against the leading POD scores."""
        channels = holdout.thinned(self.live_channels, MOST_UNPLACED)
        if not len(channels) or not _varies(self.scores).any():
            return None
        signals = Signals.of(components(self._of(channels)), self.step)
        return ClockMatch(self.times, _unit(self.scores[:, :MOST_MODES]), signals, placed=False)

    def _of(self, channels: np.ndarray) -> Record:
        return Record(self.record.times, self.record.values[:, channels])


def _unit(values: np.ndarray) -> np.ndarray:
    """With one factor for all columns, so that those with little in them count little."""
    return values / np.sqrt(values.var(0).mean())


def _varies(values: np.ndarray) -> np.ndarray:
    """Whether each column has enough values, and not all alike."""
    enough = np.isfinite(values).sum(0) >= FEWEST_VALUES
    return enough & (np.fmax.reduce(values, initial=-np.inf) > np.fmin.reduce(values, initial=np.inf))
