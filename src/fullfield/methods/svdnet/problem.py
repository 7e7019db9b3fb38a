"""The small copy of the network that is trained, and its way back to the dense one.

It lies between principal components of its inputs and the bases of `targets`. Both changes are
linear, so they fold into the dense layers afterwards.
"""

from copy import deepcopy
from dataclasses import dataclass
from typing import Self

import numpy as np

from fullfield.methods.svdnet.network import Branch, weighted_inputs
from fullfield.methods.svdnet.options import Options, Settings
from fullfield.methods.svdnet.targets import Targets, components
from fullfield.methods.svdnet.training import Branches, Descent, Examples

DUMMY_TIMES = 72  # how often a steady field is repeated in an epoch
INPUT_SIZE = 3  # the RMS length of a branch's input vector
FIRST_WEIGHTS = 0.02  # small, or they would memorise the snapshots through the weak components


@dataclass(frozen=True)
class Problem:
    """What all trials with the same `sigma` share."""

    targets: Targets
    sides: list["_Inputs"]
    gain: np.ndarray
    biases: list[np.ndarray]
    examples: Examples
    rows: np.ndarray  # of the examples, in an epoch
    validation: Examples
    rng: np.random.Generator  # each trial draws from a copy, so it equals a fit with its settings given

    @classmethod
    def of(
        cls,
        svd: tuple[np.ndarray, np.ndarray, np.ndarray],
        sigma: str,
        targets: Targets,
        n_train: int,
        dtype: np.dtype,
        rng: np.random.Generator,
    ) -> Self:
        """`svd` is that of the scaled readings. A lone snapshot both trains and validates."""
        rng, steady = deepcopy(rng), len(targets.cores) == 1
        left, singular, right = weighted_inputs(*svd, sigma)
        gain, biases = _start(targets.cores[:n_train], singular[:n_train])
        sides = [_Inputs.of(inputs[:n_train], rng) for inputs in (left, right)]
        arrays = sides[0].reduce(left), singular * gain, sides[1].reduce(right), targets.cores, targets.rest
        examples = Examples(*(a[:n_train].astype(dtype) for a in arrays))
        validation = examples if steady else Examples(*(a[n_train:].astype(dtype) for a in arrays))
        rows = np.zeros(DUMMY_TIMES, int) if steady else np.arange(n_train)
        return cls(
            targets, sides, gain, [bias.astype(dtype) for bias in biases], examples, rows, validation, rng
        )

    def start(self, settings: Settings, options: Options) -> Descent:
        rng = deepcopy(self.rng)
        left, right = (
            _initial(side.axes.shape[1], settings.hidden, bias, rng)
            for side, bias in zip(self.sides, self.biases, strict=True)
        )
        return Descent((left, right), self.examples, self.rows, self.validation, settings, options, rng)

    def dense(self, small: Branches, dtype: np.dtype) -> Branches:
        left = self.sides[0].expand(small[0], self.targets.left, self.gain, dtype)
        right = self.sides[1].expand(small[1], self.targets.right, np.ones_like(self.gain), dtype)
        return left, right


@dataclass(frozen=True)
class _Inputs:
    """A branch's inputs as principal components, so that no weight lies where training cannot reach it."""

    mean: np.ndarray
    axes: np.ndarray  # (input, component)

    @classmethod
    def of(cls, inputs: np.ndarray, rng: np.random.Generator) -> "_Inputs":
        mean = inputs.mean(0)
        root = components(inputs - mean, rng)
        sizes = np.linalg.norm(root, axis=1)
        varies = sizes > 1e-7 * np.linalg.norm(mean)
        factor = np.divide(INPUT_SIZE, sizes * np.linalg.norm(sizes), out=np.zeros_like(sizes), where=varies)
        return cls(mean, root.T * factor)

    def reduce(self, inputs: np.ndarray) -> np.ndarray:
        return (inputs - self.mean) @ self.axes

    def expand(self, small: Branch, basis: np.ndarray, gain: np.ndarray, dtype: np.dtype) -> Branch:
        """The branch on the raw inputs and the full grid, each (variable, mode) multiplied by its gain."""
        weights, basis = self.axes @ small.hidden_weights, basis.astype(dtype)
        outputs = (
            (a * gain[..., None]).astype(dtype) @ basis for a in (small.output_weights, small.output_bias)
        )
        return Branch(weights, small.hidden_bias - self.mean @ weights, *outputs)


def _start(cores: np.ndarray, singular: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """A gain on S that makes the weights of order one, and output biases that give the mean field."""
    size, first = np.sqrt(np.square(cores).sum((2, 3)).mean(0)), singular[..., 0].mean(0)
    gain = np.divide(size, first, out=np.zeros_like(size), where=first > 0)[:, None]
    u, wanted, vt = np.linalg.svd(cores.mean(0), full_matrices=False)
    modes = singular.shape[-1]
    wanted, given = wanted[:, :modes, None], (singular.mean(0) * gain)[..., None]
    product = wanted * given / (given**2 + (1e-3 * wanted) ** 2 + 1e-300)  # wanted / given, within bounds
    length = np.sqrt(product).clip(0.1)  # a mode that is zero on both sides would have no gradient
    return gain, [length * u.swapaxes(1, 2)[:, :modes], product / length * vt[:, :modes]]


def _initial(inputs: int, hidden: int, bias: np.ndarray, rng: np.random.Generator) -> Branch:
    weights = rng.normal(0, FIRST_WEIGHTS, (inputs, hidden)).astype(bias.dtype)
    return Branch(weights, np.zeros(hidden, bias.dtype), np.zeros((hidden, *bias.shape), bias.dtype), bias)
