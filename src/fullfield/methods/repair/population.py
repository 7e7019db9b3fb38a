"""Whether the spikes of a variable are spurious values, or small real structures. Arrays are (time, point).

One spike cannot be told from a droplet, but many can. Spurious values come alone or in small clusters, all
over the field, on both sides of the truth, and unrelated to their neighbours and to the snapshots around.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import gammainc

from fullfield.methods.repair.neighbourhoods import Neighbourhoods, median
from fullfield.methods.repair.spikes import FEWEST_SNAPSHOTS, find_spikes

SPURIOUS = 5.0  # a score that Gaussian noise reaches once in two million values
BLATANT = 12.0  # one that the core of a vortex seldom reaches, even on a grid as coarse as its radius
GROSS = 30.0  # and one that it does not reach, even on a coarser grid
ABRUPT, SHEER = 4.0, 10.0  # jumps that such a core seldom makes, and that not even a finer one does
HARMFUL = 0.5  # of the fluctuations: smaller misses are no reason for a repair
SMALL_CLUSTER = 12  # values: 3 × 3, and a few that touch them by chance
LARGEST_CLUSTER = 24  # a structure of more values, all on one side of their surroundings, is real
SMALL_SHARE, LONE_SHARE = 2 / 3, 1 / 4  # of a thin plume, a third is in small pieces, and none alone
LEAST_SHARE = 1e-4  # of the values must be blatant, as they are if a thousandth is spurious
FEWEST_CLUSTERS = 3  # to speak of a population
MANY_PLACES = 20  # more than a plant has hot spots
MOST = 0.5  # a majority
UNRELATED = 1 / 3  # of chance: values that stay for three frames have more, and structures that move less
LASTING = 5  # snapshots in a row: even with a tenth spurious, only one in 2,000 lasts so long by chance
LIFTED_SHARE = 3 / 4  # half the spurious values have lifted neighbours, by chance, and nearly all real peaks
FEWEST_LIFTED = 7  # to show that peaks are real: chance lifts so many in a row less than once in 100
ONE_SIDE = 0.95  # of the peaks: more on one side are the tail of a skewed variable, such as a dissipation
LEVEL = 0.1  # of a step: a value so close to a neighbour is level with it
RARE_CROWD = 1e-3  # the share of the spurious values that chance may put in a crowd


@dataclass(frozen=True)
class Evidence:
    outlying: np.ndarray  # the values that are spurious, if the variable has a population of such
    blatant: np.ndarray  # those of them that leave no doubt
    populous: bool  # whether it has one

    @classmethod
    def of(cls, values: np.ndarray, anomalies: np.ndarray, neighbours: Neighbourhoods) -> "Evidence":
        """From the values as they are given, and `standardised`."""
        spikes = find_spikes(anomalies, neighbours)
        side = np.sign(spikes.miss).astype(np.int8)
        cluster = clusters(side, neighbours)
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
        blatant &= ~_on_a_step(blatant, values, side, neighbours)
        if not (_small(size[striking]) and _scattered(blatant) and _fleeting(blatant, side, neighbours)):
            return cls(outlying, np.zeros_like(blatant), populous=False)
        extreme = (spikes.jump > SHEER) | (spikes.score > GROSS)
        outlying &= extreme | ~_crowded(side, blatant, neighbours)
        peaks = _highest(blatant, cluster, abs(spikes.miss))
        lifted = _lifted(values, anomalies, peaks, side[peaks], neighbours)
        if _peaked(lifted) and lifted.sum() >= FEWEST_LIFTED:
            return cls(outlying, np.zeros_like(blatant), populous=False)
        if blatant[:, neighbours.inner].mean() < LEAST_SHARE or len(peaks[0]) < FEWEST_CLUSTERS:
            return cls(outlying, blatant, populous=False)
        return cls(outlying, blatant, _alike(values[peaks]) or _random(lifted, side[peaks]))


def clusters(side: np.ndarray, neighbours: Neighbourhoods) -> np.ndarray:
    """A label from 1 for each group of touching spikes on the same side, and 0 elsewhere."""
    rows, points = np.nonzero(side)
    labels = np.zeros(side.shape, np.int32)
    labels[rows, points] = np.arange(len(rows))
    touching = rows[:, None], neighbours.touching[points]
    own, rank = np.nonzero(side[touching] == side[rows, points, None])
    links = sparse.coo_array((np.ones(len(own)), (own, labels[touching][own, rank])), shape=(len(rows),) * 2)
    labels[rows, points] = 1 + connected_components(links, directed=False)[1]
    return labels


def _on_a_step(
    chosen: np.ndarray, values: np.ndarray, side: np.ndarray, neighbours: Neighbourhoods
) -> np.ndarray:
    """Whether each `chosen` value is level with a trusted neighbour, and far from another.

    So are the lone spikes that a shock leaves in the anomalies when it moves by a fraction of a cell.
    """
    rows, points = np.nonzero(chosen)
    touching = rows[:, None], neighbours.touching[points]
    steps = np.where(side[touching] == 0, abs(values[touching] - values[rows, points, None]), np.nan)
    level = np.zeros_like(chosen)
    level[chosen] = np.fmin.reduce(steps, 1) < LEVEL * np.fmax.reduce(steps, 1)
    return level


def _highest(chosen: np.ndarray, cluster: np.ndarray, height: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row and the point of the highest `chosen` value of each cluster."""
    rows, points = np.nonzero(chosen)
    descending = np.argsort(-height[chosen])
    first = np.unique(cluster[chosen][descending], return_index=True)[1]
    return rows[descending[first]], points[descending[first]]


