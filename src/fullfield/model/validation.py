"""The error to expect of a model, measured on snapshots that it was not fitted to."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fullfield.messages import FullfieldError, listing
from fullfield.metrics import error_table
from fullfield.model.cases import CaseResults
from fullfield.reduced.clocks.maps import Synchronisation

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
    cases: CaseResults | None = None
    calibrated: str = ""  # what a survey found, in words
    ranking: pd.DataFrame | None = None  # the error as sensors are removed, if `fit` was asked for it
    clocks: Synchronisation | None = None  # how the readings' times were corrected, if they were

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
        verdict = (
            f"Expect an error of {self.error:.3g}% of the fluctuations ({self.kind}; {', '.join(rivals)})."
        )
        if not self.cases:
            return verdict
        rms, errors = np.sqrt(self.table()["mse"]), self.by_case["error %"].fillna(0)
        amounts = (
            f"{name} {rms[name]:.2g} {unit}".strip()
            for name, unit in zip(self.variables, self.cases.units, strict=True)
        )
        known = self.cases.parameters[: self.cases.known]
        return (
            f"{verdict} As an RMS{f', with {listing(known)} given' * bool(known)}: {listing(amounts)}. "
            f"The worst case is {errors.idxmax()}, with {errors.max():.3g}%."
        )

    @property
    def by_case(self) -> pd.DataFrame:
        """Each held-out case by its name: its error and parameters, and the estimates of those not known."""
        if not self.cases:
            raise FullfieldError(
                "This model was fitted to a flow in time with no parameters, so it has no cases."
            )
        return self.cases.table(pd.DataFrame(self.history).mean(axis=1).to_numpy())

    def to_dict(self) -> dict[str, Any]:
        names = [*self.estimators, *(["test"] if self.test is not None else [])]
        errors = {name: self.table(name).to_dict("index") for name in names}
        return {
            "verdict": self.verdict,
            "kind": self.kind,
            "errors": errors,
            "experts": self.experts,
            "seconds": self.seconds,
            **({"clocks": self.clocks.to_tree()} if self.clocks else {}),
            **({"cases": self.by_case.to_dict("index")} if self.cases else {}),
        }

    def __str__(self) -> str:
        table = self.table().rename(columns=HEADINGS)
        for name in self.estimators[1:]:
            table[f"{name} %"] = self.table(name)["relative"]
        lines = [self.verdict, "", as_text(table)]
        if self.cases and self.cases.parameters:
            lines += ["", as_text(self.cases.summary, "known", 4)]
        if self.clocks:
            lines += ["", self.clocks.summary]
        if self.calibrated:
            lines += ["", f"{self.calibrated} The errors above are those on the simulations."]
        if self.test is not None:
            lines += ["", "On the test snapshots:", as_text(self.table("test").rename(columns=HEADINGS))]
        experts = ", ".join(f"{name} {weight:.0%}" for name, weight in self.experts.items())
        return "\n".join(
            [*lines, "", f"Fitted in {self.seconds:.1f} s" + (f"; experts: {experts}." if experts else ".")]
        )


HEADINGS = {"mse": "MSE", "rrmse": "RRMSE %", "relative": "relative %"}


def as_text(table: pd.DataFrame, missing: str = "-", digits: int = 3) -> str:
    return table.rename_axis(None).to_string(
        float_format=f"{{:.{digits}g}}".format, na_rep=missing, col_space=10
    )
