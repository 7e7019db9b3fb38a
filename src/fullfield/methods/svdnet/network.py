"""The forward pass, in array operators that NumPy and JAX both have."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Array = Any  # of NumPy or JAX

ACTIVATIONS: dict[str, Callable[[Any, Array], Array]] = {
    "relu": lambda xp, x: xp.where(x > 0, x, 0),
    "elu": lambda xp, x: xp.where(x > 0, x, xp.expm1(xp.minimum(x, 0))),
    "tanh": lambda xp, x: xp.tanh(x),
    "sigmoid": lambda xp, x: (1 + xp.tanh(x / 2)) / 2,
    "linear": lambda xp, x: x,
}
ROUNDING = 1e-7  # a singular value below this share of the first is zero in single precision


@dataclass(frozen=True)
class Branch:
    """Two dense layers that enlarge the singular vectors of one side."""

    hidden_weights: np.ndarray  # (input, neuron)
    hidden_bias: np.ndarray
    output_weights: np.ndarray  # (neuron, variable, mode, position)
    output_bias: np.ndarray  # (variable, mode, position)

    def encode(self, inputs: Array, activation: str) -> Array:
        summed = inputs @ self.hidden_weights + self.hidden_bias
        return ACTIVATIONS[activation](summed.__array_namespace__(), summed)

    def decode(self, hidden: Array, positions: slice | np.ndarray = slice(None)) -> Array:
        """The enlarged vectors, shaped (time, variable, mode, position)."""
        weights, bias = self.output_weights[..., positions], self.output_bias[..., positions]
        return (hidden @ weights.reshape(len(weights), -1)).reshape(len(hidden), *bias.shape) + bias


def join(left: Array, singular: Array, right: Array) -> Array:
    """U S Vᵀ for each time and variable."""
    return (left * singular[..., None]).swapaxes(-1, -2) @ right


def decompose(matrices: np.ndarray, modes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Uᵀ, S and Vᵀ of each matrix, free of the choices that differ between LAPACK builds.

    Each left vector points along a fixed direction that no symmetry of a flow is orthogonal to.
    The vectors of vanishing singular values, which are arbitrary, are zero.
    """
    u, s, vt = np.linalg.svd(matrices, full_matrices=False)
    ut, s, vt = u.swapaxes(-1, -2)[..., :modes, :], s[..., :modes], vt[..., :modes, :]
    kept = s > ROUNDING * s[..., :1]
    direction = np.exp(np.linspace(0, 1, ut.shape[-1]))
    signs = (np.where(ut @ direction < 0, -1, 1) * kept)[..., None]
    return ut * signs, s * kept, vt * signs


def network_inputs(matrices: np.ndarray, modes: int, sigma: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From (time, variable, row, column) readings: each branch's flat input and, between them, S."""
    return weighted_inputs(*decompose(matrices, modes), sigma)


def weighted_inputs(
    left: np.ndarray, singular: np.ndarray, right: np.ndarray, sigma: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `network_inputs`, from the result of `decompose`."""
    if sigma == "inputs":
        root = np.sqrt(singular)[..., None]
        left, singular, right = left * root, np.ones_like(singular), right * root
    return left.reshape(len(left), -1), singular, right.reshape(len(right), -1)
