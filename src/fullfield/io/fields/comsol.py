"""COMSOL's spreadsheet exports, which have a column for each expression at each time or parameter value."""

import re
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd

from fullfield.field.units import conversion
from fullfield.io.delimited import split
from fullfield.io.fields.zones import Zone, axis_of
from fullfield.messages import FullfieldError

_BRACKETS = r"\((?:[^()]|\([^()]*\))*\)"
_TIME_UNIT = r"[mµμun]?s|min|h|d|a"
_SETTING = rf"[\w.]+=[^\s,;]+(?: (?:{_TIME_UNIT})(?=[,;]|\s\s|$))?"
# As in "spf.U (m/s) @ t=0.1, Re=100".
_HEADING = re.compile(
    rf"(?:[^\s,;()]|{_BRACKETS})+(?: {_BRACKETS})?(?: @ (?:\d+: )?{_SETTING}(?:[,;] ?{_SETTING})*)?"
)
_TIME = re.compile(rf"(?<![\w.])(?:t|Time)=([-+.\deE]+)(?:[ \[]({_TIME_UNIT})\b\]?)?")


def header_of(text: str) -> list[str] | None:
    """The comments and the first row, if the text is COMSOL's."""
    head = re.match(r"((?:%.*\n)+).*", text)
    if not (head and re.search(r"^% Version\W+COMSOL| @ \S+=", head[1], re.MULTILINE)):
        return None
    return head[0].splitlines()


def parse(text: str, header: list[str], source: Path) -> list[Zone]:
    """A zone for each solution."""
    head, line, first = "\n".join(header), header[-2].lstrip("% "), header[-1]
    if line.strip() in ("Grid", "Coordinates"):
        raise FullfieldError(f"{source} has COMSOL's grid or sectionwise layout. Export it as a spreadsheet.")
    separator = next((mark for mark in ",;\t" if mark in first), " ")
    columns = _columns(text, len(header) - 1, separator, source)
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


def _columns(text: str, skipped: int, separator: str, path: Path) -> list[np.ndarray]:
    options = {"header": None, "dtype": float, "keep_default_na": False, "na_values": ["NaN"]}
    try:
        gap = r"\s+" if separator == " " else separator
        table = pd.read_csv(BytesIO(text.encode()), sep=gap, skiprows=skipped, **options)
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
