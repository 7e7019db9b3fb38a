"""The command that chooses sensor positions."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import fullfield as ff
from fullfield.cli import shared as o
from fullfield.cli.shared import text

PASSED_ON = "noise target_error allow forbid candidates at_most exactly apart budget installed measure focus"


def place(
    data: Annotated[list[str], Argument(metavar="DATA...", help="Files, folders or globs; each is one run.")],
    n: Annotated[int | None, text("N", "How many new sensors; 0 reviews the installed ones.", "-n")] = None,
    output: Annotated[str | None, text("FILE", "Where to write the sensor table.", "-o", "--output")] = None,
    noise: o.Noise = None,
    target_error: Annotated[
        float | None, text("PERCENT", "Find the fewest sensors that reach this error.")
    ] = None,
    allow: Annotated[list[str] | None, text("REGION", "Place sensors only here; may be repeated.")] = None,
    forbid: Annotated[list[str] | None, text("REGION", "Never place one here; may be repeated.")] = None,
    candidates: Annotated[str | None, text("FILE", "Choose among the sensors in this table.")] = None,
    at_most: Annotated[list[str] | None, text("COUNT:REGION", "At most so many there.")] = None,
    exactly: Annotated[list[str] | None, text("COUNT:REGION", "Exactly so many there.")] = None,
    apart: Annotated[float, text("DISTANCE", "The least distance between sensors.")] = 0,
    cost: Annotated[
        str | None, text("NAME|NUMBER", "Each position's cost: a steady variable, or one price.")
    ] = None,
    budget: Annotated[float | None, text("TOTAL", "The most that the new sensors may cost.")] = None,
    installed: Annotated[str | None, text("FILE", "A table of the sensors that are there already.")] = None,
    measure: Annotated[str | None, text("NAMES", "The variables that a new sensor measures (all).")] = None,
    focus: Annotated[
        list[str] | None,
        text("REGION|NAMES", "Count the error only there, or in these variables or parameters."),
    ] = None,
    cases: o.CaseFile = None,
    known: o.Known = None,
    periodic: o.Periodic = None,
    keep_outliers: o.KeepOutliers = False,
    report: o.Report = None,
    scheduler: o.Scheduler = None,
    seed: o.Seed = 0,
    json: o.Json = False,
    during: o.During = None,
    dims: o.Dims = None,
    names: o.Names = None,
    dt: o.Dt = None,
    spacing: o.Spacing = None,
    vars: o.Vars = None,
    crop: o.Crop = None,
) -> None:
    """Choose where sensors go, and print the error to expect.

    A REGION is a box (x=0:4,y=-1:1), a sphere (x=1,y=0,radius=2), the name of a mask variable or
    an OpenFOAM patch, or a table of positions.

    \b
    fullfield place wake.nc -n 8 --noise 5% -o sensors.csv
    fullfield place wake.nc --target-error 2 --noise 5% --forbid x=:1 --apart 0.5 -o sensors.csv
    fullfield place case -n 8 --allow cylinder --measure p --focus U -o taps.csv
    fullfield place runs/* --cases cases.csv --known fan --focus Q -n 3 --measure T -o sensors.csv
    fullfield place wake.nc -n 0 --installed sensors.csv
    """
    arguments = dict(locals())
    from fullfield.io.cells import number
    from fullfield.io.output import check_output
    from fullfield.io.tables.sensors import write_table

    regions = [*(allow or []), *(forbid or []), *(focus or [])]
    regions += [quota.partition(":")[2] for quota in (at_most or []) + (exactly or [])]
    inputs = o.paths(*data, cases, candidates, installed, *(name for name in regions if Path(name).is_file()))
    if output:
        check_output(output, inputs)
    if report:
        from fullfield.report import check_report

        check_report(report, inputs, output)
    runs = o.all_opened(data, arguments)
    shared = {
        name: arguments[name] for name in ("cases", "known", "periodic", "during", "keep_outliers", "seed")
    }
    placement = ff.place(
        runs,
        n,
        cost=cost if cost is None or number(cost) is None else number(cost),
        scratch=Path(output).absolute().parent if output else None,
        scheduler=scheduler,
        **shared,
        **{name: arguments[name] for name in PASSED_ON.split()},
    )
    if output:
        write_table(placement.table, output, inputs)
    if report:
        ff.write_report(placement, report, inputs, data=runs, noise=noise, **shared)
    o.show(placement, json)
