"""A ranked layout, with what to expect of it."""

from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from fullfield.field import Layout
from fullfield.sensors import Sensors

SHOWN_COUNTS = 12
SHOWN_ROWS = 60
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

    def _repr_html_(self) -> str:
        shown = self._some_errors()
        curve = pd.DataFrame([shown.to_numpy()], ["error %"], shown.index.rename("sensors"))
        errors = curve.to_html(float_format="{:.3g}".format, na_rep="-")
        rows = self._ranked().to_html(
            index=False, na_rep="", max_rows=SHOWN_ROWS, float_format="{:.6g}".format
        )
        return f"<p><b>{escape(self.verdict)}</b></p>{errors}{rows}"

    def __repr__(self) -> str:
        largest = self.curve["error"].max()
        bars = [
            f"{count:7} {error:8.3g}  {'#' * round(BAR_WIDTH * error / largest)}".rstrip()
            for count, error in self._some_errors().items()
        ]
        rows = self._ranked().to_string(
            index=False, na_rep="", max_rows=SHOWN_ROWS, float_format="{:.6g}".format
        )
        return "\n".join([self.verdict, "", "sensors  error %", *bars, "", rows])

    def _some_errors(self) -> pd.Series:
        """The curve at a few counts, closer together where it falls fastest."""
        errors = self.curve["error"]
        spaced = np.geomspace(1, max(errors.index[-1], 1), SHOWN_COUNTS).round()
        return errors[errors.index.isin([0, len(self.merit), *spaced]) | (len(errors) <= SHOWN_COUNTS + 1)]

    def _ranked(self) -> pd.DataFrame:
        return self.table.join(self.merit.map("{:.3g}".format), on="name")
