"""One pass over a field by blocks of points: in memory, from disk or on a Dask cluster."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from math import gcd, prod
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from fullfield import threads
from fullfield.field import matrix
from fullfield.field.matrix import Field
from fullfield.messages import FullfieldError, track

T = TypeVar("T")
MEMORY_BYTES = 2**30  # a field up to this size is read once and kept


def active_client() -> Any:
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


@contextmanager
def cluster(scheduler: str | None) -> Iterator[None]:
    """Within this block, passes over a field run on the Dask scheduler at that address."""
    if scheduler is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise FullfieldError(
            '--scheduler needs the cluster extra: pip install ".[cluster]" in a clone.'
        ) from None
    try:
        client = Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise FullfieldError(
            f"No Dask scheduler answers at {scheduler}; check the address. ({error})"
        ) from error
    with client:
        yield


def run(task: Callable[..., T], items: list[Any], description: str, *shared: Any) -> Iterator[T]:
    """`task(item, *shared)` for each item in order: on the active Dask cluster, else in a few threads."""
    with ExitStack() as stack:
        if client := active_client():
            # Submitted rather than scattered, so that the scheduler can restore it when a worker dies.
            common = client.submit(_Shared(shared).unwrap, pure=False)
            submit, ahead = partial(client.submit, pure=False), 2 * sum(client.nthreads().values())
        else:
            submit = partial(stack.enter_context(threads.pool(len(items))).submit)
            common, ahead = shared, min(threads.cores(), threads.MOST_THREADS)
        pending: list[Any] = []
        for index in track(range(len(items)), description, len(items)):
            for item in items[index + len(pending) : index + ahead + 1]:
                pending.append(submit(_apply, task, item, common))
            yield pending.pop(0).result()


@dataclass(frozen=True)
class _Shared:
    """Hides arguments from Dask, which would otherwise search them for collections."""

    values: tuple[Any, ...]

    def unwrap(self) -> tuple[Any, ...]:
        return self.values


def _apply(task: Callable[..., T], item: Any, shared: tuple[Any, ...]) -> T:
    return task(item, *shared)


@dataclass(frozen=True)
class Blocks:
    """A field that is cheap to read by blocks of points, each with all its snapshots."""

    field: Field
    scratch: Path | None = None  # a copy, where the source cannot be read that way

    def select(self, rows: np.ndarray) -> "Blocks":
        """Some of the snapshots, in the same blocks of points; `rows` must ascend."""
        return _Selection(self.field.select(rows), self.scratch, whole=self, rows=rows)

    @property
    def ranges(self) -> list[slice]:
        pairs = -(-self.field.nbytes // (2 * matrix.BLOCK_BYTES))  # an even count keeps two threads busy
        return self.field.layout.blocks(2 * pairs)

    def read(self, points: slice) -> list[np.ndarray]:
        if self.scratch is None:
            return self.field.read(points)
        shape = len(self.field), len(self.field.layout.variables), points.stop - points.start
        offset = self.offset(points, 0)
        return list(
            np.fromfile(self.scratch, self.field.dtype, prod(shape), offset=offset)
            .reshape(shape)
            .swapaxes(0, 1)
        )

    def write(self, points: slice, columns: list[np.ndarray], first_row: int = 0) -> None:
        assert self.scratch is not None
        with self.scratch.open("r+b") as file:
            file.seek(self.offset(points, first_row))
            file.write(np.stack(columns, 1, dtype=self.field.dtype).data)

    def offset(self, points: slice, row: int) -> int:
        values = points.start * len(self.field) + row * (points.stop - points.start)
        return values * len(self.field.layout.variables) * self.field.dtype.itemsize

    def map(self, task: Callable[..., T], description: str, *shared: Any) -> Iterator[T]:
        """`task(columns, points, *shared)` for each block, with a (time, point) array for each variable."""
        return run(_on_block, self.ranges, description, self, task, *shared)


@dataclass(frozen=True, kw_only=True)
class _Selection(Blocks):
    whole: Blocks
    rows: np.ndarray

    @property
    def ranges(self) -> list[slice]:
        return self.whole.ranges

    def read(self, points: slice) -> list[np.ndarray]:
        if self.scratch is None:
            return self.field.read(points)
        return [values[self.rows] for values in self.whole.read(points)]


def _on_block(points: slice, blocks: Blocks, task: Callable[..., T], *shared: Any) -> T:
    return task(blocks.read(points), points, *shared)


def _copy_snapshots(rows: slice, blocks: Blocks) -> None:
    columns = blocks.field.select(rows).read()
    for points in blocks.ranges:
        blocks.write(points, [values[:, points] for values in columns], rows.start)


def _chunk_shapes(field: Field) -> Iterator[dict[Any, int]]:
    for part in field.parts:
        for variable in part.data_vars.values():
            if chunks := variable.variable.chunksizes or variable.encoding.get("preferred_chunks"):
                yield {dim: min(int(np.max(chunks.get(dim, n))), n) for dim, n in variable.sizes.items()}


@contextmanager
def by_points(field: Field, folder: Path | None = None) -> Iterator[Blocks]:
    """Prepare for passes by blocks of points, with at most one pass of its own.

    A large source that is chunked by snapshots would be read whole for every block, so it is
    copied once into `folder`, which a cluster's workers must share.
    """
    if field.nbytes <= MEMORY_BYTES and not active_client():
        yield Blocks(field.loaded())
        return
    box = field.layout.boxes(Blocks(field).ranges[0])[0]
    sides = {dim: side.stop - side.start for dim, side in box.items()}
    cut = {dim: n for dim, n in sides.items() if n < field.parts[0].sizes[dim]}
    # A block also reads the rest of every chunk that it touches.
    rereads = [
        prod(1 + (chunk[d] - gcd(chunk[d], n)) / n for d, n in cut.items()) for chunk in _chunk_shapes(field)
    ]
    if max(rereads, default=1) <= 1.3:
        yield Blocks(field)
        return
    with tempfile.TemporaryDirectory(prefix=".fullfield-", dir=folder) as scratch:
        if shutil.disk_usage(scratch).free < field.nbytes:
            raise FullfieldError(
                f"{field.source} is stored by snapshots and needs {field.nbytes / 1e9:.1f} GB free "
                f"in {Path(scratch).parent}. Free some space, or write the model to another disk."
            )
        blocks = Blocks(field, Path(scratch) / "field")
        (Path(scratch) / "field").touch()
        for _ in run(_copy_snapshots, field.periods(), "Reordering the data", blocks):
            pass
        yield blocks
