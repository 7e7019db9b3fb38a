"""Sensors as channels: one for each number that they record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fullfield.field import Field, Layout
from fullfield.field.passes import Blocks
from fullfield.field.understand import find_variables, words
from fullfield.messages import FullfieldError, listing
from fullfield.sensors.means import Averages, RegionMean, extent_of, means_from, region_means, regions_of
from fullfield.sensors.probe import Probe
from fullfield.sensors.table import Sensors

Noise = float | str | Mapping[str, float | str]
MOST_CHANNELS = 20_000
UNPLACED = "A sensor with no position (leave its coordinates empty) can be learnt from --readings."


@dataclass(frozen=True)
class Channels:
    names: tuple[str, ...]
    sensors: tuple[str, ...]  # the sensor of each channel
    variable: np.ndarray  # its index among the field's variables; -1 if it reads none at a position
    positions: np.ndarray  # (channel, axis)
    noise: np.ndarray  # the stated standard deviation, or NaN
    probe: Probe
    parameters: dict[str, str] = field(default_factory=dict)  # the last channels, each with its unit or ""
    means: dict[str, RegionMean] = field(default_factory=dict)  # those that average over a region, in order

    @classmethod
    def of(cls, sensors: Sensors, layout: Layout, recorded: bool = False) -> "Channels":
        """`recorded` says that real readings exist, so channels need not be part of the field."""
        sensors = sensors.on(layout)
        table, positions = sensors.table, sensors.positions(layout)
        placed = np.isfinite(positions).all(1)
        stated = table["variable"] if "variable" in table else [""] * len(table)
        regions, rows = regions_of(sensors, layout, recorded), []
        located = placed | np.array(regions, bool)
        for row, (sensor, text) in enumerate(zip(table["name"], stated, strict=True)):
            for word in words(text.replace(";", ",").replace(" ", ",")) or [""]:
                known = find_variables(word, layout.variables) if word else list(layout.variables)
                if located[row] and known:
                    rows += [(f"{sensor}.{v}", sensor, layout.variables.index(v), row) for v in known]
                elif recorded:
                    rows.append((f"{sensor}.{word}" if word else sensor, sensor, -1, row))
                else:
                    cause = (
                        f"measures {word!r}, not one of {listing(layout.variables)}"
                        if located[row]
                        else "has no position or region"
                    )
                    raise FullfieldError(
                        f"{sensors.source}: {sensor} {cause}. Correct it, or give `fit` its --readings."
                    )
        if not 0 < len(rows) <= MOST_CHANNELS:
            raise FullfieldError(
                f"{sensors.source} has {len(rows):,} channels; give from 1 to {MOST_CHANNELS:,}."
            )
        names, owners, variable, index = zip(*rows, strict=True)
        unique, counts = np.unique(names, return_counts=True)
        if counts.max() > 1:
            raise FullfieldError(
                f"{sensors.source} repeats {listing(unique[counts > 1])}; give each its own name."
            )
        noise = sensors.noise(layout, list(index), variable)
        averaged = {name: (v, regions[row]) for name, _, v, row in rows if v >= 0 and regions[row]}
        means = region_means(averaged, layout, sensors.source)
        at_position = np.where(placed[list(index)], variable, -1)
        where = np.where(at_position[:, None] >= 0, positions[list(index)], np.nan)
        channels = cls(names, owners, at_position, where, noise, Probe.at(layout, where), means=means)
        channels._refuse_blind(f"{sensors.source}: outside the domain ({extent_of(layout)})")
        return channels

    @classmethod
    def of_parameters(cls, units: dict[str, str], layout: Layout, sensors: "Channels | None") -> "Channels":
        """The `sensors`, and then a channel for each parameter."""
        headings, nowhere = tuple(units), np.full((len(units), len(layout.axes)), np.nan)
        names = tuple(
            "_".join(heading.replace("/", " ").split()) for heading in headings
        )  # as NetCDF needs them
        units, unplaced = dict(zip(names, units.values(), strict=True)), np.full(len(names), -1)
        own = cls(names, headings, unplaced, nowhere, nowhere[:, 0], Probe.at(layout, nowhere), units)
        if sensors is None:
            return own
        corners = (0, len(names)), (0, 0)
        return cls(
            sensors.names + names,
            sensors.sensors + headings,
            np.r_[sensors.variable, own.variable],
            np.r_[sensors.positions, nowhere],
            np.r_[sensors.noise, own.noise],
            Probe(np.pad(sensors.probe.points, corners), np.pad(sensors.probe.shares, corners)),
            units,
            sensors.means,
        )

    @property
    def is_parameter(self) -> np.ndarray:
        return np.arange(len(self)) >= len(self) - len(self.parameters)

    def parameter_columns(self, std: bool) -> list[str]:
        """Their names in an output."""
        return [*self.parameters, *(f"{name}_std" for name in self.parameters if std)]

    def __len__(self) -> int:
        return len(self.names)

    @property
    def placed(self) -> np.ndarray:
        return self.variable >= 0

    @property
    def is_mean(self) -> np.ndarray:
        return np.array([name in self.means for name in self.names], bool)

    @property
    def measured(self) -> np.ndarray:
        """The variable that each reads, at a position or over a region; -1 if it is no part of the field."""
        measured = self.variable.copy()
        measured[self.is_mean] = [mean.variable for mean in self.means.values()]
        return measured

    @property
    def in_regions(self) -> np.ndarray:
        """The points that stand for the regions of the `means`."""
        return np.concatenate([np.zeros(0, int), *(mean.points for mean in self.means.values())])

    @property
    def aliases(self) -> dict[str, str]:
        """The bare name of each sensor that has one channel."""
        sensors, first, counts = np.unique(self.sensors, return_index=True, return_counts=True)
        return {str(s): self.names[i] for s, i, n in zip(sensors, first, counts, strict=True) if n == 1}

    def take(self, index: np.ndarray) -> "Channels":
        names, sensors = (tuple(labels[i] for i in index) for labels in (self.names, self.sensors))
        return Channels(
            names,
            sensors,
            self.variable[index],
            self.positions[index],
            self.noise[index],
            self.probe.take(index),
            {name: unit for name, unit in self.parameters.items() if name in names},
            {name: self.means[name] for name in names if name in self.means},
        )

    def corners(self, columns: Sequence[np.ndarray], points: slice) -> np.ndarray:
        """From (time, point) arrays on a block, a (time, channel, corner) array: zero outside the block."""
        values = np.zeros((len(columns[0]), *self.probe.points.shape))
        inside = (self.probe.points >= points.start) & (self.probe.points < points.stop)
        for v, column in enumerate(columns):
            own = inside & (self.variable == v)[:, None]
            values[:, own] = column[:, self.probe.points[own] - points.start]
        return values

    @property
    def places(self) -> int:
        """How many distinct positions they have."""
        return len(np.unique(self.positions[self.placed], axis=0))

    def observed(self, corners: np.ndarray, means: np.ndarray | None = None) -> tuple["Channels", np.ndarray]:
        """The channels with masked corners left out, and their (time, channel) values.

        `means` are the (time, mean) values of those that average over a region.
        """
        channels = replace(self, probe=self.probe.among(np.isfinite(corners).any(0)))
        channels._refuse_blind("Inside the mask, where the field has no values")
        values = channels.probe.combine(corners)
        if means is not None:
            values[:, self.is_mean] = self.unmasked(means)
        return channels, values

    def unmasked(self, means: np.ndarray) -> np.ndarray:
        """The same values, unless a region has none."""
        if (masked := np.isnan(means).all(0)).any():
            raise FullfieldError(
                f"The field has no values in the region of {listing(np.array(list(self.means))[masked])}. "
                "Move it, or say in a `variable` column what each sensor measures."
            )
        return means

    def sample(self, field: Field) -> tuple["Channels", np.ndarray]:
        """`observed` for a whole field, in one pass."""
        everywhere, averages = slice(0, field.layout.size), Averages.of(self.means.values(), field.layout)
        corners, means = [], []
        for _, columns in field.snapshots():
            corners.append(self.corners(columns, everywhere))
            means.append(means_from(averages.sums(columns, everywhere)))
        return self.observed(np.concatenate(corners), np.concatenate(means))

    def means_in(self, blocks: Blocks) -> np.ndarray:
        """(time, mean): what those that average over a region read. With none, this takes no pass."""
        return Averages.of(self.means.values(), blocks.field.layout).read(blocks)

    def with_noise(self, levels: np.ndarray) -> "Channels":
        """Give channels with no noise of their own that of their variable."""
        return replace(
            self, noise=np.where(np.isnan(self.noise), np.r_[levels, np.nan][self.measured], self.noise)
        )

    def stating(self, noise: Noise | None, variables: Sequence[str], fluctuation: np.ndarray) -> "Channels":
        """With the user's `noise`, which may also name parameters."""
        levels = noise_levels(noise, variables, fluctuation, list(self.parameters))
        stated = self.with_noise(levels[: len(variables)])
        stated.noise[self.is_parameter] = levels[len(variables) :]
        return stated

    def noisy(self, values: np.ndarray, seed: int | list[int]) -> np.ndarray:
        """(time, channel) values plus Gaussian noise at each channel's stated level."""
        return values + np.nan_to_num(self.noise) * np.random.default_rng(seed).normal(size=values.shape)

    def _refuse_blind(self, cause: str) -> None:
        blind, sensors = self.probe.blind & self.placed, np.array(self.sensors)
        if np.isin(sensors[blind], sensors[~blind]).any():
            names = listing(np.array(self.names)[blind])
            raise FullfieldError(f"{cause}: {names}. Say in a `variable` column what each sensor measures.")
        if blind.any():
            raise FullfieldError(f"{cause}: {listing(dict.fromkeys(sensors[blind]))}. {UNPLACED}")


