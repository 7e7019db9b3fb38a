"""Formats that are read a whole snapshot at a time, as one lazy Dataset on the first snapshot's points."""

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fullfield.field.lazy import Key
from fullfield.field.units import conversion
from fullfield.io.catalog import folder_times
from fullfield.io.failures import reading
from fullfield.io.fields.hints import Hints
from fullfield.io.fields.lazy import Together, deferred, take
from fullfield.messages import FullfieldError, listing, remark


@dataclass(frozen=True)
class Snapshot:
    fields: Mapping[str, np.ndarray]
    geometry: tuple[np.ndarray, ...]  # if these are equal, so are the points and their order
    positions: Callable[[], np.ndarray] | None = None  # of a mesh, whose points may come in any order
    units: Mapping[str, str] = field(default_factory=dict)  # of the fields, where each file states its own


Load = Callable[[int, list[str]], Snapshot]  # picklable; may return more fields than were asked for


def lazy_series(
    load: Load,
    first: Snapshot,
    labels: Sequence[object],
    times: np.ndarray | None,
    dims: tuple[str, ...],
    coords: Mapping[str, Any],
    attrs: Mapping[str, Mapping[str, str]],
    keep: np.ndarray | None = None,
) -> xr.Dataset:
    """`labels` name the snapshots in messages. `keep` picks and orders points.

    `times` is None if the files state none; a lone snapshot is then steady.
    """
    fields = {name: values if keep is None else values[keep] for name, values in first.fields.items()}
    shown = _shown_names(fields, coords, dims, labels[0])
    names = list(shown)
    if not names:
        raise FullfieldError(f"{labels[0]} holds positions but no field values. Export it with its fields.")
    if times is None and len(labels) == 1:
        return xr.Dataset({shown[name]: (dims, fields[name], attrs.get(name)) for name in names}, coords)
    together = Together(_Reader(load, [str(label) for label in labels], keep, first), names)
    variables = {}
    for name in names:
        shape = fields[name].shape
        data = deferred(partial(together.fetch, name), (len(labels), *shape), fields[name].dtype, labels[0])
        encoding = {"preferred_chunks": {"time": 1, **dict(zip(dims, shape, strict=True))}}
        variables[shown[name]] = xr.Variable(("time", *dims), data, attrs.get(name), encoding)
    return xr.Dataset(variables, coords if times is None else {"time": times, **coords})


def _shown_names(
    fields: Mapping[str, np.ndarray], coords: Mapping[str, Any], dims: tuple[str, ...], source: object
) -> dict[str, str]:
    """The name of each field in the Dataset. One named like a coordinate is renamed, unless it repeats it."""
    shown = {name: name for name in fields}
    for name in sorted(set(fields) & {*coords, *dims, "time"}):
        values = fields[name]
        repeated = values.flat[0]
        if name in coords:
            sizes = dict(zip(dims, values.shape, strict=True))
            repeated = xr.Dataset(coords=coords).variables[name].set_dims(sizes)
        if np.allclose(values, repeated, atol=0, equal_nan=True):
            remark(source, f"left out {shown.pop(name)}, which repeats a coordinate")
        else:
            shown[name] = f"{name}_field"
            remark(source, f"the variable {name} is named like a coordinate, so it is called {name}_field")
    return shown


