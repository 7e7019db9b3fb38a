"""The parts of the networks, each against a plain reference."""

import numpy as np
import pytest
import xarray as xr
from scipy import ndimage

from fullfield.field import Field
from fullfield.methods.auto.experts.sequence import _sequence
from fullfield.methods.auto.networks.augmenting import Move, Symmetry, find_symmetries
from fullfield.methods.auto.networks.guess import NUGGET, Guess, stationary_covariance
from fullfield.methods.auto.networks.raster import Raster
from fullfield.numerics.neural import temporal, unet
from fullfield.numerics.patches import folded, unfolded


def even(shape, wraps=False):
    return Raster(tuple(np.arange(size * 1.0) for size in shape), np.array(shape) * wraps)


@pytest.mark.parametrize("patch", [(4,), (2, 3), (2, 1, 3)])
def test_a_cell_holds_its_own_nodes(patch):
    nodes = np.random.default_rng(0).random((2, *(3 * side for side in patch), 2))
    cells = folded(nodes, patch)
    own = nodes[1, *(slice(side, 2 * side) for side in patch)]
    np.testing.assert_array_equal(cells[1, *[1] * len(patch)], own.ravel())
    np.testing.assert_array_equal(unfolded(cells, patch), nodes)


@pytest.mark.parametrize("shape", [(500, 300), (4000, 3), (90, 1, 70), (60, 50, 40)])
def test_a_raster_keeps_its_budget_and_reads_a_linear_field_exactly(shape):
    coords = {axis: -(np.linspace(1, 2, size) ** 2) for axis, size in zip("xyz", shape, strict=False)}
    layout = Field.of(
        xr.Dataset({"u": (("time", *coords), np.zeros((1, *shape)))}, {"time": [0], **coords})
    ).layout
    raster, points = Raster.over(layout, 2000), layout.positions()[::37]
    assert 1000 < raster.size < 3000
    slopes = np.arange(1, points.shape[1] + 1)
    read = raster.probe(points).matrix(raster.size) @ (raster.positions @ slopes)
    np.testing.assert_allclose(read, points @ slopes, atol=1e-3)


@pytest.mark.parametrize(("wraps", "mode"), [(False, "reflect"), (True, "grid-wrap")])
def test_a_slide_is_a_shift_of_the_picture(wraps, mode):
    raster, picture = even((8, 6), wraps), np.random.default_rng(0).random((8, 6))
    nodes, within = Move(Symmetry.identity(raster, 1), (3, -2)).sources(raster, raster.shape)
    np.testing.assert_allclose(picture.ravel()[nodes], ndimage.shift(picture, (-3, 2), order=0, mode=mode))
    assert within.sum() == (48 if wraps else 20)


def test_the_mirrors_of_a_flow_are_found_with_their_signs():
    """A source has all eight symmetries of the square; in a stream along x, only that across it."""
    raster = even((6, 6))
    source = raster.positions - 2.5
    identity = Symmetry.identity(raster, 2)
    for flow, count in ((source, 8), (source + np.array([1, 0]), 2)):

        def error(mirror, flow=flow):
            return 1 + np.linalg.norm(flow[mirror.nodes.ravel()] @ mirror.mixing - flow)

        found = find_symmetries(raster, identity, error)
        assert len({mirror.nodes.tobytes() for mirror in found}) == count
        assert max(map(error, found)) == 1


def test_the_first_guess_is_kriging_with_the_covariance_of_every_shift():
    raster, rng = even((6, 4), wraps=True), np.random.default_rng(0)
    values = rng.normal(size=(5, 6, 4, 2)).cumsum(1).cumsum(3)
    shifted = np.array([np.roll(values, shift, (1, 2)) for shift in np.ndindex(6, 4)]).reshape(-1, 48)
    covariance, nodes, variable = (
        shifted.T @ shifted / len(shifted),
        np.array([1, 9, 22]),
        np.array([0, 1, 0]),
    )
    sites = 2 * nodes + variable
    expected = np.linalg.solve(
        covariance[np.ix_(sites, sites)] + (0.1 + NUGGET) * np.eye(3), covariance[sites]
    )
    stationary = stationary_covariance(values.reshape(5, 24, 2), raster)
    guess = Guess(
        raster,
        (1, 1),
        stationary,
        np.eye(1),
        raster.probe(raster.positions[nodes]),
        variable,
        0.1 + 0 * nodes,
    )
    np.testing.assert_allclose(guess.gain.reshape(3, -1), expected, atol=1e-5)


def test_a_gap_is_filled_from_the_same_channel_at_other_times():
    raster, lags = even((8,)), np.array([0, -1, 1])
    covariance = stationary_covariance(np.random.default_rng(0).normal(size=(9, 8, 1)), raster)
    persistence = 0.8 ** abs(lags[:, None] - lags)
    probe = raster.probe(np.array([[1.0], [5.0]]))
    guess = Guess(raster, (1,), covariance, persistence, probe, np.zeros(2, int), np.zeros(2))
    filled, std = guess.completed(np.array([[[np.nan, 1], [2, 1], [3, 1]]]))
    np.testing.assert_allclose(filled[0], [[5 * 0.8 / 1.64, 1], [2, 1], [3, 1]], rtol=1e-6)
    np.testing.assert_allclose(std[0], [[0.6 / 1.64**0.5, 0], [0, 0], [0, 0]], atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_each_time_has_its_whole_window_in_the_sequence(seed):
    rng = np.random.default_rng(seed)
    times = 7 + np.cumsum(rng.choice([0.1, 0.2, 0.2, 0.4, 1.6, 0.137], 60))
    sequence, own = _sequence(times, 0.2, (5, 2))
    offsets = np.arange(-5, 3)
    np.testing.assert_allclose(sequence[own[:, None] + offsets], times[:, None] + 0.2 * offsets, atol=1e-4)


def stirred(weights):
    import jax

    rng = np.random.default_rng(1)
    return jax.tree.map(lambda array: (array + 0.1 * rng.normal(size=array.shape)).astype("f4"), weights)


def test_the_unet_goes_round_an_axis_that_wraps():
    rng = np.random.default_rng(0)
    weights, inputs = stirred(unet.initial(rng, 2, 3, 4, 1)), rng.normal(size=(1, 8, 6, 3)).astype("f4")
    plain, rolled = (unet.apply(weights, np.roll(inputs, n, 1), (True, False))[0] for n in (0, 2))
    np.testing.assert_allclose(rolled, np.roll(plain, 2, 1), atol=1e-4)


@pytest.mark.parametrize("causal", [True, False])
def test_a_row_reaches_as_far_as_the_temporal_network_says(causal):
    rng = np.random.default_rng(0)
    weights, inputs = stirred(temporal.initial(rng, 1, 4, 3, 1, True)), np.zeros((2, 60, 1), "f4")
    inputs[1, 20] = 1
    still, struck = temporal.apply(weights, inputs, np.array([causal] * 2))[0]
    reached = np.flatnonzero(still != struck)
    assert (reached[0], reached[-1]) == (20 - max(temporal.LEADS) * (not causal), 20 + temporal.history(3))
