"""The runs of a family, and the space that their parameters span."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from fullfield.messages import FullfieldError, listing, note
from fullfield.numerics.blind import BlindSpots
from fullfield.numerics.process import Kernel, Process, most_telling

GUIDING_MODES, GUIDING_SHARE = 5, 1e-4  # the leading modes choose the kernel; the rest are mostly rounding
RUNS_PER_MODE = 4  # as many orthogonal modes as runs would look like noise, however smooth the flow
GUIDING_RUNS = 150  # more add little to a few settings, and their cost is cubic
WIDE_RANGE = 1.5  # the highest value over the lowest, from which a logarithm is unlike the value itself
FOR_LOGARITHM = 6  # in deviance, for the logarithm to be preferred
NEARLY_ZERO = 1e-3  # of the lowest value: what stands in for one that has no logarithm
CANDIDATES = 2**10
DIGITS = 4  # of a parameter's range, in a suggestion
NEAR_RUNS = 0.15  # in coordinates: so little past the runs is not worth a warning
SAME_CASE = 0.01  # of each parameter's range
SURE = 2  # standard deviations by which an estimated parameter must be outside


@dataclass(frozen=True, eq=False)
class Cases:
    units: dict[str, str]  # of each parameter, by its name; empty if not stated
    values: np.ndarray  # (run, parameter)
    known: int  # so many of the first parameters will usually be in the readings

    def of_runs(self, labels: np.ndarray) -> "Cases":
        values = self.values[np.unique(labels)]
        if constant := [name for name, own in zip(self.units, values.T, strict=True) if not np.ptp(own)]:
            raise FullfieldError(f"All the distinct runs have the same {listing(constant)}. Leave it out.")
        return replace(self, values=values)

    def varying_in(self, labels: np.ndarray) -> "Cases | None":
        """Without the parameters that are the same in all of those runs."""
        varies, names = np.ptp(self.values[np.unique(labels)], axis=0) > 0, np.array(list(self.units))
        if not varies.all():
            note(f"Left out {listing(names[~varies])}, the same in all the runs that are fitted.")
        units = {name: self.units[name] for name in names[varies].tolist()}
        return Cases(units, self.values[:, varies], int(varies[: self.known].sum())) if units else None

    @property
    def alike(self) -> np.ndarray:
        """For each run, a label that it shares with those of nearly the same parameters."""
        shares = self.values / np.ptp(self.values, axis=0)
        return (abs(shares[:, None] - shares).max(2) < SAME_CASE).argmax(1)


class Parameters(NamedTuple):
    """Each is (row, parameter)."""

    mean: np.ndarray
    std: np.ndarray
    excess: np.ndarray  # how far it is surely outside the range of the runs, in coordinates


@dataclass(frozen=True, eq=False)
class Space:
    """Each parameter, or its logarithm, as a coordinate that spans −1 to 1 over the runs."""

    values: np.ndarray  # (run, parameter)
    logarithmic: np.ndarray

    def coordinates(self, values: np.ndarray) -> np.ndarray:
        centre, half = self._extent
        return (self._warped(values) - centre) / half

    def values_at(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The parameters, and their derivatives by the coordinates."""
        centre, half = self._extent
        values = centre + half * coordinates
        np.exp(values, out=values, where=self.logarithmic)
        return values, half * np.where(self.logarithmic, values, 1)

    def judged(self, mean: np.ndarray, std: np.ndarray) -> Parameters:
        coordinates = self.coordinates(mean)
        slack = SURE * std / self.values_at(coordinates)[1]
        axes = abs(self.blind_spots.unexplored[0])
        astray = (self.blind_spots.astray(coordinates) - slack @ axes).clip(0) @ axes.T
        return Parameters(mean, std, (np.maximum(abs(coordinates) - slack - 1, astray) - NEAR_RUNS).clip(0))

    @cached_property
    def blind_spots(self) -> BlindSpots:
        return BlindSpots(self.runs)

    @property
    def reach(self) -> float:
        """Of the range that the runs were drawn from, which a sample falls a little short of."""
        return 1 + 2 / (len(self.values) + 1)

    @cached_property
    def runs(self) -> np.ndarray:
        return self.coordinates(self.values)

    def spread(self, count: int) -> np.ndarray:
        """Even points, half of them on each side of the runs' median. `count` is a power of two."""
        from scipy.stats import qmc

        shares = qmc.Sobol(self.values.shape[1], scramble=False).random(count) + 0.5 / count
        middles = np.median(self.runs, 0).clip(-0.5, 0.5)
        knots = zip(shares.T, middles, strict=True)
        return np.column_stack([np.interp(own, (0, 0.5, 1), (-1, middle, 1)) for own, middle in knots])

    def _warped(self, values: np.ndarray) -> np.ndarray:
        least = NEARLY_ZERO * self.values.min(0)
        return np.log(np.maximum(values, least), out=values.astype(float), where=self.logarithmic)

    @cached_property
    def _extent(self) -> tuple[np.ndarray, np.ndarray]:
        warped = self._warped(self.values)
        return (warped.max(0) + warped.min(0)) / 2, np.ptp(warped, axis=0) / 2


