"""Simulate two-dimensional turbulence (Kolmogorov flow) on a doubly periodic square, as NetCDF.

    python benchmarks/databases/turbulence.py data/turbulence.nc

The vorticity obeys w_t = -u w_x - v w_y + viscosity * laplacian(w) - drag * w - 4 cos 4y, by Fourier
modes in space and fourth-order Runge-Kutta with an integrating factor in time.
"""

import argparse

import numpy as np
import xarray as xr
from scipy import fft

POINTS = 64
VISCOSITY, DRAG, FORCED_MODE = 0.01, 0.1, 4
DT, STEPS_PER_SNAPSHOT, SPIN_UP = 0.02, 10, 150


def simulate(snapshots: int = 1800) -> xr.Dataset:
    x = np.arange(POINTS) * 2 * np.pi / POINTS
    kx = fft.fftfreq(POINTS, 1 / POINTS)[:, None]
    ky = fft.rfftfreq(POINTS, 1 / POINTS)
    k_squared = kx**2 + ky**2
    to_stream = 1 / np.where(k_squared, k_squared, np.inf)
    to_velocity = 1j * ky * to_stream, -1j * kx * to_stream
    operators = np.array(np.broadcast_arrays(*to_velocity, 1j * kx, 1j * ky))
    unaliased = k_squared < (POINTS / 3) ** 2  # the two-thirds rule
    forcing = fft.rfft2(np.tile(-FORCED_MODE * np.cos(FORCED_MODE * x), (POINTS, 1)))
    decay = np.exp(-(VISCOSITY * k_squared + DRAG) * DT / 2)

    def increment(w: np.ndarray) -> np.ndarray:
        u, v, w_x, w_y = fft.irfft2(operators * w)
        advection = unaliased * fft.rfft2(u * w_x + v * w_y)
        return DT * (forcing - advection)

    def step(w: np.ndarray) -> np.ndarray:
        a = increment(w)
        b = increment(decay * (w + a / 2))
        c = increment(decay * w + b / 2)
        d = increment(decay**2 * w + decay * c)
        return decay**2 * (w + a / 6) + decay * (b + c) / 3 + d / 6

    start = np.random.default_rng(0).normal(size=(POINTS, POINTS))
    w, record = unaliased * fft.rfft2(start), []
    for _ in range(SPIN_UP + snapshots):
        for _ in range(STEPS_PER_SNAPSHOT):
            w = step(w)
        record.append(fft.irfft2(operators[:2] * w))
    u, v = np.array(record[SPIN_UP:], np.float32).swapaxes(0, 1)
    coords = {"time": DT * STEPS_PER_SNAPSHOT * np.arange(snapshots), "x": x, "y": x}
    return xr.Dataset({"u": (tuple(coords), u), "v": (tuple(coords), v)}, coords)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output")
    simulate().to_netcdf(parser.parse_args().output)
