"""Measure forecasts and moving sensors against their baselines, and print Markdown.

    python benchmarks/forecast.py --data DIR [--shred-python PATH] [--only wake2d-2 jet-16 moving]

DIR and PATH are those of compare.py. Needs pydmd. Errors are relative to the fluctuations, in per cent.
"""

import argparse
import itertools
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import peers
from cases import HISTORY, Problem, as_array, problems
from compare import print_table
from pydmd import HODMD
from pydmd.utils import compute_svd

HORIZONS = {
    "wake2d-2": (1, 10, 25, 50),
    "jet-16": (1, 2, 3, 5, 10, 20, 40, 80),
    "jet-66": (1, 2, 3, 5, 10, 20, 40, 80),
    "winds-288": (1, 2, 3, 4, 6, 9, 12),
}
MOST_STARTS = 32
DELAYS, RANKS, MOST_STATES = (1, 3, 6, 12, 24), (2, 6, 16, 40, 100), 300
MOVING, MOVING_NOISE = 10, 0.05


class Hodmd:
    """Higher-order DMD of the readings before `stop`; least squares gives each of its modes a field."""

    def __init__(self, data: peers.Matrices, stop: int, delays: int, rank: int) -> None:
        known, kept = data.readings[:stop].T.astype(float), MOST_STATES // delays
        with warnings.catch_warnings(action="ignore"):  # about the condition number
            dmd = HODMD(svd_rank=rank, d=delays, svd_rank_extra=kept).fit(known)
        leading = compute_svd(known, kept)[0]  # the modes are windows of these components
        windows = np.lib.stride_tricks.sliding_window_view(data.readings @ leading, delays, 0)
        windows = windows.transpose(0, 2, 1).reshape(len(windows), -1)
        self.amplitudes = np.pad(windows @ np.linalg.pinv(dmd.modes).T, ((delays - 1, 0), (0, 0)))
        self.growth = dmd.eigs / np.maximum(abs(dmd.eigs), 1)
        self.blend = np.linalg.pinv(self.amplitudes[:stop], 1e-8)
        self.snapshots = data.field[:stop]

    def weights(self, starts: np.ndarray, horizon: int) -> np.ndarray:
        """The forecasts, as weights of the snapshots."""
        return (self.amplitudes[starts] * self.growth**horizon @ self.blend).real


def hodmd(problem: Problem, starts: np.ndarray, horizons: tuple[int, ...]) -> Iterator[np.ndarray]:
    """The forecasts at each horizon, with the delays and rank that did best there on held-out snapshots."""
    data = peers.Matrices(problem)
    gram, held = (data.field @ data.field.T).astype(float), np.arange(data.cut, len(data.field))
    trials = {settings: Hodmd(data, data.cut, *settings) for settings in itertools.product(DELAYS, RANKS)}

    def error(model: Hodmd, horizon: int) -> float:
        """The held-out squared error, less a constant."""
        weights = model.weights(held - horizon, horizon)
        return np.sum(weights * (weights @ gram[: data.cut, : data.cut] - 2 * gram[held, : data.cut]))

    for horizon in horizons:
        _, best = min((error(model, horizon), settings) for settings, model in trials.items())
        yield data.restore(Hodmd(data, len(data.field), *best).weights(starts, horizon) @ data.field)


def forecasts(name: str, problem: Problem) -> None:
    horizons, first, model = HORIZONS[name], problem.case.train, problem.fit(effort="quick")
    starts = np.arange(first, len(problem.times) - horizons[-1])
    starts = starts[:: -(-len(starts) // MOST_STARTS)]

    def ahead(start: int) -> np.ndarray:
        readings = problem.table(slice(start - HISTORY, start + 1))
        field = model.reconstruct(readings, ahead=horizons[-1], times=(problem.times[start], None))
        return as_array(field[problem.variables].isel(time=[0, *horizons]))

    now, *later = np.stack([ahead(start) for start in starts], 1)
    truth, rows = as_array(problem.truth), []
    for horizon, ours, theirs in zip(horizons, later, hodmd(problem, starts, horizons), strict=True):
        errors = [
            problem.error(f, truth[starts - first + horizon]) for f in (ours, now, problem.mean, theirs)
        ]
        rows.append([str(horizon), *(f"{e:.4g}" for e in errors), f"{errors[0] / min(errors[1:]):.3g}"])
    header = ["steps ahead", "auto", "persistence", "mean", "HODMD", "auto / best other"]
    print_table(f"Forecasts on {name}, over {len(starts)} start times", header, rows)


def moving(problem: Problem, shred_python: str | None) -> None:
    """Sensors that circle behind the cylinder, each on its own ellipse and at its own pace."""
    rng, steps = np.random.default_rng(0), np.arange(len(problem.times))[:, None]
    angle = 2 * np.pi * (steps / rng.uniform(15, 40, MOVING) + rng.random(MOVING))
    x = rng.uniform(1.8, 6.8, MOVING) + np.cos(angle)
    y = rng.uniform(-0.8, 0.8, MOVING) + np.sin(angle)
    nodes = [abs(at[..., None] - problem.grid[axis]).argmin(-1) for axis, at in (("x", x), ("y", y))]
    points = np.ravel_multi_index(nodes, [len(axis) for axis in problem.grid.values()])
    values = np.concatenate([as_array(problem.train), as_array(problem.truth)])[steps, points]
    values = values + MOVING_NOISE * problem.rms * rng.normal(size=values.shape)

    given = problem.given
    rows = pd.MultiIndex.from_product([problem.times[given], range(MOVING), problem.variables])
    positions = np.repeat(problem.positions[points[given].ravel()], len(problem.variables), 0)
    table = pd.DataFrame(positions, columns=list(problem.grid)).assign(
        time=rows.get_level_values(0), variable=rows.get_level_values(2), value=values[given].ravel()
    )
    model, errors = problem.fit(effort="quick"), {}
    for label, causal in (("auto", False), ("auto-causal", True)):
        field = model.reconstruct(table, causal=causal)[problem.variables]
        errors[label] = problem.error(as_array(field.isel(time=problem.scored)))
    if shred_python:
        # Its `mobile=` option samples the clean field, so the noisy series go in as measurements.
        series = values.reshape(len(values), -1)
        swings = (values - problem.mean[points]).reshape(len(values), -1)
        inputs = {"PySHRED": series, "PySHRED, less the mean and with positions": np.hstack([swings, x, y])}
        for label, readings in inputs.items():
            errors[label] = problem.error(peers.pyshred(problem, shred_python, readings)[0])
    title = f"{MOVING} moving sensors on the 2D wake, with {MOVING_NOISE:.0%} noise"
    print_table(title, ["method", "error"], [[label, f"{error:.3g}"] for label, error in errors.items()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--shred-python", metavar="PATH", help="without it, PySHRED is not run")
    parser.add_argument("--only", nargs="+", choices=[*HORIZONS, "moving"], default=[*HORIZONS, "moving"])
    options = parser.parse_args()
    logging.getLogger("fullfield").setLevel(logging.ERROR)
    for name, problem in problems([name for name in HORIZONS if name in options.only], options.data):
        forecasts(name, problem)
    for _, problem in problems(["wake2d-2"] if "moving" in options.only else [], options.data):
        moving(problem, options.shred_python)


if __name__ == "__main__":
    main()
