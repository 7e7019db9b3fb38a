"""A residual U-Net of two levels, in any number of dimensions. Arrays are (example, *space, feature)."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from fullfield.numerics.neural import layers
from fullfield.numerics.neural.layers import EXPANSION, Weights, dense, matrix
from fullfield.numerics.patches import folded, unfolded

TAPS = 3  # of a convolution, along each axis
COARSE_BLOCKS = 4  # most of the work is done where a cell spans a sensor's pitch
VALUE_GAIN = 0.25  # the output is a correction, so it should move slowly
RISING_GAIN = 0.3  # at first the coarse level adds little to the fine one


def initial(rng: np.random.Generator, dimensions: int, inputs: int, width: int, outputs: int) -> Weights:
    def block(size: int) -> Weights:
        convolution = matrix(rng, TAPS**dimensions * size, size)
        return {"convolution": convolution} | layers.initial_gate(rng, size, size, EXPANSION * size)

    merged = 2**dimensions * width
    return {
        "stem": matrix(rng, inputs, width),
        "stem_bias": layers.vector(width),
        "before": block(width),
        "down": matrix(rng, merged, 2 * width),
        "coarse": [block(2 * width) for _ in range(COARSE_BLOCKS)],
        "up": matrix(rng, 2 * width, merged, RISING_GAIN),
        "after": block(width),
        "head": layers.initial_head(rng, width, outputs),
    }


def products(weights: Weights, dimensions: int) -> float:
    """The multiplications for each cell of the input."""
    sizes = {name: sum(array.size for array in jax.tree.leaves(part)) for name, part in weights.items()}
    coarse = sum(sizes.pop(name) for name in ("down", "coarse", "up"))
    return sum(sizes.values()) + coarse / 2**dimensions


def apply(weights: Weights, inputs: jax.Array, wraps: tuple[bool, ...]) -> tuple[jax.Array, jax.Array]:
    """As `layers.head`, for each cell. There is an even number of cells along each axis."""
    block, pairs = partial(_block, wraps), (2,) * len(wraps)
    fine = block(weights["before"], dense(inputs, weights["stem"]) + weights["stem_bias"])
    coarse = dense(folded(fine, pairs), weights["down"])
    for own in weights["coarse"]:
        coarse = block(own, coarse)
    fine = block(weights["after"], fine + unfolded(dense(coarse, weights["up"]), pairs))
    return layers.head(weights["head"], fine, VALUE_GAIN)


def _block(wraps: tuple[bool, ...], weights: Weights, features: jax.Array) -> jax.Array:
    own = layers.normalised(features)
    return features + layers.gate(weights, own, _convolved(own, weights["convolution"], wraps))


def _convolved(features: jax.Array, kernel: jax.Array, wraps: tuple[bool, ...]) -> jax.Array:
    reach, axes = TAPS // 2, "XYZ"[: len(wraps)]
    around = [(reach * wrap, reach * wrap) for wrap in wraps]
    return jax.lax.conv_general_dilated(
        jnp.pad(features, [(0, 0), *around, (0, 0)], "wrap"),
        kernel.reshape(*[TAPS] * len(wraps), features.shape[-1], -1),
        window_strides=[1] * len(wraps),
        padding=[(0, 0) if wrap else (reach, reach) for wrap in wraps],
        dimension_numbers=(f"N{axes}C", f"{axes}IO", f"N{axes}C"),
    )
