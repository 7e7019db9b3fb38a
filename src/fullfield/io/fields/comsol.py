"""COMSOL's spreadsheet exports, which have a column for each expression at each time or parameter value."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from fullfield.field.units import conversion
from fullfield.io.delimited import split
from fullfield.io.fields.zones import Zone, axis_of
from fullfield.io.text import encoding_of
from fullfield.messages import FullfieldError

_LONGEST_LINE = 2**24
_BRACKETS = r"\((?:[^()]|\([^()]*\))*\)"
_TIME_UNIT = r"[mµμun]?s|min|h|d|a"
_SETTING = rf"[\w.]+=[^\s,;]+(?: (?:{_TIME_UNIT})(?=[,;]|\s\s|$))?"
# As in "spf.U (m/s) @ t=0.1, Re=100".
_HEADING = re.compile(
    rf"(?:[^\s,;()]|{_BRACKETS})+(?: {_BRACKETS})?(?: @ (?:\d+: )?{_SETTING}(?:[,;] ?{_SETTING})*)?"
)
_TIME = re.compile(rf"(?<![\w.])(?:t|Time)=([-+.\deE]+)(?:[ \[]({_TIME_UNIT})\b\]?)?")


def header_of(path: Path) -> list[str] | None:
    """The comments and the first row, if the file is COMSOL's."""
    with path.open(encoding=encoding_of(path), errors="replace") as file:
        lines = [file.readline(_LONGEST_LINE).removeprefix("\N{BYTE ORDER MARK}")]
        while lines[-1].startswith("%"):
            lines.append(file.readline(_LONGEST_LINE))
    if not re.search(r"^% Version\W+COMSOL| @ \S+=", "".join(lines[:-1]), re.MULTILINE):
        return None
    return "".join(lines).splitlines()


def parse(header: list[str], source: Path) -> list[Zone]:
    """A zone for each solution."""
    head, line, first = "\n".join(header), header[-2].lstrip("% "), header[-1]
    if line.strip() in ("Grid", "Coordinates"):
        raise FullfieldError(f"{source} has COMSOL's grid or sectionwise layout. Export it as a spreadsheet.")
    separator = next((mark for mark in ",;\t" if mark in first), " ")
    columns = _columns(source, len(header) - 1, separator)
    headings = _headings(line, separator, len(columns), source)
    count = int(_setting(head, "Dimension") or sum(" @ " not in heading for heading in headings))
    unit = _setting(head, "Length unit")
    axes = [heading if axis_of(heading) else "x" for heading in headings[:count]]  # r, if axisymmetric
    axes = [f"{axis} [{unit}]" if unit else axis for axis in axes]
    remarks = tuple(f"{name} is taken as x" for name in headings[:count] if not axis_of(name))

    solutions: dict[str, dict[str, np.ndarray]] = {}
    for heading, column in zip(headings[count:], columns[count:], strict=True):
        name, _, settings = heading.partition(" @ ")
        solutions.setdefault(settings, {})[name] = column
    time_unit = next((found[2] or "" for found in map(_TIME.search, solutions) if found), "")
    zones = []
    for settings, fields in solutions.items():
        time = _time(settings, time_unit, source)
        case = _TIME.sub("", re.sub(r"^\d+: ", "", settings)).strip(",; ")
        values = [*columns[:count], *fields.values()]
        zones.append(
            Zone("COMSOL", [*axes, *fields], values, time, case=case, remarks=remarks, time_unit=time_unit)
        )
    return zones


def _time(settings: str, unit: str, source: Path) -> float | None:
    found = _TIME.search(settings)
    return conversion(found[2], unit, f"{source}: the time")(float(found[1])) if found else None


def _columns(path: Path, skipped: int, separator: str) -> list[np.ndarray]:
    options = {"header": None, "dtype": float, "keep_default_na": False, "na_values": ["NaN"]}
    try:
        gap = r"\s+" if separator == " " else separator
        table = pd.read_csv(
            path, sep=gap, skiprows=skipped, encoding=encoding_of(path), encoding_errors="replace", **options
        )
    except ValueError:
        raise FullfieldError(
            f"{path} is cut short, or has complex numbers or text. Export real values, as with real(p)."
        ) from None
    return [column.to_numpy() for _, column in table.items()]


def _setting(head: str, name: str) -> str:
    found = re.search(rf"^% {name}[:,;]\s*(\S+)", head, re.MULTILINE)
    return found[1] if found else ""


def _headings(line: str, separator: str, count: int, source: Path) -> list[str]:
    """A heading may hold the separator, and long ones are only one space apart."""
    plain = re.split(r"\s{2,}", line.strip()) if separator == " " else split(line, separator)
    headings = plain if len(plain) == count else _HEADING.findall(line)
    if len(headings) != count:
        raise FullfieldError(f"{source} has {count} columns but {len(headings)} headings. Export it again.")
    return headings
