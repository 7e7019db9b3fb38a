"""Tables of readings as one `Log`, whose values are made a block at a time whenever they are wanted."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from threading import get_ident
from typing import NamedTuple

import numpy as np
import pandas as pd

from fullfield.field import Clock
from fullfield.io.tables.pieces import Untidy
from fullfield.messages import log as logger
from fullfield.model.readings import channel_columns, report_empty, values_of
from fullfield.sensors import Channels
from fullfield.sensors.codes import count_codes, note_codes, report_codes, without_codes
from fullfield.sensors.record import Log, Record
from fullfield.sensors.units import codes_in

BLOCK_VALUES = 2**19

UsualRange = tuple[np.ndarray, np.ndarray]
Tables = Callable[[], Iterable[pd.DataFrame]]  # of one log, in order


class Logged(NamedTuple):
    log: Log
    source: str
    last_labels: pd.Index  # the last time, as the table has it
    empty: np.ndarray  # whether each channel has no value at all


def logged_record(record: Record, table: pd.DataFrame, usual_range: UsualRange) -> Logged:
    """For the record that was made of a table in long form."""
    source = table.attrs["source"]
    values = without_codes(record.values, *usual_range, codes_in(table))
    report_codes(record.values, values, source)
    return Logged(replace(record, values=values).log, source, table.index[-1:], np.isnan(values).all(0))


def logged_tables(tables: Tables, channels: Channels, clock: Clock, usual_range: UsualRange) -> Logged:
    """For tables with a column for each channel. Only their times are kept."""
    parts: list[np.ndarray] = []
    given, kept, codes = np.zeros(len(channels), bool), np.zeros(len(channels), bool), 0
    for table in tables():
        if not parts:
            columns = channel_columns(table, channels)
        times = clock.numbers(table.index)
        if parts and times[0] <= parts[-1][-1]:
            raise Untidy(f"{table.attrs['source']} has times that are out of order.")
        parts.append(times)
        for raw, values in _blocks(table, columns, usual_range):
            given |= ~np.isnan(raw).all(0)
            kept |= ~np.isnan(values).all(0)
            codes += count_codes(raw, values)
    source = table.attrs["source"]
    report_empty(~given, columns, channels, source)
    note_codes(codes, source)
    blocks = partial(_values, tables, columns, usual_range)
    log = Log(np.concatenate(parts), blocks, independent=table.attrs.get("untimed", False))
    return Logged(log, source, table.index[-1:], ~kept)


def _blocks(
    table: pd.DataFrame, columns: np.ndarray, usual_range: UsualRange
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some rows of the channels: as logged, and with NaN for codes."""
    cells, codes = table.to_numpy(float), codes_in(table)
    length = max(BLOCK_VALUES // len(columns), 1)
    for start in range(0, len(cells), length):
        raw = values_of(cells[start : start + length], columns)
        yield raw, without_codes(raw, *usual_range, codes)


def _values(tables: Tables, columns: np.ndarray, usual_range: UsualRange) -> Iterator[np.ndarray]:
    remaining = iter(tables())
    while True:
        with _only_notes(lambda _: False):  # the first reading said it all
            table = next(remaining, None)
        if table is None:
            return
        for _, values in _blocks(table, columns, usual_range):
            yield values


def each_note_once() -> AbstractContextManager[None]:
    """Each piece of a file has the same header, and would have the same notes about it."""
    counts = Counter[str]()

    def is_new(message: str) -> bool:
        counts[message] += 1
        return counts[message] == 1

    return _only_notes(is_new)


@contextmanager
def _only_notes(wanted: Callable[[str], bool]) -> Iterator[None]:
    """Of this thread's."""
    thread = get_ident()

    def passes(record: logging.LogRecord) -> bool:
        return get_ident() != thread or wanted(record.getMessage())

    logger.addFilter(passes)
    try:
        yield
    finally:
        logger.removeFilter(passes)
