"""Pictures of fields: panels to scale, on colour scales that they can share."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from matplotlib import figure
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from fullfield.field import Clock
from fullfield.report.extremes import Extreme, Marks, caption_height, extremes_of
from fullfield.report.scales import AUTOMATIC, Scale, Span, digits_between
from fullfield.report.view import View

INK, MASKED, DPI = "#30363d", "#c9cdd2", 170
WIDTH, HEIGHT = 3.5, 3.6  # inches: the most for one picture
LEFT, RIGHT, BELOW, ABOVE = 0.62, 0.95, 0.44, 0.32
BAR, GAP = 0.11, 0.1  # inches: a colour bar's thickness, and its distance from the picture's side
BAR_ROW, EDGE = 0.35, 0.2  # inches: the height of a bar below a picture, and the margin left on its right
LEAST_ACROSS = 2.9  # inches, for a title and a caption
LETTER = 0.56  # the usual width of a letter, over the size of its font
BAND = 0.05  # of a line chart's height, to mark a region
LABEL: dict[str, Any] = {"fontsize": 7.5, "ha": "center", "va": "center"}
LABEL["bbox"] = {"boxstyle": "round,pad=0.12", "facecolor": "white", "alpha": 0.8, "linewidth": 0}


class Figure(figure.Figure):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.marks: list[Marks] = []  # of each panel's extremes

    def encoded(self, format: str, **options: Any) -> bytes:
        self.savefig(buffer := io.BytesIO(), format=format, dpi=DPI, **options)
        return buffer.getvalue()

    def _repr_png_(self) -> bytes:
        """Notebooks show a figure by themselves only once pyplot is in use."""
        return self.encoded("png")


@dataclass(frozen=True)
class Panel:
    title: str
    picture: np.ndarray
    scale: Scale
    sensors: np.ndarray | None = None  # (sensor, axis of the layout)
    names: Sequence[str] = ()  # of those, and then of the regions
    regions: Mapping[str, np.ndarray] = field(default_factory=dict)  # the pixels that a sensor averages over
    extremes: list[Extreme] | None = None  # None if the picture is only a background

    @classmethod
    def of(cls, view: View, title: str, values: np.ndarray, signed: bool = False) -> "Panel":
        picture = view.picture(values)
        return cls(title, picture, Scale.of(picture, signed), extremes=extremes_of(view, values))

    def from_zero(self, colours: str) -> "Panel":
        """For a magnitude."""
        return replace(self, scale=Scale(colours, 0, self.scale.high))


def plain(text: object) -> str:
    """Matplotlib would take what stands between dollar signs for a formula."""
    return str(text).replace("$", r"\$")


def with_units(name: str, attrs: dict[str, Any]) -> str:
    return f"{name} [{attrs['units']}]" if attrs.get("units") else name


def moment(clock: Clock, time: float) -> str:
    if clock.dated:
        return str(clock.coordinate(np.array([time])).to_index()[0]).removesuffix(" 00:00:00")
    return f"t = {time:.7g} {clock.attrs.get('units', '')}".strip()


def compared(
    view: View,
    name: str,
    truth: np.ndarray,
    estimate: np.ndarray,
    sensors: np.ndarray | None,
    regions: Mapping[str, np.ndarray] | None = None,
    limits: Span = AUTOMATIC,
) -> list[Panel]:
    """Truth and reconstruction on one scale, and their difference."""
    label = with_units(name, view.layout.attrs_of(name))
    actual = Panel.of(view, f"Truth: {label}", truth)
    scale = actual.scale.within(limits)
    return [
        replace(actual, scale=scale, sensors=sensors, regions=regions or {}),
        replace(Panel.of(view, f"Reconstruction: {label}", estimate), scale=scale),
        Panel.of(view, f"Error: {label}", estimate - truth, signed=True),
    ]


def draw(
    view: View, rows: Sequence[Sequence[Panel]], title: str = "", zoom: float = 1, narrow: bool = False
) -> Figure:
    """Margins are fixed in inches, so panels line up and the frames of an animation stay still.

    A `narrow` panel has its colour bar below it.
    """
    width = zoom * min(WIDTH, HEIGHT * view.shape)
    height = width / view.shape
    drop = BELOW + BAR_ROW * (narrow and len(view.axes) == 2)  # from the picture to its caption
    foot = drop + caption_height(view)
    across = max(LEFT + width + (EDGE if narrow else RIGHT), LEAST_ACROSS)
    down = foot + height + ABOVE
    size = np.array([across * max(map(len, rows)), down * len(rows) + 0.35 * bool(title)])
    canvas = Figure(tuple(size), facecolor="white")
    canvas.set_layout_engine("none")
    canvas.suptitle(plain(title), y=1 - 0.1 / size[1], fontsize=10.5, color=INK)
    for r, row in enumerate(rows, 1):
        for c, panel in enumerate(row):
            box = np.array([c * across + LEFT, (len(rows) - r) * down + foot, width, height])
            axes = canvas.add_axes(tuple(box / np.tile(size, 2)))
            _draw_panel(axes, view, panel, width, narrow)
            _entitle(axes, view, panel.title, across - LEFT)
            if panel.extremes is not None:
                canvas.marks.append(marks := Marks(axes, view, drop, INK))
                marks.show(panel.extremes)
                _shrink(marks.caption, across - LEFT)
    return canvas


def styled(axes: Axes, across: str, up: str) -> Axes:
    axes.set_xlabel(plain(across), fontsize=9, color=INK, labelpad=2)
    axes.set_ylabel(plain(up), fontsize=9, color=INK, labelpad=2)
    axes.tick_params(which="both", labelsize=8.5, colors=INK, length=2.5)
    for offset in (axes.xaxis.offsetText, axes.yaxis.offsetText):
        offset.set(fontsize=8.5, color=INK)
    axes.spines[:].set(color="#8c959f", linewidth=0.6)
    return axes


def _entitle(axes: Axes, view: View, title: str, room: float) -> None:
    side: Any = "left" if len(view.axes) == 2 else "center"  # a line chart may have a factor on the left
    _shrink(axes.set_title(plain(title), loc=side, y=1, fontsize=10, pad=8), room)


def _shrink(text: Text, room: float) -> None:
    """Until it fits so many inches."""
    letters = max(map(len, text.get_text().split("\n")))
    text.set_fontsize(min(float(text.get_fontsize()), 72 * room / (LETTER * max(letters, 1))))


def _draw_panel(axes: Axes, view: View, panel: Panel, width: float, narrow: bool) -> None:
    layout, scale = view.layout, panel.scale
    labels = [with_units(axis, layout.coords[axis].attrs) for axis in view.axes]
    styled(axes, *[*labels, ""][:2])
    axes.xaxis.set_major_locator(
        MaxNLocator(int(np.clip(1.6 * width, 1, 7)), steps=[1, 2, 5, 10], min_n_ticks=1)
    )
    if len(labels) == 1:
        axes.plot(layout.along_points(layout.coords[view.axes[0]])[view.points], panel.picture)
        margin = 0.08 * (scale.high - scale.low)
        ends = scale.low - margin, scale.high + margin
        axes.update_datalim([(0, end) for end in ends], updatex=False)
        if scale.chosen != AUTOMATIC:
            axes.set_ylim(*np.where(np.isfinite(scale.chosen), scale.chosen, ends))
    else:
        image = axes.imshow(
            panel.picture,
            scale.colours,
            vmin=scale.low,
            vmax=scale.high,
            origin="lower",
            extent=tuple(view.limits.ravel()),
            aspect="auto",
            interpolation="nearest",
        )
        axes.set(facecolor=MASKED, autoscale_on=False)
        _colour_bar(axes, image, scale, (width, width / view.shape), narrow)
    if panel.sensors is not None:
        _mark(axes, view, panel.sensors, panel.names)
    for name, covered in panel.regions.items():
        if covered.any():
            _outline(axes, view, covered, name if name in panel.names else "")


def _colour_bar(axes: Axes, image: AxesImage, scale: Scale, size: tuple[float, float], below: bool) -> None:
    width, height = size
    digits = digits_between(scale.low, scale.high)
    if below:
        box = (0.0, -(BELOW + BAR) / height, 1.0, BAR / height)
        ticks = MaxNLocator(3, steps=[1, 2, 4, 5, 10])  # more would run into each other
    else:
        box = (1 + GAP / width, 0, BAR / width, 1)
        ticks = MaxNLocator(4 if height > 0.7 else 2, steps=[1, 2, 5, 10])
    axes.figure.colorbar(
        image,
        styled(axes.inset_axes(box), "", ""),
        orientation="horizontal" if below else "vertical",
        ticks=ticks,
        format=f"%.{digits}g",
        extend="both",
    )


def _outline(axes: Axes, view: View, covered: np.ndarray, name: str) -> None:
    """A dashed line round the pixels of a region. Along a line, it goes round a band at the foot."""
    style: dict[str, Any] = {"zorder": 3, "clip_on": False}
    if len(view.axes) == 1:
        along = view.layout.along_points(view.layout.coords[view.axes[0]])[view.points]
        frame, spot = axes.get_xaxis_transform(), (np.median(along[covered]), BAND)
        axes.fill_between(along, 0, BAND, covered, transform=frame, fc="none", ec="black", ls="--", **style)
    else:
        edges = zip(view.limits, covered.shape[::-1], strict=True)
        across, up = (np.r_[a, np.linspace(a, b, 2 * n + 1)[1::2], b] for (a, b), n in edges)
        closed = np.pad(covered, 1).astype(np.float32)  # so that the line follows the picture's edge too
        for colour, dashes in (("white", "solid"), ("black", "dashed")):
            line = axes.contour(across, up, closed, [0.5], colors=colour, linestyles=dashes, linewidths=1)
            line.set(**style)
        rows, columns = np.nonzero(closed)
        middle = np.hypot(rows - rows.mean(), columns - columns.mean()).argmin()
        frame, spot = axes.transData, (across[columns[middle]], up[rows[middle]])
    if name:
        axes.annotate(plain(name), spot, xycoords=frame, **LABEL)


def _mark(axes: Axes, view: View, sensors: np.ndarray, names: Sequence[str]) -> None:
    """Sensors away from a slice are projected on it, and drawn hollow."""
    at = dict(zip(view.layout.axes, sensors.T, strict=True))
    if (longitude := view.layout.geographic("longitude")) in view.layout.periods and longitude == view.axes[
        0
    ]:
        at[longitude] = (at[longitude] - view.limits[0, 0]) % 360 + view.limits[0, 0]
    near = np.ones(len(sensors), bool)
    for axis, cut in view.cuts.items():
        near &= abs(at[axis] - cut) <= 0.02 * np.ptp(view.layout.coords[axis].values)
    flat = len(view.axes) == 1
    across, up = at[view.axes[0]], np.zeros(len(sensors)) if flat else at[view.axes[1]]
    frame = axes.get_xaxis_transform() if flat else axes.transData
    size = np.clip(160 / (len(np.unique(across + 1j * up)) + 1) ** 0.5, 2, 22)
    for own, face in ((~near, "none"), (near, "white")):
        style = {"facecolors": face, "edgecolors": "black", "linewidths": 0.7, "zorder": 3, "clip_on": False}
        axes.scatter(across[own], up[own], size, transform=frame, **style)  # type: ignore[arg-type]
    spots = frame.transform(np.c_[across, up]) * 72 / axes.figure.dpi
    taken = [(spot, np.array([2.5, 2.5])) for spot in spots]  # centres and half sizes, in points
    room = axes.bbox.get_points() * 72 / axes.figure.dpi
    for name, x, y, spot in zip(names, across, up, spots, strict=False):
        half = np.array([2.4 * len(name) + 1, 4.5])
        for shift in (half + 3) * [(1, 1), (-1, 1), (1, -1), (-1, -1)]:
            inside = (room[0] < spot + shift).all() and (spot + shift < room[1]).all()
            if inside and not any(
                (abs(spot + shift - centre) < half + other).all() for centre, other in taken
            ):
                taken.append((spot + shift, half))
                axes.annotate(plain(name), (x, y), tuple(shift), frame, "offset points", **LABEL)
                break
