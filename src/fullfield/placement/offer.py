"""The sites on offer: installed sensors first, then listed candidates or else every point of the field."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fullfield.field import Layout
from fullfield.messages import FullfieldError, listing
from fullfield.sensors import Channels, Probe, Sensors
from fullfield.sensors.means import regions_of
from fullfield.sensors.regions import Space, closest


@dataclass(frozen=True)
class Offer:
    layout: Layout
    measured: np.ndarray  # the variables that a new sensor measures
    listed: Channels | None  # of the sites that come from tables
    names: tuple[str, ...]  # of those sites
    installed: int
    prices: np.ndarray  # of those sites; NaN where not stated
    anywhere: bool  # whether the field's points follow them

    @classmethod
    def of(
        cls, layout: Layout, measured: list[str], installed: Sensors | None, candidates: Sensors | None
    ) -> "Offer":
        tables = [
            _plain(sensors, layout, default)
            for sensors, default in ((installed, list(layout.variables)), (candidates, measured))
            if sensors is not None
        ]
        if candidates is not None and (averaging := tables[-1]["region"] != "").any():
            raise FullfieldError(
                f"{candidates.source}: {listing(tables[-1]['name'][averaging])} averages over a region, and "
                "a candidate needs a position. Give it one, or list it in --installed."
            )
        variables = np.array([layout.variables.index(name) for name in measured])
        if not tables:
            return cls(layout, variables, None, (), 0, np.zeros(0), True)
        if len(tables) > 1:
            # A list of every hole in a model includes those already in use.
            used = (
                tables[1]
                .set_index(list(layout.axes))
                .index.isin(tables[0].set_index(list(layout.axes)).index)
            )
            tables[1] = tables[1][~used]
            tables[1].loc[tables[1]["name"].isin(tables[0]["name"]), "name"] += "-new"
        table = pd.concat(tables, ignore_index=True)
        table.attrs = {"source": listing(s.source for s in (installed, candidates) if s is not None)}
        prices = table.groupby("name", sort=False)["cost"].max()
        channels = Channels.of(Sensors(table), layout)
        return cls(
            layout,
            variables,
            channels,
            tuple(prices.index),
            len(installed or ()),
            prices.to_numpy(),
            candidates is None,
        )

    @property
    def _owner(self) -> np.ndarray:
        return pd.Index(self.names).get_indexer(self.listed.sensors if self.listed else [])

    def space(self) -> Space:
        positions, points = [], []
        if self.listed:
            first = np.unique(self._owner, return_index=True)[1]
            positions.append(self.listed.positions[first])
            points.append(closest(self.listed.probe)[first])
        if self.anywhere:
            positions.append(self.layout.positions())
            points.append(np.arange(self.layout.size))
        return Space(self.layout, np.concatenate(positions), np.concatenate(points))

    def channels(self, sites: np.ndarray) -> tuple[Channels, np.ndarray]:
        """The channels of some ascending sites, and a (slot, site) array of each one's, padded with -1."""
        free = np.repeat(sites[sites >= len(self.names)], len(self.measured))
        points, width = free - len(self.names), self.listed.probe.points.shape[1] if self.listed else 1
        parts = [
            free,
            np.resize(self.measured, len(free)),
            self.layout.positions(points),
            np.full(len(free), np.nan),
            np.repeat(points[:, None], width, 1),
            np.tile(np.eye(width)[0], (len(free), 1)),
        ]
        listed_means = []
        if own := self.listed:
            kept = np.flatnonzero(np.isin(self._owner, sites))
            kept = kept[np.argsort(self._owner[kept], kind="stable")]
            theirs = self._owner, own.variable, own.positions, own.noise, own.probe.points, own.probe.shares
            parts = [np.concatenate([a[kept], b]) for a, b in zip(theirs, parts, strict=True)]
            listed_means = [own.means.get(own.names[channel]) for channel in kept]
        site, variable, positions, noise, corners, shares = parts
        labels = tuple(self.names[s] if s < len(self.names) else f"point {s - len(self.names)}" for s in site)
        index = np.arange(len(site))
        slot = index - np.searchsorted(site, site)
        slots = np.full((slot.max(initial=0) + 1, len(sites)), -1)
        slots[slot, np.searchsorted(sites, site)] = index
        names = tuple(f"{label}.{own}" for label, own in zip(labels, slot, strict=True))
        means = {name: mean for name, mean in zip(names, listed_means, strict=False) if mean}
        return Channels(names, labels, variable, positions, noise, Probe(corners, shares), means=means), slots

    def table(self, ranked: np.ndarray) -> pd.DataFrame:
        """A row for each sensor, or for each of its channels where they differ in noise or region."""
        channels, slots = self.channels(np.sort(ranked))
        noise, measured, rows = channels.noise, channels.measured, []
        regions = np.full(len(channels), "", object)
        regions[channels.is_mean] = [mean.region for mean in channels.means.values()]
        fresh = (
            name
            for count in range(1, len(ranked) + len(self.names) + 1)
            if (name := f"s{count}") not in self.names
        )
        for site, own in zip(ranked, slots.T[np.argsort(np.argsort(ranked))], strict=True):
            name, own = self.names[site] if site < len(self.names) else next(fresh), own[own >= 0]
            alike = len(np.unique(noise[own])) == len(np.unique(regions[own])) == 1
            for group in [own] if alike else own[:, None]:
                variables = [self.layout.variables[v] for v in measured[group]]
                stated = "" if tuple(variables) == self.layout.variables else " ".join(variables)
                first = group[0]
                rows.append([name, *channels.positions[first], regions[first], stated, noise[first]])
        table = pd.DataFrame(rows, columns=["name", *self.layout.axes, "region", "variable", "noise"])
        unused = {column: not table[column].any() for column in ("region", "variable")}
        unused["noise"] = table["noise"].isna().all()
        return table.drop(columns=[column for column, empty in unused.items() if empty])


def _plain(sensors: Sensors, layout: Layout, measured: list[str]) -> pd.DataFrame:
    """A sensor table in the data's own coordinates, with every optional column."""
    table = sensors.table.rename(columns=lambda name: "cost" if name.lower() == "cost" else name)
    table = table.reindex(columns=["name", "variable", "noise", "cost"])
    table[list(layout.axes)] = sensors.positions(layout)
    table["region"] = regions_of(sensors, layout)
    if (lost := table[list(layout.axes)].isna().any(axis=1) & (table["region"] == "")).any():
        raise FullfieldError(
            f"{sensors.source}: {listing(table['name'][lost])} has no position, so placement cannot "
            "tell what it sees. Leave it out here, and add it to the table for `fit`."
        )
    return table.assign(
        variable=[v if isinstance(v, str) and v else " ".join(measured) for v in table["variable"]]
    )
