"""What JAX runs for the field network."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fullfield.methods.auto.networks.guess import Operators
from fullfield.numerics.neural import layers, unet
from fullfield.numerics.neural.descent import compiled
from fullfield.numerics.neural.layers import Weights
from fullfield.numerics.patches import folded, unfolded


class Inputs(NamedTuple):
    readings: np.ndarray  # (example, lag, channel), the present first
    std: np.ndarray  # of those that were filled in
    scenery: np.ndarray  # (example, *frame, feature): what does not change with time


class Shard(NamedTuple):
    inputs: Inputs
    truth: np.ndarray  # (example, *frame, variable)
    shares: np.ndarray  # (example, *frame, 1): the weight of each node
    emphasis: np.ndarray  # (example,)


@dataclass(frozen=True)
class Graph:
    patch: tuple[int, ...]
    wraps: tuple[bool, ...]

    def features(self, operators: Operators, inputs: Inputs) -> tuple[jax.Array, jax.Array]:
        """The first guess, and all that the U-Net sees, by cell."""
        guess = jnp.tensordot(inputs.readings[:, 0], operators.kriging, 1)
        present, others = inputs.readings[:, :1], inputs.readings[:, 1:]
        changes = jnp.where(inputs.std[:, 1:].min(2, keepdims=True) < 1, others - present, 0)
        by_lag = [jnp.tensordot(values, operators.nearest, 1) for values in (inputs.readings, inputs.std)]
        by_lag.append(jnp.tensordot(changes, operators.sparser, 1))
        around = (jnp.moveaxis(values, 1, -2).reshape(*guess.shape[:-1], -1) for values in by_lag)
        closeness = jnp.broadcast_to(operators.closeness, (len(guess), *operators.closeness.shape))
        return guess, jnp.concatenate([guess, *around, closeness, folded(inputs.scenery, self.patch)], -1)

    def outputs(self, weights: Weights, operators: Operators, inputs: Inputs) -> tuple[jax.Array, jax.Array]:
        """The field and the logarithm of its error, by cell."""
        guess, features = self.features(operators, inputs)
        correction, log_error = unet.apply(weights, features, self.wraps)
        return guess + correction, log_error

    def __call__(self, weights: Weights, operators: Operators, shard: Shard) -> tuple[jax.Array, jax.Array]:
        """The objective of training."""
        field, log_error = self.outputs(weights, operators, shard.inputs)
        shares = folded(jnp.broadcast_to(shard.shares, shard.truth.shape), self.patch)
        losses, lengths = layers.loss(
            field - folded(shard.truth, self.patch), log_error, shares, shard.emphasis
        )
        return losses.mean(), lengths.mean()


@partial(compiled, static_argnums=0)
def estimate(graph: Graph, weights: Weights, operators: Operators, inputs: Inputs) -> jax.Array:
    """(2, example, *frame, variable): the field, and its variance."""
    field, log_error = graph.outputs(weights, operators, inputs)
    return jnp.stack([unfolded(values, graph.patch) for values in (field, layers.variance_of(log_error))])
