"""The prior and the noise at which the evidence for fixed weights is greatest."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from priorly.nn.curvature import Curvature
from priorly.nn.evidence import best_precisions
from priorly.nn.jacobian import join
from priorly.nn.modules.network import ModuleNetwork

PRIORS = ("input", "layer", "shared")
_MOST_ROUNDS = 200


class Residuals(NamedTuple):
    """How many there are, and their sum of squares under the noise that the curvature was built with."""

    size: int
    squares: float


def prior_groups(network: ModuleNetwork, prior: str) -> tuple[Tensor, int]:
    """Each weight's group, and how many of the first groups stand for one input each."""
    first = network.units[0].layer
    dense = first is not None and isinstance(network.module.get_submodule(first), torch.nn.Linear)
    inputs = network.shapes[0][1] if prior == "input" and dense and len(network.shapes) > 1 else 0
    groups = [
        torch.full(shape, 0 if prior == "shared" else layer + max(inputs - 1, 0))
        for layer, shape in enumerate(network.shapes)
    ]
    if inputs:
        groups[0] = torch.arange(inputs).expand(network.shapes[0])
    return join(groups).to(network.like.device), inputs


def tune(
    curvature: Curvature, weights: Tensor, groups: tuple[Tensor, int] | float, residuals: Residuals | None
) -> tuple[Tensor, float]:
    """MacKay's iteration. Returns a prior precision per weight, and a factor for the noise precision.

    A number for `groups` fixes the prior precision; without `residuals` the noise is fixed.
    """
    fixed = isinstance(groups, float)
    members, inputs = (
        groups if isinstance(groups, tuple) else (torch.zeros_like(weights, dtype=torch.int64), 0)
    )
    precisions = weights.new_full((int(members.max()) + 1,), groups if isinstance(groups, float) else 1.0)
    factor, evidence = 1.0, -math.inf
    # Large networks pay for each round with an eigendecomposition, and gain little from the last ones.
    tolerance = 1e-12 if len(weights) < 200 else 2e-3
    for _ in range(0 if fixed and residuals is None else _MOST_ROUNDS):
        prior = precisions[members]
        covariance = curvature.covariance(prior / factor)
        before, evidence = evidence, -0.5 * (float(prior @ weights.square()) + covariance.log_det_ratio())
        determined = covariance.determined()
        total = float(determined.sum())
        if residuals:
            evidence += 0.5 * (residuals.size * math.log(factor) - factor * residuals.squares)
            factor = max(residuals.size - total, 1e-3) / residuals.squares
        if not fixed:
            precisions = best_precisions(weights, determined, members, precisions)
            _widen_unseen(
                precisions[:inputs], torch.zeros_like(precisions).index_add_(0, members, determined)[:inputs]
            )
        if abs(evidence - before) < tolerance * (1 + total):
            break
    return precisions[members], factor


def _widen_unseen(precisions: Tensor, determined: Tensor) -> None:
    """An input that was always zero gets a wide prior, as rarely used ones do."""
    unseen = determined <= 1e-8
    if unseen.any() and not unseen.all():
        precisions[unseen] = precisions[~unseen].quantile(0.1)
