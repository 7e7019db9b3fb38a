"""Simulate the wake of a circular cylinder and sample it on a regular window, as NetCDF.

    python benchmarks/databases/simulate_wake.py cylinder2d data/cylinder2d.nc
    python benchmarks/databases/simulate_wake.py cylinder3d data/cylinder3d.nc
    python benchmarks/databases/simulate_wake.py cylinder2d re150.nc --reynolds 150 --coarsen 3

Incompressible Navier-Stokes on a stretched, staggered grid: central differences, Adams-Bashforth
steps, a direct-forcing immersed body and an exact pressure solve. Lengths are in diameters and
speeds in free-stream units. Needs numba.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr
from scipy.interpolate import make_interp_spline
from wake_operators import F, advance, divergence, momentum, poisson_solver, subtract_gradient

Spacing = tuple[list[float], list[float]]  # positions, and the cell width at each


@dataclass(frozen=True)
class Case:
    reynolds: float
    dt: float
    spin_up: float  # the time before the first snapshot
    interval: float
    snapshots: int
    along: Spacing
    across: Spacing  # of the upper half
    x: np.ndarray  # the window
    y: np.ndarray
    span: float = 1.0
    planes: int = 1

    def coarsened(self, factor: int) -> "Case":
        """Cells in x and y, time steps and the window's spacing, all `factor` times as large."""
        along, across = ((at, [factor * w for w in widths]) for at, widths in (self.along, self.across))
        dt = self.interval / np.ceil(round(self.interval / self.dt) / factor)
        return replace(self, dt=dt, along=along, across=across, x=self.x[::factor], y=self.y[::factor])


CASES = {
    "cylinder2d": Case(
        reynolds=100,
        dt=0.004,
        spin_up=160,
        interval=0.2,
        snapshots=151,
        along=([-15, -3, -0.8, 2, 8, 12, 40], [1.2, 0.2, 0.02, 0.02, 0.04, 0.15, 1.2]),
        across=([0, 0.8, 2, 4, 15], [0.02, 0.02, 0.04, 0.25, 1.5]),
        x=-1 + 0.02 * np.arange(1, 450),
        y=-2 + 0.02 * np.arange(1, 200),
    ),
    "cylinder3d": Case(
        reynolds=280,
        dt=0.0125,
        spin_up=100,
        interval=1.0,
        snapshots=299,
        along=([-10, -2, -0.65, 1.2, 4, 10, 20], [1.2, 0.22, 0.035, 0.035, 0.07, 0.11, 0.7]),
        across=([0, 0.7, 2, 4, 10], [0.035, 0.035, 0.09, 0.3, 1.2]),
        x=np.linspace(0, 10, 100),
        y=np.linspace(-2, 2, 40),
        span=6.99,
        planes=64,
    ),
}


def graded_faces(spacing: Spacing) -> np.ndarray:
    """Cell faces whose widths follow `spacing` piecewise linearly."""
    knots, widths = spacing
    s = np.linspace(knots[0], knots[-1], 200_001)
    cells = np.cumsum(1 / np.interp(s, knots, widths)) * (s[1] - s[0])
    return np.interp(np.linspace(cells[0], cells[-1], round(cells[-1]) + 1), cells, s)


class Axis:
    """The cells between `faces`, and a ghost cell at each end."""

    def __init__(self, faces: np.ndarray) -> None:
        widths = np.pad(np.diff(faces), 1, mode="edge")
        self.faces, self.cells = faces, len(faces) - 1
        self.centres = np.concatenate([[faces[0] - widths[0] / 2], faces + widths[1:] / 2])
        self.r = (1 / widths).astype(F)
        self.g = (1 / np.append(np.diff(self.centres), widths[-1])).astype(F)


