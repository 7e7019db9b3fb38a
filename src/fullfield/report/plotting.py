"""Single figures and animations."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from fullfield.api.data import Names, Source, as_field, open
from fullfield.api.scoring import Score, on_shared_times
from fullfield.field import Field, Layout
from fullfield.field.understand import find_variables, on_layout, source_of, words
from fullfield.io import store
from fullfield.io.output import check_output, whole
from fullfield.messages import FullfieldError, listing, note, track
from fullfield.model import Model, load
from fullfield.model.readings import Times, chosen_rows, instant
from fullfield.placement import Placement
from fullfield.report.charts import charts_of
from fullfield.report.outlines import outlines
from fullfield.report.panels import DPI, Figure, Panel, compared, draw, moment, plain, with_units
from fullfield.report.scales import ERRORS, Limits, Scale, Span, read_limits
from fullfield.report.view import View
from fullfield.sensors import Sensors

File = str | PathLike
MOST_FRAMES, MOST_ROWS, MOST_NAMES = 200, 8, 40


def plot(
    source: Any,
    path: File | None = None,
    *,
    vars: Names = None,
    time: Any = None,
    truth: Source | None = None,
    sensors: Any = None,
    plane: str | None = None,
    limits: Limits | None = None,
    chart: str | None = None,
    inputs: Iterable[File] = (),
) -> Figure:
    """A Matplotlib figure of a field, or a `chart` of a Model, Score or Placement; saved if `path` is given.

    A field is drawn at the snapshot closest to `time` (by default the last), beside `truth` if given, with
    the `sensors` of a table or a model. `plane`, such as "z=0.5", slices a 3-D field. `limits` sets the
    colour limits: (0, 1) or "0:1" for every variable, {"T": (290, 330)} or "T=290:330" by name.
    """
    inputs = [*inputs, *(given for given in (source, truth, sensors) if isinstance(given, File))]
    if path is not None:
        check_picture(path, inputs, (".png", ".svg", ".pdf"))
    source = _loaded(source)
    if isinstance(source, Model | Score | Placement):
        if limits is not None:
            raise FullfieldError("--limits is for a field; leave it out to draw a chart.")
        charts = charts_of(source)
        if not isinstance(source, Score):
            spots = placed_sensors(source)
            charts["sensors"] = lambda: sensor_map(source, View.of(source.layout, plane), spots, 1.6, vars)
        if chart == "ranking" and isinstance(source, Model) and chart not in charts:
            raise FullfieldError(
                "This model's sensors are not ranked. Fit it by the default method with --report, "
                "or with ranking=True in Python."
            )
        if (chart := chart or next(iter(charts), "")) not in charts:
            raise FullfieldError(f"There is no chart {chart!r} of this; choose from {listing(charts)}.")
        figure = charts[chart]()
    elif chart:
        raise FullfieldError("--chart needs a model; leave it out to draw a field.")
    else:
        scene = _Scene.of(source, truth, vars, sensors, plane, limits)
        row = scene.row_at(time)
        figure = draw(scene.view, scene.panels(row), scene.title(row))
    if path is not None:
        with whole(path, inputs) as draft:
            figure.savefig(draft, dpi=DPI)
    return figure


def animate(
    source: Source,
    path: File,
    *,
    vars: Names = None,
    times: Times | None = None,
    truth: Source | None = None,
    sensors: Any = None,
    plane: str | None = None,
    limits: Limits | None = None,
    fps: float = 10,
    inputs: Iterable[File] = (),
) -> None:
    """Write a GIF of a field at `times` ("START:STOP:STEP"), on fixed colour scales; see `plot`."""
    inputs = [*inputs, *(given for given in (source, truth, sensors) if isinstance(given, File))]
    check_picture(path, inputs, (".gif",))
    if isinstance(_loaded(source), Model | Score | Sensors) or not 0.1 <= fps <= 50:
        raise FullfieldError(
            "An animation needs a field, such as `reconstruct` writes, and --fps from 0.1 to 50."
        )
    scene = _Scene.of(source, truth, vars, sensors, plane, limits)
    rows = chosen_rows(scene.field.times, times, scene.field.layout.clock)
    if len(rows) > MOST_FRAMES:
        note(f"Animating the first {MOST_FRAMES} of {len(rows):,} snapshots; --times chooses others.")
        rows = rows[:MOST_FRAMES]
    some = [scene.panels(row) for row in np.unique(rows[np.linspace(0, len(rows) - 1, 6).astype(int)])]
    panels = [[_spanning(alike) for alike in zip(*row, strict=True)] for row in zip(*some, strict=True)]
    figure = draw(scene.view, panels, scene.title(rows[0]) or " ")
    figure.set_dpi(100)
    canvas = FigureCanvasAgg(figure)

    def frames() -> Iterator[Image.Image]:
        for row in track(rows, "Drawing", len(rows)):
            figure.texts[0].set_text(plain(scene.title(row)))
            now = [panel for group in scene.panels(row) for panel in group]
            for axes, marks, panel in zip(figure.axes, figure.marks, now, strict=True):
                (axes.images[0].set_data if axes.images else axes.lines[0].set_ydata)(panel.picture)
                axes.set_autoscale_on(False)
                marks.show(panel.extremes or [])
            canvas.draw()
            yield Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")

    with whole(path, inputs) as draft:
        next(rest := frames()).save(draft, save_all=True, append_images=rest, duration=1000 / fps, loop=0)


def check_picture(path: File, inputs: Iterable[File], suffixes: tuple[str, ...]) -> None:
    if Path(path).suffix.lower() not in suffixes:
        raise FullfieldError(f"Cannot write {path}: end its name in {' or '.join(suffixes)}.")
    check_output(path, inputs)


def sensor_positions(source: Model | Sensors, layout: Layout, variable: str) -> np.ndarray:
    """Where the sensors are; of a model's, those that measure `variable`."""
    if isinstance(source, Sensors):
        return source.positions(layout)
    if set(layout.axes) != set(source.layout.axes):
        raise FullfieldError(f"The model has the axes {listing(source.layout.axes)}, unlike the field.")
    own = np.array([*source.layout.variables, ""])[source.sensors.variable] == variable
    return source.sensors.positions[own][:, [source.layout.axes.index(axis) for axis in layout.axes]]