@dataclass(frozen=True, eq=False)
class Dependence:
    """How smoothly the flow depends on each parameter."""

    space: Space
    kernel: Kernel
    unexplained: float  # the share of the energy that the parameters miss of a run that is left out

    @classmethod
    def learn(cls, values: np.ndarray, scores: np.ndarray) -> Self:
        """From each run's parameters, and its POD scores or their means."""
        scores = scores - scores.mean(0)
        energy = np.square(scores).sum(0)
        leading = np.argsort(-energy)[: np.clip(len(values) // RUNS_PER_MODE, 1, GUIDING_MODES)]
        leading = leading[energy[leading] >= GUIDING_SHARE * energy.max()]
        some = np.random.default_rng(0).permutation(len(values))[:GUIDING_RUNS]

        def tried(logarithmic: np.ndarray) -> tuple[float, Space, Kernel]:
            space = Space(values, logarithmic)
            kernel, deviance = Kernel.likeliest(space.runs[some], scores[np.ix_(some, leading)])
            return deviance, space, kernel

        best = tried(np.zeros(values.shape[1], bool))
        for index in np.flatnonzero((values.min(0) > 0) & (values.max(0) > WIDE_RANGE * values.min(0))):
            other = tried(best[1].logarithmic | (np.arange(values.shape[1]) == index))
            best = other if other[0] < best[0] - FOR_LOGARITHM else best
        _, space, kernel = best
        process = Process(kernel, space.runs, scores)
        unexplained = np.square(process.misses).sum() / energy.sum()
        return cls(space, kernel, float(unexplained))

    def next_runs(self, count: int) -> np.ndarray:
        """(run, parameter), within the range of those so far, the most telling first."""
        space = self.space
        targets = space.spread(CANDIDATES) * space.reach
        candidates = targets.clip(-1, 1)
        chosen = most_telling(self.kernel, space.runs, candidates, targets, count)
        values, sizes = space.values_at(candidates[chosen])
        decimals = DIGITS - np.ceil(np.log10(2 * sizes)).astype(int)
        return np.vectorize(round)(values, decimals).clip(space.values.min(0), space.values.max(0))

    def to_tree(self) -> dict[str, Any]:
        return {
            "values": self.space.values,
            "logarithmic": self.space.logarithmic,
            "lengths": self.kernel.lengths,
            "trend": self.kernel.trend,
            "nugget": self.kernel.nugget,
            "unexplained": self.unexplained,
        }

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        space, kernel = (
            Space(tree["values"], tree["logarithmic"]),
            Kernel(tree["lengths"], tree["trend"], tree["nugget"]),
        )
        return cls(space, kernel, tree["unexplained"])
