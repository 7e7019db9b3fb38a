"""Sensors that read a variable's mean over a region: which rows of a table they are, and what they read."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from fullfield.field import Layout
from fullfield.field.layout import evenly_drawn
from fullfield.field.passes import Blocks, run
from fullfield.field.understand import find_name, words
from fullfield.field.units import conversion, is_stated
from fullfield.io.tables.sensors import region_column, region_texts
from fullfield.messages import FullfieldError, gathered, listing, remark
from fullfield.sensors.regions import Space, is_file, named
from fullfield.sensors.table import Sensors

# Points on which a reconstruction is compared with the readings: about as many as validation scores anyway.
SAMPLED_IN_ALL, SAMPLED_IN_EACH = 4096, (16, 1024)
_NEXT_AXIS = re.compile(r"[,;\s]+(?=[^\s,;=]+=)")
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")


class RegionMean(NamedTuple):
    variable: int  # among the field's
    region: str  # as `cells_in` takes it
    points: np.ndarray  # a fair sample of the region, or all of a small one
    shares: np.ndarray  # of those in the mean


def region_means(wanted: dict[str, tuple[int, str]], layout: Layout, source: str) -> dict[str, RegionMean]:
    """From each channel's variable and region."""
    if not wanted:
        return {}
    space, readers = Space.of_points(layout), {region: name for name, (_, region) in reversed(wanted.items())}
    count = int(np.clip(SAMPLED_IN_ALL // len(readers), *SAMPLED_IN_EACH))
    samples = {}
    for region, name in reversed(readers.items()):
        try:
            points, sizes = space.cells(region)
        except FullfieldError as error:
            raise FullfieldError(f"{source}, the region of {name}: {error}") from None
        if not len(points):
            raise FullfieldError(
                f"{source}: the region of {name}, {region}, holds no point of the data "
                f"({extent_of(layout)}). Move or widen it."
            )
        samples[region] = _sampled(points, sizes, count)
    return {name: RegionMean(v, region, *samples[region]) for name, (v, region) in wanted.items()}


def _sampled(points: np.ndarray, sizes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """One point from each of `count` equal shares of a region, and their weights."""
    if len(points) <= count:
        return points, sizes / sizes.sum()
    drawn, repeats = np.unique(evenly_drawn(sizes, count), return_counts=True)
    return points[drawn], repeats / count


def regions_of(sensors: Sensors, layout: Layout, recorded: bool = False) -> list[str]:
    """For each row, the region that it averages over, or "". Beside a position, a region is a mere label.

    So is an unknown name if the sensors were `recorded`, as they can then be learnt without it.
    """
    texts, source = region_texts(sensors.table), sensors.source
    if not any(texts):
        return texts
    placed = np.isfinite(sensors.positions(layout)).all(1)
    is_region = {text: "=" in text or bool(named(layout, text)) for text in set(texts)}
    regions = []
    with gathered():
        for name, text, has_position in zip(sensors.table["name"], texts, placed, strict=True):
            is_label = has_position or not text
            if has_position and is_region[text]:
                remark(
                    source,
                    "a sensor with both a position and a region reads at the position; empty that for a mean",
                )
            elif not is_label and recorded and not (is_region[text] or is_file(text)):
                remark(source, f"the data has no region {text!r}, so {name} is learnt from the readings")
                is_label = True
            regions.append("" if is_label else _in_data_units(_tidied(text), sensors, layout))
    return regions


def _tidied(text: str) -> str:
    """In a table, the axes may be parted by semicolons or spaces, and numbers may have decimal commas."""
    if "=" not in text:
        return text
    text = "=".join(part.strip() for part in text.split("="))
    return _DECIMAL_COMMA.sub(".", _NEXT_AXIS.sub(",", text))


def _in_data_units(text: str, sensors: Sensors, layout: Layout) -> str:
    """The numbers of a box or a sphere have the unit in the heading of their own column, if it has one."""
    units, source = sensors.table.attrs.get("units", {}), sensors.source
    if "=" not in text:
        return text
    if not is_stated(given := units.get(region_column(sensors.table))):
        if any(find_name(column, layout.axes) for column in units):
            remark(source, "regions are in the data's units, as their heading states none")
        return text
    parts, wanted = [], layout.coords[layout.axes[0]].attrs.get("units")
    for key, _, span in (word.partition("=") for word in words(text)):
        if axis := find_name(key.strip(), layout.axes):  # a radius has the unit of the axis before it
            wanted = layout.coords[axis].attrs.get("units")
        if not is_stated(wanted):
            remark(source, f"the data's axes have no unit, so regions in {given} are used as they are")
        convert = conversion(given, wanted, f"{source}: the region {text}")
        try:
            limits = [f"{convert(float(limit)):.12g}" if limit.strip() else "" for limit in span.split(":")]
        except ValueError:
            return text  # to be refused as it was typed
        parts.append(f"{key}={':'.join(limits)}")
    return ",".join(parts)


@dataclass(frozen=True)
class Averages:
    """The operator from a field to some means. Channels with the same region share its cells."""

    variable: np.ndarray  # of each mean
    cells: list[tuple[np.ndarray, np.ndarray]]  # of each mean: ascending points, and their sizes

    @classmethod
    def of(cls, means: Collection[RegionMean], layout: Layout) -> "Averages":
        if not means:
            return cls(np.zeros(0, int), [])
        cells = cache(Space.of_points(layout).cells)
        return cls(np.array([mean.variable for mean in means]), [cells(mean.region) for mean in means])

    def sums(self, columns: Sequence[np.ndarray], points: slice) -> np.ndarray:
        """(2, time, mean): Σ size × value and Σ size, over those of a block's points that have a value.

        `columns` has a (time, point) array for each variable. The sums of blocks add up.
        """
        sums = np.zeros((2, len(columns[0]), len(self.variable)))
        for index, (variable, (cells, sizes)) in enumerate(zip(self.variable, self.cells, strict=True)):
            own = _within(cells, points)
            values = columns[variable][:, cells[own] - points.start]
            present = ~np.isnan(values)
            values[~present] = 0
            # Unlike a product, einsum sums in double precision without a copy in it.
            sums[:, :, index] = [np.einsum("tp,p->t", part, sizes[own]) for part in (values, present)]
        return sums

    def read(self, blocks: Blocks) -> np.ndarray:
        """The (time, mean) values, from a pass over the blocks that the regions reach."""
        reached = [points for points in blocks.ranges if self._reaches(points)]
        parts = run(_block_sums, reached, "Averaging over regions", blocks, self) if reached else ()
        return means_from(sum(parts, np.zeros((2, len(blocks.field), len(self.variable)))))

    def _reaches(self, points: slice) -> bool:
        return any(len(cells[_within(cells, points)]) for cells, _ in self.cells)


def means_from(sums: np.ndarray) -> np.ndarray:
    """From `Averages.sums`; NaN where a region has no value."""
    totals, sizes = sums
    return totals / np.where(sizes > 0, sizes, np.nan)


def extent_of(layout: Layout) -> str:
    return listing(
        f"{a} {float(layout.coords[a].min()):g} to {float(layout.coords[a].max()):g}" for a in layout.axes
    )


def _within(ascending: np.ndarray, points: slice) -> slice:
    return slice(*np.searchsorted(ascending, [points.start, points.stop]))


def _block_sums(points: slice, blocks: Blocks, averages: Averages) -> np.ndarray:
    return averages.sums(blocks.read(points), points)
