"""What does not change while the service runs: its OpenAPI schemas, and the page's set-up."""

from typing import Any

import numpy as np

from fullfield.model import Live
from fullfield.sensors import Channels
from fullfield.service.picture import Picture
from fullfield.service.twin import CHARTED

_NUMBER = {"type": ["number", "null"]}
_TIME = {"oneOf": [{"type": "number"}, {"type": "string", "format": "date-time"}]}


def readings_schema(live: Live) -> dict[str, Any]:
    time = _TIME | {"description": "Without it, the row is one step after the last."}
    return {
        "type": "object",
        "description": "One row of readings. A channel that is null or absent counts as missing.",
        "properties": {"time": time} | dict.fromkeys(live.channels.names, _NUMBER),
    }


def answer_schema(live: Live) -> dict[str, Any]:
    properties: dict[str, Any] = {
        "time": _TIME,
        "set_aside": {"type": "array", "items": {"type": "string"}, "description": "Disputed channels"},
        "unfamiliar": {"type": "boolean", "description": "Whether conditions are unlike the training data"},
    }
    properties |= dict.fromkeys(live.columns, _NUMBER)
    for name, attrs in live.gauge.columns.items() if live.gauge else ():
        properties[name] = _NUMBER | {"description": attrs["long_name"]}
    return {"type": "object", "properties": properties, "required": list(properties)}


def page_setup(live: Live, picture: Picture, title: str) -> dict[str, Any]:
    layout = picture.layout
    quantities = [
        {
            "name": quantity.name,
            "expression": quantity.expression,
            "limit": quantity.limit,
            "units": quantity.columns(layout)[quantity.name].get("units", ""),
            "column": 1 + live.quantities.index(quantity.name),  # in a row of the history; its std follows
        }
        for quantity in (live.gauge.quantities if live.gauge else [])
    ]
    time_units = layout.clock.units.partition(" since ")[0] if layout.clock.dated else ""
    return {
        "title": title,
        "variables": [
            {"name": name, "units": layout.attrs[name].get("units", "")} for name in layout.variables
        ],
        "time_units": time_units or layout.clock.attrs.get("units", ""),
        "picture": picture.to_dict(),
        "sensors": _sensors(live.channels, picture),
        "quantities": quantities,
        "numbers": [name for name in live.columns if name not in live.quantities],
        "charted": CHARTED,
    }


def _sensors(channels: Channels, picture: Picture) -> list[dict[str, Any]]:
    """One that averages over a region is drawn at the point of it that is nearest its middle."""
    positions = channels.positions.copy()
    for name, mean in channels.means.items():
        inside = picture.layout.positions(mean.points)
        distances = np.linalg.norm(inside - inside.mean(0), axis=1)
        positions[channels.names.index(name)] = inside[distances.argmin()]
    sensors: dict[str, dict[str, Any]] = {}
    for name, owner, place in zip(channels.names, channels.sensors, picture.place(positions), strict=True):
        if name in channels.parameters:
            continue
        sensor = sensors.setdefault(owner, {"name": owner, "place": None, "region": "", "channels": []})
        sensor["channels"].append(name)
        sensor["place"] = place or sensor["place"]
        if name in channels.means:
            sensor["region"] = channels.means[name].region
    return list(sensors.values())
