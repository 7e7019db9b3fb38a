"""Time labels (numbers or dates) as plain numbers, and back."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fullfield.messages import FullfieldError

EPOCH = "seconds since 2000-01-01"
STEP_TOLERANCE = 0.25  # months differ by a tenth, and loggers round


def is_dated(labels: Any) -> bool:
    return np.asarray(labels).dtype.kind in "MO"


def usual_step(times: np.ndarray) -> float:
    """The mean of the steps near the median one, so that neither gaps nor rounding bias it."""
    steps = np.diff(times)
    steps = steps[steps > 0]
    if not len(steps):
        return np.nan
    median = np.quantile(steps, 0.5, method="lower")
    return float(steps[abs(steps / median - 1) <= 0.5 + 1e-6].mean())


def nearest(times: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The index of the closest of the sorted `times` to each wanted time."""
    return np.searchsorted((times[1:] + times[:-1]) / 2, wanted)


@dataclass(frozen=True)
class Clock:
    """The time axis of a field. Dates count in `units`, such as "days since 1970-01-01"."""

    dim: str = "time"
    dated: bool = False
    units: str = EPOCH
    calendar: str = "standard"
    attrs: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, time: xr.DataArray) -> "Clock":
        attrs = {key: value for key, value in time.attrs.items() if key != "bounds"}
        if not is_dated(time):
            return cls(str(time.dims[0]), attrs=attrs)
        calendar = time.encoding.get("calendar", time.dt.calendar)
        return cls(str(time.dims[0]), True, time.encoding.get("units", EPOCH), calendar, attrs)

    def numbers(self, labels: Any) -> np.ndarray:
        values = np.asarray(labels)
        if values.dtype.kind == "m":
            return values / np.timedelta64(1, "s")
        if not is_dated(values):
            return values.astype(float)
        if values.dtype.kind == "O" and not hasattr(values.flat[0], "calendar"):
            values = pd.to_datetime(values, utc=True).tz_localize(None).to_numpy()
        if values.dtype.kind == "M" and self.calendar not in ("standard", "gregorian", "proleptic_gregorian"):
            raise FullfieldError(f"The training data has a {self.calendar} calendar; give dates in that one.")
        encoding = {"units": self.units, "calendar": self.calendar, "dtype": np.dtype(float)}
        return xr.coders.CFDatetimeCoder().encode(xr.Variable("t", values, encoding=encoding)).values

    def coordinate(self, numbers: np.ndarray, dated: bool = False) -> xr.Variable:
        """The time coordinate of an output: dates if the training data or the readings had dates."""
        if not (dated or self.dated):
            return xr.Variable(self.dim, numbers, self.attrs)
        attrs = (self.attrs if self.dated else {}) | {"units": self.units, "calendar": self.calendar}
        dates = xr.coders.CFDatetimeCoder().decode(xr.Variable(self.dim, numbers, attrs)).load()
        if dates.dtype.kind == "M":  # a float count of seconds is good to a microsecond
            dates = dates.copy(data=pd.DatetimeIndex(dates.values).round("us").to_numpy())
        return dates
