"""Families of runs: surrogates beside EZyRB, the worth of `suggest`, and reading a Reynolds number.

    python benchmarks/families.py --data DIR

DIR holds wake_family.nc (see databases/wake_family.py) and any steady families as *.family.nc: fields with a
`case` axis, along which the parameters are coordinates. Two analytic families are built in. Needs ezyrb.
"""

import argparse
import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from cases import ALIVE, BAND, as_array
from compare import print_table

import fullfield as ff

SPLITS, TRAINING_SHARE = 5, 0.6
SEEDS, FIRST_RUNS, MORE_RUNS, TEST_RUNS = 10, 15, 5, 100
RANKS = 3, 5, 8, 12, -1  # of EZyRB's POD; the last keeps every mode
LAYOUTS, SENSORS = 5, 3
X, Y = np.linspace(0.05, 2, 40)[:, None], np.linspace(0, 1, 30)


def duct(speed: float, inlet: float, heat: float) -> np.ndarray:
    """A stream that its wall heats."""
    depth = np.sqrt(X / speed) / 2
    return inlet + heat * depth * np.exp(-np.square(Y / depth))


def plume(peclet: float, height: float, strength: float) -> np.ndarray:
    """The plume of a source, whose place is one of the parameters."""
    width = np.sqrt((X + 0.3) / peclet)
    return strength / width * np.exp(-np.square((Y - height) / width))


@dataclass(frozen=True)
class Analytic:
    solve: Callable[..., np.ndarray]
    ranges: dict[str, tuple[float, float]]

    def drawn(self, count: int, seed: int) -> pd.DataFrame:
        values = np.random.default_rng(seed).uniform(*np.transpose([*self.ranges.values()]), (count, 3))
        return pd.DataFrame(values, columns=list(self.ranges))

    def runs(self, table: pd.DataFrame) -> xr.Dataset:
        values = [self.solve(**row) for row in table.to_dict("records")]
        coords = {name: ("case", table[name].to_numpy()) for name in table}
        return xr.Dataset({"T": (("case", "x", "y"), values)}, coords | {"x": X[:, 0], "y": Y})


ANALYTIC = {
    "duct": Analytic(duct, {"speed": (0.5, 4), "inlet": (288, 296), "heat": (10, 30)}),
    "plume": Analytic(plume, {"peclet": (4, 20), "height": (0.35, 0.65), "strength": (1, 2)}),
}


def parameters(runs: xr.Dataset) -> pd.DataFrame:
    own = {name: c.values for name, c in runs.coords.items() if c.dims == ("case",) and c.dtype.kind == "f"}
    return pd.DataFrame(own)


def error(estimate: np.ndarray, train: xr.Dataset, test: xr.Dataset) -> float:
    truth = as_array(test).astype(float)
    miss, swing = (np.square(truth - other).sum((0, 1)) for other in (estimate, as_array(train).mean(0)))
    return float(100 * np.sqrt(miss / swing).mean())


def ours(train: xr.Dataset, test: xr.Dataset) -> tuple[float, float]:
    """The error, and the share of the true values in the band."""
    field, names = ff.fit(train).reconstruct(parameters(test), std=True), list(test)
    estimate, std = as_array(field[names]), as_array(field[[f"{name}_std" for name in names]])
    return error(estimate, train, test), 100 * np.mean(abs(estimate - as_array(test)) <= BAND * std)


def ezyrb(train: xr.Dataset, test: xr.Dataset) -> float:
    """The best of its settings on the test runs themselves, with scaled parameters and fields."""
    import ezyrb as ez
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel

    known, wanted, values = parameters(train), parameters(test), as_array(train).astype(float)
    known, wanted = (
        ((table - known.min()) / (known.max() - known.min())).to_numpy() for table in (known, wanted)
    )
    mean = values.mean(0)
    scale = np.sqrt(np.square(values - mean).mean((0, 1)))
    database = ez.Database(known, ((values - mean) / scale).reshape(len(values), -1))
    kernel = ConstantKernel() * RBF(np.ones(known.shape[1]), length_scale_bounds=(0.1, 1000))
    options = [partial(ez.RBF, kernel=name) for name in ("thin_plate_spline", "cubic", "quintic")]
    options += [ez.GPR, partial(ez.GPR, kern=kernel)]
    errors = []
    for approximation, rank in product(options, RANKS):
        found = ez.ReducedOrderModel(database, ez.POD(rank=rank), approximation()).fit().predict(wanted)
        errors.append(error(mean + scale * np.reshape(found, (len(wanted), *mean.shape)), train, test))
    return min(errors)


