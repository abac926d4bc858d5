"""One network of an estimator's deep ensemble (Lakshminarayanan, Pritzel and Blundell, 2017)."""

from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from priorly.nn.estimators.perceptron import Perceptron
from priorly.nn.estimators.regression_training import ResidualDiagnostics, RowWeights
from priorly.nn.estimators.training import TrainingRecipe
from priorly.nn.laplace_approximation import WeightLaplace


@dataclass(frozen=True)
class EnsembleMember:
    """One trained network. `score` ranks members, in nats per row."""

    network: Perceptron
    recipe: TrainingRecipe
    posterior: WeightLaplace
    score: float = 0.0
    row_weights: RowWeights | None = None
    diagnostics: ResidualDiagnostics | None = None  # of the latest rows; dropped once the members are pooled

    def to_record(self) -> dict[str, Any]:
        return {
            "sizes": self.network.sizes,
            "recipe": asdict(self.recipe),
            "posterior": self.posterior.to_record(),
            "row_weights": self.row_weights and self.row_weights.to_record(),
        }

    @classmethod
    def from_record(cls, record: dict[str, Any], device: torch.device) -> "EnsembleMember":
        recipe = TrainingRecipe(**record["recipe"])
        network = Perceptron(tuple(record["sizes"]), recipe.activation)
        row_weights = record["row_weights"] and RowWeights.from_record(record["row_weights"], device)
        return cls(
            network, recipe, WeightLaplace.from_record(record["posterior"], network, device), 0.0, row_weights
        )


def input_sensitivity(posterior: WeightLaplace, x: Tensor) -> Tensor:
    """For each input, the squared slope of the outputs, summed over outputs and rows."""
    with torch.enable_grad():
        x = x.clone().requires_grad_()
        totals = posterior.network.outputs(posterior.weights, x).sum(0).unbind()
    return torch.stack(
        [torch.autograd.grad(total, x, retain_graph=True)[0].square().sum(0) for total in totals]
    ).sum(0)
