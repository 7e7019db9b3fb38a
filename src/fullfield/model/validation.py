"""The error to expect of a model, measured on snapshots that it was not fitted to."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fullfield.metrics import error_table

SIGMAS = np.linspace(0.25, 3, 12)
NO_NETWORK = "without the network"
NO_SKILL = 95  # per cent of the fluctuations


@dataclass(frozen=True)
class Validation:
    kind: str  # how it was measured, in words
    variables: tuple[str, ...]
    estimators: tuple[str, ...]  # "model", then any of "causal", NO_NETWORK, "mean field", "interpolation"
    sums: np.ndarray  # (estimator, variable, 4), as from `error_sums`
    snapshots: np.ndarray  # which were held out, by their place in the training data
    times: np.ndarray  # of those
    history: np.ndarray  # (snapshot, variable): the model's error, in per cent of the fluctuation RMS
    coverage: np.ndarray  # the share of the errors within each of SIGMAS error bars
    spectrum: np.ndarray  # each POD mode's share of the energy
    experts: dict[str, float]  # the weight of each that is in use
    seconds: float = 0  # the cost of the fit
    test: np.ndarray | None = None  # (variable, 4) on the test snapshots of a split

    def table(self, estimator: str = "model") -> pd.DataFrame:
        """MSE, RRMSE and the error relative to the fluctuations, of an estimator or of "test"."""
        sums = self.test if estimator == "test" else self.sums[self.estimators.index(estimator)]
        assert sums is not None, "there were no test snapshots"
        return error_table(sums, self.variables)

    @property
    def error(self) -> float:
        """Relative to the fluctuations, in per cent."""
        return float(self.table()["relative"]["total"])

    @property
    def verdict(self) -> str:
        if np.isnan(self.error):
            return f"The RRMSE is {self.table()['rrmse']['total']:.3g}% ({self.kind})."
        if self.error > NO_SKILL:
            return (
                f"No skill: these sensors do no better than the mean field ({self.error:.3g}% of the "
                f"fluctuations, {self.kind})."
            )
        rivals = (
            f"{name} {self.table(name)['relative']['total']:.3g}%"
            for name in self.estimators[1:]
            if name != "causal"
        )
        return f"Expect an error of {self.error:.3g}% of the fluctuations ({self.kind}; {', '.join(rivals)})."

    def to_dict(self) -> dict[str, Any]:
        names = [*self.estimators, *(["test"] if self.test is not None else [])]
        errors = {name: self.table(name).to_dict("index") for name in names}
        return {
            "verdict": self.verdict,
            "kind": self.kind,
            "errors": errors,
            "experts": self.experts,
            "seconds": self.seconds,
        }

    def __str__(self) -> str:
        table = self.table().rename(columns=HEADINGS)
        for name in self.estimators[1:]:
            table[f"{name} %"] = self.table(name)["relative"]
        lines = [self.verdict, "", as_text(table)]
        if self.test is not None:
            lines += ["", "On the test snapshots:", as_text(self.table("test").rename(columns=HEADINGS))]
        experts = ", ".join(f"{name} {weight:.0%}" for name, weight in self.experts.items())
        return "\n".join(
            [*lines, "", f"Fitted in {self.seconds:.1f} s" + (f"; experts: {experts}." if experts else ".")]
        )


HEADINGS = {"mse": "MSE", "rrmse": "RRMSE %", "relative": "relative %"}


def as_text(table: pd.DataFrame) -> str:
    return table.rename_axis(None).to_string(float_format="{:.3g}".format, na_rep="-", col_space=10)
