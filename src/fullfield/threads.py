"""BLAS threads cost more than they give on small matrices."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

THREADED_FROM = 1000


@cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def cores() -> int:
    """As many as BLAS uses at present, so that OMP_NUM_THREADS and the like still rule."""
    return max((pool["num_threads"] for pool in _pools().info()), default=1)


def blas_threads(count: int) -> AbstractContextManager[Any]:
    return _pools().limit(limits=max(count, 1))


def small_matrices(size: int) -> AbstractContextManager[Any]:
    """Use one BLAS thread, unless the matrices' side reaches THREADED_FROM."""
    return blas_threads(1) if size < THREADED_FROM else nullcontext()
