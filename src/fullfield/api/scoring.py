"""Comparing a reconstruction with the truth."""

from dataclasses import dataclass
from html import escape
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fullfield.api.data import Source, during_times, open
from fullfield.field import Field
from fullfield.field.clock import nearest, usual_step
from fullfield.field.passes import cluster, run
from fullfield.field.runs import numbered
from fullfield.field.understand import layout_of, on_layout, source_of
from fullfield.messages import FullfieldError, listing, note
from fullfield.metrics import error_sums, error_table, ratio
from fullfield.model import Model, load
from fullfield.model.readings import Times
from fullfield.model.validation import HEADINGS, SIGMAS, as_text

BAND = 1.96
COLUMNS = HEADINGS | {"coverage": "in 95% band %"}


@dataclass(frozen=True, repr=False)
class Score:
    sums: np.ndarray  # (time, variable, 4), as from `error_sums`
    inside: np.ndarray | None  # (variable, SIGMAS then BAND): the share of errors within so many error bars
    own_mean: bool  # whether fluctuations are about the truth's own mean, for want of a model
    truth: Field  # on the times that both have
    estimate: Field

    @property
    def table(self) -> pd.DataFrame:
        """MSE, RRMSE (%) and error relative to the fluctuations (%), by variable and in total."""
        table = error_table(self.sums.sum(0), self.truth.layout.variables)
        if self.inside is not None and table["relative"].notna().any():
            table["coverage"] = (
                100 * np.r_[self.inside[:, -1], self.inside[table["relative"].notna()[:-1], -1].mean()]
            )
        return table

    @property
    def error(self) -> float:
        """Relative to the fluctuations, in per cent."""
        return float(self.table["relative"]["total"])

    @property
    def history(self) -> np.ndarray:
        """(time, variable): the error in per cent of the fluctuation RMS."""
        return ratio(self.sums[..., 1], self.sums[..., 3].mean(0))

    @property
    def reference(self) -> str:
        return (
            "the truth's own mean (give --model for the training mean)"
            if self.own_mean
            else "the training mean"
        )

    @property
    def verdict(self) -> str:
        count = f"{len(self.sums)} snapshot{'s' * (len(self.sums) > 1)}"
        if np.isnan(self.error):
            return f"The RRMSE is {self.table['rrmse']['total']:.3g}% over {count}."
        return f"The error is {self.error:.3g}% of the fluctuations over {count}; the mean field scores 100%."

    def to_dict(self) -> dict[str, Any]:
        return {
            "errors": self.table.to_dict("index"),
            "snapshots": len(self.sums),
            "fluctuations_about": self.reference,
        }

    def _repr_html_(self) -> str:
        table = self.table.rename(columns=COLUMNS).rename_axis(None)
        errors = table.to_html(float_format="{:.3g}".format, na_rep="-")
        about = f"Fluctuations are about {self.reference}."
        return f"<p><b>{escape(self.verdict)}</b></p>{errors}<p>{escape(about)}</p>"

    def __repr__(self) -> str:
        table = as_text(self.table.rename(columns=COLUMNS))
        return f"{table}\n\n{len(self.sums)} snapshots; relative to the fluctuations about {self.reference}."


def score(
    truth: Source,
    field: Source,
    *,
    model: Model | str | PathLike[str] | None = None,
    during: Times | None = None,
    scheduler: str | None = None,
) -> Score:
    """The errors of `field` at the times that it shares with `truth`, weighted by cell size."""
    model = load(model) if isinstance(model, str | PathLike) else model
    actual, found = numbered(open(truth)), numbered(open(field))
    actual.encoding, found.encoding = (
        {"source": "the truth"} | actual.encoding,
        {"source": "the field"} | found.encoding,
    )
    if "sample" in found.dims and "sample" not in actual.dims:
        raise FullfieldError(f"{source_of(found)} holds samples. Score the estimate, made without --samples.")
    names = [str(n) for n in (model.layout.variables if model else actual) if n in actual and n in found]
    if not names:
        raise FullfieldError(
            f"{source_of(actual)} has {listing(actual)} and {source_of(found)} has {listing(found)}; "
            "they share no variable. --names renames those of a bare array."
        )
    actual = open(actual, vars=names)
    actual = on_layout(actual, model.layout if model else layout_of(found), source_of(found), subset=True)
    with cluster(scheduler):
        result = compare(during_times(Field.of(actual), during), found, model)
    if model and model.step > 0 and np.isin(result.truth.times, model.validation.times).any():
        note(
            "Some of these times were training times. If this is the training run, the errors are "
            "in-sample; --during picks others."
        )
    return result


