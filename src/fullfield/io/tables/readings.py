"""Readings: a table of channels in time, from a file, a DataFrame or a live stream."""

import itertools
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from fullfield.field.missing import MISSING_FROM
from fullfield.io.cells import as_text, clean, keyword, numbers, split_unit
from fullfield.io.delimited import refuse_repeats
from fullfield.io.headings import time_columns
from fullfield.io.tables import functions, labview, probes, rigs
from fullfield.io.tables.logs import (
    LogFormat,
    NoTimeColumn,
    is_case,
    is_reading,
    is_time,
    lines_of,
    no_time_column,
    read_log,
    read_tidy_log,
)
from fullfield.io.tables.matching import find_columns, report_unmatched
from fullfield.io.tables.rows import SOURCE, Row, RowReader, lines_from
from fullfield.io.tables.sensors import Table, read_cells, table_text
from fullfield.io.tables.timeline import TimeReader, one_row_per_time
from fullfield.messages import FullfieldError, listing, note

_LONG_COLUMNS = ("variable", "value", "name", "noise")


def read_readings(
    source: Table, *, calendar: str | None = None, time_scale: float = 1.0, time_unit: str | None = None
) -> pd.DataFrame:
    """Float columns on a sorted, unique index `time`. A table in long form keeps its text and every row.

    `calendar` is that of the training data, if it has dates; `time_unit` is the unit of its plain times.
    """
    raw, mark, label = _read_columns(source)
    names = [clean(str(name)) for name in raw.columns.tolist()]
    refuse_repeats(names, label)
    at_time = time_columns(names)
    if not at_time:
        raise no_time_column(label)
    clock = TimeReader(label, names[at_time[-1]], calendar, time_scale, time_unit)
    timed, times = clock.read([raw.iloc[:, at] for at in at_time], mark)
    if not timed.any():
        raise FullfieldError(
            f"{label} has no row with a time. Write times as numbers, or as 2024-01-31 12:00:00."
        )
    if not timed.all():
        _leave_out(raw[~timed].itertuples(index=False), names, label)
        raw = raw[timed]
    raw.columns = [name if at not in at_time and is_reading(name) else "" for at, name in enumerate(names)]
    raw.index = times
    table = _long(raw, mark, label) if is_long(raw) else one_row_per_time(_floats(raw, mark, label), label)
    if table.index.dtype.kind == "f":
        table.index = clock.on_training_clock(table.index)
    table.index.name = "time"
    table.attrs["source"] = label
    return table


def read_cases_or_readings(source: Table, **clock: Any) -> pd.DataFrame:
    """As `read_readings`; but rows with no time are numbered from 0, and `attrs["untimed"]` says so."""
    try:
        return read_readings(source, **clock)
    except NoTimeColumn:
        raw, mark, label = read_cells(source, "the readings", "time,a.u,a.v")
        if raw.empty or is_long(raw):
            raise
    names = [clean(str(name)) for name in raw.columns.tolist()]
    refuse_repeats(names, label)
    raw = raw.set_axis([name if is_reading(name) and not is_case(name) else "" for name in names], axis=1)
    table = _floats(raw.set_axis(pd.Index(np.arange(len(raw), dtype=float), name="time")), mark, label)
    table.attrs = {"source": label, "untimed": True, "headings": [name for name in raw.columns if name]}
    return table


def is_long(table: pd.DataFrame) -> bool:
    """Whether each row is one value of one variable at its own position, as moving sensors give."""
    return {"variable", "value"} <= {keyword(str(name)) for name in table.columns.tolist()}


def _long(raw: pd.DataFrame, mark: str, source: str) -> pd.DataFrame:
    units = [split_unit(name)[1] for name in raw]
    raw.columns = [keyword(name) if keyword(name) in _LONG_COLUMNS else split_unit(name)[0] for name in raw]
    refuse_repeats(raw.columns, source)
    texts = {name: as_text(raw[name]) for name in ("name", "variable") if name in raw}
    table = _floats(raw.drop(columns=list(texts)), mark, source).assign(**texts)
    if "value" not in table:
        raise FullfieldError(f"{source} has no numbers under 'value'.")
    table = table[[name for name in raw if name in table]].sort_index(kind="stable")
    table.attrs["units"] = {name: unit for name, unit in zip(raw.columns, units, strict=True) if unit}
    return table


