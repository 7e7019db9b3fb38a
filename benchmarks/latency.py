"""Start-up, batch reconstruction and streaming, each beside its floor.

python benchmarks/latency.py WAKE.nc    # the 2D wake of benchmarks/databases
"""

import sys
import time

import numpy as np
from synthetic import WORK, process, seconds

import fullfield as ff


def main(path: str) -> None:
    WORK.mkdir(exist_ok=True)
    wake = ff.open(path, vars="u,v").load()
    small = wake.isel(x=slice(None, None, 4), y=slice(None, None, 4))
    few = ff.Sensors.every(small, 13)
    ff.fit(small.isel(time=slice(80)), few).save(WORK / "small.nc")
    ff.sample(small.isel(time=slice(80, None)), few).to_csv(WORK / "small.csv")
    commands = {
        "import xarray": ("-c", "import xarray"),
        "fullfield --help": ("-m", "fullfield", "--help"),
        "a small reconstruct": (
            "-m",
            "fullfield",
            "reconstruct",
            "small.nc",
            "small.csv",
            "-o",
            "small-field.nc",
        ),
    }
    for name, arguments in commands.items():
        print(f"{name}: {min(process(*arguments, cwd=WORK)[0] for _ in range(7)):.2f} s")

    sensors = ff.Sensors.every(wake, 50)
    forty = np.random.default_rng(0).random((40, 2 * wake.u[0].size), "f4")
    for noise in (None, "5%"):
        model = ff.fit(wake.isel(time=slice(80)), sensors, noise=noise)
        readings = ff.sample(wake, sensors, noise=noise, seed=1)
        modes = model.basis.at(slice(None)).modes.reshape(model.basis.rank, -1)
        weights = np.ones((len(readings), len(modes)), "f4")
        batch, bare = seconds(lambda: model.reconstruct(readings), 7), seconds(lambda: weights @ modes, 7)  # noqa: B023
        print(
            f"noise {noise}: batch of {len(readings)}: {batch * 1e3:.0f} ms, "
            f"{batch / bare:.2f} × the bare product"
        )
        for at in (None, [[2.0, 0.3]]):
            live, laps = model.stream(at=at), []
            for row in readings.to_numpy():
                start = time.perf_counter()
                live.update(row)
                laps.append(time.perf_counter() - start)
            laps = laps[-40:]  # once the filter's covariances have settled
            bare = np.median([seconds(lambda: forty[:, 0].copy() @ forty) for _ in laps])
            print(
                f"  update at {at or 'all points'}: {np.median(laps) * 1e6:.0f} µs, "
                f"{np.median(laps) / bare:.2f} × a 40-mode product"
            )


if __name__ == "__main__":
    main(sys.argv[1])
