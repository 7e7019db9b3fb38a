"""A `Problem` as tensors, scaled by its training snapshots alone."""

import numpy as np
import pandas as pd
import torch
from cases import Problem, as_array, split_by_run
from torch import Tensor

VALIDATION = 0.1  # the last share of the training snapshots; they choose the settings and the checkpoint


def window_lags(reach: int, causal: bool) -> Tensor:
    """The steps from a snapshot to its 2 * reach + 1 readings, its own first."""
    steps = range(-2 * reach, 1) if causal else range(-reach, reach + 1)
    return torch.tensor(sorted(steps, key=abs))


def filled(readings: np.ndarray, causal: bool) -> np.ndarray:
    """One run's readings, with the lost ones interpolated in time, or held if causal."""
    if np.isfinite(readings).all():
        return readings
    table = pd.DataFrame(readings.reshape(len(readings), -1))
    table = table.ffill() if causal else table.interpolate(limit_direction="both")
    return table.fillna(0).to_numpy().reshape(readings.shape)


class Record:
    """Scaled readings as (time, sensor, variable). A window never crosses from one run to another."""

    def __init__(self, readings: np.ndarray, runs: np.ndarray, causal: bool) -> None:
        parts = split_by_run(runs, 0, len(runs))
        values = np.concatenate([filled(readings[part], causal) for part in parts])
        self.values = torch.from_numpy(values).float()
        self.present = torch.from_numpy(np.isfinite(readings)).float()
        lengths = [part.stop - part.start for part in parts]
        self.first = torch.from_numpy(np.repeat([part.start for part in parts], lengths))
        self.last = torch.from_numpy(np.repeat([part.stop - 1 for part in parts], lengths))

    def window(self, rows: Tensor, lags: Tensor) -> tuple[Tensor, Tensor]:
        """The readings (row, lag, sensor, variable), held past a run's ends, and which lags are inside it."""
        wanted = rows[:, None] + lags
        held = wanted.clamp(self.first[rows, None], self.last[rows, None])
        return self.values[held], held == wanted

    def features(self, rows: Tensor, lags: Tensor) -> Tensor:
        """(row, sensor, feature): the readings, whether they were present, and the window's differences."""
        window, _ = self.window(rows, lags)
        now = window[:, :1]
        stacked = torch.cat([now, self.present[rows, None], window[:, 1:] - now], 1)
        return stacked.transpose(1, 2).flatten(2)


class Data:
    """The unmasked points, less each point's mean if `anomalies`, or else less one mean for all."""

    def __init__(self, problem: Problem, anomalies: bool) -> None:
        self.problem, self.causal = problem, problem.case.causal
        train = as_array(problem.train)
        self.clean = train[:, problem.points]
        field, mean = train[:, problem.valid], problem.mean[problem.valid]
        self.scale = np.sqrt(np.mean((field - mean) ** 2, (0, 1), dtype=float)).astype(np.float32)
        self.offset = problem.mean if anomalies else np.broadcast_to(mean.mean(0), problem.mean.shape)
        self.field = torch.from_numpy((field - self.offset[problem.valid]) / self.scale).float()
        self.cut = round((1 - VALIDATION) * len(field))
        self.periodic = np.isin(list(problem.grid), (problem.case.periodic or "").split(","))

    def unit(self, positions: np.ndarray) -> Tensor:
        """Positions from 0 to 1 across the grid, or across one period."""
        axes = list(self.problem.grid.values())
        start = np.array([nodes[0] for nodes in axes])
        step = np.array([nodes[1] - nodes[0] for nodes in axes])
        length = np.array([nodes[-1] for nodes in axes]) - start + self.periodic * step
        return torch.from_numpy((positions - start) / length).float()

    def n_features(self, lags: Tensor) -> int:
        return (len(lags) + 1) * len(self.problem.variables)

    def _record(self, readings: np.ndarray, rows: slice) -> Record:
        scaled = (readings - self.offset[self.problem.points]) / self.scale
        return Record(scaled, self.problem.runs[rows], self.causal)

    def training_record(self, rng: np.random.Generator) -> Record:
        """The training period, with a fresh draw of the case's noise and losses."""
        readings = self.clean.copy()
        self.problem.add_noise(readings, rng)
        self.problem.lose(readings, rng)
        return self._record(readings, slice(len(readings)))

    def given_record(self) -> Record:
        return self._record(self.problem.readings[self.problem.given], self.problem.given)

    def restore(self, estimate: Tensor) -> np.ndarray:
        field = np.repeat(self.offset[None], len(estimate), 0)
        field[:, self.problem.valid] += estimate.numpy() * self.scale
        return field
