"""A network of dilated convolutions in time (van den Oord et al., 2016). Arrays are (example, row, feature).

Unlike a recurrent network it has a finite memory, so a stream gives what a batch gives.
"""

import jax
import jax.numpy as jnp
import numpy as np

from fullfield.numerics.neural import layers
from fullfield.numerics.neural.layers import Weights, dense, matrix, normalised

TAPS = 6  # rows that the first layer sees
LEADS = (1, 2, 4, 8)  # the later rows whose features a two-sided estimate adds
VALUE_GAIN = 0.1  # the outputs together have unit size


def initial(
    rng: np.random.Generator, inputs: int, width: int, depth: int, outputs: int, in_sequence: bool
) -> Weights:
    """For rows that are not `in_sequence`, every delay is zero."""

    def block(rows: int) -> Weights:
        return layers.initial_gate(rng, width, rows * width, width)

    return {
        "stem": matrix(rng, (TAPS if in_sequence else 1) * inputs, width),
        "stem_bias": layers.vector(width),
        "dilated": [block(2) for _ in range(depth)],
        "later": block(len(LEADS)),
        "last": block(1),
        "head": layers.initial_head(rng, width, outputs),
    }


def history(depth: int) -> int:
    """How many earlier rows reach an output."""
    return TAPS - 1 + 2**depth - 1


def apply(weights: Weights, inputs: jax.Array, causal: np.ndarray) -> tuple[jax.Array, jax.Array]:
    """As `layers.head`, for each row; `causal` has a flag for each example.

    All rows before the first count as copies of it, and all after the last as copies of that.
    """
    count = len(weights["stem"]) // inputs.shape[-1]
    step = int(count > 1)
    taps = jnp.concatenate([delayed(inputs, rows) for rows in range(count)], -1)
    features = dense(taps, weights["stem"]) + weights["stem_bias"]
    for level, block in enumerate(weights["dilated"]):
        own = normalised(features)
        features += layers.gate(block, own, jnp.concatenate([own, delayed(own, step * 2**level)], -1))
    own = normalised(features)
    later = jnp.concatenate([delayed(own, -step * rows) for rows in LEADS], -1)
    features += jnp.where(causal[:, None, None], 0, layers.gate(weights["later"], own, later))
    own = normalised(features)
    return layers.head(weights["head"], features + layers.gate(weights["last"], own, own), VALUE_GAIN)


def delayed(values: jax.Array, rows: int) -> jax.Array:
    count = values.shape[1]
    padded = jnp.pad(values, [(0, 0), (max(rows, 0), max(-rows, 0)), (0, 0)], "edge")
    return padded[:, :count] if rows > 0 else padded[:, -count:]
