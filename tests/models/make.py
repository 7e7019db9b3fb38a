"""Write the fixtures that a model format's folder lacks: python tests/models/make.py v2

Run it with the code that writes that format. It never replaces a file. Each fixture is

    NAME.model.nc     the model, or NAME.model.zarr
    NAME.csv          readings at times that the fit did not see
    NAME.expected.nc  what `reconstruct(std=True)` made of them
    NAME.truth.nc     the true field at those times
"""

import argparse
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pyvista as pv
import xarray as xr

import fullfield as ff
from fullfield.methods.auto.networks import field_task, sequence_task

sys.path.insert(0, str(Path(__file__).parents[1]))
from flows import (
    X,
    Y,
    chaos,
    duct_cases,
    ducts,
    front,
    numbered,
    rings,
    sensors_at,
    street,
    turbulence,
    wake,
    wave,
)


@dataclass
class Case:
    train: xr.Dataset
    truth: xr.Dataset
    sensors: ff.Sensors | pd.DataFrame
    readings: pd.DataFrame  # of the truth
    options: dict = field(default_factory=dict)
    expert: str | None = None  # one that the fit must take on
    suffix: str = ".nc"
    survey: pd.DataFrame | None = None  # to calibrate it by


def split(data, count, sensors, expert=None, **options):
    """Train on the first `count` snapshots. `sensors` is a table, or the strides of a lattice."""
    if not isinstance(sensors, pd.DataFrame):
        sensors = ff.Sensors.every(data, sensors)
    train, truth = data.isel(time=slice(count)), data.isel(time=slice(count, None))
    return Case(train, truth, sensors, ff.sample(truth, sensors), options, expert)


def with_a_lost_value(case):
    case.readings.iloc[4, 1] = None
    return case


def with_noise(case):
    case.readings = ff.sample(case.truth, case.sensors, noise=case.options["noise"], seed=1)
    return case


def waves(count=60):
    return wake(0.2 * np.arange(count), x=X[::3], y=Y[::3])


def dynamics():
    return with_a_lost_value(split(waves(), 48, 4, "dynamics", noise="2%"))


def local():
    data = turbulence(60, memory=0.5, shape=(10, 8), length=1.2)
    return with_a_lost_value(split(data, 48, 3, "local", without="window", modes=12))


def window():
    return with_a_lost_value(split(waves() ** 2, 48, "x=6,y=5", "window", without="dynamics,local", modes=5))


def periodic():
    data = turbulence(60, shape=(8, 6), length=0.8)
    return with_a_lost_value(split(data, 48, "x=4", "periodic", periodic="y", modes=5, effort="quick"))


def svdnet():
    return with_a_lost_value(split(waves(), 48, 3, method="svdnet", epochs=30))


def outlook():
    """A cycle buried in weather, which forecasts should keep."""
    data = turbulence(168, memory=0.3, shape=(10, 6), length=1.0)
    data["u"] = data.u + 0.8 * np.sin(data.time * np.pi / 3 + data.x / 4)
    return split(data, 120, 3, modes=16)


def network():
    """Many steady cases of a nonlinear family. Format 1 had a small network for them."""
    a = np.random.default_rng(0).uniform(-1, 1, (2500, 4))
    bent = np.sin(3 * a[:, 0] * a[:, 1] + 2 * a[:, 2]) * abs(a[:, 3])
    data = ff.open(np.column_stack([a, *[bent] * 8]), dims="time,x", names="u")
    case = split(data, 2400, pd.DataFrame({"x": range(4)}), "window", effort="quick")
    case.train.coords["run"] = case.train.time.astype(int)
    return case


def field_network():
    *train, truth = rings(25, shape=(16, 16))
    sensors = ff.Sensors.every(truth, 5)
    return with_a_lost_value(Case(train, truth, sensors, ff.sample(truth, sensors), {"modes": 12}, "field"))


def sequence_network():
    return with_a_lost_value(
        split(chaos(1560), 1500, pd.DataFrame({"x": [0, 2]}), "sequence", without="window")
    )


def interpolation():
    data = front(40).isel(x=slice(None, None, 2), y=slice(None, None, 2))
    return with_a_lost_value(split(data, 28, 3, "interpolation", effort="quick", modes=6))


def spreading():
    """Sensors on only some places of a periodic axis, so that the rest must be filled from them."""
    return split(turbulence(80, shape=(6, 12), length=1.2), 40, "x=3,y=3", "periodic", periodic="y", modes=6)


def shift():
    """Few snapshots on a grid, where the local expert averages its covariance over shifts."""
    return split(turbulence(64, memory=0.5, shape=(12, 8), length=1.2), 24, 3, "local")


