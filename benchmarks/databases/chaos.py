"""Simulate the Kuramoto-Sivashinsky equation on a ring of length 22, where it is chaotic, as NetCDF.

    python benchmarks/databases/chaos.py data/chaos.nc

u_t = -u u_x - u_xx - u_xxxx, by Fourier modes in space and Cox and Matthews' fourth-order
exponential Runge-Kutta scheme (ETDRK4) in time.
"""

import argparse

import numpy as np
import xarray as xr

LENGTH, POINTS = 22.0, 64
DT, STEPS_PER_SNAPSHOT, SPIN_UP = 0.25, 4, 200


def simulate(snapshots: int = 6000) -> xr.Dataset:
    k = 2 * np.pi * np.fft.rfftfreq(POINTS, LENGTH / POINTS)
    growth = DT * (k**2 - k**4)
    # The weights cancel badly near zero; being analytic, they equal their mean on a circle around it.
    z = growth[:, None] + np.exp(2j * np.pi * (np.arange(32) + 0.5) / 32)
    half, first, middle, last = (
        DT * weight.mean(1).real
        for weight in (
            np.expm1(z / 2) / z,
            (np.exp(z) * (z**2 - 3 * z + 4) - z - 4) / z**3,
            2 * (np.exp(z) * (z - 2) + z + 2) / z**3,
            (np.exp(z) * (4 - z) - z**2 - 3 * z - 4) / z**3,
        )
    )
    decay = np.exp(growth / 2)

    def advection(spectrum: np.ndarray) -> np.ndarray:
        return -0.5j * k * np.fft.rfft(np.fft.irfft(spectrum) ** 2)

    def step(spectrum: np.ndarray) -> np.ndarray:
        n0 = advection(spectrum)
        n1 = advection(midway := decay * spectrum + half * n0)
        n2 = advection(decay * spectrum + half * n1)
        n3 = advection(decay * midway + half * (2 * n2 - n0))
        return decay**2 * spectrum + first * n0 + middle * (n1 + n2) + last * n3

    start = np.random.default_rng(0).normal(size=POINTS)
    spectrum, record = np.fft.rfft(start - start.mean()), []
    for _ in range(SPIN_UP + snapshots):
        for _ in range(STEPS_PER_SNAPSHOT):
            spectrum = step(spectrum)
        record.append(np.fft.irfft(spectrum))
    coords = {
        "time": DT * STEPS_PER_SNAPSHOT * np.arange(snapshots),
        "x": LENGTH / POINTS * np.arange(POINTS),
    }
    return xr.Dataset({"u": (tuple(coords), np.array(record[SPIN_UP:], np.float32))}, coords)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output")
    simulate().to_netcdf(parser.parse_args().output)
