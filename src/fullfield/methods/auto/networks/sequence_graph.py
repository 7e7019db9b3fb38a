"""What JAX runs for the sequence network."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fullfield.numerics.neural import layers, temporal
from fullfield.numerics.neural.descent import compiled
from fullfield.numerics.neural.layers import Weights


class Inputs(NamedTuple):
    readings: np.ndarray  # (example, row, channel); NaN where missing
    slide: np.ndarray  # (example, axis): how far the field was slid, which is zero in service
    causal: np.ndarray  # (example,)


class Shard(NamedTuple):
    inputs: Inputs
    truth: np.ndarray  # (example, row, mode); NaN where there is no snapshot
    emphasis: np.ndarray  # (example,)


def features(change_gain: jax.Array, inputs: Inputs) -> jax.Array:
    """Each reading, its change since the row before, and whether it is missing."""
    differences = (inputs.readings - temporal.delayed(jnp.asarray(inputs.readings), 1)) * change_gain
    slide = jnp.broadcast_to(inputs.slide[:, None], (*differences.shape[:2], inputs.slide.shape[-1]))
    parts = jnp.nan_to_num(inputs.readings), jnp.nan_to_num(differences), jnp.isnan(inputs.readings), slide
    return jnp.concatenate(parts, -1)


def objective(weights: Weights, change_gain: jax.Array, shard: Shard) -> tuple[jax.Array, jax.Array]:
    values, log_error = temporal.apply(weights, features(change_gain, shard.inputs), shard.inputs.causal)
    modes, known = values.shape[-1], ~jnp.isnan(shard.truth[..., 0]).ravel()
    misses = (values - jnp.nan_to_num(shard.truth)).reshape(-1, modes)
    # Each mode has an equal say in the error bars, so the length is taken back to a sum.
    size = np.sqrt(modes)
    losses, lengths = layers.loss(
        size * misses,
        log_error.reshape(-1, modes),
        jnp.float32(1 / modes),
        shard.emphasis.repeat(values.shape[1]),
    )
    count = known.sum().clip(1)
    return losses @ known / count, lengths @ known / count


@compiled
def estimate(weights: Weights, change_gain: jax.Array, inputs: Inputs) -> jax.Array:
    """(2, example, row, mode): the values, and their variances."""
    values, log_error = temporal.apply(weights, features(change_gain, inputs), inputs.causal)
    return jnp.stack([values, layers.variance_of(log_error) / values.shape[-1]])