def placed_sensors(result: Model | Placement) -> dict[str, np.ndarray]:
    if isinstance(result, Model):
        spots = zip(result.sensors.sensors, result.sensors.positions, strict=True)
    else:
        spots = zip(result.table["name"], result.positions(result.layout), strict=True)
    return {name: spot for name, spot in spots if np.isfinite(spot).all()}


def sensor_map(
    result: Model | Placement, view: View, sensors: dict[str, np.ndarray], zoom: float, vars: Names = None
) -> Figure:
    """Sensors over the fluctuations that they have to catch, or over the field if it is steady."""
    layout, variables, kind = result.layout, result.layout.variables, "Fluctuation RMS"
    if isinstance(result, Model):
        statistics = result.basis.statistics
        mean, spread = statistics.mean, statistics.spread
        kind, spread = (kind, spread + 0 * mean) if np.nansum(spread) else ("Magnitude", abs(mean))
    else:
        spread = result.spread
    asked = [variables.index(v) for word in words(vars) for v in find_variables(word, variables)]
    v = [*asked, *np.flatnonzero(np.nansum(spread, 1)), 0][0]
    title = f"{kind}: {with_units(variables[v], layout.attrs[variables[v]])}"
    panel = Panel.of(view, title, spread[v]).from_zero("Blues")
    spots = np.reshape([*sensors.values()], (-1, len(layout.axes)))
    regions = outlines(result, view)
    names = [*sensors, *regions] if len(sensors) + len(regions) <= MOST_NAMES else []
    return draw(view, [[replace(panel, sensors=spots, names=names, regions=regions)]], zoom=zoom)


def _loaded(source: Any) -> Any:
    return load(source) if isinstance(source, File) and store.is_model(Path(source)) else source


