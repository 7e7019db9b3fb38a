"""From snapshots and readings to a fitted network.

Training runs on a small copy of the network, between principal components of its inputs and the
bases of `targets`. Both changes are linear, so they fold into the dense layers afterwards.
"""

from dataclasses import dataclass, replace

import numpy as np

from fullfield.field import Field
from fullfield.messages import FullfieldError, listing, note
from fullfield.methods.svdnet.lattice import lattice_of, matrix_shape
from fullfield.methods.svdnet.method import Spread, SvdNet
from fullfield.methods.svdnet.network import Branch, network_inputs
from fullfield.methods.svdnet.options import Options
from fullfield.methods.svdnet.targets import Survey, enough, principal, project
from fullfield.sensors import Channels
from fullfield.sensors.record import Record

DUMMY_TIMES = 72  # how often a steady field is repeated in an epoch
MOST_COMPONENTS = 256
MOST_SAMPLES = 2048  # of the snapshots from which principal components are found
LARGE_OFFSET = 100  # a field this many times its own range from zero is trained in double precision
INPUT_SIZE = 3  # the RMS length of a branch's input vector
FIRST_WEIGHTS = 0.02  # small, or they would memorise the snapshots through the weak components


def fit(field: Field, channels: Channels, readings: np.ndarray, n_train: int, options: Options) -> SvdNet:
    """Train on the first `n_train` snapshots and stop on the rest. A lone snapshot serves as both."""
    from fullfield.methods.svdnet.training import Examples, train

    lattice, steady = lattice_of(channels, field.layout), len(field) == 1
    if not (0 < n_train < len(field) or n_train == len(field) == 1):
        raise FullfieldError("svdnet needs both training and validation snapshots; give --split TRAIN,VALID.")
    training, validation = slice(n_train), slice(0 if steady else n_train, None)
    modes = min(lattice.source.shape[1:])
    if options.modes and options.modes > modes:
        note(f"The lattice has only {modes} modes, so --modes {options.modes} keeps them all.")
    modes = min(modes, options.modes or modes, *matrix_shape(field.layout.shape))
    rng = np.random.default_rng(options.seed)

    spread = _spread(readings[training], channels, rng)
    matrices = lattice.fold(spread.complete(readings))
    survey = Survey.of(field.select(training))
    low, span = _scaling(matrices[training], survey, options.scale)
    scaled = (matrices - low[:, None, None]) / span[:, None, None]
    left, singular, right = network_inputs(scaled, modes, options.sigma)
    targets = project(field, n_train, survey.mean, (low, span), modes, rng)

    gain, biases = _start(targets.cores[training], singular[training])
    sides = [_Inputs.of(inputs[training], rng) for inputs in (left, right)]
    offset = (abs(survey.low - low) > LARGE_OFFSET * (survey.high - survey.low)).any()
    if offset and options.scale == "none" and not steady:
        note("A variable has a large offset, which unscaled training handles badly; use --scale minmax.")
    dtype = np.dtype(np.float64 if offset else np.float32)
    arrays = sides[0].reduce(left), singular * gain, sides[1].reduce(right), targets.cores, targets.rest
    first, second = (
        _initial(side.axes.shape[1], options.hidden, bias.astype(dtype), rng)
        for side, bias in zip(sides, biases, strict=True)
    )
    best, *curves = train(
        (first, second),
        Examples(*(a[training].astype(dtype) for a in arrays)),
        np.zeros(DUMMY_TIMES, int) if steady else np.arange(n_train),
        Examples(*(a[validation].astype(dtype) for a in arrays)),
        options,
        rng,
    )

    dtype = np.promote_types(dtype, field.dtype)
    first = sides[0].expand(best[0], targets.left, gain, dtype)
    second = sides[1].expand(best[1], targets.right, np.ones_like(gain), dtype)
    mask = 0 * survey.mean
    net = SvdNet(lattice, spread, low, span, options.activation, options.sigma, first, second, mask, *curves)
    return replace(net, error=_rms_error(net, field.select(validation), readings[validation]))


def _scaling(matrices: np.ndarray, survey: Survey, scale: str) -> tuple[np.ndarray, np.ndarray]:
    """Each variable's offset and range: the lattice's, as in the paper, unless it sees next to nothing."""
    if scale == "none":
        return np.zeros_like(survey.low), np.ones_like(survey.low)
    span, whole = np.ptp(matrices, axis=(0, 2, 3)), survey.high - survey.low
    seen = span > 1e-2 * whole
    low = np.where(seen, matrices.min((0, 2, 3)), survey.low)
    return low, np.where(seen, span, np.where(whole > 0, whole, 1))


