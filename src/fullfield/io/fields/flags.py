"""Columns that say which vectors of a PIV frame are good. Their meaning is settled once for a series."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

Good = Callable[[np.ndarray], np.ndarray]  # picklable: from the codes to whether each vector is good
Frame = tuple[np.ndarray, list[np.ndarray]]  # the codes, and the fields beside them

VECTOR_TYPE = "vector type"
NOT_ZERO = "exact zeros"  # DaVis has no column: it writes zeros for a vector that is masked or rejected
_is_zero: Good = partial(np.equal, 0)
_is_positive: Good = partial(np.less, 0)
# PIVlab: 0 is masked, 1 measured, 2 rejected and perhaps interpolated, 3 the second peak.
is_measured: Good = partial(np.isin, test_elements=(1, 3))
_STATED = {
    **dict.fromkeys(("chc", "isvalid", "valid", "vtkvalidpointmask", NOT_ZERO), _is_positive),
    **dict.fromkeys(("isnan", "isnan?"), _is_zero),
    **dict.fromkeys((VECTOR_TYPE, "typevector"), is_measured),
}
_UNSTATED = ("flag", "flags", "mask", "status")


def _plain(name: str) -> str:
    return name.lower().replace("_", " ")


def is_flag(name: str) -> bool:
    return _plain(name) in _STATED or _plain(name) in _UNSTATED


def meaning_of(name: str, frames: Iterable[Frame]) -> Good | None:
    """None if the codes are not known. `frames` are a few of the series, read only as far as needed.

    Usually 0 is good. Some programs mark the good vectors instead, and leave the others empty.
    """
    if _plain(name) in _STATED:
        return _STATED[_plain(name)]
    marks: set[float] = set()
    for codes, fields in frames:
        if codes.all() and codes.max() > 1:
            return None
        filled = np.any([np.nan_to_num(values) != 0 for values in fields], axis=0)
        if (filled & (codes == 0)).any():
            return _is_zero
        marks |= set(codes[filled])
    return partial(np.equal, min(marks)) if marks else _is_zero