def mesh():
    """A vector and a scalar on the tetrahedral cells of a stretched mesh."""
    grid = pv.RectilinearGrid(6 * np.linspace(0, 1, 5) ** 1.3, [-1, 0.2, 1], [0, 0.5]).triangulate()
    x, y, z = grid.cell_centers().points.T
    with tempfile.TemporaryDirectory() as folder:
        entries = ""
        for step in range(100):
            u, v = wave(step / 4, x, y)
            grid.cell_data["U"], grid.cell_data["p"] = np.c_[u, v, z * v], -(u**2 + v**2) / 2
            grid.save(Path(folder, f"{step}.vtu"))
            entries += f'<DataSet timestep="{step / 4}" part="0" file="{step}.vtu"/>'
        Path(folder, "flow.pvd").write_text(f"<VTKFile><Collection>{entries}</Collection></VTKFile>")
        data = ff.open(Path(folder, "flow.pvd")).load()
    sensors = sensors_at((1.1, 0.45), (2.7, -0.5), (4.4, 0.1)).assign(z=0.2)
    return with_noise(split(data, 60, sensors, "dynamics", noise="5%"))


def dates():
    data = waves(100).assign_coords(time=pd.date_range("2026-02-20", periods=100, freq="6h"))
    return with_noise(split(data, 60, sensors_at((2.1, 0.45), (4, -0.3)), "dynamics", noise="5%"))


def unplaced():
    """Three microphones with no position and one probe with one, logged four times for each snapshot."""
    data = turbulence(660, memory=0.98, shape=(10, 6), length=1.5)
    log = pd.DataFrame({f"m{y}": 5 * data.u.sel(x=3, y=y).to_series() + 100 for y in (0, 2, 4)})
    log["probe"] = data.u.sel(x=7, y=3).to_series()
    sensors = pd.DataFrame({"name": log.columns, "x": [None] * 3 + [7], "y": [None] * 3 + [3]})
    train, truth = data.isel(time=slice(0, 600, 4)), data.isel(time=slice(600, None))
    return Case(train, truth, sensors, log.iloc[600:], {"readings": log.iloc[:600], "modes": 12})


def store():
    case = with_noise(split(waves(100), 60, "x=5,y=3", "dynamics", noise="5%"))
    case.suffix = ".zarr"
    return case


def family():
    """Steady runs with parameters, calibrated on a leaky plant."""
    cases, later = duct_cases(12), duct_cases(6, seed=1)
    sensors = sensors_at((0.5, 0), (1.9, 0.1), (1, 0.9)).assign(variable="T")
    truth = numbered(ducts(later, leak=0.03))
    readings = ff.sample(truth, sensors, noise="T=0.05").assign(speed=later["speed"].to_numpy())
    survey = truth["T"][:3, ::4, ::4].to_dataframe("value").reset_index().assign(variable="T")
    options = {"cases": cases, "known": "speed", "noise": "T=0.05"}
    return Case(ducts(cases), truth, sensors, readings, options, "family", survey=survey)


def unsteady_family():
    speeds, truth, sensors = [1, 1.5, 2, 3], street(2.4, 40), pd.DataFrame({"x": [1.0, 4.0]})
    options = {"cases": {"speed": speeds}, "modes": 8, "without": "window"}
    return Case(list(map(street, speeds)), truth, sensors, ff.sample(truth, sensors), options)


def regions():
    """A mean over a box beside two probes, a logger whose clock runs fast, and a ranking."""
    sensors = sensors_at((2, 1), (7, 4), (None, None)).assign(region=["", "", "x=3:6,y=2:4"])
    case = split(turbulence(260, shape=(10, 6), length=1.5), 220, sensors, modes=12, ranking=True)
    log = ff.sample(case.train, sensors)
    case.options |= {"readings": log.set_axis(1.004 * log.index + 20), "effort": "quick"}
    return case


CASES = [dynamics, local, window, periodic, svdnet]
CASES += [outlook, network, spreading, shift, mesh, dates, unplaced, store]
CASES += [field_network, sequence_network, interpolation, family, unsteady_family, regions]


def write(case, stem):
    if not (truth := stem.with_suffix(".truth.nc")).exists():
        ff.write(case.truth, truth)
    if (path := stem.with_suffix(f".model{case.suffix}")).exists():
        return
    model = ff.fit(case.train, case.sensors, **case.options)
    if case.survey is not None:
        model = model.calibrate(case.readings, case.survey)
    assert case.expert in (None, *model.validation.experts), f"{stem.name} has {model.validation.experts}"
    case.readings.to_csv(stem.with_suffix(".csv"))
    ff.write(model.reconstruct(stem.with_suffix(".csv"), std=True), stem.with_suffix(".expected.nc"))
    model.save(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", help="v and the number of the format that this code writes")
    folder = Path(__file__).parent / parser.parse_args().folder
    folder.mkdir(exist_ok=True)
    field_task.WIDTH = sequence_task.WIDTH = 16  # for small files
    sequence_task.MOST_STEPS = 1000
    for make in CASES:
        write(make(), folder / make.__name__)
