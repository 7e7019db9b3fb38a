"""Maxima, minima, means and integrals as users write them, and their names in an output."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from fullfield.basis import Basis
from fullfield.field import Layout
from fullfield.field.understand import find_name
from fullfield.messages import FullfieldError, listing
from fullfield.sensors.regions import cells_in

OPERATIONS = "max", "min", "mean", "integral"
MOST_QUANTITIES = 1000
_EXPRESSION = re.compile(r"\s*(?P<operation>\w+)\s*\((?P<variable>[^,]+?)(?:,\s*(?P<region>\S.*))?\)\s*")
_COMBINED = re.compile(r"\)\s*[-+*/]")
_NAME = re.compile(r"[^\W\d][\w.-]*")  # as NetCDF allows it, less what a spreadsheet would take for a formula

Expressions = Mapping[str, str] | None
Limits = Mapping[str, float] | None


@dataclass(frozen=True)
class Quantity:
    name: str
    expression: str
    operation: str
    variable: int
    points: np.ndarray  # of its region, less the masked ones
    sizes: np.ndarray  # of their cells
    limit: float | None

    @classmethod
    def of(cls, name: str, expression: str, limit: float | None, layout: Layout, valid: np.ndarray) -> Self:
        """`valid` marks the (variable, point) pairs that have values."""
        label = f"--quantity {name}={expression}"
        found = _EXPRESSION.fullmatch(expression) if isinstance(expression, str) else None
        operation = found and find_name(found["operation"], OPERATIONS)
        if not (found and operation):
            raise FullfieldError(
                f"{label}: write {listing(OPERATIONS)} of a variable, such as max(T) or mean(T, x=0:2)."
            )
        if _COMBINED.search(expression):
            raise FullfieldError(
                f"{label}: quantities cannot be combined. Ask for each, or work from --samples."
            )
        if not (variable := find_name(found["variable"].strip(), layout.variables)):
            raise FullfieldError(f"{label}: the model's variables are {listing(layout.variables)}.")
        if operation == "integral" and not layout.has_sizes:
            raise FullfieldError(
                f"{label}: the points have no cell sizes. Use mean, or give the data a volume."
            )
        index = layout.variables.index(variable)
        points, sizes = cells_in(layout, found["region"] and found["region"].strip())
        if not (own := valid[index, points]).any():
            raise FullfieldError(f"{label}: no point there has a value of {variable}. Widen the region.")
        return cls(name, expression, operation, index, points[own], sizes[own], limit)

    @property
    def is_linear(self) -> bool:
        return self.operation in ("mean", "integral")

    def columns(self, layout: Layout) -> dict[str, dict[str, str]]:
        """The names of its value, its std and its chance of passing the limit, each with its attributes."""
        stated = layout.attrs[layout.variables[self.variable]].get("units")
        units = {"units": stated} if stated and self.operation != "integral" else {}
        columns = {
            self.name: units | {"long_name": self.expression},
            f"{self.name}_std": units | {"long_name": f"standard deviation of the error in {self.name}"},
        }
        if self.limit is not None:
            columns[f"{self.name}_exceeds"] = {"long_name": f"chance that {self.name} is over {self.limit:g}"}
        return columns


def quantities_of(
    expressions: Expressions, limits: Limits, layout: Layout, basis: Basis, taken: Iterable[str]
) -> list[Quantity]:
    """`taken` are the other names in the output."""
    expressions, limits = expressions or {}, limits or {}
    if not isinstance(expressions, Mapping) or not isinstance(limits, Mapping):
        raise FullfieldError('Give quantities as {"peak": "max(T)"}, and limits as {"peak": 330}.')
    if len(expressions) > MOST_QUANTITIES:
        raise FullfieldError(f"There are {len(expressions):,} quantities; give at most {MOST_QUANTITIES:,}.")
    if odd := [name for name in expressions if not (isinstance(name, str) and _NAME.fullmatch(name))]:
        raise FullfieldError(f"--quantity {odd[0]!r}: name it with letters, digits and _, a letter first.")
    levels = dict(_level(name, value, expressions) for name, value in limits.items())
    valid = np.isfinite(basis.statistics.mean) if expressions else np.zeros(0)
    quantities = [
        Quantity.of(name, text, levels.get(name), layout, valid) for name, text in expressions.items()
    ]
    names = {*taken}
    for column in (column for quantity in quantities for column in quantity.columns(layout)):
        if column in names:
            raise FullfieldError(f"The output has {column} already. Give that --quantity another name.")
        names.add(column)
    return quantities


def _level(name: str, value: float, names: Iterable[str]) -> tuple[str, float]:
    if not (known := find_name(str(name), names)):
        raise FullfieldError(f"--limit {name}: there is no such quantity. Add --quantity '{name}=max(...)'.")
    try:
        if not np.isfinite(level := float(value)):
            raise ValueError
    except (TypeError, ValueError):
        raise FullfieldError(f"--limit {name}={value}: give a number, in the quantity's unit.") from None
    return known, level
