"""Stochastic descent: Muon for matrices (Jordan et al., 2024), and Adam for biases.

XLA shares such small products badly between cores. So a batch comes in shards and the weights are updated in
parts, each in a thread of its own. Their number is fixed, so the result does not depend on the cores.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps
from typing import Any

import jax
import numpy as np
import optax

from fullfield.numerics.neural.layers import Weights

SHARDS = 2
LEARNING_RATE = 0.025
BIAS_SHARE = 0.3  # of that rate: Adam's steps are larger than Muon's
MOMENTUM = 0.92
WEIGHT_DECAY = 0.05
ITERATIONS = 4  # of Newton and Schulz's, which are a quarter of a step's work

# (weights, constants, shard) → the loss, and the error's length
Objective = Callable[[Weights, Any, Any], tuple[jax.Array, jax.Array]]

_OPTIMISER = optax.contrib.muon(LEARNING_RATE, ns_steps=ITERATIONS, beta=MOMENTUM, weight_decay=WEIGHT_DECAY)


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jax.jit`, waiting for the result. A GPU would by default round the factors of its products."""
    jitted = jax.jit(function, **options)

    @wraps(function)
    def run(*arguments: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            return jax.block_until_ready(jitted(*arguments))

    return run


class Descent:
    def __init__(self, objective: Objective, weights: Weights, constants: Any) -> None:
        self._objective, self._constants = objective, jax.device_put(constants)
        self._arrays, self._structure = jax.tree.flatten(jax.device_put(weights))
        by_size = np.argsort([array.size for array in self._arrays], kind="stable")
        self._parts = [by_size[first::SHARDS].tolist() for first in range(SHARDS)]
        self._moments = [_start([self._arrays[index] for index in part]) for part in self._parts]

    @property
    def weights(self) -> Weights:
        return jax.tree.unflatten(self._structure, map(np.array, self._arrays))

    def train(self, batches: Iterable[list[Any]], rates: Iterable[float]) -> None:
        """A step for each list of shards. A rate is a share of the full learning rate."""
        batches = iter(batches)
        with ThreadPoolExecutor(SHARDS) as threads:
            shards = next(batches)
            for rate in rates:
                weights = jax.tree.unflatten(self._structure, self._arrays)
                running = threads.map(partial(_gradient, self._objective, weights, self._constants), shards)
                shards = next(batches)  # meanwhile
                list(threads.map(partial(self._update, list(running), np.float32(rate)), range(SHARDS)))

    def _update(self, gradients: list[list[jax.Array]], rate: np.float32, part: int) -> None:
        own = self._parts[part]
        arrays, *gradients = ([whole[index] for index in own] for whole in (self._arrays, *gradients))
        arrays, self._moments[part] = _updated(arrays, self._moments[part], gradients, rate)
        for index, array in zip(own, arrays, strict=True):
            self._arrays[index] = array

    def error(self, shards: Iterable[Any]) -> float:
        measure = partial(
            _error, self._objective, jax.tree.unflatten(self._structure, self._arrays), self._constants
        )
        with ThreadPoolExecutor(SHARDS) as threads:
            return float(np.mean(list(threads.map(measure, shards))))


_start = compiled(_OPTIMISER.init)


@partial(compiled, static_argnums=0)
def _gradient(objective: Objective, weights: Weights, constants: Any, shard: Any) -> list[jax.Array]:
    return jax.tree.leaves(jax.grad(objective, has_aux=True)(weights, constants, shard)[0])


@partial(compiled, donate_argnums=(0, 1))
def _updated(arrays: list[jax.Array], moments: Any, gradients: list[list[jax.Array]], rate: jax.Array) -> Any:
    changes, moments = _OPTIMISER.update([sum(own) for own in zip(*gradients, strict=True)], moments, arrays)
    changes = [rate * (change if change.ndim == 2 else BIAS_SHARE * change) for change in changes]
    return optax.apply_updates(arrays, changes), moments


@partial(compiled, static_argnums=0)
def _error(objective: Objective, weights: Weights, constants: Any, shard: Any) -> jax.Array:
    return objective(weights, constants, shard)[1]
