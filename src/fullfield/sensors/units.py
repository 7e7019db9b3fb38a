"""Readings and noise levels whose headings state a unit, in the units of the field."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from fullfield.field import Layout
from fullfield.field.understand import find_name
from fullfield.field.units import Conversion, conversion, is_known, is_stated
from fullfield.io.cells import split_unit
from fullfield.io.tables.matching import find_columns
from fullfield.io.tables.readings import is_long
from fullfield.messages import gathered, remark
from fullfield.sensors.channels import Channels
from fullfield.sensors.codes import codes_after


def in_field_units(table: pd.DataFrame, channels: Channels, layout: Layout) -> pd.DataFrame:
    """A table of readings, wide or long, with its values converted. Its headings stay as they are."""
    source = table.attrs["source"]
    if is_long(table):
        return _long_in_field_units(table, layout, source)
    factors, offsets = column_conversions(table.columns, channels, layout, source)
    if (factors == 1).all() and not offsets.any():
        return table
    converted = table * factors + offsets
    converted.attrs = table.attrs | {"conversions": set(map(Conversion, factors, offsets))}
    return converted


def codes_in(table: pd.DataFrame) -> np.ndarray:
    """What a logger's codes look like in a table from `in_field_units`."""
    return codes_after(table.attrs.get("conversions", ()))


def column_conversions(
    columns: Iterable[object], channels: Channels, layout: Layout, source: str
) -> tuple[np.ndarray, np.ndarray]:
    """A factor and an offset for each column. A sensor that is no part of the field has no unit."""
    headings = [str(column).strip() for column in columns]
    factors, offsets = np.ones(len(headings)), np.zeros(len(headings))
    if not any(split_unit(heading)[1] for heading in headings):
        return factors, offsets
    found = find_columns(headings, channels.names, channels.aliases, source)
    measured = channels.measured
    with gathered():
        for channel in np.flatnonzero((found >= 0) & ((measured >= 0) | channels.is_parameter)):
            at = found[channel]
            if headings[at].casefold() in (
                channels.names[channel].casefold(),
                channels.sensors[channel].casefold(),
            ):
                continue  # the brackets belong to the sensor's name
            unit = split_unit(headings[at])[1]
            if unit and headings[at].endswith(")") and not is_known(unit):  # round brackets also hold remarks
                remark(source, f"({unit}) is no known unit, so it converts nothing")
                continue
            name = layout.variables[measured[channel]] if measured[channel] >= 0 else channels.names[channel]
            convert = _conversion(unit, channels.parameters.get(name) or _unit_of(name, layout), name, source)
            factors[at], offsets[at] = convert.factor, convert.offset
    return factors, offsets


def _long_in_field_units(table: pd.DataFrame, layout: Layout, source: str) -> pd.DataFrame:
    units, table = table.attrs.get("units", {}), table.copy()
    conversions = set()
    for column in {"value", "noise"} & set(units) & set(table.columns):
        for word in table["variable"].unique():
            if variable := find_name(word, layout.variables):
                convert = _conversion(units[column], _unit_of(variable, layout), variable, source)
                convert = convert if column == "value" else Conversion(convert.factor)
                rows = (table["variable"] == word).to_numpy()
                table.loc[rows, column] = convert(table[column].to_numpy()[rows])
                conversions.add(convert)
    table.attrs["conversions"] = conversions
    return table


def _unit_of(variable: str, layout: Layout) -> str | None:
    return layout.attrs.get(variable, {}).get("units")


def _conversion(given: str, wanted: str | None, variable: str, source: str) -> Conversion:
    if not is_stated(given) or given == wanted:
        return Conversion()
    if not is_stated(wanted):
        remark(source, f"the data gives no unit for {variable}, so readings in {given} are used as they are")
        return Conversion()
    convert = conversion(given, wanted, f"{source}: a reading of {variable}")
    if convert:
        remark(source, f"converted readings of {variable} from {given} to {wanted}")
    return convert
