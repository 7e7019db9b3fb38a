"""Names that a format cannot hold, such as p/rho: stand-ins for writing, and the originals on reading."""

import json
import re
import unicodedata
from collections.abc import Iterable

import xarray as xr

ORIGINALS = "fullfield_names"
# In NetCDF and Zarr: what would start a group or a path, and what NetCDF forbids at either end.
_UNSTORABLE = re.compile(r"[/\\\x00-\x1f\x7f]|^(?=\W)[ -~]|\s$")
NOT_IN_XML = re.compile(r"""[<>&"'\x00-\x1f\x7f]|^\s|\s$""")  # VTK's writers escape nothing


def stand_ins(names: Iterable[str], forbidden: re.Pattern[str]) -> dict[str, str]:
    """For each name that needs one, another with underscores that is not yet taken."""
    names = list(names)
    taken, found = set(names), {}
    for name in names:
        safe = forbidden.sub("_", unicodedata.normalize("NFC", name))
        if safe != name:
            while safe in taken:
                safe += "_"
            taken.add(safe)
            found[name] = safe
    return found


def storable(ds: xr.Dataset) -> xr.Dataset:
    """`ds` under names that NetCDF and Zarr accept, with a record of those that changed."""
    changed = stand_ins(map(str, dict.fromkeys([*ds.variables, *ds.dims])), _UNSTORABLE)
    if not changed:
        return ds
    originals = json.dumps({new: old for old, new in changed.items()})
    return ds.rename(changed).assign_attrs({ORIGINALS: originals})


def restored(ds: xr.Dataset) -> xr.Dataset:
    if ORIGINALS not in ds.attrs:
        return ds
    originals = json.loads(ds.attrs.pop(ORIGINALS))
    return ds.rename({new: old for new, old in originals.items() if new in ds.variables or new in ds.dims})
