"""Time the choice of sensors among many points, beside PySensors' QR pivoting on the same basis.

python benchmarks/placement.py --side 1000 --sensors 50

Each contender runs in a process of its own, so that its peak memory, the basis included, can be read.
"""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import xarray as xr

import fullfield as ff
from fullfield.placement.prior import Posterior, Prior
from fullfield.placement.rules import Rules
from fullfield.placement.screen import SHORTLIST, Screen, shortlist
from fullfield.placement.search import choose, improve
from fullfield.threads import small_matrices

NOISE = 0.05  # of the fluctuations


def wave_packets(side, rank):
    """A (mode, point) basis on a square, whose field has unit variance: weaker modes are finer."""
    rng, axis = np.random.default_rng(0), np.linspace(0, 1, side)
    modes = np.empty((rank, side * side))
    for k in range(rank):
        x, y = (
            np.exp(-np.square((axis - rng.random()) / 0.4))
            * np.cos(rng.normal() * 5 * (k + 1) ** 0.5 * axis + k)
            for _ in range(2)
        )
        modes[k] = np.outer(x, y).ravel() / (np.linalg.norm(x) * np.linalg.norm(y) * (k + 1) ** 0.5)
    modes *= side / np.linalg.norm(modes)
    return modes


def prior_at(modes, points, weight):
    noise = np.full((1, len(points)), NOISE**2)
    return Prior(modes[:, None, points], noise, np.eye(len(modes))[None], weight)


def on_basis(modes, count):
    """The steps that `place` takes once it has a basis: shortlist, greedy, swaps, screen, swaps."""
    size = modes.shape[1]
    weight = modes @ modes.T / size
    rules = Rules(np.zeros((size, 1)), np.zeros(1), np.zeros(size))
    sites = shortlist(np.ones(size), rules, SHORTLIST, 0)
    with small_matrices(0):
        chosen = sites[choose([prior_at(modes, sites, weight)], rules.take(sites), count)]
    screen = Screen.of(prior_at(modes, chosen, weight))
    bidders = screen.bids(modes[:, None], np.full((1, size), NOISE**2), np.ones(size, bool))[0]
    sites = np.union1d(chosen, bidders)
    start = np.searchsorted(sites, chosen).tolist()
    return sites[improve([prior_at(modes, sites, weight)], rules.take(sites), start)]


def measure(contender, side, rank, count):
    """Seconds, peak gigabytes, and the layout's expected error in per cent under the true basis."""
    modes = wave_packets(side, rank)
    if contender == "PySensors QR":
        from pysensors.optimizers import QR

        start = time.perf_counter()
        points = QR().fit(modes.T).get_sensors()[:count]
    elif contender == "fullfield":
        start = time.perf_counter()
        points = on_basis(modes, count)
    else:
        coefficients = np.random.default_rng(1).normal(size=(3 * rank, rank)).astype(np.float32)
        values = (coefficients @ modes.astype(np.float32)).reshape(-1, side, side)
        data, modes = xr.Dataset({"u": (("time", "x", "y"), values)}), None
        start = time.perf_counter()
        table = ff.place(data, count, noise=f"{100 * NOISE}%").table
        points = (table["x"] * side + table["y"]).to_numpy(int)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    modes = wave_packets(side, rank) if modes is None else modes
    posterior = Posterior(prior_at(modes, points, modes @ modes.T / modes.shape[1]))
    for site in range(count):
        posterior.add(site)
    return seconds, peak / 1e9, 100 * np.sqrt(posterior.error)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--side", type=int, default=1000, help="points along each side of the square")
    parser.add_argument("--modes", type=int, default=50)
    parser.add_argument("--sensors", type=int, default=50)
    parser.add_argument("--repeats", type=int, default=3, help="the fastest counts")
    options = parser.parse_args()
    problem = options.side, options.modes, options.sensors
    print("| Method | Seconds | Of PySensors' time | Peak GB | Expected error, % |\n|---|---|---|---|---|")
    reference = None
    for contender in ("PySensors QR", "fullfield", f"ff.place, from {3 * options.modes} snapshots"):
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            runs = [pool.submit(measure, contender, *problem).result() for _ in range(options.repeats)]
        seconds, peak, error = min(runs)
        reference = reference or seconds
        print(
            f"| {contender} | {seconds:.2f} | {seconds / reference:.2f} | {peak:.2f} | {error:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
