"""What the POD modes of the other snapshots say about a snapshot. Arrays are (time, variable, point)."""

from dataclasses import replace

import numpy as np
import xarray as xr

from fullfield.basis import project, survey
from fullfield.field import Field, Layout
from fullfield.field.passes import Blocks
from fullfield.numerics import holdout, ridge
from fullfield.numerics.gaussian import patterns, predict

MOST_MODES = 256
FOLDS = 4
REACH = 12  # steps in time over which a lost snapshot looks for neighbours
NEIGHBOURS = 6
# Errors come in patches, so they weigh more than white noise; too much, and early sweeps gain little.
PATCH_WEIGHT, MOST_NOISE, LEAST_NOISE = 10, 0.3, 1e-12
OVERSHOOT, NEARLY_FITTED = 0.3, 0.03  # under that squared error, overshooting saves a third of the sweeps
SMALLEST_CELL = 1e-6  # of the mean, as a weight that can be divided by
PENALTY = 2e-6  # keeps a single-precision system solvable when a gap hides a whole mode
EXAMPLES_PER_LAG, MOST_EXAMPLES = 3, 500  # for a regression on neighbours in time


def as_parts(layout: Layout, values: np.ndarray) -> tuple[xr.Dataset]:
    dims, shape = (layout.clock.dim, *layout.dims), (len(values), *layout.shape)
    return (
        xr.Dataset({name: (dims, values[:, v].reshape(shape)) for v, name in enumerate(layout.variables)}),
    )


def _decomposed(field: Field, values: np.ndarray) -> tuple[Blocks, np.ndarray]:
    rows = np.arange(len(values))
    blocks = Blocks(replace(field, parts=as_parts(field.layout, values), times=rows, runs=0 * rows))
    return blocks, survey(blocks, rows[:0], MOST_MODES).coefficients


def from_others(
    field: Field, anomalies: np.ndarray, seen: np.ndarray, error: float, teachers: np.ndarray, learning: bool
) -> np.ndarray:
    """Fit the seen values with modes of the `teachers`, put the fit in the gaps and return what it leaves.

    A snapshot is kept out of its own modes, which would only confirm whatever its gaps already hold.
    `error` is the mean square by which they are now off. While `learning`, only the teachers are fitted.
    """
    if len(anomalies) == 1:
        return anomalies * seen
    noise = min(PATCH_WEIGHT * error, MOST_NOISE * np.sqrt(error)) + LEAST_NOISE
    overshoot = OVERSHOOT if learning and error < NEARLY_FITTED else 0
    rows = teachers if learning else np.arange(len(anomalies))
    scores, flat = _decomposed(field, anomalies[teachers])[1], anomalies.reshape(len(anomalies), -1)
    root = np.tile(
        np.sqrt(field.layout.weights.clip(SMALLEST_CELL), dtype=anomalies.dtype), anomalies.shape[1]
    )
    residual, folds = np.zeros(flat.shape, flat.dtype), np.searchsorted(teachers, rows) % FOLDS
    for fold, (others, _) in enumerate(holdout.groups(np.arange(len(teachers)), FOLDS)[::-1]):
        mixing = np.c_[scores[others] - scores[others].mean(0), np.ones(len(others))] / len(others)
        basis = flat[teachers[others]].T @ mixing.astype(flat.dtype)
        own = rows[folds == fold]
        values, absent = flat[own], ~seen[own].reshape(len(own), -1)
        fit = _fitted(basis[:, :-1] * root[:, None], (values - basis[:, -1]) * root, absent, noise)
        fit = fit / root + basis[:, -1]
        flat[own] = np.where(absent, fit + overshoot * (fit - values), values)
        residual[own] = np.where(absent, 0, values - fit)
    return residual.reshape(anomalies.shape)


def _fitted(modes: np.ndarray, values: np.ndarray, absent: np.ndarray, noise: float) -> np.ndarray:
    """The mean of each row given its present values, under (value, mode) modes of unit variance plus noise.

    Turned so that a complete row's precision is the identity, a row costs only as much as its gaps.
    It solves for a change to the row's projection, which keeps the digits of single precision.
    """
    double = modes.astype(float)
    energy, vectors = np.linalg.eigh(double.T @ double)
    modes = (double @ (vectors / np.sqrt(energy.clip(0) + noise))).astype(values.dtype)
    solution = values @ modes
    pull = ((solution @ modes.T - values) * absent) @ modes
    identity = np.eye(len(energy), dtype=values.dtype)
    for rows, lost in patterns(absent):
        block = modes.take(lost, 0)
        solution[rows] += ridge.solve(identity - block.T @ block, pull[rows].T, PENALTY).T
    return solution @ modes.T


def from_neighbours(
    field: Field, anomalies: np.ndarray, ticks: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whole snapshots at the `wanted` ticks from those at `ticks`, and their error variance.

    Each POD coefficient is interpolated linearly, then corrected by a regression on its neighbours,
    learnt wherever the record has snapshots at the same lags.
    """
    blocks, scores = _decomposed(field, anomalies)
    basis = project(blocks, scores, np.ones(anomalies.shape[1], bool)).at(slice(None))
    row = np.full(max(ticks[-1], wanted[-1]) + REACH + 1, -1)  # negative ticks land in the padding
    row[ticks] = np.arange(len(ticks))
    window = np.array(sorted(range(-REACH, REACH + 1), key=abs)[1:])
    present = row[wanted[:, None] + window] >= 0
    for side in (window < 0, window > 0):
        present[:, side] &= present[:, side].cumsum(1) <= NEIGHBOURS // 2
    estimate, variance = np.zeros((len(wanted), scores.shape[1])), np.ones((len(wanted), scores.shape[1]))
    for rows, columns in patterns(present):
        for count in range(len(columns), 0, -1):
            lags = window[columns[:count]]
            examples = np.flatnonzero((row[ticks[:, None] + lags] >= 0).all(1))
            if len(examples) > EXAMPLES_PER_LAG * count:
                break
        else:
            lags, examples = window[columns], ticks[:0]
        if not len(lags):
            continue
        order = np.argsort(lags)
        linear = np.array([np.interp(0, lags[order], order == i) for i in range(len(lags))])
        given = scores[row[wanted[rows, None] + lags]].swapaxes(1, 2)
        estimate[rows] = given @ linear
        if len(examples):
            examples = holdout.thinned(examples, MOST_EXAMPLES)
            inputs = scores[row[ticks[examples, None] + lags]].transpose(2, 1, 0)
            miss = scores[examples].T - linear @ inputs
            covariance = inputs @ inputs.mT + 1e-9 * np.eye(len(lags))
            correction, explained = predict(covariance, inputs @ miss[..., None], given)
            estimate[rows] += correction[..., 0]
            variance[rows] = (np.vecdot(miss, miss) - explained[:, 0]).clip(0) / (len(examples) - 2 * count)
    spread = np.tensordot(variance.astype(anomalies.dtype), basis.modes**2, 1) + basis.remainder**2
    return basis.expand(estimate), spread
