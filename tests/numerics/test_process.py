"""Gaussian process regression, against refits and finite differences."""

import numpy as np
import pytest

from fullfield.numerics.process import Kernel, Process, most_telling

RNG = np.random.default_rng(0)
INPUTS, QUERIES = RNG.uniform(-1, 1, (14, 2)), RNG.uniform(-1, 1, (30, 2))
KERNEL = Kernel(np.array([0.8, 1.5]), 0.5, 1e-4)


def smooth(inputs):
    return np.column_stack([np.sin(2 * inputs[:, 0]) + inputs[:, 1], inputs[:, 0] * inputs[:, 1]])


def test_the_slopes_are_those_of_the_mean():
    process = Process(KERNEL, INPUTS, smooth(INPUTS))
    for axis, step in enumerate(1e-5 * np.eye(2)):
        change = (process(QUERIES + step).mean - process(QUERIES - step).mean) / 2e-5
        np.testing.assert_allclose(process(QUERIES).slopes[..., axis], change, atol=1e-5)


def test_the_misses_are_those_of_refits():
    outputs = smooth(INPUTS)
    refits = (
        Process(KERNEL, np.delete(INPUTS, i, 0), np.delete(outputs, i, 0))(INPUTS[[i]]) for i in range(14)
    )
    expected = outputs - np.concatenate([response.mean for response in refits])
    np.testing.assert_allclose(Process(KERNEL, INPUTS, outputs).misses, expected, atol=1e-8)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_the_likeliest_kernel_finds_the_noise_and_the_idle_input(noise):
    inputs = np.random.default_rng(1).uniform(-1, 1, (60, 2))
    outputs = np.sin(3 * inputs[:, :1]) + noise * np.random.default_rng(2).normal(size=(60, 1))
    kernel, _ = Kernel.likeliest(inputs, outputs - outputs.mean())
    std = np.sqrt(np.median(Process(kernel, inputs, outputs)(QUERIES).variance))
    assert kernel.lengths[1] > 5 * kernel.lengths[0] and std == pytest.approx(noise, abs=0.03)


def test_the_most_telling_point_is_among_the_best_by_brute_force():
    def variance_with(point):
        known = np.vstack([INPUTS, point])
        cross = KERNEL(known, QUERIES)
        return -np.vdot(cross, np.linalg.solve(KERNEL(known, known) + KERNEL.nugget * np.eye(15), cross))

    assert (
        most_telling(KERNEL, INPUTS, QUERIES, QUERIES, 1)[0]
        in np.argsort(list(map(variance_with, QUERIES)))[:2]
    )
