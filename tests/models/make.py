"""Write the fixtures of the current model format, unless they exist: python tests/models/make.py"""

import sys
from pathlib import Path

import numpy as np

import fullfield as ff
from fullfield.io.store import VERSION

sys.path.insert(0, str(Path(__file__).parents[1]))
from flows import X, Y, turbulence, wake

folder = Path(__file__).parent / f"v{VERSION}"
folder.mkdir()
waves, eddies = wake(0.2 * np.arange(60), x=X[::3], y=Y[::3]), turbulence(60, shape=(8, 6), length=0.8)
cases = {
    "dynamics": (waves, 4, {"noise": "2%"}),
    "local": (turbulence(60, memory=0.5, shape=(10, 8), length=1.2), 3, {"without": "window", "modes": 12}),
    "window": (waves**2, "x=6,y=5", {"without": "dynamics,local", "modes": 5}),
    "periodic": (eddies, "x=4", {"periodic": "y", "modes": 5}),
    "svdnet": (waves, 3, {"method": "svdnet", "epochs": 30}),
}
for name, (data, every, options) in cases.items():
    sensors = ff.Sensors.every(data, every)
    model = ff.fit(data.isel(time=slice(48)), sensors, **options)
    assert name in (*model.validation.experts, model.method.name), model.validation.experts
    model.save(folder / f"{name}.model.nc")
    readings = ff.sample(data.isel(time=slice(48, None)), sensors)
    readings.iloc[4, 1] = None
    readings.to_csv(folder / f"{name}.csv")
    ff.write(model.reconstruct(readings, std=True), folder / f"{name}.expected.nc")
