"""Sensors and fields as matrices: the first space axis gives the rows, the others fold into the columns."""

from dataclasses import dataclass
from math import prod

import numpy as np

from fullfield.field import Layout
from fullfield.messages import FullfieldError, listing
from fullfield.sensors import Channels

LEAST_FILLED = 0.6  # the share of a lattice's nodes that must hold a sensor
SAME_LINE = 1e-2  # of the smallest cell: sensors closer than this along an axis are in line
INSTEAD = "or use --method auto"


@dataclass(frozen=True)
class Lattice:
    node: np.ndarray  # of each channel, as a flat index of `source`
    source: np.ndarray  # (variable, row, column): the node that each one copies; itself, unless it is a hole

    def fold(self, readings: np.ndarray) -> np.ndarray:
        """(time, channel) values as (time, variable, row, column); channels on one node are averaged."""
        order = np.argsort(self.node)
        nodes, first, counts = np.unique(self.node[order], return_index=True, return_counts=True)
        means = np.add.reduceat(readings[:, order], first, axis=1) / counts
        return means[:, np.searchsorted(nodes, self.source)]


def matrix_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    """The rows and columns of a folded grid. Its points keep their order, so folding is a reshape."""
    rows = next(size for size in shape if size > 1)
    return rows, prod(shape) // rows


def nearest_present(present: np.ndarray) -> np.ndarray:
    """For each entry of a (variable, *grid) mask, the flat index of its variable's closest true entry."""
    if present.all():
        return np.arange(present.size).reshape(present.shape)
    from scipy.ndimage import distance_transform_edt

    apart = [present.size, *[1] * (present.ndim - 1)]
    index = distance_transform_edt(~present, apart, return_distances=False, return_indices=True)
    return np.ravel_multi_index(tuple(index), present.shape)


def nearest_channels(channels: Channels, layout: Layout) -> np.ndarray:
    """(variable, point): the channel of that variable which is the fewest cells away."""
    probe = channels.probe
    point = probe.points[np.arange(len(channels)), probe.shares.argmax(1)]
    channel = np.full((len(layout.variables), layout.size), -1, np.int32)
    channel[channels.variable, point] = np.arange(len(channels))
    source = nearest_present((channel >= 0).reshape(-1, *layout.shape))
    return channel.ravel()[source].reshape(channel.shape)


def lattice_of(channels: Channels, layout: Layout) -> Lattice:
    """The lattice that the sensors form, evenly spaced or not; refuses what the network cannot take."""
    if not layout.is_grid:
        raise FullfieldError(f"svdnet needs a grid, and this field is on a mesh. Resample it, {INSTEAD}.")
    axes = [i for i, size in enumerate(layout.shape) if size > 1]
    if len(axes) < 2:
        raise FullfieldError("svdnet needs two or more space axes, and this field is 1-D. Use --method auto.")
    if not channels.placed.all():
        names = listing(np.array(channels.names)[~channels.placed])
        raise FullfieldError(f"svdnet needs a lattice, and {names} has no place on one. Drop it, {INSTEAD}.")
    if unseen := [name for v, name in enumerate(layout.variables) if v not in channels.variable]:
        raise FullfieldError(
            f"svdnet needs a lattice of sensors for each variable, and none measures {listing(unseen)}. "
            f"Choose the others with --vars, {INSTEAD}."
        )
    lines = [_lines(channels.positions[:, i], layout.coords[layout.axes[i]].values) for i in axes]
    shape = len(layout.variables), *(int(line.max()) + 1 for line in lines)
    node = np.ravel_multi_index((channels.variable, *lines), shape)
    if (filled := len(np.unique(node)) / prod(shape)) < LEAST_FILLED:
        raise FullfieldError(
            f"The sensors form no lattice: they fill {filled:.0%} of the {' × '.join(map(str, shape[1:]))} "
            f"crossings of their coordinates. svdnet needs one; give --every, {INSTEAD}."
        )
    present = np.bincount(node, minlength=prod(shape)).reshape(shape) > 0
    return Lattice(node, nearest_present(present).reshape(*shape[:2], -1))


def _lines(positions: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Number the distinct positions along an axis."""
    values, index = np.unique(positions, return_inverse=True)
    return np.cumsum(np.r_[0, np.diff(values) > SAME_LINE * abs(np.diff(grid.astype(float))).min()])[index]
