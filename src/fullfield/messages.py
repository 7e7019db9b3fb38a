"""How the library speaks to its user: one error type, notes and progress."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
log = logging.getLogger("fullfield")
_remarks: ContextVar[list[tuple[str, str, int]] | None] = ContextVar("remarks", default=None)


class FullfieldError(ValueError):
    """Bad input. The message names the file, the cause and the remedy."""


def note(message: str) -> None:
    """Tell the user something that affects the result but does not stop the work."""
    log.warning(message)


def remark(source: object, what: str, count: int = 0) -> None:
    """Say what was guessed, counted, converted or left out in reading `source`.

    Under `gathered`, the same remark about many sources is one note. A # that starts `what`
    stands for `count`, which is then summed over them.
    """
    with gathered():
        pending = _remarks.get()
        assert pending is not None
        pending.append((str(source), what, count))


@contextmanager
def gathered() -> Iterator[None]:
    """Hold remarks back until the outermost such block ends. Those of a block that fails are dropped."""
    outer = _remarks.get()
    own: list[tuple[str, str, int]] = []
    token = _remarks.set(own)
    try:
        yield
    finally:
        _remarks.reset(token)
    if outer is not None:
        outer.extend(own)
        return
    counts: dict[str, dict[str, int]] = {}
    for source, what, count in own:
        counts.setdefault(what, {})[source] = count
    for what, sources in counts.items():
        text = f"{sum(sources.values()):,}{what[1:]}" if what.startswith("#") else what
        note(f"{listing(sources, 2)}: {text}.")


@contextmanager
def quiet() -> Iterator[None]:
    """Drop the notes, but not the progress, of work that repeats some that has spoken already."""

    def is_progress(record: logging.LogRecord) -> bool:
        return record.levelno < logging.WARNING

    log.addFilter(is_progress)
    try:
        yield
    finally:
        log.removeFilter(is_progress)


def listing(names: Iterable[object], most: int = 8) -> str:
    words = [str(name) for name in names]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")


def track(items: Iterable[T], task: str, total: int) -> Iterator[T]:
    """Yield `items`; once the work proves long, show its progress on standard error."""
    if total < 2 or not log.isEnabledFor(logging.INFO):
        return iter(items)
    from tqdm import tqdm

    terminal = sys.stderr.isatty()
    form = "{desc}: {percentage:.0f}%, {remaining} to go" + ("" if terminal else "\n")
    delay, interval = (1, 0.2) if terminal else (5, 5)  # seconds; a log file needs few lines
    return iter(
        tqdm(items, task, total, leave=not terminal, delay=delay, mininterval=interval, bar_format=form)
    )
