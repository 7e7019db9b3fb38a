"""Simulate blast waves in a closed room, as one NetCDF file of pressures with a `run` coordinate.

    python benchmarks/databases/blasts.py data/blasts.nc

Each blast has its own place and strength. The Euler equations are solved by finite volumes, with
van Leer's slopes, Rusanov's flux and Heun's scheme. A state is (density, x momentum, y momentum, energy).
"""

import argparse

import numpy as np
import xarray as xr

CELLS = 64
GAMMA, GAMMA_LESS_ONE = 1.4, 0.4
PLACES, STRENGTHS, RADIUS = (0.2, 0.8), (4, 10), 0.07
DT, STEPS_PER_SNAPSHOT, SNAPSHOTS = 0.15 / CELLS, 8, 24
X = (np.arange(CELLS) + 0.5) / CELLS
REFLECTION = np.array([1, -1, 1, 1])[:, None, None]  # a wall reverses the momentum across it
TINY = 1e-30  # keeps 0 / 0 out of uniform regions


def pressure(state: np.ndarray) -> np.ndarray:
    density, x_momentum, y_momentum, energy = state
    return GAMMA_LESS_ONE * (energy - (x_momentum**2 + y_momentum**2) / (2 * density))


def at_faces(state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The states to the left and to the right of each face across x, walls included."""
    padded = np.concatenate([REFLECTION * state[:, 1::-1], state, REFLECTION * state[:, :-3:-1]], 1)
    jumps = np.diff(padded, axis=1)
    behind, ahead = jumps[:, :-1], jumps[:, 1:]
    across = behind + ahead
    half_slope = (behind * ahead).clip(0) * across / (across**2 + TINY)
    centres = padded[:, 1:-1]
    return (centres + half_slope)[:, :-1], (centres - half_slope)[:, 1:]


def flux_and_speed(state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flux along x, and the speed of the fastest wave."""
    u, p = state[1] / state[0], pressure(state)
    sound = np.sqrt(GAMMA * abs(p / state[0]))
    return u * state + np.array([0 * p, p, 0 * p, u * p]), abs(u) + sound


def rate_along_x(state: np.ndarray) -> np.ndarray:
    left, right = at_faces(state)
    left_flux, left_speed = flux_and_speed(left)
    right_flux, right_speed = flux_and_speed(right)
    damping = np.maximum(left_speed, right_speed) * (right - left)
    flux = (left_flux + right_flux - damping) / 2
    return -np.diff(flux, axis=1) * CELLS


def transposed(state: np.ndarray) -> np.ndarray:
    return state[[0, 2, 1, 3]].swapaxes(1, 2)


def euler_step(state: np.ndarray) -> np.ndarray:
    rate_along_y = transposed(rate_along_x(transposed(state)))
    return state + DT * (rate_along_x(state) + rate_along_y)


def blast(x0: float, y0: float, strength: float) -> np.ndarray:
    """The pressure as (time, x, y)."""
    distance_squared = (X[:, None] - x0) ** 2 + (X - y0) ** 2
    charge = np.exp(-((distance_squared / RADIUS**2) ** 2))
    state, record = np.zeros((4, CELLS, CELLS)), []
    state[0] = 1
    state[3] = (1 + strength * charge) / GAMMA_LESS_ONE
    for _ in range(SNAPSHOTS):
        for _ in range(STEPS_PER_SNAPSHOT):
            state = (state + euler_step(euler_step(state))) / 2
        record.append(pressure(state))
    return np.array(record, np.float32)


def simulate(runs: int = 60) -> xr.Dataset:
    rng = np.random.default_rng(0)
    p = np.concatenate([blast(*rng.uniform(*PLACES, 2), rng.uniform(*STRENGTHS)) for _ in range(runs)])
    times = DT * STEPS_PER_SNAPSHOT * np.arange(SNAPSHOTS)
    coords = {"time": np.tile(times, runs), "x": X, "y": X}
    field = xr.Dataset({"p": (tuple(coords), p)}, coords)
    return field.assign_coords(run=("time", np.arange(runs).repeat(SNAPSHOTS)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output")
    simulate().to_netcdf(parser.parse_args().output)
