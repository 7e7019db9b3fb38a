"""Put spurious vectors of several kinds into a clean field, and count those that are found.

python benchmarks/outliers.py FIELD.nc --snapshots 64
"""

import argparse
import time
from dataclasses import replace

import numpy as np
import xarray as xr
from scipy.ndimage import maximum_filter

from fullfield.field import Field
from fullfield.methods.repair.modes import as_parts
from fullfield.methods.repair.outliers import find_outliers
from fullfield.methods.repair.spot_check import suspected_in
from fullfield.methods.repair.vectors import are_components

# The share of the vectors, the width of a cluster, and what becomes of a value.
CASES = [
    (0.001, 1, "wild"),
    (0.02, 1, "wild"),
    (0.1, 1, "wild"),
    (0.05, 3, "wild"),
    (0.05, 3, "zero"),
    (0.02, 1, "moderate"),
]


def spoilt(clean, share, width, kind, rng):
    """`clean` is (time, variable, *space). Clusters extend along the last two axes."""
    bad = rng.random(clean[:, :1].shape) < share / width**2
    bad = maximum_filter(bad, width, axes=(-2, -1)) & ~np.isnan(clean)
    space = tuple(range(2, clean.ndim))
    size = np.sqrt(np.nanmean(clean.var(0, keepdims=True), space, keepdims=True))
    wrong = {
        "wild": clean + size * rng.uniform(-10, 10, clean.shape),
        "moderate": clean + size * rng.uniform(1, 2, clean.shape) * rng.choice([-1, 1], clean.shape),
        "zero": 0,
    }[kind]
    return np.where(bad, wrong, clean), bad


def flagged(field):
    """What `fit` finds in vectors, or `repair --outliers` in scalars."""
    if are_components(field.layout.variables).any():
        return find_outliers(field) & suspected_in(field)
    return find_outliers(field, thorough=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("field", help="a NetCDF file of a field on a grid")
    parser.add_argument("--snapshots", type=int, default=64)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    field = Field.of(xr.open_dataset(options.field, decode_times=False)).select(slice(options.snapshots))
    layout, rng = field.layout, np.random.default_rng(options.seed)
    clean = np.stack(field.read(), 1).reshape(len(field), -1, *layout.shape)
    print(f"Clean: suspected {suspected_in(field)}, {flagged(field).sum()} values flagged")
    for share, width, kind in CASES:
        values, bad = spoilt(clean, share, width, kind, rng)
        raw = replace(field, parts=as_parts(layout, values))
        start = time.process_time()
        found = flagged(raw).reshape(bad.shape)
        seconds = time.process_time() - start
        print(
            f"{share:5.1%} {kind:8} {width} × {width}: found {found[bad].mean():6.1%},",
            f"and {found[~bad].mean():.3%} of the sound values, in {seconds:.1f} s of CPU",
        )


if __name__ == "__main__":
    main()
