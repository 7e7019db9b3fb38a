"""A Dataset as plain named arrays, plus one text that says how to label them again."""

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from fullfield.io.fields import cf
from fullfield.io.fields.arrays import label
from fullfield.io.fields.blocks import field_names
from fullfield.io.fields.hints import Hints
from fullfield.io.fields.lazy import Stored, deferred

MANIFEST = "fullfield_labels"


def pack(ds: xr.Dataset) -> tuple[dict[str, np.ndarray], xr.Dataset]:
    """The small arrays with the manifest, and the fields, still lazy, under names that MATLAB accepts."""
    ds = cf.describe(ds)
    fields = field_names(ds)
    small: dict[str, np.ndarray] = {}
    entries: dict[str, dict[str, Any]] = {}
    for name, variable in ds.variables.items():
        key = re.sub(r"^(?![A-Za-z])", "v", re.sub(r"[^A-Za-z0-9_]", "_", str(name)))[:56]
        if key in entries or (key != name and key in ds.variables):
            key += f"_{len(entries)}"
        if name not in fields:
            variable = xr.coders.CFDatetimeCoder().encode(variable.to_base_variable().compute())
            small[key] = variable.values.astype(str) if variable.dtype.kind in "OST" else variable.values
        entries[key] = {
            "name": name,
            "sizes": dict(variable.sizes),
            "dtype": small[key].dtype.str if key in small else variable.dtype.str,
            "attrs": variable.attrs,
            "role": "field" if name in fields else "coordinate" if name in ds.coords else "record",
        }
    text = json.dumps(
        {"attrs": ds.attrs, "arrays": entries}, default=lambda value: np.asarray(value).tolist()
    )
    keys = {entry["name"]: key for key, entry in entries.items() if entry["role"] == "field"}
    return {**small, MANIFEST: np.array(text)}, ds[fields].rename_vars(keys)


def unpack(arrays: Mapping[str, Any], hints: Hints, source: object) -> xr.Dataset:
    """Label `arrays` by their manifest or, if they have none, as the user says."""
    if MANIFEST not in arrays:
        return label(arrays, hints, source)
    manifest = json.loads(np.asarray(arrays[MANIFEST]).item())
    fields: dict[str, xr.Variable] = {}
    coords: dict[str, xr.Variable] = {}
    for key, entry in manifest["arrays"].items():
        array, dims, shape = arrays[key], tuple(entry["sizes"]), tuple(entry["sizes"].values())
        if entry["role"] == "field" and isinstance(array, Stored) and array.shape == shape:
            data = deferred(array.fetch, shape, array.dtype, source)
            encoding = {"preferred_chunks": dict(zip(dims, array.chunks or (), strict=False))}
            fields[entry["name"]] = xr.Variable(dims, data, entry["attrs"], encoding)
            continue
        values = np.asarray(array)
        if (
            values.dtype.kind == "U"
        ):  # MATLAB pads the rows of a text with spaces, and drops them if all are empty
            values = np.char.rstrip(values) if values.size else np.full(shape, "")
        variable = xr.Variable(dims, values.astype(entry["dtype"], copy=False).reshape(shape), entry["attrs"])
        if "calendar" in variable.attrs:
            variable = xr.coders.CFDatetimeCoder().decode(variable).load()
        (coords if entry["role"] == "coordinate" else fields)[entry["name"]] = variable
    return xr.Dataset(fields, coords, manifest["attrs"])
