"""A zone is one block of columns from a text file. Here its headings get their meaning."""

import io
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pandas as pd

from fullfield.field.missing import MISSING_FROM
from fullfield.io.cells import COMMENT, SPREADSHEET_ERROR, split_unit
from fullfield.io.fields.flags import is_flag
from fullfield.io.headings import is_snapshot_time, time_unit_of
from fullfield.messages import FullfieldError, listing

_AXIS = dict(zip("xyz012ijk", "xyz" * 3, strict=True))
_COORDINATE = re.compile(
    r"([xyz])(?:/\w+|[-_ ]?(?:coord|coordinate|pos|position))?"
    r"|(?:points?|coords?|coordinates?|position|centroid)[ _:\[]?([xyz012ijk])\]?"
)
_COMPONENT = re.compile(r"(.+?)(?:\[([ijk012xyz])\]|:([012xyz])|_([012]))")
_SPACED_UNIT = re.compile(r"(.+?)\s+((?:mm|cm|m|um|px|pixels?|pix|1)(?:/m?s)?)")
_LABELS = re.compile(
    r"unnamed: \d+|index|id|(?:node|cell|point)[ _-]?(?:number|id|zone|partition)|vtk.*"
    r"|time[ _-]?step|iteration|frame|sig2noise|s2n|snr"
)


@dataclass
class Zone:
    kind: str  # the program that wrote it
    headings: list[str]
    columns: list[np.ndarray]
    time: float | None = None
    shape: tuple[int, ...] = ()  # of an ordered zone: I, J, K
    elements: tuple[str, np.ndarray] | None = None  # of a finite-element zone: their type and nodes
    centred: frozenset[int] = frozenset()  # the columns that hold one value a cell
    strand: int | None = None  # Tecplot: 0 for a zone that stands through all times
    case: str = ""  # the parameters of its solution, where a file has several
    guessed: bool = False  # whether the file has no headings
    remarks: tuple[str, ...] = ()
    time_unit: str = ""  # where no heading of a column states it


@dataclass
class Meaning:
    positions: dict[str, np.ndarray] = field(default_factory=dict)
    fields: dict[str, np.ndarray] = field(default_factory=dict)
    attrs: dict[str, dict[str, str]] = field(default_factory=dict)
    centred: set[str] = field(default_factory=set)
    flags: dict[str, np.ndarray] = field(default_factory=dict)
    volume: np.ndarray | None = None
    remarks: list[str] = field(default_factory=list)


@lru_cache
def name_and_unit(heading: str) -> tuple[str, str]:
    if _COMPONENT.fullmatch(heading) or _COORDINATE.fullmatch(heading.lower()):
        return heading, ""
    spaced = _SPACED_UNIT.fullmatch(heading)
    return (spaced[1], spaced[2]) if spaced else split_unit(heading)


@lru_cache
def axis_of(heading: str) -> str | None:
    found = _COORDINATE.fullmatch(name_and_unit(heading)[0].lower())
    return _AXIS[found[1] or found[2]] if found else None


def times_of(zone: Zone) -> np.ndarray | None:
    found = (at for at, heading in enumerate(zone.headings) if is_snapshot_time(heading))
    return next((zone.columns[at] for at in found), None)


def time_unit(zone: Zone) -> str:
    """A heading's unit is not that of a time stated beside its column, as in Tecplot's SOLUTIONTIME."""
    times = times_of(zone)
    if times is None or (zone.time is not None and not np.isclose(zone.time, times[0], atol=0)):
        return zone.time_unit
    return time_unit_of(next(filter(is_snapshot_time, zone.headings)))


def understand(zone: Zone, source: object) -> Meaning:
    meaning, labels = Meaning(remarks=list(zone.remarks)), []
    for number, (heading, values) in enumerate(zip(zone.headings, zone.columns, strict=True)):
        name, unit = name_and_unit(heading)
        axis = axis_of(heading) if is_position(zone, number) else None
        if not axis and axis_of(heading) and number not in zone.centred:
            meaning.remarks.append(f"{name} is taken as a variable; for a position, write it like x, after y")
        if axis and axis not in meaning.positions:
            meaning.positions[axis], meaning.attrs[axis] = values, {"units": unit} if unit else {}
        elif is_flag(name):
            meaning.flags[name] = values
        elif name.lower() in ("volume", "cell-volume", "cell volume") and not zone.centred:
            meaning.volume = values
        elif _LABELS.fullmatch(name.lower()) or (axis and np.array_equal(values, meaning.positions[axis])):
            labels.append(name)
        elif name and not (is_snapshot_time(heading) and (values == values[0]).all()):
            _add_field(meaning, zone, number, source)
    if labels:
        meaning.remarks.append(f"left out {listing(labels)}, taken for labels or measures of quality")
    _check_positions(meaning.positions, zone, source)
    meaning.positions = dict(sorted(meaning.positions.items()))
    return meaning


