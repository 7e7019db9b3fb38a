"""The values of one or several runs, read by snapshots or by blocks of points."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from fullfield.field.clock import STEP_TOLERANCE, is_dated, usual_step
from fullfield.field.layout import Layout
from fullfield.field.missing import Markers
from fullfield.field.runs import described, names_of
from fullfield.field.times import time_dimension
from fullfield.field.understand import (
    fields_only,
    find_name,
    layout_of,
    on_layout,
    source_of,
    words,
)
from fullfield.messages import FullfieldError, gathered, listing, note, remark

BLOCK_BYTES = 2**26


@dataclass(frozen=True)
class Field:
    layout: Layout
    parts: tuple[xr.Dataset, ...]  # one for each source, on the layout's points
    times: np.ndarray
    runs: np.ndarray  # a label for each snapshot; times increase within a run
    source: str
    markers: dict[str, Markers]  # of each variable
    about: pd.DataFrame  # a row for each label of a run, selected or not; see `runs.described`

    @classmethod
    def of(
        cls,
        data: xr.Dataset | Sequence[xr.Dataset],
        variables: str | Iterable[str] | None = None,
        periodic: str | Iterable[str] | None = None,
    ) -> "Field":
        datasets = [data] if isinstance(data, xr.Dataset) else list(data)
        with gathered():
            first = fields_only(datasets[0], variables)
            layout, source = layout_of(first), source_of(first)
            others = [on_layout(fields_only(d, layout.variables), layout, source) for d in datasets[1:]]
            _refuse_mixed_clocks([first, *others])
            ordered = [_in_time_order(part, layout) for part in [first, *others]]
        parts, times, runs = zip(*ordered, strict=True)
        starts = np.cumsum([0, *(run.max() + 1 for run in runs[:-1])])
        labels = np.concatenate([run + start for run, start in zip(runs, starts, strict=True)])
        markers = {
            name: Markers([run.variables[name] for run in (first, *others)], f"{source}, {name}")
            for name in layout.variables
        }
        about = pd.DataFrame(
            [row for pair in zip([first, *others], runs, strict=True) for row in described(*pair)]
        )
        field = cls(layout, parts, np.concatenate(times), labels, source, markers, about)
        steps = np.array([usual_step(t) for t in times])
        if (abs(steps / field.step - 1) > STEP_TOLERANCE).any():
            note(f"The runs differ in time step; only snapshots {field.step:g} apart count as consecutive.")
        for axis in words(periodic):
            field = field._wrapped(axis)
        return field

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def dtype(self) -> np.dtype:
        return np.result_type(np.float32, *(v.dtype for part in self.parts for v in part.data_vars.values()))

    @property
    def nbytes(self) -> int:
        return len(self) * len(self.layout.variables) * self.layout.size * self.dtype.itemsize

    @cached_property
    def step(self) -> float:
        """The usual time between snapshots of a run; NaN if every snapshot stands alone."""
        steps = np.diff(self.times)[np.diff(self.runs) == 0]
        return usual_step(np.cumsum(np.r_[0, steps]))

    @property
    def follows(self) -> np.ndarray:
        """For each snapshot, whether it comes one step after the one before, in the same run."""
        regular = abs(np.diff(self.times) / self.step - 1) <= STEP_TOLERANCE
        return np.r_[False, regular & (np.diff(self.runs) == 0)]

    @property
    def run_names(self) -> list[str]:
        """By label."""
        return names_of(self.about)

    def as_cases(self) -> "Field":
        """With each snapshot as a run of its own."""
        about = self.about.iloc[self.runs].reset_index(drop=True)
        return replace(self, runs=np.arange(len(self)), about=about)

    def with_uniform(self, variables: dict[str, np.ndarray]) -> "Field":
        """With further variables, each with one value for a whole snapshot. They take no memory."""
        layout, parts, start = self.layout, [], 0
        for part in self.parts:
            like, stop = part[layout.variables[0]], start + part.sizes[layout.clock.dim]
            own = {
                name: xr.Variable(layout.clock.dim, v[start:stop].astype(self.dtype))
                for name, v in variables.items()
            }
            parts.append(part.assign({name: v.set_dims(dict(like.sizes)) for name, v in own.items()}))
            start = stop
        attrs = layout.attrs | {name: dict[str, str]() for name in variables}
        markers = self.markers | {name: Markers([], name) for name in variables}
        layout = replace(layout, variables=tuple(attrs), attrs=attrs)
        return replace(self, layout=layout, parts=tuple(parts), markers=markers)

    def without_coordinates(self, names: list[str]) -> "Field":
        coords = self.layout.coords.drop_vars(names, errors="ignore")
        return replace(self, layout=replace(self.layout, coords=coords))

    def times_by_run(self) -> list[np.ndarray]:
        return np.split(self.times, np.flatnonzero(np.diff(self.runs)) + 1)

    def select(self, rows: slice | np.ndarray) -> "Field":
        """Some of the snapshots, still unread; `rows` must ascend."""
        index, parts, start = np.arange(len(self))[rows], [], 0
        for part in self.parts:
            length = part.sizes[self.layout.clock.dim]
            own = index[(index >= start) & (index < start + length)] - start
            if len(own):
                chosen = slice(own[0], own[-1] + 1) if np.ptp(own) < len(own) else own
                parts.append(part.isel({self.layout.clock.dim: chosen}))
            start += length
        return replace(self, parts=tuple(parts), times=self.times[index], runs=self.runs[index])

    def loaded(self) -> "Field":
        return replace(self, parts=tuple(part.compute() for part in self.parts))

    def read(self, points: slice = slice(None)) -> list[np.ndarray]:
        """A (time, point) array for each variable. Never write to them: they may be the user's own."""
        order = (self.layout.clock.dim, *self.layout.dims)
        pieces = [[part.isel(box).compute() for box in self.layout.boxes(points)] for part in self.parts]
        columns = []
        for name in self.layout.variables:
            grid = [[box.variables[name].transpose(*order).values for box in boxes] for boxes in pieces]
            grid = [[values.reshape(len(values), -1) for values in row] for row in grid]
            values = grid[0][0] if len(grid) == len(grid[0]) == 1 else np.block(grid)
            columns.append(self.markers[name].clean(values))
        return columns

    def periods(self) -> list[slice]:
        """Consecutive ranges of snapshots that each fit in a block."""
        length = max(BLOCK_BYTES * len(self) // self.nbytes, 1)
        return [slice(start, min(start + length, len(self))) for start in range(0, len(self), length)]

    def snapshots(self) -> Iterator[tuple[slice, list[np.ndarray]]]:
        """One pass in time order: each range of snapshots, with a (time, point) array for each variable."""
        for rows in self.periods():
            yield rows, self.select(rows).read()

    def _wrapped(self, name: str) -> "Field":
        layout = self.layout
        axis = find_name(name, layout.axes)
        if axis is None or not layout.is_grid or layout.coords.sizes[axis] < 3:
            axes = listing(layout.axes) if layout.is_grid else "none, as it is a mesh"
            raise FullfieldError(f"--periodic {name}: the grid axes of {self.source} are {axes}.")
        values = layout.coords[axis].values.astype(float)
        last = self.select(slice(-1, None)).read()
        planes = [np.moveaxis(v.reshape(layout.shape), layout.dims.index(axis), 0) for v in last]
        # A repeated end differs from the start far less than a neighbouring plane does.
        across, beside = (sum(np.nansum(abs(p[-1] - p[i])) for p in planes) for i in (0, -2))
        period = np.ptp(values) + (0 if across < 1e-2 * beside else abs(values[-1] - values[-2]))
        return replace(self, layout=replace(layout, periods={axis: float(period)} | layout.periods))


def _refuse_mixed_clocks(runs: list[xr.Dataset]) -> None:
    sources = {is_dated(run[dim]): source_of(run) for run in runs if (dim := time_dimension(run))}
    if len(sources) > 1:
        raise FullfieldError(
            f"{sources[True]} has dates and {sources[False]} has plain times. Give every run the same kind."
        )


def _in_time_order(data: xr.Dataset, layout: Layout) -> tuple[xr.Dataset, np.ndarray, np.ndarray]:
    """The bare values of `data`, with the time and run of each snapshot."""
    dim, own, source = layout.clock.dim, time_dimension(data), source_of(data)
    if own is None or own not in data[layout.variables[0]].dims:
        time = data[dim].values.reshape(1) if dim in data.coords and not data[dim].ndim else [0]
        data = xr.Dataset({name: data[name].variable for name in layout.variables}).expand_dims({dim: time})
    elif own != dim:
        data = data.rename({own: dim})
    if dim not in data.coords:
        remark(source, "no times are stated, so the snapshots are counted from 0")
    times = layout.clock.numbers(data[dim].values)
    runs = np.zeros(len(times), int)
    if "run" in data.coords and data["run"].dims == (dim,):
        runs = np.cumsum(np.r_[0, data["run"].values[1:] != data["run"].values[:-1]])
    if not np.isfinite(times).all():
        raise FullfieldError(f"{source} has snapshots with no time; drop them or give them one.")
    order = np.lexsort((times, runs))
    if ((np.diff(times[order]) == 0) & (np.diff(runs) == 0)).any():
        raise FullfieldError(
            f"{source} repeats a time. Drop the repeats, or give separate runs as separate files."
        )
    values = xr.Dataset({name: data[name].variable for name in layout.variables})
    return (values.isel({dim: order}) if (np.diff(order) < 0).any() else values), times[order], runs
