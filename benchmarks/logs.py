"""Rough logs beside regular ones, and the memory of long ones.

python benchmarks/logs.py [--data DIR] [--rows N ...] [--read N]

A rough log has times that are off by up to a tenth of a step, and 5% of its cells lost. `--data` adds the
PIV jet. `--rows` gives the lengths of the long logs. `--read` gives that of a log which is read to its end
but reconstructed only at its start.
"""

import argparse
import logging
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from cases import BAND, problems
from synthetic import WORK, process

import fullfield as ff

JITTER, LOST, NOISE = 0.1, 0.05, 0.02
TRAINING, ROWS = 1200, 2000
X, Y = np.arange(30.0), np.arange(20.0)
BLOCK = 10**5  # rows of a long log that are written at once


class Trial(NamedTuple):
    name: str
    model: ff.Model
    readings: pd.DataFrame
    truth: xr.Dataset


def on_grid(values: np.ndarray) -> xr.Dataset:
    coords = {"time": np.arange(len(values), dtype=float), "x": X, "y": Y}
    return xr.Dataset({"u": (tuple(coords), values.astype("f4"))}, coords)


def wake(times: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A travelling wave with two harmonics: six modes."""
    phase, across = 0.26 * x - 0.275 * times, (y - 9.5) / 9.5
    harmonics = 0.3 * np.cos(2 * phase + across) + 0.1 * np.sin(3 * phase - across)
    return np.exp(-(across**2)) * (np.cos(phase) + harmonics)


def turbulence(count: int) -> np.ndarray:
    """A smooth random field that drifts along x and renews itself: over a hundred modes."""
    from scipy.ndimage import gaussian_filter

    noise = np.random.default_rng(0).normal(size=(count, len(X), len(Y)))
    values = gaussian_filter(noise, (0, 2, 2), mode="wrap")
    values /= values.std()
    for row in range(1, count):
        values[row] = 0.9 * np.roll(values[row - 1], 1, 0) + np.sqrt(1 - 0.9**2) * values[row]
    return values


def scattered(count: int) -> pd.DataFrame:
    x, y = np.divmod(np.random.default_rng(0).choice(len(X) * len(Y), count, replace=False), len(Y))
    return pd.DataFrame({"name": [f"s{i}" for i in range(count)], "x": X[x], "y": Y[y]})


def synthetic(name: str, field: xr.Dataset, count: int) -> Trial:
    train, truth = field.isel(time=slice(TRAINING)), field.isel(time=slice(TRAINING, None))
    sensors, noise = scattered(count), f"u={NOISE}"
    model = ff.fit(train, sensors, noise=noise, effort="quick")
    return Trial(name, model, ff.sample(truth, sensors, noise=noise, seed=1), truth)


def trials(data: Path | None) -> Iterator[Trial]:
    waves = on_grid(wake(np.arange(TRAINING + ROWS)[:, None, None], X[:, None], Y))
    eddies = on_grid(turbulence(TRAINING + ROWS))
    for name, field, count in [
        ("wake", waves, 6),
        ("wake", waves, 120),
        *(("eddies", eddies, n) for n in (12, 120)),
    ]:
        yield synthetic(name, field, count)
    for _, problem in problems(["jet-16", "jet-66"], data) if data else ():
        readings = problem.table(slice(problem.case.train, None))
        yield Trial("jet", problem.fit(effort="quick"), readings, problem.truth)


def rough(readings: pd.DataFrame, step: float) -> pd.DataFrame:
    rng = np.random.default_rng(2)
    times = readings.index + step * rng.uniform(-JITTER, JITTER, len(readings))
    return readings.mask(rng.random(readings.shape) < LOST).set_axis(times.rename("time"))


def measured(trial: Trial, readings: pd.DataFrame, causal: bool) -> tuple[float, str]:
    """CPU microseconds a row; and those in words, with the error and the coverage in per cent."""
    start = time.process_time()
    field = trial.model.reconstruct(readings, causal=causal, std=True)
    cost = 1e6 * (time.process_time() - start) / len(readings)
    truth = trial.truth.u.values
    miss = field.u.values - truth
    error = 100 * np.linalg.norm(miss) / np.linalg.norm(truth - truth.mean(0))
    coverage = 100 * np.mean(abs(miss) <= BAND * field.u_std.values)
    return cost, f"{cost:.0f} µs, {error:.3g}%, {coverage:.1f}%"


def compare_rough(data: Path | None) -> None:
    print(
        "| Flow, modes, channels | | Regular: a row, error, coverage | Rough | Ratio |\n|---|---|---|---|---|"
    )
    for trial in trials(data):
        model = trial.model
        label = f"{trial.name}, {model.basis.rank}, {len(model.channels)}"
        for causal in (True, False):
            model.reconstruct(trial.readings[:40], causal=causal, std=True)  # what is made once for a model
            even, even_words = measured(trial, trial.readings, causal)
            uneven, uneven_words = measured(trial, rough(trial.readings, model.step), causal)
            mode = "causal" if causal else "two-sided"
            print(f"| {label} | {mode} | {even_words} | {uneven_words} | {uneven / even:.1f}× |", flush=True)


def long_log(rows: int, sensors: pd.DataFrame) -> Path:
    path, rng = WORK / f"log-{rows}.csv", np.random.default_rng(3)
    if not path.exists():
        with (draft := path.with_suffix(".part")).open("w") as file:
            print("time", *(f"{name}.u" for name in sensors.name), sep=",", file=file)
            for start in range(0, rows, BLOCK):
                times = np.arange(start, min(start + BLOCK, rows))[:, None]
                values = wake(times, sensors.x.to_numpy(), sensors.y.to_numpy())
                np.savetxt(file, np.hstack([times, rng.normal(values, NOISE)]), "%.9g", ",")
        draft.rename(path)
    return path


def measure_long(lengths: list[int], read: int) -> None:
    """Every step is a command, so that this process stays smaller than those that it measures."""
    WORK.mkdir(exist_ok=True)
    sensors = scattered(6)
    sensors.to_csv(WORK / "log-sensors.csv", index=False)
    (WORK / "log-points.csv").write_text("name,x,y\na,7.5,4\nb,20,12.5\n")
    on_grid(wake(np.arange(200)[:, None, None], X[:, None], Y)).to_netcdf(WORK / "log-wake.nc")
    fit = f"fit log-wake.nc --sensors log-sensors.csv --noise u={NOISE} --effort quick -o log-model.nc"
    process("-m", "fullfield", *fit.split(), cwd=WORK)
    print("| Rows of 6 channels, `--at` 2 points `--std` | Seconds | Peak GiB |\n|---|---|---|")
    for rows, options in [*((rows, "") for rows in lengths), (read, "--times 0:100")]:
        command = (
            f"reconstruct log-model.nc {long_log(rows, sensors).name} --at log-points.csv --std {options}"
        )
        seconds, peak = process("-m", "fullfield", *command.split(), "-o", "log-result.csv", cwd=WORK)
        print(f"| {rows:,} {options} | {seconds:.1f} | {peak:.2f} |", flush=True)
    print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--rows", type=int, nargs="*", default=[10**5, 3 * 10**5])
    parser.add_argument("--read", type=int, default=10**6)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    measure_long(arguments.rows, arguments.read)
    compare_rough(arguments.data)
