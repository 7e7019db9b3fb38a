"""A small dense neural network. Only training needs JAX."""

from typing import Any

import numpy as np

WIDTH, DEPTH, BATCH = 96, 4, 64
LEARNING_RATE, WARM_UP_STEPS, WEIGHT_DECAY = 1e-2, 100, 0.05
SOFTENING = 1e-5  # of a squared length, so that the loss has a gradient at zero error
Layers = tuple[np.ndarray, ...]  # each (input + 1, output), with the bias last


def hidden(layers: Any, values: Any) -> Any:
    """In array operators that NumPy and JAX both have."""
    for layer in layers:
        summed = values @ layer[:-1] + layer[-1]
        values = summed * (1 + summed.__array_namespace__().tanh(summed / 2)) / 2  # SiLU
    return values


def initial(inputs: int, outputs: int, rng: np.random.Generator) -> Layers:
    sizes = [inputs, *[WIDTH] * DEPTH]
    layers = [rng.normal(size=(size + 1, WIDTH)) / np.sqrt(size) for size in sizes[:-1]]
    return *layers, np.zeros((WIDTH + 1, outputs))


def trained(
    layers: Layers, inputs: np.ndarray, targets: np.ndarray, steps: int, rng: np.random.Generator
) -> Layers:
    """AdamW on the mean length of the error, which rare large misses sway less than its square."""
    import jax
    import optax

    schedule = optax.warmup_cosine_decay_schedule(0, LEARNING_RATE, WARM_UP_STEPS, steps)
    optimiser = optax.adamw(schedule, weight_decay=WEIGHT_DECAY)

    def loss(layers: Any, x: Any, y: Any) -> Any:
        *inner, output = layers
        error = hidden(inner, x) @ output[:-1] + output[-1] - y
        return jax.numpy.sqrt((error**2).sum(1) + SOFTENING).mean()

    @jax.jit
    def run(layers: Any, inputs: Any, targets: Any, batches: Any) -> Any:
        def step(state: Any, rows: Any) -> tuple[Any, None]:
            layers, moments = state
            gradient = jax.grad(loss)(layers, inputs[rows], targets[rows])
            change, moments = optimiser.update(gradient, moments, layers)
            return (optax.apply_updates(layers, change), moments), None

        (layers, _), _ = jax.lax.scan(step, (layers, optimiser.init(layers)), batches)
        return layers

    arrays = jax.tree.map(lambda array: array.astype(np.float32), (layers, inputs, targets))
    batches = rng.integers(len(inputs), size=(steps, BATCH), dtype=np.int32)
    with jax.default_matmul_precision("highest"):
        return tuple(map(np.asarray, run(*arrays, batches)))
