"""The output of OpenFOAM's `probes` function object, as a sensor table and as readings."""

import io
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fullfield.io.cells import number
from fullfield.io.text import read_text
from fullfield.messages import FullfieldError, listing, note

_PROBE = re.compile(r"^# *Probe +(\d+) +\((\S+) (\S+) (\S+?)\)(.*)", re.MULTILINE)
_FIRST_ROW = re.compile(r"^ *[-\d].*\n", re.MULTILINE)
_COMPONENTS = {
    1: [""],
    3: ["x", "y", "z"],
    6: ["xx", "xy", "xz", "yy", "yz", "zz"],
    9: [row + column for row in "xyz" for column in "xyz"],
}


@dataclass
class _Run:
    """One field's file from one start of the solver."""

    field: str
    positions: dict[str, tuple[float, ...]]
    lost: list[str]
    readings: pd.DataFrame


def is_probes(path: Path) -> bool:
    if path.is_dir():
        return bool(_files(path))
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.match(rb"# *Probe +\d+ +\(", file.read(32)))


def _files(path: Path) -> list[Path]:
    """The probe files at or under `path`, earlier runs first."""
    if not path.is_dir():
        return [path]
    found = [*path.glob("*"), *(file for file in path.glob("*/*") if number(file.parent.name) is not None)]
    files = [file for file in found if file.is_file() and is_probes(file)]
    return sorted(files, key=lambda file: (number(file.parent.name) or 0, file.name))


def _read_run(path: Path) -> _Run | None:
    text = read_text(path)
    text = text[: text.rfind("\n") + 1]  # the solver may be in the middle of a line
    first = _FIRST_ROW.search(text)
    if not first:
        return None
    probes = _PROBE.findall(text[: first.start()])
    try:
        positions = {f"probe{index}": tuple(map(float, xyz)) for index, *xyz, _ in probes}
        body = text[first.start() :].replace("(", " ").replace(")", " ")
        values = np.loadtxt(io.StringIO(body), ndmin=2)
    except ValueError as error:
        raise FullfieldError(f"{path} is a damaged probe file: {str(error).split(';')[0]}.") from None
    lost = [f"probe{index}" for index, *_, remark in probes if "Not Found" in remark]
    components = _COMPONENTS.get(len(first[0].partition("(")[2].partition(")")[0].split()) or 1, [])
    width = values.shape[1] - 1
    # With `includeOutOfBounds false`, lost probes have a heading but no column.
    written = [name for name in positions if name not in lost or width == len(positions) * len(components)]
    if not width or width != len(written) * len(components):
        raise FullfieldError(
            f"{path} is a damaged probe file: {len(positions)} probes, {width} values a row."
        )
    field = path.name.removesuffix(f"_{path.parent.name}")  # a rerun writes p_0 beside p
    columns = pd.MultiIndex.from_product([written, [field + component for component in components]])
    readings = pd.DataFrame(values[:, 1:], pd.Index(values[:, 0], name="time"), columns)
    readings = readings.loc[:, ~columns.get_level_values(0).isin(lost)]
    return _Run(field, positions, lost, readings)


def read_probes(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The sensor table, with a row for each probe and variable, and the readings."""
    runs = [run for file in _files(path) if (run := _read_run(file))]
    if not runs:
        raise FullfieldError(f"{path} holds no probe readings yet. Let the solver write a time step.")
    positions: dict[str, tuple[float, ...]] = {}
    fields: dict[str, pd.DataFrame] = {}
    for run in runs:
        for name, position in run.positions.items():
            if not np.allclose(positions.setdefault(name, position), position, rtol=1e-5, atol=0):
                raise FullfieldError(f"{path}: {name} moved between runs. Give one run's folder instead.")
        earlier, times = fields.get(run.field, run.readings.iloc[:0]), run.readings.index
        kept = earlier[(earlier.index < times.min()) | (earlier.index > times.max())]
        fields[run.field] = pd.concat([kept, run.readings])
    if lost := dict.fromkeys(name for run in runs for name in run.lost):
        note(f"{path}: left out {listing(lost)}, which OpenFOAM did not find in the mesh.")
    order = {name: index for index, name in enumerate(positions)}
    # Times printed with too few digits repeat; counting the repeats keeps the fields' rows paired.
    counted = [part.set_index(part.groupby(level=0).cumcount(), append=True) for part in fields.values()]
    readings = pd.concat(counted, axis=1).sort_index().droplevel(1)
    channels = sorted(readings.columns, key=lambda channel: order[channel[0]])
    if not channels:
        raise FullfieldError(f"{path}: no probe lies in the mesh. Check probeLocations.")
    rows = [(name, *positions[name], variable) for name, variable in channels]
    sensors = pd.DataFrame(rows, columns=["name", "x", "y", "z", "variable"])
    return sensors, readings[channels].set_axis([".".join(channel) for channel in channels], axis=1)
