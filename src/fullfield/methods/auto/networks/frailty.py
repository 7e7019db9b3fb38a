"""How a network suffers from poor readings.

A network predicts its own error, but it has seen few poor readings. So it is put under stress on held-out
rows: lost readings, noise, and logs that are slower than the snapshots were.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fullfield.methods.auto.experts.protocol import Track
from fullfield.methods.protocol import Tree

SLOWER = 2, 4, 8, 32  # steps between the rows of a log; in between, the effects are interpolated
RECENT_ROWS = 3  # over which losses are counted
ROUGH_READINGS = 48  # for a median within about a fifth
MEDIAN_SQUARE = 6 * 0.455  # of the second differences of white noise of unit variance


class Symptoms(NamedTuple):
    """What is amiss with the readings around each row."""

    lost_now: np.ndarray  # shares of the channels
    lost_lately: np.ndarray
    gap: np.ndarray  # in steps, to the closest other row that the estimate may use
    noise: np.ndarray  # the variance that the filter has found
    # The variance of the white noise that would be as rough in time. A filter that resolves little of a flow
    # overlooks noise that upsets a network.
    roughness: np.ndarray

    @classmethod
    def of(cls, track: Track, channels: np.ndarray, step: float, history: int) -> Self:
        """For a network that reads so many earlier rows, a `step` apart."""
        count = min(-(-ROUGH_READINGS // len(channels)) + 2, history + 1)
        readings = track.record.at(track.times[:, None] - step * np.arange(count), step)[..., channels]
        readings[:, 0] = track.readings[:, channels]
        lost = np.isnan(readings[:, :RECENT_ROWS]).mean(2)
        counted = (lost < 1) | (np.arange(lost.shape[1]) == 0)  # an empty row before this one is a gap
        gap = _gaps(track, channels, step, history) if history else np.ones(len(lost))
        noise = track.noise[:, channels].mean(1)
        return cls(lost[:, 0], lost.mean(1, where=counted), gap, noise, _roughness(readings))


def _gaps(track: Track, channels: np.ndarray, step: float, history: int) -> np.ndarray:
    read = np.r_[-np.inf, track.record.times[np.isfinite(track.record.values[:, channels]).any(1)], np.inf]
    before = (track.times - read[np.searchsorted(read, track.times - step / 2) - 1]) / step
    if track.causal:
        return np.where(before > history + 0.5, 1, before)  # a run starts here, as runs did in training
    return np.minimum(before, (read[np.searchsorted(read, track.times + step / 2)] - track.times) / step)


def _roughness(readings: np.ndarray) -> np.ndarray:
    """Of (row, earlier row, channel) readings."""
    squares = np.sort(np.square(np.diff(readings, 2, 1)).reshape(len(readings), -1))  # NaN goes last
    if not squares.size:
        return np.zeros(len(readings))
    middle = np.isfinite(squares).sum(1) // 2
    return np.nan_to_num(squares[np.arange(len(readings)), middle]) / MEDIAN_SQUARE


class Effects(NamedTuple):
    """What stress adds."""

    risk: np.ndarray  # to the squared error, as a share of the energy
    widening: np.ndarray  # to the variance that the band needs, as a share of that predicted
    misfit: np.ndarray  # to the usual misfit


@dataclass(frozen=True)
class Frailty:
    # What few clean, familiar rows exceed:
    roughness: float
    misfit: float  # the mean squared miss of the network's own field at the sensors, scaled
    worst_misfit: float  # of them all
    slopes: np.ndarray  # (stress, effect), for a unit of each stress

    def noise(self, symptoms: Symptoms) -> np.ndarray:
        return np.maximum(symptoms.noise, symptoms.roughness - self.roughness)

    def stresses(self, symptoms: Symptoms) -> np.ndarray:
        """(row, stress): the share lost, the noise, then how like each of the `SLOWER` logs this one is."""
        knots = np.log([1, *SLOWER])
        slower = [np.interp(np.log(symptoms.gap), knots, own) for own in np.eye(len(knots))[1:]]
        return np.column_stack([symptoms.lost_lately, self.noise(symptoms), *slower])

    def effects(self, symptoms: Symptoms) -> Effects:
        return Effects(*(self.stresses(symptoms) @ self.slopes).T)

    def to_tree(self) -> Tree:
        return {key: getattr(self, key) for key in ("roughness", "misfit", "worst_misfit", "slopes")}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls(tree["roughness"], tree["misfit"], tree["worst_misfit"], tree["slopes"])
