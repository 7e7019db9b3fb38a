"""The signals that ask a run to stop: Ctrl-C, a service manager's SIGTERM, and a closed terminal's SIGHUP."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def on_stop(handler: Callable[[int, Any], None]) -> Iterator[None]:
    """Give those signals to `handler`. One that is ignored, as under `nohup`, stays so."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    usual = {number: signal.getsignal(number) for number in SIGNALS if in_main_thread}
    usual = {number: own for number, own in usual.items() if own not in (signal.SIG_IGN, None)}
    for number in usual:
        signal.signal(number, handler)
    try:
        yield
    finally:
        for number, own in usual.items():
            signal.signal(number, own)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold them back for one short step: Zarr would write on in its threads, and xarray keep its locks."""
    received: list[int] = []
    try:
        with on_stop(lambda number, _: received.append(number)):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])


def until_stopped(work: Callable[[], None], finish: Callable[[], None]) -> None:
    """Do `work` until it ends, fails or gets a signal. Then `finish`, whatever further signals come."""
    working = True

    def stop(number: int, frame: object) -> None:
        if working and not isinstance(sys.exception(), _Stopped):
            raise _Stopped

    with on_stop(stop):
        try:
            work()
            working = False
        except _Stopped:
            working = False
        finally:
            working = False  # also after a failure
            finish()


class _Stopped(BaseException):
    """Like KeyboardInterrupt, it must pass every `except Exception`."""
