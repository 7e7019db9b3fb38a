"""Readings in long form: a row for each value, with its variable and its position."""

from functools import cache, partial

import numpy as np
import pandas as pd

from fullfield.basis import Basis
from fullfield.field import Layout
from fullfield.field.understand import find_name
from fullfield.messages import FullfieldError, listing, note
from fullfield.methods.auto.limits import NEGLIGIBLE
from fullfield.model.sites import probe_in
from fullfield.numerics import kernels
from fullfield.sensors import Channels
from fullfield.sensors.codes import report_codes, without_codes
from fullfield.sensors.record import Record, Roaming
from fullfield.sensors.table import positions_in
from fullfield.sensors.units import codes_in

NOISIER = 1.5  # less is not worth losing the checks for faults, which moving sensors lack
SAME_PLACE = 1e-5  # of the domain's size: positions that were printed with six digits still match


def record_from_long(
    table: pd.DataFrame, channels: Channels, spreads: np.ndarray, layout: Layout, basis: Basis
) -> Record:
    """A reading of one of the model's own channels goes into its column. The others are roaming.

    `spreads` are the channels' fluctuation RMS.
    """
    times, row = np.unique(layout.clock.numbers(table.index), return_inverse=True)
    positions, variable, noise = _columns(table, layout)
    channel = _by_position(positions, variable, channels, layout)
    if "name" in table:
        named = _by_name(table["name"], table["variable"], channels)
        moved = (abs(positions - channels.positions[named]) > _tolerance(layout)).any(1)
        channel = np.where((named >= 0) & ~moved, named, channel)
    if channels.parameters:  # a row may name one as its variable, with no position
        named = table["variable"].map(cache(partial(find_name, known=channels.parameters)))
        as_parameter = pd.Index(channels.parameters).get_indexer(named)
        channel = np.where(as_parameter >= 0, np.flatnonzero(channels.is_parameter)[as_parameter], channel)
    # A reading that states much more noise than its channel has, or repeats one, is a sensor of its own.
    usual_noise = np.fmax(channels.noise, NEGLIGIBLE * spreads)[channel]
    noisier = noise > NOISIER * usual_noise
    repeated = pd.DataFrame({"row": row, "channel": channel}).duplicated().to_numpy()
    own = (channel >= 0) & ~noisier & ~repeated
    readings = table["value"].to_numpy(float)
    values = np.full((len(times), len(channels)), np.nan)
    values[row[own], channel[own]] = readings[own]
    if own.all():
        return Record(times, values)

    roaming = _roaming(table[~own], row[~own], layout, basis, alone=not own.any())
    return Record(times, values, tuple(map(roaming.get, range(len(times)))) if roaming else ())


def survey_from_long(
    table: pd.DataFrame, row: np.ndarray, layout: Layout, basis: Basis
) -> dict[int, Roaming]:
    """By the `row` of each reading. One at the place of a sensor is not that sensor's."""
    return _roaming(table, row, layout, basis, alone=True)


def _columns(table: pd.DataFrame, layout: Layout) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The position of each reading, the index of its variable or -1, and its stated noise or NaN."""
    positions = positions_in(table.drop(columns="value"), layout, table.attrs["source"])
    names = {name: find_name(name, layout.variables) for name in table["variable"].unique()}
    indices = {name: -1 if match is None else layout.variables.index(match) for name, match in names.items()}
    noise = table["noise"].to_numpy(float) if "noise" in table else np.full(len(table), np.nan)
    return positions, table["variable"].map(indices).to_numpy(int), noise


def _roaming(
    table: pd.DataFrame, row: np.ndarray, layout: Layout, basis: Basis, alone: bool
) -> dict[int, Roaming]:
    """`alone` says that there are no other readings."""
    source, (positions, variable, noise) = table.attrs["source"], _columns(table, layout)
    if unknown := table["variable"][variable < 0].unique().tolist():
        raise FullfieldError(
            f"{source}: the variable {listing(unknown)} is not one of {listing(layout.variables)}."
        )
    probe = probe_in(layout, basis, positions)
    if probe.blind.all() and alone:
        raise FullfieldError(
            f"{source}: no reading has a position inside the field; check {listing(layout.axes)}."
        )
    if probe.blind.any():
        note(f"{source}: {probe.blind.sum()} readings outside the field or inside its mask are left out.")
    rest = np.flatnonzero(~probe.blind)
    probe, readings = probe.take(rest), table["value"].to_numpy(float)[rest]
    usual = Basis(basis.statistics.packed).probed(variable[rest], probe)
    cleaned = without_codes(readings, usual.mean, usual.spread, codes_in(table))
    report_codes(readings, cleaned, source)
    return {
        int(index): Roaming(
            probe.take(part), positions[rest[part]], variable[rest[part]], cleaned[part], noise[rest[part]]
        )
        for index, part in pd.Series(row[rest]).groupby(row[rest]).indices.items()
    }


def _tolerance(layout: Layout) -> float:
    return SAME_PLACE * max(float(np.ptp(layout.coords[axis].values)) for axis in layout.axes)


def _by_position(
    positions: np.ndarray, variable: np.ndarray, channels: Channels, layout: Layout
) -> np.ndarray:
    """For each reading, the channel of its variable at its position, or -1."""
    channel = np.full(len(variable), -1)
    for v in np.unique(channels.variable[channels.placed]):
        candidates = np.flatnonzero(channels.variable == v)
        rows = np.flatnonzero((variable == v) & np.isfinite(positions).all(1))
        distance, index = kernels.nearest(channels.positions[candidates], positions[rows], 1)
        channel[rows] = np.where(distance[:, 0] <= _tolerance(layout), candidates[index[:, 0]], -1)
    return channel


def _by_name(sensors: pd.Series, variables: pd.Series, channels: Channels) -> np.ndarray:
    """For each reading, the channel that its sensor's name and its variable spell, or -1."""
    known = pd.Index(channels.names)
    full = known.get_indexer(sensors.astype(str) + "." + variables.astype(str))
    return np.where(full >= 0, full, known.get_indexer(sensors.astype(str)))
