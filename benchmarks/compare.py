"""Compare fullfield with its peers on the same splits, and print errors and times as Markdown.

    python benchmarks/compare.py --data DIR --shred-python SHRED_ENV/bin/python
    python benchmarks/compare.py --data DIR --only jet winds --methods auto
    python benchmarks/compare.py --data DIR --ablation
    python benchmarks/compare.py --data DIR --only blast --methods U-Net --seconds 600

DIR holds the files that the scripts in benchmarks/databases write, piv_jet.nc, and plume.nc (the buoyant
plume of tdavislab/MergeTreeMetric, at every third point). The climate files come from DIR, or from Debian's
ferret-datasets and PyPI's iris-sample-data. Needs python-sensors, and torch for the peers in
benchmarks/networks; see shred_worker.py for PySHRED.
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
from typing import Any

import numpy as np
import peers
from cases import CASES, Problem, as_array, problems
from threadpoolctl import threadpool_limits

import fullfield as ff
from fullfield.methods.interpolation import interpolate

KEPT = Path(__file__).parent / "work" / "compare"
PARTS = "dynamics", "window", "local", "periodic", "interpolation", "field", "sequence", "sliding", "mirrors"
ABLATED = {f"without-{part}": {"without": part} for part in PARTS}
OWN = {  # the options of each
    "auto": {},
    "auto-causal": {"causal": True},
    "quick": {"effort": "quick"},
    "thorough": {"effort": "thorough"},
    "svdnet": {"method": "svdnet"},
}
NETWORKS = {"U-Net": "networks.unet", "Senseiver": "networks.senseiver", "SHRED-ROM": "networks.shred_rom"}
METHODS = *OWN, *NETWORKS, "PySensors", "PySHRED", "interpolation"
ABLATION = "auto", *ABLATED
IMPORTS = {"svdnet": ["jax", "optax"], "PySensors": ["pysensors"]}
BLOCK = 2**14  # points interpolated at once


def fit_and_reconstruct(
    problem: Problem, causal: bool = False, **options: object
) -> tuple[ff.Model, np.ndarray]:
    model = problem.fit(**options)
    return model, as_array(problem.reconstruct(model, causal)[problem.variables])


def ours(problem: Problem, **options: Any) -> np.ndarray:
    return fit_and_reconstruct(problem, **options)[1]


def interpolation(problem: Problem) -> np.ndarray:
    """The training mean, plus the readings' departures from it spread by a linear radial basis."""
    swing = problem.readings[problem.case.train :] - problem.mean[problem.points]
    rows = np.moveaxis(swing, -1, 1).reshape(-1, len(problem.points))
    blocks = np.split(problem.positions, range(BLOCK, len(problem.positions), BLOCK))
    spread = np.hstack([interpolate(problem.positions[problem.points], rows, block) for block in blocks])
    return problem.mean + np.moveaxis(spread.reshape(len(swing), len(problem.variables), -1), 1, -1)


def timed(work: Callable, *arguments: object, **options: object) -> tuple[Any, dict]:
    wall, cpu = time.perf_counter(), time.process_time()
    result = work(*arguments, **options)
    return result, {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}


def applies(method: str, problem: Problem) -> bool:
    case = problem.case
    if method == "svdnet":
        whole_lattice = not (isinstance(case.sensors, int) or case.lost or case.mesh)
        return whole_lattice and len(problem.grid) > 1
    if method == "U-Net":
        return len(problem.grid) == 2
    if method == "auto-causal":  # it would repeat `auto`
        return not case.causal
    return method != "without-periodic" or bool(case.periodic)


def measure_own(method: str, problem: Problem) -> tuple[np.ndarray, dict]:
    settings = (OWN | ABLATED)[method]
    (model, estimate), figures = timed(fit_and_reconstruct, problem, **settings)
    if method != "svdnet":  # untimed, as no peer gives a band
        field = problem.reconstruct(model, settings.get("causal", False), std=True)
        figures["coverage"] = problem.coverage(field)
    return estimate, figures


def measure(method: str, problem: Problem, options: argparse.Namespace) -> tuple[np.ndarray, dict]:
    """The scored snapshots, and the seconds and other figures of the method."""
    if method in NETWORKS:
        from networks.training import tune_and_reconstruct

        peer = importlib.import_module(NETWORKS[method])
        job = problem, peer.Network, peer.CANDIDATES, options.seconds
        (estimate, figures), times = timed(tune_and_reconstruct, *job)
        return estimate, times | figures
    if method == "PySHRED":
        return peers.pyshred(problem, options.shred_python)
    if method == "PySensors":
        return timed(peers.pysensors, problem)
    if method == "interpolation":
        return timed(interpolation, problem)
    return measure_own(method, problem)


def run(method: str, problem: Problem, options: argparse.Namespace) -> dict:
    """The error, and the wall and CPU seconds of the fastest attempt."""
    for module in ("fullfield.api.fitting", "scipy.linalg", *IMPORTS.get(method, ())):
        importlib.import_module(module)

    def attempt(threads: int | None) -> dict:
        with threadpool_limits(threads):
            estimate, figures = measure(method, problem, options)
        return {"error": problem.error(estimate), **figures}

    counts = options.threads if method == "PySensors" else [None]
    repeat = 1 if method in ("PySHRED", *NETWORKS) else options.repeat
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
    partial_titles = {
        "coverage": "True values within 1.96 std, %",
        "final_wall": "Seconds of the final training alone",
    }
    for key, title in partial_titles.items():
        values = {pair: result[key] for pair, result in found.items() if key in result}
        having = [method for method in methods if any((case, method) in values for case in cases)]
        rows = [[case, *(cell(values.get((case, method), np.nan)) for method in having)] for case in cases]
        if having:
            print_table(title, ["case", *having], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--shred-python", metavar="PATH", help="without it, PySHRED is not run")
    parser.add_argument("--only", nargs="+", default=[""], metavar="PREFIX", help="cases, by name or prefix")
    parser.add_argument("--methods", nargs="*", choices=METHODS + ABLATION[1:], help="none only prints")
    parser.add_argument("--ablation", action="store_true", help="auto with each part left out")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="to try for PySensors")
    parser.add_argument("--repeat", type=int, default=1, help="time the fastest of so many attempts")
    parser.add_argument(
        "--seconds", type=float, default=180, help="of a peer network's final training; trials add a third"
    )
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
