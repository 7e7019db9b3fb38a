"""How well sensors that average over a region are met, and the ranking of sensors against real refits.

python benchmarks/sensors.py

The flows are those of the tests. Every fit is quick.
"""

import logging
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import fullfield as ff

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import flows

BOXES = pd.DataFrame({"name": ["a", "b"], "region": ["x=0:8,y=:5", "x=20:"]})
CHECKED_COUNTS = 4


def met(label: str, data: xr.Dataset, points: int, noise: str | None = None) -> None:
    train, test = flows.halves(data, data.sizes["time"] // 2)
    sensors = pd.concat([flows.scattered(train, points), BOXES]) if points else BOXES
    readings = ff.sample(test, sensors, noise=noise)
    field = ff.fit(train, sensors, noise=noise, effort="quick").reconstruct(readings, std=True)
    truth = ff.sample(test, BOXES)

    def off(means: pd.DataFrame) -> str:
        return f"{(np.sqrt(np.square(means[truth.columns] - truth).mean()) / truth.std()).max():.1%}"

    found, inside = ff.sample(field[["u"]], BOXES), flows.coverage(field, test)
    print(f"{label}: readings off by {off(readings)}, means by {off(found)}; {inside:.0%} in the band")


def against_refits(label: str, data: Any, sensors: pd.DataFrame, **options: Any) -> None:
    def fitted(table: pd.DataFrame, **more: Any) -> tuple[ff.Model, float]:
        start = time.process_time()
        return ff.fit(data, table, effort="quick", **options, **more), time.process_time() - start

    (_, plain), (model, ranked) = fitted(sensors), fitted(sensors, ranking=True)
    ranking = model.validation.ranking
    estimated = ranking.index[~ranking["refitted"]]
    print(f"{label}: {ranked / plain:.1f} times the CPU time; sensors left, curve, refit, refit at random")
    for count in estimated[np.linspace(0, len(estimated) - 1, CHECKED_COUNTS).astype(int)].unique():
        kept = sensors[sensors["name"].isin(ranking["removed"][ranking.index < count])]
        errors = [
            fitted(table)[0].validation.error for table in (kept, sensors.sample(count, random_state=count))
        ]
        print(f"{count:4}", *(f"{error:7.3g}" for error in (ranking["error"][count], *errors)))


def main() -> None:
    logging.getLogger("fullfield").setLevel(logging.ERROR)
    met("Eddies, alone", flows.turbulence(200), 0)
    met("Eddies, with 8 points", flows.turbulence(200), 8)
    met("Eddies, with 8 points and 5% noise", flows.turbulence(200), 8, "5%")
    met("A volume fraction, with 8 points", flows.blobs(200), 8)

    eddies = flows.turbulence(150)
    against_refits("Eddies, 24 sensors", eddies, flows.scattered(eddies, 24))

    fast = flows.turbulence(900, shape=(12, 6))
    late = ff.sample(fast, flows.scattered(fast, 12), noise="5%").shift(3).dropna()
    late.columns = [f"tap{n}" for n in range(late.shape[1])]
    taps = pd.DataFrame({"name": late.columns})
    against_refits("Eddies, 12 late taps", fast.isel(time=slice(3, None, 4)), taps, readings=late)

    cases = flows.duct_cases(40)
    runs = flows.ducts(cases)
    sensors = flows.scattered(runs[0], 12).assign(variable="T")
    against_refits("Ducts, 12 sensors", runs, sensors, cases=cases, known="speed", noise="T=0.1")


if __name__ == "__main__":
    main()
