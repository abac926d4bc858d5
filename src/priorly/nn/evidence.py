"""MacKay's updates of prior precisions towards the maximum of the evidence."""

import torch
from torch import Tensor

# Precisions stay in a range where the factorisations keep some accuracy.
WEAKEST_PRIOR, STRONGEST_PRIOR = 1e-30, 1e30


def best_precisions(
    weights: Tensor, determined: Tensor, groups: Tensor, current: Tensor, pooled: int = 0
) -> Tensor:
    """Per group, the number of weights that the data determine over their sum of squares.

    The first `pooled` groups each borrow one weight's worth of their common precision, which keeps many
    small groups from fitting noise. A group of which the data say nothing keeps its `current` precision.
    """
    counts = torch.zeros_like(current).index_add_(0, groups, determined)
    squares = torch.zeros_like(current).index_add_(0, groups, weights.square())
    if counts[:pooled].sum() > 1e-8:
        squares[:pooled] += squares[:pooled].sum() / counts[:pooled].sum()
        counts[:pooled] += 1
    return torch.where(counts > 1e-8, (counts / squares).clamp(WEAKEST_PRIOR, STRONGEST_PRIOR), current)
