"""A fitted network: readings in, fields out, on NumPy alone."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from fullfield.messages import FullfieldError
from fullfield.methods.protocol import Points, Tree
from fullfield.methods.svdnet.lattice import Lattice
from fullfield.methods.svdnet.network import Branch, join, network_inputs
from fullfield.numerics import gaussian
from fullfield.sensors.record import Record

UNEXPLAINED = 1e-3  # the share of a reading's variance that the other readings are not trusted to explain


@dataclass(frozen=True)
class Spread:
    """How the training readings vary together, from which missing ones are filled in."""

    mean: np.ndarray
    unit: np.ndarray
    root: np.ndarray  # (component, channel), with orthogonal rows: rootᵀ root is the covariance in `unit`s

    def complete(self, readings: np.ndarray) -> np.ndarray:
        missing = np.isnan(readings)
        if not missing.any():
            return readings
        guess = gaussian.complete(self._precision, (readings - self.mean) / self.unit)
        return np.where(missing, self.mean + self.unit * guess, readings)

    @cached_property
    def _precision(self) -> np.ndarray:
        variances = np.square(self.root).sum(1) + UNEXPLAINED
        precision = (self.root.T / (-UNEXPLAINED * variances)) @ self.root  # by Woodbury's identity
        precision[np.diag_indices_from(precision)] += 1 / UNEXPLAINED
        return precision


@dataclass(frozen=True)
class SvdNet:
    name: ClassVar[str] = "svdnet"

    lattice: Lattice
    spread: Spread
    low: np.ndarray  # the network sees and gives (value - low) / span, for each variable
    span: np.ndarray
    activation: str
    sigma: str
    left: Branch
    right: Branch
    error: np.ndarray  # (variable, point): the RMS error on the validation snapshots; NaN under the mask
    training_loss: np.ndarray  # of each epoch
    validation_loss: np.ndarray

    @property
    def usual_range(self) -> tuple[np.ndarray, np.ndarray]:
        return self.spread.mean, self.spread.unit

    def infer(
        self, record: Record, causal: bool = False, trusted: np.ndarray | None = None
    ) -> "SvdNetEstimate":
        """Each time stands alone, so the estimate is causal; no reading is ever set aside."""
        if record.roaming:
            raise FullfieldError(
                "Moving sensors need a model of the default method; svdnet reads one lattice."
            )
        matrices = self.lattice.fold(self.spread.complete(record.values))
        scaled = (matrices - self.low[:, None, None]) / self.span[:, None, None]
        left, singular, right = network_inputs(scaled, self.left.output_bias.shape[1], self.sigma)
        left, right = self.left.encode(left, self.activation), self.right.encode(right, self.activation)
        dtype = self.left.output_bias.dtype
        return SvdNetEstimate(self, *(a.astype(dtype) for a in (left, singular * self.span[:, None], right)))

    def stream(self, trusted: np.ndarray | None = None) -> "SvdNet":
        return self

    def update(self, time: float, values: np.ndarray) -> "SvdNetEstimate":
        return self.infer(Record(np.array([time]), values[None]))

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
            "training_loss": self.training_loss,
            "validation_loss": self.validation_loss,
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        readings = tree["readings"]
        return cls(
            lattice=Lattice(tree["node"], tree["source"]),
            spread=Spread(readings["mean"], readings["unit"], readings["root"]),
            low=tree["low"],
            span=tree["span"],
            activation=tree["activation"],
            sigma=tree["sigma"],
            left=_branch_from(tree["left"]),
            right=_branch_from(tree["right"]),
            error=tree["error"],
            training_loss=tree["training_loss"],
            validation_loss=tree["validation_loss"],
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
class SvdNetEstimate:
    net: SvdNet
    left: np.ndarray  # (time, neuron)
    singular: np.ndarray  # (time, variable, mode), in the data's units
    right: np.ndarray
    parameters: None = None

    @property
    def set_aside(self) -> np.ndarray:
        return np.zeros((len(self.left), len(self.net.lattice.node)), bool)

    @property
    def unfamiliar(self) -> np.ndarray:
        return np.zeros(len(self.left), bool)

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
        return np.repeat(self.net.error[None, :, points], len(self.left[rows]), axis=0)
