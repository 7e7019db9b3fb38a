"""Commands that improve a model of a family of runs."""

import sys
from typing import Annotated

from typer import Argument

import fullfield as ff
from fullfield.cli import shared as o
from fullfield.cli.shared import text


def suggest(
    model: o.ModelFile,
    n: Annotated[int, text("N", "How many runs.", "-n")] = 1,
    output: Annotated[
        str | None, text("FILE", "Where to write the table; else it is printed.", "-o", "--output")
    ] = None,
) -> None:
    """Name the parameters of the runs to simulate next, the most telling first.

    \b
    fullfield suggest model.nc -n 5 -o next.csv
    """
    from fullfield.io.tables.sensors import print_table, write_table

    table = ff.load(model).suggest(n)
    if output:
        write_table(table, output, [model])
    print_table(table, sys.stdout)


def calibrate(
    model: o.ModelFile,
    readings: Annotated[str, Argument(metavar="READINGS", help="What the model's own sensors read.")],
    survey: Annotated[
        str, Argument(metavar="SURVEY", help="Further values at some of those times, in long form.")
    ],
    output: o.Output,
    time_scale: o.TimeScale = 1.0,
) -> None:
    """Learn how the plant differs from its simulations, and each sensor's offset.

    \b
    fullfield calibrate model.nc readings.csv survey.csv -o calibrated.nc
    """
    from fullfield.io import store

    store.check_model_path(output, inputs := [model, readings, survey])
    better = ff.load(model).calibrate(readings, survey, time_scale=time_scale)
    better.save(output, inputs)
    print(better.validation.calibrated)
