"""What the sequence network learns from: stretches of readings, with the coefficients that go with them.

A moved field is a linear map of the coefficients, and so is the change in its readings. So only the modes
are moved.
"""

from functools import lru_cache
from typing import Any

import jax
import numpy as np

from fullfield.field import Field
from fullfield.field.clock import STEP_TOLERANCE, nearest
from fullfield.methods.auto.experts.sequence import SequenceNetwork
from fullfield.methods.auto.networks import sequence_graph
from fullfield.methods.auto.networks.augmenting import Move
from fullfield.methods.auto.networks.hardship import Hardship
from fullfield.methods.auto.networks.raster import Raster
from fullfield.methods.auto.networks.sequence_graph import Inputs, Shard
from fullfield.methods.auto.networks.snapshots import Snapshots
from fullfield.numerics.neural import layers, temporal
from fullfield.numerics.neural.descent import SHARDS
from fullfield.reduced.training import Fold

WORK = 4.0e12  # multiplications in the forward passes of a normal effort
MOST_PASSES = 400  # over the snapshots, at that effort
SHARD_ROWS, LONGEST_STRETCH = 850, 256
WIDTH, DEPTH = 96, 6
MOST_MODES, LEFT_OUT = 64, 1e-5  # it estimates the modes that hold all but this share of the energy
NODES = 1024  # of the raster on which the modes are moved
KEPT_MOVES = 512
MOST_ROWS_PER_SNAPSHOT = 4  # of faster probes; with more, too few rows of a stretch have a snapshot
LEAST_CHANGE = 1e-3  # scaled
CAUSAL = 0.75  # the share of the stretches that are estimated from earlier readings alone
HARDSHIP = Hardship(noisy=0.05, with_losses=0.1, emphasis=0.2)
LATE_START = 0.05  # the share of the stretches whose first rows are lost: a log may start at any time
LONGEST_SLIDE = 1 / 8  # in pitches: the few sensors are far apart, and beyond an edge is only a reflection


