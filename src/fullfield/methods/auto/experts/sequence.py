"""The sequence network: the leading modes' coefficients from the last few dozen readings, and the next few.

It serves few sensors and long records. `networks.sequence_task` trains it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from fullfield.basis import product
from fullfield.methods.auto.experts.protocol import Prediction, Track
from fullfield.methods.auto.networks.frailty import Symptoms
from fullfield.methods.protocol import Tree
from fullfield.reduced.domain import Region
from fullfield.sensors.record import ON_ROW

ROWS_AT_ONCE = 160, 1024  # for a stream's row, and for a record; each other size would be compiled anew
TIMES_AT_ONCE = 4096  # each that is off the step brings its own `reach` of rows


@dataclass(frozen=True, eq=False)
class SequenceNetwork:
    name: ClassVar[str] = "sequence"

    step: float  # between the rows that it reads; 1 for independent cases
    reach: tuple[int, int]  # how many rows before an estimate it reads, and after
    offset: np.ndarray  # by channel: the training mean, less what the network's inputs count from
    change_gain: np.ndarray  # by channel: one over its RMS change in a step
    axes: int  # along which it was told of slides
    mixing: np.ndarray  # (output + 1, mode): from its outputs, and a constant, to the coefficients
    weights: Tree

    @property
    def span(self) -> float:
        return (self.reach[0] + 2) * self.step if self.reach[0] else 0.0

    def estimate(self, track: Track) -> Prediction:
        starts = range(0, len(track.times), TIMES_AT_ONCE)
        parts = [self._at(track.times[start : start + TIMES_AT_ONCE], track) for start in starts]
        values, variances = np.concatenate(parts, 1)
        return Prediction(
            values @ self.mixing[:-1] + self.mixing[-1], variance=partial(self._variance, variances)
        )

    def symptoms(self, track: Track) -> Symptoms:
        return Symptoms.of(track, np.arange(len(self.offset)), self.step, self.reach[0])

    def unbridged(self, symptoms: Symptoms) -> np.ndarray:
        return np.minimum(symptoms.lost_now, symptoms.lost_lately)

    def _at(self, times: np.ndarray, track: Track) -> np.ndarray:
        around, own = _sequence(times, self.step, self.reach)
        readings = track.record.at(around, self.step) + self.offset
        return self._outputs(readings.astype(np.float32), track)[:, own]

    def _outputs(self, readings: np.ndarray, track: Track) -> np.ndarray:
        """(2, row, output), from overlapping pieces of one length."""
        from fullfield.methods.auto.networks.sequence_graph import Inputs

        run, (before, after) = track.domain.kept(self, self._ready), self.reach
        length = ROWS_AT_ONCE[len(readings) + before + after > ROWS_AT_ONCE[0]]
        padded, parts = np.pad(readings, ((before, length), (0, 0)), constant_values=np.nan), []
        for start in range(0, len(readings), length - before - after):
            piece = padded[None, start : start + length]
            outputs = run(Inputs(piece, np.zeros((1, self.axes), np.float32), np.array([track.causal])))
            parts.append(np.asarray(outputs)[:, 0, before : length - after])
        return np.concatenate(parts, 1)

    def _ready(self) -> Callable[[Any], np.ndarray]:
        import jax

        from fullfield.methods.auto.networks import sequence_graph

        return partial(sequence_graph.estimate, *jax.device_put((self.weights, self.change_gain)))

    def _variance(self, of_outputs: np.ndarray, rows: np.ndarray, region: Region) -> np.ndarray:
        terms = np.column_stack([of_outputs[rows], np.ones(len(rows))])
        return product(terms, region.kept(self, partial(self._squares, region)))

    def _squares(self, region: Region) -> np.ndarray:
        """Those of each output's pattern, then the variance that no output has."""
        patch = region.patch.scaled(region.domain.gains)
        squares = np.square(product(self.mixing[:-1], patch.modes))
        spanned = product(np.linalg.qr(self.mixing[:-1].T)[0].T, patch.modes)
        rest = np.square(patch.modes).sum(0) - np.square(spanned).sum(
            0
        )  # the coefficients have unit variance
        return np.concatenate([squares, [rest.clip(0) + np.square(patch.remainder)]])

    def to_tree(self) -> Tree:
        keys = "step", "reach", "offset", "change_gain", "axes", "mixing", "weights"
        return {key: getattr(self, key) for key in keys}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        before, after = tree["reach"]
        keys = "offset", "change_gain", "axes", "mixing", "weights"
        own = {key: tree[key] for key in keys}
        return cls(tree["step"], (before, after), **own)


def _sequence(times: np.ndarray, step: float, reach: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Times among which each of these has all its `reach` around it, a `step` apart; and its place there.

    Times that are whole steps apart share what they can of that.
    """
    steps = (times - times[0]) / step
    phases = np.round(2 * steps / ON_ROW).astype(np.int64) % round(2 / ON_ROW)
    order = np.lexsort((steps, phases))
    width = sum(reach) + 1
    apart = np.round(np.diff(steps[order])).clip(1, width)
    gaps = np.where(np.diff(phases[order]) == 0, apart, width).astype(int)
    places = reach[0] + np.r_[0, np.cumsum(gaps)]
    rows = np.arange(places[-1] + reach[1] + 1)
    owner = np.searchsorted(places + reach[1], rows)
    return times[order][owner] + (rows - places[owner]) * step, places[np.argsort(order)]
