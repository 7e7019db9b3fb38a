"""Kriging what the modes leave out from the surroundings of each gap. Arrays are (time, variable, point)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from fullfield.field import Layout
from fullfield.numerics import kernels
from fullfield.numerics.gaussian import predict
from fullfield.numerics.search import coordinate_search

MOST_POINTS = 96  # in a piece of a gap, and in its surroundings
MOST_MEMBERS = 160  # snapshots, the nearest in time, that give the sample covariance
# Each setting's values in order, and the one where the search starts. Lengths count in local point spacings.
CHOICES = {
    "modes": ((0.0, 0.5, 1.0), 0.5),  # how much of the modes' fit is taken as the trend
    "nugget": ((1e-8, 1e-4, 1e-2, 0.1, 1.0), 1e-2),
    "length": ((1.0, 2.0, 4.0, 10.0, 30.0), 2.0),
    "stationary": ((0.03, 0.2, 1.0), 0.2),
    "taper": ((5.0, 16.0, 60.0), 16.0),
    "recent": ((0.03, 0.3), 0.03),  # the extra weight of the snapshots just before and after
    "smoothness": ((1.5, 2.5), 1.5),
}
WORTH_KRIGING = 0.9  # the share of the squared error that it must come under
PRIOR_MEMBERS = 4  # a few snapshots say little about the variance at a point; a unit one counts as so many
FEWEST_KNOWN = 4
# The rim of a gap gives value and slope; a thinned set further out gives the trend.
RIM, FAR, THINNING = 10, 4, 12
FAR_RANKS = 4, 6, 8, 10  # where the far points stand among the rim's, in order of preference
ESSENTIAL = 6  # so many of each point's surroundings must fit in its piece


def coordinates(layout: Layout, points: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Positions for distances: a grid's axes count in their usual steps; periodic ones are circles."""
    positions, units = layout.positions(points), np.ones(len(layout.axes))
    for axis, name in enumerate(layout.axes if layout.is_grid else ()):
        if len(steps := np.diff(np.unique(layout.coords[name].values.astype(float)))):
            units[axis] = np.median(steps)
    return kernels.embedded(
        positions, units, np.array([layout.periods.get(axis, 0.0) for axis in layout.axes])
    )


@dataclass(frozen=True)
class Piece:
    """Part of a gap in one snapshot. Its arrays list the surroundings first, then the `points`."""

    points: np.ndarray
    distance: np.ndarray  # (surroundings + points, surroundings)
    members: np.ndarray  # (other snapshot, point and variable): fluctuations of unit RMS
    adjacent: np.ndarray  # which of them are next to this one in time
    values: np.ndarray  # (point, variable)
    residual: np.ndarray  # likewise; zero in the gap, where the values are the modes' fit

    def krige(self, settings: dict[str, float]) -> tuple[np.ndarray, np.ndarray]:
        """The (variable, point) correction and variance, under a tapered sample plus a Matérn covariance."""
        count, width, around = len(self.members), self.values.shape[1], self.distance.shape[1]
        known = around * width
        prior_members = PRIOR_MEMBERS**2 / (count + 1)
        weights = (1 + count * settings["recent"] * self.adjacent) / (count + prior_members)
        members = self.members * np.sqrt(weights)[:, None]
        sample = np.square(members).sum(0)
        variance = sample + prior_members / (count + prior_members)
        share = settings["stationary"] if count else 1
        amplitude = np.sqrt(share * variance) * np.tile(np.eye(width), len(self.distance))
        taper = (1 - share) * kernels.Matern(settings["taper"], smoothness=0.5)(self.distance)
        stationary = kernels.Matern(settings["length"], settings["smoothness"])(self.distance)
        cross = kernels.tapered(
            (members, members[:, :known]),
            (amplitude, amplitude[:, :known]),
            taper.repeat(width, 0).repeat(width, 1),
            stationary.repeat(width, 0).repeat(width, 1),
        )
        covariance = cross[:known] + np.diag(settings["nugget"] * variance[:known])
        rest = (self.residual + (1 - settings["modes"]) * (self.values - self.residual)).ravel()
        mean, explained = predict(covariance, cross[known:].T, rest[:known])
        mean -= rest[known:]
        prior = (1 - share) * sample + (share + settings["nugget"]) * variance
        return mean.reshape(-1, width).T, (prior[known:] - explained).clip(0).reshape(-1, width).T


