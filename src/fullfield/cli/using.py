"""Commands that inspect, compare and repair files."""

from typing import Annotated

from typer import Argument, Option

import fullfield as ff
from fullfield.cli import shared as o
from fullfield.cli.shared import text
from fullfield.messages import note


def info(
    path: Annotated[str, Argument(metavar="PATH", help="A database, a sensor table, readings or a model.")],
    json: o.Json = False,
    dims: o.Dims = None,
    names: o.Names = None,
    dt: o.Dt = None,
    spacing: o.Spacing = None,
    vars: o.Vars = None,
    crop: o.Crop = None,
) -> None:
    """Say what was understood of a database, a table or a model.

    \b
    fullfield info cavity/
    fullfield info wake.mat --dims var,y,x,time --names u,v --dt 0.2
    """
    facts = ff.info(path, **o.data_options(locals()))
    o.show(ff.load(path) if facts["type"] == "model" and not json else facts, json)


def score(
    truth: Annotated[
        str, Argument(metavar="TRUTH", help="The true fields; the data options describe these.")
    ],
    field: Annotated[str, Argument(metavar="FIELD", help="What `reconstruct` wrote.")],
    model: Annotated[
        str | None, text("MODEL", "Measure fluctuations about this model's training mean.")
    ] = None,
    report: o.Report = None,
    scheduler: o.Scheduler = None,
    json: o.Json = False,
    during: o.During = None,
    dims: o.Dims = None,
    names: o.Names = None,
    dt: o.Dt = None,
    spacing: o.Spacing = None,
    vars: o.Vars = None,
    crop: o.Crop = None,
) -> None:
    """Compare a reconstruction with the truth, at the times that both have.

    \b
    fullfield score wake.nc field.nc --model model.nc --during 16:
    """
    inputs = o.paths(truth, field, model)
    if report:
        from fullfield.report import check_report

        check_report(report, inputs)
    result = ff.score(
        o.opened(truth, locals()), ff.open(field, crop=crop), model=model, during=during, scheduler=scheduler
    )
    if report:
        ff.write_report(result, report, inputs=inputs, model=model)
    o.show(result, json)


def repair(
    data: Annotated[str, Argument(metavar="DATA", help="Fields with gaps or spurious vectors.")],
    output: o.Output,
    std: Annotated[bool, Option("--std", help="Add error bars: u_std for u.")] = False,
    outliers: Annotated[bool, Option("--outliers", help="Replace spurious values too.")] = False,
    seed: o.Seed = 0,
    json: o.Json = False,
    dims: o.Dims = None,
    names: o.Names = None,
    dt: o.Dt = None,
    spacing: o.Spacing = None,
    vars: o.Vars = None,
    crop: o.Crop = None,
) -> None:
    """Fill the gaps in a database from the database itself.

    \b
    fullfield repair 'piv/*.vec' --dt 0.1 --std -o filled.nc
    fullfield repair raw.nc --outliers -o clean.nc
    """
    from fullfield.io.fields.formats import check_writable, write_field

    check_writable(output, [data])
    gappy = o.opened(data, locals())
    field = ff.repair(gappy, std=std, outliers=outliers, seed=seed)
    write_field(field, output, [data])
    for name in gappy.data_vars:
        if (negative := int((field[name] < 0).sum())) and not (gappy[name] < 0).any():
            note(f"{negative:,} filled values of {name} are negative, though no given one is.")
    errors = {
        name: v.attrs["fill_error_percent"] for name, v in field.items() if "fill_error_percent" in v.attrs
    }
    share, expected = (
        field.attrs["filled_share"],
        ", ".join(f"{name} {error:.3g}%" for name, error in errors.items()),
    )
    if json:
        o.show({"filled": share, "outliers": field.attrs["outlier_share"], "error_percent": errors}, json)
    else:
        sought = "gaps or spurious values" if outliers else "gaps"
        done = (
            f"Filled {share:.2%} of the values; expected error of the fluctuations: {expected}."
            if share
            else f"No {sought}."
        )
        print(done, "Points that never have a value stay masked.")
