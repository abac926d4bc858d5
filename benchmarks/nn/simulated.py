"""Simulated tables of kinds that the public sets do not cover. Each function returns inputs and targets."""

import numpy as np


def friedman(rng, rows):
    """Friedman's first function: five inputs matter and five do not."""
    x = rng.uniform(size=(rows, 10))
    signal = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    return x, signal + rng.normal(size=rows)


def outliers(rng, rows):
    x, y = friedman(rng, rows)
    return x, y + 30 * rng.normal(size=rows) * (rng.uniform(size=rows) < 0.03)


def linear(rng, rows):
    x = rng.normal(size=(rows, 20))
    return x, x[:, :8] @ np.linspace(0.1, 0.6, 8) + rng.normal(size=rows)


def pure_noise(rng, rows):
    return rng.normal(size=(rows, 5)), rng.normal(size=rows)


def arm(rng, rows):
    """The distance from the tip of an arm with eight joints to a point."""
    angles = rng.uniform(-1.2, 1.2, size=(rows, 8))
    tip = np.exp(1j * np.cumsum(angles + 0.05 * rng.normal(size=angles.shape), axis=1)).sum(1)
    return angles, np.abs(tip - (3 + 2j))


def engine(rng, rows):
    """Nearly noiseless: wear, from collinear sensors that mostly follow the speed. Two are constant."""
    speed, wear, other = rng.integers(1, 10, rows) / 9, rng.uniform(size=rows), rng.uniform(size=rows)
    k = np.arange(1, 13)[:, None]
    sensors = speed ** (k / 4) * (1 + 0.02 * np.sin(k + 3 * speed) * wear + 0.01 * np.cos(2 * k) * other)
    x = np.column_stack([speed, *sensors.round(6), np.full(rows, 288.0), np.full(rows, 0.998)])
    return x, 0.95 + 0.05 * wear


def ratings(rng, rows):
    """Whole-number targets, a weak signal, skewed inputs, and a seventh of the rows entered twice."""
    z = rng.normal(size=(rows - rows // 7, 11))
    signal = 0.4 * z[:, 0] - 0.3 * np.tanh(z[:, 1]) + 0.15 * z[:, 2] * z[:, 0]
    y = np.round(5.6 + signal + 0.55 * rng.normal(size=len(z)))
    order = rng.permutation(np.arange(rows) % len(z))
    return np.exp(0.5 * z)[order], y[order]


def prices(rng, rows):
    """Long-tailed inputs and targets, a rare flag, a step and a ceiling."""
    z = rng.normal(size=(rows, 10)) + 0.7 * rng.normal(size=(rows, 1))
    flag = rng.uniform(size=rows) < 0.05
    signal = 0.25 * z[:, 0] - 0.2 * np.abs(z[:, 1]) + 0.2 * (z[:, 2] > 0.5) - 0.15 * z[:, 3] + 0.3 * flag
    y = np.minimum(22 * np.exp(signal + 0.12 * rng.normal(size=rows)), 50)
    return np.column_stack([z[:, :3], np.exp(z[:, 3:7]), z[:, 7:], flag]), y


def bursts(rng, rows):
    """One input; a wave whose noise is large only in the middle."""
    x = rng.uniform(-3, 3, size=(rows, 1))
    return x, np.sin(3 * x[:, 0]) + (0.03 + 0.5 * np.exp(-2 * x[:, 0] ** 2)) * rng.normal(size=rows)
