"""The command that turns readings into fields."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import fullfield as ff
from fullfield.cli import shared as o
from fullfield.cli.shared import text
from fullfield.messages import FullfieldError

TABLES = (".csv", ".tsv", ".xlsx")
FIELDS_ONLY = (".pvd", ".npy")


def reconstruct(
    model: o.ModelFile,
    readings: Annotated[
        str,
        Argument(metavar="READINGS", help="A table, a coarse database, or - for rows from standard input."),
    ],
    output: Annotated[
        str | None,
        text(
            "FIELD",
            "The extension picks the format. With --at or --quantity: a table, or else CSV is printed.",
            "-o",
            "--output",
        ),
    ] = None,
    std: Annotated[bool, Option("--std", help="Add error bars: u_std for u.")] = False,
    causal: Annotated[bool, Option("--causal", help="Use no reading later than each time.")] = False,
    ahead: Annotated[int, text("N", "Append N steps after the last reading.")] = 0,
    times: Annotated[
        str | None, text("START:STOP:STEP", "Write only these times, still using every reading.")
    ] = None,
    at: Annotated[
        str | None, text("POINTS", "Write only the positions in this table (virtual sensors).")
    ] = None,
    samples: Annotated[
        int | None, text("N", "Draw N fields with the flow's own statistics, in place of the estimate.")
    ] = None,
    quantity: o.Quantity = None,
    limit: o.Limit = None,
    seed: o.Seed = 0,
    trust: Annotated[list[str] | None, text("NAME|all", "Never set these channels aside.")] = None,
    time_scale: o.TimeScale = 1.0,
    scheduler: o.Scheduler = None,
    dims: o.Dims = None,
    names: o.Names = None,
    dt: o.Dt = None,
    spacing: o.Spacing = None,
) -> None:
    """Turn readings into complete fields.

    \b
    fullfield reconstruct model.nc readings.csv --std -o field.nc
    fullfield reconstruct model.nc postProcessing/probes --times 50:60:0.5 -o field.pvd
    fullfield reconstruct model.nc readings.csv --samples 20 -o samples.nc
    fullfield reconstruct model.nc readings.csv --quantity 'peak=max(T, x=0:2)' --limit peak=330
    logger | fullfield reconstruct model.nc - --causal --at points.csv
    """
    from fullfield.field.passes import cluster
    from fullfield.io.fields.formats import check_writable, write_field
    from fullfield.io.output import check_output
    from fullfield.io.scratch import scratch
    from fullfield.io.stopping import until_stopped
    from fullfield.io.tables.sensors import print_table, write_table
    from fullfield.model import feed
    from fullfield.model.spool import Spool
    from fullfield.model.table import as_table
    from fullfield.sensors.coarse import coarse_database

    inputs, trusted = o.paths(model, readings, at), ",".join(trust or [])
    asked: dict[str, Any] = {"std": std, "at": at, "seed": seed, "trust": trusted}
    asked |= {"quantities": o.named(quantity, "--quantity"), "limits": o.named(limit, "--limit")}
    tabular = bool(at or quantity) and (output is None or Path(output).suffix.lower() in TABLES)
    if not tabular:
        if output is None:
            raise FullfieldError("Give -o FIELD; or, to print a table, --at POINTS or --quantity.")
        if quantity and Path(output).suffix.lower() in FIELDS_ONLY:
            raise FullfieldError(f"{output} can hold only fields. Write quantities as .csv, .xlsx or .nc.")
        check_writable(output, inputs)
    elif output is not None:
        check_output(output, inputs)
    fitted = ff.load(model)

    def deliver(field: Any, later: Iterable[Any] = ()) -> None:
        more = (as_table(stretch, fitted.layout.clock) for stretch in later)
        if output is None:
            print_table(as_table(field, fitted.layout.clock), sys.stdout, more=more)
        elif tabular:
            write_table(as_table(field, fitted.layout.clock), output, inputs, more)
        else:
            write_field(field, output, inputs)

    if readings != "-":
        database = coarse_database(readings, dims=dims, names=names, dt=dt, spacing=spacing)
        source = readings if database is None else database
        asked |= {"causal": causal, "ahead": ahead, "times": times, "time_scale": time_scale}
        if tabular and samples is None:
            fields = fitted.reconstruct_in_stretches(source, **asked)
        else:
            fields = iter([fitted.reconstruct(source, samples=samples, **asked)])
        first = next(fields)
        with cluster(scheduler):
            return deliver(first, fields)
    if not causal or ahead or times or samples is not None:
        raise FullfieldError(
            "Rows from standard input need --causal, and take no --ahead, --times or --samples."
        )
    live = fitted.stream(**asked)
    rows = feed.feed(live, sys.stdin, time_scale)
    if output is None:
        return feed.print_points(live, rows, sys.stdout)
    with scratch(Path(output).expanduser().resolve().parent) as folder:
        spool = Spool(live, fitted.basis, folder)
        until_stopped(lambda: spool.fill(rows), lambda: deliver(spool.dataset()) if spool.labels else None)
    if not spool.labels:
        raise FullfieldError("Stopped before any row of readings, so nothing was written.")
