"""A record made fit for correlating: a few channels of unit size, with less noise and fewer holes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fullfield.basis import centred, whitened
from fullfield.numerics import holdout
from fullfield.sensors.record import Record

MOST_COMPONENTS = 8  # of the channels together; each costs a transform for every mode
WEAKEST_COMPONENT = 1e-6  # of the first one's variance: less is rounding, or a copy of another channel
COHERENT = 0.75  # the correlation between readings that are one resolution apart
LAG_GROWTH = 1.3  # from one lag that is tried to the next
MEASURED_ROWS = 20_000  # give a correlation to within 1%
ROWS_PER_RESOLUTION = 4  # between which linear interpolation is good to 0.5%
BRIDGED = 3  # rows: a hole this short is interpolated


@dataclass(frozen=True)
class Signals:
    record: Record
    coherence_time: float  # of one row at least, within which the readings change little
    resolution: float  # the same, or less to resolve the step between snapshots

    @classmethod
    def of(cls, record: Record, longest: float) -> "Signals":
        """Averaged over the resolution, which is at most `longest` unless the rows are further apart."""
        table = _bridged(record.values)
        anomalies = whitened(centred(table.to_numpy(), float)[0])
        coherent = _coherent_rows(anomalies)
        rows = max(min(coherent, int(longest / record.step)), 1)
        width = rows - 1 + rows % 2  # odd, so that the average is centred
        averaged = table.rolling(width, center=True, min_periods=1).mean().to_numpy()
        scaled = np.where(np.isnan(averaged), np.nan, whitened(centred(averaged, float)[0]))
        kept = slice(None, None, max(rows // ROWS_PER_RESOLUTION, 1))
        return cls(Record(record.times[kept], scaled[kept]), coherent * record.step, rows * record.step)

    def at(self, times: np.ndarray) -> np.ndarray:
        return self.record.at(times, BRIDGED * self.record.step)


def components(record: Record) -> Record:
    """The leading principal components. Scaled alike, they keep a common part from hiding the rest."""
    anomalies = whitened(centred(_bridged(record.values).to_numpy(), float)[0])
    some = holdout.thinned(anomalies, MEASURED_ROWS)
    variances, directions = np.linalg.eigh(some.T @ some)
    directions = directions[:, variances >= WEAKEST_COMPONENT * variances[-1]]
    values = anomalies @ directions[:, -MOST_COMPONENTS:]
    values[np.isnan(record.values).all(1)] = np.nan
    return Record(record.times, values)


def _bridged(values: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(values).interpolate(limit=BRIDGED, limit_area="inside")


def _coherent_rows(values: np.ndarray) -> int:
    """The longest lag that keeps COHERENT of the covariance at a lag of one, which has no white noise."""

    def covariance(lag: int) -> float:
        earlier, later = (holdout.thinned(part, MEASURED_ROWS) for part in (values[:-lag], values[lag:]))
        return float((earlier * later).mean())

    level, rows = COHERENT * covariance(1), 1
    while level > 0 and (longer := int(np.ceil(rows * LAG_GROWTH))) <= len(values) / 2:
        if covariance(longer) <= level:
            break
        rows = longer
    return rows
