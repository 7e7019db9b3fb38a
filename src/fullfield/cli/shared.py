"""Options that several commands take, and printing."""

import json
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import fullfield as ff
from fullfield.messages import FullfieldError, gathered, listing

if TYPE_CHECKING:
    import xarray as xr


def text(metavar: str, help: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=help, show_default=False)


Output = Annotated[str, text("FILE", "Where to write the result.", "-o", "--output")]
ModelFile = Annotated[str, Argument(metavar="MODEL", help="What `fit` wrote.")]
CaseFile = Annotated[str | None, text("FILE", "A table of each run's parameters.")]
Known = Annotated[str | None, text("NAMES", "The parameters that the readings will usually have.")]
Dims = Annotated[str | None, text("AXES", "The axes of a bare array, in order, such as var,y,x,time.")]
Names = Annotated[str | None, text("NAMES", "The variables of a bare array, such as u,v.")]
Dt = Annotated[float | None, text("STEP", "The time step, for data with no times.")]
Spacing = Annotated[str | None, text("STEPS", "The grid step, or x=..,y=.., for data with no coordinates.")]
Vars = Annotated[str | None, text("NAMES", "Use only these variables; U stands for Ux,Uy,Uz.")]
Crop = Annotated[str | None, text("REGION", "Use only this region, such as x=0:4,y=-1:1.")]
During = Annotated[
    str | None, text("START:STOP|last", "Use only the snapshots between these times, or each run's last.")
]
SensorFile = Annotated[
    str | None, text("FILE", "A sensor table, an OpenFOAM probes folder or a coarse database.")
]
Every = Annotated[str | None, text("K", "Sensors on every K-th grid point, or x=20,y=20,z=1.")]
Noise = Annotated[str | None, text("LEVEL", "Sensor noise: 5% of the fluctuations, or u=0.02,p=5.")]
TimeScale = Annotated[float, text("FACTOR", "Multiply the readings' times, such as 0.001 for ms.")]
Periodic = Annotated[str | None, text("AXIS", "An axis that wraps.")]
Scheduler = Annotated[str | None, text("ADDRESS", "Run the passes over the data on this Dask scheduler.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="For every random choice.")]
Quantity = Annotated[
    list[str] | None,
    text(
        "NAME=EXPRESSION", "In place of the field: max, min, mean or integral, as in 'out=mean(T, outlet)'."
    ),
]
Limit = Annotated[
    list[str] | None, text("NAME=VALUE", "Add the chance that this quantity is over the value.")
]
KeepOutliers = Annotated[bool, Option("--keep-outliers", help="Take spurious values in the data as true.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Report = Annotated[str | None, text("FILE.html", "Also write a self-contained report.")]


def opened(path: str, arguments: dict[str, Any]) -> "xr.Dataset":
    """Open a database with those of a command's `arguments` that describe it."""
    return ff.open(path, **data_options(arguments))


def all_opened(paths: list[str], arguments: dict[str, Any]) -> "list[xr.Dataset]":
    """Several runs; what they have in common is said once."""
    with gathered():
        return [opened(path, arguments) for path in paths]


def data_options(arguments: dict[str, Any]) -> dict[str, Any]:
    return {key: arguments.get(key) for key in ("dims", "names", "dt", "spacing", "vars", "crop")}


def chosen_sensors(data: Any, sensors: str | None, every: str | None) -> "ff.Sensors":
    if (sensors is None) == (every is None):
        raise FullfieldError("Give either --sensors FILE or --every K.")
    return ff.Sensors.read(sensors) if sensors else ff.Sensors.every(data, str(every))


def named(options: list[str] | None, flag: str) -> dict[str, str]:
    """The values of a repeated NAME=VALUE option."""
    values: dict[str, str] = {}
    example = {"--quantity": "peak=max(T)", "--limit": "peak=330"}[flag]
    for option in options or []:
        name, _, value = (part.strip() for part in option.partition("="))
        if not value or "(" in name:
            raise FullfieldError(f"{flag} {option}: write {flag} '{example}'.")
        if name in values:
            raise FullfieldError(f"{flag} {name} is given twice. Give each its own name.")
        values[name] = value
    return values


def paths(*values: str | None) -> list[str]:
    return [value for value in values if value]


def show(result: Any, as_json: bool) -> None:
    """Print a dictionary, or an object with `to_dict`."""
    plain = result if isinstance(result, dict) else result.to_dict()
    if as_json:
        # Through a second parse, because JSON has no NaN.
        print(json.dumps(json.loads(json.dumps(plain, default=str), parse_constant=lambda _: None), indent=2))
    else:
        print(
            "\n".join(f"{key:10} {_words(value, key)}" for key, value in plain.items())
            if plain is result
            else result
        )


def _words(value: Any, key: str) -> str:
    if isinstance(value, dict) and any(isinstance(item, dict) for item in value.values()):
        return f"\n{'':11}".join(f"{name}: {_words(item, name)}" for name, item in value.items())
    if isinstance(value, dict):
        return ", ".join(f"{name} {_words(item, name)}" for name, item in value.items() if item == item)
    if isinstance(value, list):
        return f"{len(value)}: {listing(value, 12)}"
    if isinstance(value, float):
        return f"{value:.2%}" if key in ("masked", "missing") else f"{value:.6g}"
    return f"{value:,}" if type(value) is int else str(value)