def surrogates(folder: Path) -> Iterator[list[str]]:
    families = {
        path.name.partition(".")[0]: xr.load_dataset(path) for path in sorted(folder.glob("*.family.nc"))
    }
    families |= {name: family.runs(family.drawn(50, 0)) for name, family in ANALYTIC.items()}
    for name, runs in families.items():
        results, count = [], round(TRAINING_SHARE * runs.sizes["case"])
        for seed in range(SPLITS):
            order = np.random.default_rng(seed).permutation(runs.sizes["case"])
            train, test = runs.isel(case=order[:count]), runs.isel(case=order[count:])
            start = time.perf_counter()
            own = ours(train, test)
            between = time.perf_counter()
            results.append([*own, ezyrb(train, test), between - start, time.perf_counter() - between])
        yield [f"{name}, {count} runs", *(f"{value:.3g}" for value in np.mean(results, 0))]


def suggestions() -> Iterator[list[str]]:
    for name, family in ANALYTIC.items():
        test, results = family.runs(family.drawn(TEST_RUNS, SEEDS)), []
        for seed in range(SEEDS):
            first = family.drawn(FIRST_RUNS, seed)
            more = (
                first[:0],
                family.drawn(MORE_RUNS, SEEDS + 1 + seed),
                ff.fit(family.runs(first)).suggest(MORE_RUNS),
            )
            results.append([ours(family.runs(pd.concat([first, own])), test)[0] for own in more])
        wins = sum(suggested < random for _, random, suggested in results)
        yield [name, *(f"{value:.3g}" for value in np.mean(results, 0)), f"{wins} of {SEEDS}"]


def reynolds(folder: Path) -> Iterator[list[str]]:
    """The last run is held out."""
    wakes = xr.load_dataset(folder / "wake_family.nc")
    numbers = np.array(wakes.attrs["reynolds"], float)
    wakes.coords["Re"] = ("time", numbers[wakes["run"].values])
    train, test = (wakes.isel(time=(wakes["Re"] == numbers[-1]).values == held) for held in (False, True))
    spread = train["v"].std("time").to_series()
    for seed in range(LAYOUTS):
        sensors = (
            spread[spread > ALIVE * spread.median()]
            .sample(SENSORS, random_state=seed)
            .index.to_frame(index=False)
        )
        found = ff.fit(train, sensors, effort="quick").reconstruct(ff.sample(test, sensors), std=True)
        shares = np.sqrt(np.square(found["Re"] - numbers[-1]).mean()), found["Re_std"].mean()
        yield [str(seed), *(f"{100 * float(share) / numbers[-1]:.2f}" for share in shares)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--only", choices=["surrogates", "suggest", "reynolds"])
    options = parser.parse_args()
    logging.getLogger("fullfield").setLevel(logging.ERROR)
    if options.only in (None, "surrogates"):
        header = ["family", "error", "in the band", "EZyRB", "seconds", "EZyRB's seconds"]
        print_table("From the parameters alone, %", header, list(surrogates(options.data)))
    if options.only in (None, "suggest"):
        header = [
            "family",
            f"{FIRST_RUNS} runs",
            f"+{MORE_RUNS} at random",
            f"+{MORE_RUNS} suggested",
            "wins",
        ]
        print_table("Error from the parameters alone, %", header, list(suggestions()))
    if options.only in (None, "reynolds"):
        print_table("Reynolds number, %", ["layout", "RMS error", "stated std"], list(reynolds(options.data)))
