"""The line charts of a Model, a Score or a Placement."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from fullfield.api.scoring import Score
from fullfield.field import Layout
from fullfield.methods.svdnet import SvdNet
from fullfield.model import Model
from fullfield.model.validation import SIGMAS
from fullfield.numerics import holdout
from fullfield.placement import Placement
from fullfield.report.panels import Figure, plain, styled, with_units

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]  # Okabe and Ito's
MOST_NAMES, LONGEST_NAME = 40, 16  # that fit under a chart
MOST_LINEAR = 100  # sensors: with more, a linear axis would hide the last few, which matter most
ERROR = "error, % of the fluctuations"


def charts_of(result: Model | Score | Placement) -> dict[str, Callable[[], Figure]]:
    """Those that `result` has the figures for, by name, each still to be drawn."""
    charts: dict[str, Callable[[], Figure]] = {}
    if isinstance(result, Model):
        checked = result.validation
        if checked.cases and checked.cases.steady:
            charts["cases"] = partial(_by_case, result.layout, checked.cases.names, checked.history)
        elif np.isfinite(checked.history).any():
            charts["history"] = partial(_history, result.layout, checked.times, checked.history)
        if checked.cases and checked.cases.known < len(checked.cases.parameters):
            charts["parameters"] = partial(
                _parameters, checked.by_case, checked.cases.parameters[checked.cases.known :]
            )
        if checked.ranking is not None:
            charts["ranking"] = partial(_ranking, checked.ranking, checked.error)
        if checked.coverage.any() and len(checked.times) > 1:
            charts["calibration"] = partial(_calibration, ["all variables"], checked.coverage[None])
        if (checked.spectrum > 0).any():
            charts["spectrum"] = partial(_spectrum, checked.spectrum)
        if isinstance(result.method, SvdNet):
            charts["training"] = partial(_training, result.method)
    elif isinstance(result, Score):
        layout = result.truth.layout
        if np.isfinite(result.history).any():
            charts["history"] = partial(_history, layout, result.truth.times, result.history)
        if result.inside is not None:
            charts["calibration"] = partial(_calibration, layout.variables, result.inside[:, : len(SIGMAS)])
    elif np.isfinite(result.curve["error"]).any():
        charts["curve"] = partial(_curve, result.curve["error"])
    return charts


def _chart(
    across: str, up: str, x: Any, lines: dict[str, np.ndarray], log: bool = True
) -> tuple[Figure, Axes]:
    """A logarithmic scale is used only where the values span more than a decade."""
    canvas = Figure((5, 3), layout="constrained", facecolor="white")
    axes = styled(canvas.add_subplot(), across, up)
    axes.set_prop_cycle(color=COLOURS)
    lines = {name: y for name, y in lines.items() if np.isfinite(y).any()}
    drawn = [axes.plot(x, y, marker="o" if len(x) <= 40 else "", ms=3, lw=1.4)[0] for y in lines.values()]
    values = np.concatenate([*lines.values(), []])
    if log and (values > 0).any() and np.nanmax(values) > 10 * values[values > 0].min():
        axes.set_yscale("log", nonpositive="mask")
        decades = np.ptp(np.log10(values[values > 0]))
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 2.5 else (1,), numticks=8))
        axes.yaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_ylim(0, 1.08 * np.nanmax(values, initial=0) or 1)
    axes.yaxis.set_major_formatter("{x:g}")
    if np.asarray(x).dtype.kind == "i":
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.grid(color="#e6e8eb", linewidth=0.6)
    axes.spines[["top", "right"]].set_visible(False)
    if any(lines):
        canvas.legend(
            drawn, map(plain, lines), loc="outside upper center", ncols=4, frameon=False, fontsize=9
        )
    return canvas, axes


def _history(layout: Layout, times: np.ndarray, errors: np.ndarray) -> Figure:
    clock, lines = layout.clock, dict(zip(layout.variables, errors.T, strict=True))
    labels = clock.coordinate(times).values
    if (np.diff(times) <= 0).any():
        return _chart("snapshot, run after run", ERROR, np.arange(len(times)), lines)[0]
    if labels.dtype.kind != "M":
        return _chart(clock.units if clock.dated else with_units("time", clock.attrs), ERROR, times, lines)[0]
    canvas, axes = _chart("date", ERROR, labels, lines)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    return canvas


def _by_case(layout: Layout, names: tuple[str, ...], errors: np.ndarray) -> Figure:
    lines = dict(zip(layout.variables, errors.T, strict=True))
    canvas, axes = _chart("case", ERROR, np.arange(len(names)), lines)
    for line in axes.lines:
        line.set(linestyle="", marker="o")
    shown = holdout.thinned(np.arange(len(names)), MOST_NAMES)
    axes.set_xticks(shown, [plain(names[index][-LONGEST_NAME:]) for index in shown], rotation=90, fontsize=7)
    return canvas


def _parameters(table: pd.DataFrame, names: tuple[str, ...]) -> Figure:
    canvas, axes = _chart("true value, as a share of its range", "estimate", np.arange(2.0), {}, log=False)
    axes.plot([0, 1], [0, 1], "--", color="#6e7781", lw=1)
    marks = []
    for name in names:
        lowest, span = table[name].min(), np.ptp(table[name]) or 1
        truth, estimate = ((table[column] - lowest) / span for column in (name, f"{name} estimate"))
        marks.append(
            axes.errorbar(truth, estimate, holdout.BAND * table[f"{name} std"] / span, fmt="o", ms=3, lw=0.8)
        )
    axes.autoscale()
    canvas.legend(
        [mark[0] for mark in marks],
        map(plain, names),
        loc="outside upper center",
        ncols=4,
        frameon=False,
        fontsize=9,
    )
    return canvas


def _calibration(names: Iterable[str], inside: np.ndarray) -> Figure:
    from scipy.special import erf

    lines, ideal = dict(zip(names, 100 * inside, strict=True)), 100 * erf(SIGMAS / 2**0.5)
    canvas, axes = _chart("band, in error bars (σ)", "errors inside the band, %", SIGMAS, lines, log=False)
    axes.plot(SIGMAS, ideal, "--", color="#6e7781", lw=1, zorder=1)
    axes.set_ylim(0, 104)
    return canvas


def _spectrum(shares: np.ndarray) -> Figure:
    shown = 100 * shares[shares > 1e-14]
    return _chart("POD mode", "share of the energy, %", np.arange(1, len(shown) + 1), {"": shown})[0]


def _training(net: SvdNet) -> Figure:
    lines = {"training": net.training_loss, "validation": net.validation_loss}
    return _chart("epoch", "loss", np.arange(1, len(net.training_loss) + 1), lines)[0]


def _ranking(ranking: pd.DataFrame, printed: float) -> Figure:
    """The error that `fit` `printed` lies off the curve if the model has a network."""
    error, refitted, total = ranking["error"], ranking["refitted"], ranking.index[0]
    canvas, axes = _chart("number of sensors left", ERROR, error.index.to_numpy(), {"": error.to_numpy()})
    axes.lines[0].set(markerfacecolor="white", markersize=3.5)
    marks = {"fitted and validated": axes.plot(error[refitted], "o", color=COLOURS[0], ms=5.5)[0]}
    if not refitted.all():
        marks["estimated"] = axes.lines[0]
    if printed != error[total]:
        marks["with the network"] = axes.plot(total, printed, "D", color=COLOURS[1], ms=5.5)[0]
    if total > MOST_LINEAR:
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
        axes.set_xlim(-0.3, 1.3 * total)
        axes.xaxis.set_major_formatter("{x:g}")
    canvas.legend(marks.values(), marks, loc="outside upper center", ncols=3, frameon=False, fontsize=9)
    return canvas


def _curve(error: Any) -> Figure:
    return _chart("number of sensors", ERROR, error.index.to_numpy(), {"": error.to_numpy()})[0]
