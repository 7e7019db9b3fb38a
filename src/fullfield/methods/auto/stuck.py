"""Channels that hold a value. Among sparse sensors in turbulence, no residual would show that."""

import numpy as np

from fullfield.methods.auto.limits import NEGLIGIBLE, Limits

LIVELY = 0.1  # of their usual movement: if the other channels move less, the flow itself may be at rest
QUANTA = 5  # a channel should have moved by so many of its smallest steps, or it may just be coarse


class HoldDetector:
    def __init__(self, limits: Limits, trusted: np.ndarray) -> None:
        count = len(trusted)
        self.movement, self.limit, self.suspectable = limits.movement, limits.hold, ~trusted
        self.last, self.quantum = np.full(count, np.nan), np.full(count, np.inf)
        self.none = np.zeros(count, bool)
        self.held: np.ndarray | float = 0  # steps for which each has held, while the others moved
        self.all_held = 0.0  # steps for which none has moved
        self.frozen = False  # whether that is too long: the logger, or else the flow, has stopped

    def update(self, values: np.ndarray, present: np.ndarray, steps: float) -> np.ndarray:
        """Which channels are stuck. `steps`, up to 1, have passed since the last row."""
        change = abs(values - self.last)
        moved, same = change > 0, change == 0
        np.copyto(self.last, values, where=present)
        np.minimum(self.quantum, change, out=self.quantum, where=moved)
        if moved.all():
            self.held, self.all_held, self.frozen = 0, 0.0, False
            return self.none
        compared = moved | same
        lively = change[compared].sum() > LIVELY * steps * self.movement[compared].sum()
        self.held = (self.held + steps * same * lively) * ~moved
        self.all_held = 0.0 if moved.any() else self.all_held + steps * same.any()
        self.frozen = bool(self._too_long(self.all_held)[same].any())
        return same & self.suspectable & self._too_long(self.held)

    def _too_long(self, steps: np.ndarray | float) -> np.ndarray:
        resolution = np.where(np.isfinite(self.quantum), self.quantum, 0)
        expected = self.movement * np.sqrt(steps)
        return (steps >= self.limit) & (expected > np.maximum(QUANTA * resolution, NEGLIGIBLE))