@dataclass(frozen=True)
class Surroundings:
    """What is known of a `group` of variables that share their gaps."""

    positions: np.ndarray
    anomalies: np.ndarray
    residual: np.ndarray
    seen: np.ndarray
    ticks: np.ndarray
    group: np.ndarray

    def pieces(self, row: int, wanted: np.ndarray) -> Iterator[Piece]:
        """Cut the wanted points of a snapshot into pieces that are cheap to krige."""
        known, points = np.flatnonzero(self.seen[row, self.group[0]]), np.flatnonzero(wanted)
        if len(known) < FEWEST_KNOWN or not len(points):
            return
        thinned = np.random.default_rng(row).choice(known, len(known) // THINNING + 1, replace=False)
        rim, tree = self._nearest(known, points, RIM)
        far, _ = self._nearest(thinned, points, FAR)
        nearest = np.insert(rim, np.minimum(FAR_RANKS, len(known)), far, 1)
        start = max(min(row - MOST_MEMBERS // 2, len(self.anomalies) - MOST_MEMBERS), 0)
        span = slice(start, start + MOST_MEMBERS)
        flat = self.anomalies.reshape(len(self.anomalies), -1)[span]
        lags = np.delete(abs(self.ticks[span] - self.ticks[row]), row - start)
        pending = [np.arange(len(points))]
        while pending:
            part = pending.pop()
            places = self.positions[points[part]]
            if len(part) > MOST_POINTS or len(np.unique(nearest[part, :ESSENTIAL])) > MOST_POINTS:
                pending += [part[half] for half in _halves(places)]
                continue
            around, first = np.unique(nearest[part].T, return_index=True)
            around = around[np.argsort(first)[:MOST_POINTS]]
            spacing = np.median(tree.query(self.positions[around[:8]], [3])[0]) or 1
            both = np.r_[around, points[part]]
            distance = kernels.distances(self.positions[both], self.positions[around]) / spacing
            at = row, self.group, both[:, None]
            members = flat.take((both[:, None] + len(self.positions) * self.group).ravel(), 1)
            yield Piece(
                points[part],
                distance,
                np.delete(members, row - start, 0),
                lags == 1,
                self.anomalies[at],
                self.residual[at],
            )

    def _nearest(self, known: np.ndarray, points: np.ndarray, count: int) -> tuple[np.ndarray, KDTree]:
        tree = KDTree(self.positions[known], balanced_tree=False, compact_nodes=False)
        return known[tree.query(self.positions[points], count)[1] % len(known)], tree


def _halves(places: np.ndarray) -> list[np.ndarray]:
    """Split along the longest side, near the middle, between gaps rather than through one."""
    along = places[:, np.ptp(places, axis=0).argmax()]
    order, quarter = np.argsort(along), len(along) // 4
    steps = np.diff(along[order]) * (2 - abs(np.linspace(-1, 1, len(along) - 1)))
    return np.split(order, [1 + quarter + steps[quarter : len(steps) - quarter].argmax()])


def tuned(pieces: list[Piece], truths: list[np.ndarray]) -> dict[str, float] | None:
    """The settings that best recover hidden values; None if they gain little."""
    before = sum(np.square(truth, dtype=float).sum(1) for truth in truths) + 1e-30
    counts = np.array([len(values) for values, _ in CHOICES.values()])

    def settings(index: np.ndarray) -> dict[str, float]:
        return {name: values[int(i)] for (name, (values, _)), i in zip(CHOICES.items(), index, strict=True)}

    def loss(index: np.ndarray) -> float:
        if ((index < 0) | (index >= counts)).any():
            return np.inf
        misses = (
            piece.krige(settings(index))[0] - truth for piece, truth in zip(pieces, truths, strict=True)
        )
        return float(np.mean((sum(np.square(miss).sum(1) for miss in misses) + 1e-30) / before))

    best = coordinate_search(loss, [values.index(first) for values, first in CHOICES.values()], steps=(1, 1))
    return settings(best) if loss(best) < WORTH_KRIGING else None
