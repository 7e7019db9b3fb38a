"""Whether the spikes of a variable are spurious values, or small real structures. Arrays are (time, point).

One spike cannot be told from a droplet, but many can. Spurious values come alone or in small clusters, all
over the field, and unrelated to the snapshots before and after.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fullfield.methods.repair.neighbours import Neighbours
from fullfield.methods.repair.spikes import FEWEST_SNAPSHOTS, Spikes

SPURIOUS = 5.0  # a score that Gaussian noise reaches once in two million values
BLATANT = 12.0  # one that the core of a vortex seldom reaches, even on a grid as coarse as its radius
ABRUPT, SHEER = 4.0, 10.0  # jumps that such a core seldom makes, and that not even a finer one does
HARMFUL = 0.5  # of the fluctuations: smaller misses are no reason for a repair
SMALL_CLUSTER = 12  # values: 3 × 3, and a few that touch them by chance
LARGEST_CLUSTER = 24  # a structure of more values, all on one side of their surroundings, is real
SMALL_SHARE, LONE_SHARE = 2 / 3, 1 / 4  # of a thin plume, a third is in small pieces, and none alone
TOUCHING = 1 / 3  # of a point's neighbours, the closest: on a plane, the eight around it
LEAST_SHARE = 1e-4  # of the values must be blatant, as they are if a thousandth is spurious
FEWEST_CLUSTERS = 3  # to speak of a population
MANY_PLACES = 20  # more than a plant has hot spots
MOST = 0.5  # a majority
UNRELATED = 1 / 3  # of chance: values that stay for three frames have more, and structures that move less
LASTING = 5  # snapshots in a row: even with a tenth spurious, only one in 2,000 lasts so long by chance


@dataclass(frozen=True)
class Evidence:
    outlying: np.ndarray  # the values that are spurious, if the variable has a population of such
    blatant: np.ndarray  # those of them that leave no doubt
    populous: bool  # whether it has one

    @classmethod
    def of(cls, spikes: Spikes, neighbours: Neighbours) -> "Evidence":
        side = np.sign(spikes.miss).astype(np.int8)
        cluster = _clusters(side, neighbours)
        size = np.bincount(cluster.ravel())[cluster]
        abrupt = (spikes.score > SPURIOUS) & (spikes.jump > ABRUPT)
        outlying = (abrupt | (spikes.score > BLATANT)) & (size <= LARGEST_CLUSTER) & ~_lasting(side)
        enclosed = ~np.isin(cluster, cluster[:, ~neighbours.inner])
        # A wide cluster may be a bubble, and one at an edge its tip. The next snapshot would show it again.
        for doubtful in (size > SMALL_CLUSTER, (size > 1) & ~enclosed):
            if not _fleeting(outlying & doubtful, side, neighbours):
                outlying &= ~doubtful
        striking = (spikes.score > BLATANT) & (abs(spikes.miss) > HARMFUL)
        blatant = striking & outlying & enclosed & (spikes.jump > SHEER) & (size <= SMALL_CLUSTER)
        if not (_small(size[striking]) and _scattered(blatant) and _fleeting(blatant, side, neighbours)):
            return cls(outlying, np.zeros_like(blatant), populous=False)
        common = blatant[:, neighbours.inner].mean() >= LEAST_SHARE
        return cls(outlying, blatant, bool(common) and len(np.unique(cluster[blatant])) >= FEWEST_CLUSTERS)


def _clusters(side: np.ndarray, neighbours: Neighbours) -> np.ndarray:
    """A label from 1 for each group of touching spikes on the same side, and 0 elsewhere."""
    rows, points = np.nonzero(side)
    labels = np.zeros(side.shape, np.int32)
    labels[rows, points] = np.arange(len(rows))
    touching = rows[:, None], neighbours.index[points, : round(TOUCHING * neighbours.index.shape[1])]
    own, rank = np.nonzero(side[touching] == side[rows, points, None])
    links = sparse.coo_array((np.ones(len(own)), (own, labels[touching][own, rank])), shape=(len(rows),) * 2)
    labels[rows, points] = 1 + connected_components(links, directed=False)[1]
    return labels


def _lasting(side: np.ndarray) -> np.ndarray:
    """Whether each spike is part of a long run at its point."""
    lasting = np.zeros(side.shape, bool)
    for start in range(len(side) - LASTING + 1):
        rows = slice(start, start + LASTING)
        lasting[rows] |= abs(side[rows].sum(0)) == LASTING
    return lasting


def _small(sizes: np.ndarray) -> bool:
    """Whether spikes in clusters of these sizes are more than the shortest pieces of thin structures."""
    small, lone = np.sum(sizes <= SMALL_CLUSTER), np.sum(sizes == 1)
    return bool(small > SMALL_SHARE * len(sizes) or lone > LONE_SHARE * len(sizes))


def _scattered(blatant: np.ndarray) -> bool:
    """Whether they keep turning up at new points."""
    return bool(blatant.any(0).sum() >= min(MOST * blatant.sum(), MANY_PLACES))


def _fleeting(chosen: np.ndarray, side: np.ndarray, neighbours: Neighbours) -> bool:
    """Whether most `chosen` spikes are unrelated to the snapshots around, as to distant ones."""
    if len(side) < FEWEST_SNAPSHOTS:
        return True
    rows, points = np.nonzero(chosen)

    def seen(lag: int) -> np.ndarray:
        other = (rows + lag) % len(side)
        nearby = np.c_[side[other, points], neighbours.around(side, other, points)]
        return (nearby == side[rows, points, None]).any(1)

    unrelated, by_chance = (np.sum(~(seen(-lag) & seen(lag))) for lag in (1, len(side) // 3))
    return bool(unrelated >= UNRELATED * by_chance)
