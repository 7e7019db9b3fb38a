"""Derive the wake that ships with the package from the full 2D wake.

python benchmarks/databases/demo_wake.py cylinder2d.nc src/fullfield/data/wake.nc
"""

import argparse

import numpy as np
import xarray as xr

STRIDE = 5  # so that every tenth point is the 1:50 lattice of the paper
STEP = 2.0**-15  # of the free-stream speed; 16 bits then span 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source")
    parser.add_argument("output")
    arguments = parser.parse_args()
    wake = xr.open_dataset(arguments.source)[["u", "v"]].thin(x=STRIDE, y=STRIDE)
    wake = wake.load().drop_encoding()
    wake.attrs = {"title": "Wake of a cylinder of diameter 1 m in a stream of 1 m/s, at Reynolds number 100"}
    for name, units in {"time": "s", "x": "m", "y": "m", "u": "m/s", "v": "m/s"}.items():
        wake[name].attrs = {"units": units}
    wake["u"].attrs["long_name"], wake["v"].attrs["long_name"] = "streamwise velocity", "normal velocity"
    for values in wake.data_vars.values():
        assert float(values.max() - values.min()) < 65_000 * STEP
        middle = np.round(float(values.max() + values.min()) / 2, 2)
        values.encoding = {
            "dtype": "int16",
            "scale_factor": np.float32(STEP),
            "add_offset": np.float32(middle),
            "_FillValue": -32768,
            "zlib": True,
            "complevel": 9,
            "chunksizes": values.shape,
        }
    wake.to_netcdf(arguments.output)


if __name__ == "__main__":
    main()
