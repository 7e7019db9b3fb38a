"""Summing up held-out estimates at a sample of points, beside the baselines."""

import numpy as np

from fullfield.basis import Survey, centred
from fullfield.field import Field
from fullfield.methods.auto import EXPERTS
from fullfield.methods.auto.study import Study
from fullfield.methods.interpolation import interpolate
from fullfield.methods.protocol import Record
from fullfield.methods.svdnet import SvdNet
from fullfield.metrics import error_sums, ratio
from fullfield.model.validation import SIGMAS, Validation
from fullfield.sensors import Channels


def assess_study(field: Field, survey: Survey, study: Study, points: np.ndarray) -> Validation:
    data, scales = study.data, survey.scales[:, None]
    values = survey.at(points)
    level = centred(values.reshape(len(values), -1), float)[1].reshape(values.shape[1:])
    held, order = study.held_out, np.argsort(study.rows)
    mean = level + scales * study.mean
    swings = np.concatenate([data.readings[fold.scored] - fold.sensors[-3] for fold in data.folds])
    estimates = {
        "model": level + scales * held[False].estimate,
        "causal": level + scales * held[True].estimate,
        "mean field": mean,
        "interpolation": mean
        + scales * _interpolated(swings, data.variable, data.positions, data.sample_positions, len(scales)),
    }
    std = scales * np.sqrt(held[False].variance * held[False].calibration[:, None])
    experts = {
        name: float(weight) for name, weight in zip(EXPERTS, study.weights[False], strict=True) if weight
    }
    estimates = {name: estimate[order] for name, estimate in estimates.items()}
    rows = study.rows[order]
    return _summary(
        "cross-validated", field, rows, values[rows], estimates, std[order], data.whole.shares, experts
    )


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
    swings = readings[rows] - centred(readings[:n_train], float)[1]
    between = _interpolated(
        swings, channels.variable, channels.positions, field.layout.positions(points), values.shape[1]
    )
    own = np.arange(len(rows))
    estimates = {"model": estimate.mean(own, points), "mean field": mean, "interpolation": mean + between}
    kind = "on the validation snapshots, which also stopped the training" if len(field) > 1 else "in-sample"
    return _summary(kind, field, rows, values[rows], estimates, estimate.std(own, points), np.zeros(0), {})


def _interpolated(
    swings: np.ndarray, variable: np.ndarray, sensors: np.ndarray, points: np.ndarray, count: int
) -> np.ndarray:
    """The fluctuations between the sensors; zero for a variable that none measures."""
    result = np.zeros((len(swings), count, len(points)))
    for v in np.unique(variable[variable >= 0]):
        result[:, v] = interpolate(sensors[variable == v], swings[:, variable == v], points)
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
) -> Validation:
    weights, mean = np.ones(truth.shape[-1]), estimates["mean field"]
    sums = np.array([error_sums(truth, estimate, mean, weights) for estimate in estimates.values()])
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
