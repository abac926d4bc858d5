"""The range-and-bearing problem, and filterpy's filters set up for it."""

import numpy as np
from filterpy import kalman

import priorly as pr

X0, P0 = np.array([100.0, 50.0, 1.0, 0.5]), np.diag([9.0, 9.0, 0.1, 0.1])
Q, R = 0.01 * np.kron([[1 / 3, 1 / 2], [1 / 2, 1]], np.eye(2)), np.diag([1.0, 4e-4])
GLIDE = np.eye(4) + np.eye(4, k=2)


def glide(x, dt=1.0):
    return np.array([x[0] + dt * x[2], x[1] + dt * x[3], x[2], x[3]])


def radar(x):
    return np.array([np.hypot(x[0], x[1]), np.arctan2(x[1], x[0])])


def glide_jacobian(x):
    return GLIDE


def radar_jacobian(x):
    square = x[0] ** 2 + x[1] ** 2
    length = np.sqrt(square)
    return np.array([[x[0] / length, x[1] / length, 0.0, 0.0], [-x[1] / square, x[0] / square, 0.0, 0.0]])


RADAR = pr.NonlinearKalman(glide, radar, Q, R, X0, P0, f_jacobian=glide_jacobian, h_jacobian=radar_jacobian)


def radar_readings(steps):
    """A path that stays clear of the bearing's seam, for which filterpy would need more functions."""
    return RADAR.replace(Q=Q / steps).simulate(steps, seed=0)


def filterpy_unscented(f=glide, h=radar):
    points = kalman.MerweScaledSigmaPoints(4, 1, 2, 0)
    return _prepared(kalman.UnscentedKalmanFilter(4, 2, 1.0, h, f, points))


def filterpy_smoothed(y, f=glide, h=radar):
    peer = filterpy_unscented(f, h)
    return peer.rts_smoother(*peer.batch_filter(y))[:2]


def filterpy_extended(y, h=radar, h_jacobian=radar_jacobian):
    """It multiplies by the matrix F, where Priorly calls f and its Jacobian."""
    peer = _prepared(kalman.ExtendedKalmanFilter(4, 2))
    peer.F, means, covs = GLIDE, np.empty((len(y), 4)), np.empty((len(y), 4, 4))
    for row, reading in enumerate(y):
        peer.predict()
        peer.update(reading, h_jacobian, h)
        means[row], covs[row] = peer.x, peer.P
    return means, covs


def _prepared(peer):
    peer.x, peer.P, peer.Q, peer.R = X0.copy(), P0.copy(), Q, R
    return peer
