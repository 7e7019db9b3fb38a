"""The small flow of svdnet's tests."""

import numpy as np
import xarray as xr

TRAIN, KNOWN = 40, 50


def wave(x=None, offset=0.0):
    """A travelling wave on a shear: three modes in space, two in time."""
    coords = {
        "time": np.arange(60.0),
        "x": np.linspace(0, 6, 25) if x is None else x,
        "y": np.linspace(0, 1, 13),
    }
    t, x, y = np.meshgrid(*coords.values(), indexing="ij")
    u = 2 + y + 0.5 * np.sin(x - 0.7 * t) * np.cos(2 * y)
    p = offset + x * y + np.cos(x - 0.7 * t) * y**2
    return xr.Dataset({"u": (tuple(coords), u), "p": (tuple(coords), p)}, coords)
