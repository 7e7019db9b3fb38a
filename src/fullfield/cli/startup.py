"""Keeping a small reconstruction quick to start."""

import sys
from contextlib import suppress
from math import prod
from pathlib import Path

SMALL_BYTES = 2**29


def spare_dask(model: str, readings: str, ahead: int) -> None:
    """Hide Dask from xarray if the result will surely fit in memory.

    Where it finds Dask, xarray imports it, SciPy and distributed for its first array, which takes
    longer than a small job. So this must run before xarray is imported.
    """
    if "xarray" in sys.modules or Path(readings).suffix.lower() not in (".csv", ".tsv", ".txt", ".lvm"):
        return
    import netCDF4

    with suppress(OSError, IndexError), netCDF4.Dataset(Path(model).absolute()) as file:
        snapshot = 16 * prod(file["model.basis.rows"].shape[1:])  # with error bars, in double precision
        if Path(readings).stat().st_size < 10**7:
            text = Path(readings).read_bytes()
            if snapshot * (max(text.count(b"\n"), text.count(b"\r")) + 1 + ahead) <= SMALL_BYTES:
                sys.modules["dask"] = None  # type: ignore[assignment]
