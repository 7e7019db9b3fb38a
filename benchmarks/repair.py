"""Hide patches of a complete field, then compare `fullfield repair` with gappy SVD and interpolation.

python benchmarks/repair.py FIELD.nc --width 12 --ranks 5,10,20,30,40,60
"""

import argparse
import time

import numpy as np
import xarray as xr
from scipy.interpolate import griddata
from scipy.ndimage import binary_dilation

from fullfield.field import Field
from fullfield.methods.repair import fill


def patches(shape, width, share, rng):
    """A (time, point) mask of square patches, placed afresh in each snapshot; width 0 hides snapshots."""
    hidden = np.zeros(shape, bool)
    if width <= 1:
        hidden |= rng.random(shape if width else (shape[0],) + (1,) * (len(shape) - 1)) < share
    for snapshot in hidden if width > 1 else ():
        while snapshot.mean() < share:
            corner = rng.integers(1 - width, shape[1:])
            snapshot[tuple(slice(max(c, 0), c + width) for c in corner)] = True
    return hidden.reshape(len(hidden), -1)


def gappy_svd(gappy, ranks, sweeps):
    """Yield the fill at each rank, which starts from the one before, as in DINEOF.

    Each sweep renews the mean, takes one step of subspace iteration and replaces the gaps.
    """
    mean, gaps = np.nan_to_num(np.nanmean(gappy, 0)), np.isnan(gappy)
    scale = np.nanstd(gappy - mean, (0, 2), keepdims=True)
    values = np.where(gaps, 0, (gappy - mean) / scale).reshape(len(gappy), -1)
    gaps = np.flatnonzero(gaps)
    for rank in ranks:
        swing = values - values.mean(0)
        left = np.linalg.eigh((swing @ swing.T).astype(float))[1][:, -rank:].astype(values.dtype)
        for _ in range(sweeps):
            centre = values.mean(0)
            swing = values - centre
            left = np.linalg.qr(swing @ np.linalg.qr(swing.T @ left)[0])[0]
            values.ravel()[gaps] = (left @ (left.T @ swing) + centre).ravel()[gaps]
        yield rank, values.reshape(gappy.shape) * scale + mean


def interpolated(gappy, layout, method, about_mean):
    """Each snapshot from the points round its gaps; the nearest one outside their hull."""
    mean = np.nanmean(gappy, 0) if about_mean else 0
    values, positions = gappy - mean, layout.positions()
    for snapshot in values:
        gaps = np.isnan(snapshot).any(0)
        near = binary_dilation(gaps.reshape(layout.shape), iterations=4).ravel() & ~gaps
        if near.any():
            arguments = positions[near], snapshot[:, near].T, positions[gaps]
            smooth = griddata(*arguments, method)
            snapshot[:, gaps] = np.where(np.isnan(smooth), griddata(*arguments, "nearest"), smooth).T
    return values + mean


def in_time(gappy):
    values = xr.DataArray(gappy, dims=("time", "variable", "point"))
    return values.interpolate_na("time", use_coordinate=False).fillna(values.mean("time")).values


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("field", help="a NetCDF file of a field on a 2D grid, with no gaps")
    parser.add_argument("--vars")
    parser.add_argument("--width", type=int, default=12, help="of a patch, in points; 0 for whole snapshots")
    parser.add_argument("--share", type=float, default=0.2)
    parser.add_argument(
        "--ranks", default="5,10,20,30,40,60", help="for gappy SVD; empty to skip the other methods"
    )
    parser.add_argument("--sweeps", type=int, default=100, help="of gappy SVD, at each rank")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    field = Field.of(xr.load_dataset(options.field, decode_times=False), options.vars)
    layout, truth = field.layout, np.stack(field.read(), 1)
    rng = np.random.default_rng(options.seed)
    hidden = patches((len(field), *layout.shape), options.width, options.share, rng)[:, None]
    gappy = np.where(hidden, np.nan, truth)
    scored = hidden & ~np.isnan(truth)

    def error(estimate):
        miss, swing = (np.where(scored, truth - e, 0) ** 2 for e in (estimate, truth.mean(0)))
        return 100 * np.sqrt((miss.sum(0) @ layout.weights) / (swing.sum(0) @ layout.weights))

    def show(name, errors, remark=""):
        print(f"{name:36}", *(f"{e:9.3g}" for e in errors), remark, flush=True)

    print(f"{'Error, % of the fluctuations':36}", *(f"{name:>9}" for name in layout.variables))
    arrays = dict(zip(layout.variables, gappy.swapaxes(0, 1), strict=True))
    start = time.process_time()
    filled = fill(Field.of(layout.dataset(arrays, layout.clock.coordinate(field.times))), std=True)
    seconds = time.process_time() - start
    estimate = np.stack(filled.field.read(), 1)
    held = (abs(estimate - truth) <= 1.96 * np.stack(filled.std, 1))[scored].mean()
    show("fullfield repair", error(estimate), f"  {seconds:.0f} s of CPU; the 95% band holds {held:.1%}")
    show("  its own forecast", [100 * e for e in filled.error.values()])
    if not options.ranks:
        return
    show("linear in time", error(in_time(gappy)))
    if options.width:
        for method in ("linear", "cubic"):
            show(f"{method} in space", error(interpolated(gappy, layout, method, False)))
            show(f"{method} in space, about the mean", error(interpolated(gappy, layout, method, True)))
        for rank, estimate in gappy_svd(gappy, map(int, options.ranks.split(",")), options.sweeps):
            show(f"gappy SVD, rank {rank}", error(estimate))


if __name__ == "__main__":
    main()
