"""Working through a long log in stretches, keeping only what the output needs."""

from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr

from fullfield.messages import FullfieldError
from fullfield.methods.auto import Auto
from fullfield.methods.protocol import Estimate
from fullfield.methods.svdnet import SvdNet
from fullfield.model.sites import EAGER_BYTES
from fullfield.sensors.record import Log

STRETCH_BYTES = 2**24  # for the estimate of one stretch. Its margins and the smoother take twice that again.
FEWEST_ROWS = 2048  # in a stretch, so that the smoother looks far enough ahead however large the model
FEWEST_STEPS = 128  # of the model, likewise, where rows come much faster than those
MOST_BYTES = 2**33  # of a result, or of the estimate that a lazy one is made from


def stretch_length(method: Auto | SvdNet, log: Log, step: float) -> int:
    """In rows. A log within that is estimated in one pass, as is any log by svdnet."""
    if not isinstance(method, Auto):
        return len(log.times)
    head = log.times[:FEWEST_ROWS]
    rows_per_step = np.count_nonzero(head < head[0] + step)
    return max(STRETCH_BYTES // method.row_bytes, FEWEST_ROWS, FEWEST_STEPS * int(rows_per_step))


def stretches(
    method: Auto | SvdNet, log: Log, rows: np.ndarray, length: int, output_bytes: float
) -> list[np.ndarray]:
    """The chosen `rows`, in groups that share an estimate. Each row's output takes `output_bytes`.

    A result that is too large to hold is lazy, and holds one estimate of all its rows instead.
    """
    if not isinstance(method, Auto) or len(log.times) <= length:
        return [rows]
    of_output = len(rows) * output_bytes
    of_estimate = (int(rows[-1] - rows[0]) + 1) * method.row_bytes
    if (needed := min(of_output, of_estimate)) > MOST_BYTES:
        raise FullfieldError(
            f"The result for {len(rows):,} times would hold {needed / 2**30:,.0f} GiB of memory; the "
            f"limit is {MOST_BYTES >> 30}. Ask for fewer --times, or for some points (--at) or a --quantity."
        )
    if of_output > max(EAGER_BYTES, of_estimate):
        return [rows]
    starts = np.arange(length, len(log.times) - log.ahead, length)  # forecasts stay with the last readings
    return [part for part in np.split(rows, np.searchsorted(rows, starts)) if len(part)]


def estimates(
    method: Auto | SvdNet, log: Log, causal: bool, trusted: np.ndarray, parts: list[np.ndarray], length: int
) -> Iterator[tuple[slice, Estimate]]:
    """For each of the `parts`: some rows of the log that include it, and their estimate."""
    if isinstance(method, Auto):
        yield from method.estimates(log, causal, trusted, parts, length)
    else:
        yield slice(0, len(log.times)), method.infer(log.whole(), causal, trusted)


def joined(fields: Sequence[xr.Dataset], dim: str) -> xr.Dataset:
    if len(fields) == 1:
        return fields[0]
    return xr.concat(fields, dim, data_vars="minimal", coords="minimal", compat="override", join="override")
