"""The field network: a U-Net that corrects a first guess from its neighbourhood in space and time.

It serves many sensors in flows whose structures move. `networks.field_task` trains it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from fullfield.methods.auto.experts.protocol import Prediction, Track
from fullfield.methods.auto.networks.frailty import Symptoms
from fullfield.methods.auto.networks.guess import Guess
from fullfield.methods.auto.networks.raster import Raster
from fullfield.methods.protocol import Tree
from fullfield.reduced.domain import Memo, Region
from fullfield.sensors import Probe

ROWS_AT_ONCE = 8  # more do not run faster, and each other size would be compiled anew
KEPT_BYTES = 2**29  # of outputs, as the field, its error bars and the sensors each ask for them


@dataclass(frozen=True, eq=False)
class FieldNetwork:
    name: ClassVar[str] = "field"

    guess: Guess
    lags: np.ndarray  # times relative to the estimate, the present first
    step: float  # between training snapshots; 1 for independent ones
    offset: np.ndarray  # (node, variable): the training mean, less what the network's values count from
    scenery: np.ndarray  # (*frame, feature); the first says where the field has values
    weights: Tree

    @property
    def span(self) -> float:
        return float(2 * self.step - self.lags.min()) if len(self.lags) > 1 else 0.0

    def estimate(self, track: Track) -> Prediction:
        outputs = _Outputs(self, track)
        return Prediction(field=outputs.field, variance=outputs.variance)

    def symptoms(self, track: Track) -> Symptoms:
        return Symptoms.of(track, track.domain.placed, self.step, round(-self.lags.min() / self.step))

    def unbridged(self, symptoms: Symptoms) -> np.ndarray:
        return symptoms.lost_now

    def on_raster(self, track: Track, rows: np.ndarray) -> np.ndarray:
        """(2, row, node, variable): the scaled field, and its variance."""
        from fullfield.methods.auto.networks.field_graph import Inputs

        padded = np.resize(rows, 1 if len(rows) == 1 else ROWS_AT_ONCE)
        windows = track.record.at(track.times[padded, None] + self.lags, self.step)
        windows[:, 0] = track.readings[padded]
        windows[:, track.causal & (self.lags > 0)] = np.nan
        windows = windows[..., track.domain.placed] + self.guess.read(self.offset)
        scenery = np.broadcast_to(self.scenery, (len(padded), *self.scenery.shape))
        run = track.domain.kept(self, self._ready)
        framed = np.asarray(run(Inputs(*self.guess.completed(windows), scenery)))
        outputs = np.stack([self.guess.cropped(part[: len(rows)]) for part in framed])
        outputs[0] -= self.offset
        return outputs

    def _ready(self) -> Callable[[Any], np.ndarray]:
        import jax

        from fullfield.methods.auto.networks.field_graph import Graph, estimate

        graph = Graph(self.guess.patch, self.guess.raster.wraps)
        return partial(estimate, graph, *jax.device_put((self.weights, self.guess.operators)))

    def to_points(self, region: Region) -> Any:
        """A sparse (point, node) matrix. The row of a point with only masked nodes around it is empty."""
        probe = self.guess.raster.probe(region.positions)
        inside = self.guess.cropped(self.scenery[None])[0, :, 0]
        return probe.among(inside[probe.points] > 0).matrix(len(inside)).astype(np.float32)

    def to_tree(self) -> Tree:
        guess = self.guess
        return {
            "raster": guess.raster.to_tree(),
            "patch": guess.patch,
            "covariance": guess.covariance,
            "persistence": guess.persistence,
            "nodes": guess.probe.points,
            "shares": guess.probe.shares,
            "variable": guess.variable,
            "noise": guess.noise,
            "lags": self.lags,
            "step": self.step,
            "offset": self.offset,
            "scenery": self.scenery,
            "weights": self.weights,
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        guess = Guess(
            raster=Raster.from_tree(tree["raster"]),
            patch=tuple(tree["patch"]),
            covariance=tree["covariance"],
            persistence=tree["persistence"],
            probe=Probe(tree["nodes"], tree["shares"]),
            variable=tree["variable"],
            noise=tree["noise"],
        )
        keys = "lags", "step", "offset", "scenery", "weights"
        return cls(guess, **{key: tree[key] for key in keys})


@dataclass(frozen=True, eq=False)
class _Outputs(Memo):
    """The network runs on the rows that are asked for, when they are."""

    network: FieldNetwork
    track: Track

    def field(self, rows: np.ndarray, region: Region) -> np.ndarray:
        values = self._at_points(0, rows, region)
        values *= region.units * region.domain.varying[:, None]
        return values

    def variance(self, rows: np.ndarray, region: Region) -> np.ndarray:
        variance = self._at_points(1, rows, region)
        unreached = np.flatnonzero(self._matrix(region).sum(1) == 0)
        variance[:, :, unreached] = np.square(region.patch.spread[:, unreached] / region.units)
        variance *= region.domain.varying[:, None]
        return variance

    def _matrix(self, region: Region) -> Any:
        return region.kept(self.network, partial(self.network.to_points, region))

    def _at_points(self, part: int, rows: np.ndarray, region: Region) -> np.ndarray:
        values = np.empty((len(rows), *region.patch.mean.shape), region.units.dtype)
        for start in range(0, len(rows), ROWS_AT_ONCE):
            some = slice(start, start + ROWS_AT_ONCE)
            by_node = self._on_raster(rows[some])[part].transpose(1, 0, 2)
            by_point = self._matrix(region) @ by_node.reshape(len(by_node), -1)
            values[some] = by_point.T.reshape(values[some].shape)
        return values

    def _on_raster(self, rows: np.ndarray) -> np.ndarray:
        if len(self._kept) * 2 * ROWS_AT_ONCE * self.network.offset.nbytes > KEPT_BYTES:
            self._kept.clear()
        return self.kept(rows.tobytes(), partial(self.network.on_raster, self.track, rows))
