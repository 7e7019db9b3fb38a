"""One self-contained HTML page about a Model, a Score or a Placement."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader
from markupsafe import Markup

import fullfield
from fullfield.api.data import Data
from fullfield.api.fitting import fit
from fullfield.api.scoring import Score
from fullfield.io.output import whole
from fullfield.messages import FullfieldError, listing, note, quiet
from fullfield.methods.auto import Auto
from fullfield.model import Model, Validation, load
from fullfield.model.validation import NO_NETWORK, NO_SKILL
from fullfield.placement import Placement
from fullfield.report.charts import charts_of
from fullfield.report.heldout import held_out
from fullfield.report.outlines import outlines, sensor_regions
from fullfield.report.panels import Figure, Panel, compared, draw, moment, with_units
from fullfield.report.plotting import File, check_picture, placed_sensors, sensor_map, sensor_positions
from fullfield.report.view import View
from fullfield.sensors.table import SensorSource

_TEMPLATES = Environment(loader=PackageLoader("fullfield.report", ""), autoescape=True)
html: Any = _TEMPLATES.get_template("page.html").module
MOST_VARIABLES, MOST_CASES = 6, 100
OPEN_VARIABLES = 4  # a velocity and a pressure; more are folded away, to keep the page short
TALL, WIDE = (
    0.5,
    2.0,
)  # of width to height: a tall picture has room for its bar beside it; four wide ones blur
TALL_ZOOM, USUAL_ZOOM, WIDE_ZOOM = (
    0.75,
    0.6,
    0.88,
)  # so that four, four and three panels fill the page's width
SAME_FIT = 0.01  # relative: another machine's rounding moves a fit's error by less
ROWS = {
    "model": "This model",
    "test": "This model, on test snapshots",
    "causal": "This model, with no later reading",
    "interpolation": "Interpolation",
    "mean field": "Mean field",
}
CAPTIONS = {
    "history": ("Error in time", "The error of each snapshot that the verdict rests on."),
    "cases": ("Error by case", "Of each run, when it was held out."),
    "parameters": (
        "Parameters",
        "Each estimate against its truth, with its 95% band, as shares of the range.",
    ),
    "calibration": ("Error bars", "Above the dashed Gaussian curve they are cautious."),
    "spectrum": ("POD spectrum", "The faster it falls, the fewer sensors the flow needs."),
    "training": ("Training", "The weights of the epoch with the lowest validation loss are kept."),
    "curve": (
        "Error against the number of sensors",
        "Cross-validated, with the layout chosen inside each fold.",
    ),
}
SCORES = {"relative": "Error", "rrmse": "RRMSE", "mse": "MSE", "coverage": "% inside the 95% band"}
MEASURE = (
    "Errors are in per cent of the fluctuations about {}. RRMSE is in per cent of the whole field, "
    "and MSE in its units squared."
)


def check_report(path: File, inputs: Iterable[File] = (), output: File | None = None) -> None:
    """Refuse now what `write_report` would refuse after long work; `output` is the command's other file."""
    check_picture(path, inputs, (".html", ".htm"))
    if output and Path(output).resolve() in (Path(path).resolve(), *Path(path).resolve().parents):
        raise FullfieldError(f"The report {path} would overwrite {output}. Choose another name.")


def write_report(
    result: Model | Score | Placement,
    path: File,
    inputs: Iterable[File] = (),
    *,
    data: Data | None = None,
    sensors: SensorSource | None = None,
    model: Model | File | None = None,
    **options: Any,
) -> None:
    """Write a page about what `fit`, `score` or `place` returned, never over one of `inputs`.

    A Model holds no snapshots: for pictures of held-out ones, give the `data`, `sensors` and other
    `options` that `fit` got; for a Placement, the `data`. For a Score, `model` adds its sensors.
    """
    check_report(path, inputs := list(inputs))
    options.pop("ranking", None)  # or the fit for the pictures would rank its sensors too
    if isinstance(result, Model):
        if (data is None) != (sensors is None) and not result.sensors.is_parameter.all():
            raise FullfieldError("Give write_report both the data and the sensors that fit got, or neither.")
        title, body = "Reconstruction model", _of_model(result, data, sensors, options)
    elif isinstance(result, Score):
        fitted = load(model) if isinstance(model, File) else model
        title, body = "Reconstruction score", _of_score(result, fitted)
    elif isinstance(result, Placement):
        title, body = "Sensor placement", _of_placement(result, data, options)
    else:
        raise FullfieldError(
            f"A report needs what fit, score or place returned, not a {type(result).__name__}."
        )
    sources = listing(dict.fromkeys(Path(source).name for source in inputs))
    text = html.page(title, sources, list(body), fullfield.__version__)
    with whole(path, inputs, len(text)) as draft:
        draft.write_text(text, "utf-8", "replace")


