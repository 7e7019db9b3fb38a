"""From snapshots and readings to a fitted network."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from fullfield.field import Field
from fullfield.messages import FullfieldError, note
from fullfield.methods.svdnet.lattice import lattice_of, matrix_shape
from fullfield.methods.svdnet.method import SvdNet
from fullfield.methods.svdnet.network import decompose
from fullfield.methods.svdnet.options import Options
from fullfield.methods.svdnet.spread import Spread
from fullfield.methods.svdnet.targets import Survey, project
from fullfield.methods.svdnet.wild_snapshots import without_wild_snapshots
from fullfield.sensors import Channels
from fullfield.sensors.record import Record

LARGE_OFFSET = 100  # a field this many times its own range from zero is trained in double precision
LEAST_MISFIT = 1e-3  # of a variable's range: a smaller residual is no sign of trouble
READING_PRECISION = 1e-6  # relative: what is left of a reading that was printed with six or seven digits


def fit(
    field: Field,
    channels: Channels,
    readings: np.ndarray,
    n_train: int,
    options: Options,
    keep_outliers: bool = False,
) -> SvdNet:
    """Train on the first `n_train` snapshots; the rest stop and tune that. A lone snapshot serves as both."""
    from fullfield.methods.svdnet.problem import Problem
    from fullfield.methods.svdnet.tuning import best_trial

    lattice, steady = lattice_of(channels, field.layout), len(field) == 1
    _check_split(len(field), n_train, options)
    if not keep_outliers:
        field, readings, n_train = without_wild_snapshots(field, channels, readings, n_train)
    training, validation = slice(n_train), slice(0 if steady else n_train, None)
    modes = min(lattice.source.shape[1:])
    if options.modes and options.modes > modes:
        note(f"The lattice has only {modes} modes, so --modes {options.modes} keeps them all.")
    modes = min(modes, options.modes or modes, *matrix_shape(field.layout.shape))
    rng = np.random.default_rng(options.seed)

    spread = Spread.of(readings[training], channels, rng)
    matrices = lattice.fold(spread.complete(readings))
    survey = Survey.of(field.select(training))
    low, span = _scaling(matrices[training], survey, options.scale)
    svd = decompose((matrices - low[:, None, None]) / span[:, None, None], modes)
    targets = project(field, n_train, survey.mean, (low, span), modes, rng)

    offset = (abs(survey.low - low) > LARGE_OFFSET * (survey.high - survey.low)).any()
    if offset and options.scale == "none" and not steady:
        note("A variable has a large offset, which unscaled training handles badly; use --scale minmax.")
    dtype = np.dtype(np.float64 if offset else np.float32)
    problem = cache(partial(Problem.of, svd, targets=targets, n_train=n_train, dtype=dtype, rng=rng))
    trial = best_trial(problem, survey.high > survey.low, options)

    settings = trial.settings
    left, right = problem(settings.sigma).dense(trial.best, np.promote_types(dtype, field.dtype))
    net = SvdNet(
        layout=field.layout,
        channels=channels,
        lattice=lattice,
        spread=spread,
        low=low,
        span=span,
        activation=settings.activation,
        sigma=settings.sigma,
        left=left,
        right=right,
        error=0 * survey.mean,  # only the mask, until it is measured
        misfit=np.full(len(channels), np.inf),
        training_loss=np.array(trial.training_loss),
        validation_loss=np.array(trial.validation_loss),
        tuned=str(settings) if options.tune else "",
    )
    net = replace(net, misfit=_usual_misfit(net, readings[validation], survey))
    return replace(net, error=_rms_error(net, field.select(validation), readings[validation]))


def _check_split(total: int, n_train: int, options: Options) -> None:
    if options.tune and total == 1:
        raise FullfieldError(
            "--tune needs validation snapshots, and one steady field has none. Drop it, or add runs."
        )
    if not (0 < n_train < total or n_train == total == 1):
        raise FullfieldError("svdnet needs both training and validation snapshots; give --split TRAIN,VALID.")


def _scaling(matrices: np.ndarray, survey: Survey, scale: str) -> tuple[np.ndarray, np.ndarray]:
    """Each variable's offset and range: the lattice's, as in the paper, unless it sees next to nothing."""
    if scale == "none":
        return np.zeros_like(survey.low), np.ones_like(survey.low)
    span, whole = np.ptp(matrices, axis=(0, 2, 3)), survey.high - survey.low
    seen = span > 1e-2 * whole
    low = np.where(seen, matrices.min((0, 2, 3)), survey.low)
    return low, np.where(seen, span, np.where(whole > 0, whole, 1))


def _usual_misfit(net: SvdNet, readings: np.ndarray, survey: Survey) -> np.ndarray:
    """For each channel, the RMS of output − reading over its variable's channels; never zero."""
    variable, filled = net.channels.variable, net.spread.complete(readings)
    squares = np.square(net.at_sensors(filled) - filled) + net.spread.completion_variance(np.isnan(readings))
    rms = np.sqrt(np.bincount(variable, squares.mean(0)) / np.bincount(variable))
    size = np.maximum(abs(survey.low), abs(survey.high))
    least = LEAST_MISFIT * (survey.high - survey.low) + READING_PRECISION * np.where(size > 0, size, 1)
    return np.maximum(rms, least)[variable]


def _rms_error(net: SvdNet, field: Field, readings: np.ndarray) -> np.ndarray:
    estimate, squares = net.infer(Record(field.times, readings)), np.zeros(net.error.shape)
    for rows, columns in field.snapshots():
        fields = estimate.mean(np.arange(rows.start, rows.stop), slice(None))
        for v, truth in enumerate(columns):
            miss = fields[:, v] - truth
            squares[v] += np.einsum("tp,tp->p", miss, miss)
    return np.sqrt(squares / len(field)).astype(field.dtype)
