"""A cheap look at a sample of a field, which spares clean data the search for spurious values."""

import numpy as np

from fullfield.field import Field, Layout
from fullfield.methods.repair.local import coordinates
from fullfield.methods.repair.neighbourhoods import Neighbourhoods
from fullfield.methods.repair.population import FEWEST_CLUSTERS, HARMFUL, SHEER, Evidence
from fullfield.methods.repair.spikes import FEWEST_SNAPSHOTS, median_test, standardised, usual_scale
from fullfield.methods.repair.vectors import are_components
from fullfield.numerics import holdout

SAMPLE_VALUES = 2**17  # of each variable: a hundred are spurious, if a thousandth of all are
SAMPLE_POINTS = 2**11, 2**13  # the more of them for a short record
COLLECTED_VALUES, FEWEST_POINTS = 2**23, 2**9  # a survey keeps all times, so long records get fewer
PATCH_SIDE = {1: 128, 2: 16, 3: 8}  # by the number of axes: most points of a patch are not on its edge
LEAF_POINTS = 2**12  # a k-d tree with such large leaves is quick to build, and is asked only a few times
PEAK = 5.0  # standard deviations from the neighbours' mean
ECHO = 0.5  # of its height, nearby in the snapshots before and after, shows a peak to be moving
ENOUGH_PEAKS = 64  # to judge them by: with fewer, chance could make spurious ones look real
FEWEST_ROWS = 16


def patches(field: Field, seed: int = 0) -> np.ndarray:
    """The sorted points of some compact patches, spread over the field."""
    layout, rng = field.layout, np.random.default_rng(seed)
    wanted = int(np.clip(SAMPLE_VALUES // len(field), *SAMPLE_POINTS))
    wanted = min(wanted, max(COLLECTED_VALUES // len(field), FEWEST_POINTS))
    if layout.size <= wanted:
        return np.arange(layout.size)
    axes = sum(size > 1 for size in layout.shape) if layout.is_grid else len(layout.axes)
    side = PATCH_SIDE[min(axes, max(PATCH_SIDE))]
    if layout.is_grid:
        sides = np.minimum(layout.shape, side)
        centres = _centres(layout, wanted // sides.prod(), rng)
        return np.unique([_box(layout, centre, sides) for centre in centres])
    from scipy.spatial import KDTree

    positions = layout.positions()
    tree = KDTree(positions, LEAF_POINTS, balanced_tree=False, compact_nodes=False)
    centres = _centres(layout, wanted // side**axes, rng)
    return np.unique(tree.query(positions[centres], side**axes)[1])


def _centres(layout: Layout, count: int, rng: np.random.Generator) -> np.ndarray:
    """A point from each of so many equal ranges."""
    count = max(count, 1)
    return ((np.arange(count) + rng.random(count)) * layout.size / count).astype(int)


def _box(layout: Layout, centre: int, sides: np.ndarray) -> np.ndarray:
    corner = np.clip(np.unravel_index(centre, layout.shape) - sides // 2, 0, layout.shape - sides)
    index = np.indices(tuple(sides)).reshape(len(sides), -1) + corner[:, None]
    return np.ravel_multi_index(tuple(index), layout.shape)


def sampled_rows(field: Field, points: np.ndarray) -> np.ndarray:
    """The snapshots to look at, in a few consecutive stretches."""
    return holdout.stretches(np.arange(len(field)), max(SAMPLE_VALUES // len(points), FEWEST_ROWS))


def suspected_in(field: Field, seed: int = 0) -> bool:
    """As `suspected`, where no survey has collected the values. It reads a few snapshots."""
    points = patches(field, seed)
    columns = field.select(sampled_rows(field, points)).read()
    return suspected(field.layout, points, np.stack([values[:, points] for values in columns], 1))


def suspected(layout: Layout, points: np.ndarray, values: np.ndarray) -> bool:
    """Whether a component seems to have spurious values, from the sample's (time, variable, point)."""
    values = values[:, are_components(layout.variables)]
    alive = ~np.isnan(values).all((0, 1))
    neighbours = Neighbourhoods.of(coordinates(layout, points[alive]))
    if neighbours is None:
        return False
    return any(_has_population(own.compress(alive, 1), neighbours) for own in values.swapaxes(0, 1))


def _has_population(values: np.ndarray, neighbours: Neighbourhoods) -> bool:
    anomalies = standardised(values, neighbours)
    peaks = _peaks(anomalies, neighbours)
    if peaks.sum() < FEWEST_CLUSTERS:
        return False
    enough = max(len(values) * ENOUGH_PEAKS // peaks.sum(), FEWEST_ROWS)
    busiest = np.convolve(peaks.sum(1), np.ones(min(enough, len(values))), "valid").argmax()
    rows = slice(busiest, busiest + enough)
    return Evidence.of(values[rows], anomalies[rows], neighbours).populous


def _peaks(values: np.ndarray, neighbours: Neighbourhoods) -> np.ndarray:
    """Sharp extremes that do not last. A spurious cluster has one, and the flank of a shock has none."""
    miss = values - neighbours.mean(np.nan_to_num(values))
    peaks = (abs(miss) > np.maximum(PEAK * usual_scale(miss), HARMFUL)) & neighbours.inner
    rows, points = at = np.nonzero(peaks)
    beyond = np.sign(miss[at])[:, None] * (neighbours.around(values, *at) - values[at][:, None]) > 0
    peaks[at] = ~beyond.any(1)
    if len(values) >= FEWEST_SNAPSHOTS:
        before, after = (neighbours.around(miss, (rows + lag) % len(miss), points) for lag in (-1, 1))
        echoes = [(other / miss[at][:, None] > ECHO).any(1) for other in (before, after)]
        peaks[at] &= ~np.all(echoes, 0)
    return median_test(values, neighbours, peaks)[1] > SHEER
