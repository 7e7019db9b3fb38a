"""A fitted network: readings in, fields out, on NumPy alone."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from fullfield.field import Layout
from fullfield.messages import FullfieldError
from fullfield.methods.protocol import Points, StdParts, Tree
from fullfield.methods.svdnet.lattice import Lattice, nearest_channels
from fullfield.methods.svdnet.network import Branch, join, network_inputs
from fullfield.methods.svdnet.screening import CheckedRows, RowCheck
from fullfield.methods.svdnet.spread import Spread
from fullfield.sensors import Channels
from fullfield.sensors.record import Record


@dataclass(frozen=True)
class SvdNet:
    name: ClassVar[str] = "svdnet"

    layout: Layout
    channels: Channels
    lattice: Lattice
    spread: Spread
    low: np.ndarray  # the network sees and gives (value - low) / span, for each variable
    span: np.ndarray
    activation: str
    sigma: str
    left: Branch
    right: Branch
    error: np.ndarray  # (variable, point): the RMS error on the validation snapshots; NaN under the mask
    misfit: np.ndarray  # (channel,): on those, the RMS of output − reading over its variable's channels
    training_loss: np.ndarray  # of each epoch
    validation_loss: np.ndarray
    tuned: str = ""  # the settings that a search chose, as options of the command

    @property
    def usual_range(self) -> tuple[np.ndarray, np.ndarray]:
        return self.spread.mean, self.spread.unit

    def infer(
        self, record: Record, causal: bool = False, trusted: np.ndarray | None = None
    ) -> "SvdNetEstimate":
        """Each time stands alone, so the estimate is causal."""
        if record.roaming:
            raise FullfieldError(
                "Moving sensors need a model of the default method; svdnet reads one lattice."
            )
        trusted = np.zeros(len(self.channels), bool) if trusted is None else trusted
        checked = self._row_check.check(record.values, trusted)
        left, singular, right = self._encode(checked.inputs)
        return SvdNetEstimate(self, left, singular, right, checked)

    def stream(self, trusted: np.ndarray | None = None) -> "SvdNetStream":
        return SvdNetStream(self, trusted)

    def at_sensors(self, readings: np.ndarray) -> np.ndarray:
        """From complete (time, channel) readings, what the channels would read in the network's output."""
        left, singular, right = self._encode(readings)
        (rows, row), (columns, column) = self._sensor_lines
        crossings = join(self.left.decode(left, rows), singular, self.right.decode(right, columns))
        variable = self.channels.variable
        return self.channels.probe.combine(crossings[:, variable[:, None], row, column]) + self.low[variable]

    def _encode(self, readings: np.ndarray) -> list[np.ndarray]:
        """The left hidden layer, S in the data's units, and the right hidden layer."""
        scaled = (self.lattice.fold(readings) - self.low[:, None, None]) / self.span[:, None, None]
        left, singular, right = network_inputs(scaled, self.left.output_bias.shape[1], self.sigma)
        left, right = self.left.encode(left, self.activation), self.right.encode(right, self.activation)
        return [a.astype(self.left.output_bias.dtype) for a in (left, singular * self.span[:, None], right)]

    @cached_property
    def _row_check(self) -> RowCheck:
        return RowCheck(self.at_sensors, self.spread, self.channels.variable, self.misfit)

    @cached_property
    def _sensor_lines(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The output's rows, then its columns, that the probe touches, and which each of its points is on."""
        lines = np.divmod(self.channels.probe.points, self.right.output_bias.shape[-1])
        return [np.unique(line, return_inverse=True) for line in lines]

    @cached_property
    def nearest_channel(self) -> np.ndarray:
        return nearest_channels(self.channels, self.layout)

    @cached_property
    def masked(self) -> bool:
        return bool(np.isnan(self.error).any())

    def to_tree(self) -> Tree:
        return {
            "node": self.lattice.node,
            "source": self.lattice.source,
            "readings": {"mean": self.spread.mean, "unit": self.spread.unit, "root": self.spread.root},
            "low": self.low,
            "span": self.span,
            "activation": self.activation,
            "sigma": self.sigma,
            "left": _branch_tree(self.left),
            "right": _branch_tree(self.right),
            "error": self.error,
            "misfit": self.misfit,
            "training_loss": self.training_loss,
            "validation_loss": self.validation_loss,
            "tuned": self.tuned,
        }

    @classmethod
    def from_tree(cls, tree: Tree, layout: Layout, channels: Channels) -> Self:
        readings = tree["readings"]
        return cls(
            layout=layout,
            channels=channels,
            lattice=Lattice(tree["node"], tree["source"]),
            spread=Spread(readings["mean"], readings["unit"], readings["root"]),
            low=tree["low"],
            span=tree["span"],
            activation=tree["activation"],
            sigma=tree["sigma"],
            left=_branch_from(tree["left"]),
            right=_branch_from(tree["right"]),
            error=tree["error"],
            misfit=tree["misfit"],
            training_loss=tree["training_loss"],
            validation_loss=tree["validation_loss"],
            tuned=tree["tuned"],
        )


def _branch_tree(branch: Branch) -> Tree:
    return {
        "hidden_weights": branch.hidden_weights,
        "hidden_bias": branch.hidden_bias,
        "output_weights": branch.output_weights,
        "output_bias": branch.output_bias,
    }


def _branch_from(tree: Tree) -> Branch:
    return Branch(tree["hidden_weights"], tree["hidden_bias"], tree["output_weights"], tree["output_bias"])


@dataclass(frozen=True)
class SvdNetStream:
    net: SvdNet
    trusted: np.ndarray | None

    def update(self, time: float, values: np.ndarray) -> "SvdNetEstimate":
        return self.net.infer(Record(np.array([time]), values[None]), trusted=self.trusted)


@dataclass(frozen=True)
class SvdNetEstimate:
    net: SvdNet
    left: np.ndarray  # (time, neuron)
    singular: np.ndarray  # (time, variable, mode), in the data's units
    right: np.ndarray
    checked: CheckedRows
    parameters: None = None
    sensor_points: None = None  # the output need not meet the readings

    @property
    def set_aside(self) -> np.ndarray:
        return self.checked.set_aside

    @property
    def unfamiliar(self) -> np.ndarray:
        return self.checked.unfamiliar

    def mean(self, rows: np.ndarray, points: Points) -> np.ndarray:
        net, singular = self.net, self.singular[rows]
        width = net.right.output_bias.shape[-1]
        if isinstance(points, slice):
            start, stop, step = points.indices(net.error.shape[1])
            first, end = start // width, -(-stop // width)
            left = net.left.decode(self.left[rows], slice(first, end))
            band = join(left, singular, net.right.decode(self.right[rows]))
            flat = band.reshape(*band.shape[:2], (end - first) * width)
            values = flat[..., start - first * width : stop - first * width : step]
        else:
            left = net.left.decode(self.left[rows], points // width)
            right = net.right.decode(self.right[rows], points % width)
            values = np.einsum("tvmp,tvm,tvmp->tvp", left, singular, right)
        if net.low.any():
            values += net.low[:, None].astype(values.dtype)
        if net.masked:
            values[:, np.isnan(net.error[:, points])] = np.nan
        return values

    def std(self, rows: np.ndarray, points: Points) -> np.ndarray:
        return self._std(rows, points, self.checked.local_error[rows])

    def _std(self, rows: np.ndarray, points: Points, local: np.ndarray) -> np.ndarray:
        usual = self.net.error[:, points]
        std = usual * self.checked.widening[rows, :, None].astype(usual.dtype)
        for row in np.flatnonzero(local.any(1)):
            std[row] = np.hypot(std[row], local[row, self.net.nearest_channel[:, points]])
        return std

    def std_parts(self, rows: np.ndarray, points: Points) -> StdParts:
        agreed = self._std(rows, points, self.checked.local_error[rows] * ~self.set_aside[rows])
        validated = np.minimum(agreed, self.net.error[:, points])
        excess = np.sqrt(np.square(agreed) - np.square(validated))
        return StdParts(validated, common=excess if (excess > 0).any() else None)

    def disputed_std(self, rows: np.ndarray, points: Points) -> np.ndarray | None:
        """The check keeps no sign, so it counts both ways."""
        if not (aside := self.set_aside[rows]).any():
            return None
        return np.array(
            2 * [(self.checked.local_error[rows] * aside)[:, self.net.nearest_channel[:, points]]]
        )

    def bounds_in_force(self, rows: np.ndarray, variable: int) -> tuple[np.ndarray, np.ndarray]:
        return np.full((len(rows), 1), -np.inf), np.full((len(rows), 1), np.inf)

    def undo_at_sensors(
        self, change: np.ndarray, at_sensors: np.ndarray, rows: np.ndarray, points: Points
    ) -> None:
        """There are no `sensor_points`."""
