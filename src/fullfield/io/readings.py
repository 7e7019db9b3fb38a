"""Readings: a table of channels in time, from a file, a DataFrame or a live stream."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from fullfield.io import labview, probes
from fullfield.io.cells import MISSING_FROM, clean, decimal_mark, keyword, numbers, split_unit
from fullfield.io.delimited import split
from fullfield.io.logs import Layout, lines_of, no_time_column, read_log, time_columns
from fullfield.io.tables import Table, as_text, refuse_repeats, surplus_cells, table_text
from fullfield.io.text import decode
from fullfield.io.timeline import TimeReader, one_row_per_time
from fullfield.messages import FullfieldError, listing, note

_LONG_COLUMNS = ("variable", "value", "name", "noise")


def read_readings(source: Table, *, calendar: str | None = None, time_scale: float = 1.0) -> pd.DataFrame:
    """Float columns on a sorted, unique index `time`. A table in long form keeps its text and every row."""
    raw, mark, label = _read_columns(source)
    names = [clean(str(name)) for name in raw.columns]
    refuse_repeats(names, label)
    at_time = time_columns(names)
    if not at_time:
        raise no_time_column(label)
    timed, times = TimeReader(label, calendar, time_scale).read([raw.iloc[:, at] for at in at_time], mark)
    if not timed.any():
        raise FullfieldError(
            f"{label} has no row with a time. Write times as numbers, or as 2024-01-31 12:00:00."
        )
    if not timed.all():
        _leave_out(raw[~timed].itertuples(index=False), names, label)
    wanted = [at for at, name in enumerate(names) if name and at not in at_time]
    raw = raw.iloc[:, wanted].set_axis([names[at] for at in wanted], axis=1)
    raw = raw if timed.all() else raw[timed]
    if is_long(raw):
        raw = raw.rename(
            columns=lambda name: key if (key := keyword(name)) in _LONG_COLUMNS else split_unit(name)[0]
        )
        refuse_repeats(raw.columns, label)
        texts = {name: as_text(raw[name]) for name in ("name", "variable") if name in raw}
        table = _floats(raw.drop(columns=list(texts)), mark, label).assign(**texts)
        table = table[[name for name in raw if name in table]].set_axis(times).sort_index(kind="stable")
        if "value" not in table:
            raise FullfieldError(f"{label} has no numbers under 'value'.")
    else:
        table = one_row_per_time(_floats(raw, mark, label).set_axis(times), label)
    if table.index.dtype.kind == "f":
        table.index *= time_scale
    table.index.name, table.attrs = "time", {"source": label}
    return table


def is_long(table: pd.DataFrame) -> bool:
    """Whether each row is one value of one variable at its own position, as moving sensors give."""
    return {"variable", "value"} <= {keyword(str(name)) for name in table.columns}


def _read_columns(source: Table) -> tuple[pd.DataFrame, str, str]:
    """A table with time among its columns, its decimal mark, and its name for messages."""
    if isinstance(source, pd.DataFrame):
        label, index = source.attrs.get("source", "the readings"), source.index
        # An unnamed index of integers counts rows; a column T is a temperature if the index holds times.
        timed_index = time_columns([str(index.name)]) or (index.name is None and index.dtype.kind not in "iu")
        headed = time_columns(
            [str(name) for name in source.columns if not timed_index or str(name).lower() == "time"]
        )
        return (_with_time(source) if timed_index and not headed else source), ".", label
    path = Path(source)
    if probes.is_probes(path):
        return _with_time(probes.read_probes(path)[1]), ".", path.name
    text = table_text(path, _has_readings)
    if text.startswith(labview.SIGNATURE):
        return labview.read_lvm(text, path.name), "any", path.name
    return *read_log(text, path.name), path.name


def _with_time(table: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([pd.DataFrame({"time": table.index}), table.reset_index(drop=True)], axis=1)


def _has_readings(text: str) -> bool:
    try:
        return bool(Layout.find(lines_of(text), ""))
    except FullfieldError:
        return False


def _leave_out(rows: Iterable[Sequence[object]], names: list[str], source: str) -> None:
    """Account for rows with no time. Blank rows and repeats of the header need no word."""
    lost = []
    for row in rows:
        cells = as_text(pd.Series(row, dtype=object))
        if any(cells) and cells != names:
            if set(cells) == set(names):
                raise FullfieldError(
                    f"{source}: the columns change order part of the way. Split the file there."
                )
            lost.append(next(filter(None, cells)))
    if lost:
        note(f"{source}: left out {len(lost)} row(s) with no time, the first starting with {lost[0][:40]!r}.")


def _floats(raw: pd.DataFrame, mark: str, source: str) -> pd.DataFrame:
    """The numbers in a table. Text counts as missing, and the user is told."""
    plain = np.array([dtype.kind in "fiub" for dtype in raw.dtypes], dtype=bool)
    values = np.empty(raw.shape, order="F")
    values[:, plain] = raw.loc[:, plain].to_numpy(float, na_value=np.nan)
    values[np.abs(values) >= MISSING_FROM] = np.nan
    texts, examples = [], []
    for at in np.flatnonzero(~plain):
        name, cells = raw.columns[at], as_text(raw.iloc[:, at])
        values[:, at], is_text = numbers(cells, mark, f"{source}, column {name}")
        if is_text.any() and np.isnan(values[:, at]).all():
            texts.append(name)
        elif is_text.any():
            examples.append(f"{name} ({is_text.sum()}, such as {cells[np.argmax(is_text)][:20]!r})")
    if texts:
        note(f"{source}: ignored {listing(texts)}, holding text and no numbers.")
    if examples:
        note(f"{source}: cells that are not numbers count as missing in {listing(examples)}.")
    table = pd.DataFrame(values, columns=raw.columns, copy=False)
    return table.drop(columns=texts) if texts else table


def match_columns(
    columns: Iterable[object], channels: Sequence[str], aliases: Mapping[str, str], source: str
) -> np.ndarray:
    """For each channel, the index of its column, or -1. `aliases` maps a sensor's name to its only channel."""
    names = [str(column).strip() for column in columns]
    position = {channel: at for at, channel in enumerate(channels)}
    spellings = [*position.items(), *((name, position[to]) for name, to in aliases.items() if to in position)]
    found = np.full(len(channels), -1)
    free = dict(enumerate(names))
    for bare, fold in [(False, str), (False, str.casefold), (True, str), (True, str.casefold)]:
        meanings, claims = defaultdict(set), defaultdict(list)
        for spelling, channel in spellings:
            if found[channel] < 0 and (spelling == channels[channel] or spelling not in position):
                meanings[fold(spelling)].add(channel)
        for at, name in list(free.items()):
            options = meanings.get(fold(split_unit(name)[0] if bare else name), set())
            if len(options) > 1:
                either = listing(channels[channel] for channel in sorted(options))
                raise FullfieldError(
                    f"{source}: the column {name!r} could be any of {either}. Spell it exactly."
                )
            for channel in options:
                claims[channel].append(free.pop(at))
                found[channel] = at
        for channel, rivals in claims.items():
            if len(rivals) > 1:
                raise FullfieldError(
                    f"{source}: the columns {listing(rivals)} all match {channels[channel]}. Keep one of them."
                )
    if (found < 0).all():
        raise FullfieldError(
            f"{source}: no column matches a sensor. Expected {listing(channels)}; found {listing(names) or 'none'}."
        )
    if free:
        note(f"{source}: ignored the columns that match no sensor: {listing(free.values())}.")
    if absent := [channel for channel, at in zip(channels, found, strict=True) if at < 0]:
        note(f"{source} has no column for {listing(absent)}; the other channels are used.")
    return found