def noise_levels(
    noise: Noise | None, variables: Sequence[str], fluctuation: np.ndarray, parameters: Sequence[str] = ()
) -> np.ndarray:
    """Each variable's standard deviation from "5%", 0.02 or "u=0.02,p=5"; NaN where none is stated.

    Those of the `parameters` follow. Each must be given by its name, in its own unit.
    """
    names = [*variables, *parameters]
    levels = np.full(len(names), np.nan)
    if noise is None:
        return levels
    try:
        pairs = (
            noise.items()
            if isinstance(noise, Mapping)
            else [w.rpartition("=")[::2] for w in words(str(noise))]
        )
        if len(pairs) > 1 and not all(name for name, _ in pairs):
            raise ValueError
        for name, level in pairs:
            chosen = [names.index(v) for v in (find_variables(name.strip(), names) if name else variables)]
            text = str(level).strip()
            number = float(text.removesuffix("%"))
            if not chosen or not 0 <= number < np.inf:
                raise ValueError
            levels[chosen] = number / 100 * fluctuation[chosen] if text.endswith("%") else number
    except (ValueError, IndexError):
        raise FullfieldError(
            f"Cannot read the noise level {noise!r}. Write 5% or NAME=0.02,... for {listing(names)}."
        ) from None
    return levels
