"""What the sequence network learns from: stretches of readings, with the coefficients that go with them."""

import jax
import numpy as np

from fullfield.field.clock import STEP_TOLERANCE, nearest
from fullfield.field.passes import Blocks
from fullfield.methods.auto.experts.sequence import SequenceNetwork
from fullfield.methods.auto.networks import sequence_graph
from fullfield.methods.auto.networks.augmenting import Move
from fullfield.methods.auto.networks.hardship import Hardship
from fullfield.methods.auto.networks.moved_modes import MovedModes
from fullfield.methods.auto.networks.raster import Raster
from fullfield.methods.auto.networks.sequence_graph import Inputs, Shard
from fullfield.methods.auto.networks.snapshots import Snapshots
from fullfield.numerics.neural import layers, temporal
from fullfield.numerics.neural.descent import SHARDS, Objective
from fullfield.numerics.neural.layers import Weights
from fullfield.reduced.training import Fold

WORK = 4.0e12  # multiplications in the forward passes of a normal effort: two minutes on two cores
MOST_PASSES = 1000  # over the snapshots, at that effort
SHARD_ROWS, MOST_IN_SHARD = 850, 48  # a shard's work stays in a core's cache, and is soon drawn
MOST_STEPS = 8000  # at that effort: a small step takes longer than its products do
LONGEST_STRETCH = 256  # rows: a few times what one estimate reads
WIDTH, DEPTH = 96, 6
MOST_MODES, LEFT_OUT = 64, 1e-5  # it estimates the modes that hold all but this share of the energy
NODES = 1024  # of the raster on which the modes are moved
MOST_ROWS_PER_SNAPSHOT = 4  # of faster probes; with more, too few rows of a stretch have a snapshot
LEAST_CHANGE = 1e-3  # scaled: a smaller one is not magnified further
CAUSAL = 0.75  # the share of the stretches that are estimated from earlier readings alone
HARDSHIP = Hardship(noisy=0.08, with_losses=0.1, emphasis=0.2)
LATE_START = 0.05  # the share of the stretches whose first rows are lost: a log may start at any time
LONGEST_SLIDE = 1 / 8  # in pitches: the few sensors are far apart, and beyond an edge is only a reflection


