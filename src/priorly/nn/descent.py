"""Minimising a loss over the weights, with the posterior covariance as the preconditioner.

PyTorch's and SciPy's L-BFGS take no preconditioner, which is where all the speed is here.
"""

from collections import deque
from collections.abc import Callable
from typing import TypeAlias

from torch import Tensor

Loss: TypeAlias = Callable[[Tensor], tuple[float, Tensor]]

_HISTORY = 10
_BACKTRACKS = 12


def descend(
    loss: Loss, weights: Tensor, precondition: Callable[[Tensor], Tensor], steps: int, tolerance: float
) -> Tensor:
    """L-BFGS. It stops early once a step promises less than `tolerance`, in the loss's units."""
    value, gradient = loss(weights)
    history: deque[tuple[Tensor, Tensor, Tensor, float]] = deque(maxlen=_HISTORY)
    conditioned = precondition(gradient)
    scale = 1.0
    for _ in range(steps):
        direction = _direction(gradient, conditioned, history, scale)
        promise = float(gradient @ direction)
        if promise < tolerance:
            break
        length = 1.0
        for _ in range(_BACKTRACKS):
            trial = weights.add(direction, alpha=-length)
            new_value, new_gradient = loss(trial)
            if new_value <= value - 1e-4 * length * promise:
                break
            parabola_minimum = length * promise / (2 * (new_value - value + length * promise))
            length *= min(0.5, max(0.1, parabola_minimum))
        else:
            # Rounding in the loss hides whatever is left to gain.
            break
        new_conditioned = precondition(new_gradient)
        moved, turned, turned_conditioned = (
            trial - weights,
            new_gradient - gradient,
            new_conditioned - conditioned,
        )
        bend, size = float(moved @ turned), float(turned @ turned_conditioned)
        if bend > 0 and size > 0:
            history.append((moved, turned, turned_conditioned, bend))
            scale = bend / size
        weights, value, gradient, conditioned = trial, new_value, new_gradient, new_conditioned
    return weights


def _direction(
    gradient: Tensor, conditioned: Tensor, history: deque[tuple[Tensor, Tensor, Tensor, float]], scale: float
) -> Tensor:
    """The two-loop recursion. The preconditioner is linear, so its stored products serve again."""
    gradient, direction = gradient.clone(), conditioned.clone()
    shares = []
    for moved, turned, turned_conditioned, bend in reversed(history):
        shares.append(float(moved @ gradient) / bend)
        gradient.sub_(turned, alpha=shares[-1])
        direction.sub_(turned_conditioned, alpha=shares[-1])
    direction *= scale
    for (moved, turned, _, bend), share in zip(history, reversed(shares), strict=True):
        direction.add_(moved, alpha=share - float(turned @ direction) / bend)
    return direction