def is_position(zone: Zone, number: int) -> bool:
    axis = axis_of(zone.headings[number])
    return bool(axis) and number not in zone.centred and not (axis == "z" and _is_variable_z(zone, number))


def _is_variable_z(zone: Zone, number: int) -> bool:
    """In combustion, Z is the mixture fraction. A position is written like x and y, and is beside them."""
    name = name_and_unit(zone.headings[number])[0]
    others = [at for at, heading in enumerate(zone.headings) if axis_of(heading) in ("x", "y")]
    if len(name) > 1 or len(others) != 2 or not np.ptp(zone.columns[number]):
        return False
    unlike = all(zone.headings[at][0].isupper() != name.isupper() for at in others)
    apart = min(abs(at - number) for at in others) > 1
    return unlike or (apart and zone.kind == "Tecplot" and rank_of(zone) < 3)


def rank_of(zone: Zone) -> int:
    """1 for a line, 2 for a surface, 3 for a volume."""
    if zone.elements:
        return {"LINESEG": 1, "TRIANGLE": 2, "QUADRILATERAL": 2}.get(zone.elements[0], 3)
    return sum(size > 1 for size in zone.shape)


def _add_field(meaning: Meaning, zone: Zone, number: int, source: object) -> None:
    (name, unit), values = name_and_unit(zone.headings[number]), zone.columns[number]
    attrs = {"units": unit} if unit else {}
    part = _COMPONENT.fullmatch(name)
    if part and (not part[4] or any(name_and_unit(other)[0] == f"{part[1]}_0" for other in zone.headings)):
        name, attrs["vector"] = part[1] + _AXIS[part[2] or part[3] or part[4]], part[1]
    name = name.replace("/", "_") + "_field" * (name in ("x", "y", "z"))
    if name in meaning.fields:
        raise FullfieldError(f"{source} has two columns called {name}. Rename one.")
    absurd = abs(values) >= MISSING_FROM
    meaning.fields[name] = np.where(absurd, np.nan, values) if absurd.any() else values
    meaning.attrs[name] = attrs
    meaning.centred |= {name} if number in zone.centred else set()


def _check_positions(positions: dict[str, np.ndarray], zone: Zone, source: object) -> None:
    if not positions:
        raise FullfieldError(
            f"{source} has no columns of positions among {listing(zone.headings)}. "
            "Call them x, y and z, in the file or with --names for all its columns."
        )
    for axis, values in positions.items():
        if not (known := np.isfinite(values)).all():
            raise FullfieldError(
                f"{source} has rows with no position: data row {known.argmin() + 1} lacks its {axis}. "
                "Correct or remove them, or export it again if it is cut short."
            )


def rows(body: str, separator: str, decimal: str, source: object) -> list[np.ndarray]:
    """The columns of `body`, which has no heading: floats, or objects where there is text."""
    content, spaces = body.encode(), separator == " "
    first = body[: body.find("\n")]
    gap = r"\s+" if spaces and first.split(" ") != first.split() else separator
    options = {"header": None, "decimal": decimal}
    with suppress(ValueError):  # nothing but numbers is the usual case, and is parsed much faster
        table = pd.read_csv(io.BytesIO(content), sep=gap, dtype=float, na_filter=False, **options)
        return list(table.to_numpy().T)
    if "#" in body:
        # Infinity counts as missing later on; a row of NaN would be dropped here as blank.
        body = re.sub(SPREADSHEET_ERROR, "inf", COMMENT.sub("", body))
    lenient = {"skipinitialspace": True, "low_memory": False}
    table = pd.read_csv(io.StringIO(body), sep=r"\s+" if spaces else separator, **options, **lenient)
    if table[table.columns[-1]].hasnans:  # pandas fills short rows in silence
        # Between separators, a row may leave out its last empty cells, unless it is the unfinished last one.
        lines = body.split("\n") if spaces else [body.rpartition("\n")[2]]
        counts = [len(line.split(None if spaces else separator)) for line in lines if line.strip()]
        if min(counts, default=np.inf) < table.shape[1]:
            raise FullfieldError(
                f"{source} has a row with too few values. It may be cut short: export it again."
            )
    table = table.dropna(how="all")
    return [column.to_numpy(float if column.dtype.kind in "fiub" else object) for _, column in table.items()]


def lattice(positions: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], np.ndarray] | None:
    """If the points fill a grid: its rising axes, slowest first, and the row at each of its nodes."""
    count, lines, node = len(next(iter(positions.values()))), {}, np.zeros(1, int)
    size = 1
    for axis in reversed(positions):
        codes, line = pd.factorize(positions[axis], sort=True)
        if (size := size * len(line)) > count:
            return None
        if len(line) > 1:
            lines[axis], node = line, node * len(line) + codes
    if len(lines) < 2 or size != count:
        return None
    row = np.full(count, -1)
    row[node] = np.arange(count)
    return (lines, row.reshape([len(line) for line in lines.values()])) if row.min() >= 0 else None
