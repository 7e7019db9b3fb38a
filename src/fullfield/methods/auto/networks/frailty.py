"""How a network suffers from poor readings, and what the blend does about it.

A network predicts its own error, but it has seen few poor readings. So it is put under three stresses on
held-out rows: lost readings, a skipped row before this one, and noise. What each adds to its error is its
risk, and its band is widened by what it then lacks.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from fullfield.methods.auto.experts.protocol import OnRegion, Prediction, Track
from fullfield.methods.auto.networks.hardship import MOST_LOST
from fullfield.methods.protocol import Tree
from fullfield.reduced.domain import Region

STRESSES = LOST, SKIPPED, NOISE = range(3)
RECENT_ROWS = 3  # over which losses are counted
ROUGH_READINGS = 48  # for a median within about a fifth
MEDIAN_SQUARE = 6 * 0.455  # of the second differences of white noise of unit variance


class Symptoms(NamedTuple):
    """What is amiss with the readings around each row."""

    lost_now: np.ndarray  # shares of the channels
    lost_lately: np.ndarray
    skipped: np.ndarray  # whether there is no row just before
    noise: np.ndarray  # the variance that the filter has found
    # The variance of the white noise that would be as rough in time. A filter that resolves little of a flow
    # overlooks noise that upsets a network.
    roughness: np.ndarray

    @classmethod
    def of(cls, track: Track, channels: np.ndarray, step: float, history: int) -> Self:
        """For a network that reads so many earlier rows, a `step` apart."""
        count = min(-(-ROUGH_READINGS // len(channels)) + 2, history + 1)
        times = track.times[:, None] - step * np.arange(count)
        readings = track.record.at(times, step)[..., channels]
        readings[:, 0] = track.readings[:, channels]
        lost = np.isnan(readings[:, :RECENT_ROWS]).mean(2)
        # Nothing is amiss before the first row of a record, or of a run after a long gap.
        first = np.searchsorted(track.record.times, track.times - (history + 0.5) * step)
        begun = times[:, :RECENT_ROWS] > track.record.times[first, None] - step / 2
        skipped = (begun & (lost == 1))[:, 1:2].any(1)
        squares = np.sort(np.square(np.diff(readings, 2, 1)).reshape(len(times), -1))  # NaN goes last
        middle = np.isfinite(squares).sum(1) // 2
        median = np.nan_to_num(squares[np.arange(len(times)), middle]) if squares.size else 0 * middle
        noise = track.noise[:, channels].mean(1)
        return cls(lost[:, 0], lost.mean(1, where=begun), skipped, noise, median / MEDIAN_SQUARE)


@dataclass(frozen=True)
class Frailty:
    tolerance: float = 0  # the share of the energy that the filter missed
    roughness: float = np.inf  # that few clean rows exceed
    risks: np.ndarray = field(default_factory=partial(np.zeros, len(STRESSES)))  # for a unit of each stress
    widenings: np.ndarray = field(
        default_factory=partial(np.zeros, len(STRESSES))
    )  # of the variance, likewise

    def stresses(self, symptoms: Symptoms) -> np.ndarray:
        """(row, stress)"""
        noise = np.maximum(symptoms.noise, symptoms.roughness - self.roughness)
        return np.column_stack([symptoms.lost_lately * ~symptoms.skipped, symptoms.skipped, noise])

    def allowed_for(
        self, found: Prediction, track: Track, symptoms: Symptoms, lost: np.ndarray
    ) -> Prediction:
        """`lost` is the share of readings that it cannot bridge. Past its training, it loses its weight."""
        stress = self.stresses(symptoms)
        assert found.variance
        with np.errstate(divide="ignore"):
            beyond = (lost - MOST_LOST).clip(0) / (1 - lost)
        variance = partial(_widened, found.variance, stress[:, NOISE], 1 + stress @ self.widenings)
        risk = stress @ self.risks + beyond + track.novelty
        return replace(found, variance=variance, risk=risk, tolerance=self.tolerance)

    def to_tree(self) -> Tree:
        return {
            "tolerance": self.tolerance,
            "roughness": self.roughness,
            "risks": self.risks,
            "widenings": self.widenings,
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls(tree["tolerance"], tree["roughness"], tree["risks"], tree["widenings"])


def _widened(
    variance: OnRegion, noise: np.ndarray, factors: np.ndarray, rows: np.ndarray, region: Region
) -> np.ndarray:
    """The field follows the readings, so it has their noise even where it is otherwise exact."""
    values = variance(rows, region)
    values += noise[rows, None, None].astype(values.dtype)
    values *= factors[rows, None, None].astype(values.dtype)
    return values
