"""The statistics of samples, and the error bars of quantities, on snapshots that the fit never saw.

    python benchmarks/samples.py --data DIR [CASE...] [--effort quick]

DIR and the cases are those of compare.py. Prints a Markdown table.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import xarray as xr
from cases import BAND, Problem, problems

USUAL = "jet-16", "winds-288", "sst-30", "chaos-3", "wake2d-2-noisy", "turbulence-64", "blast-25", "plume-200"
SAMPLES = 4
HEADINGS = "Case", "Experts", "Variance", "Gradient", "Rate", "Spread", "Maximum", "Mean"


def statistics(values: np.ndarray) -> np.ndarray:
    """Of a (time, *space) array's fluctuations: their mean square, their gradient's and their rate's."""
    anomalies = values - values.mean(0)
    gradient = sum(np.nanmean(np.diff(anomalies, axis=axis) ** 2) for axis in range(1, values.ndim))
    return np.array([np.nanmean(anomalies**2), gradient, np.nanmean(np.diff(anomalies, axis=0) ** 2)])


def honesty(found: xr.Dataset, name: str, true: np.ndarray) -> str:
    scores = (found[name].values - true) / found[f"{name}_std"].values
    return f"{scores.mean():+.1f}, {np.mean(abs(scores) <= BAND):.0%}"


def row(name: str, problem: Problem, effort: str) -> list[str]:
    model, variable = problem.fit(effort=effort), problem.variables[0]

    def reconstructed(**options: object) -> xr.Dataset:
        runs = [model.reconstruct(problem.table(rows), **options) for rows in problem.given_runs]
        return xr.concat(runs, "time", data_vars="minimal").isel(time=problem.scored)

    truth, best = problem.truth[variable].values, reconstructed(std=True)
    drawn = reconstructed(samples=SAMPLES)[variable].values
    smooth = statistics(best[variable].values) / statistics(truth)
    sampled = np.mean([statistics(sample) for sample in drawn], 0) / statistics(truth)
    spread = np.nanmean((drawn - best[variable].values) ** 2) / np.nanmean(best[f"{variable}_std"] ** 2)

    found = reconstructed(quantities={"peak": f"max({variable})", "average": f"mean({variable})"})
    flat, weights = truth.reshape(len(truth), -1)[:, problem.valid], model.layout.weights[problem.valid]
    experts = model.validation.experts
    return [
        name,
        max(experts, key=experts.get),
        *(f"{before:.2f} → {after:.2f}" for before, after in zip(smooth, sampled, strict=True)),
        f"{np.sqrt(spread):.2f}",
        honesty(found, "peak", flat.max(1)),
        honesty(found, "average", np.average(flat, 1, weights)),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=USUAL)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--effort", default="normal")
    arguments = parser.parse_args()
    logging.getLogger("fullfield").setLevel(logging.ERROR)
    print("|", " | ".join(HEADINGS), "|\n" + "|---" * len(HEADINGS) + "|")
    for name, problem in problems(arguments.cases, arguments.data):
        print("|", " | ".join(row(name, problem, arguments.effort)), "|", flush=True)
