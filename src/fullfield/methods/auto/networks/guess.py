"""The field network's inputs: a Gaussian first guess, and the readings around it in time.

The guess is co-kriging with one stationary covariance. It stays the same when the field slides, and it
knows no training snapshot, so it is no better on those than on new ones.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fullfield.methods.auto.networks.raster import Raster
from fullfield.numerics import gaussian, holdout, kernels
from fullfield.numerics.patches import folded
from fullfield.sensors import Probe

NUGGET = 1e-3  # scaled; a guess that meets its readings more closely rings
COVARIANCE_SNAPSHOTS = 100  # each has many places, so more add little
NODES_FOR_LAGS = 2  # along each side of a cell
NEAR = 0.25  # of a pitch: within about this distance, the nearest sensor speaks for a cell
CLOSENESS = 1 / 3  # of a pitch: the length over which the map of the sensors fades


def stationary_covariance(values: np.ndarray, raster: Raster) -> np.ndarray:
    """(*offset, variable, variable), from (row, node, variable) values. Negative offsets count from the end.

    Each is a sum over all the pairs of nodes that are so far apart, over the count of the nodes. That makes
    it positive definite.
    """
    some = holdout.thinned(values, COVARIANCE_SNAPSHOTS).reshape(-1, *raster.shape, values.shape[-1])
    sizes = [size if wraps else 2 * size for size, wraps in zip(raster.shape, raster.wraps, strict=True)]
    axes = range(len(sizes))
    spectra = (np.fft.rfftn(snapshot, sizes, axes) for snapshot in some)
    power = sum(spectrum.conj()[..., None] * spectrum[..., None, :] for spectrum in spectra)
    return (np.fft.irfftn(power, sizes, axes) / (len(some) * raster.size)).astype(np.float32)


class Operators(NamedTuple):
    """From channels to cells, as (channel, *cell, feature); the last has no channel."""

    kriging: np.ndarray
    sparser: np.ndarray  # the same at a few nodes of each cell
    nearest: np.ndarray
    closeness: np.ndarray


@dataclass(frozen=True, eq=False)
class Guess:
    raster: Raster
    patch: tuple[int, ...]  # the nodes of a cell
    covariance: np.ndarray
    persistence: np.ndarray  # (lag, lag): the covariance of a channel over the window
    probe: Probe  # of the channels, on the raster
    variable: np.ndarray
    noise: np.ndarray

    @property
    def frame(self) -> tuple[int, ...]:
        """The raster's shape, made up to an even number of cells."""
        return tuple(
            size + -size % (2 * side) for size, side in zip(self.raster.shape, self.patch, strict=True)
        )

    def cropped(self, values: np.ndarray) -> np.ndarray:
        """(example, *frame, feature) as (example, node, feature)."""
        return values[:, *map(slice, self.raster.shape)].reshape(len(values), self.raster.size, -1)

    def read(self, values: np.ndarray) -> np.ndarray:
        """What the channels read of (..., node, variable) values."""
        return self.probe.combine(values[..., self.probe.points, self.variable[:, None]])

    @cached_property
    def gain(self) -> np.ndarray:
        """(channel, node, variable)"""
        return np.tensordot(self._precision, self._cross, 1).astype(np.float32)

    @cached_property
    def _cross(self) -> np.ndarray:
        shape, axes = self.raster.shape, tuple(range(len(self.patch)))
        cross = np.zeros((len(self.variable), *shape, self.covariance.shape[-1]))
        for channel, corner in zip(*np.nonzero(self.probe.shares), strict=True):
            node = np.unravel_index(self.probe.points[channel, corner], shape)
            around = np.roll(self.covariance[..., self.variable[channel], :], node, axes)
            cross[channel] += self.probe.shares[channel, corner] * around[tuple(map(slice, shape))]
        return cross.reshape(len(cross), self.raster.size, -1)

    @cached_property
    def _precision(self) -> np.ndarray:
        return gaussian.inverse(self.read(self._cross) + np.diag(self.noise + NUGGET))

    @cached_property
    def operators(self) -> Operators:
        shape, count = self.raster.shape, len(self.variable)
        padding = [(0, whole - size) for whole, size in zip(self.frame, shape, strict=True)]
        kriging = np.pad(self.gain.reshape(count, *shape, -1), [(0, 0), *padding, (0, 0)])

        distance = self._distances()
        closeness = 2 * np.exp(-distance.min(0, keepdims=True) / CLOSENESS) - 1
        squares = np.square(folded(distance, self.patch).mean(-1) / NEAR)
        nearest = np.zeros((*squares.shape, kriging.shape[-1]), np.float32)
        for variable in np.unique(self.variable):
            own = self.variable == variable
            weights = np.exp((squares[own].min(0) - squares[own]).clip(kernels.SMALLEST_EXPONENT))
            nearest[own, ..., variable] = weights / weights.sum(0)
        strides = [-(-side // NODES_FOR_LAGS) for side in self.patch]
        sparser = folded(kriging, self.patch).reshape(*squares.shape, *self.patch, -1)
        sparser = sparser[..., *(slice(s // 2, None, s) for s in strides), :].reshape(*squares.shape, -1)
        return Operators(folded(kriging, self.patch), sparser, nearest, folded(closeness, self.patch)[0])

    def _distances(self) -> np.ndarray:
        """(channel, *frame, 1), in pitches."""
        shape, wraps = np.array(self.raster.shape), np.array(self.raster.wraps)
        closest = np.take_along_axis(self.probe.points, self.probe.shares.argmax(1)[:, None], 1)[:, 0]
        lengths = np.full(len(shape), self.raster.pitch(len(np.unique(closest))))
        sensors, nodes = (
            kernels.embedded(np.array(indices, float).reshape(len(shape), -1).T, lengths, shape * wraps)
            for indices in (np.unravel_index(closest, shape), np.indices(self.frame))
        )
        return kernels.distances(sensors, nodes).astype(np.float32).reshape(-1, *self.frame, 1)

    def completed(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(example, lag, channel) readings with their gaps filled, and the std of each filled one.

        A gap is filled from the same channel at other lags; a channel with none, from the other channels.
        A lag with no readings at all is left as zero.
        """
        missing = np.isnan(windows)
        patterns = np.tensordot(missing, 1 << np.arange(missing.shape[1]), (1, 0))
        fillers, stds = self._fillers
        filled = np.einsum("ekc,eckl->elc", np.where(missing, 0, windows), fillers[patterns])
        dead = missing.all(1, keepdims=True)
        if dead.any():
            rows = np.where(dead, np.nan, filled).reshape(-1, filled.shape[-1])
            filled = gaussian.complete(self._precision, rows).reshape(filled.shape)
        empty = missing.all(2, keepdims=True)
        std = np.where(empty, 1, stds[patterns].swapaxes(1, 2))
        return np.where(empty, 0, filled).astype(np.float32), std.astype(np.float32)

    @cached_property
    def _fillers(self) -> tuple[np.ndarray, np.ndarray]:
        """For each pattern of missing lags, the matrix that fills them in, and the std that is left."""
        lags, precision = len(self.persistence), gaussian.inverse(self.persistence)
        missing = (np.arange(2**lags)[:, None] >> np.arange(lags) & 1).astype(bool)
        units = np.where(missing[:, None], np.nan, np.eye(lags)).reshape(-1, lags)
        variance = gaussian.completion_variance(precision, missing) / self.persistence.diagonal()
        return gaussian.complete(precision, units).reshape(-1, lags, lags), np.sqrt(variance)
