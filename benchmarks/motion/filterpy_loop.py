"""Constant velocity at uneven times, as a filterpy user writes it. As a script, it smooths a CSV file."""

import bisect
import sys

import numpy as np
from filterpy import kalman
from scipy import optimize

DENSITY, NOISE = 0.5, 2.0


class Loop:
    """F and Q are built about as quickly as NumPy allows, and faster than by filterpy's own helpers."""

    def __init__(self, dims, density=DENSITY, noise=NOISE):
        self.n = n = 2 * dims
        self.peer = kalman.KalmanFilter(n, dims)
        self.peer.H, self.peer.R = np.eye(dims, n), noise * np.eye(dims)
        self.identity, self.drift = np.eye(n), np.eye(n, k=dims)
        parts = ([[1, 0], [0, 0]], [[0, 1], [1, 0]], [[0, 0], [0, 1]])
        self.terms = density * np.array([np.kron(part, np.eye(dims)).ravel() for part in parts])

    def start(self):
        self.peer.x, self.peer.P = np.zeros(self.n), 10 * self.identity

    def step(self, reading, gap):
        F = self.identity + gap * self.drift
        Q = np.dot((gap**3 / 3, gap**2 / 2, gap), self.terms).reshape(self.n, self.n)
        self.peer.predict(F=F, Q=Q)
        self.peer.update(reading)
        return self.peer.x, self.peer.P, F, Q

    def steps(self, y, t):
        self.start()
        return map(self.step, y, np.diff(t, prepend=t[0]).tolist())

    def filter(self, y, t):
        return _stacked(self.steps(y, t), 2)

    def smooth(self, y, t):
        return self.peer.rts_smoother(*_stacked(self.steps(y, t), 4))[:2]

    def lagged(self, y, t, lag):
        """After each reading, the smoothed mean `lag` rows back."""
        parts = _stacked(self.steps(y, t), 4)
        return [
            self.peer.rts_smoother(*(part[row : row + lag + 1] for part in parts))[0][0]
            for row in range(len(y) - lag)
        ]

    def late(self, y, t):
        """Readings in any order: go back to the belief before each, and filter the later ones again."""
        times, readings, beliefs = [], [], []
        for reading, time in zip(y, t, strict=True):
            place = bisect.bisect(times, time)
            times.insert(place, time)
            readings.insert(place, reading)
            del beliefs[place:]
            if place:
                self.peer.x, self.peer.P = beliefs[-1]
            else:
                self.start()
            for row in range(place, len(times)):
                beliefs.append(self.step(readings[row], times[row] - times[max(row - 1, 0)])[:2])
        return beliefs[-1]


def fit(y, t):
    def cost(logs):
        loop = Loop(y.shape[1], *np.exp(logs))
        errors, spreads = _stacked(((loop.peer.y, loop.peer.S) for _ in loop.steps(y, t)), 2)
        return (errors * np.linalg.solve(spreads, errors[..., None])[..., 0]).sum() + np.linalg.slogdet(
            spreads
        )[1].sum()

    return np.exp(optimize.minimize(cost, [0.0, 0.0], method="L-BFGS-B").x)


def _stacked(steps, count):
    return [np.array(part) for part in list(zip(*steps, strict=True))[:count]]


if __name__ == "__main__":
    table = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1)
    means, _ = Loop(2).smooth(table[:, 1:], table[:, 0])
    np.savetxt(sys.argv[2], means[:, :2], delimiter=",", header="x,y", comments="")
