"""Repeat the experiments of the paper's tables 6 to 15, and print our figures beside its own as Markdown.

    python benchmarks/paper.py --data DIR [boundary_layer cylinder2d cylinder3d]
    python benchmarks/paper.py --data DIR screening tuning

DIR holds cylinder2d.nc, cylinder3d.nc and the folder boundary_layer, as the scripts in
benchmarks/databases write them. Each cell reads "ours (the paper's)".
The second command measures what the paper has no table for, and needs piv_jet.nc too.
"""

import argparse
import time
from functools import cache
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import xarray as xr
from databases.simulate_boundary_layer import PAPER_RUN, RUNS, file_name

import fullfield as ff

SCALES = ("none", "minmax")
TRIALS, SEEDS = 20, range(2)
FLOWS = {  # the file, how many of its snapshots the fit gets, the stride and the options
    "2D wake, 1:50": ("cylinder2d.nc", 80, 50, {"split": (68, 12), "batch_size": 8}),
    "2D wake, 1:20": ("cylinder2d.nc", 80, 20, {"split": (68, 12), "batch_size": 8}),
    "PIV jet, 1:10": ("piv_jet.nc", 1600, 10, {}),
}

# The paper's figures, keyed as the rows that are printed: one for each variable, the total, any cost.
TABLE_6 = {  # the paper's 1:10 is 30,753 channels, more than a model takes, so x is thinned further
    ("y=10,x=20", "none"): "0.012 0.052 0.000006 0.021",
    ("y=10,x=20", "minmax"): "0.00031 0.30 0.000001 0.10",
    (50, "none"): "0.00033 0.052 0.000006 0.017",
    (50, "minmax"): "0.00034 0.30 0.000001 0.10",
    (90, "none"): "0.0019 0.052 0.000006 0.018",
    (90, "minmax"): "0.012 0.30 0.000005 0.10",
}
TABLE_7 = {
    (50, "none"): "0.12 0.00023 0.00081 0.00023 93.9",
    (50, "minmax"): "0.12 0.00039 0.00056 0.00056 80.1",
    ("uneven", "none"): "0.73 0.00023 0.00081 0.00026 99.3",
    ("uneven", "minmax"): "0.11 0.00095 0.00044 0.00095 99.1",
}
TABLE_8 = {
    (50, "none"): "0.00034 0.052 0.000006 0.017",
    (50, "minmax"): "0.0003 0.30 0.000005 0.10",
    ("uneven", "none"): "0.012 0.052 0.000006 0.021",
    ("uneven", "minmax"): "0.0003 0.88 0.000002 0.29",
}
TABLE_9 = {
    (10, "none"): "0.011 0.0023 0.033 0.016",
    (10, "minmax"): "0.019 0.010 4.26 1.43",
    (20, "none"): "0.011 0.0024 0.063 0.025",
    (20, "minmax"): "0.0021 0.0017 0.40 0.14",
    (30, "none"): "0.0037 0.00073 0.10 0.035",
    (30, "minmax"): "0.00086 0.00069 0.16 0.054",
    (40, "none"): "0.0059 0.0019 0.19 0.068",
    (40, "minmax"): "0.0022 0.0015 0.22 0.076",
    (50, "none"): "0.0016 0.0057 0.31 0.11",
    (50, "minmax"): "0.0050 0.0034 0.36 0.12",
}
TABLE_10 = {(10,): "0.0035 0.0042 0.71 0.24", (20,): "0.019 0.010 4.26 1.43"}
TABLE_11 = {
    ("none", 0): "0.016 0.0057 0.011",
    ("minmax", 0): "0.0050 0.0034 0.0042",
    ("minmax", 5): "0.025 0.0015 0.013",
    ("minmax", 10): "0.030 0.018 0.024",
}
TABLE_12 = {
    ("none", 0): "14.1 29.0 21.5 54.4",
    ("minmax", 0): "7.9 22.4 15.1 55.4",
    ("minmax", 5): "17.2 46.9 32.5 20.4",
    ("minmax", 10): "18.1 51.0 34.5 22.6",
}
TABLE_13 = {
    (10, "mse", "none"): "0.012 0.0090 0.00043 0.0071",
    (10, "mse", "minmax"): "0.028 0.025 0.00094 0.018",
    (10, "rrmse", "none"): "0.011 0.0099 0.00031 0.0070",
    (10, "rrmse", "minmax"): "0.022 0.019 0.00064 0.014",
    (15, "mse", "none"): "0.0064 0.0046 0.00042 0.0038",
    (15, "mse", "minmax"): "0.0092 0.0090 0.00054 0.0062",
    (15, "rrmse", "none"): "0.0051 0.0039 0.00035 0.0031",
    (15, "rrmse", "minmax"): "0.0079 0.0065 0.00044 0.0049",
    (20, "mse", "none"): "0.011 0.0091 0.00050 0.0070",
    (20, "mse", "minmax"): "0.0091 0.0087 0.00052 0.0061",
    (20, "rrmse", "none"): "0.0095 0.0079 0.00046 0.0059",
    (20, "rrmse", "minmax"): "0.0082 0.010 0.00047 0.0062",
}
TABLE_15 = {
    ("mse", "none"): "11.3 28.5 89.3 14.4 169.5",
    ("mse", "minmax"): "10.1 27.9 90.7 12.3 300.8",
    ("rrmse", "none"): "10.3 26.4 85.6 13.3 123.8",
    ("rrmse", "minmax"): "9.5 29.9 86.3 13.6 196.6",
}


