"""Commands that take training data."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import fullfield as ff
from fullfield.cli import shared as o
from fullfield.cli.shared import text

METHOD_OPTIONS = (
    "effort",
    "hidden",
    "activation",
    "modes",
    "scale",
    "sigma",
    "loss",
    "batch_size",
    "learning_rate",
    "epochs",
    "patience",
    "tune",
)


def sample(
    data: Annotated[str, Argument(metavar="DATA", help="A file, folder or glob of fields.")],
    output: o.Output,
    sensors: o.SensorFile = None,
    every: o.Every = None,
    noise: o.Noise = None,
    seed: o.Seed = 0,
    during: o.During = None,
    dims: o.Dims = None,
    names: o.Names = None,
    dt: o.Dt = None,
    spacing: o.Spacing = None,
    vars: o.Vars = None,
    crop: o.Crop = None,
) -> None:
    """Write what sensors would read in a database.

    \b
    fullfield sample wake.nc --every 50 --noise 5% -o readings.csv
    fullfield sample wake.mat --dims var,y,x,time --names u,v --sensors sensors.csv -o readings.csv
    """
    from fullfield.io.output import check_output
    from fullfield.io.tables.sensors import write_table

    check_output(output, inputs := o.paths(data, sensors))
    field = o.opened(data, locals())
    table = ff.sample(field, o.chosen_sensors(field, sensors, every), noise=noise, seed=seed, during=during)
    write_table(table, output, inputs)


def fit(
    data: Annotated[list[str], Argument(metavar="DATA...", help="Files, folders or globs; each is one run.")],
    output: o.Output,
    sensors: o.SensorFile = None,
    every: o.Every = None,
    cases: o.CaseFile = None,
    known: o.Known = None,
    readings: Annotated[
        list[str] | None, text("FILE", "What the real sensors recorded meanwhile; repeat it for each run.")
    ] = None,
    noise: o.Noise = None,
    method: Annotated[str, text("auto|svdnet", "auto (the default) needs no settings.")] = "auto",
    effort: Annotated[
        str | None,
        text("quick|normal|thorough", "No network; up to 3 minutes for one (the default); up to 30."),
    ] = None,
    split: Annotated[str | None, text("TRAIN,VALID[,TEST]", "Counts of snapshots, in time order.")] = None,
    periodic: o.Periodic = None,
    keep_outliers: o.KeepOutliers = False,
    keep_clocks: Annotated[
        bool, Option("--keep-clocks", help="Take the times of --readings as true.")
    ] = False,
    report: o.Report = None,
    scheduler: o.Scheduler = None,
    seed: o.Seed = 0,
    json: o.Json = False,
    time_scale: o.TimeScale = 1.0,
    during: o.During = None,
    dims: o.Dims = None,
    names: o.Names = None,
    dt: o.Dt = None,
    spacing: o.Spacing = None,
    vars: o.Vars = None,
    crop: o.Crop = None,
    modes: Annotated[int | None, text("N", "The most modes to keep (auto: 200; svdnet: all).")] = None,
    hidden: Annotated[int | None, text("N", "svdnet: neurons in each branch (10).")] = None,
    activation: Annotated[str | None, text("NAME", "svdnet: of the hidden layers (relu).")] = None,
    scale: Annotated[str | None, text("minmax|none", "svdnet: scaling of each variable (minmax).")] = None,
    sigma: Annotated[
        str | None, text("output|inputs", "svdnet: where the singular values enter (output).")
    ] = None,
    loss: Annotated[str | None, text("mse|rrmse", "svdnet: the loss (mse).")] = None,
    batch_size: Annotated[int | None, text("N", "svdnet: snapshots in a batch (16).")] = None,
    learning_rate: Annotated[float | None, text("RATE", "svdnet: of Adam (0.001).")] = None,
    epochs: Annotated[int | None, text("N", "svdnet: the most epochs (250).")] = None,
    patience: Annotated[
        int | None, text("N", "svdnet: epochs without progress before stopping (50).")
    ] = None,
    tune: Annotated[
        int | None, text("N", "svdnet: try N choices of the settings not given, and keep the best.")
    ] = None,
) -> None:
    """Learn to turn readings into fields, and print the error to expect.

    \b
    fullfield fit wake.nc --sensors sensors.csv -o model.nc
    fullfield fit 'piv/*.vec' --dt 0.1 --sensors taps.csv --readings taps.lvm -o model.nc
    fullfield fit runs/* --cases cases.csv --sensors sensors.csv --known fan -o model.nc
    fullfield fit wake.nc --every 50 --method svdnet --split 68,12 -o model.nc
    """
    arguments = dict(locals())
    from fullfield.io import store

    store.check_model_path(output, inputs := o.paths(*data, sensors, cases, *(readings or [])))
    if report:
        from fullfield.report import check_report

        check_report(report, inputs, output)
    runs = o.all_opened(data, arguments)
    options: dict[str, Any] = dict(
        data=runs,
        sensors=o.chosen_sensors(runs[0], sensors, every) if sensors or every else None,
        cases=cases,
        known=known,
        readings=readings or None,
        noise=noise,
        method=method,
        split=split,
        periodic=periodic,
        keep_outliers=keep_outliers,
        keep_clocks=keep_clocks,
        during=during,
        time_scale=time_scale,
        store=output if store.is_store(output) else None,
        scratch=Path(output).absolute().parent,
        scheduler=scheduler,
        seed=seed,
        **{name: arguments[name] for name in METHOD_OPTIONS if arguments[name] is not None},
    )
    if report and method == "auto":
        options["ranking"] = True
    model = ff.fit(**options)
    if not store.is_store(output):
        model.save(output, inputs)
    if report:
        ff.write_report(model, report, inputs=inputs, **options)
    o.show(model, json)
