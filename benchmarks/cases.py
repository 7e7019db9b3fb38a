"""The cases on which methods are compared: a database, a split in time, sensors and what they record."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial import KDTree

import fullfield as ff

HISTORY = 40  # readings from before the first scored time that every method may use
FERRET = Path("/usr/share/ferret-vis/data")  # Debian's ferret-datasets
ALIVE = 0.01  # a point that varies by less than this share of the median is inside a body
BAND = 1.96  # standard deviations that hold 95% of a Gaussian
CROWDING = 1.5  # a mesh's coordinates are uniform numbers to this power

DATABASES = {
    "wake2d": ("cylinder2d.nc", ["u", "v"]),
    "wake3d": ("cylinder3d.nc", ["u", "v", "w"]),
    "jet": ("piv_jet.nc", ["u", "v"]),
    "winds": ("monthly_navy_winds.cdf", ["UWND", "VWND"]),
    "sst": ("ostia_monthly.nc", ["surface_temperature"]),
    "warming": ("A1B_north_america.nc", ["air_temperature"]),
    "chaos": ("chaos.nc", ["u"]),
    "family": ("wake_family.nc", ["u", "v"]),
    "turbulence": ("turbulence.nc", ["u", "v"]),
    "blast": ("blasts.nc", ["p"]),
    "plume": ("plume.nc", ["u", "v"]),
    "flames": ("flames.nc", ["u"]),
    "front": ("front.nc", ["c"]),
}


@dataclass(frozen=True)
class Case:
    train: int  # the snapshots after these are scored
    sensors: int | tuple[slice, ...]  # so many at random points, or a lattice
    noise: float = 0  # as a share of each variable's RMS, mean included
    told: bool = True  # whether a fit is given the noisy readings of the training period
    noise_std: float = 0  # in the variables' units; a fit is told this level
    lost: float = 0  # the share of scored readings that are missing
    dead: float = 0  # the share of sensors that are silent while scored
    faulty: bool = False  # a tenth of the sensors are offset or spike while scored
    periodic: str | None = None
    layout: int = 0  # the seed of random points
    anywhere: bool = False  # random points may lie where nothing changed in training
    history: int = HISTORY
    causal: bool = False  # no method may use later readings
    mesh: int = 0  # the field is known only at so many scattered points


WAKE_LATTICE = np.s_[::50, ::50]
TURBULENCE = Case(1500, np.s_[4::8, 4::8], periodic="x,y", history=0)
BLAST = Case(50 * 24, np.s_[6::13, 6::13])  # 50 runs
CASES = {
    "wake2d-36": Case(80, WAKE_LATTICE),
    "wake2d-36-noisy": Case(80, WAKE_LATTICE, noise=0.05),
    "wake2d-36-noisy-untold": Case(80, WAKE_LATTICE, noise=0.05, told=False),
    "wake2d-36-noisy-faulty": Case(80, WAKE_LATTICE, noise=0.05, faulty=True),
    "wake2d-36-noisy-lost": Case(80, WAKE_LATTICE, noise=0.05, lost=0.3, dead=0.1),
    "wake2d-2": Case(80, 2),
    "wake2d-2-noisy": Case(80, 2, noise=0.05),
    "wake3d-640": Case(200, np.s_[::20, ::20, :], periodic="z"),
    "jet-66": Case(1600, np.s_[5::10, 5::10]),
    "jet-16": Case(1600, 16),
    "winds-288": Case(106, np.s_[3::6, 3::6]),
    "sst-30": Case(42, 30),
    "warming-30": Case(160, np.s_[4::8, 4::8]),
    "chaos-3": Case(5000, 3),
    "family-3": Case(750, 3),
    "turbulence-64": TURBULENCE,
    "turbulence-64-causal": replace(TURBULENCE, causal=True),
    "turbulence-64-lossy": replace(TURBULENCE, noise_std=0.05, lost=0.2),
    "blast-25": BLAST,
    "blast-25-mesh": replace(BLAST, mesh=3000),
    "plume-200": Case(225, 200, history=0),
    "flames-2-causal": Case(450 * 201, np.s_[20::65,], causal=True),  # 450 runs
    "front-64": Case(140, 64, anywhere=True, history=0),
}


def read(database: str, folder: Path) -> xr.Dataset:
    """A database from `folder`, or from the public package that ships it."""
    name, variables = DATABASES[database]
    folders = [folder, FERRET]
    if find_spec("iris_sample_data"):
        import iris_sample_data

        folders.append(Path(iris_sample_data.path))
    path = next((f / name for f in folders if (f / name).exists()), None)
    if path is None:
        raise FileNotFoundError(f"{name} is not in {folder}")
    field = xr.load_dataset(path, decode_times=False)[variables]
    if "x" in field.dims:
        return field
    # Climate files become a plane with even steps, which is all that the peers know of them.
    steps, latitude, longitude = (field[dim].values.astype(float) for dim in field[variables[0]].dims)
    coords = {"time": np.arange(float(len(steps))), "y": latitude, "x": longitude}
    return xr.Dataset({v: (tuple(coords), field[v].values) for v in variables}, coords)


def as_array(field: xr.Dataset) -> np.ndarray:
    """The values as (time, point, variable)."""
    return np.stack([v.values.reshape(len(v), -1) for v in field.values()], -1)


def scattered(field: xr.Dataset, count: int) -> xr.Dataset:
    """A field on a square grid, at random points that crowd towards one corner."""
    shares = np.random.default_rng(0).random((2, count)) ** CROWDING
    x, y = field.x.values[0] + np.ptp(field.x.values) * shares
    return field.interp(x=("point", x), y=("point", y)).astype(np.float32)


def lattice_points(axes: list[np.ndarray]) -> np.ndarray:
    """The positions as (point, axis), in the order of a flattened field."""
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(axes))


def split_by_run(runs: np.ndarray, start: int, stop: int) -> list[slice]:
    """The rows from `start` to `stop`, as a slice for each run."""
    changes = start + 1 + np.flatnonzero(np.diff(runs[start:stop]))
    return [slice(*ends) for ends in pairwise([start, *changes, stop])]


class Problem:
    """A case made concrete. Methods may see everything but `truth`."""

    def __init__(self, case: Case, field: xr.Dataset) -> None:
        self.case, self.variables = case, list(field)
        self.grid = {dim: field[dim].values for dim in field[self.variables[0]].dims[1:]}
        if case.mesh:
            field = scattered(field, case.mesh)
            self.positions = np.column_stack([field[axis].values for axis in self.grid])
            # The grid is now only a raster over the mesh.
            ends = self.positions.min(), self.positions.max()
            self.grid = {axis: np.linspace(*ends, len(nodes)) for axis, nodes in self.grid.items()}
        else:
            self.positions = lattice_points(list(self.grid.values()))
        self.train, self.truth = field.isel(time=slice(case.train)), field.isel(time=slice(case.train, None))
        self.times = field.time.values
        self.runs = field["run"].values if "run" in field.coords else np.zeros(len(self.times), int)
        values = as_array(field)
        self.mean, spread = values[: case.train].mean(0), values[: case.train].std(0).min(1)
        self.valid = np.isfinite(spread)
        self.rms = np.sqrt(np.mean(values[: case.train, self.valid] ** 2, (0, 1), dtype=float))
        self.points = self._points(spread)
        self.readings = self._corrupted(values[:, self.points].astype(float))  # (time, sensor, variable)
        own_run = np.flatnonzero(self.runs == self.runs[case.train])
        self.given = slice(max(case.train - case.history, own_run[0]), None)  # the rows to reconstruct from
        self.scored = slice(case.train - self.given.start, None)  # among those
        self.given_runs = split_by_run(self.runs, self.given.start, len(self.runs))

    def _points(self, spread: np.ndarray) -> np.ndarray:
        case = self.case
        if isinstance(case.sensors, int):
            allowed = self.valid if case.anywhere else spread > ALIVE * np.nanmedian(spread)
            rng = np.random.default_rng(case.layout)
            return np.sort(rng.choice(np.flatnonzero(allowed), case.sensors, replace=False))
        if case.mesh:
            lines = [nodes[part] for nodes, part in zip(self.grid.values(), case.sensors, strict=True)]
            return KDTree(self.positions).query(lattice_points(lines))[1]
        lattice = np.arange(len(spread)).reshape([len(a) for a in self.grid.values()])[case.sensors]
        return lattice[self.valid[lattice]]

    def add_noise(self, readings: np.ndarray, rng: np.random.Generator) -> None:
        std = self.case.noise * self.rms + self.case.noise_std
        if std.any():
            readings += std * rng.normal(size=readings.shape)

    def lose(self, readings: np.ndarray, rng: np.random.Generator) -> None:
        count = len(self.points)
        readings[rng.random(readings.shape) < self.case.lost] = np.nan
        readings[:, rng.choice(count, round(count * self.case.dead), replace=False)] = np.nan

    def _corrupted(self, readings: np.ndarray) -> np.ndarray:
        count, rng = len(self.points), np.random.default_rng(99)
        self.add_noise(readings, rng)
        later = readings[self.case.train :]
        self.lose(later, rng)
        if self.case.faulty:
            broken = rng.choice(count, round(count / 10), replace=False)
            later[:, broken[::2]] += 1
            later[::7, broken[1::2]] += 5
        return readings

    @property
    def sensors(self) -> pd.DataFrame:
        table = pd.DataFrame(self.positions[self.points], columns=list(self.grid))
        return table.assign(name=[f"s{i}" for i in table.index])

    def table(self, rows: slice) -> pd.DataFrame:
        """Some rows of the readings, as fullfield takes them."""
        columns = [f"{name}.{v}" for name in self.sensors["name"] for v in self.variables]
        times = pd.Index(self.times[rows], name="time")
        return pd.DataFrame(self.readings[rows].reshape(len(times), -1), times, columns)

    def fit(self, **options: object) -> ff.Model:
        """A fullfield model that knows what the peers know."""
        if self.case.noise and self.case.told:
            options["readings"] = self.table(slice(self.case.train))
        if self.case.noise_std:
            options["noise"] = ",".join(f"{v}={self.case.noise_std}" for v in self.variables)
        return ff.fit(self.train, self.sensors, periodic=self.case.periodic, **options)

    def reconstruct(self, model: ff.Model, causal: bool = False, std: bool = False) -> xr.Dataset:
        """The scored snapshots, each run from its own readings."""
        causal = causal or self.case.causal
        runs = [model.reconstruct(self.table(rows), causal=causal, std=std) for rows in self.given_runs]
        field = xr.concat(runs, "time", data_vars="minimal") if len(runs) > 1 else runs[0]
        return field.isel(time=self.scored)

    def coverage(self, field: xr.Dataset) -> float:
        """The share of true values within the 95% band of a reconstruction, in per cent."""
        miss = abs(as_array(field[self.variables]) - as_array(self.truth))
        std = as_array(field[[f"{v}_std" for v in self.variables]])
        return float(100 * np.mean((miss <= BAND * std)[:, self.valid]))

    def error(self, estimate: np.ndarray, truth: np.ndarray | None = None) -> float:
        """The mean over the variables of ‖truth − estimate‖ / ‖truth − training mean‖, in per cent."""
        truth = as_array(self.truth) if truth is None else truth
        miss, swing = (
            np.sum((truth - other)[:, self.valid] ** 2, (0, 1), dtype=float)
            for other in (estimate, self.mean)
        )
        return float(100 * np.sqrt(miss / swing).mean())


def problems(names: list[str], folder: Path) -> Iterator[tuple[str, Problem]]:
    """The named cases whose database can be found."""
    for name in names:
        try:
            field = read(name.split("-")[0], folder)
        except FileNotFoundError as missing:
            print(f"Skipping {name}: {missing}.", file=sys.stderr)
        else:
            yield name, Problem(CASES[name], field)