def _components(swings: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Orthogonal rows R such that Rᵀ R is nearly the covariance of centred samples."""
    if len(swings) > MOST_SAMPLES:
        swings = rng.choice(swings, MOST_SAMPLES, replace=False)
    energy, vectors = principal(swings)
    return vectors[: np.clip(enough(energy, 1e-8), 1, MOST_COMPONENTS)] / np.sqrt(len(swings))


def _spread(readings: np.ndarray, channels: Channels, rng: np.random.Generator) -> Spread:
    if (dead := np.isnan(readings).all(0)).any():
        names = listing(np.array(channels.names)[dead])
        raise FullfieldError(f"There are no readings of {names} in the training period; drop those sensors.")
    mean = np.nanmean(readings, 0)
    swings = np.nan_to_num(readings - mean)
    # One unit for each variable, or rounding in a nearly constant channel would pass for signal.
    variance = np.bincount(channels.variable, np.square(swings).mean(0)) / np.bincount(channels.variable)
    unit = np.sqrt(np.where(variance > 0, variance, 1))[channels.variable]
    return Spread(mean, unit, _components(swings / unit, rng))


@dataclass(frozen=True)
class _Inputs:
    """A branch's inputs as principal components, so that no weight lies where training cannot reach it."""

    mean: np.ndarray
    axes: np.ndarray  # (input, component)

    @classmethod
    def of(cls, inputs: np.ndarray, rng: np.random.Generator) -> "_Inputs":
        mean = inputs.mean(0)
        root = _components(inputs - mean, rng)
        sizes = np.linalg.norm(root, axis=1)
        varies = sizes > 1e-7 * np.linalg.norm(mean)
        factor = np.divide(INPUT_SIZE, sizes * np.linalg.norm(sizes), out=np.zeros_like(sizes), where=varies)
        return cls(mean, root.T * factor)

    def reduce(self, inputs: np.ndarray) -> np.ndarray:
        return (inputs - self.mean) @ self.axes

    def expand(self, small: Branch, basis: np.ndarray, gain: np.ndarray, dtype: np.dtype) -> Branch:
        """The branch on the raw inputs and the full grid, each (variable, mode) multiplied by its gain."""
        weights, basis = self.axes @ small.hidden_weights, basis.astype(dtype)
        outputs = (
            (a * gain[..., None]).astype(dtype) @ basis for a in (small.output_weights, small.output_bias)
        )
        return Branch(weights, small.hidden_bias - self.mean @ weights, *outputs)


def _start(cores: np.ndarray, singular: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """A gain on S that makes the weights of order one, and output biases that give the mean field."""
    size, first = np.sqrt(np.square(cores).sum((2, 3)).mean(0)), singular[..., 0].mean(0)
    gain = np.divide(size, first, out=np.zeros_like(size), where=first > 0)[:, None]
    u, wanted, vt = np.linalg.svd(cores.mean(0), full_matrices=False)
    modes = singular.shape[-1]
    wanted, given = wanted[:, :modes, None], (singular.mean(0) * gain)[..., None]
    product = wanted * given / (given**2 + (1e-3 * wanted) ** 2 + 1e-300)  # wanted / given, within bounds
    length = np.sqrt(product).clip(0.1)  # a mode that is zero on both sides would have no gradient
    return gain, [length * u.swapaxes(1, 2)[:, :modes], product / length * vt[:, :modes]]


def _initial(inputs: int, hidden: int, bias: np.ndarray, rng: np.random.Generator) -> Branch:
    weights = rng.normal(0, FIRST_WEIGHTS, (inputs, hidden)).astype(bias.dtype)
    return Branch(weights, np.zeros(hidden, bias.dtype), np.zeros((hidden, *bias.shape), bias.dtype), bias)


def _rms_error(net: SvdNet, field: Field, readings: np.ndarray) -> np.ndarray:
    estimate, squares = net.infer(Record(field.times, readings)), np.zeros(net.error.shape)
    for rows, columns in field.snapshots():
        fields = estimate.mean(np.arange(rows.start, rows.stop), slice(None))
        for v, truth in enumerate(columns):
            miss = fields[:, v] - truth
            squares[v] += np.einsum("tp,tp->p", miss, miss)
    return np.sqrt(squares / len(field)).astype(field.dtype)
