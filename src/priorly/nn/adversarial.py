"""The fast gradient sign method (Goodfellow, Shlens and Szegedy, 2015), to examine one's own classifier."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from priorly._arrays import as_finite
from priorly.errors import InputError
from priorly.nn.estimators.classifier import BayesianClassifier
from priorly.nn.likelihoods import all_logits
from priorly.nn.modules.copying import private_copy
from priorly.nn.modules.data import as_tensors
from priorly.nn.modules.posterior import NetworkPosterior
from priorly.nn.modules.problem import PredictionTask
from priorly.nn.predictive import log_odds

_CHUNK_ROWS = 128


@torch.inference_mode(False)
def fgsm(
    model: torch.nn.Module | NetworkPosterior | BayesianClassifier,
    x: Any,
    y: Any,
    epsilon: float = 0.1,
    *,
    bounds: tuple[float, float] | None = None,
) -> Any:
    """`x` with each entry moved by `epsilon` in the direction that makes the label `y` less probable.

    A plain module must return logits. For a Bayesian model the gradient is that of its predictive
    probability, uncertainty included. The result is clipped to `bounds`, if given. It is a tensor if `x`
    is one, and otherwise an array.
    """
    if not np.ndim(epsilon) == 0 or not 0 <= epsilon < np.inf:
        raise InputError(f"epsilon is {epsilon!r}, but must be a number that is not negative")
    inputs = x.detach() if isinstance(x, Tensor) else torch.tensor(as_finite(x, "x"))
    if not inputs.is_floating_point():
        raise InputError(f"x holds {inputs.dtype} values, but must hold real numbers to be perturbed")
    if bounds is not None and not bounds[0] <= inputs.min() <= inputs.max() <= bounds[1]:
        raise InputError(f"x runs from {inputs.min():g} to {inputs.max():g}, outside the bounds {bounds}")
    if isinstance(model, BayesianClassifier):
        gradient = torch.from_numpy(model.input_gradient(x, y))
    elif isinstance(model, NetworkPosterior):
        if not model.problem.categorical:
            raise InputError("fgsm needs a classifier, but this posterior has a Gaussian likelihood")
        gradient = _gradient(model.log_probabilities, inputs, y)
    else:
        module = private_copy(model, None).requires_grad_(False)
        like = next(module.parameters(), inputs)
        gradient = _gradient(lambda rows: module(rows.to(like).clone()).reshape(len(rows), -1), inputs, y)
    moved = inputs - epsilon * gradient.sign().to(inputs)
    moved = moved if bounds is None else moved.clamp(*bounds)
    return moved if isinstance(x, Tensor) else moved.numpy()


def _gradient(logits: Callable[[Tensor], Tensor], x: Tensor, y: Any) -> Tensor:
    """Of the label's log odds. It has the log probability's signs, but does not vanish at certainty."""
    x, labels = as_tensors(x, "x", x), as_tensors(y, "y", x)
    if len(labels) != len(x):
        raise InputError(f"x has {len(x)} rows, but y has {len(labels)}")
    gradients = []
    for start in range(0, len(x), _CHUNK_ROWS):
        with torch.enable_grad():
            rows = x[start : start + _CHUNK_ROWS].clone().requires_grad_()
            scores = all_logits(logits(rows))
            wanted = PredictionTask(True, scores.shape[1], ()).classes(
                labels[start : start + _CHUNK_ROWS], start
            )
            odds = log_odds(scores, wanted.to(scores.device)).sum()
        gradients.append(torch.autograd.grad(odds, rows)[0])
    return torch.cat(gradients)
