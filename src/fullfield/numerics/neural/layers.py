"""The block that both networks are made of, and their loss."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

Weights = dict[str, Any]

EXPANSION = 2  # of the width, inside a block
WIDENING = 0.15  # the power of the effort by which a width grows; the rest of it goes into more steps
VECTOR = 16  # floats in the widest registers
LEAST_SQUARE = 0.1  # in a normalisation, so that small activations stay small
SOFTENING = 1e-5  # of a squared length, so that the loss has a gradient at zero error
FIRST_LOG_ERROR = -1.5  # a fifth of the fluctuations
ERROR_BAR_WEIGHT = 0.01  # in the loss: enough to shape features, too little to cost accuracy


def widened(width: int, effort: int) -> int:
    return VECTOR * round(width * effort**WIDENING / VECTOR)


def matrix(rng: np.random.Generator, inputs: int, outputs: int, gain: float = 1) -> np.ndarray:
    return (gain / np.sqrt(inputs) * rng.normal(size=(inputs, outputs))).astype(np.float32)


def vector(size: int, value: float = 0) -> np.ndarray:
    return np.full(size, value, np.float32)


def dense(values: jax.Array, weights: jax.Array) -> jax.Array:
    """Along the last axis, as one product of two matrices, which XLA runs fastest."""
    return (values.reshape(-1, values.shape[-1]) @ weights).reshape(*values.shape[:-1], -1)


def normalised(values: jax.Array) -> jax.Array:
    return values * jax.lax.rsqrt(jnp.square(values).mean(-1, keepdims=True) + LEAST_SQUARE)


def initial_gate(rng: np.random.Generator, width: int, context: int, inner: int) -> Weights:
    """It starts as zero."""
    return {
        "context": matrix(rng, context, inner),
        "context_bias": vector(inner),
        "own": matrix(rng, width, inner),
        "own_bias": vector(inner, 1),
        "out": matrix(rng, inner, width, gain=0),
    }


def gate(weights: Weights, own: jax.Array, context: jax.Array) -> jax.Array:
    """A gated linear unit (Shazeer, 2020). Its product of a site with its surroundings suits advection."""
    opening = jax.nn.silu(dense(context, weights["context"]) + weights["context_bias"])
    return dense(opening * (dense(own, weights["own"]) + weights["own_bias"]), weights["out"])


def initial_head(rng: np.random.Generator, width: int, outputs: int) -> Weights:
    return {
        "value": matrix(rng, width, outputs, gain=0),
        "error": matrix(rng, width, outputs, gain=0),
        "error_bias": vector(outputs, FIRST_LOG_ERROR),
    }


def head(weights: Weights, features: jax.Array, gain: float) -> tuple[jax.Array, jax.Array]:
    """The values, and the logarithm of the mean absolute error to expect of each."""
    log_error = dense(normalised(features), weights["error"]) + weights["error_bias"]
    return gain * dense(features, weights["value"]), log_error


def loss(
    misses: jax.Array, log_error: jax.Array, shares: jax.Array, emphasis: ArrayLike
) -> tuple[jax.Array, jax.Array]:
    """What to minimise, and the error's length, for each example along the first axis.

    Rare large misses sway a length less than its square. The error bars follow Laplace's likelihood, which
    has no say in the values. `shares` weigh the entries of an example, and `emphasis` its length. Examples
    with less of that are the rare hard ones, which count for more in the error bars.
    """
    entries = tuple(range(1, misses.ndim))
    lengths = jnp.sqrt((shares * jnp.square(misses)).sum(entries) + SOFTENING)
    sizes = jnp.sqrt(jnp.square(jax.lax.stop_gradient(misses)) + SOFTENING**2)
    surprise = (shares * (sizes * jnp.exp(-log_error) + log_error)).sum(entries)
    return emphasis * lengths + ERROR_BAR_WEIGHT * surprise / jnp.sqrt(emphasis), lengths


def variance_of(log_error: jax.Array) -> jax.Array:
    """Of a Gaussian with that mean absolute error."""
    return jnp.pi / 2 * jnp.exp(2 * log_error)
