"""The steps of a repair, and their check on valid values that are hidden for the purpose."""

from dataclasses import dataclass, replace

import numpy as np

from fullfield.basis import centred
from fullfield.field import Field
from fullfield.messages import FullfieldError, note, track
from fullfield.methods.repair.local import Surroundings, coordinates, tuned
from fullfield.methods.repair.modes import REACH, as_parts, from_neighbours, from_others
from fullfield.numerics import holdout, kernels
from fullfield.numerics.bounds import find_bounds
from fullfield.numerics.gaussian import patterns

MOST_BYTES = 2**31
MOST_SWEEPS = 8
MOST_TEACHERS = 1024  # snapshots that the modes are learnt from
PROBES = 32  # snapshots in which values are hidden
TUNING_PIECES = 80
SETTLED = 1e-2  # an error under this share of the fluctuations is not worth kriging
SWEEP_GAIN, EXACT = 0.8, 1e-11  # sweeps stop when the squared error falls by less, or to rounding
HIDDEN_SHARE = 1 / 8  # of the snapshots are hidden at random, when too few are hidden as the lost ones are
DECOY_SHARE, DECOY_TRIES = 0.08, 16  # of a lone snapshot's values are hidden, by so many moves at most
TOGETHER = 3  # variables kriged at once, which keeps the systems small


@dataclass(frozen=True)
class Filled:
    field: Field
    std: list[np.ndarray] | None  # (time, point) by variable: zero at valid values, NaN at masked points
    share: float  # of the values at unmasked points, those that were filled
    # Of the filled values, as a share of the fluctuations; NaN if it cannot be checked.
    error: dict[str, float]


def is_too_large(field: Field) -> bool:
    return field.nbytes > MOST_BYTES


def check_size(field: Field) -> None:
    if is_too_large(field):
        raise FullfieldError(
            f"{field.source} holds {field.nbytes / 2**30:.1f} GiB, and repair takes at most "
            f"{MOST_BYTES / 2**30:g} GiB. Repair some variables (--vars) or a stretch of time at once."
        )


def fill(field: Field, *, std: bool = False, seed: int = 0, ignored: np.ndarray | None = None) -> Filled:
    """Fill the gaps. Points that never have a value stay masked, unless there is only one snapshot.

    The `ignored` (time, variable, point) values stay as they are, but nothing is learnt from them.
    """
    check_size(field)
    values = np.stack(field.read(), 1, dtype=field.dtype)
    valid = ~np.isnan(values)
    alive = valid.any((0, 2))[:, None] if len(field) == 1 else valid.any(0)
    gaps = ~valid & alive
    error, variance = np.zeros(len(alive)), np.zeros(values.shape, np.float32)
    scales = np.zeros((len(alive), 1))
    if gaps.any():
        if len(field) == 1:
            note(
                f"{field.source} has one snapshot, so a body cannot be told from a gap; all holes are filled."
            )
        teaching = values if ignored is None else np.where(ignored, np.nan, values)
        trusted = ~np.isnan(teaching)
        anomalies, mean, scales = _standardised(teaching, trusted)
        error = _estimate(field, anomalies, variance, trusted, ~trusted & alive, np.random.default_rng(seed))
        for v, scale in enumerate(scales):
            known = teaching[:, v]
            bounds = find_bounds(known, np.fmin.reduce(known, None), np.fmax.reduce(known, None))
            estimate = anomalies[:, v] * scale.astype(values.dtype) + mean[v]
            np.copyto(values[:, v], estimate.clip(*bounds), where=gaps[:, v])
    spread = None
    if std:
        units = np.where(alive, scales, np.nan).astype(values.dtype)
        spread = list((np.sqrt(variance * gaps) * units).swapaxes(0, 1))
    share = float(gaps.sum() / max(gaps.sum() + valid.sum(), 1))
    errors = dict(zip(field.layout.variables, error.tolist(), strict=True))
    return Filled(replace(field, parts=as_parts(field.layout, values)), spread, share, errors)