def compare(reference: Field, found: xr.Dataset, model: Model | None) -> Score:
    names = list(reference.layout.variables)
    bars = [f"{name}_std" for name in names] if all(f"{name}_std" in found for name in names) else []
    estimate = Field.of(on_layout(found, reference.layout, reference.source), names + bars)
    reference, estimate = on_shared_times(reference, estimate)
    if model:
        index = [model.layout.variables.index(name) for name in names]
        mean = model.basis.statistics.mean[index]
    else:
        totals = sum(run(_totals, reference.periods(), "Averaging", reference))
        mean = totals[0] / np.where(totals[1] > 0, totals[1], np.nan)  # type: ignore[index]
    sums, counts, holes = zip(
        *run(_errors, estimate.periods(), "Scoring", reference, estimate, mean), strict=True
    )
    if sum(holes):
        note(f"{estimate.source} lacks {sum(holes):,} values that the truth has; they are not scored.")
    inside = np.cumsum(np.sum(counts, 0), 1)
    levels = np.searchsorted(_EDGES, [*SIGMAS, BAND])
    shares = inside[:, levels] / inside[:, -1:].clip(1) if bars else None
    return Score(np.concatenate(sums), shares, model is None, reference, estimate)


_EDGES = np.union1d(SIGMAS, [BAND])


def on_shared_times(truth: Field, estimate: Field) -> tuple[Field, Field]:
    if len(truth) == len(estimate) == 1:
        return truth, estimate
    if (np.diff(truth.times) <= 0).any():
        raise FullfieldError(f"{truth.source} has runs that overlap in time; score one run at a time.")
    times = estimate.times
    if estimate.layout.clock.dated:
        times = truth.layout.clock.numbers(estimate.layout.clock.coordinate(times).values)
    closest = nearest(times, truth.times)
    slack = 0.1 * np.nan_to_num(np.fmin(usual_step(times), usual_step(truth.times)))
    slack = (
        max(slack, 0.5 * usual_step(times)) if usual_step(times) < 0.1 * usual_step(truth.times) else slack
    )
    shared = np.flatnonzero(abs(times[closest] - truth.times) <= slack)
    if not len(shared):
        raise FullfieldError(
            f"{truth.source} runs from {truth.times[0]:g} to {truth.times[-1]:g} and {estimate.source} from "
            f"{times[0]:g} to {times[-1]:g}; they share no time. Check --dt."
        )
    return truth.select(shared), estimate.select(closest[shared])


def _totals(rows: slice, field: Field) -> np.ndarray:
    columns = field.select(rows).read()
    return np.array(
        [[np.nansum(v, 0, dtype=float) for v in columns], [np.isfinite(v).sum(0) for v in columns]]
    )


def _errors(
    rows: slice, truth: Field, estimate: Field, mean: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    actual, found, weights = truth.select(rows).read(), estimate.select(rows).read(), truth.layout.weights
    sums = np.stack([error_sums(a, f, m, weights) for a, f, m in zip(actual, found, mean, strict=False)], 1)
    counts = np.zeros((len(actual), len(_EDGES) + 1))
    for v, std in enumerate(found[len(actual) :]):
        error = abs(found[v] - actual[v])
        within = [np.count_nonzero(error <= std * std.dtype.type(edge)) for edge in _EDGES]
        counts[v] = np.diff([0, *within, np.count_nonzero(error == error)])
    holes = sum(np.count_nonzero(np.isnan(f) > np.isnan(a)) for a, f in zip(actual, found, strict=False))
    return sums, counts, int(holes)
