"""Simulate a family of Kuramoto-Sivashinsky flames, as one NetCDF file with a `run` coordinate.

    python benchmarks/databases/flames.py data/flames.nc

u_t = -u u_x - u_xx - viscosity * u_xxxx, with the settings of SHRED-ROM's example (Tomasetto et al.,
2025): each run has its own viscosity and initial frequency. The scheme is that of chaos.py.
"""

import argparse

import numpy as np
import xarray as xr

LENGTH, POINTS = 22.0, 100
VISCOSITIES, FREQUENCIES = (1, 2), (1, 5)
DT, STEPS_PER_SNAPSHOT, SNAPSHOTS = 0.01, 100, 201
CONTOUR_POINTS = 16


def weights(growth: np.ndarray) -> list[np.ndarray]:
    """ETDRK4's weights. They cancel badly near zero, so each is its mean on a half circle around it."""
    angles = 1j * np.pi * (np.arange(CONTOUR_POINTS) + 0.5) / CONTOUR_POINTS
    z = growth[..., None] + np.exp(angles)
    on_contour = (
        (np.exp(z / 2) - 1) / z,
        (-4 - z + np.exp(z) * (4 - 3 * z + z**2)) / z**3,
        (2 + z + np.exp(z) * (z - 2)) / z**3,
        (-4 - 3 * z - z**2 + np.exp(z) * (4 - z)) / z**3,
    )
    return [DT * weight.mean(-1).real for weight in on_contour]


def simulate(runs: int = 500) -> xr.Dataset:
    rng = np.random.default_rng(0)
    viscosity = rng.uniform(*VISCOSITIES, (runs, 1))
    frequency = rng.uniform(*FREQUENCIES, (runs, 1))
    x = np.linspace(0, LENGTH, POINTS)
    k = 2 * np.pi / LENGTH * np.r_[np.arange(POINTS // 2), 0]  # the Nyquist mode has no derivative
    growth = DT * (k**2 - viscosity * k**4)
    half, first, middle, last = weights(growth)
    decay = np.exp(growth / 2)

    def advection(spectrum: np.ndarray) -> np.ndarray:
        return -0.5j * k * np.fft.rfft(np.fft.irfft(spectrum, POINTS) ** 2)

    def step(spectrum: np.ndarray) -> np.ndarray:
        n0 = advection(spectrum)
        midway = decay * spectrum + half * n0
        n1 = advection(midway)
        n2 = advection(decay * spectrum + half * n1)
        n3 = advection(decay * midway + half * (2 * n2 - n0))
        return decay**2 * spectrum + first * n0 + 2 * middle * (n1 + n2) + last * n3

    phase = frequency * 2 * np.pi * x / LENGTH
    record = [np.cos(phase) * (1 + np.sin(phase))]
    spectrum = np.fft.rfft(record[0])
    for _ in range(SNAPSHOTS - 1):
        for _ in range(STEPS_PER_SNAPSHOT):
            spectrum = step(spectrum)
        record.append(np.fft.irfft(spectrum, POINTS))
    u = np.stack(record, 1).reshape(-1, POINTS).astype(np.float32)
    times = DT * STEPS_PER_SNAPSHOT * np.arange(SNAPSHOTS)
    coords = {"time": np.tile(times, runs), "x": x}
    field = xr.Dataset({"u": (tuple(coords), u)}, coords)
    return field.assign_coords(run=("time", np.arange(runs).repeat(SNAPSHOTS)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output")
    simulate().to_netcdf(parser.parse_args().output)
