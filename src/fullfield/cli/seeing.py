"""Commands that draw."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import fullfield as ff
from fullfield.cli import shared as o
from fullfield.cli.shared import text
from fullfield.messages import FullfieldError


def demo(
    output: Annotated[
        str, text("DIR", "Where to leave the files (fullfield-demo).", "-o", "--output")
    ] = "fullfield-demo",
) -> None:
    """Rebuild a cylinder wake from 36 sensors by both methods, and draw the result.

    \b
    fullfield demo
    fullfield demo -o .
    """
    from fullfield.report.demo import demo

    print(demo(Path(output).expanduser()))


def plot(
    source: Annotated[
        str, Argument(metavar="FIELD|MODEL", help="Any database, a reconstruction or a model.")
    ],
    output: Annotated[str, text("FILE", ".png, .svg or .pdf; .gif for an animation.", "-o", "--output")],
    truth: Annotated[
        str | None, text("DATA", "Draw it and the error too; the data options then describe it.")
    ] = None,
    sensors: Annotated[str | None, text("FILE", "Mark the sensors of a table or a model.")] = None,
    time: Annotated[str | None, text("TIME", "Draw the closest snapshot (the last).")] = None,
    times: Annotated[str | None, text("START:STOP:STEP", "Animate only these times.")] = None,
    fps: Annotated[float, text("RATE", "Frames a second (10).")] = 10,
    plane: Annotated[str | None, text("AXIS=VALUE", "Where to slice a 3-D field (the middle of z).")] = None,
    limits: Annotated[
        str | None, text("LOW:HIGH", "Colour limits: 0:1, or by variable, as in T=290:330,u=-1:1.")
    ] = None,
    chart: Annotated[
        str | None, text("NAME", "Of a model: history, ranking, calibration, spectrum, training or sensors.")
    ] = None,
    dims: o.Dims = None,
    names: o.Names = None,
    dt: o.Dt = None,
    spacing: o.Spacing = None,
    vars: o.Vars = None,
    crop: o.Crop = None,
) -> None:
    """Draw or animate a field, or draw a chart of a model.

    \b
    fullfield plot field.nc --truth wake.nc --sensors model.nc --time 20 -o field.png
    fullfield plot field.nc --vars v --times 16:22 --limits -1:1 -o field.gif
    fullfield plot model.nc --chart calibration -o calibration.svg
    """
    arguments = dict(locals())
    from fullfield.io.store import is_model

    moving = Path(output).suffix.lower() == ".gif"
    if (time or chart) if moving else times:
        raise FullfieldError("--times is for a .gif; --time and --chart are for a .png, .svg or .pdf.")
    options: dict[str, Any] = {
        "vars": vars,
        "sensors": sensors,
        "plane": plane,
        "limits": limits,
        "inputs": o.paths(source, truth),
    }
    drawn: Any = source
    if not is_model(Path(source)):
        drawn = ff.open(source, crop=crop) if truth else o.opened(source, arguments)
        options["truth"] = o.opened(truth, arguments) if truth else None
    if moving:
        ff.animate(drawn, output, times=times, fps=fps, **options)
    else:
        ff.plot(drawn, output, time=time, chart=chart, **options)
