"""Play the real room, from the leaky cases in plant/: write readings.csv, survey.csv and truth.nc.

Each case is one day. The thermocouples have 0.1 K of noise, and the first reads 0.5 K too much.
"""

import logging

import numpy as np
import pandas as pd
import xarray as xr

import fullfield as ff

NOISE, OFFSET = 0.1, 0.5
SURVEYED_DAYS = 4
SURVEY_X, SURVEY_Y = np.linspace(0.1, 2.9, 6), np.linspace(0.1, 1.9, 5)

logging.getLogger("fullfield").setLevel(logging.ERROR)  # each case would say that it is steady
days = pd.read_csv("plant.csv")
runs = [
    ff.open(f"plant/{name}", vars="T,Ux,Uy").assign_coords(time=[day])
    for day, name in enumerate(days["case"])
]
truth = xr.concat(runs, "time")
ff.write(truth.isel(time=slice(SURVEYED_DAYS, None)), "truth.nc")

readings = ff.sample(truth, "sensors.csv", noise=f"T={NOISE}")
readings.iloc[:, 0] += OFFSET
readings.assign(fan=days["fan"].to_numpy()).to_csv("readings.csv")

places = pd.MultiIndex.from_product([SURVEY_X, SURVEY_Y], names=["x", "y"]).to_frame(index=False)
places = places.assign(name=places.index.astype(str), variable="T")
values = ff.sample(truth.isel(time=slice(SURVEYED_DAYS)), places, noise=f"T={NOISE}", seed=1)
survey = pd.concat(
    places.assign(time=day, value=row.to_numpy(), noise=NOISE) for day, row in values.iterrows()
)
survey[["time", "x", "y", "variable", "value", "noise"]].to_csv("survey.csv", index=False)
