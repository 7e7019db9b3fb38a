"""Summing up held-out estimates at a sample of points, beside the baselines."""

from dataclasses import replace

import numpy as np

from fullfield.basis import Survey, centred
from fullfield.field import Field
from fullfield.methods.auto import Auto
from fullfield.methods.auto.fitting import HeldOut
from fullfield.methods.auto.posterior import Mode
from fullfield.methods.interpolation import interpolate
from fullfield.methods.svdnet import SvdNet
from fullfield.metrics import error_sums, ratio
from fullfield.model.cases import CaseResults
from fullfield.model.validation import NO_NETWORK, SIGMAS, Validation
from fullfield.reduced.cases import Cases
from fullfield.sensors import Channels
from fullfield.sensors.record import Record


def assess_auto(
    field: Field, places: np.ndarray, method: Auto, held_out: HeldOut, cases: Cases | None
) -> Validation:
    """`places` says where each snapshot of the training data stands in the `field`."""
    data = held_out.folds[0].data
    rows, channels, plain = held_out.rows, data.channels, held_out.without_network
    mean, anomalies = np.empty_like(held_out.estimates[Mode.TWO_SIDED]), np.empty((len(rows), len(channels)))
    for fold in held_out.folds:
        own = np.searchsorted(rows, fold.scored)
        mean[own], anomalies[own] = fold.region.patch.mean, fold.readings[fold.scored]
    between = _interpolated(anomalies, channels.variable, channels.positions, data.positions, len(data.units))
    estimates = {
        "model": held_out.estimates[Mode.TWO_SIDED],
        "causal": held_out.estimates[Mode.CAUSAL],
        **({} if plain is None else {NO_NETWORK: plain}),
        "mean field": mean,
        "interpolation": mean + (between * data.units[:, None]).astype(mean.dtype),
    }
    steady = bool(np.isnan(data.step))
    if steady:
        del estimates["causal"]
    if cases and not channels.places:
        del estimates["interpolation"]
    truth, weights = data.truth[rows], method.stacks[Mode.TWO_SIDED].shares
    kind = "cross-validated" if plain is None else f"on {len(rows)} held-out snapshots"
    allowance = method.family.between_levels(data.whole.region) if method.family else np.zeros(1)
    if allowance.any():
        kind += ", with an allowance for what lies between the few levels of a sweep"
    checked = _summary(
        kind, field, places[rows], truth, estimates, held_out.std, data.whole.shares, weights, allowance
    )
    if not (cases or steady):
        return checked
    true = cases.values[data.runs[rows]] if cases else np.zeros((len(rows), 0))
    results = CaseResults(
        steady=steady,
        names=tuple(np.array(field.run_names)[field.runs[places[rows]]].tolist()),
        units=tuple(str(field.layout.attrs[name].get("units", "")) for name in field.layout.variables),
        parameters=tuple(cases.units) if cases else (),
        known=cases.known if cases else 0,
        values=np.concatenate([true[:, None], held_out.parameters], 1),
    )
    return replace(checked, cases=results)


def assess_network(
    field: Field,
    survey: Survey,
    points: np.ndarray,
    channels: Channels,
    readings: np.ndarray,
    net: SvdNet,
    n_train: int,
) -> Validation:
    rows = np.arange(n_train, len(field)) if len(field) > 1 else np.zeros(1, int)
    values, estimate = survey.at(points), net.infer(Record(field.times[rows], readings[rows]))
    mean = np.broadcast_to(values[:n_train].mean(0, dtype=float), values[rows].shape)
    anomalies = readings[rows] - centred(readings[:n_train], float)[1]
    between = _interpolated(
        anomalies, channels.variable, channels.positions, field.layout.positions(points), values.shape[1]
    )
    own = np.arange(len(rows))
    estimates = {"model": estimate.mean(own, points), "mean field": mean, "interpolation": mean + between}
    kind = "on the validation snapshots, which also stopped the training" if len(field) > 1 else "in-sample"
    if net.tuned:
        kind += f" and chose the settings {net.tuned}"
    truth = (survey.unfilled or survey).at(points)[rows]
    return _summary(kind, field, rows, truth, estimates, estimate.std(own, points), np.zeros(0), {})


def _interpolated(
    anomalies: np.ndarray, variable: np.ndarray, sensors: np.ndarray, points: np.ndarray, count: int
) -> np.ndarray:
    """The fluctuations between the sensors; zero for a variable that none measures."""
    result = np.zeros((len(anomalies), count, len(points)))
    for v in np.unique(variable[variable >= 0]):
        result[:, v] = interpolate(sensors[variable == v], anomalies[:, variable == v], points)
    return result


def _summary(
    kind: str,
    field: Field,
    rows: np.ndarray,
    truth: np.ndarray,
    estimates: dict[str, np.ndarray],
    std: np.ndarray,
    spectrum: np.ndarray,
    experts: dict[str, float],
    allowance: np.ndarray | float = 0,
) -> Validation:
    """`allowance` is a mean squared error, by variable, that these rows cannot show."""
    weights, mean = np.ones(truth.shape[-1]), estimates["mean field"]
    sums = np.array([error_sums(truth, estimate, mean, weights) for estimate in estimates.values()])
    sums[0, ..., 1] += allowance * sums[0, ..., 0]
    with np.errstate(invalid="ignore", divide="ignore"):
        scores = (abs(estimates["model"] - truth) / std).ravel()
    scores = np.sort(scores[np.isfinite(scores)][:: scores.size // 200_000 + 1])
    coverage = np.searchsorted(scores, SIGMAS) / max(len(scores), 1)
    history = ratio(sums[0, ..., 1], sums[0, ..., 3].mean(0))
    return Validation(
        kind,
        field.layout.variables,
        tuple(estimates),
        sums.sum(1),
        rows,
        field.times[rows],
        history,
        coverage,
        spectrum,
        experts,
    )