def _standardised(values: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fluctuations of unit RMS, zero in the gaps; the mean (over space, of a lone snapshot); the scales."""
    anomalies, means, scales = np.zeros(values.shape, np.float32), [], np.zeros((values.shape[1], 1))
    for v, columns in enumerate(values.swapaxes(0, 1)):
        own, mean, _ = centred(columns.T if len(values) == 1 else columns, float)
        scale = np.sqrt(np.vdot(own, own) / max(valid[:, v].sum(), 1))
        if scale > 1e-14 * np.nan_to_num(abs(mean)).max():
            scales[v] = scale
            anomalies[:, v] = np.divide(own, scale, out=own).reshape(columns.shape)
        means.append(mean)
    return anomalies, np.array(means), scales


def _estimate(
    field: Field,
    anomalies: np.ndarray,
    variance: np.ndarray,
    valid: np.ndarray,
    gaps: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Fill `anomalies` and its error `variance` in place; return each variable's expected relative error."""
    weights, kept = field.layout.weights, np.asarray(valid.any((1, 2)))
    ticks = np.cumsum(np.where(field.follows, 1, REACH + 1))
    fluctuation = _mean_square(anomalies, valid) if len(field) > 1 else 1
    reference = (gaps.sum(0) * fluctuation) @ weights
    squares = np.zeros(len(reference))
    rows = slice(None) if kept.all() else kept
    part = anomalies[rows]
    if gaps[rows].any():
        variance[rows], trial = _fill_patches(field, part, valid[rows], gaps[rows], ticks[rows], rng)
        squares += _calibrate(variance, gaps & kept[:, None, None], trial, weights)
        anomalies[rows] = part
    if not kept.all():
        lost = _decoy_snapshots(kept, rng)
        trial = np.zeros((3, 0, *anomalies.shape[1:]))
        if lost.any():
            guess, spread = from_neighbours(field, part[~lost], ticks[kept][~lost], ticks[kept][lost])
            trial = np.stack([guess - part[lost], spread, valid[kept][lost]])
        anomalies[~kept], variance[~kept] = from_neighbours(field, part, ticks[kept], ticks[~kept])
        squares += _calibrate(variance, gaps & ~kept[:, None, None], trial, weights)
    return np.sqrt(squares / np.where(reference > 0, reference, np.inf))


def _decoy_snapshots(kept: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Which of the kept snapshots to hide: in the pattern of the lost ones, moved in time."""
    hidden = np.roll(~kept, rng.integers(1, len(kept)))[kept]
    if hidden.sum() < PROBES:
        hidden[rng.choice(len(hidden), min(int(HIDDEN_SHARE * len(hidden)), PROBES), replace=False)] = True
    return hidden & (hidden.cumsum() <= len(hidden) // 2)


def _mean_square(values: np.ndarray, seen: np.ndarray) -> np.ndarray:
    return np.einsum("tvp,tvp->vp", values, values) / seen.sum(0).clip(1)


def _calibrate(variance: np.ndarray, gaps: np.ndarray, trial: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Scale `variance` in the gaps so that its 95% band suits a trial: stacked errors, variances and a mask.

    Returns each variable's expected sum of squared errors there.
    """
    expected = np.zeros(gaps.shape[1])
    for v in np.flatnonzero(gaps.any((0, 2))):
        miss, spread, hidden = trial[:, :, v]
        expected[v], factor = np.nan, np.nan
        if hidden.any():
            squares, spread = np.square(miss, dtype=float), spread + 1e-20
            factor = holdout.band_factor((squares / spread)[hidden > 0])
            bias = (squares * hidden).sum(0) @ weights / ((spread * hidden).sum(0) @ weights + 1e-300)
            expected[v] = bias * (variance[:, v].sum(0, where=gaps[:, v]) @ weights)
        np.multiply(variance[:, v], factor, out=variance[:, v], where=gaps[:, v])
    return expected


def _decoys(gaps: np.ndarray, count: int, positions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Masks shaped like the real gaps: those of other snapshots, or a lone snapshot's own, moved."""
    if len(gaps) > 1:
        return gaps[rng.choice(np.flatnonzero(gaps.any((1, 2))), count)]
    decoys = np.zeros_like(gaps)
    low, extent = positions.min(0), np.ptp(positions, axis=0) + 1e-300
    for _ in range(DECOY_TRIES):
        moved = low + (positions - low + extent * rng.random(len(low))) % extent
        decoys |= gaps[:, :, kernels.nearest(positions, moved, 1)[1][:, 0]]
        if (decoys & ~gaps).mean() > DECOY_SHARE:
            break
    return decoys


def _fill_patches(
    field: Field,
    anomalies: np.ndarray,
    valid: np.ndarray,
    gaps: np.ndarray,
    ticks: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Fill the gaps of snapshots that have some values, in place; return the error variance and a trial."""
    positions = coordinates(field.layout)
    teachers = np.unique(np.linspace(0, len(anomalies) - 1, MOST_TEACHERS).round().astype(int))
    probes = rng.choice(teachers, min(len(anomalies) // 3 + 1, PROBES), replace=False)
    hidden = _decoys(gaps, len(probes), positions, rng) & valid[probes]
    truth, seen = anomalies[probes], valid.copy()
    seen[probes] &= ~hidden
    anomalies *= seen
    np.copyto(anomalies, anomalies.sum(0) / seen.sum(0).clip(1), where=~seen)

    error = 1.0
    for _ in track(range(MOST_SWEEPS), "Fitting modes to the gaps", MOST_SWEEPS):
        residual = from_others(field, anomalies, seen, error, teachers, learning=True)
        before, error = (
            error,
            float(np.square(anomalies[probes] - truth)[hidden].sum() / max(hidden.sum(), 1)),
        )
        if not EXACT < error < SWEEP_GAIN * before:
            break

    # Variables that share their gaps are kriged together.
    alike = [same for same, _ in patterns(seen.swapaxes(0, 1).reshape(seen.shape[1], -1))]
    gappy = [same for same in alike if gaps[:, same[0]].any()]
    groups = [same[i : i + TOGETHER] for same in gappy for i in range(0, len(same), TOGETHER)]
    trial = np.stack(
        [
            anomalies[probes] - truth,
            np.broadcast_to(_mean_square(residual[teachers], seen[teachers]), truth.shape),
            hidden,
        ]
    )
    plans = []
    for group in groups if error > SETTLED**2 else ():
        local = Surroundings(positions, anomalies, residual, seen, ticks, group)
        found = [(i, p) for i, row in enumerate(probes) for p in local.pieces(row, hidden[i, group[0]])]
        some = found[:: len(found) // TUNING_PIECES + 1]
        if settings := tuned([p for _, p in some], [-trial[0, i][group][:, p.points] for i, p in some]):
            plans.append((group, settings))
            for i, piece in found:
                mean, trial[1, i, group[:, None], piece.points] = piece.krige(settings)
                trial[0, i, group[:, None], piece.points] += mean

    anomalies[probes] = np.where(hidden, truth, anomalies[probes])
    residual = from_others(field, anomalies, valid, error, teachers, learning=False)
    variance = np.broadcast_to(_mean_square(residual, valid), anomalies.shape).astype(np.float32)
    for group, settings in plans:
        local = Surroundings(positions, anomalies, residual, valid, ticks, group)
        for row in track(range(len(anomalies)), "Kriging the gaps", len(anomalies)):
            for piece in local.pieces(row, gaps[row, group[0]]):
                mean, variance[row, group[:, None], piece.points] = piece.krige(settings)
                anomalies[row, group[:, None], piece.points] += mean
    return variance, trial