def stream_rows(
    file: IO[Any], *, calendar: str | None = None, time_scale: float = 1.0
) -> tuple[list[str], Iterator[tuple[Any, np.ndarray]]]:
    """The channels' headings, and each row's time and values as it arrives. Waits for the first row."""
    source = "standard input"
    lines = _decoded(file)
    layout = Layout.find(lines, source)
    names, separator = layout.header.names, layout.header.separator
    wanted = [at for at, name in enumerate(names) if name and at not in layout.times]
    clock = TimeReader(source, calendar, time_scale)

    def rows() -> Iterator[tuple[Any, np.ndarray]]:
        mark, told = "", np.zeros(len(wanted), dtype=bool)
        line = layout.first
        while line and not layout.is_cut(line, source):
            cells = split(line, separator)
            cells += [""] * (len(names) - len(cells))
            mark = mark or decimal_mark(cells)
            usual = mark or layout.header.usual_mark
            time = clock.read_one([cells[at] for at in layout.times], usual)
            if time is None:
                _leave_out([cells], names, source)
            elif len(cells) > len(names):
                raise surplus_cells(source, f"the row that starts with {cells[0]}")
            else:
                values, is_text = numbers([cells[at] for at in wanted], usual, source)
                for at in np.flatnonzero(is_text & ~told):
                    note(
                        f"{source}: text in {names[wanted[at]]}, such as {cells[wanted[at]][:20]!r}, counts as missing."
                    )
                told |= is_text
                yield (time * time_scale if isinstance(time, float) else time), values
            line = next(lines, "")

    return [names[at] for at in wanted], rows()


def _decoded(file: IO[Any]) -> Iterator[str]:
    for line in getattr(file, "buffer", file):
        yield line if isinstance(line, str) else decode(line)
