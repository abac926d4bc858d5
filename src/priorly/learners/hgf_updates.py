"""The three ways in which a level of the HGF learns from the volatility of the level below.

Each takes the parent's prediction (`mean`, `var`) and a `ChildLevel`, and returns the parent's posterior
mean and variance.
"""

import math
from typing import NamedTuple

from priorly._numba.jit import inlined, lean

#: Log variances are held below this, so that no product of variances overflows.
LOG_CEILING = 200.0


class ChildLevel(NamedTuple):
    """The level below, just updated."""

    var_before: float  # its posterior variance at the previous step
    step_var: float  # the variance of its step, as predicted
    squared_move: float  # its posterior's mean square about its prediction
    kappa: float
    omega: float
    gap: float


@inlined
def step_variance_at(log_var: float, gap: float) -> float:
    return gap * math.exp(min(log_var, LOG_CEILING))


@inlined
def weight_and_error(child: ChildLevel, step_var: float) -> tuple[float, float]:
    """The step's share of the child's predicted variance, and the volatility prediction error."""
    inverse = 1.0 / (child.var_before + step_var)
    return step_var * inverse, child.squared_move * inverse - 1.0


@inlined
def _plus_curvature(precision: float, kappa: float, weight: float, error: float) -> float:
    """`precision` plus the likelihood's curvature. The error is known last, so it enters last."""
    factor = 0.5 * kappa * kappa * weight
    return (precision + factor * weight) + factor * (2.0 * weight - 1.0) * error


@inlined
def classic_update(mean: float, var: float, child: ChildLevel) -> tuple[float, float]:
    """Mathys et al. (2011). The variance that it returns can be negative, which is a failure."""
    weight, error = weight_and_error(child, child.step_var)
    precision = _plus_curvature(1.0 / var, child.kappa, weight, error)
    return mean + 0.5 * child.kappa * weight * error / precision, 1.0 / precision if precision else -1.0


@inlined
def enhanced_update(mean: float, var: float, child: ChildLevel) -> tuple[float, float]:
    """The mean moves first, and the curvature is taken where it lands."""
    weight, error = weight_and_error(child, child.step_var)
    mean += 0.5 * child.kappa * var * weight * error
    weight, error = weight_and_error(child, step_variance_at(child.kappa * mean + child.omega, child.gap))
    return mean, var / (1.0 + var * max(0.0, _plus_curvature(0.0, child.kappa, weight, error)))


@inlined
def unbounded_update(mean: float, var: float, child: ChildLevel, drifted: bool) -> tuple[float, float]:
    """Mathys et al. (2026): blend the quadratics at the prediction and at the posterior's other mode."""
    kappa, precision = child.kappa, 1.0 / var
    log_var = kappa * mean + child.omega
    step_var = step_variance_at(log_var, child.gap) if drifted else child.step_var
    weight, error = weight_and_error(child, step_var)
    if drifted:
        error = weight_and_error(child, child.step_var)[1]
    near_var = 1.0 / (precision + 0.5 * kappa * kappa * weight * (1.0 - weight))
    near = 0.5 * kappa * weight * error * near_var

    offset = 0.5 * kappa * kappa * var
    scaled_error = child.squared_move * offset
    argument = (
        scaled_error * (math.exp(offset) / step_var)
        if offset < 50.0 and 1e-80 < step_var < 1e80
        else math.inf
    )
    if 1e-200 < argument <= 64.0:
        root = _lambert_w(argument)
        mode_var = scaled_error / root
    else:
        root = _wright_omega(math.log(max(scaled_error, 1e-300)) + offset - log_var - math.log(child.gap))
        mode_var = scaled_error / root if root > 1.0 else step_variance_at(log_var + root - offset, child.gap)
    mode = (root - offset) * (1.0 / kappa)
    weight, error = weight_and_error(child, mode_var)
    far_precision = _plus_curvature(precision, kappa, weight, error)
    if far_precision <= 0.0:
        far_precision = precision + 0.5 * kappa * kappa * weight * (1.0 - weight)
    far_var = 1.0 / far_precision
    far = mode + (0.5 * kappa * weight * error - precision * mode) / far_precision
    if not (abs(far) < 1e100 and far_var > 0.0):
        return mean + near, near_var

    odds = _odds(
        child, log_var + kappa * near, log_var + kappa * far, precision * (far - near) * (far + near)
    )
    share = 1.0 / (1.0 + odds)
    blended_var = (1.0 - share) * near_var + share * far_var + share * (1.0 - share) * (near - far) ** 2
    return (mean + near) + share * (far - near), blended_var


@inlined
def _odds(child: ChildLevel, near_log_var: float, far_log_var: float, prior_gap: float) -> float:
    """The posterior density at the near point over that at the far one."""
    near = child.var_before + step_variance_at(near_log_var, child.gap)
    far = child.var_before + step_variance_at(far_log_var, child.gap)
    beyond = max(far_log_var, LOG_CEILING) - max(near_log_var, LOG_CEILING)
    exponent = 0.5 * (child.squared_move * (1.0 / far - 1.0 / near) + prior_gap + beyond)
    return math.sqrt(far / near) * math.exp(min(exponent, 400.0))


@inlined
def _fritsch_step(root: float, residual: float) -> float:
    """One fourth-order step (Fritsch, Shafer and Crowley) towards root + log(root) = constant."""
    above = 1.0 + root
    bend = 2.0 * above * (above + residual * (2.0 / 3.0))
    return root + root * residual * (bend - residual) / (above * (bend - 2.0 * residual))


@inlined
def _lambert_w(x: float) -> float:
    """Lambert's W up to 64. The rational start is within 5e-5, so one step reaches rounding."""
    above = 1.0 + x * (1.643205 + x * (0.4278624 + x * (0.01468477 + x * 1.442503e-05)))
    below = 1.0 + x * (2.6415007 + x * (1.5903641 + x * (0.2049625 + x * 0.0038523317)))
    root = x * above / below
    return _fritsch_step(root, math.log(below / above) - root)


@lean
def _wright_omega(log_x: float) -> float:
    """Lambert's W of exp(log_x), without overflow."""
    if log_x < 4.0:
        return _lambert_w(math.exp(log_x))
    log_log = math.log(log_x)
    root = log_x - log_log + log_log / log_x
    for _ in range(2 if log_x < 1e15 else 0):
        root = _fritsch_step(root, log_x - root - math.log(root))
    return root
