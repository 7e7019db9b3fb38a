"""Kriging what the modes leave out from the surroundings of each gap. Arrays are (time, variable, point)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from fullfield.field import Layout
from fullfield.gaussian import predict

MOST_POINTS = 96  # in a piece of a gap, and in its surroundings
MOST_MEMBERS = 160  # snapshots, the nearest in time, that give the sample covariance
# The first of each is where the search starts. Lengths count in local point spacings.
CHOICES = {
    "modes": (0.5, 1.0, 0.0),  # how much of the modes' fit is taken as the trend
    "nugget": (1e-2, 1e-8, 1e-4, 0.1, 1.0),
    "length": (2.0, 1.0, 4.0, 10.0, 30.0),
    "stationary": (0.2, 0.03, 1.0),
    "taper": (16.0, 5.0, 60.0),
    "recent": (0.03, 0.3),
    "smooth": (0.0, 1.0),
}


def coordinates(layout: Layout) -> np.ndarray:
    """Positions for distances: a grid's axes count in their usual steps; periodic ones are circles."""
    columns = []
    for axis, values in zip(layout.axes, layout.positions().T, strict=True):
        steps = np.diff(np.unique(values))
        unit = np.median(steps) if layout.is_grid and len(steps) else 1
        if axis in layout.periods:
            radius = layout.periods[axis] / (2 * np.pi)
            columns += [radius / unit * np.cos(values / radius), radius / unit * np.sin(values / radius)]
        else:
            columns.append(values / unit)
    return np.stack(columns, -1)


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
        doubt = 16 / (count + 1)  # a few snapshots say little about the variance at a point
        weights = (1 + count * settings["recent"] * self.adjacent) / (count + doubt)
        members = self.members * np.sqrt(weights)[:, None]
        sample = np.square(members).sum(0)
        variance = sample + doubt / (count + doubt)
        share = settings["stationary"] if count else 1
        taper = (1 - share) * np.exp(-self.distance / settings["taper"])
        cross = members.T @ members[:, :known] * taper.repeat(width, 0).repeat(width, 1)
        far = self.distance / settings["length"]
        kernel = share * np.exp(-far) * (1 + far + settings["smooth"] / 3 * far**2)
        for v, spread in enumerate(np.sqrt(variance).reshape(-1, width).T):
            cross[v::width, v::width] += kernel * spread[:, None] * spread[:around]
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
    swing: np.ndarray
    residual: np.ndarray
    seen: np.ndarray
    ticks: np.ndarray
    group: np.ndarray

    def pieces(self, row: int, wanted: np.ndarray) -> Iterator[Piece]:
        """Cut the wanted points of a snapshot into pieces that are cheap to krige."""
        known, points = np.flatnonzero(self.seen[row, self.group[0]]), np.flatnonzero(wanted)
        if len(known) < 4 or not len(points):
            return
        # The rim of a gap gives value and slope; a thinned set further out gives the trend.
        thinned = np.random.default_rng(row).choice(known, len(known) // 12 + 1, replace=False)
        close, tree = self._nearest(known, points, 10)
        nearest = np.insert(
            close, [min(i, len(known)) for i in (4, 6, 8, 10)], self._nearest(thinned, points, 4)[0], 1
        )
        start = max(min(row - MOST_MEMBERS // 2, len(self.swing) - MOST_MEMBERS), 0)
        span = slice(start, start + MOST_MEMBERS)
        flat = self.swing.reshape(len(self.swing), -1)[span]
        lags = np.delete(abs(self.ticks[span] - self.ticks[row]), row - start)
        pending = [np.arange(len(points))]
        while pending:
            part = pending.pop()
            places = self.positions[points[part]]
            if len(part) > MOST_POINTS or len(np.unique(nearest[part, :6])) > MOST_POINTS:
                pending += [part[half] for half in _halves(places)]
                continue
            around, first = np.unique(nearest[part].T, return_index=True)
            around = around[np.argsort(first)[:MOST_POINTS]]
            spacing = np.median(tree.query(self.positions[around[:8]], [3])[0]) or 1
            both = np.r_[around, points[part]]
            distance = cdist(self.positions[both], self.positions[around]) / spacing
            at = row, self.group, both[:, None]
            members = flat.take((both[:, None] + len(self.positions) * self.group).ravel(), 1)
            yield Piece(
                points[part],
                distance,
                np.delete(members, row - start, 0),
                lags == 1,
                self.swing[at],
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
    """The settings that best recover hidden values, changed one at a time; None if they gain little."""
    before = sum(np.square(truth, dtype=float).sum(1) for truth in truths) + 1e-30
    losses: dict[tuple[float, ...], float] = {}

    def loss(settings: dict[str, float]) -> float:
        if (key := tuple(settings.values())) not in losses:
            misses = (piece.krige(settings)[0] - truth for piece, truth in zip(pieces, truths, strict=True))
            losses[key] = float(np.mean((sum(np.square(miss).sum(1) for miss in misses) + 1e-30) / before))
        return losses[key]

    best = {name: choices[0] for name, choices in CHOICES.items()}
    for name in [*CHOICES, "modes", "length", "nugget"]:
        best = min((best | {name: choice} for choice in CHOICES[name]), key=loss)
    return best if loss(best) < 0.9 else None
