"""A zone is one block of columns from a text file. Here its headings get their meaning."""

import io
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pandas as pd

from fullfield.field.missing import MISSING_FROM
from fullfield.io.cells import split_unit
from fullfield.messages import FullfieldError, listing

_AXIS = dict(zip("xyz012ijk", "xyz" * 3, strict=True))
_COORDINATE = re.compile(
    r"([xyz])(?:/\w+|[-_ ]?(?:coord|coordinate|pos|position))?"
    r"|(?:points?|coords?|coordinates?|position|centroid)[ _:\[]?([xyz012ijk])\]?"
)
_COMPONENT = re.compile(r"(.+?)(?:\[([ijk012xyz])\]|:([012xyz])|_([012]))")
_SPACED_UNIT = re.compile(r"(.+?)\s+((?:mm|cm|m|um|px|pixels?|pix|1)(?:/m?s)?)")
_COUNTERS = re.compile(
    r"|unnamed: \d+|index|id|(?:node|cell|point)[ _]?(?:number|id)|vtk(?!validpointmask).*"
)
_BAD_UP_TO_ZERO = ("chc", "isvalid", "valid", "vtkvalidpointmask")
_BAD_UNLESS_ZERO = ("flag", "flags", "mask", "status")
_QUALITY = ("sig2noise", "s2n", "snr")


@dataclass
class Zone:
    kind: str  # the program that wrote it
    headings: list[str]
    columns: list[np.ndarray]
    time: float | None = None
    shape: tuple[int, ...] = ()  # of an ordered zone: I, J, K
    elements: tuple[str, np.ndarray] | None = None  # of a finite-element zone: their type and nodes
    centred: frozenset[int] = frozenset()  # the columns that hold one value a cell


@dataclass
class Meaning:
    positions: dict[str, np.ndarray] = field(default_factory=dict)
    fields: dict[str, np.ndarray] = field(default_factory=dict)
    attrs: dict[str, dict[str, str]] = field(default_factory=dict)
    centred: set[str] = field(default_factory=set)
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


def is_time(heading: str) -> bool:
    name, unit = name_and_unit(heading)
    return name.lower() == "time" or (name == "t" and unit in ("", "s", "ms"))


def times_of(zone: Zone) -> np.ndarray | None:
    return next((zone.columns[n] for n, heading in enumerate(zone.headings) if is_time(heading)), None)


def understand(zone: Zone, source: object) -> Meaning:
    meaning, flags = Meaning(), {}
    names = [name_and_unit(heading)[0] for heading in zone.headings]
    for number, (heading, values) in enumerate(zip(zone.headings, zone.columns, strict=True)):
        name, unit = name_and_unit(heading)
        key, attrs = name.lower(), {"units": unit} if unit else {}
        if (axis := axis_of(heading)) and axis not in meaning.positions and number not in zone.centred:
            meaning.positions[axis], meaning.attrs[axis] = values, attrs
        elif key in _BAD_UP_TO_ZERO + _BAD_UNLESS_ZERO:
            flags[name] = values
        elif key in ("volume", "cell-volume", "cell volume") and not zone.centred:
            meaning.volume = values
        elif not (is_time(heading) or _COUNTERS.fullmatch(key) or key in _QUALITY):
            if (part := _COMPONENT.fullmatch(name)) and (not part[4] or f"{part[1]}_0" in names):
                name, attrs["vector"] = part[1] + _AXIS[part[2] or part[3] or part[4]], part[1]
            name = name.replace("/", "_")  # NetCDF and HDF5 would take it for a group
            if name in meaning.fields:
                raise FullfieldError(f"{source} has two columns called {name}. Rename one.")
            absurd = abs(values) >= MISSING_FROM
            meaning.fields[name] = np.where(absurd, np.nan, values) if absurd.any() else values
            meaning.attrs[name] = attrs
            meaning.centred |= {name} if number in zone.centred else set()
    if not meaning.positions:
        raise FullfieldError(
            f"{source} has no columns of positions among {listing(zone.headings)}. "
            "Call them x, y and z, in the file or with --names for all its columns."
        )
    if not all(np.isfinite(values).all() for values in meaning.positions.values()):
        raise FullfieldError(f"{source} has rows with no position. It may be cut short: export it again.")
    meaning.positions = dict(sorted(meaning.positions.items()))
    for name, values in flags.items():
        _hide_flagged(meaning, name, values)
    return meaning


def _hide_flagged(meaning: Meaning, name: str, codes: np.ndarray) -> None:
    fields = {key: values for key, values in meaning.fields.items() if len(values) == len(codes)}
    if name.lower() in _BAD_UP_TO_ZERO:
        bad = codes <= 0
    elif codes.all() and codes.max() > 1:
        meaning.remarks.append(f"the codes in {name} are not known, so no vector is hidden by them")
        return
    else:
        bad = codes != 0
        if not bad.any():
            return
        # Some programs mark the good vectors instead, and write zeros for the rest.
        if not bad.all() and not any(np.nan_to_num(values[~bad]).any() for values in fields.values()):
            bad = ~bad
        meaning.remarks.append(f"vectors marked in {name} are missing ({bad.mean():.0%} of the first file)")
    meaning.fields |= {key: np.where(bad, np.nan, values) for key, values in fields.items()}


def rows(body: str, separator: str, decimal: str, source: object) -> list[np.ndarray]:
    """The columns of `body`, which has no heading: floats, or objects where there is text."""
    content, spaces = body.encode(), separator == " "
    first = body[: body.find("\n")]
    gap = r"\s+" if spaces and first.split(" ") != first.split() else separator
    options = {"header": None, "decimal": decimal}
    with suppress(ValueError):  # nothing but numbers is the usual case, and is parsed much faster
        table = pd.read_csv(io.BytesIO(content), sep=gap, dtype=float, na_filter=False, **options)
        return list(table.to_numpy().T)
    lenient = {"skipinitialspace": True, "low_memory": False, "comment": "#"}
    table = pd.read_csv(io.BytesIO(content), sep=r"\s+" if spaces else separator, **options, **lenient)
    if table[table.columns[-1]].hasnans:  # pandas fills short rows in silence
        # Between separators, a row may leave out its last empty cells, unless it is the unfinished last one.
        lines = body.split("\n") if spaces else [body.rpartition("\n")[2]]
        counts = [
            len(line.split(None if spaces else separator)) for line in lines if line.strip()[:1] not in "#"
        ]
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
