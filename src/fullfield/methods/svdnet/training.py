"""Adam on the projected targets, an epoch to a compiled call. The only module that imports JAX."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from math import prod
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from fullfield.messages import track
from fullfield.methods.svdnet.network import Array, Branch, join
from fullfield.methods.svdnet.options import Options, Settings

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


def output(branches: Branches, batch: Examples, activation: str) -> Array:
    """The network's estimate of the cores."""
    left, right = (
        branch.decode(branch.encode(inputs, activation))
        for branch, inputs in zip(branches, (batch.left, batch.right), strict=True)
    )
    return join(left, batch.singular, right)


def loss(branches: Branches, batch: Examples, shares: Array, activation: str, kind: str) -> Array:
    """The MSE or RRMSE of the full fields, each snapshot counting by its share.

    The residual is taken before it is squared: expanding the square would cancel on a large offset.
    """

    def mean_square(cores: Array) -> Array:
        return (shares * (jnp.square(cores).sum((2, 3)) + batch.rest).mean(1)).sum()

    error = mean_square(output(branches, batch, activation) - batch.cores)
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


class Descent:
    """Training on `rows` of the `examples`, which can be paused after any epoch."""

    def __init__(
        self,
        branches: Branches,
        examples: Examples,
        rows: np.ndarray,
        validation: Examples,
        settings: Settings,
        options: Options,
        rng: np.random.Generator,
    ) -> None:
        self.examples, self.rows, self.validation = examples, rows, validation
        self.settings, self.options, self.rng = settings, options, rng
        self.training_loss: list[float] = []  # of each epoch
        self.validation_loss: list[float] = []
        self._best, self._shapes = flatten(branches)
        self._lowest, self._waited = np.inf, 0
        # Zeros made by NumPy, as JAX would compile a program to make them.
        with self._precision():
            moments = jax.eval_shape(_adam(1).init, self._best)
        self._state: State = self._best, jax.tree.map(lambda a: np.zeros(a.shape, a.dtype), moments)

    @property
    def diverged(self) -> bool:
        return self._lowest == np.inf

    @property
    def best(self) -> Branches:
        """The weights of the epoch with the lowest validation loss."""
        return unflatten(np.asarray(self._best), self._shapes)

    def advance(self, epochs: int) -> None:
        """Go on until `epochs` have run in all, or until patience runs out."""
        options, size = self.options, min(self.options.batch_size, len(self.rows))
        batches = -(-len(self.rows) // size)
        used = (np.arange(batches * size) < len(self.rows)).reshape(-1, size)  # pads the last batch
        shares = (used / used.sum(1, keepdims=True)).astype(self.examples.cores.dtype)
        # Gradients are taken relative to the field's size, so that their squares stay in range in any units.
        unit = float(np.ptp(self.examples.cores) ** 2 if options.loss == "mse" else 1) or 1.0
        fixed = self.settings.learning_rate, unit, self._shapes, self.settings.activation, options.loss
        remaining = range(len(self.validation_loss), epochs)
        with self._precision():
            self._state, examples, validation = jax.device_put((self._state, self.examples, self.validation))
            for _ in remaining if options.tune else track(remaining, "Training", len(remaining)):
                if self._waited >= options.patience:
                    break
                order = np.resize(self.rng.permutation(self.rows).astype(np.uint32), used.shape)
                self._state, values, checked = _epoch(
                    self._state, (order, shares), examples, validation, *fixed
                )
                self.training_loss.append(np.average(np.asarray(values), weights=used.sum(1)))
                self._validate(float(checked))

    def _validate(self, loss: float) -> None:
        self.validation_loss.append(loss)
        self._waited += 1
        if loss < self._lowest:
            self._best, self._lowest, self._waited = self._state[0], loss, 0

    @contextmanager
    def _precision(self) -> Iterator[None]:
        with jax.enable_x64(self.examples.cores.dtype == np.float64), jax.default_matmul_precision("highest"):
            yield
