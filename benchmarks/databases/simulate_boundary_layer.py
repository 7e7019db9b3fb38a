"""Solve a neutral atmospheric boundary layer with OpenFOAM, for several winds and roughnesses.

    python benchmarks/databases/simulate_boundary_layer.py data/boundary_layer

The case follows Hargreaves and Wright: 5000 m by 500 m, k-epsilon, a rough ground, and the log
law's shear stress at the top. The ground is warmer than the air, and temperature is a passive
scalar. Each solution is sampled to 501 x 2001 points and written as NetCDF. Needs blockMesh and
simpleFoam on the PATH (written for OpenFOAM v1912, as in Debian) and fullfield[cfd].
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.interpolate import make_interp_spline

import fullfield as ff

# Each run is a wind speed in m/s at the reference height and a roughness length in m.
RUNS = {
    "training": [(speed, roughness) for speed in (6, 10, 14) for roughness in (0.001, 0.01, 0.1)],
    "validation": [(8, 0.003), (12, 0.03)],
    "between": [(7, 0.05), (9, 0.002), (13, 0.02)],
    "beyond": [(17, 0.2)],
}
PAPER_RUN = (10, 0.01)
CELLS = (50, 500)
X, Y = np.linspace(0, 5000, 2001), np.linspace(0, 500, 501)
KARMAN, C_MU, REFERENCE_HEIGHT = 0.41, 0.09, 6
DENSITY, AIR_PRESSURE, AIR_TEMPERATURE, GROUND_TEMPERATURE = 1.225, 101_325, 288, 293


def file_name(speed: float, roughness: float) -> str:
    return f"speed{speed}_roughness{roughness}.nc"


def conditions(speed: float, roughness: float) -> dict[str, float]:
    """The values that the case's dictionaries include."""
    friction = KARMAN * speed / np.log1p(REFERENCE_HEIGHT / roughness)
    return {
        "speed": speed,
        "roughness": roughness,
        "referenceHeight": REFERENCE_HEIGHT,
        "karman": KARMAN,
        "topStress": friction**2,
        "topEpsilon": friction**3 / (KARMAN * (Y[-1] + roughness)),
        "kStart": friction**2 / np.sqrt(C_MU),
        "airTemperature": AIR_TEMPERATURE,
        "groundTemperature": GROUND_TEMPERATURE,
    }


def solve(speed: float, roughness: float) -> xr.Dataset:
    environment = {"WM_PROJECT_DIR": "/usr/share/openfoam", **os.environ}
    with tempfile.TemporaryDirectory() as folder:
        case = shutil.copytree(Path(__file__).parent / "boundary_layer", Path(folder) / "case")
        (case / "conditions").write_text(
            "".join(f"{k} {v};\n" for k, v in conditions(speed, roughness).items())
        )
        for program, success in (("blockMesh", "End"), ("simpleFoam", "solution converged")):
            run = subprocess.run([program], cwd=case, env=environment, capture_output=True, text=True)
            if run.returncode or success not in run.stdout:
                raise SystemExit(f"{program} failed or did not converge:\n{run.stdout[-1000:]}{run.stderr}")
        shutil.rmtree(case / "0")
        return ff.open(case)[["Ux", "p", "T"]].squeeze(drop=True).load()


def sampled(cells: xr.Dataset, roughness: float) -> xr.Dataset:
    """From cell centres to the regular grid: linear in x and, as the profiles are, in log(y + z0)."""
    ux, p, temperature, x, y = (
        cells[name].values.astype(float).reshape(CELLS) for name in ("Ux", "p", "T", "x", "y")
    )
    pressure = AIR_PRESSURE + DENSITY * p
    fields = {}
    for name, values, ground, units in (
        ("u", ux, 0, "m/s"),
        ("p", pressure, pressure[0], "Pa"),
        ("T", temperature, GROUND_TEMPERATURE, "K"),
    ):
        values = np.vstack([np.broadcast_to(ground, CELLS[1]), values])
        upwards = make_interp_spline(np.log(np.r_[0, y[:, 0]] + roughness), values, k=1)(
            np.log(Y + roughness)
        )
        along = make_interp_spline(x[0], upwards, k=1, axis=1)(X.clip(x.min(), x.max()))
        fields[name] = ("y", "x"), along, {"units": units}
    return xr.Dataset(fields, {"y": ("y", Y, {"units": "m"}), "x": ("x", X, {"units": "m"})})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for speed, roughness in (run for runs in RUNS.values() for run in runs):
        field = sampled(solve(speed, roughness), roughness)
        field.to_netcdf(folder / file_name(speed, roughness))
        law = speed * np.log1p(Y[1:] / roughness) / np.log1p(REFERENCE_HEIGHT / roughness)
        drift = abs(field["u"].values[1:, -1] / law - 1).max()
        print(f"{file_name(speed, roughness)}: the outlet is within {drift:.1%} of the log law", flush=True)


if __name__ == "__main__":
    main()
