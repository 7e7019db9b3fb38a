"""The expected error of a layout, and what each further site would take off it."""

from dataclasses import dataclass, replace

import numpy as np

NOISE_FLOOR = 1e-4  # a variance, so 1% of the fluctuations: no layout should rely on exact sensors


def adjoint(matrices: np.ndarray) -> np.ndarray:
    return matrices.conj().swapaxes(-1, -2)


@dataclass(frozen=True)
class Prior:
    """A Gaussian state x, independent between frequency bands. A site reads `operator.T @ x + noise`."""

    operator: np.ndarray  # (mode, channel, site); zero for a channel that the site lacks
    noise: np.ndarray  # (channel, site) variance
    spectrum: np.ndarray  # (band, mode, mode); its mean is the covariance. One band if time does not help.
    weight: np.ndarray  # (mode, mode): an error e in x costs eᵀ weight e

    def take(self, sites: np.ndarray | list[int]) -> "Prior":
        return replace(self, operator=self.operator[:, :, sites], noise=self.noise[:, sites])


class Posterior:
    """The state's covariance P given the `chosen` sites, kept up to date by low-rank steps."""

    def __init__(self, prior: Prior) -> None:
        self.prior, self.chosen = prior, list[int]()
        self.covariance = prior.spectrum.copy()
        self.noise = prior.noise + NOISE_FLOOR
        self.operator = np.ascontiguousarray(prior.operator, float)
        # For the channels H of every site, as (channel, channel, band, site): Hᵀ P H and Hᵀ P weight P H.
        self.own = np.stack([self._forms(band) for band in self.covariance], 2)
        self.reach = np.stack([self._forms(band @ prior.weight @ band) for band in self.covariance], 2)

    @property
    def error(self) -> float:
        return float(np.sum(self.covariance.real.mean(0) * self.prior.weight))

    def gains(self) -> np.ndarray:
        """The fall in `error` from each site: its channels condition each other, one at a time."""
        own, reach, total = self.own, self.reach, np.zeros(self.noise.shape[1])
        for noise in self.noise:
            inverse = 1 / (own[0, 0].real.clip(0) + noise)
            total += (reach[0, 0].real * inverse).mean(0)
            share = own[1:, :1] * inverse
            pull = (reach[:1, 1:] - reach[0, 0] / 2 * share.swapaxes(0, 1).conj()) * share
            own, reach = own[1:, 1:] - share * own[:1, 1:], reach[1:, 1:] - pull - pull.swapaxes(0, 1).conj()
        return total

    def add(self, site: int) -> None:
        operator = self.operator[:, :, site]
        cross = self.covariance @ operator
        root = np.linalg.cholesky(operator.T @ cross + np.diag(self.noise[:, site]))
        self._update(cross @ adjoint(np.linalg.inv(root)), -1)
        self.chosen.append(site)

    def remove(self, site: int) -> None:
        self._update(self.lost(site), 1)
        self.chosen.remove(site)

    def lost(self, site: int) -> np.ndarray:
        """U such that P grows by U Uᴴ without `site`. From the prior, as undoing a step loses digits."""
        order = [*(other for other in self.chosen if other != site), site]
        operator = self.operator[:, :, order].swapaxes(1, 2).reshape(len(self.operator), -1)
        cross = self.prior.spectrum @ operator
        joint = operator.T @ cross + np.diag(self.noise[:, order].T.ravel())
        root = np.linalg.cholesky(joint)
        return cross @ np.linalg.solve(adjoint(root), np.eye(operator.shape[1])[None, :, -len(self.noise) :])

    def _update(self, factor: np.ndarray, sign: int) -> None:
        weighted = self.prior.weight @ factor
        mixed = self.covariance @ weighted + sign / 2 * factor @ (adjoint(factor) @ weighted)
        self.covariance += sign * factor @ adjoint(factor)
        seen, pulled = np.split(self._seen(np.concatenate([factor, mixed], 2).transpose(2, 0, 1)), 2)
        for a, b in zip(np.moveaxis(seen, 2, 1), np.moveaxis(pulled, 2, 1), strict=True):
            signed = sign * a[:, None]
            self.own += signed * a.conj()
            cross = signed * b.conj()
            self.reach += cross + cross.swapaxes(0, 1).conj()

    def _seen(self, vectors: np.ndarray) -> np.ndarray:
        """(..., mode) vectors at every channel and site, in real products."""
        if np.iscomplexobj(vectors):
            real, imaginary = self._seen(np.stack([vectors.real, vectors.imag]))
            return real + 1j * imaginary
        return np.tensordot(vectors, self.operator, 1)

    def _forms(self, matrix: np.ndarray) -> np.ndarray:
        real = np.einsum("kcs,kds->cds", self.operator, self._seen(matrix.real))
        if not np.iscomplexobj(matrix):
            return real
        return real + 1j * np.einsum("kcs,kds->cds", self.operator, self._seen(matrix.imag))
