"""A small neural network, whose last hidden layer gives the window expert its features on long records."""

from typing import Any

import numpy as np

WIDTH, DEPTH, BATCH = 96, 4, 64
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

    optimiser = optax.adamw(optax.warmup_cosine_decay_schedule(0, 1e-2, 100, steps), weight_decay=0.05)

    def loss(layers: Any, x: Any, y: Any) -> Any:
        error = hidden(layers[:-1], x) @ layers[-1][:-1] + layers[-1][-1] - y
        return jax.numpy.sqrt((error**2).sum(1) + 1e-5).mean()

    @jax.jit
    def run(layers: Any, inputs: Any, targets: Any, batches: Any) -> Any:
        def step(state: Any, rows: Any) -> tuple[Any, None]:
            change, memory = optimiser.update(
                jax.grad(loss)(state[0], inputs[rows], targets[rows]), state[1], state[0]
            )
            return (optax.apply_updates(state[0], change), memory), None

        return jax.lax.scan(step, (layers, optimiser.init(layers)), batches)[0][0]

    arrays = jax.tree.map(lambda array: array.astype(np.float32), (layers, inputs, targets))
    with jax.default_matmul_precision("highest"):
        return tuple(
            map(np.asarray, run(*arrays, rng.integers(len(inputs), size=(steps, BATCH), dtype=np.int32)))
        )
