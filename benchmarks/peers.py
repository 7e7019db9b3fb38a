"""Other libraries on a `Problem`. Each returns the scored snapshots as (time, point, variable)."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from cases import Problem, as_array

VALIDATION = 0.15  # the last share of the training snapshots, on which peers are tuned
RANKS = 200, 100, 50, 20, 10, 5
NOISE_LEVELS = 1e-4, 1e-3, 1e-2, 0.03, 0.1, 0.3, 1  # as shares of the fluctuations


class Matrices:
    """A problem as the peers take it: unmasked columns, less the mean, of unit variance overall.

    The variables share one scale: with one each, PySensors does worse on the 3D wake.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.columns = slice(None) if problem.valid.all() else problem.valid
        field = as_array(problem.train)[:, self.columns]
        field -= problem.mean[self.columns]
        self.scale = np.sqrt(np.mean(field**2))
        field /= self.scale
        self.field = field.reshape(len(field), -1)
        index = np.arange(field[0].size).reshape(field[0].shape)
        self.sensors = index[np.cumsum(problem.valid)[problem.points] - 1].ravel()
        readings = (problem.readings - problem.mean[problem.points]) / self.scale
        self.readings = readings.reshape(len(readings), -1).astype(field.dtype)
        self.cut = round((1 - VALIDATION) * len(field))

    def restore(self, rows: np.ndarray) -> np.ndarray:
        estimate = np.repeat(self.problem.mean[None], len(rows), 0)
        estimate[:, self.columns] += rows.reshape(len(rows), -1, len(self.problem.variables)) * self.scale
        return estimate


def pysensors(problem: Problem) -> np.ndarray:
    """SSPOR's regularised reconstruction at the best rank and noise level, refitted on all snapshots.

    The search is as cheap as the library allows: one SVD serves all ranks, and no sensors are placed.
    """
    from pysensors import SSPOR
    from pysensors.basis import SVD

    data = Matrices(problem)

    class Installed:
        def fit(self, basis: np.ndarray) -> "Installed":
            return self

        def get_sensors(self) -> np.ndarray:
            return data.sensors.copy()

    def predict(model: SSPOR, readings: np.ndarray, noise: float) -> np.ndarray:
        present = np.isfinite(readings)
        if not present.all() and len(readings) > 1:  # SSPOR takes no NaN, so each row has its own sensors
            return np.vstack([predict(model, row[None], noise) for row in readings])
        model.ranked_sensors_ = data.sensors[present[0]]
        return model.predict(readings[:, present[0]], noise=noise)

    def fitted(field: np.ndarray, rank: int) -> SSPOR:
        basis = SVD(min(rank, min(field.shape) - 1), random_state=0)
        return SSPOR(basis, Installed(), len(data.sensors)).fit(field)

    early, late = np.split(data.field, [data.cut])
    readings, later = np.split(data.readings, [problem.case.train])
    model, errors = fitted(early, RANKS[0]), {}
    most = model.basis.n_basis_modes
    for rank in RANKS[0], *(rank for rank in RANKS if rank < most):
        if rank < most:
            model.update_n_basis_modes(rank, early)
        for noise in NOISE_LEVELS:
            errors[rank, noise] = np.linalg.norm(predict(model, readings[data.cut :], noise) - late)
    rank, noise = min(errors, key=errors.__getitem__)
    return data.restore(predict(fitted(data.field, rank), later, noise))


def pyshred(problem: Problem, python: str, readings: np.ndarray | None = None) -> tuple[np.ndarray, dict]:
    """PySHRED in its own interpreter, with the times that it took. `readings` replace the problem's."""
    data = Matrices(problem)
    readings = np.nan_to_num(data.readings if readings is None else readings)  # it takes no NaN
    with tempfile.TemporaryDirectory() as folder:
        job, result = Path(folder, "job.npz"), Path(folder, "result.npz")
        np.savez(job, field=data.field, readings=readings, runs=problem.runs, given=problem.given.start)
        subprocess.run([python, Path(__file__).with_name("shred_worker.py"), job, result], check=True)
        with np.load(result) as answer:
            times = {clock: float(answer[clock]) for clock in ("wall", "cpu")}
            return data.restore(answer["estimate"][problem.scored]), times
