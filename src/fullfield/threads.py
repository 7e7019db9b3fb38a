"""Sharing the cores between BLAS and our own threads."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from threading import current_thread, main_thread
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
MOST_THREADS = 4  # each holds a block or two
THREADED_FROM = 1000


@cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def cores() -> int:
    """As many as BLAS starts with, so that OMP_NUM_THREADS and the like still rule."""
    return max((blas["num_threads"] for blas in _pools().info()), default=1)


def blas_threads(count: int) -> AbstractContextManager[Any]:
    """The limit is the whole process's, so only the main thread sets it."""
    count = min(max(count, 1), cores())
    return _pools().limit(limits=count) if current_thread() is main_thread() else nullcontext()


@contextmanager
def pool(tasks: int) -> Iterator[ThreadPoolExecutor]:
    """Threads that share the cores out between them; they also overlap the work between BLAS calls."""
    count = min(cores(), max(tasks, 1), MOST_THREADS)
    with blas_threads(cores() // count):
        executor = ThreadPoolExecutor(count)
        try:
            yield executor
        finally:
            executor.shutdown(cancel_futures=True)


def each(task: Callable[[Any], T], items: Sequence[Any], heavy: bool = True) -> list[T]:
    """`task` for each item: in threads if it is `heavy`, with most of its time outside the interpreter."""
    if not heavy or min(len(items), cores()) < 2:
        return list(map(task, items))
    with pool(len(items)) as executor:
        return list(executor.map(task, items))


def small_matrices(size: int) -> AbstractContextManager[Any]:
    """Use one BLAS thread, unless the matrices' side reaches THREADED_FROM."""
    return blas_threads(1) if size < THREADED_FROM else nullcontext()
