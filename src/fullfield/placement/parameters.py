"""Placement for a family of runs. Its parameters stand as further variables, uniform over the field.

So one can be the focus, and the known ones are what one more installed sensor reads.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fullfield.field import Field, Layout
from fullfield.placement.result import Placement
from fullfield.placement.rules import Rules
from fullfield.reduced.cases import Cases
from fullfield.sensors import Sensors
from fullfield.sensors.means import regions_of

KNOWN = "(known parameters)"


@dataclass(frozen=True)
class StandIns:
    layout: Layout  # the field's own
    cases: Cases | None

    @property
    def sensors(self) -> int:
        """How many stand first among the installed ones."""
        return int(bool(self.cases and self.cases.known))

    def added_to(self, field: Field) -> Field:
        if not self.cases:
            return field
        return field.with_uniform(dict(zip(self.cases.units, self.cases.values[field.runs].T, strict=True)))

    def installed(self, own: Sensors | None) -> Sensors | None:
        if not self.cases:
            return own
        tables, layout = [], self.layout
        if self.sensors:
            known = ",".join(list(self.cases.units)[: self.cases.known])
            tables.append(Sensors.at(layout, np.zeros(1, int)).table.assign(name=KNOWN, variable=known))
        if own is not None:
            table = own.table.reindex(columns=["name", "variable", "noise"])
            table["variable"] = table["variable"].fillna("").replace("", ",".join(layout.variables))
            table[list(layout.axes)] = own.positions(layout)
            table["region"] = regions_of(own, layout)
            tables.append(table)
        if not tables:
            return None
        joined = pd.concat(tables, ignore_index=True)
        joined.attrs = {"source": own.source} if own is not None else {}
        return Sensors(joined)

    def exempted(self, rules: Rules) -> Rules:
        """The known parameters are at no place, so they keep no sensor away and fill no quota."""
        if not self.sensors:
            return rules
        positions, real = rules.positions.copy(), np.arange(len(rules.positions)) > 0
        positions[0] += rules.apart + np.nanmax(positions, 0) - np.nanmin(positions, 0)
        quotas = tuple(replace(quota, inside=quota.inside & real) for quota in rules.quotas)
        return replace(rules, positions=positions, quotas=quotas)

    def removed_from(self, placement: Placement) -> Placement:
        if not self.cases:
            return placement
        table, count = placement.table, self.sensors
        return replace(
            placement,
            table=table[table["name"] != KNOWN].reset_index(drop=True),
            curve=placement.curve.iloc[count:].reset_index(drop=True).rename_axis("sensors"),
            merit=placement.merit.iloc[count:],
            layout=self.layout,
            spread=placement.spread[: len(self.layout.variables)],
            installed=placement.installed[count:],
        )