def _first_sample(data: xr.Dataset) -> xr.Dataset:
    if "sample" not in data.dims:
        return data
    note(f"{source_of(data)} holds samples; drawing the first of {data.sizes['sample']:,}.")
    return data.isel(sample=0, drop=True)


def _spanning(panels: tuple[Panel, ...]) -> Panel:
    first = panels[0].scale
    ends = np.array([(panel.scale.low, panel.scale.high) for panel in panels])
    scale = Scale.of(np.tile([ends.min(), ends.max()], 2), first.colours == ERRORS)
    return replace(panels[0], scale=scale.within(first.chosen))


@dataclass(frozen=True)
class _Scene:
    view: View
    field: Field
    truth: Field | None
    sensors: Model | Sensors | None
    limits: dict[str, Span]
    samples: int  # that the source holds; the field is the first

    @classmethod
    def of(
        cls,
        source: Source,
        truth: Source | None,
        vars: Names,
        sensors: Any,
        plane: str | None,
        limits: Limits | None,
    ) -> "_Scene":
        data, actual = open(source, vars=vars), None
        samples = data.sizes.get("sample", 0)
        data = _first_sample(data)
        names = [
            str(name) for name in data if vars or str(name).removesuffix("_std") not in set(data) - {name}
        ]
        if truth is not None:
            known = _first_sample(open(truth))
            names = [name for name in names if name in known] or names
            actual = Field.of(known, names[:MOST_ROWS])
            data = on_layout(data, actual.layout, actual.source)
        if len(names) > MOST_ROWS:
            note(f"Drawing the first {MOST_ROWS} of {len(names)} variables; --vars chooses others.")
        field = as_field(data, names[:MOST_ROWS])
        if actual is not None:
            field = replace(field, layout=replace(actual.layout, clock=field.layout.clock))
            actual, field = on_shared_times(actual, field)
        if sensors is not None and not isinstance(sensors := _loaded(sensors), Model):
            sensors = Sensors.read(sensors)
        spans = read_limits(limits, field.layout.variables)
        return cls(View.of(field.layout, plane), field, actual, sensors, spans, samples)

    @cached_property
    def _regions(self) -> dict[str, dict[str, np.ndarray]]:
        """By variable."""
        variables = self.field.layout.variables
        return {name: outlines(self.sensors, self.view, name) if self.sensors else {} for name in variables}

    def row_at(self, time: Any) -> int:
        times, clock = self.field.times, self.field.layout.clock
        try:
            wanted = instant(time, clock, times[-1])
        except FullfieldError:
            wanted = np.nan
        row = len(times) - 1 - int(abs(times[::-1] - wanted).argmin())
        if not abs(times[row] - wanted) <= abs(np.diff(times)).max(initial=0):
            span = " to ".join(moment(clock, end) for end in (times.min(), times.max()))
            raise FullfieldError(f"--time {time}: {self.field.source} runs from {span}.")
        return row

    def title(self, row: int) -> str:
        when = moment(self.field.layout.clock, self.field.times[row]) if self.field.times.any() else ""
        sample = f"first of {self.samples:,} samples" if self.samples > 1 else ""
        return ", ".join(filter(None, [when, sample, self.view.remarks]))

    def panels(self, row: int) -> list[list[Panel]]:
        """Wide domains are stacked, and tall ones set side by side."""
        layout, view, rows = self.field.layout, self.view, []
        found = self.field.select(slice(row, row + 1)).read()
        actual = self.truth.select(slice(row, row + 1)).read() if self.truth else None
        for v, name in enumerate(layout.variables):
            sensors = sensor_positions(self.sensors, layout, name) if self.sensors else None
            regions, limits = self._regions[name], self.limits[name]
            if actual:
                rows.append(compared(view, name, actual[v][0], found[v][0], sensors, regions, limits))
            else:
                panel = Panel.of(view, with_units(name, layout.attrs[name]), found[v][0])
                scale = panel.scale.within(limits)
                rows.append([replace(panel, scale=scale, sensors=sensors, regions=regions)])
        return rows if (view.shape < 1.5) == bool(actual) else [*map(list, zip(*rows, strict=True))]
