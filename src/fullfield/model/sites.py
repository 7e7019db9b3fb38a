"""Where a reconstruction is wanted: the whole field, or chosen positions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias
from uuid import uuid4

import numpy as np
import pandas as pd
import xarray as xr

from fullfield.basis import Basis
from fullfield.field import Layout
from fullfield.messages import FullfieldError, listing
from fullfield.methods.protocol import Estimate, Points
from fullfield.sensors import Probe, Sensors
from fullfield.sensors.table import SensorSource

At: TypeAlias = SensorSource
Compute = Callable[[np.ndarray, slice], list[np.ndarray]]  # rows, points → an array for each variable
EAGER_BYTES = 2**30  # a larger result is computed on demand, in blocks
BLOCK_BYTES = 2**27
MARK = "parameter"  # an attribute of the coordinates that hold a parameter, or its std


def probe_in(layout: Layout, basis: Basis, positions: np.ndarray) -> Probe:
    """Interpolation among the points that the training data did not mask."""
    probe = Probe.at(layout, positions)
    points, index = np.unique(probe.points, return_inverse=True)
    return probe.among(np.isfinite(basis.at(points).mean).any(0)[index].reshape(probe.points.shape))


@dataclass(frozen=True)
class Sites:
    layout: Layout  # of the output
    probe: Probe | None = None
    corners: np.ndarray | None = None  # the probe's points, flat

    @classmethod
    def of(cls, layout: Layout, basis: Basis, at: At | None) -> "Sites":
        if at is None:
            return cls(layout)
        if isinstance(at, dict):
            at = pd.DataFrame(at)
        table = Sensors.read(at).on(layout)
        table = Sensors(table.table.drop_duplicates("name"))
        positions, names = table.positions(layout), table.table["name"].to_numpy(str)
        if (unplaced := np.isnan(positions).any(1)).any():
            raise FullfieldError(
                f"{table.source} gives no position for {listing(names[unplaced])}. Fill it in; "
                "for the mean over a region, use --quantity."
            )
        probe = probe_in(layout, basis, positions)
        if probe.blind.any():
            raise FullfieldError(
                f"{table.source}: outside the field or in its mask: {listing(names[probe.blind])}. Move them."
            )
        coords = {
            axis: ("point", column, layout.coords[axis].attrs)
            for axis, column in zip(layout.axes, positions.T, strict=True)
        }
        points = xr.Dataset(coords=coords | {"name": ("point", names)})
        chosen = replace(layout, coords=points, dims=("point",), shape=(len(names),), time_axis=0, periods={})
        return cls(chosen, probe, probe.points.ravel())

    def names(self, std: bool) -> list[str]:
        return self.layout.with_error_bars() if std else list(self.layout.variables)

    def of_estimate(
        self, estimate: Estimate, std: bool, rows: np.ndarray, points: slice = slice(None)
    ) -> list[np.ndarray]:
        """A (row, point) array for each of `names`."""
        return self.values((estimate.mean, estimate.std) if std else (estimate.mean,), rows, points)

    def values(
        self, parts: Sequence[Callable[[np.ndarray, Points], np.ndarray]], rows: np.ndarray, points: slice
    ) -> list[np.ndarray]:
        """A (row, point) array for each variable of each part."""
        if self.probe is None or self.corners is None:
            fields = [part(rows, points) for part in parts]
        else:
            corners = [
                part(rows, self.corners).reshape(len(rows), -1, *self.probe.points.shape) for part in parts
            ]
            fields = [self.probe.combine(values)[..., points].astype(values.dtype) for values in corners]
        return [field[:, v] for field in fields for v in range(field.shape[1])]

    def estimated(
        self,
        estimate: Estimate,
        std: bool,
        rows: np.ndarray,
        time: xr.Variable,
        basis: Basis,
        lazy: bool = False,
    ) -> xr.Dataset:
        def compute(some: np.ndarray, points: slice) -> list[np.ndarray]:
            return self.of_estimate(estimate, std, rows[some], points)

        return self.dataset(compute, std, time, basis, lazy)

    def dataset(
        self, compute: Compute, std: bool, time: xr.Variable, basis: Basis, lazy: bool = False
    ) -> xr.Dataset:
        names = self.names(std)
        arrays = self.arrays(compute, len(names), len(time), basis, lazy)
        return self.layout.dataset(dict(zip(names, arrays, strict=True)), time)

    def arrays(self, compute: Compute, variables: int, count: int, basis: Basis, lazy: bool) -> list[Any]:
        """`compute` for so many rows: at once if the result is small, else lazily with Dask."""
        layout, dtype = self.layout, basis.dtype
        cell = variables * dtype.itemsize
        in_memory = basis.in_memory or self.probe is not None
        if in_memory and not lazy and count * layout.size * cell <= EAGER_BYTES:
            return compute(np.arange(count), slice(None))
        import dask.array

        # Enough rows to a block that reading the basis is not the cost.
        length = min(count, max(BLOCK_BYTES // (layout.size * cell), 32, basis.rank))
        most = BLOCK_BYTES // (cell * max(length, 1 if in_memory else basis.rank))
        plane = layout.size // layout.shape[0]
        planes = max(most // plane, 1)

        def block(block_info: Any) -> np.ndarray:
            _, rows, (first, last), *_ = block_info[None]["array-location"]
            values = compute(np.arange(*rows), slice(first * plane, last * plane))
            return np.stack(values, dtype=dtype).reshape(block_info[None]["chunk-shape"])

        chunks = dask.array.core.normalize_chunks(
            (-1, length, planes, *layout.shape[1:]), (variables, count, *layout.shape)
        )
        stacked = dask.array.map_blocks(
            block, chunks=chunks, meta=np.empty((0,) * len(chunks), dtype), name=f"field-{uuid4().hex}"
        )
        return list(stacked)
