"""A hidden Markov chain on a grid of log variances, which drifts to a neighbour or leaps anywhere."""

import math

from priorly._arrays import Floats
from priorly._numba.jit import lean, lean_kernel


@lean
def transition(source: Floats, drift: float, leap: float, target: Floats) -> None:
    """One transition. It is symmetric, so it serves both passes."""
    size, total = len(source), 0.0
    for level in range(size):
        total += source[level]
    stay, move, anywhere = (1.0 - leap) * (1.0 - drift), 0.5 * (1.0 - leap) * drift, leap * total / size
    for level in range(1, size - 1):
        target[level] = stay * source[level] + move * (source[level - 1] + source[level + 1]) + anywhere
    target[0] = (stay + move) * source[0] + move * source[1] + anywhere
    target[-1] = (stay + move) * source[-1] + move * source[-2] + anywhere


@lean_kernel
def forward(emissions: Floats, drift: float, leap: float, predicted: Floats) -> float:
    """The log evidence. `predicted` has one more row than `emissions`, and then one to work in."""
    size, evidence, product, filtered = emissions.shape[1], 0.0, 1.0, predicted[-1]
    for level in range(size):
        predicted[0, level] = 1.0 / size
    for index in range(len(emissions)):
        total = 0.0
        for level in range(size):
            filtered[level] = predicted[index, level] * emissions[index, level]
            total += filtered[level]
        for level in range(size):
            filtered[level] *= 1.0 / total
        transition(filtered, drift, leap, predicted[index + 1])
        product *= total
        if not 1e-100 < product < 1e100:
            evidence, product = evidence + math.log(product), 1.0
    return evidence + math.log(product)


@lean_kernel
def backward(
    emissions: Floats, drift: float, leap: float, predicted: Floats, work: Floats, leaps: Floats
) -> None:
    """Replace `emissions` by the posterior of each row's level. `leaps` gets the probability of one there."""
    size, later, joint = emissions.shape[1], work[0], work[1]
    for level in range(size):
        later[level] = 1.0
    for index in range(len(emissions) - 1, -1, -1):
        total = weight = 0.0
        for level in range(size):
            joint[level] = emissions[index, level] * later[level]
            total += joint[level] * predicted[index, level]
            weight += joint[level]
        leaps[index] = leap * weight / (size * total)
        for level in range(size):
            emissions[index, level] = joint[level] * predicted[index, level] * (1.0 / total)
            joint[level] *= 1.0 / weight
        transition(joint, drift, leap, later)
