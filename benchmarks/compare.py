"""Compare fullfield with its peers on the same splits, and print errors and times as Markdown.

    python benchmarks/compare.py --data DIR --shred-python SHRED_ENV/bin/python
    python benchmarks/compare.py --data DIR --only jet winds --methods auto
    python benchmarks/compare.py --data DIR --ablation

DIR holds cylinder2d.nc, cylinder3d.nc, chaos.nc and wake_family.nc, as the scripts in
benchmarks/databases write them, and piv_jet.nc. The climate files come from DIR, or from Debian's
ferret-datasets and PyPI's iris-sample-data. Needs python-sensors; see shred_worker.py for PySHRED.
Results are kept in benchmarks/work/compare, and tables show the last run of each method.
"""

import argparse
import importlib
import json
import logging
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import peers
from cases import CASES, Problem, as_array, problems
from threadpoolctl import threadpool_limits

from fullfield.methods.interpolation import interpolate

KEPT = Path(__file__).parent / "work" / "compare"
METHODS = "auto", "auto-causal", "svdnet", "PySensors", "PySHRED", "interpolation"
EXPERTS = "dynamics", "window", "network", "local", "periodic"
ABLATION = "auto", *(f"without-{expert}" for expert in EXPERTS)
IMPORTS = {"svdnet": ["jax", "optax"], "PySensors": ["pysensors"]}
BLOCK = 2**14  # points interpolated at once


def ours(problem: Problem, causal: bool = False, **options: object) -> np.ndarray:
    model = problem.fit(**options)
    field = model.reconstruct(problem.table(problem.given), causal=causal)
    return as_array(field[problem.variables].isel(time=problem.scored))


def interpolation(problem: Problem) -> np.ndarray:
    """The training mean, plus the readings' departures from it spread by a linear radial basis."""
    swing = problem.readings[problem.case.train :] - problem.mean[problem.points]
    rows = np.moveaxis(swing, -1, 1).reshape(-1, len(problem.points))
    blocks = np.split(problem.positions, range(BLOCK, len(problem.positions), BLOCK))
    spread = np.hstack([interpolate(problem.positions[problem.points], rows, block) for block in blocks])
    return problem.mean + np.moveaxis(spread.reshape(len(swing), len(problem.variables), -1), 1, -1)


def timed(method: Callable[[Problem], np.ndarray], problem: Problem) -> tuple[np.ndarray, dict]:
    wall, cpu = time.perf_counter(), time.process_time()
    estimate = method(problem)
    return estimate, {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}


def applies(method: str, problem: Problem) -> bool:
    if method == "svdnet":  # it needs a whole lattice
        return not isinstance(problem.case.sensors, int) and not problem.case.lost
    return method != "without-periodic" or bool(problem.case.periodic)


def run(method: str, problem: Problem, options: argparse.Namespace) -> dict:
    """The error, and the wall and CPU seconds of the fastest attempt."""
    for module in ("fullfield.api.fitting", "scipy.linalg", *IMPORTS.get(method, ())):
        importlib.import_module(module)
    own = {
        "auto": ours,
        "auto-causal": partial(ours, causal=True),
        "svdnet": partial(ours, method="svdnet"),
        "interpolation": interpolation,
    } | {f"without-{expert}": partial(ours, without=expert) for expert in EXPERTS}

    def attempt(threads: int | None) -> dict:
        with threadpool_limits(threads):
            if method == "PySHRED":
                estimate, times = peers.pyshred(problem, options.shred_python)
            else:
                estimate, times = timed(own.get(method, peers.pysensors), problem)
        return {"error": problem.error(estimate), **times}

    counts = options.threads if method == "PySensors" else [None]
    repeat = 1 if method == "PySHRED" else options.repeat
    return min((attempt(threads) for threads in counts * repeat), key=lambda result: result["wall"])


def kept(case: str, method: str) -> Path:
    return KEPT / f"{case}.{method}.json"


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(row), "|")


def print_results(cases: list[str], methods: tuple[str, ...]) -> None:
    def cell(value: float, ratio: float = np.nan) -> str:
        return "–" if np.isnan(value) else f"{value:.3g}" + ("" if np.isnan(ratio) else f" ({ratio:.3g}×)")

    found = {
        (c, m): json.loads(kept(c, m).read_text()) for c in cases for m in methods if kept(c, m).exists()
    }
    titles = {"error": "Error relative to the fluctuations, %", "wall": "Seconds to fit and reconstruct"}
    for key, title in titles.items():
        rows = []
        for case in cases:
            auto, *others = (found.get((case, method), {}).get(key, np.nan) for method in methods)
            rows.append([case, cell(auto), *(cell(value, value / auto) for value in others)])
        print_table(f"{title} (and as a multiple of auto's)", ["case", *methods], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--shred-python", metavar="PATH", help="without it, PySHRED is not run")
    parser.add_argument("--only", nargs="+", default=[""], metavar="PREFIX", help="cases, by name or prefix")
    parser.add_argument("--methods", nargs="*", choices=METHODS + ABLATION[1:], help="none only prints")
    parser.add_argument("--ablation", action="store_true", help="auto with each expert left out")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="to try for PySensors")
    parser.add_argument("--repeat", type=int, default=1, help="time the fastest of so many attempts")
    options = parser.parse_args()
    prefixes = tuple(word for word in options.only if word not in CASES)
    cases = [name for name in CASES if name in options.only or name.startswith(prefixes)]
    if not cases:
        parser.error(f"no such case; choose from {', '.join(CASES)}")
    shown = ABLATION if options.ablation else METHODS
    methods = shown if options.methods is None else options.methods
    methods = [method for method in methods if method != "PySHRED" or options.shred_python]
    logging.getLogger("fullfield").setLevel(logging.ERROR)
    KEPT.mkdir(parents=True, exist_ok=True)
    for case, problem in problems(cases if methods else [], options.data):
        for method in filter(partial(applies, problem=problem), methods):
            result = run(method, problem, options)
            kept(case, method).write_text(json.dumps(result))
            print(case, method, *(f"{key} {value:.4g}" for key, value in result.items()), file=sys.stderr)
    print_results(cases, shown)


if __name__ == "__main__":
    main()
