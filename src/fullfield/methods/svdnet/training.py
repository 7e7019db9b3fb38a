"""Adam on the projected targets, an epoch to a compiled call. The only module that imports JAX."""

from functools import partial
from itertools import accumulate
from math import prod
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from fullfield.messages import FullfieldError, track
from fullfield.methods.svdnet.network import Array, Branch, join
from fullfield.methods.svdnet.options import Options

Branches = tuple[Branch, Branch]
Shapes = tuple[tuple[int, ...], ...]
State = tuple[Array, optax.OptState]
TINY = 1e-30


class Examples(NamedTuple):
    """Arrays with a row for each snapshot."""

    left: Array
    singular: Array
    right: Array
    cores: Array
    rest: Array


def loss(branches: Branches, batch: Examples, shares: Array, activation: str, kind: str) -> Array:
    """The MSE or RRMSE of the full fields, each snapshot counting by its share.

    The residual is taken before it is squared: expanding the square would cancel on a large offset.
    """
    left, right = (
        branch.decode(branch.encode(inputs, activation))
        for branch, inputs in zip(branches, (batch.left, batch.right), strict=True)
    )

    def mean_square(cores: Array) -> Array:
        return (shares * (jnp.square(cores).sum((2, 3)) + batch.rest).mean(1)).sum()

    error = mean_square(join(left, batch.singular, right) - batch.cores)
    return error if kind == "mse" else jnp.sqrt((error + TINY) / (mean_square(batch.cores) + TINY))


def flatten(branches: Branches) -> tuple[np.ndarray, Shapes]:
    """All the weights as one vector, whose update compiles and runs faster than eight do."""
    arrays = [array for branch in branches for array in vars(branch).values()]
    return np.concatenate([a.ravel() for a in arrays]), tuple(a.shape for a in arrays)


def unflatten(weights: Array, shapes: Shapes) -> Branches:
    ends = accumulate(map(prod, shapes))
    arrays = [
        weights[end - prod(shape) : end].reshape(shape) for end, shape in zip(ends, shapes, strict=True)
    ]
    return Branch(*arrays[:4]), Branch(*arrays[4:])


def _adam(rate: Array) -> optax.GradientTransformation:
    return optax.adam(rate, eps=1e-18)  # the usual 1e-8 would stall a variable that is small beside others


@partial(
    jax.jit,
    static_argnames=("shapes", "activation", "kind"),
    compiler_options={"xla_backend_optimization_level": 1},  # compiles sooner and runs as fast
)
def _epoch(
    state: State,
    batches: tuple[Array, Array],
    examples: Examples,
    validation: Examples,
    rate: float,
    unit: float,
    shapes: Shapes,
    activation: str,
    kind: str,
) -> tuple[State, Array, Array]:
    def objective(weights: Array, batch: Examples, shares: Array) -> Array:
        return loss(unflatten(weights, shapes), batch, shares, activation, kind)

    def step(state: State, batch: tuple[Array, Array]) -> tuple[State, Array]:
        (weights, moments), (rows, shares) = state, batch
        chosen = jax.tree.map(lambda a: a.at[rows].get(mode="promise_in_bounds"), examples)
        value, gradient = jax.value_and_grad(objective)(weights, chosen, shares)
        update, moments = _adam(rate).update(gradient / unit, moments)
        return (weights + update, moments), value

    state, values = jax.lax.scan(step, state, batches)
    return state, values, objective(state[0], validation, 1 / len(validation.rest))


def train(
    branches: Branches,
    examples: Examples,
    rows: np.ndarray,
    validation: Examples,
    options: Options,
    rng: np.random.Generator,
) -> tuple[Branches, np.ndarray, np.ndarray]:
    """Train on `rows` of `examples`: the best epoch's weights, then every epoch's two losses."""
    dtype, size = examples.cores.dtype, min(options.batch_size, len(rows))
    used = (np.arange(-(-len(rows) // size) * size) < len(rows)).reshape(-1, size)  # pads the last batch
    shares = (used / used.sum(1, keepdims=True)).astype(dtype)
    curves: list[tuple[float, float]] = []
    weights, shapes = flatten(branches)
    # Gradients are taken relative to the field's size, so that their squares stay in range in any units.
    unit = float(np.ptp(examples.cores) ** 2 if options.loss == "mse" else 1) or 1.0
    settings = options.learning_rate, unit, shapes, options.activation, options.loss
    best, lowest, waited = weights, np.inf, 0
    with jax.enable_x64(dtype == np.float64), jax.default_matmul_precision("highest"):
        # Zeros made by NumPy, as JAX would compile a program to make them.
        moments = jax.tree.map(lambda a: np.zeros(a.shape, a.dtype), jax.eval_shape(_adam(1).init, weights))
        state, examples, validation = jax.device_put(((weights, moments), examples, validation))
        for _ in track(range(options.epochs), "Training", options.epochs):
            batches = np.resize(rng.permutation(rows).astype(np.uint32), used.shape), shares
            state, values, checked = _epoch(state, batches, examples, validation, *settings)
            curves.append((np.average(np.asarray(values), weights=used.sum(1)), float(checked)))
            waited += 1
            if curves[-1][1] < lowest:
                best, lowest, waited = state[0], curves[-1][1], 0
            if waited >= options.patience:
                break
    if lowest == np.inf:
        raise FullfieldError("Training diverged. Lower --learning-rate, or use --scale minmax.")
    training_loss, validation_loss = np.array(curves).T
    return unflatten(np.asarray(best), shapes), training_loss, validation_loss