class SequenceTask:
    def __init__(self, field: Field, fold: Fold, effort: int, rng: np.random.Generator) -> None:
        data = fold.data
        self.fold, self.rows = fold, np.arange(len(data.times))
        in_sequence = data.follows.any()
        between = (
            np.clip(round(data.step / fold.record.step), 1, MOST_ROWS_PER_SNAPSHOT) if in_sequence else 1
        )
        self.step = data.step / between if in_sequence else 1.0
        depth = DEPTH if in_sequence else 0
        self.reach = (temporal.history(depth) + 1, max(temporal.LEADS)) if in_sequence else (0, 0)
        firsts = np.searchsorted(data.runs, data.runs)
        lasts = np.searchsorted(data.runs, data.runs, "right") - 1
        self.run_times = np.column_stack([data.times[firsts], data.times[lasts]])
        self.length = min(round(np.ptp(self.run_times, axis=1).max() / self.step) + 1, LONGEST_STRETCH)
        self.shard_size = max(SHARD_ROWS // (self.length + 1 + self.reach[1]), 1)

        self.modes = min(
            int(np.searchsorted(np.cumsum(fold.shares), 1 - LEFT_OUT)) + 1, len(fold.shares), MOST_MODES
        )
        self.coefficients = np.column_stack([fold.coefficients, np.ones(len(self.rows))]).astype(np.float32)
        self.raster = Raster.over(data.layout, NODES)
        self.pitch = self.raster.pitch(data.channels.places)
        movable = data.channels.placed.all() and between == 1
        self.longest_slide = LONGEST_SLIDE * movable
        self.patterns = _Patterns(Snapshots.read(field, fold, self.raster), fold, self.modes)

        readings = fold.record_during(fold.train)
        changes = np.ma.masked_invalid(readings.values - readings.at(readings.times - self.step, self.step))
        change = np.sqrt(np.square(changes).mean(0).filled(1))
        self.objective, self.constants = (
            sequence_graph.objective,
            change.clip(LEAST_CHANGE).astype(np.float32),
        )
        features = 3 * len(data.channels) + len(self.raster.shape)
        width = layers.widened(WIDTH, effort)
        self.initial = temporal.initial(rng, features, width, depth, self.modes)
        per_row = sum(array.size for array in jax.tree.leaves(self.initial))
        self.steps = round(effort * min(WORK / per_row, MOST_PASSES * len(self.rows)) / SHARD_ROWS / SHARDS)

    def shard(
        self, examples: np.ndarray, moves: list[Move], seen: np.ndarray, rng: np.random.Generator | None
    ) -> Shard:
        data = self.fold.data
        times = self._starts(examples)[:, None] + self.step * np.arange(-1, self.length + self.reach[1])
        rows = nearest(data.times, times)
        readings = np.where(seen[rows, None], self.fold.record.at(times, self.step), np.nan)
        known = seen[rows] & (abs(data.times[rows] - times) < STEP_TOLERANCE * self.step)
        readings[:, 0], known[:, 0], known[:, self.length + 1 :] = np.nan, False, False
        truth = np.empty((*rows.shape, self.modes), np.float32)
        emphasis = np.ones(len(moves), np.float32)
        for index, move in enumerate(moves):
            to_truth, to_readings = self.patterns.moved(move)
            coefficients = self.coefficients[rows[index]]
            truth[index] = coefficients @ to_truth
            readings[index] += coefficients @ to_readings
            if rng:
                readings[index], emphasis[index] = HARDSHIP(readings[index], rng)
                if rng.random() < LATE_START:
                    start = rng.integers(self.length) // 2
                    readings[index, :start], known[index, :start] = np.nan, False
                    emphasis[index] = HARDSHIP.emphasis
        truth[~known] = np.nan
        slides = np.array([move.shift for move in moves]) / (LONGEST_SLIDE * self.pitch)
        slides = np.arcsinh(slides)  # all the way round an axis that wraps is many times as far
        causal = rng.random(len(moves)) < CAUSAL if rng else np.ones(len(moves), bool)
        return Shard(Inputs(readings.astype(np.float32), slides.astype(np.float32), causal), truth, emphasis)

    def _starts(self, examples: np.ndarray) -> np.ndarray:
        """Of the stretch around each of those rows, within its run."""
        first, last = self.run_times[examples].T
        centred = self.fold.data.times[examples] - self.length // 2 * self.step
        return np.maximum(np.minimum(centred, last - (self.length - 1) * self.step), first)

    def expert(self, weights: Any, fold: Fold) -> SequenceNetwork:
        outputs = self.coefficients[fold.train][:, [*range(self.modes), -1]] * np.r_[self.patterns.sizes, 1]
        mixing = np.linalg.lstsq(outputs, fold.coefficients[fold.train])[0]
        offset = (fold.sensors.mean - self.fold.sensors.mean) * fold.domain.informative
        return SequenceNetwork(
            self.step, self.reach, offset, self.constants, len(self.raster.shape), mixing, weights
        )


class _Patterns:
    """The modes, and then the mean, on the raster."""

    def __init__(self, snapshots: Snapshots, fold: Fold, outputs: int) -> None:
        trained = snapshots.among(fold.train)
        coefficients, values = fold.coefficients[snapshots.rows[trained]], snapshots.values[trained]
        modes = np.linalg.solve(
            coefficients.T @ coefficients,
            np.tensordot(coefficients.T, values, 1).reshape(len(fold.shares), -1),
        )
        self.patterns = np.concatenate(
            [modes.reshape(-1, *snapshots.mean.shape), snapshots.mean[None]], dtype="f4"
        )
        self.sizes = np.sqrt(fold.shares[:outputs])
        root = np.sqrt(snapshots.shares)[:, None]
        leading = (self.patterns[:outputs] * root).reshape(outputs, -1) / self.sizes[:, None]
        self.projection = (
            np.linalg.pinv(leading, 1e-3).reshape(*snapshots.mean.shape, -1) * root[..., None]
        ).astype("f4")
        self.raster, self.channels = snapshots.raster, fold.data.channels
        self.probe = self.raster.probe(self.channels.positions)
        self.moved = lru_cache(KEPT_MOVES)(self._moved)

    def _moved(self, move: Move) -> tuple[np.ndarray, np.ndarray]:
        """From the coefficients and a one to the moved field's outputs, and to the change in its readings."""
        nodes, _ = move.sources(self.raster, self.raster.shape)
        change = self.patterns[:, nodes.ravel()] @ move.symmetry.mixing - self.patterns
        unmoved = np.eye(len(change), len(self.sizes)) * self.sizes
        at_channels = self.probe.combine(change[:, self.probe.points, self.channels.variable[:, None]])
        return (unmoved + np.tensordot(change, self.projection)).astype("f4"), np.nan_to_num(at_channels)
