"""Longitude and latitude: telling them from other coordinates, and longitude as a circle."""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from fullfield.field.units import is_stated

TURN = 360.0
_NAMES = {
    "longitude": ("lon", "longitude", "nav_lon", "xlong"),
    "latitude": ("lat", "latitude", "nav_lat", "xlat"),
}
_UNITS = {
    "longitude": ("degrees_e", "degree_e", "degreese", "degreee"),
    "latitude": ("degrees_n", "degree_n", "degreesn", "degreen"),
}


def find_geographic(coords: xr.Dataset, among: Iterable[str], kind: str) -> str | None:
    """The "longitude" or "latitude" among some coordinates. One that is in metres is neither."""
    for name in among:
        attrs = coords.variables[name].attrs
        unit = str(attrs.get("units", "")).lower()
        named = name.lower() in _NAMES[kind] or attrs.get("standard_name") == kind
        in_degrees = unit.startswith(("deg", "°")) or not is_stated(unit)
        if unit.startswith(_UNITS[kind]) or (named and in_degrees):
            return name
    return None


def around(longitudes: np.ndarray, centre: float) -> np.ndarray:
    """The same meridians within half a turn of `centre`. Those already there keep every digit."""
    return longitudes - TURN * np.round((longitudes - centre) / TURN)


def unbroken(longitudes: np.ndarray) -> np.ndarray:
    """Longitudes with no jump at the seam: 350, 355, 0, 5 as 350, 355, 360, 365."""
    meridians = np.unique(longitudes).astype(float)
    gaps = np.diff(meridians)
    if not len(gaps):
        return longitudes
    outside = meridians[0] + TURN - meridians[-1]
    # A whole circle has no widest gap; the margin is for the rounding of its values.
    if outside < 0 or gaps.max() <= 1.5 * max(outside, np.median(gaps)):
        return longitudes
    return np.where(longitudes <= meridians[gaps.argmax()], longitudes.astype(float) + TURN, longitudes)


def on_sphere(longitude: np.ndarray, latitude: np.ndarray) -> np.ndarray:
    """Unit vectors, shaped (..., 3): these have neither a seam nor poles."""
    east, north = np.radians(longitude, dtype=float), np.radians(latitude, dtype=float)
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], -1)
