"""Correlating a stretch of snapshots with the record at every offset, by FFT, for a few drifts."""

import numpy as np

from fullfield.reduced.clocks.maps import ClockMap
from fullfield.reduced.clocks.matching import MOST_DRIFT, ClockMatch
from fullfield.reduced.clocks.signals import Signals

DRIFT_SPACING = 4  # resolutions over the stretch; its ends are then at most one off, at the nearest drift
USUAL_DRIFTS = 6  # of each sign; the shortest stretch may need more
SHORTEST_STRETCH = 64  # snapshots: eight for each mode
MOST_CELLS = 2**20  # of a resolution each; bounds the memory
MOST_PAIRS = 2**22  # of an offset and a drift; bounds the time to a few seconds
CELLS_PER_ROW = 4  # bounds the time, if the record is mostly pauses
QUIET = 1e-2  # of a channel's variance: where it has less, rounding would pass for a match
HIGHEST_PEAKS = 8
NEAREST_PEAKS = 4  # two of each sign, since every other one of a periodic flow is reversed
RIVAL = 0.6  # of the highest peak: a lower one is no repeat of it, even allowing for the coarse grid


def stretch_of(match: ClockMatch, rows: np.ndarray) -> np.ndarray:
    """The middle ones of the `rows`, over which the usual number of drifts is enough."""
    duration = USUAL_DRIFTS * DRIFT_SPACING * match.signals.resolution / MOST_DRIFT
    distance = abs(match.times[rows] - match.times[rows[len(rows) // 2]])
    count = max((distance <= duration / 2).sum(), SHORTEST_STRETCH)
    return np.sort(rows[np.argsort(distance)[:count]])


def scan(match: ClockMatch, rows: np.ndarray) -> list[ClockMap]:
    """The maps at the highest peaks of the similarity, and at those rival peaks that need the least offset.

    With y the orthonormal regressors and x a channel at the snapshots' times plus an offset, that channel's
    R² is |yᵀx|² / (Σx² − (Σx)² / n). Each of the three sums is a cross-correlation.
    """
    from scipy import fft

    times, cell = match.times[rows], match.signals.resolution
    origin = float(times[0] + times[-1]) / 2
    width = int((times[-1] - times[0]) * (1 + MOST_DRIFT) / cell) + 2
    if width > MOST_CELLS:
        return []
    drifts = _drifts(width)
    start, values = _on_grid(match.signals, origin, min(MOST_PAIRS // len(drifts), MOST_CELLS))
    size = fft.next_fast_len(width + values.shape[1] + width, real=True)
    padded = np.pad(values, ((0, 0), (width, 0)))  # so that the stretch may start before the record
    spectra, square_spectra = fft.rfft(padded, size), fft.rfft(np.square(padded), size)

    def comb(weights: np.ndarray, drift: float) -> np.ndarray:
        """The conjugate spectrum of (..., row) weights, each in the cell of its snapshot."""
        cells = np.round((times - times[0]) * (1 + drift) / cell).astype(int)
        series = np.zeros((*weights.shape[:-1], width), np.float32)
        np.add.at(series.T, cells, weights.T)
        return fft.rfft(series, size).conj()

    def similarity(drift: float) -> np.ndarray:
        """At each place of the first snapshot."""
        ones = comb(np.ones(len(rows)), drift)
        energy = fft.irfft(square_spectra * ones, size) - fft.irfft(spectra * ones, size) ** 2 / len(rows)
        explained = sum(match.explained(fft.irfft(spectra * comb(y, drift), size)) for y in regressors)
        return (explained / energy.clip(QUIET * len(rows))).mean(0)[: padded.shape[1]]

    regressors = match.regressors(rows).transpose(2, 0, 1)
    heights, best_drifts = np.full(padded.shape[1], -1.0), np.zeros(padded.shape[1])
    for drift in drifts:
        own = similarity(drift)
        best_drifts[own > heights] = drift
        heights = np.maximum(heights, own)
    first_offsets = start + cell * (np.arange(len(heights)) - width) - times[0]
    offsets = first_offsets + best_drifts * (origin - times[0])
    peaks = _peaks(heights, offsets)
    return [ClockMap(origin, *pair) for pair in zip(offsets[peaks], best_drifts[peaks], strict=True)]


def _drifts(width: int) -> np.ndarray:
    """For a stretch of so many cells. Fewer than all, if offsets of its length would be left untried."""
    spacing = DRIFT_SPACING / width
    affordable = MOST_PAIRS // (3 * width)
    count = min(round(MOST_DRIFT / spacing), affordable // 2)
    return (spacing * np.arange(-count, count + 1)).clip(-MOST_DRIFT, MOST_DRIFT)


def _on_grid(signals: Signals, around: float, most: int) -> tuple[float, np.ndarray]:
    """The first cell's time, and (channel, cell) values: of the whole record, or of the part `around`."""
    times, cell = signals.record.times, signals.resolution
    total = int((times[-1] - times[0]) / cell) + 1
    count = min(total, most, CELLS_PER_ROW * len(times))
    skipped = int(np.clip((around - times[0]) / cell - count / 2, 0, total - count))
    grid = times[0] + cell * (skipped + np.arange(count))
    return float(grid[0]), np.nan_to_num(signals.at(grid)).T.astype(np.float32)


def _peaks(heights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    is_peak = (heights[1:-1] >= heights[:-2]) & (heights[1:-1] > heights[2:])
    peaks = 1 + np.flatnonzero(is_peak)
    rivals = peaks[heights[peaks] >= RIVAL * heights.max()]
    highest = rivals[np.argsort(-heights[rivals])[:HIGHEST_PEAKS]]
    nearest = rivals[np.argsort(abs(offsets[rivals]))[:NEAREST_PEAKS]]
    return np.union1d(highest, nearest)