class Flow:
    def __init__(self, case: Case) -> None:
        half = graded_faces(case.across)
        x, y = Axis(graded_faces(case.along)), Axis(np.concatenate([-half[:0:-1], half]))
        self.case, self.x, self.y, self.rz = case, x, y, F(case.planes / case.span)
        self.nodes = (x.faces, y.centres), (x.centres, y.faces), (x.centres, y.centres)
        self.fluid = [
            np.clip((np.hypot(a[:, None], b) - 0.5) / min(case.across[1]) + 1, 0, 1).astype(F)
            for a, b in self.nodes
        ]
        self.solve = poisson_solver(x.r, x.g, y.r, y.g, self.rz, case.planes)
        self.velocity, self.new, self.old = np.zeros((3, 3, x.cells + 2, y.cells + 2, case.planes + 2), F)
        self.pressure, self.divergence = np.zeros((2, x.cells, y.cells, case.planes), F)
        # A sideways kick behind the body, uneven along the span, starts the shedding.
        u, v, _ = self.velocity
        uneven = np.random.default_rng(0).normal(size=case.planes + 2) * (case.planes > 1)
        u += 1
        v += 0.5 * np.exp(-((x.centres[:, None] - 1.5) ** 2) - y.centres**2)[..., None] * (1 + uneven)
        v[:, 0] = v[:, y.cells] = 0
        self.fill_ghosts()

    def fill_ghosts(self) -> None:
        """Periodic in z, free slip at the sides, a uniform inflow."""
        u, v, w = velocity = self.velocity
        velocity[..., 0], velocity[..., -1] = velocity[..., -2], velocity[..., 1]
        for a in (u, w):
            a[:, 0], a[:, -1] = a[:, 1], a[:, -2]
        for a in (v, w):
            a[0], a[-1] = -a[1], a[-2]

    def step(self) -> None:
        (u, v, w), x, y, dt = self.velocity, self.x, self.y, F(self.case.dt)
        nx, ny = x.cells, y.cells
        momentum(u, v, w, *self.new, x.r, x.g, y.r, y.g, self.rz, F(1 / self.case.reynolds))
        # A convective outlet, corrected so that what leaves equals what enters.
        u[nx] -= dt * x.r[nx] * (u[nx] - u[nx - 1])
        u[nx] += 1 - np.average(u[nx, 1:-1, 1:-1].mean(1), weights=1 / y.r[1:-1])
        subtract_gradient(u, v, w, self.pressure, x.g, y.g, self.rz)
        for c, last in enumerate(((nx - 1, ny), (nx, ny - 1), (nx, ny))):
            advance(self.velocity[c], self.new[c], self.old[c], self.fluid[c], dt, *last)
        self.new, self.old = self.old, self.new
        w[..., 0] = w[..., -2]
        divergence(u, v, w, x.r, y.r, self.rz, self.divergence)
        correction = self.solve(self.divergence)
        subtract_gradient(u, v, w, correction, x.g, y.g, self.rz)
        self.pressure += correction
        self.fill_ghosts()

    def snapshot(self) -> dict[str, np.ndarray]:
        (u, v, w), x, y = self.velocity, self.x, self.y
        if self.case.planes == 1:
            curl = np.diff(v[:, :-1, 1], axis=0) * x.g[:-1, None] - np.diff(u[:-1, :, 1], axis=1) * y.g[:-1]
            fields = {"u": u[..., 1], "v": v[..., 1], "vorticity": curl}
            nodes = *self.nodes[:2], (x.faces, y.faces)
        else:
            fields = {"u": u[..., 1:-1], "v": v[..., 1:-1], "w": (w[..., 1:-1] + w[..., :-2]) / 2}
            nodes = self.nodes
        return {name: self.window(a, *at) for (name, a), at in zip(fields.items(), nodes, strict=True)}

    def window(self, values: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        along = make_interp_spline(x, values[: len(x), : len(y)], k=3)(self.case.x)
        return make_interp_spline(y, along, k=3, axis=1)(self.case.y).astype(F)


def simulate(case: Case) -> xr.Dataset:
    flow, snapshots = Flow(case), []
    for index in range(case.snapshots):
        for _ in range(round((case.interval if index else case.spin_up) / case.dt)):
            flow.step()
        snapshots.append(flow.snapshot())
        if not np.isfinite(snapshots[-1]["u"]).all():
            raise SystemExit("The solution blew up; lower --coarsen or --reynolds.")
    coords = {"time": case.interval * np.arange(case.snapshots), "x": case.x, "y": case.y}
    if case.planes > 1:
        coords["z"] = (np.arange(case.planes) + 0.5) * case.span / case.planes
    fields = {name: (tuple(coords), np.stack([s[name] for s in snapshots])) for name in snapshots[0]}
    return xr.Dataset(fields, coords, {"reynolds": case.reynolds})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("output")
    parser.add_argument("--reynolds", type=float)
    parser.add_argument("--spin-up", type=float, help="time before the first snapshot")
    parser.add_argument("--snapshots", type=int)
    parser.add_argument("--coarsen", type=int, default=1, help="enlarge cells and time steps by this factor")
    arguments = parser.parse_args()
    changes = {name: getattr(arguments, name) for name in ("reynolds", "spin_up", "snapshots")}
    case = replace(CASES[arguments.case], **{k: v for k, v in changes.items() if v is not None})
    simulate(case.coarsened(arguments.coarsen)).to_netcdf(arguments.output)


if __name__ == "__main__":
    main()
