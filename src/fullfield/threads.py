"""BLAS threads cost more than they give on small matrices."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

THREADED_FROM = 1000


@cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController()


def small_matrices(size: int) -> AbstractContextManager[Any]:
    """Use one BLAS thread, unless the matrices' side reaches THREADED_FROM."""
    return _pools().limit(limits=1, user_api="blas") if size < THREADED_FROM else nullcontext()
