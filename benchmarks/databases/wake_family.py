"""Simulate coarse 2D wakes at several Reynolds numbers, as one NetCDF file with a `run` coordinate.

python benchmarks/databases/wake_family.py data/wake_family.nc
"""

import argparse
from dataclasses import replace

import xarray as xr
from simulate_wake import CASES, simulate

REYNOLDS = 70, 90, 110, 150, 170, 130  # the last is the one that benchmarks leave out


def family() -> xr.Dataset:
    case = replace(CASES["cylinder2d"], spin_up=100, snapshots=150).coarsened(4)
    runs = [simulate(replace(case, reynolds=reynolds))[["u", "v"]] for reynolds in REYNOLDS]
    runs = [run.assign_coords(run=("time", [i] * case.snapshots)) for i, run in enumerate(runs)]
    return xr.concat(runs, "time").assign_attrs(reynolds=REYNOLDS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output")
    family().to_netcdf(parser.parse_args().output)
