"""What validation found case by case, for runs that are steady or have parameters."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class CaseResults:
    steady: bool
    names: tuple[str, ...]  # of the run of each held-out snapshot
    units: tuple[str, ...]  # of the variables
    parameters: tuple[str, ...]
    known: int  # so many of the first parameters were given
    values: np.ndarray  # (snapshot, 3, parameter): the truth, its estimate, and the std of that

    def table(self, errors: np.ndarray) -> pd.DataFrame:
        """A row for each case: its error, from the snapshots' `errors`; each parameter, and its estimate."""
        columns = {"error %": errors}
        for index, (truth, mean, std) in enumerate(self.values.T):
            name = self.parameters[index]
            columns[name] = truth
            if index >= self.known:
                columns |= {f"{name} estimate": mean, f"{name} std": std}
        return pd.DataFrame(columns).groupby(pd.Index(self.names, name="case"), sort=False).mean()

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each parameter: its range over the held-out runs, and the RMS error of its estimate."""
        truth, mean, _ = self.values.swapaxes(0, 1)
        errors = np.sqrt(np.nanmean(np.square(mean - truth), 0))
        errors[: self.known] = np.nan
        return pd.DataFrame(
            {"lowest": truth.min(0), "highest": truth.max(0), "RMS error": errors}, self.parameters
        )

    def to_tree(self) -> dict[str, Any]:
        return {
            key: getattr(self, key) for key in ("steady", "names", "units", "parameters", "known", "values")
        }

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        names, units, parameters = (tuple(tree[key]) for key in ("names", "units", "parameters"))
        return cls(tree["steady"], names, units, parameters, tree["known"], tree["values"])
