"""A moved field is a linear map of the POD coefficients, and so is the change in its readings.

So for the sequence network only the modes are moved, and never a snapshot.
"""

from functools import lru_cache

import numpy as np

from fullfield.methods.auto.networks.augmenting import Move
from fullfield.methods.auto.networks.snapshots import Snapshots
from fullfield.reduced.training import Fold

KEPT_MOVES = 512  # about 50 MB at most
UNRESOLVED = 1e-3  # a mix of unit modes that is smaller on the raster is too fine for it


class MovedModes:
    """The outputs are the leading coefficients, each times its mode's size, so that they add up in energy."""

    def __init__(self, snapshots: Snapshots, fold: Fold, outputs: int) -> None:
        trained, shape = snapshots.among(fold.train), snapshots.mean.shape
        coefficients = fold.coefficients[snapshots.rows[trained]].astype(np.float32)
        projected = coefficients.T @ snapshots.values[trained].reshape(len(trained), -1)
        modes = np.linalg.lstsq(coefficients.T @ coefficients, projected)[0].reshape(-1, *shape)
        self.patterns = np.concatenate([modes, snapshots.mean[None]])
        self.sizes = np.sqrt(fold.shares[:outputs])

        root = np.sqrt(snapshots.shares)[:, None]
        leading = (modes[:outputs] * root).reshape(outputs, -1) / self.sizes[:, None]
        projection = np.linalg.pinv(leading, UNRESOLVED).reshape(*shape, -1) * root[..., None]
        self.projection = projection.astype(np.float32)
        self.raster, self.variable = snapshots.raster, fold.data.channels.variable
        self.probe = self.raster.probe(fold.data.channels.positions)
        self.moved = lru_cache(KEPT_MOVES)(self._moved)

    def _moved(self, move: Move) -> tuple[np.ndarray, np.ndarray]:
        """From the coefficients and a one to the moved field's outputs, and to the change in its readings."""
        nodes, _ = move.sources(self.raster, self.raster.shape)
        change = self.patterns.take(nodes.ravel(), 1) @ move.symmetry.mixing - self.patterns
        unmoved = np.eye(len(change), len(self.sizes)) * self.sizes
        at_channels = self.probe.combine(change[:, self.probe.points, self.variable[:, None]])
        to_outputs = unmoved + np.tensordot(change, self.projection)
        return to_outputs.astype(np.float32), np.nan_to_num(at_channels)