def experiment(known, test, sensors, noise=None, **options):
    """Fit on `known` and rebuild `test`: the error table, with the CPU seconds of both in its attrs."""
    readings = ff.sample(test, sensors, noise=noise, seed=1)
    jax.clear_caches()  # so that every cost includes compilation
    start = time.process_time()
    model = ff.fit(known, sensors, method="svdnet", noise=noise, **options)
    field = model.reconstruct(readings).load()
    seconds = time.process_time() - start
    table = ff.score(test, field, model=model).table
    table.attrs["CPU s"] = seconds
    table.attrs["tuned"] = model.method.tuned
    return table


def markdown(title, rows):
    print(f"\n**{title}**\n\n| {' | '.join(rows[0])} |\n|{'---|' * len(rows[0])}")
    print("\n".join(f"| {' | '.join(map(str, row.values()))} |" for row in rows), flush=True)


def beside(title, labels, paper, run, measure):
    """One of the paper's tables. `run` takes a row's key and returns its error table."""
    rows = []
    for key, figures in paper.items():
        table, theirs = run(*key), figures.split()
        ours = {**table[measure], "CPU s": table.attrs["CPU s"]}
        # Only some of the paper's tables have a cost.
        cells = {name: f"{ours[name]:.3g} ({their})" for name, their in zip(ours, theirs, strict=False)}
        rows.append(dict(zip(labels, key, strict=True)) | cells)
    markdown(title, rows)


def percentages(table):
    """Each variable's RRMSE, then its error relative to the fluctuations."""
    cells = {name: f"{row.rrmse:.3g} / {row.relative:.3g}" for name, row in table.drop("total").iterrows()}
    return {name: cell.replace("nan", "–") for name, cell in cells.items()}


def best_of_rank(test, rank):
    """Each variable's RRMSE for the best picture of that rank of each snapshot: the unscaled floor."""
    floors = {}
    for name, values in test.items():
        energy = np.linalg.svd(values.values.reshape(*values.shape[:2], -1), compute_uv=False) ** 2
        floors[name] = f"{100 * np.sqrt(energy[:, rank:].sum() / energy.sum()):.3g}"
    return floors


def boundary_layer(folder):
    def load(run):
        return xr.load_dataset(folder / "boundary_layer" / file_name(*run))

    data = load(PAPER_RUN)

    @cache
    def run(every, scale):
        if every == "uneven":
            heights = np.r_[0:250:20, 250:501:50]
            points = pd.MultiIndex.from_product([heights, data.x.values[::50]], names=["y", "x"]).to_frame()
            sensors = ff.Sensors.read(points.assign(name=[f"s{i}" for i in range(len(points))]))
        else:
            sensors = ff.Sensors.every(data, every)
        return experiment(data, data, sensors, batch_size=3, scale=scale)

    labels = "every", "scale"
    beside("Table 6: MSE, in-sample", labels, TABLE_6, run, "mse")
    beside("Table 7: RRMSE in %, in-sample", labels, TABLE_7, run, "rrmse")
    beside("Table 8: MSE, in-sample", labels, TABLE_8, run, "mse")

    sensors, known = ff.Sensors.every(data, 50), [load(run) for run in RUNS["training"] + RUNS["validation"]]
    split, rows = (len(RUNS["training"]), len(RUNS["validation"])), []
    for scale in SCALES:
        model = ff.fit(known, sensors, method="svdnet", split=split, batch_size=3, scale=scale)
        for speed, roughness in RUNS["between"] + RUNS["beyond"]:
            truth = load((speed, roughness))
            table = ff.score(truth, model.reconstruct(ff.sample(truth, sensors)), model=model).table
            rows.append({"scale": scale, "speed, m/s": speed, "roughness, m": roughness} | percentages(table))
    markdown("Conditions left out, 1:50: RRMSE / error relative to the fluctuations, in %", rows)


