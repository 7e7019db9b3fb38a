"""Second-order operators on a stretched, staggered grid with one layer of ghost cells.

Along each axis, `r` holds the inverse cell widths and `g` the inverse gaps between cell centres.
"""

import numpy as np
from numba import njit

F = np.float32
kernel = njit(fastmath=True, error_model="numpy")


# fmt: off
@kernel
def momentum(u, v, w, hu, hv, hw, rx, gx, ry, gy, rz, nu):
    """Diffusion less convection of each component, into hu, hv and hw. A 2D flow skips w."""
    q, two = F(0.25), F(2)
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            e, we, n, s = rx[i] * gx[i], rx[i] * gx[i - 1], ry[j] * gy[j], ry[j] * gy[j - 1]
            ue, uw, vn, vs = gx[i] * rx[i + 1], gx[i] * rx[i], gy[j] * ry[j + 1], gy[j] * ry[j]
            ax, bx, ay, by = rx[i], gx[i], ry[j], gy[j]
            for m in range(u.shape[2] - 2):
                k = m + 1
                c = u[i, j, k]
                hu[i, j, k] = nu * (
                    ue * (u[i + 1, j, k] - c) + uw * (u[i - 1, j, k] - c)
                    + n * (u[i, j + 1, k] - c) + s * (u[i, j - 1, k] - c)
                    + rz * rz * (u[i, j, k + 1] + u[i, j, m] - two * c)
                ) - q * (
                    bx * ((u[i + 1, j, k] + c) ** 2 - (u[i - 1, j, k] + c) ** 2)
                    + ay * ((u[i, j + 1, k] + c) * (v[i, j, k] + v[i + 1, j, k])
                            - (u[i, j - 1, k] + c) * (v[i, j - 1, k] + v[i + 1, j - 1, k]))
                    + rz * ((u[i, j, k + 1] + c) * (w[i, j, k] + w[i + 1, j, k])
                            - (u[i, j, m] + c) * (w[i, j, m] + w[i + 1, j, m]))
                )
            for m in range(u.shape[2] - 2):
                k = m + 1
                c = v[i, j, k]
                hv[i, j, k] = nu * (
                    e * (v[i + 1, j, k] - c) + we * (v[i - 1, j, k] - c)
                    + vn * (v[i, j + 1, k] - c) + vs * (v[i, j - 1, k] - c)
                    + rz * rz * (v[i, j, k + 1] + v[i, j, m] - two * c)
                ) - q * (
                    ax * ((v[i + 1, j, k] + c) * (u[i, j, k] + u[i, j + 1, k])
                          - (v[i - 1, j, k] + c) * (u[i - 1, j, k] + u[i - 1, j + 1, k]))
                    + by * ((v[i, j + 1, k] + c) ** 2 - (v[i, j - 1, k] + c) ** 2)
                    + rz * ((v[i, j, k + 1] + c) * (w[i, j, k] + w[i, j + 1, k])
                            - (v[i, j, m] + c) * (w[i, j, m] + w[i, j + 1, m]))
                )
            if u.shape[2] == 3:
                continue
            for m in range(u.shape[2] - 2):
                k = m + 1
                c = w[i, j, k]
                hw[i, j, k] = nu * (
                    e * (w[i + 1, j, k] - c) + we * (w[i - 1, j, k] - c)
                    + n * (w[i, j + 1, k] - c) + s * (w[i, j - 1, k] - c)
                    + rz * rz * (w[i, j, k + 1] + w[i, j, m] - two * c)
                ) - q * (
                    ax * ((w[i + 1, j, k] + c) * (u[i, j, k] + u[i, j, k + 1])
                          - (w[i - 1, j, k] + c) * (u[i - 1, j, k] + u[i - 1, j, k + 1]))
                    + ay * ((w[i, j + 1, k] + c) * (v[i, j, k] + v[i, j, k + 1])
                            - (w[i, j - 1, k] + c) * (v[i, j - 1, k] + v[i, j - 1, k + 1]))
                    + rz * ((w[i, j, k + 1] + c) ** 2 - (w[i, j, m] + c) ** 2)
                )
# fmt: on


