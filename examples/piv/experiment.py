"""Write a synthetic experiment: slow, raw PIV of an irregular vortex street, and fast wall taps.

python examples/piv/experiment.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

SPEED, CORE = 4.0, 0.012  # m/s, m
FLAGGED, SPURIOUS = 0.03, 0.02  # shares of the vectors: bad ones that the PIV program caught, and missed
OFFSET, DRIFT = 0.35, 200e-6  # of the logger's clock from the camera's: s, and s per s
X, Y = np.linspace(0, 0.2, 41), np.linspace(-0.04, 0.04, 17)
TAPS = pd.DataFrame({"x": [0.05, 0.05, 0.15], "y": [0.045, -0.045, 0.045]}, ["top", "bottom", "rear"])

rng = np.random.default_rng(0)
born = np.cumsum(rng.uniform(0.008, 0.016, 3000)) - 0.3
side = (-1.0) ** np.arange(len(born))
strength = -0.25 * side * rng.uniform(0.6, 1.4, len(born))
height = 0.012 * side + 0.005 * rng.normal(size=len(born))


def velocity(time: float, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lamb-Oseen vortices in a uniform stream. They fade in and out far from the PIV window."""
    centre = SPEED * (time - born)
    near = abs(centre - 0.1) < 0.4
    dx, dy = x[..., None] - centre[near], y[..., None] - height[near]
    square = dx**2 + dy**2 + 1e-12
    fading = np.cos(np.pi * (centre[near] - 0.1) / 0.8) ** 2
    swirl = fading * strength[near] / (2 * np.pi * square) * -np.expm1(-square / CORE**2)
    return SPEED - (swirl * dy).sum(-1), (swirl * dx).sum(-1)


def write_frame(time: float, path: Path) -> None:
    """As OpenPIV does."""
    x, y = np.meshgrid(X, Y)
    vectors = np.array(velocity(time, x, y)) + 0.03 * rng.normal(size=(2, *x.shape))
    luck = rng.random(x.shape)
    vectors = np.where(luck < FLAGGED + SPURIOUS, rng.uniform(-10, 10, vectors.shape), vectors)
    rows = np.column_stack([column.ravel() for column in (x, y, *vectors, luck < FLAGGED, 0 * x)])
    np.savetxt(path, rows, "%.5g", "\t", header="x\ty\tu\tv\tflags\tmask")


def write_taps(times: np.ndarray, stamps: np.ndarray, path: Path) -> None:
    x, y = TAPS.to_numpy().T
    pressure = np.array([-0.6 * np.square(velocity(time, x, y)).sum(0) for time in times])
    pressure += 0.8 * rng.normal(size=pressure.shape)
    pd.DataFrame(pressure, pd.Index(stamps, name="time"), TAPS.index).to_csv(path, float_format="%.6g")


def main(folder: Path) -> None:
    (folder / "piv").mkdir(parents=True, exist_ok=True)
    pd.DataFrame({"name": TAPS.index}).to_csv(folder / "tap-names.csv", index=False)
    for frame in range(300):  # 10 Hz: the vortices have long left the window by the next frame
        write_frame(frame / 10, folder / "piv" / f"frame{frame}.txt")
    stamps = np.arange(100, 30_500) / 1000
    write_taps((stamps - OFFSET) / (1 + DRIFT), stamps, folder / "taps.csv")

    # Later, with the camera gone. Only a synthetic experiment also has the truth.
    stamps = np.arange(3000) / 1000
    write_taps(31 + stamps, stamps, folder / "later.csv")
    u, v = np.swapaxes([velocity(31 + stamp, *np.meshgrid(X, Y)) for stamp in stamps], 0, 1)
    fields = {"u": (("time", "y", "x"), u), "v": (("time", "y", "x"), v)}
    xr.Dataset(fields, {"time": stamps, "x": X, "y": Y}).astype("f4").to_netcdf(folder / "truth.nc")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