def cylinder2d(folder):
    data = xr.load_dataset(folder / "cylinder2d.nc")
    known, test = data.isel(time=slice(80)), data.isel(time=slice(80, None))
    rms = {name: float(np.sqrt((values**2).mean())) for name, values in known.items()}

    @cache
    def run(every, scale, percent=0, modes=None, seed=0):
        noise = {name: percent / 100 * size for name, size in rms.items()} if percent else None
        options = {"split": (68, 12), "batch_size": 8, "scale": scale, "modes": modes, "seed": seed}
        return experiment(known, test, ff.Sensors.every(known, every), noise, **options)

    def velocity(scale, percent):
        """These tables leave out vorticity, and their total is the mean of the other two columns."""
        table = run(50, scale, percent).drop("vorticity")
        table.loc["total"] = table.loc[["u", "v"]].mean()
        return table

    beside("Table 9: MSE", ("every", "scale"), TABLE_9, run, "mse")
    beside("Table 10: MSE at 1:10, scaled", ("modes",), TABLE_10, lambda n: run(10, "minmax", 0, n), "mse")
    beside("Table 11: MSE at 1:50", ("scale", "noise %"), TABLE_11, velocity, "mse")
    beside("Table 12: RRMSE in % at 1:50", ("scale", "noise %"), TABLE_12, velocity, "rrmse")
    rows = [{"run": f"seed {seed}"} | percentages(run(50, "minmax", seed=seed)) for seed in range(5)]
    rows.append({"run": "best of rank 4"} | best_of_rank(test, 4))
    markdown("Seeds at 1:50, scaled: RRMSE / error relative to the fluctuations, in %", rows)


def cylinder3d(folder):
    data = xr.load_dataset(folder / "cylinder3d.nc")
    known, test = data.isel(time=slice(200)), data.isel(time=slice(200, None))

    @cache
    def run(every, loss, scale, **variant):
        sensors = ff.Sensors.every(known, {"x": every, "y": every, "z": 1})
        return experiment(
            known, test, sensors, split=(170, 30), batch_size=16, loss=loss, scale=scale, **variant
        )

    beside("Tables 13 and 14: MSE", ("every", "loss", "scale"), TABLE_13, run, "mse")
    beside("Table 15: RRMSE in % at 1:20", ("loss", "scale"), TABLE_15, lambda *key: run(20, *key), "rrmse")
    rows = [
        {"network": "the paper's text"} | percentages(run(20, "mse", "none")),
        {"network": "the authors' program"} | percentages(run(20, "mse", "none", sigma="inputs", hidden=100)),
        {"network": "best of rank 5"} | best_of_rank(test, 5),
    ]
    markdown("Variants at 1:20, unscaled: RRMSE / error relative to the fluctuations, in %", rows)


def flows(folder):
    for name, (file, count, every, options) in FLOWS.items():
        data = xr.load_dataset(folder / file)
        known, test = data.isel(time=slice(count)), data.isel(time=slice(count, None))
        yield name, known, test, ff.Sensors.every(known, every), options


def screening(folder):
    rows = []
    for name, known, test, sensors, options in flows(folder):
        model = ff.fit(known, sensors, method="svdnet", **options)
        readings, mean = ff.sample(test, sensors), known.mean("time")
        spiked = readings.to_numpy(float, copy=True)
        channel = np.random.default_rng(0).integers(spiked.shape[1], size=len(spiked))
        spiked[np.arange(len(spiked)), channel] += 50 * model.method.usual_range[1][channel]
        doubled = 2 * test - mean
        cases = {
            "as recorded": (test, readings),
            "a spike in each row": (test, pd.DataFrame(spiked, readings.index, readings.columns)),
            "fluctuations doubled": (doubled, ff.sample(doubled, sensors)),
        }
        for case, (truth, table) in cases.items():
            field = model.reconstruct(table, std=True).load()
            inside = [(abs(field[v] - truth[v]) <= 1.96 * field[f"{v}_std"]).mean() for v in truth]
            figures = {
                "error %": f"{ff.score(truth, field, model=model).table['relative']['total']:.3g}",
                "rows mended": int((field.set_aside != "").sum()),
                "unfamiliar": int(field.unfamiliar.sum()),
                "in the 95% band": f"{np.mean(inside):.0%}",
            }
            rows.append({"flow": name, "readings": case} | figures)
    markdown("Screening, on the test snapshots", rows)


def tuning(folder):
    rows = []
    for name, known, test, sensors, options in flows(folder):
        for seed in SEEDS:
            plain, tuned = (
                experiment(known, test, sensors, seed=seed, tune=tune, **options) for tune in (None, TRIALS)
            )
            figures = {
                "defaults": f"{plain['relative']['total']:.3g}",
                f"--tune {TRIALS}": f"{tuned['relative']['total']:.3g}",
                "CPU s": f"{plain.attrs['CPU s']:.1f}, {tuned.attrs['CPU s']:.1f}",
                "chosen": tuned.attrs["tuned"],
            }
            rows.append({"flow": name, "seed": seed} | figures)
    markdown("Tuning: error on the test snapshots, in % of the fluctuations", rows)


def main():
    papers = {part.__name__: part for part in (boundary_layer, cylinder2d, cylinder3d)}
    databases = papers | {part.__name__: part for part in (screening, tuning)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("databases", nargs="*", default=list(papers))
    arguments = parser.parse_args()
    if unknown := set(arguments.databases) - set(databases):
        parser.error(f"no database {', '.join(unknown)}; choose from {', '.join(databases)}")
    for name in arguments.databases:
        print(f"\n### {name}")
        databases[name](arguments.data)


if __name__ == "__main__":
    main()