class _Reader:
    def __init__(
        self, load: Load, labels: list[str], keep: np.ndarray | None, first: Snapshot | None
    ) -> None:
        self.load, self.labels, self.keep, self.first = load, labels, keep, first
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple:
        return _Reader, (self.load, self.labels, self.keep, None)

    def __call__(self, key: Key, names: list[str]) -> dict[str, np.ndarray]:
        wanted = np.arange(len(self.labels))[key[0]]
        with self.lock, reading(self.labels[0]):
            first = self.first = self.first or self.load(0, names)
        stacks = {}
        for row, index in enumerate(np.atleast_1d(wanted) if wanted.size else [0]):
            with reading(self.labels[index]):
                known = index == 0 and set(names) <= set(first.fields)
                snapshot = first if known else self.load(int(index), names)
            if absent := [name for name in names if name not in snapshot.fields]:
                raise FullfieldError(
                    f"{self.labels[index]} lacks {listing(absent)}, or it is damaged there. "
                    "Remove that snapshot, or pick other variables with --vars."
                )
            order = _matching(first, snapshot, self.labels[index])
            if self.keep is not None:
                order = self.keep if order is None else order[self.keep]
            for name in names:
                values = take(
                    snapshot.fields[name] if order is None else snapshot.fields[name][order], key[1:]
                )
                subject = f"{self.labels[index]}: {name}"
                values = conversion(snapshot.units.get(name), first.units.get(name), subject)(values)
                if name not in stacks:
                    stacks[name] = np.empty((wanted.size, *values.shape), values.dtype)
                stacks[name][row : row + 1] = values
        return {name: stack if wanted.ndim else stack[0] for name, stack in stacks.items()}


def _matching(first: Snapshot, other: Snapshot, label: str) -> np.ndarray | None:
    """Where each point of `first` is found in `other`; None if in the same place."""
    if other is first or (
        len(first.geometry) == len(other.geometry) and all(map(_same, first.geometry, other.geometry))
    ):
        return None
    if first.positions and other.positions:
        ours, theirs = first.positions(), other.positions()
        if ours.shape == theirs.shape:
            from scipy.spatial import KDTree

            distance, index = KDTree(theirs).query(ours)
            if distance.max() <= 2 * _tolerance(ours):
                return index
        else:
            raise FullfieldError(
                f"{label} has {len(theirs):,} points and the first snapshot {len(ours):,}. It is cut short, "
                "or on another mesh: resample the series onto one fixed mesh."
            )
    raise FullfieldError(
        f"{label} has another mesh than the first snapshot. "
        "Moving or adapting meshes are not supported: resample the series onto one fixed mesh."
    )


def _same(ours: np.ndarray, theirs: np.ndarray) -> bool:
    if np.array_equal(ours, theirs):
        return True
    close = ours.shape == theirs.shape and ours.dtype.kind == "f"
    return bool(close and abs(ours - theirs).max() <= _tolerance(ours))


def _tolerance(positions: np.ndarray) -> float:
    return 5e-6 * float(abs(positions).max())  # text files commonly keep six digits


def file_times(
    paths: list[Path], hints: Hints, peek: Callable[[Path], float | None] | None
) -> tuple[list[Path], np.ndarray | None]:
    """The files in order, with the times that `peek` finds in them or that their folders give.

    There are no times if none are stated, or if `--dt` replaces those of several files.
    """
    stated: list[Any] = [None]
    if peek and (len(paths) == 1 or not hints.dt):
        stated = []
        for path in paths:
            with reading(path):
                stated.append(peek(path))
    if not _usable(stated) and not hints.dt:
        stated = folder_times(paths) or stated
    if _usable(stated):
        return [paths[n] for n in np.argsort(stated)], np.sort(np.array(stated, float))
    if peek and not hints.dt and len(paths) > 1:
        remark(paths[0].parent, "times are missing or repeated, so the files are taken in order of name")
    _remark_on_numbering(paths)
    return paths, None


def _usable(times: list[Any]) -> bool:
    return None not in times and len(set(times)) == len(times)


def _remark_on_numbering(paths: list[Path]) -> None:
    numbers = [re.findall(r"\d+(?:\.\d+)?", path.name) for path in paths]
    if len({len(found) for found in numbers}) > 1:
        return
    counters = [column for column in zip(*numbers, strict=True) if len(set(column)) > 1]
    steps = np.diff([float(number) for number in counters[0]]) if len(counters) == 1 else np.ones(1)
    if len(gaps := np.flatnonzero(~np.isclose(steps, steps.min(), atol=0))):
        jump = f"the numbering jumps from {paths[gaps[0]].name} to {paths[gaps[0] + 1].name}"
        remark(paths[0].parent, f"{jump}; the files are taken as evenly spaced in time")