class SequenceTask:
    def __init__(self, blocks: Blocks, fold: Fold, effort: int, rng: np.random.Generator) -> None:
        data, in_sequence = fold.data, bool(fold.data.follows.any())
        self.fold, self.rows = fold, np.arange(len(data.times))
        self.step, self.reach, self.length, self.margin = 1.0, (0, 0), 1, 0
        self.run_times = _run_times(data.times, data.runs)
        if in_sequence:
            self.step = data.step / np.clip(round(data.step / fold.record.step), 1, MOST_ROWS_PER_SNAPSHOT)
            self.reach = temporal.history(DEPTH) + 1, max(temporal.LEADS)  # a change needs one more row
            self.length = min(round(np.ptp(self.run_times, axis=1).max() / self.step) + 1, LONGEST_STRETCH)
            self.margin = 1  # an empty first row, which stands for all that came before
        stretch = self.margin + self.length + self.reach[1]
        self.shard_size = max(min(SHARD_ROWS // stretch, MOST_IN_SHARD), 1)

        self.raster = Raster.over(data.layout, NODES)
        self.pitch = self.raster.pitch(data.channels.places)
        snapshots = Snapshots.read(blocks, fold, self.raster)
        at_snapshots = self.step == data.step or not in_sequence
        self.longest_slide = LONGEST_SLIDE * (data.channels.placed.all() and at_snapshots and snapshots.whole)
        outputs = min(int((np.cumsum(fold.shares)[:-1] < 1 - LEFT_OUT).sum()) + 1, MOST_MODES)
        self.modes = MovedModes(snapshots, fold, outputs)
        self.coefficients = np.column_stack([fold.coefficients, np.ones(len(self.rows))]).astype(np.float32)

        self.objective: Objective = sequence_graph.objective
        self.constants = _inverse_change(fold, self.step) * np.float32(in_sequence)
        features, width = 3 * len(data.channels) + len(self.raster.shape), layers.widened(WIDTH, effort)
        self.initial = temporal.initial(rng, features, width, DEPTH, outputs, in_sequence)
        per_row = sum(array.size for array in jax.tree.leaves(self.initial))
        rows = min(WORK / per_row, MOST_PASSES * len(self.rows))
        self.steps = round(effort * min(rows / (SHARDS * self.shard_size * stretch), MOST_STEPS))

    def shard(
        self, examples: np.ndarray, moves: list[Move], seen: np.ndarray, rng: np.random.Generator | None
    ) -> Shard:
        data, offsets = self.fold.data, np.arange(-self.margin, self.length + self.reach[1])
        times = self._starts(examples)[:, None] + self.step * offsets
        rows = nearest(data.times, times)
        readings = np.where(
            (seen[rows] & (offsets >= 0))[..., None], self.fold.record.at(times, self.step), np.nan
        )
        known = seen[rows] & (abs(data.times[rows] - times) < STEP_TOLERANCE * self.step)
        known &= (offsets >= 0) & (offsets < self.length)
        truth = np.empty((*rows.shape, len(self.modes.sizes)), np.float32)
        emphasis = np.ones(len(moves), np.float32)
        for index, move in enumerate(moves):
            to_truth, to_readings = self.modes.moved(move)
            truth[index] = self.coefficients[rows[index]] @ to_truth
            readings[index] += self.coefficients[rows[index]] @ to_readings
            if rng:
                readings[index], emphasis[index] = HARDSHIP(readings[index], rng)
            if rng and rng.random() < LATE_START:
                early = offsets < rng.integers(self.length) // 2
                readings[index, early] = np.nan
                known[index, early] = False
                emphasis[index] = HARDSHIP.emphasis
        truth[~known] = np.nan
        # All the way round an axis that wraps is many times the longest slide elsewhere.
        slides = np.arcsinh(np.array([move.shift for move in moves]) / (LONGEST_SLIDE * self.pitch))
        causal = rng.random(len(moves)) < CAUSAL if rng else np.ones(len(moves), bool)
        return Shard(Inputs(readings.astype(np.float32), slides.astype(np.float32), causal), truth, emphasis)

    def _starts(self, examples: np.ndarray) -> np.ndarray:
        """Of the stretch around each of those rows, within its run."""
        first, last = self.run_times[examples].T
        centred = self.fold.data.times[examples] - self.length // 2 * self.step
        return np.maximum(np.minimum(centred, last - (self.length - 1) * self.step), first)

    def expert(self, weights: Weights, fold: Fold) -> SequenceNetwork:
        """It goes on in the modes of its own fold, which are then mixed into those of this one."""
        sizes = self.modes.sizes
        outputs = np.column_stack(
            [self.coefficients[fold.train, : len(sizes)] * sizes, np.ones(len(fold.train))]
        )
        return SequenceNetwork(
            step=float(self.step),
            reach=self.reach,
            offset=(fold.sensors.mean - self.fold.sensors.mean) * fold.domain.informative,
            change_gain=self.constants,
            axes=len(self.raster.shape),
            mixing=np.linalg.lstsq(outputs, fold.coefficients[fold.train])[0],
            weights=weights,
        )


def _run_times(times: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """(row, 2): when each row's run starts and ends."""
    return np.column_stack(
        [times[np.searchsorted(runs, runs)], times[np.searchsorted(runs, runs, "right") - 1]]
    )


def _inverse_change(fold: Fold, step: float) -> np.ndarray:
    """By channel: one over its RMS change in a step."""
    record = fold.record_during(fold.train)
    squares = np.square(record.values - record.at(record.times - step, step))
    change = np.sqrt(np.nansum(squares, 0) / np.isfinite(squares).sum(0).clip(1))
    return (1 / change.clip(LEAST_CHANGE)).astype(np.float32)