def _of_model(model: Model, data: Data | None, sensors: Any, options: dict[str, Any]) -> Iterator[str]:
    checked, view = model.validation, View.of(model.layout)
    names = [
        name for name in ROWS if name in checked.estimators or (name == "test" and checked.test is not None)
    ]
    table = pd.DataFrame({ROWS[name]: checked.table(name)["relative"] for name in names})
    yield _verdict(checked.verdict, checked.error)
    yield _table(
        table.join(checked.table()[["rrmse", "mse"]].rename(columns=str.upper).add_prefix("Model's ")).T
    )
    yield html.text(MEASURE.format("the training mean"), "aside")
    if checked.clocks:
        yield html.text(checked.clocks.summary)
    yield from _cases(checked)
    yield from _held_out(model, view, data, sensors, options)
    yield from _sensors(model, view)
    yield from _ranking(model, data, sensors, options)
    yield from _charts(model)
    experts = listing(f"{name} {weight:.0%}" for name, weight in checked.experts.items())
    about = f"{repr(model).splitlines()[0]}. Fitted in {checked.seconds:.1f} s"
    yield html.heading("The model")
    yield html.text(about + (f"; experts: {experts}." if experts else "."))


def _ranking(model: Model, data: Data | None, sensors: Any, options: dict[str, Any]) -> Iterator[str]:
    if not isinstance(model.method, Auto) or model.sensors.is_parameter.all():
        return
    yield html.heading("Which sensors matter")
    try:
        model = _with_ranking(model, data, sensors, options)
    except FullfieldError as error:
        yield html.text(f"The sensors are not ranked. {error}")
        return
    checked, ranking = model.validation, model.validation.ranking
    assert ranking is not None
    start = f"It starts at the {checked.error:.3g}% above."
    if NO_NETWORK in checked.estimators:
        start = (
            f"It leaves out the network, with which all the sensors give {checked.error:.3g}%, and is "
            "cross-validated on more snapshots than the figures above."
        )
    yield html.text(
        f"The held-out error as whole sensors are removed, the least missed first. {start} "
        "At some counts the model was fitted and validated again; between those, the error is estimated. "
        "Of two sensors that tell the same, one goes early, and the other may then matter much."
    )
    table = pd.DataFrame(
        {
            "Sensors left": ranking.index,
            "Error %": ranking["error"].to_numpy(),
            "Found by": np.where(ranking["refitted"], "a fit", "estimate"),
        },
        ["(none removed)", *ranking["removed"].iloc[1:]],
    )
    yield html.grid([_image(charts_of(model)["ranking"](), "Error as sensors are removed"), _table(table)])


def _with_ranking(model: Model, data: Data | None, sensors: Any, options: dict[str, Any]) -> Model:
    if model.validation.ranking is not None:
        return model
    if data is None:
        raise FullfieldError("Give fit ranking=True, or write_report the data and the sensors.")
    own = {key: value for key, value in options.items() if key != "store"}
    own.update(vars=model.layout.variables, effort="quick", ranking=True)
    with quiet():
        again = fit(data, sensors, **own)
    checked, ranking = model.validation, again.validation.ranking
    same_error = NO_NETWORK in checked.estimators or np.isclose(
        again.validation.error, checked.error, SAME_FIT
    )
    if ranking is None or again.channels != model.channels or not same_error:
        raise FullfieldError("The model was not fitted to this data, or with other options.")
    if NO_NETWORK not in checked.estimators:
        ranking.loc[ranking.index[0], "error"] = checked.error
    return replace(model, validation=replace(checked, ranking=ranking))


def _cases(checked: Validation) -> Iterator[str]:
    if checked.calibrated:
        yield html.text(f"{checked.calibrated} The errors on this page are those on the simulations.")
    if checked.cases:
        table = checked.by_case.sort_values("error %", ascending=False)
        yield html.heading("Each case")
        yield html.text(
            "The worst first. Each was estimated from the other runs, with settings chosen on them all."
        )
        yield _table(table[:MOST_CASES].round({"error %": 2}), 4)


