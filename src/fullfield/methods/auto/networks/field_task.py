"""What the field network learns from: a snapshot, moved under the sensors, and what they then read."""

from functools import cache
from math import prod

import jax
import numpy as np

from fullfield.field.clock import STEP_TOLERANCE, nearest
from fullfield.methods.auto.experts.field import FieldNetwork
from fullfield.methods.auto.networks.augmenting import Move, Symmetry
from fullfield.methods.auto.networks.field_graph import Graph, Inputs, Shard
from fullfield.methods.auto.networks.field_settings import SAMPLED_ROWS, FieldSettings
from fullfield.methods.auto.networks.frailty import SLOWER
from fullfield.methods.auto.networks.hardship import Hardship
from fullfield.numerics.neural import layers, unet
from fullfield.numerics.neural.descent import SHARDS, Objective
from fullfield.numerics.neural.layers import Weights
from fullfield.reduced.training import Fold

WORK = 4.0e12  # multiplications in the forward passes of a normal effort: 2.5 minutes on two cores
MOST_PASSES = 60  # over the snapshots, at any effort: with more a short record gains little, or loses
SHARD_CELLS, MOST_IN_SHARD = 1536, 12  # a shard's work stays in a core's cache
WIDTH = 48
CAUSAL, CAUSAL_EMPHASIS = 0.25, 0.5  # the share of the examples with no later readings, and their weight
HARDSHIP = Hardship(noisy=0.1, with_losses=0.15, emphasis=0.25)
SLOW = 0.03  # the share of the examples from a slower log; at the slowest, the present is all there is
# A longer slide than half a pitch shows the sensors nothing new. It takes structures to where they have
# never been, which only suits a flow that has no lasting mean.
SLIDE_WITH_MEAN, SLIDE_WITHOUT = 0.5, 2


class FieldTask:
    def __init__(self, settings: FieldSettings, fold: Fold, effort: int, rng: np.random.Generator) -> None:
        snapshots, guess = settings.snapshots, settings.guess
        self.settings, self.fold, self.raster, self.rows = settings, fold, snapshots.raster, snapshots.rows
        self.pitch = self.raster.pitch(fold.data.channels.places)
        self.longest_slide = SLIDE_WITH_MEAN if settings.centred else SLIDE_WITHOUT
        self.offset, self.scenery = settings.offset, cache(self._scenery)
        self.corners = np.unravel_index(guess.probe.points, self.raster.shape)
        times = fold.data.times[self.rows]
        wanted = times[:, None] + settings.lags
        self.neighbours = nearest(times, wanted)
        self.has_neighbour = abs(times[self.neighbours] - wanted) <= STEP_TOLERANCE * settings.step

        graph = Graph(guess.patch, self.raster.wraps)
        self.objective: Objective = graph
        self.constants = guess.operators
        _, features = jax.eval_shape(graph.features, self.constants, self._at_rest())
        dimensions, cells = len(guess.patch), prod(features.shape[1:-1])
        outputs = len(fold.data.units) * prod(guess.patch)
        self.initial = unet.initial(
            rng, dimensions, features.shape[-1], layers.widened(WIDTH, effort), outputs
        )
        guessing = guess.operators.kriging.size + len(settings.lags) * guess.operators.sparser.size / 3
        per_example = cells * unet.products(self.initial, dimensions) + guessing  # that has no backward pass
        examples = min(effort * WORK / per_example, MOST_PASSES * len(self.rows))
        self.shard_size = int(np.clip(round(SHARD_CELLS / cells), 1, MOST_IN_SHARD))
        self.steps = round(examples / self.shard_size / SHARDS)

    def shard(
        self, examples: np.ndarray, moves: list[Move], seen: np.ndarray, rng: np.random.Generator | None
    ) -> Shard:
        guess, lags = self.settings.guess, self.settings.lags
        windows, truth, maps = map(np.array, zip(*map(self._moved, examples, moves), strict=True))
        windows[~(self.has_neighbour[examples] & seen[self.rows[self.neighbours[examples]]])] = np.nan
        emphasis = np.ones(len(windows), np.float32)
        if rng:
            if guess.noise.any():
                windows += np.sqrt(guess.noise) * rng.standard_normal(windows.shape)
            for index, window in enumerate(windows):
                windows[index], emphasis[index] = HARDSHIP(window, rng)
                if rng.random() < SLOW:
                    windows[index, np.round(lags / self.settings.step) % rng.choice(SLOWER) != 0] = np.nan
                    emphasis[index] = HARDSHIP.emphasis
            causal = rng.random(len(windows)) < CAUSAL
            windows[np.outer(causal, lags > 0)] = np.nan
            emphasis[causal] *= CAUSAL_EMPHASIS
        return Shard(Inputs(*guess.completed(windows), maps[..., 1:]), truth, maps[..., :1], emphasis)

    def _moved(self, example: int, move: Move) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The (lag, channel) readings; and on the frame, the field and the scenery."""
        snapshots, guess, mixing = self.settings.snapshots, self.settings.guess, move.symmetry.mixing
        nodes, within = move.sources(self.raster, guess.frame)
        corners = nodes[self.corners]
        at_corners = snapshots.values[self.neighbours[example, :, None, None], corners] + self.offset[corners]
        window = guess.probe.combine(np.einsum("lckv,vc->lck", at_corners, mixing[:, guess.variable]))
        maps = self.scenery(move.symmetry).take(nodes, 0)
        maps[~within] = 0
        return window, (snapshots.values[example] + self.offset).take(nodes, 0) @ mixing, maps

    def _scenery(self, symmetry: Symmetry) -> np.ndarray:
        """By node: its weight in the loss, whether it has values and, if the mean is taken out, that mean
        and the spread."""
        snapshots, mixing = self.settings.snapshots, symmetry.mixing
        maps = [snapshots.shares / len(mixing), snapshots.inside]
        if self.settings.centred:
            spread = snapshots.some(self.fold.train, SAMPLED_ROWS).std(0)
            maps += [snapshots.mean @ mixing / max(snapshots.mean.std(), 1), (spread - 1) @ abs(mixing)]
        return np.column_stack(maps).astype(np.float32) * snapshots.inside[:, None]

    def _at_rest(self) -> Inputs:
        still = Move(Symmetry.identity(self.raster, len(self.fold.data.units)), (0,) * len(self.raster.shape))
        return self.shard(np.zeros(1, int), [still], np.ones(len(self.fold.data.times), bool), None).inputs

    def expert(self, weights: Weights, fold: Fold) -> FieldNetwork:
        settings = self.settings
        offset = self.offset + settings.snapshots.mean_over(fold.train)
        return FieldNetwork(
            settings.guess, settings.lags, settings.step, offset, self._at_rest().scenery[0], weights
        )
