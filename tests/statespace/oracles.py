"""Answers by other mathematics, and the range-and-bearing problem."""

import numpy as np
from scipy import linalg, stats


def van_loan(A, spread, B, gap):
    """F, Q and the controls' matrix from matrix exponentials."""
    n = len(A)
    blocks = linalg.expm(np.block([[-A, spread], [np.zeros((n, n)), A.T]]) * gap)
    pushed = linalg.expm(np.block([[A, B], [np.zeros((B.shape[1], n + B.shape[1]))]]) * gap)
    return blocks[n:, n:].T, blocks[n:, n:].T @ blocks[:n, n:], pushed[:n, n:]


def constant_velocity(dims, density):
    """A, the noise's spread and B."""
    entry = np.eye(2 * dims, dims, -dims)
    return np.eye(2 * dims, k=dims), density * entry @ entry.T, entry


def joint_gaussian(dynamics, H, R, x0, P0, y, gaps, u=None):
    """Each state's mean and covariance given all of `y`, and the evidence, by one dense solve."""
    n, count = len(x0), len(y)
    loads, spreads, mean, means = np.eye(n, n * (count + 1)), [P0], np.array(x0, float), []
    stacked = []
    for row, gap in enumerate(gaps):
        F, Q, B = van_loan(*dynamics, gap)
        mean = F @ mean + (0 if u is None else B @ u[row])
        loads = F @ loads + np.eye(n, n * (count + 1), n * (row + 1))
        means.append(mean), stacked.append(loads), spreads.append(Q)
    loads, mean, seen = np.vstack(stacked), np.concatenate(means), ~np.isnan(y.ravel())
    cov, sensors = loads @ linalg.block_diag(*spreads) @ loads.T, np.kron(np.eye(count), H)[seen]
    noise = linalg.block_diag(*np.broadcast_to(R, (count, len(H), len(H))))[seen][:, seen]
    spread, error = sensors @ cov @ sensors.T + noise, y.ravel()[seen] - sensors @ mean
    gain = np.linalg.solve(spread, sensors @ cov).T
    blocks = (cov - gain @ sensors @ cov).reshape(count, n, count, n)[np.arange(count), :, np.arange(count)]
    return (
        (mean + gain @ error).reshape(count, n),
        blocks,
        stats.multivariate_normal(cov=spread).logpdf(error),
    )


def glide(x):
    return np.array([x[0] + x[2], x[1] + x[3], x[2], x[3]])


def radar(x):
    return np.array([np.hypot(x[0], x[1]), np.arctan2(x[1], x[0])])


def radar_jacobian(x):
    square = x[0] ** 2 + x[1] ** 2
    return np.array([[x[0], x[1], 0, 0] / np.sqrt(square), [-x[1], x[0], 0, 0] / square])


GLIDE = np.eye(4) + np.eye(4, k=2)
# The path crosses the negative x axis, where the bearing jumps from pi to -pi.
RADAR = {
    "Q": 0.01 * np.kron([[1 / 3, 1 / 2], [1 / 2, 1]], np.eye(2)),
    "R": np.diag([1.0, 0.02**2]),
    "x0": np.array([-120.0, 40.0, 0.5, -2.0]),
    "P0": np.diag([9.0, 9.0, 0.1, 0.1]),
}


def assert_close(found, expected, tolerance=1e-9):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
