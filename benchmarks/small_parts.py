"""Ablate the two small parts of `auto` on short records: the averaging over shifts, and the outlook.

    python benchmarks/small_parts.py --data DIR

DIR is that of compare.py. Each error is the mean over several random layouts.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
from cases import HISTORY, Case, Problem, as_array, read
from compare import ours, print_table

# The database, the stride through its snapshots, the number to train on, and the number of sensors.
RECORDS = [
    ("winds", 1, 106, 200),
    ("winds", 1, 60, 60),
    ("sst", 1, 42, 100),
    ("warming", 1, 160, 30),
    ("jet", 10, 100, 60),
    ("jet", 20, 40, 120),
    ("chaos", 10, 60, 8),
]
LAYOUTS, HORIZON, STARTS = 3, 6, 6


def forecast_error(problem: Problem, without: str | None) -> float:
    model, first = problem.fit(effort="quick", without=without), problem.case.train
    starts = np.linspace(first, len(problem.times) - HORIZON - 1, STARTS).astype(int)
    tables = (problem.table(slice(max(start - HISTORY, 0), start + 1)) for start in starts)
    found = [as_array(model.reconstruct(table, ahead=HORIZON))[-1] for table in tables]
    return problem.error(np.array(found), as_array(problem.truth)[starts - first + HORIZON])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    folder, rows = parser.parse_args().data, []
    logging.getLogger("fullfield").setLevel(logging.ERROR)
    for database, stride, train, sensors in RECORDS:
        field = read(database, folder).isel(time=slice(0, 300 * stride, stride))
        errors = []
        for layout in range(LAYOUTS):
            problem = Problem(Case(train, sensors, layout=layout), field)
            now = [problem.error(ours(problem, without=without)) for without in (None, "shifts")]
            errors.append(now + [forecast_error(problem, without) for without in (None, "outlook")])
        rows.append([f"{database}, {train} snapshots, {sensors}", *(f"{e:.3g}" for e in np.mean(errors, 0))])
    header = ["flow, sensors", "auto", "without shifts", f"{HORIZON} steps ahead", "without the outlook"]
    print_table("Error relative to the fluctuations, %", header, rows)


if __name__ == "__main__":
    main()
