"""What a module predicts: classes or real values, in some shape."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from priorly.errors import InputError
from priorly.nn.arguments import check_choice, check_positive
from priorly.nn.laplace_approximation import Minibatch
from priorly.nn.likelihoods import CategoricalLikelihood, GaussianLikelihood, Likelihood
from priorly.nn.modules.copying import private_copy
from priorly.nn.modules.data import Pair, pairs, rechunked
from priorly.nn.modules.inspection import check_outputs, loose_network, uncertain_parameters
from priorly.nn.modules.network import ModuleNetwork

_TRIAL_ROWS = 7


class PredictionTask(NamedTuple):
    categorical: bool
    outputs: int
    target_shape: tuple[int, ...]  # of one row's targets

    def likelihood(self, noise_precision: Tensor | None) -> Likelihood:
        return CategoricalLikelihood() if noise_precision is None else GaussianLikelihood(noise_precision)

    def batches(self, data: Iterable[Pair], likelihood: Likelihood) -> Iterator[Minibatch]:
        seen = 0
        for x, y in data:
            yield Minibatch(x, self.classes(y, seen) if self.categorical else self._values(y), likelihood)
            seen += len(y)

    def _values(self, y: Tensor) -> Tensor:
        if y[0].numel() != self.outputs:
            raise InputError(
                f"each row has {y[0].numel()} targets, but the module has {self.outputs} outputs"
            )
        return y.double().reshape(len(y), -1)

    def classes(self, y: Tensor, first_row: int) -> Tensor:
        if y[0].numel() != 1:
            raise InputError(f"each row has {y[0].numel()} targets, but must have one class number")
        numbers, highest = y.flatten().long(), max(self.outputs - 1, 1)
        invalid = (numbers != y.flatten()) | (numbers < 0) | (numbers > highest)
        if invalid.any():
            row = int(invalid.nonzero()[0])
            raise InputError(
                f"the target of row {first_row + row} is {y[row].item()}, "
                f"but must be a class from 0 to {highest}"
            )
        return numbers


def examine(
    module: Any, loader: Iterable[Any], likelihood: str, device: str | torch.device | None
) -> tuple[ModuleNetwork, PredictionTask, Any]:
    """A checked copy of the module, what it predicts, and a few rows of inputs."""
    check_choice(likelihood, "likelihood", ("categorical", "gaussian"))
    copied = private_copy(module, device)
    network = loose_network(copied, uncertain_parameters(copied))
    x, y = next(rechunked(pairs(loader, network.like), _TRIAL_ROWS))
    check_outputs(network, x, likelihood == "categorical")
    return (
        network,
        PredictionTask(likelihood == "categorical", network.call({}, x)[0].numel(), tuple(y.shape[1:])),
        x,
    )


def given_noise_precision(noise_sd: float | None, problem: PredictionTask, like: Tensor) -> Tensor | None:
    if noise_sd is None:
        return None
    if problem.categorical:
        raise InputError("noise_sd applies only to the gaussian likelihood")
    return like.new_full((problem.outputs,), check_positive(noise_sd, "noise_sd") ** -2, dtype=torch.float64)
