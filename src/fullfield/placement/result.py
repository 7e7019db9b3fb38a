"""A ranked layout, with what to expect of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fullfield.field import Layout
from fullfield.sensors import Sensors

SHOWN_COUNTS = 12
BAR_WIDTH = 40


@dataclass(frozen=True, repr=False, eq=False)
class Placement(Sensors):
    """Sensors in rank order, installed ones first. Errors are in per cent of the fluctuations."""

    curve: pd.DataFrame  # by number of sensors: the `error`, with the layout chosen inside each fold
    merit: pd.DataFrame  # by name: its `contribution` to those ranked above it, and the cost of its `loss`
    layout: Layout
    spread: np.ndarray  # (variable, point) fluctuation RMS; NaN where masked
    verdict: str
    installed: tuple[str, ...] = ()

    @property
    def error(self) -> float:
        """The cross-validated error with all the sensors."""
        return float(self.curve["error"].loc[len(self.merit)])

    def to_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "error": self.error,
            "sensors": self.table.join(self.merit, on="name").to_dict("records"),
            "installed": list(self.installed),
            "curve": self.curve.reset_index().to_dict("records"),
        }

    def __repr__(self) -> str:
        errors = self.curve["error"]
        spaced = np.geomspace(1, max(errors.index[-1], 1), SHOWN_COUNTS).round()
        shown = errors[errors.index.isin([0, len(self.merit), *spaced]) | (len(errors) <= SHOWN_COUNTS + 1)]
        bars = [
            f"{count:7} {error:8.3g}  {'#' * round(BAR_WIDTH * error / errors.max())}".rstrip()
            for count, error in shown.items()
        ]
        table = self.table.join(self.merit.map("{:.3g}".format), on="name")
        rows = table.to_string(index=False, na_rep="", max_rows=60, float_format="{:.6g}".format)
        return "\n".join([self.verdict, "", "sensors  error %", *bars, "", rows])
