"""Both methods on the wake that ships with the package."""

import tempfile
from dataclasses import replace
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

import pandas as pd
import xarray as xr
from matplotlib.patches import Circle

from fullfield.api.data import open, sample, write
from fullfield.api.fitting import fit
from fullfield.field.understand import layout_of
from fullfield.io.tables.sensors import write_table
from fullfield.messages import FullfieldError, listing, log
from fullfield.model.validation import as_text
from fullfield.report.page import write_report
from fullfield.report.panels import DPI, INK, MASKED, Figure, Panel, compared, draw, moment
from fullfield.report.view import View
from fullfield.sensors import Sensors

NAMES = (
    "demo.png",
    "report.html",
    "wake.nc",
    "train.nc",
    "sensors.csv",
    "readings.csv",
    "model.nc",
    "field.nc",
)
RECEIPT = ".fullfield-demo"  # the checksums of what a demo wrote, so that a later one replaces nothing else
STRIDE, SEEN, VALIDATION = 10, 80, 12


def demo(folder: Path) -> str:
    """Leave the files in `folder`, and return what to tell the user."""
    folder.mkdir(parents=True, exist_ok=True)
    receipt = folder / RECEIPT
    ours = receipt.read_text().split() if receipt.exists() else []
    if others := [
        name for name in NAMES if (folder / name).exists() and _checksum(folder / name) not in ours
    ]:
        raise FullfieldError(
            f"The demo would overwrite {listing(others)} in {folder}, which it did not write or "
            "which changed since. Choose another folder with -o."
        )
    with tempfile.TemporaryDirectory(prefix=f"{RECEIPT}-", dir=folder) as name:
        summary = _run(draft := Path(name))
        receipt.write_text("\n".join(dict.fromkeys([*ours, *(_checksum(draft / name) for name in NAMES)])))
        for name in NAMES:
            (draft / name).replace(folder / name)
    return (
        f"{summary}\n\nOpen {folder / NAMES[0]} and {folder / NAMES[1]}.\nBeside them: {listing(NAMES[2:])}."
    )


def _checksum(path: Path) -> str:
    return sha256(path.read_bytes()).hexdigest() if path.is_file() and path.stat().st_size < 1e8 else ""


def _run(folder: Path) -> str:
    (folder / "wake.nc").write_bytes(files("fullfield").joinpath("data/wake.nc").read_bytes())
    with open(folder / "wake.nc") as shipped:
        wake = shipped.load()
    unseen, sensors = wake.isel(time=slice(SEEN, None)), Sensors.every(wake, STRIDE)
    log.info(
        f"Fitting auto and svdnet to {SEEN} snapshots of a cylinder wake, with {len(sensors)} sensors..."
    )
    models = {
        "auto": fit(wake, sensors, split=(SEEN, 0), ranking=True),
        "svdnet": fit(wake, sensors, method="svdnet", split=(SEEN - VALIDATION, VALIDATION)),
    }
    readings = sample(unseen, sensors)
    fields = {name: model.reconstruct(readings, std=True) for name, model in models.items()}
    write(wake.isel(time=slice(SEEN)), folder / "train.nc")
    write(fields["auto"], folder / "field.nc")
    write_table(readings, folder / "readings.csv")
    sensors.write(folder / "sensors.csv")
    models["auto"].save(folder / "model.nc")
    report = folder / "report.html"
    write_report(
        models["auto"], report, inputs=[folder / "wake.nc"], data=wake, sensors=sensors, split=(SEEN, 0)
    )

    errors = pd.DataFrame(
        {name: model.validation.table("test")["relative"] for name, model in models.items()}
    )
    _picture(unseen, sensors, readings, fields, errors.loc["v"]).savefig(folder / "demo.png", dpi=DPI)
    return f"Error on the {len(readings)} unseen snapshots, in % of the fluctuations:\n\n{as_text(errors)}"


def _picture(
    truth: xr.Dataset,
    sensors: Sensors,
    readings: pd.DataFrame,
    fields: dict[str, xr.Dataset],
    errors: pd.Series,
) -> Figure:
    layout, row = layout_of(truth), len(readings) // 2
    view = View.of(layout)
    (actual, auto, auto_error), (_, net, net_error) = (
        compared(view, "v", truth["v"].values[row].ravel(), field["v"].values[row].ravel(), None)
        for field in fields.values()
    )
    rows = [[actual, Panel(f"Given: {len(sensors)} sensors", 0 * actual.picture, actual.scale)]]
    for name, found, error in (("auto", auto, auto_error), ("svdnet", net, net_error)):
        title = f"Error of {name} ({errors[name]:.2g}% of the fluctuations)"
        rows.append(
            [replace(found, title=f"Rebuilt by {name}"), replace(error, title=title, scale=net_error.scale)]
        )
    when = moment(layout.clock, readings.index[row])
    figure = draw(view, rows, f"Cross-stream velocity behind a cylinder at {when}, unseen in training")
    for axes in figure.axes:
        axes.add_patch(Circle((0, 0), 0.5, facecolor=MASKED, edgecolor=INK, linewidth=0.6))
    given, values = figure.axes[1], readings.filter(like=".v").iloc[row]
    colours = given.images[0].to_rgba(values.to_numpy())
    x, y = sensors.positions(layout).T
    given.scatter(x, y, s=45, c=colours, edgecolors=INK, linewidths=0.6, clip_on=False)
    return figure