def _read_columns(source: Table) -> tuple[pd.DataFrame, str, str]:
    """A table with time among its columns, its decimal mark, and its name for messages."""
    if not isinstance(source, pd.DataFrame) and Path(source).suffix.lower() in rigs.PARQUET:
        source = rigs.read_parquet(Path(source))
    if isinstance(source, pd.DataFrame):
        label, index = source.attrs.get("source", "the readings"), source.index
        # An unnamed index of integers counts rows; a column T is a temperature if the index holds times.
        timed_index = time_columns([str(index.name)]) or (index.name is None and index.dtype.kind not in "iu")
        headed = time_columns(
            [str(name) for name in source.columns if not timed_index or str(name).lower() == "time"]
        )
        return (_with_time(source) if timed_index and not headed else source.copy(deep=False)), ".", label
    path = Path(source)
    if probes.is_probes(path):
        return _with_time(probes.read_probes(path)[1]), ".", path.name
    if path.suffix.lower() == rigs.TDMS:
        return rigs.read_tdms(path), ".", path.name
    if functions.has_vectors(path):
        return functions.read_table(path), ".", path.name
    if tidy := read_tidy_log(path):
        return *tidy, path.name
    text = table_text(path, _has_readings)
    if text.startswith(labview.SIGNATURE):
        return labview.read_lvm(text, path.name), "any", path.name
    return *read_log(text, path.name), path.name


def _with_time(table: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([pd.DataFrame({"time": table.index}), table.reset_index(drop=True)], axis=1)


def _has_readings(text: str) -> bool:
    try:
        return bool(LogFormat.find(lines_of(text), ""))
    except FullfieldError:
        return False


def _leave_out(rows: Iterable[Sequence[object]], names: list[str], source: str) -> None:
    """Account for rows with no time. Blank rows and repeats of the header need no word."""
    lost = []
    for row in rows:
        cells = as_text(pd.Series(row, dtype=object))
        if any(cells) and cells != names:
            if names[time_columns(names)[-1]] in cells and not any(map(is_time, cells)):
                raise FullfieldError(f"{source}: the columns change part of the way. Split the file there.")
            lost.append(next(filter(None, cells)))
    if lost:
        note(f"{source}: left out {len(lost)} row(s) with no time, the first starting with {lost[0][:40]!r}.")


def _floats(raw: pd.DataFrame, mark: str, source: str) -> pd.DataFrame:
    """The numbers in the columns that have a heading. Text counts as missing, and the user is told."""
    kept, texts, examples = np.asarray(raw.columns != ""), [], []
    for at in [at for at, dtype in enumerate(raw.dtypes) if dtype.kind not in "fiub"]:
        name, cells = raw.columns[at], as_text(raw.iloc[:, at]) if kept[at] else []
        values, is_text = numbers(cells, mark, f"{source}, column {name}")
        raw.isetitem(at, values if cells else np.nan)
        if is_text.any() and np.isnan(values).all():
            kept[at] = False
            texts.append(name)
        elif is_text.any():
            examples.append(f"{name} ({is_text.sum()}, such as {cells[np.argmax(is_text)][:20]!r})")
    if texts:
        note(f"{source}: ignored {listing(texts)}, holding text and no numbers.")
    if examples:
        note(f"{source}: cells that are not numbers count as missing in {listing(examples)}.")
    if not kept.any():
        raise FullfieldError(f"{source} has no column of numbers beside the time.")
    # Dropping columns in pandas costs a fifth of reading a wide file; a slice of the array is free.
    first, last = np.flatnonzero(kept)[[0, -1]]
    values = raw.to_numpy(float, copy=True)[:, slice(first, last + 1) if kept[first:last].all() else kept]
    if not max(-values.min(), values.max()) < MISSING_FROM:  # or there is a NaN, which hides the extremes
        values[abs(values) >= MISSING_FROM] = np.nan
    return pd.DataFrame(values, raw.index, raw.columns[kept], copy=False)


def match_columns(
    columns: Iterable[object],
    channels: Sequence[str],
    aliases: Mapping[str, str],
    source: str,
    optional: Container[str] = (),
) -> np.ndarray:
    """Each channel's column index, or -1. `aliases` maps a sensor's name to its only channel."""
    names = [str(column).strip() for column in columns]
    found = find_columns(names, channels, aliases, source)
    report_unmatched(names, channels, found, source, optional)
    return found


def stream_rows(
    file: IO[Any],
    has_channels: Callable[[list[str]], bool] | None = None,
    *,
    calendar: str | None = None,
    time_scale: float = 1.0,
    time_unit: str | None = None,
) -> tuple[list[str], Iterator[Row]]:
    """The channels' headings, and each row's time and values as it arrives. Waits for the first row.

    `has_channels` tells a header that has no time column from a title.
    """
    lines = lines_from(file)
    layout = LogFormat.find(lines, SOURCE, has_channels)
    layout.report_untimed(SOURCE)
    heading = layout.header.names[layout.times[-1]] if layout.times else ""
    reader = RowReader(layout, TimeReader(SOURCE, heading, calendar, time_scale, time_unit))
    return reader.names, reader.rows(itertools.chain([layout.first], lines))
