"""Write a synthetic experiment: slow, gappy PIV of an irregular vortex street, and fast wall taps.

python examples/piv/experiment.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

SPEED, CORE = 4.0, 0.012  # m/s, m
rng = np.random.default_rng(0)
born = np.cumsum(rng.uniform(0.008, 0.016, 2600)) - 0.3
side = (-1.0) ** np.arange(len(born))
strength, height = -0.25 * side * rng.uniform(0.6, 1.4, len(born)), 0.012 * side


def velocity(time: float, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lamb-Oseen vortices in a uniform stream. They fade in and out far from the PIV window."""
    centre = SPEED * (time - born)
    near = abs(centre - 0.1) < 0.4
    dx, dy = x[..., None] - centre[near], y[..., None] - height[near]
    square = dx**2 + dy**2 + 1e-12
    fading = np.cos(np.pi * (centre[near] - 0.1) / 0.8) ** 2
    swirl = fading * strength[near] / (2 * np.pi * square) * -np.expm1(-square / CORE**2)
    return SPEED - (swirl * dy).sum(-1), (swirl * dx).sum(-1)


def main(folder: Path) -> None:
    (folder / "piv").mkdir(parents=True, exist_ok=True)
    x, y = np.meshgrid(np.linspace(0, 0.2, 41), np.linspace(-0.04, 0.04, 17))
    for frame in range(300):  # 10 Hz: the vortices have long left the window by the next frame
        u, v = (part + 0.03 * rng.normal(size=x.shape) for part in velocity(frame / 10, x, y))
        flags = rng.random(x.shape) < 0.03
        rows = np.column_stack([a.ravel() for a in (x, y, u + 9 * flags, v, flags, 0 * x)])
        np.savetxt(folder / "piv" / f"frame{frame}.txt", rows, "%.5g", "\t", header="x\ty\tu\tv\tflags\tmask")

    times, taps_x, taps_y = (
        np.arange(30_000) / 1000,
        np.array([0.05, 0.05, 0.15]),
        np.array([0.045, -0.045, 0.045]),
    )
    pressure = np.array([-0.6 * np.square(velocity(t, taps_x, taps_y)).sum(0) for t in times])
    taps = pd.DataFrame(pressure + 0.05 * rng.normal(size=pressure.shape), columns=["top", "bottom", "rear"])
    taps.set_axis(pd.Index(times, name="time")).to_csv(folder / "taps.csv", float_format="%.5g")
    pd.DataFrame({"name": taps.columns}).to_csv(folder / "tap-names.csv", index=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
