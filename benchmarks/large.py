"""Fit a database larger than the memory allowed, beside plain reads, bare products and Dask's POD.

python benchmarks/large.py [--snapshots 1000] [--shape 2000 1000]
"""

import argparse
import multiprocessing

import dask.array
import netCDF4
import numpy as np
import xarray as xr
from synthetic import WORK, process, seconds, waves

import fullfield as ff

MODES = 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--snapshots", type=int, default=1000)
    parser.add_argument("--shape", type=int, nargs=2, default=(2000, 1000))
    options = parser.parse_args()
    count, (nx, ny) = options.snapshots, options.shape
    path, model = WORK / f"large-{count}-{nx}-{ny}.nc", WORK / "large-model.nc"
    maker = multiprocessing.Process(target=waves, args=(path, count, (nx, ny), "u"))
    maker.start()
    maker.join()
    planes = max(2**24 // (count * ny), 1)

    def read() -> None:
        with netCDF4.Dataset(path) as file:
            file.set_auto_mask(False)
            for start in range(0, nx, planes):
                file["u"][:, start : start + planes]

    reading = seconds(read, 2)
    every = f"x={nx // 8},y={ny // 4}"
    fitting, memory = process(
        "-m", "fullfield", "fit", path, "--every", every, "--modes", MODES, "--effort", "quick", "-o", model
    )

    block = np.random.default_rng(0).random((count, planes * ny), "f4")
    products = seconds(lambda: (block @ block.T, block[:, :MODES].T @ block), 5) * nx / planes
    ours = float(np.square(ff.load(model).basis.at(slice(None)).modes, dtype=float).sum())
    floor = 2 * reading + products
    print(
        f"{count * nx * ny * 4 / 1e9:.1f} GB; one read {reading:.1f} s; "
        f"Gram matrix and projection {products:.1f} s"
    )
    print(f"fit command: {fitting:.1f} s, {memory:.2f} GiB, {fitting / floor:.2f} × (two reads + products)")

    fitted, readings = ff.load(model), ff.sample(path, ff.Sensors.every(ff.open(path), every), during=":12")
    weights, modes = np.ones((len(readings), MODES), "f4"), fitted.basis.at(slice(None)).modes[:, 0]
    batch = seconds(lambda: fitted.reconstruct(readings), 5) / seconds(lambda: weights @ modes, 5)
    print(f"reconstructing {len(readings)} snapshots: {batch:.2f} × the bare product")

    values = xr.open_dataset(path, chunks={"x": planes}).u.data.reshape(count, -1)
    swing = (values - values.mean(0)).T
    for iterations in range(1, 4):
        found = []

        def decompose(iterations: int = iterations, found: list = found) -> None:
            found.extend(
                dask.compute(
                    *dask.array.linalg.svd_compressed(
                        swing, MODES, iterator="QR", n_power_iter=iterations, seed=0, compute=True
                    )
                )
            )

        elapsed, energy = seconds(decompose), float(np.square(found[1], dtype=float).sum()) / count
        print(
            f"svd_compressed, {iterations} power iterations: {elapsed:.1f} s ({elapsed / fitting:.1f} ×), "
            f"{energy / ours:.5f} of our energy"
        )
        if energy > (1 - 1e-4) * ours:
            break


if __name__ == "__main__":
    main()
