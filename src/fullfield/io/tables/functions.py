"""The tables of OpenFOAM's function objects, such as `forces`, whose cells may be vectors in brackets."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd

from fullfield.io.text import read_text
from fullfield.messages import FullfieldError

COMPONENTS = {
    1: [""],
    3: ["x", "y", "z"],
    6: ["xx", "xy", "xz", "yy", "yz", "zz"],
    9: [row + column for row in "xyz" for column in "xyz"],
}
FIRST_ROW = re.compile(r"^ *[-\d].*\n", re.MULTILINE)
_HEADER = re.compile(r"(?:#.*\n)*?# Time +\t?(.+)\n(?= *[-\d].*\()")
_HEAD_BYTES = 2**14
_HEADING = re.compile(r"[^\s(]*\([^()]*\)|\S+")
_CELL = re.compile(r"\(([^()]*)\)|[^\s()]+")


def has_vectors(path: Path) -> bool:
    """Such a table with no brackets in its rows is ordinary delimited text."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).decode("latin-1").replace("\r", "")
    return bool(_HEADER.match(head.replace("# Time\t", "# Time \t")))


def finished_rows(path: Path) -> tuple[str, str, np.ndarray] | None:
    """The comments, the first row and all the numbers; None if there is no row yet."""
    text = read_text(path)
    text = text[: text.rfind("\n") + 1]  # the solver may be in the middle of a line
    first = FIRST_ROW.search(text)
    if not first:
        return None
    try:
        body = text[first.start() :].replace("(", " ").replace(")", " ")
        return text[: first.start()], first[0], np.loadtxt(io.StringIO(body), ndmin=2)
    except ValueError as error:
        raise FullfieldError(f"{path} is damaged: {str(error).split(';')[0]}.") from None


def read_table(path: Path) -> pd.DataFrame:
    """A column for the time, and for each component: forces(pressure viscous) gives forces_pressure_x."""
    found = finished_rows(path)
    if not found:
        raise FullfieldError(f"{path} holds no readings yet. Let the solver write a time step.")
    head, first, values = found
    _, *headings = _HEADING.findall(head.splitlines()[-1].lstrip("# "))
    _, *widths = [len(cell.split()) or 1 for cell in _CELL.findall(first)]
    names = [name for heading in headings for name in _vectors(heading)]
    if len(names) != len(widths):  # each component is named
        names, widths = (
            [word for heading in headings for word in heading.strip("()").split()],
            [1] * sum(widths),
        )
    if len(names) != len(widths) or not set(widths) <= set(COMPONENTS):
        raise FullfieldError(f"{path}: its headings do not match its {values.shape[1]} columns.")
    pairs = zip(names, widths, strict=True)
    columns = [f"{name}_{part}" if part else name for name, width in pairs for part in COMPONENTS[width]]
    return pd.DataFrame(values, columns=["time", *columns])


def _vectors(heading: str) -> list[str]:
    group, _, inside = heading.removesuffix(")").partition("(")
    return [f"{group}_{word}" for word in inside.split()] if " " in inside else [heading]
