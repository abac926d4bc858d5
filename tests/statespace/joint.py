"""An oracle: all states and readings as one Gaussian, with flat priors handled by least squares."""

import numpy as np
from scipy.linalg import block_diag


def condition(F, H, Q, R, y, x0, P0, shifts=None, flat=()):
    """The mean (time, n), the covariance of the whole path, and the log evidence. Matrices are per time."""
    count, n = len(y), len(x0)
    response, mean, means, responses = np.eye(n, n * (count + 1)), np.asarray(x0, float), [], []
    for t in range(count):
        mean, response = F[t] @ mean + (0 if shifts is None else shifts[t]), F[t] @ response
        response[:, n * (t + 1) : n * (t + 2)] += np.eye(n)
        means.append(mean)
        responses.append(response)
    mean, response = np.concatenate(means), np.vstack(responses)
    cov, free = response @ block_diag(P0, *Q) @ response.T, response[:, list(flat)]
    seen = ~np.isnan(np.ravel(y))
    sensors = block_diag(*H)[seen]
    spread = sensors @ cov @ sensors.T + block_diag(*R)[np.ix_(seen, seen)]
    error, design = np.ravel(y)[seen] - sensors @ mean, sensors @ free
    gain, information = np.linalg.solve(spread, sensors @ cov).T, design.T @ np.linalg.solve(spread, design)
    start = np.linalg.solve(information, design.T @ np.linalg.solve(spread, error))
    error, left = error - design @ start, free - gain @ design
    evidence = -0.5 * (
        seen.sum() * np.log(2 * np.pi)
        + np.linalg.slogdet(spread)[1]
        + np.linalg.slogdet(information)[1]
        + error @ np.linalg.solve(spread, error)
    )
    cov = cov - gain @ sensors @ cov + left @ np.linalg.solve(information, left.T)
    return (mean + free @ start + gain @ error).reshape(count, n), cov, evidence


def blocks(cov, n):
    return np.array([cov[start : start + n, start : start + n] for start in range(0, len(cov), n)])
