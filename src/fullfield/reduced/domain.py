"""What every estimate stands on: the points, the basis and the channels, in common units.

A scaled value is a departure from the training mean, in units of its variable's fluctuation RMS.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from fullfield.basis import Basis, Patch
from fullfield.field import Layout
from fullfield.field.layout import evenly_drawn
from fullfield.numerics import holdout, kernels
from fullfield.sensors import Channels

T = TypeVar("T")
CONSTANT_SHARE = 1e-4  # of a constant variable's value, as its unit: far above a logger's six digits
SMALLEST_UNIT = 1e-12  # for a variable that was always zero: any reading at all can overrule that
FLAT = 1e-6  # an axis with this share of the longest extent is the thickness of a 2-D mesh
PITCH_PER_GAP = 2.5  # a lattice's pitch over the mean distance to its nearest node
CLOSEST_PITCH = 0.01  # of the domain, where every point has a sensor
DECIMALS = 9  # of a coordinate: ties between equally distant points then fall alike in any unit of length
KEPT_REGIONS = 3  # of scattered points: virtual sensors, those of the quantities, and the real sensors
SPACING_POINTS = 200  # enough for a mean distance within a few per cent


def units_of(scales: np.ndarray, variable: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Each variable's fluctuation RMS or, for a constant one, a small unit from what its channels read."""
    units = np.full(len(scales), SMALLEST_UNIT)
    placed = variable >= 0
    np.maximum.at(units, variable[placed], np.maximum(CONSTANT_SHARE * abs(mean), spread)[placed])
    return np.where(scales > 0, scales, units)


def sensor_pitch(points: np.ndarray, sensors: np.ndarray) -> np.ndarray:
    """The usual distance between sensors along each axis, stretched half as much as the domain is."""
    extent = np.ptp(points, axis=0)
    longest = extent.max() or 1
    stretch = np.sqrt(np.where(extent > FLAT * longest, extent, longest))
    pitch = stretch.max()
    if len(sensors):
        gaps = kernels.distances(holdout.thinned(points, SPACING_POINTS) / stretch, sensors / stretch).min(1)
        pitch = max(PITCH_PER_GAP * gaps.mean(), CLOSEST_PITCH * pitch)
    return pitch * stretch


@dataclass(frozen=True, eq=False)
class Memo:
    """Keeps what is dear to work out again."""

    _kept: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        """A copy, such as one for a cluster, works it out anew."""
        return self.__dict__ | {"_kept": {}}

    def kept(self, key: object, make: Callable[[], T], version: object = None) -> T:
        """The value under `key`, made anew if there is none of that `version`."""
        entry = self._kept.get(key)
        if entry is None or entry[0] != version:
            entry = self._kept[key] = version, make()
        return entry[1]


@dataclass(frozen=True, eq=False)
class Domain(Memo):
    layout: Layout
    basis: Basis
    channels: Channels
    units: np.ndarray  # of each variable; see `units_of`
    varying: np.ndarray  # whether each variable varied in training
    shares: np.ndarray  # of the energy, by mode
    operator: np.ndarray  # (channel, mode): the scaled reading for a unit coefficient
    noise: np.ndarray  # each channel's scaled variance, as stated or learnt; zero if it is taken to be exact

    @cached_property
    def gains(self) -> np.ndarray:
        """The factors that scale each variable's fluctuations; zero for a constant one."""
        return self.varying / self.units

    @cached_property
    def group(self) -> np.ndarray:
        """Of each channel: its variable or, one past those, no part of the field."""
        return np.where(self.channels.placed, self.channels.variable, len(self.units))

    @cached_property
    def informative(self) -> np.ndarray:
        """Whether each channel can say anything of the training's fluctuations."""
        return np.r_[self.varying, True][self.group]

    @cached_property
    def placed(self) -> np.ndarray:
        """The indices of the channels that read the field at a position."""
        return np.flatnonzero(self.channels.placed)

    @cached_property
    def at_channels(self) -> Patch:
        """The basis at the placed channels, in the data's units."""
        placed = self.channels.take(self.placed)
        return self.basis.probed(placed.variable, placed.probe)

    @cached_property
    def periods(self) -> np.ndarray:
        """Of each axis; 0 if it does not wrap."""
        return np.array([self.layout.periods.get(axis, 0.0) for axis in self.layout.axes])

    @cached_property
    def _outline(self) -> np.ndarray:
        return self.layout.positions(evenly_drawn(self.layout.weights, SPACING_POINTS))

    @cached_property
    def _geometry(self) -> tuple[np.ndarray, np.ndarray]:
        return self._outline.mean(0), sensor_pitch(self._outline, self.channels.positions[self.placed])

    @cached_property
    def extent(self) -> float:
        """About the longest distance in the domain."""
        return float(np.linalg.norm(np.ptp(self._outline, axis=0))) or 1.0

    @property
    def pitch(self) -> np.ndarray:
        """The usual distance between sensors along each axis."""
        return self._geometry[1]

    def embedded(self, positions: np.ndarray, lengths: np.ndarray | None = None) -> np.ndarray:
        """Coordinates in which distances count in `lengths`, or else in sensor pitches."""
        centre, pitch = self._geometry
        coordinates = kernels.embedded(
            positions - centre, pitch if lengths is None else lengths, self.periods
        )
        return coordinates.round(DECIMALS)

    def region(self, points: slice | np.ndarray) -> "Region":
        """The last few regions are kept, as a stream asks for the same ones again and again."""
        if isinstance(points, slice):
            return self.kept(Region, lambda: Region(self, points), (points.start, points.stop))
        recent = self.kept("regions", lambda: deque[Region](maxlen=KEPT_REGIONS))
        region = next((region for region in tuple(recent) if region.points is points), None)
        if region is None:
            recent.append(region := Region(self, points))
        return region


@dataclass(frozen=True, eq=False)
class Region(Memo):
    """Some points on which a field is wanted."""

    domain: Domain
    points: slice | np.ndarray

    @cached_property
    def patch(self) -> Patch:
        return self.domain.basis.at(self.points)

    @cached_property
    def indices(self) -> np.ndarray:
        points = self.points
        return np.arange(*points.indices(self.domain.layout.size)) if isinstance(points, slice) else points

    @cached_property
    def positions(self) -> np.ndarray:
        return self.domain.layout.positions(self.indices)

    @cached_property
    def coordinates(self) -> np.ndarray:
        """In sensor pitches."""
        return self.domain.embedded(self.positions)

    @cached_property
    def units(self) -> np.ndarray:
        """(variable, 1), to turn a scaled field into the data's units."""
        return self.domain.units[:, None].astype(self.domain.basis.dtype)