def _alike(values: np.ndarray) -> bool:
    """Whether most are one number, which then stands for "no vector"."""
    counts = np.unique(values, return_counts=True)[1]
    return bool(counts.max() > MOST * len(values))


def _lifted(
    values: np.ndarray,
    anomalies: np.ndarray,
    peaks: tuple[np.ndarray, np.ndarray],
    side: np.ndarray,
    neighbours: Neighbourhoods,
) -> np.ndarray:
    """Whether the closest neighbours of each peak lie on its side of those that do not touch it.

    Neighbours with the peak's own value say nothing, and a peak with no others is left out.
    """
    same = neighbours.around(values, *peaks) == values[peaks][:, None]
    around = np.where(same, np.nan, neighbours.around(anomalies, *peaks))
    touching = neighbours.touching.shape[1]
    closest, outer = around[:, : touching // 2], around[:, touching:]
    lift = side * (median(closest) - median(outer))
    return lift[~np.isnan(lift)] > 0


def _peaked(lifted: np.ndarray) -> bool:
    """Whether too many spikes have lifted neighbours for spurious values."""
    return bool(lifted.sum() > LIFTED_SHARE * len(lifted))


def _random(lifted: np.ndarray, side: np.ndarray) -> bool:
    """Whether spikes show that they fall on either side, whatever their neighbours do."""
    if _peaked(lifted) or np.sum(~lifted) < FEWEST_CLUSTERS:
        return False
    upward = np.mean(side > 0)
    return bool(max(upward, 1 - upward) <= ONE_SIDE)


def _crowded(side: np.ndarray, blatant: np.ndarray, neighbours: Neighbourhoods) -> np.ndarray:
    """Whether more spikes surround each value than chance puts around a spurious one, as in a vortex core.

    That number is taken to be Poisson, with the mean that it has around the `blatant` values.
    """
    if not blatant.any():
        return blatant
    crowd = np.rint(neighbours.mean(side != 0) * neighbours.index.shape[1])
    return gammainc(crowd, crowd[blatant].mean()) < RARE_CROWD  # the chance of so many, or more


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


def _fleeting(chosen: np.ndarray, side: np.ndarray, neighbours: Neighbourhoods) -> bool:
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
