"""The prior and the noise at which the evidence for fixed weights is greatest."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from priorly.nn.curvature import Curvature
from priorly.nn.evidence import NO_INFORMATION, mackay_precisions
from priorly.nn.jacobian import join
from priorly.nn.modules.network import ModuleNetwork

PRIORS = ("input", "layer", "shared")
_MOST_ROUNDS = 200
# Large networks pay for each round with an eigendecomposition, and gain little from the last ones.
_FEW_WEIGHTS, _TIGHT, _LOOSE = 200, 1e-12, 2e-3
_LEAST_FREEDOM = 1e-3  # the residuals' degrees of freedom, which must stay positive
_WIDE_QUANTILE = 0.1  # of the other inputs' precisions, for an input without data


class ResidualSummary(NamedTuple):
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


def maximise_evidence(
    curvature: Curvature,
    weights: Tensor,
    groups: tuple[Tensor, int] | float,
    residuals: ResidualSummary | None,
) -> tuple[Tensor, float]:
    """MacKay's iteration (1992). Returns a prior precision per weight, and a factor for the noise precision.

    A number for `groups` fixes the prior precision; without `residuals` the noise is fixed.
    """
    fixed = isinstance(groups, float)
    members, inputs = (
        groups if isinstance(groups, tuple) else (torch.zeros_like(weights, dtype=torch.int64), 0)
    )
    precisions = weights.new_full((int(members.max()) + 1,), groups if isinstance(groups, float) else 1.0)
    factor, evidence = 1.0, -math.inf
    tolerance = _TIGHT if len(weights) < _FEW_WEIGHTS else _LOOSE
    for _ in range(0 if fixed and residuals is None else _MOST_ROUNDS):
        prior = precisions[members]
        covariance = curvature.covariance(prior / factor)
        before, evidence = evidence, -0.5 * (float(prior @ weights.square()) + covariance.log_det_ratio())
        effective_parameters = covariance.effective_parameters()
        total = float(effective_parameters.sum())
        if residuals:
            evidence += 0.5 * (residuals.size * math.log(factor) - factor * residuals.squares)
            factor = max(residuals.size - total, _LEAST_FREEDOM) / residuals.squares
        if not fixed:
            precisions = mackay_precisions(weights, effective_parameters, members, precisions)
            _widen_unseen(
                precisions[:inputs],
                torch.zeros_like(precisions).index_add_(0, members, effective_parameters)[:inputs],
            )
        if abs(evidence - before) < tolerance * (1 + total):
            break
    return precisions[members], factor


def _widen_unseen(precisions: Tensor, effective_parameters: Tensor) -> None:
    """An input that was always zero gets a wide prior, as rarely used ones do."""
    unseen = effective_parameters <= NO_INFORMATION
    if unseen.any() and not unseen.all():
        precisions[unseen] = precisions[~unseen].quantile(_WIDE_QUANTILE)
