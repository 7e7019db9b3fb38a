"""Draw a sharp, wrinkled front that crosses the unit square once, as NetCDF.

    python benchmarks/databases/front.py data/front.nc

The progress variable c is 1 behind the front and 0 ahead of it. The front is prescribed, not solved for:
it advances along x at a steady speed, and its wrinkles are waves that travel along y at their own speeds.
"""

import argparse

import numpy as np
import xarray as xr

POINTS = 64
START, END = 0.05, 0.95  # the front's mean position
THICKNESS = 1 / POINTS  # as sharp as the grid resolves
WAVES, WRINKLE = 6, 0.04  # how many, and the amplitude of the longest
DRIFT = 1.0  # the waves' greatest speed, in widths of the square for each crossing


def simulate(snapshots: int = 200) -> xr.Dataset:
    rng = np.random.default_rng(0)
    x = (np.arange(POINTS) + 0.5) / POINTS
    times = np.linspace(0, 1, snapshots)
    position = START + (END - START) * times[:, None]  # (time, y) once it is wrinkled
    for wave in range(1, WAVES + 1):
        offset, speed = rng.random(), rng.uniform(-DRIFT, DRIFT)
        phase = 2 * np.pi * wave * (x - offset - speed * times[:, None])
        position = position + WRINKLE / wave * np.sin(phase)
    ahead = x[:, None] - position[:, None, :]
    c = (1 - np.tanh(ahead / THICKNESS)) / 2
    coords = {"time": times, "x": x, "y": x}
    return xr.Dataset({"c": (tuple(coords), c.astype(np.float32))}, coords)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output")
    simulate().to_netcdf(parser.parse_args().output)