@kernel
def advance(a, new, old, fluid, dt, last_i, last_j):
    """An Adams-Bashforth step, after which the body holds its share of each cell at rest."""
    for i in range(1, last_i + 1):
        for j in range(1, last_j + 1):
            f = fluid[i, j]
            for k in range(a.shape[2]):
                a[i, j, k] = f * (a[i, j, k] + dt * (F(1.5) * new[i, j, k] - F(0.5) * old[i, j, k]))


@kernel
def divergence(u, v, w, rx, ry, rz, out):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            ax, ay = rx[i + 1], ry[j + 1]
            for k in range(out.shape[2]):
                out[i, j, k] = (
                    ax * (u[i + 1, j + 1, k + 1] - u[i, j + 1, k + 1])
                    + ay * (v[i + 1, j + 1, k + 1] - v[i + 1, j, k + 1])
                    + rz * (w[i + 1, j + 1, k + 1] - w[i + 1, j + 1, k])
                )


@kernel
def subtract_gradient(u, v, w, p, gx, gy, rz):
    """Periodic in z, with no gradient through the other boundaries."""
    nx, ny, nz = p.shape
    for i in range(nx):
        for j in range(ny):
            i1, j1, bx, by = min(i + 1, nx - 1), min(j + 1, ny - 1), gx[i + 1], gy[j + 1]
            for k in range(nz):
                u[i + 1, j + 1, k + 1] -= bx * (p[i1, j, k] - p[i, j, k])
            for k in range(nz):
                v[i + 1, j + 1, k + 1] -= by * (p[i, j1, k] - p[i, j, k])
            for k in range(nz - 1):
                w[i + 1, j + 1, k + 1] -= rz * (p[i, j, k + 1] - p[i, j, k])
            w[i + 1, j + 1, nz] -= rz * (p[i, j, 0] - p[i, j, nz - 1])


@kernel
def tridiagonal(b, lower, upper, pivot):
    """Solve in place along the first axis, with the pivots already found."""
    for m in range(b.shape[1]):
        b[0, m] *= pivot[0, m]
    for i in range(1, b.shape[0]):
        for m in range(b.shape[1]):
            b[i, m] = (b[i, m] - lower[i] * b[i - 1, m]) * pivot[i, m]
    for i in range(b.shape[0] - 2, -1, -1):
        for m in range(b.shape[1]):
            b[i, m] -= upper[i] * pivot[i, m] * b[i + 1, m]


def neumann_bands(r, g):
    lower, upper = r[1:-1] * g[:-2].astype(float), r[1:-1] * g[1:-1].astype(float)
    lower[0] = upper[-1] = 0
    return lower, upper


def poisson_solver(rx, gx, ry, gy, rz, nz):
    """Diagonalise y and z once; each solve is then tridiagonal in x."""
    lower, upper = neumann_bands(ry, gy)
    root = 1 / np.sqrt(ry[1:-1].astype(float))
    along_y = np.diag(-lower - upper) + np.diag(lower[1:], -1) + np.diag(upper[:-1], 1)
    ly, qy = np.linalg.eigh(root[:, None] * along_y / root)
    eye = np.eye(nz)
    lz, qz = np.linalg.eigh(float(rz) ** 2 * (np.roll(eye, 1, 0) + np.roll(eye, -1, 0) - 2 * eye))
    lower, upper = neumann_bands(rx, gx)
    diagonal = (ly[:, None] + lz).ravel() - (lower + upper)[:, None]
    diagonal[-1, -1] *= 2  # pins the pressure level
    pivot = 1 / diagonal
    for i in range(1, len(pivot)):
        pivot[i] = 1 / (diagonal[i] - lower[i] * upper[i - 1] * pivot[i - 1])
    to_y, from_y, qz = (qy.T * root).astype(F), (qy / root[:, None]).astype(F), qz.astype(F)
    bands = lower.astype(F), upper.astype(F), pivot.astype(F)

    def solve(b):
        if nz == 1:
            modal = b[..., 0] @ to_y.T
            tridiagonal(modal, *bands)
            return (modal @ from_y.T)[..., None]
        modal = to_y @ (b.reshape(-1, nz) @ qz).reshape(b.shape)
        tridiagonal(modal.reshape(len(b), -1), *bands)
        return ((from_y @ modal).reshape(-1, nz) @ qz.T).reshape(b.shape)

    return solve