def _of_score(score: Score, model: Model | None) -> Iterator[str]:
    times, view = score.truth.times, View.of(score.truth.layout)
    count = f"{len(times)} snapshot{'s' * (len(times) > 1)}"
    yield _verdict(score.verdict, score.error)
    yield _table(score.table.filter(list(SCORES)).rename(columns=SCORES).T)
    yield html.text(MEASURE.format(score.reference), "aside")
    how = "No model was given, so it is not known whether these snapshots were held out of the fit."
    if model:
        fitted = model.validation
        first = fitted.times.min() - fitted.snapshots.min() * np.nan_to_num(model.step)
        seen = np.count_nonzero((times >= first) & (times <= fitted.times.max()))
        how = "These snapshots lie outside the model's training period."
        if seen:
            how = f"In-sample if from the same run: {seen} of the {count} lie in the training period."
            yield html.text(how)
    order = np.argsort(_errors(score).mean(axis=1).fillna(0).to_numpy())
    rows = {int(order[(len(order) - 1) // 2]): "A typical snapshot"} | {int(order[-1]): "The worst snapshot"}
    yield from _snapshots(score, view, rows, how, model)
    yield from _sensors(model, View.of(model.layout)) if model else ()
    yield from _charts(score)


def _of_placement(placement: Placement, data: Data | None, options: dict[str, Any]) -> Iterator[str]:
    view = View.of(placement.layout)
    yield _verdict(placement.verdict, placement.error)
    yield from _sensors(placement, view)
    yield from _charts(placement)
    yield html.heading("Each sensor")
    yield html.text(
        "In rank order. Contribution is the fall in the error when the sensor joins those before it, and "
        "loss the rise if it alone fails; both are in per cent of the fluctuations."
    )
    table = placement.table.drop_duplicates("name").set_index("name").filter(placement.layout.axes)
    yield _table(table.join(placement.merit.map("{:.3g}".format)), 5)
    if data is not None:
        yield from _held_out(placement, view, data, placement, options)


def _held_out(
    result: Model | Placement, view: View, data: Data | None, sensors: Any, options: dict[str, Any]
) -> Iterator[str]:
    try:
        if data is None:
            raise FullfieldError("A model holds none; give write_report the data and the sensors.")
        score, model, how = held_out(result, data, sensors, options)
    except FullfieldError as error:
        note(message := f"The report has no pictures of held-out snapshots. {error}")
        yield html.text(message)
    else:
        headings = ["Snapshot", "The last snapshot"][: len(score.sums)]
        if np.isnan(model.step):
            headings = [f"Case {score.truth.run_names[run]}" for run in score.truth.runs]
        yield from _snapshots(score, view, dict(enumerate(headings)), how, model)


def _snapshots(
    score: Score, view: View, rows: dict[int, str], how: str, model: Model | None
) -> Iterator[str]:
    names, layout = score.truth.layout.variables, score.estimate.layout
    varying = np.flatnonzero(np.isfinite(score.table["relative"][:-1]))
    shown = (varying if len(varying) else np.arange(len(names)))[:MOST_VARIABLES]
    left_out = [name for v, name in enumerate(names) if v not in shown]
    has_holes = any(np.isnan(values).any() for values in score.truth.select(np.array(sorted(rows))).read())
    yield html.heading("Truth, reconstruction and error")
    yield html.text(
        f"{how} Truth and reconstruction share their colour limits; the error has its own. "
        "Triangles point at the lowest and the highest value, which may lie beyond the limits."
        + " Grey has no true value: it is masked, missing or spurious, and counts in no error." * has_holes
        + " White ones lie off the slice." * bool(view.cuts)
        + " Dots mark the sensors of each variable." * (model is not None)
        + f" Not drawn: {listing(left_out)}." * bool(left_out)
    )
    for row, heading in rows.items():
        first = row == next(iter(rows))
        truth, found = (field.select(slice(row, row + 1)).read() for field in (score.truth, score.estimate))
        errors = _errors(score).iloc[row]
        error = errors.mean()
        facts = [
            moment(layout.clock, score.truth.times[row]) * bool(model is None or model.step > 0),
            f"error {error:.3g}%" * bool(error >= 0),
            view.remarks,
        ]
        groups = {}
        for v in shown if first else shown[[np.nan_to_num(errors.to_numpy()[shown]).argmax()]]:
            sensors = sensor_positions(model, view.layout, names[v]) if model else None
            regions = outlines(model, view, names[v]) if model else {}
            panels = compared(view, names[v], truth[v][0], found[v][0], sensors, regions)
            if len(found) > len(names):
                label = f"Error bar (σ): {with_units(names[v], layout.attrs[names[v]])}"
                panels.append(Panel.of(view, label, found[len(names) + v][0]).from_zero("magma_r"))
            groups[names[v]] = panels
        pieces = [_side_by_side(view, [*groups.values()][:OPEN_VARIABLES])]
        if more := [*groups][OPEN_VARIABLES:]:
            folded = _side_by_side(view, [groups[name] for name in more])
            pieces.append(html.details(f"More variables: {listing(more)}", [folded], False))
        yield html.details(f"{heading}: {', '.join(filter(None, facts))}", pieces, first)


def _side_by_side(view: View, groups: list[list[Panel]]) -> str:
    """A row for each variable: truth, reconstruction, error and any error bar."""
    zoom = TALL_ZOOM if view.shape < TALL else USUAL_ZOOM
    if view.shape > WIDE:  # the error bars follow, in rows of their own
        zoom = WIDE_ZOOM
        groups = [group[:3] for group in groups] + [group[3:] for group in groups]
    images = [
        _image(draw(view, [[panel]], zoom=zoom, narrow=view.shape >= TALL), panel.title)
        for group in groups
        for panel in group
    ]
    return html.panels(images, len(groups[0]))


def _errors(score: Score) -> pd.DataFrame:
    """Of each snapshot and variable, as in the chart; NaN for a variable that does not vary."""
    return pd.DataFrame(score.history + 0 * score.table["relative"].to_numpy()[:-1])


def _sensors(result: Model | Placement, view: View) -> Iterator[str]:
    if isinstance(result, Model) and result.sensors.is_parameter.all():
        return
    yield html.heading("Sensors")
    if isinstance(result, Model):
        outside = (result.sensors.measured < 0) & ~result.sensors.is_parameter
        if names := np.array(result.channels)[outside].tolist():
            yield html.text(f"With no position in the field: {listing(names, 40)}.")
    sensors, regions = placed_sensors(result), sensor_regions(result, result.layout)
    if regions:
        described = listing((f"{name} ({region})" for name, region in regions.items()), 40)
        yield html.text(f"Means over a region, which a dashed line marks: {described}.")
    if not (sensors or regions):
        return
    if view.remarks:
        yield html.text(f"Drawn: {view.remarks}." + " Hollow sensors lie off it." * bool(view.cuts), "aside")
    spots = np.reshape([*sensors.values()], (-1, len(view.layout.axes)))
    spots = spots[:, [view.layout.axes.index(axis) for axis in view.axes]]
    low, high = spots.min(0, initial=np.inf), spots.max(0, initial=-np.inf)
    if len(view.axes) == 2 and 0 < (size := ((high - low) * (1, 2)).max()) < 0.3 * np.ptp(view.limits[0]):
        close = ((low + high) / 2)[:, None] + size * np.array([[-0.7, 0.7], [-0.4, 0.4]])
        close = close.clip(view.limits[:, :1], view.limits[:, 1:])
        views = {"The sensors on the geometry": view, "A close-up": View.of(view.layout, limits=close)}
        yield html.grid(_image(sensor_map(result, own, sensors, 1), title) for title, own in views.items())
    else:
        yield _image(
            sensor_map(result, view, sensors, 1.4 if view.shape > 1 else 1), "The sensors on the geometry"
        )


def _charts(result: Model | Score | Placement) -> Iterator[str]:
    figures = []
    for name, chart in charts_of(result).items():
        if name == "ranking":  # it stands beside its table
            continue
        title, caption = CAPTIONS[name]
        if name == "calibration" and isinstance(result, Model):
            caption += " Their size was set on these same errors; a score checks it afresh."
        figures.append(html.figure(title, _image(chart(), title), caption))
    if figures:
        yield html.heading("Evidence")
        yield html.grid(figures)


def _verdict(text: str, error: float) -> str:
    return html.text(text, "verdict poor" if error > NO_SKILL else "verdict")


def _table(table: pd.DataFrame, digits: int = 3) -> str:
    named = table.dropna(how="all").rename_axis(index=None, columns=None)
    with pd.option_context("display.max_colwidth", None):
        cells = named.to_html(float_format=f"{{:.{digits}g}}".format, na_rep="–", border=0)
    return html.table(Markup(cells))  # pandas has escaped them


def _image(figure: Figure, description: str) -> str:
    data = b64encode(figure.encoded("webp", pil_kwargs={"quality": 88, "method": 1})).decode()
    return html.image(description, round(108 * figure.get_figwidth()), data)
