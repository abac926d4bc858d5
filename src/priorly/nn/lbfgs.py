"""L-BFGS (Liu and Nocedal, 1989), with the posterior covariance as the preconditioner.

PyTorch's and SciPy's L-BFGS take no preconditioner, which is where all the speed is here.
"""

from collections import deque
from collections.abc import Callable
from typing import TypeAlias

from torch import Tensor

Loss: TypeAlias = Callable[[Tensor], tuple[float, Tensor]]

_HISTORY = 10
_BACKTRACKS = 12
_ARMIJO = 1e-4  # the usual constant of sufficient decrease (Nocedal and Wright, 2006, section 3.1)
_SHORTEST_CUT, _LONGEST_CUT = 0.1, 0.5  # the usual safeguards of a backtracking step


def lbfgs(
    loss: Loss, weights: Tensor, precondition: Callable[[Tensor], Tensor], steps: int, tolerance: float
) -> Tensor:
    """Minimise `loss`. It stops early once a step promises less than `tolerance`, in the loss's units."""
    value, gradient = loss(weights)
    history: deque[tuple[Tensor, Tensor, Tensor, float]] = deque(maxlen=_HISTORY)
    conditioned = precondition(gradient)
    scale = 1.0
    for _ in range(steps):
        direction = _direction(gradient, conditioned, history, scale)
        predicted_decrease = float(gradient @ direction)
        if predicted_decrease < tolerance:
            break
        length = 1.0
        for _ in range(_BACKTRACKS):
            trial = weights.add(direction, alpha=-length)
            new_value, new_gradient = loss(trial)
            if new_value <= value - _ARMIJO * length * predicted_decrease:
                break
            parabola_minimum = (
                length * predicted_decrease / (2 * (new_value - value + length * predicted_decrease))
            )
            length *= min(_LONGEST_CUT, max(_SHORTEST_CUT, parabola_minimum))
        else:
            # Rounding in the loss hides whatever is left to gain.
            break
        new_conditioned = precondition(new_gradient)
        s, y, conditioned_y = (
            trial - weights,
            new_gradient - gradient,
            new_conditioned - conditioned,
        )
        sy, size = float(s @ y), float(y @ conditioned_y)
        if sy > 0 and size > 0:
            history.append((s, y, conditioned_y, sy))
            scale = sy / size
        weights, value, gradient, conditioned = trial, new_value, new_gradient, new_conditioned
    return weights


def _direction(
    gradient: Tensor, conditioned: Tensor, history: deque[tuple[Tensor, Tensor, Tensor, float]], scale: float
) -> Tensor:
    """The two-loop recursion. The preconditioner is linear, so its stored products serve again."""
    gradient, direction = gradient.clone(), conditioned.clone()
    alphas = []
    for s, y, conditioned_y, sy in reversed(history):
        alphas.append(float(s @ gradient) / sy)
        gradient.sub_(y, alpha=alphas[-1])
        direction.sub_(conditioned_y, alpha=alphas[-1])
    direction *= scale
    for (s, y, _, sy), alpha in zip(history, reversed(alphas), strict=True):
        direction.add_(s, alpha=alpha - float(y @ direction) / sy)
    return direction
