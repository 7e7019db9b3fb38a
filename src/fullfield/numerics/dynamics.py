"""The algebra of linear dynamics with Gaussian noise."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

MOST_VARIANCE = 2  # that an eigenmode may settle at, where the data's own is 1
SETTLING_STEPS = 64  # after which a state that starts with unit variance counts as stationary


@dataclass(frozen=True, eq=False)
class Dynamics:
    """x(t + step) = transition @ x(t) + offset + N(0, noise), for a state of about unit variance."""

    transition: np.ndarray
    offset: np.ndarray
    noise: np.ndarray

    @classmethod
    def autoregressive(cls, size: int, correlation: float = 0) -> "Dynamics":
        """Independent components with that correlation from one step to the next."""
        return cls(correlation * np.eye(size), np.zeros(size), (1 - correlation**2) * np.eye(size))

    def __len__(self) -> int:
        return len(self.offset)

    @cached_property
    def static(self) -> bool:
        """Whether one state says nothing of the next."""
        return not self.transition.any()

    def then(self, later: "Dynamics") -> "Dynamics":
        move = later.transition
        return Dynamics(
            move @ self.transition,
            move @ self.offset + later.offset,
            move @ self.noise @ move.T + later.noise,
        )

    def repeated(self, count: int) -> "Dynamics":
        if count == 1:
            return self
        double = self.then(self).repeated(count // 2)
        return double.then(self) if count % 2 else double

    def beside(self, other: "Dynamics") -> "Dynamics":
        """The dynamics of two independent states, stacked."""
        corner = np.zeros((len(self), len(other)))
        return Dynamics(
            np.block([[self.transition, corner], [corner.T, other.transition]]),
            np.r_[self.offset, other.offset],
            np.block([[self.noise, corner], [corner.T, other.noise]]),
        )

    @cached_property
    def change(self) -> np.ndarray:
        """The covariance of the change over one step."""
        slope = self.transition - np.eye(len(self))
        return slope @ slope.T + self.noise

    def stable(self) -> "Dynamics":
        """Damp each eigenmode until its variance cannot outgrow the data's: forecasts fade to the mean.

        A mode with eigenvalue λ that noise feeds at q settles at q / (1 − |λ|²).
        """
        if self.static:
            return self
        values, right = np.linalg.eig(self.transition)
        left = np.linalg.inv(right)
        fed = np.sum((left @ self.noise) * left.conj(), 1).real / np.square(abs(left)).sum(1).clip(1e-300)
        largest = np.sqrt(1 - fed.clip(max=1) / MOST_VARIANCE)
        shrink = np.minimum(largest / abs(values).clip(1e-300), 1)
        return replace(self, transition=self.transition + ((right * values * (shrink - 1)) @ left).real)

    def spectrum(self, bands: int) -> np.ndarray:
        """(band, state, state): the cross-spectrum in equal bands of frequency, whose mean is the covariance.

        It is the expected periodogram of a window of twice as many steps (Bartlett's taper).
        """
        settled = self.repeated(SETTLING_STEPS)
        lagged = [settled.transition @ settled.transition.T + settled.noise]
        lags = np.arange(2 * bands)
        for _ in lags[1:]:
            lagged.append(self.transition @ lagged[-1])
        frequencies = np.pi * (np.arange(bands) + 0.5) / bands
        waves = (1 - lags / len(lags)) * np.exp(-1j * np.outer(frequencies, lags))
        half = np.tensordot(waves, lagged, 1)
        energy, axes = np.linalg.eigh(half + half.conj().mT - lagged[0])
        return axes * energy.clip(0)[:, None] @ axes.conj().mT

    def window(self, operator: np.ndarray, length: int, target: int) -> "Window":
        """The joint law of `operator @ x` at `length` steps and of x at step `target`, from x ~ N(0, I)."""
        count, move = len(operator), self.transition
        ahead = [operator]  # what the channels see of a state, so many steps later
        for _ in range(length - 1):
            ahead.append(ahead[-1] @ move)
        means, covariance = np.zeros((length, len(self))), np.zeros((count, length, count, length))
        cross, variance = np.zeros((count, length, len(self))), np.eye(len(self))
        for step in range(length):
            later = np.array(ahead[: length - step])
            block = later @ (variance @ operator.T)
            covariance[:, step:, :, step] = block.transpose(1, 0, 2)
            covariance[:, step, :, step:] = block.transpose(2, 1, 0)
            if step < target:
                cross[:, step] = operator @ variance
                cross[:, : step + 1] = cross[:, : step + 1] @ move.T
            elif step == target:
                cross[:, step:] = (later @ variance).swapaxes(0, 1)
            if step:
                means[step] = move @ means[step - 1] + self.offset
            variance = move @ variance @ move.T + self.noise
        size = count * length
        return Window(
            (operator @ means.T).ravel(),
            covariance.reshape(size, size),
            cross.reshape(size, -1),
            means[target],
        )


@dataclass(frozen=True)
class Window:
    """Readings y, ordered by channel and then by step, and one state x."""

    mean: np.ndarray
    covariance: np.ndarray
    cross: np.ndarray  # Cov[y, x]
    state_mean: np.ndarray
