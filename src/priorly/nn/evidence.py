"""The fixed-point updates of prior precisions in the evidence framework (MacKay, 1992)."""

import torch
from torch import Tensor

# Precisions stay in a range where the factorisations keep some accuracy.
WEAKEST_PRIOR, STRONGEST_PRIOR = 1e-30, 1e30
#: An effective number of parameters below this is only rounding.
NO_INFORMATION = 1e-8


def mackay_precisions(
    weights: Tensor, effective_parameters: Tensor, groups: Tensor, current: Tensor, pooled: int = 0
) -> Tensor:
    """Per group, the effective number of parameters over their sum of squares.

    The first `pooled` groups each borrow one weight's worth of their common precision, which keeps many
    small groups from fitting noise. A group of which the data say nothing keeps its `current` precision.
    """
    counts = torch.zeros_like(current).index_add_(0, groups, effective_parameters)
    squares = torch.zeros_like(current).index_add_(0, groups, weights.square())
    if counts[:pooled].sum() > NO_INFORMATION:
        squares[:pooled] += squares[:pooled].sum() / counts[:pooled].sum()
        counts[:pooled] += 1
    return torch.where(
        counts > NO_INFORMATION, (counts / squares).clamp(WEAKEST_PRIOR, STRONGEST_PRIOR), current
    )
