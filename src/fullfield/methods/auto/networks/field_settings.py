"""The field network's settings that need no training: its raster, its window, and what is subtracted."""

from dataclasses import dataclass
from math import ceil
from typing import Self

import numpy as np

from fullfield.field.passes import Blocks
from fullfield.methods.auto.networks.guess import NUGGET, Guess, stationary_covariance
from fullfield.methods.auto.networks.raster import Raster
from fullfield.methods.auto.networks.snapshots import Snapshots
from fullfield.numerics import holdout
from fullfield.reduced.training import Fold

# Budgets, which bound the time and the memory for a field of any size.
MOST_NODES = 2**14
MOST_GAINS = 2**24  # channels × values on the raster
SAMPLED_ROWS = 256  # for a spread, a covariance or an error

NODES_PER_PITCH = 16  # at most: the readings say nothing of finer detail
WIDEST_CELL = 4  # nodes; a cell is half a pitch if that is less
LAGS = np.array([1, 2, 3, 5, 8])  # on each side, in strides
CHANGE_PER_STRIDE = 0.25  # of the fluctuations: closer snapshots say much the same
LONGEST_STRIDE = 32  # steps; a stream keeps the whole window
WINDOWS_PER_RUN = 2  # at least, or most examples would lack their farthest lags
# The mean is taken out if each half of the record has much the same one, or if the guess needs it. A mean
# that does not last would only help the network to learn the snapshots by heart.
LASTING = 0.3  # the share of the energy by which the two may differ
MEAN_MATTERS = 0.5  # the share of the guess's squared error that taking it out must come under


@dataclass(frozen=True)
class FieldSettings:
    snapshots: Snapshots
    step: float  # between snapshots; 1 for independent ones
    lags: np.ndarray  # times relative to the estimate, the present first
    centred: bool  # whether each node's mean is taken out, or only each variable's
    guess: Guess
    guess_error: float  # on held-out rows, as a share of their energy

    @classmethod
    def of(cls, blocks: Blocks, fold: Fold) -> Self:
        snapshots, (step, lags) = Snapshots.read(blocks, fold, _raster(fold)), _window(fold)
        options = []
        for centred in (True, False):
            offset = snapshots.mean * (not centred)
            guess = _guess(snapshots, fold, lags, offset)
            options.append(cls(snapshots, step, lags, centred, guess, _error(guess, snapshots, fold, offset)))
        about_mean, whole = options
        needed = about_mean.guess_error < MEAN_MATTERS * whole.guess_error
        return about_mean if needed or _mean_lasts(snapshots, fold) else whole

    @property
    def offset(self) -> np.ndarray:
        """What turns the snapshots' values into the network's."""
        return self.snapshots.mean * (not self.centred)


def _raster(fold: Fold) -> Raster:
    data = fold.data
    dimensions = len(Raster.over(data.layout, MOST_NODES).shape)
    affordable = MOST_GAINS / (len(fold.domain.placed) * len(data.units))
    nodes = min(data.channels.places * NODES_PER_PITCH**dimensions, affordable, MOST_NODES)
    return Raster.over(data.layout, nodes, multiple=2 * WIDEST_CELL)


def _window(fold: Fold) -> tuple[float, np.ndarray]:
    data, scores = fold.data, fold.coefficients[fold.train] * np.sqrt(fold.shares)
    follows = data.follows[fold.train][1:] & (np.diff(fold.train) == 1)
    if not follows.any():
        return 1.0, np.zeros(1)
    change = np.sqrt(np.square(np.diff(scores, axis=0)[follows]).sum(1).mean())
    longest = min(LONGEST_STRIDE, np.bincount(data.runs).max() // (2 * LAGS[-1] * WINDOWS_PER_RUN))
    stride = max(min(int(CHANGE_PER_STRIDE / (change + NUGGET)), longest), 1)
    return data.step, data.step * stride * np.r_[0, -LAGS, LAGS]


def _guess(snapshots: Snapshots, fold: Fold, lags: np.ndarray, offset: np.ndarray) -> Guess:
    raster, domain = snapshots.raster, fold.domain
    channels = domain.channels.take(domain.placed)
    probe = raster.probe(channels.positions)
    return Guess(
        raster=raster,
        patch=_cell(raster, channels.places),
        covariance=stationary_covariance(snapshots.some(fold.train, SAMPLED_ROWS) + offset, raster),
        persistence=_persistence(fold, lags),
        probe=probe,
        variable=channels.variable,
        noise=domain.noise[domain.placed],
    )


def _cell(raster: Raster, sensors: int) -> tuple[int, ...]:
    """Pairs of cells must fill an axis that wraps, or it would have a seam."""
    side = min(ceil(raster.pitch(sensors) / 2), WIDEST_CELL)
    axes = zip(raster.shape, raster.wraps, strict=True)
    return tuple(WIDEST_CELL if wraps and size % (2 * side) else side for size, wraps in axes)


def _persistence(fold: Fold, lags: np.ndarray) -> np.ndarray:
    times = fold.data.times[holdout.thinned(fold.train, SAMPLED_ROWS)]
    windows = fold.record_during(fold.train).at(times[:, None] + lags)[..., fold.domain.placed]
    series = windows.swapaxes(1, 2).reshape(-1, len(lags))
    whole = series[np.isfinite(series).all(1)]
    return whole.T @ whole / max(len(whole), 1) + NUGGET * np.eye(len(lags))


def _error(guess: Guess, snapshots: Snapshots, fold: Fold, offset: np.ndarray) -> float:
    anomalies = snapshots.some(fold.test, SAMPLED_ROWS)
    readings = guess.read(anomalies + offset)
    readings += np.sqrt(guess.noise) * np.random.default_rng(0).normal(size=readings.shape)
    misses = np.tensordot(readings.astype(np.float32), guess.gain, 1) - offset - anomalies
    missed, energy = (np.square(values).sum((0, 2)) @ snapshots.shares for values in (misses, anomalies))
    return float(missed / (energy + NUGGET))


def _mean_lasts(snapshots: Snapshots, fold: Fold) -> bool:
    earlier, later = map(snapshots.mean_over, np.array_split(snapshots.rows[snapshots.among(fold.train)], 2))
    return bool(np.square(earlier - later).mean(1) @ snapshots.shares < LASTING)
