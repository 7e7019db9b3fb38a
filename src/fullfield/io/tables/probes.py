"""The output of OpenFOAM's `probes` function object, as a sensor table and as readings."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fullfield.field.missing import MISSING_FROM
from fullfield.io.cells import number
from fullfield.io.tables.functions import COMPONENTS, finished_rows
from fullfield.messages import FullfieldError, listing, note

_PROBE = re.compile(r"^# *Probe +(\d+) +\((\S+) (\S+) (\S+?)\)(.*)", re.MULTILINE)
_COLUMNWISE = re.compile(
    r"#\s+x\s(.+)\n#\s+y\s(.+)\n#\s+z\s(.+)\n#\s+Time"
)  # foam-extend, and OpenFOAM to 2.2


@dataclass
class _Run:
    """One field's file from one start of the solver."""

    field: str
    region: str  # where the probes are in several
    positions: dict[str, tuple[float, ...]]
    lost: list[str]
    readings: pd.DataFrame


def is_probes(path: Path) -> bool:
    if path.is_dir():
        return bool(_files(path))
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(
            re.match(
                rb"# *Probe +\d+ +\(|#\s+x\s+[-\d][-+.\de \t]*\r?\n#\s+y\s",
                file.readline(2**20) + file.read(64),
            )
        )


def _files(path: Path) -> list[Path]:
    """The probe files at or under `path`, earlier runs first."""
    if not path.is_dir():
        return [path]
    timed = [file for file in path.glob("*/*") if number(file.parent.name) is not None]
    if not timed:  # they may lie under a region
        timed = [file for file in path.glob("*/*/*") if number(file.parent.name) is not None]
    files = [file for file in [*path.glob("*"), *timed] if file.is_file() and is_probes(file)]
    return sorted(files, key=lambda file: (number(file.parent.name) or 0, file.name))


def _read_run(path: Path, region: str) -> _Run | None:
    found = finished_rows(path)
    if not found:
        return None
    head, first, values = found
    probes = _PROBE.findall(head)
    if columnwise := _COLUMNWISE.match(head):
        places = zip(*(line.split() for line in columnwise.groups()), strict=False)
        probes = [(index, *xyz, "") for index, xyz in enumerate(places)]
    prefix = f"{region}_probe" if region else "probe"
    try:
        positions = {f"{prefix}{index}": tuple(map(float, xyz)) for index, *xyz, _ in probes}
    except ValueError as error:
        raise FullfieldError(f"{path} is a damaged probe file: {error}.") from None
    lost = [f"{prefix}{index}" for index, *_, remark in probes if "Not Found" in remark]
    components = COMPONENTS.get(len(first.partition("(")[2].partition(")")[0].split()) or 1, [])
    width = values.shape[1] - 1
    # With `includeOutOfBounds false`, lost probes have a heading but no column.
    written = [name for name in positions if name not in lost or width == len(positions) * len(components)]
    if not width or width != len(written) * len(components):
        raise FullfieldError(
            f"{path} is a damaged probe file: {len(positions)} probes, {width} values a row."
        )
    # openfoam.org marks no probe as lost, and writes a huge number for it.
    empty = (abs(values[:, 1:]) >= MISSING_FROM).all(0).reshape(len(written), -1).all(1)
    lost += [name for name, is_empty in zip(written, np.ravel(empty), strict=True) if is_empty]
    field = path.name.removesuffix(f"_{path.parent.name}")  # a rerun writes p_0 beside p
    columns = pd.MultiIndex.from_product([written, [field + component for component in components]])
    readings = pd.DataFrame(values[:, 1:], pd.Index(values[:, 0], name="time"), columns)
    readings = readings.loc[:, ~columns.get_level_values(0).isin(lost)]
    return _Run(field, region, positions, lost, readings)


def read_probes(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The sensor table, with a row for each probe and variable, and the readings."""
    files = _files(path)
    several = len({file.absolute().parents[1] for file in files if file.parent != path}) > 1
    runs = [run for file in files if (run := _read_run(file, file.parents[1].name if several else ""))]
    if not runs:
        raise FullfieldError(f"{path} holds no probe readings yet. Let the solver write a time step.")
    positions: dict[str, tuple[float, ...]] = {}
    fields: dict[tuple[str, str], pd.DataFrame] = {}
    for run in runs:
        for name, position in run.positions.items():
            if not np.allclose(positions.setdefault(name, position), position, rtol=1e-5, atol=0):
                raise FullfieldError(f"{path}: {name} moved between runs. Give one run's folder instead.")
        earlier, times = fields.get((run.region, run.field), run.readings.iloc[:0]), run.readings.index
        kept = earlier[(earlier.index < times.min()) | (earlier.index > times.max())]
        fields[run.region, run.field] = pd.concat([kept, run.readings])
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
