"""How the library speaks to its user: one error type, notes and progress."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
log = logging.getLogger("fullfield")


class FullfieldError(ValueError):
    """Bad input. The message names the file, the cause and the remedy."""


def note(message: str) -> None:
    """Tell the user something that affects the result but does not stop the work."""
    log.warning(message)


def listing(names: Iterable[object], most: int = 8) -> str:
    words = [str(name) for name in names]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")


def track(items: Iterable[T], task: str, total: int) -> Iterator[T]:
    """Yield `items`; once the work proves long, show its progress on standard error."""
    terminal = sys.stderr.isatty()
    due, shown = time.monotonic() + (1 if terminal else 5), False
    for done, item in enumerate(items, 1):
        yield item
        if log.isEnabledFor(logging.INFO) and time.monotonic() > due:
            print(f"{task}: {done / total:.0%}", end="\r" if terminal else "\n", file=sys.stderr, flush=True)
            due, shown = time.monotonic() + (0.2 if terminal else 5), True
    if shown and terminal:
        print("\033[K", end="", file=sys.stderr)
