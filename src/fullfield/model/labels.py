"""What a result carries beside its fields, and the POD as a Dataset."""

from collections.abc import Iterable
from dataclasses import replace
from sys import intern

import numpy as np
import xarray as xr

from fullfield.basis import Basis
from fullfield.field import Clock, Layout
from fullfield.model.measuring import Gauge
from fullfield.model.sites import MARK
from fullfield.sensors import Channels

RECORDS = "time", "set_aside", "unfamiliar"  # every row has these


def with_parameters(
    field: xr.Dataset, dim: str, channels: Channels, values: np.ndarray, std: bool
) -> xr.Dataset:
    """`values` has a column for each parameter, and then one for the std of each."""
    units = 2 * [{"units": unit} if unit else {} for unit in channels.parameters.values()]
    columns = zip(channels.parameter_columns(std), values.T, units, strict=False)
    return field.assign_coords({name: (dim, column, attrs | {MARK: 1}) for name, column, attrs in columns})


def recorded(
    field: xr.Dataset,
    dim: str,
    set_aside: Iterable[Iterable[str]],
    unfamiliar: np.ndarray,
    long: bool = False,
) -> xr.Dataset:
    """Note for each time which channels were set aside, and whether conditions were unfamiliar.

    In a `long` log the rows share their strings, or each would be as wide as the widest.
    """
    names = np.array([intern(", ".join(row)) for row in set_aside], object if long else str)
    return field.assign_coords(
        set_aside=(dim, names, {"long_name": "channels that the others dispute"}),
        unfamiliar=(dim, np.asarray(unfamiliar, np.int8), {"long_name": "1 if unlike the training data"}),
    )


def with_quantities(field: xr.Dataset, dim: str, gauge: Gauge, values: dict[str, np.ndarray]) -> xr.Dataset:
    return field.assign({name: (dim, values[name], attrs) for name, attrs in gauge.columns.items()})


def pod_of(layout: Layout, basis: Basis, shares: np.ndarray) -> xr.Dataset:
    packed, mean = basis.packed, basis.statistics.mean
    if not basis.in_memory:
        import dask.array

        packed = dask.array.from_zarr(packed)
    # `where` also copies, so that nothing done to the Dataset can reach the model.
    modes = {
        name: np.where(np.isnan(mean[v]), np.nan, packed[: basis.rank, v])
        for v, name in enumerate(layout.variables)
    }
    by_mode = replace(layout, clock=Clock("mode"), time_axis=0)
    pod = by_mode.dataset(modes, xr.Variable("mode", np.arange(basis.rank)))
    for name, values in zip(layout.variables, mean, strict=True):
        pod[f"{name}_mean"] = layout.dims, values.reshape(layout.shape).copy(), pod[name].attrs
    return pod.assign_coords(
        energy=("mode", shares.copy(), {"long_name": "share of the fluctuations' energy"})
    )
