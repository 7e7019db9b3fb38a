"""Train PySHRED and reconstruct with it: `python shred_worker.py JOB.npz RESULT.npz`.

It runs in an environment of its own: pip install pyshred "numpy<2" "setuptools<80".
A few settings are trained briefly, and the best on held-out snapshots goes on at falling learning rates.
"""

import contextlib
import copy
import io
import sys
import time

import numpy as np
import pyshred
import torch
from pyshred.objects.dataset import TimeSeriesDataset

SETTINGS = (20, 0.0, 12), (20, 0.1, 40), (3, 0.1, 25)  # lags, dropout, modes
TRIAL_RATE, LATER_RATES = 2e-3, (2e-3, 5e-4, 1e-4)
BATCH, VALIDATION = 64, 0.15


class Resumable:
    """Keeps its weights from one call of `fit` to the next, so that the learning rate can fall."""

    def initialize(self, **sizes: object) -> None:
        if not list(self.parameters()):
            super().initialize(**sizes)


class Encoder(Resumable, pyshred.LSTM):
    pass


class MLP(Resumable, pyshred.MLP):  # the encoder looks for this name
    pass


class Network(pyshred.SHRED):
    def state_dict(self) -> dict:
        """A copy: `fit` keeps this as its best epoch, and later steps would overwrite it."""
        return copy.deepcopy(super().state_dict())


class Trial:
    def __init__(self, job: dict, lags: int, dropout: float, modes: int) -> None:
        self.field = job["field"]
        rows = np.arange(len(self.field))
        runs = job["runs"][rows]
        age, length = rows - np.searchsorted(runs, runs), np.bincount(runs)[runs]
        held = age >= np.round((1 - VALIDATION) * length)
        self.manager = manager = pyshred.DataManager(lags)
        manager.train_indices, manager.val_indices, manager.test_indices = rows[~held], rows[held], rows[held]
        modes = min(modes, len(manager.train_indices) - 1)
        manager.add_data(self.field, "field", measurements=job["readings"][rows], compress=modes)
        self.train, self.valid, _ = manager.prepare()
        # Each run starts from zero padding, as in ParametricDataManager.
        self.train.X[torch.tensor(age[~held, None] < np.arange(lags)[::-1])] = 0
        self.model = Network(Encoder(), MLP(dropout=dropout))

    def fit(self, rate: float, steps: int) -> float:
        """Train further, and return the held-out error of the field."""
        order = torch.randperm(len(self.train))  # `fit` does not shuffle
        train = TimeSeriesDataset(self.train.X[order], self.train.Y[order])
        epochs = steps // -(-len(train) // BATCH)
        with contextlib.redirect_stdout(io.StringIO()):
            self.model.fit(train, self.valid, BATCH, epochs, rate, patience=max(epochs // 4, 10))
        self.engine = pyshred.SHREDEngine(self.manager, self.model)
        estimate = self.engine.decode(self.model.sequence(self.valid.X))["field"]
        return float(np.linalg.norm(estimate - self.field[self.manager.val_indices]))


def reconstruct(job: dict) -> np.ndarray:
    torch.manual_seed(0)
    np.random.seed(0)  # noqa: NPY002 (its randomised SVD draws from the global state)
    steps = int(np.clip(2 * len(job["field"]), 1000, 3000))  # at each learning rate
    trials = (Trial(job, *settings) for settings in SETTINGS)
    best = min(trials, key=lambda trial: trial.fit(TRIAL_RATE, steps // 2))
    for rate in LATER_RATES:
        best.fit(rate, steps)
    readings, runs = job["readings"][job["given"] :], job["runs"][job["given"] :]
    latents = [best.engine.sensor_to_latent(readings[runs == run]) for run in np.unique(runs)]
    return np.concatenate([best.engine.decode(latent)["field"] for latent in latents])


if __name__ == "__main__":
    job = dict(np.load(sys.argv[1]))
    torch.optim.AdamW([torch.zeros(1)])  # the first optimiser imports much of PyTorch
    wall, cpu = time.perf_counter(), time.process_time()
    estimate = reconstruct(job)
    np.savez(sys.argv[2], estimate=estimate, wall=time.perf_counter() - wall, cpu=time.process_time() - cpu)
