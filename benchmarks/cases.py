"""The cases on which methods are compared: a database, a split in time, sensors and what they record."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import fullfield as ff

HISTORY = 40  # readings from before the first scored time that every method may use
FERRET = Path("/usr/share/ferret-vis/data")  # Debian's ferret-datasets

DATABASES = {
    "wake2d": ("cylinder2d.nc", ["u", "v"]),
    "wake3d": ("cylinder3d.nc", ["u", "v", "w"]),
    "jet": ("piv_jet.nc", ["u", "v"]),
    "winds": ("monthly_navy_winds.cdf", ["UWND", "VWND"]),
    "sst": ("ostia_monthly.nc", ["surface_temperature"]),
    "warming": ("A1B_north_america.nc", ["air_temperature"]),
    "chaos": ("chaos.nc", ["u"]),
    "family": ("wake_family.nc", ["u", "v"]),
}


@dataclass(frozen=True)
class Case:
    train: int  # the snapshots after these are scored
    sensors: int | tuple[slice, ...]  # so many at random points, or a lattice
    noise: float = 0  # as a share of each variable's RMS, mean included
    told: bool = True  # whether a fit is given the noisy readings of the training period
    lost: float = 0  # the share of scored readings that are missing; a third as many sensors are dead
    faulty: bool = False  # a tenth of the sensors are offset or spike while scored
    periodic: str | None = None
    layout: int = 0  # the seed of random points


WAKE_LATTICE = np.s_[::50, ::50]
CASES = {
    "wake2d-36": Case(80, WAKE_LATTICE),
    "wake2d-36-noisy": Case(80, WAKE_LATTICE, noise=0.05),
    "wake2d-36-noisy-untold": Case(80, WAKE_LATTICE, noise=0.05, told=False),
    "wake2d-36-noisy-faulty": Case(80, WAKE_LATTICE, noise=0.05, faulty=True),
    "wake2d-36-noisy-lost": Case(80, WAKE_LATTICE, noise=0.05, lost=0.3),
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


class Problem:
    """A case made concrete. Methods may see everything but `truth`."""

    def __init__(self, case: Case, field: xr.Dataset) -> None:
        self.case, self.variables = case, list(field)
        self.train, self.truth = field.isel(time=slice(case.train)), field.isel(time=slice(case.train, None))
        self.times = field.time.values
        self.runs = field["run"].values if "run" in field.coords else np.zeros(len(self.times), int)
        self.grid = {dim: field[dim].values for dim in field[self.variables[0]].dims[1:]}
        self.positions = np.stack(np.meshgrid(*self.grid.values(), indexing="ij"), -1).reshape(
            -1, len(self.grid)
        )
        values = as_array(field)
        self.mean, spread = values[: case.train].mean(0), values[: case.train].std(0).min(1)
        self.valid = np.isfinite(spread)
        self.rms = np.sqrt(np.mean(values[: case.train, self.valid] ** 2, (0, 1), dtype=float))
        self.points = self._points(spread)
        self.readings = self._corrupted(values[:, self.points].astype(float))  # (time, sensor, variable)
        own_run = np.flatnonzero(self.runs == self.runs[case.train])
        self.given = slice(max(case.train - HISTORY, own_run[0]), None)  # the rows that reconstruction gets
        self.scored = slice(case.train - self.given.start, None)  # among those

    def _points(self, spread: np.ndarray) -> np.ndarray:
        if isinstance(self.case.sensors, int):
            alive = np.flatnonzero(spread > 0.01 * np.nanmedian(spread))  # not inside a body
            return np.sort(
                np.random.default_rng(self.case.layout).choice(alive, self.case.sensors, replace=False)
            )
        lattice = np.arange(len(spread)).reshape([len(a) for a in self.grid.values()])[self.case.sensors]
        return lattice[self.valid[lattice]]

    def _corrupted(self, readings: np.ndarray) -> np.ndarray:
        case, count, rng = self.case, len(self.points), np.random.default_rng(99)
        if case.noise:
            readings += case.noise * self.rms * rng.normal(size=readings.shape)
        later = readings[case.train :]
        later[rng.random(later.shape) < case.lost] = np.nan
        later[:, rng.choice(count, round(count * case.lost / 3), replace=False)] = np.nan
        if case.faulty:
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
        return ff.fit(self.train, self.sensors, periodic=self.case.periodic, **options)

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
