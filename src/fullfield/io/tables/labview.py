"""LabVIEW measurement files (.lvm)."""

import re

import numpy as np
import pandas as pd

from fullfield.io.cells import numbers
from fullfield.messages import FullfieldError

SIGNATURE = "LabVIEW Measurement"
_SPECIAL = re.compile(r"^\*\*\*Start_Special\*\*\*.*?^\*\*\*End_Special\*\*\*", re.DOTALL | re.MULTILINE)


def read_lvm(text: str, source: str) -> pd.DataFrame:
    """A `time` column in seconds and the channels; those on another clock get rows of their own."""
    separator = "," if text.startswith(SIGNATURE + ",") else "\t"
    settings: dict[str, list[str]] = {}
    segments: list[tuple[dict[str, list[str]], list[list[str]]]] = []
    rows: list[list[str]] | None = None
    for line in _SPECIAL.sub("", text).split("\n"):
        cells = line.split(separator)
        if cells[0] == "X_Value":
            rows = []
            segments.append(({**settings, "names": cells}, rows))
        elif cells[0][:1].isalpha() and cells[0] not in ("NaN", "Inf"):
            settings[cells[0]], rows = cells, None
        elif rows is not None and any(cells):
            rows.append(cells)
    if rows and not text.endswith("\n") and len(rows[-1]) < len(rows[0]):
        rows.pop()  # cut while it was written
    parts, end = [], -np.inf
    try:
        for header, rows in filter(lambda segment: segment[1], segments):
            clocks = _by_clock(header, rows, source)
            if clocks[0].index[0] <= end:  # each segment counts from its own time stamp
                delay = (_stamp(header) - _stamp(segments[0][0])).total_seconds()
                clocks = [part.set_axis(part.index + delay) for part in clocks]
            end = clocks[0].index[-1]
            parts += clocks
        return pd.concat(parts).rename_axis("time").reset_index()
    except (KeyError, IndexError, ValueError, pd.errors.InvalidIndexError):
        raise FullfieldError(
            f"{source}: damaged or incomplete LabVIEW file. It needs its header, an X_Value row and data."
        ) from None


def _by_clock(header: dict[str, list[str]], rows: list[list[str]], source: str) -> list[pd.DataFrame]:
    names, mark = header["names"], header.get("Decimal_Separator", ["", "."])[1]
    clocks: dict[bytes, dict[str, np.ndarray]] = {}
    for column, name in enumerate(names):
        if name in ("Comment", ""):
            continue
        cells = [row[column] if column < len(row) else "" for row in rows]
        values, is_text = numbers(cells, mark, source)
        if name == "X_Value":
            written, first = values, column
            continue
        times = written
        if np.isnan(written).all():
            at = first if header["X_Columns"][1] == "Multi" else column
            start, step = numbers([header["X0"][at], header["Delta_X"][at]], mark, source)[0]
            times = start + step * np.arange(len(rows))
        channels = clocks.setdefault(times.tobytes(), {})
        if any(name in others for others in clocks.values()):
            name = f"{name} {column}"
        channels[name] = np.array(cells, dtype=object) if is_text.any() else values
    parts = [pd.DataFrame(channels, np.frombuffer(times)) for times, channels in clocks.items()]
    return [part[part.index.notna()] for part in parts]


def _stamp(header: dict[str, list[str]]) -> pd.Timestamp:
    date, time = (next(filter(None, header[key][1:]), "") for key in ("Date", "Time"))
    return pd.Timestamp(f"{date} {time.replace(',', '.')[:15]}")
