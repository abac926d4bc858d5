"""Training one network: L-BFGS on the weights, in turns with evidence updates of the prior (MacKay, 1992)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from priorly.nn.curvature import Curvature, DualCurvature, Kronecker
from priorly.nn.estimators.architecture import CURVATURE_SAMPLE
from priorly.nn.estimators.perceptron import Perceptron
from priorly.nn.evidence import mackay_precisions
from priorly.nn.jacobian import join
from priorly.nn.laplace_approximation import FlatNetwork, Minibatch, WeightLaplace, add_rows, penalised_loss
from priorly.nn.lbfgs import lbfgs
from priorly.nn.likelihoods import CategoricalLikelihood, Likelihood

BATCH_ROWS = 4096
LARGEST_CHANGE = 5.0  # of a precision, in one round
_FIRST_ROWS = 12_000  # larger data enter by degrees, since early rounds need no fine detail
_GROWTH = 2.5
_FINAL_SAMPLE = 40_000
_WARM_ROUNDS, _WARM_STEPS, _STEPS = 3, 15, 25
_DAMPING = 0.04
# Precision over fan-in. Weaker priors let a network with hidden layers extrapolate wildly.
_WEAKEST_PRIOR = {"tanh": 0.25, "gelu": 0.1}
_WEAKEST_LINEAR_PRIOR, _STRONGEST_PRIOR = 1e-6, 1e4  # as good as flat, and as good as pruned
_TOLERANCE = 1e-3  # nats
_WIDE = 100  # inputs


@dataclass(frozen=True)
class TrainingRecipe:
    """How one network is trained.

    MacKay's update holds the Jacobian fixed, though it grows with the weights, so on noisy data it
    undercharges for large weights and overfits. `caution` multiplies the weight decay to make up for that.
    """

    activation: str
    caution: float
    rounds: int
    first_noise: float = 1.0  # regression: the noise variance to start from, as a share of the targets'
    evenness: float = 0.5  # regression: 0 weighs rows by their noise precision, 1 weighs them alike
    optimism: float = 0.0  # regression: how far leave-one-out variances fall short, per unit of mean leverage


class Training:
    """For classes. Rows come in random order, so that the first few are a fair sample.

    With `earlier`, training continues on its linearised network, and it stands in for the rows it has seen.
    """

    def __init__(
        self,
        network: Perceptron,
        structure: type[Curvature],
        recipe: TrainingRecipe,
        data: tuple[Tensor, Tensor],
        generator: torch.Generator,
        earlier: WeightLaplace | None = None,
    ) -> None:
        self.network, self.structure, self.recipe, self.generator = network, structure, recipe, generator
        self.x, self.y = data
        self.single = self.x.float()
        self.rows = len(self.x) if earlier else min(len(self.x), _FIRST_ROWS)
        self.groups, self.fan_in = (part.to(self.x.device) for part in _prior_groups(network))
        self.earlier = earlier
        self.function: FlatNetwork = earlier.linearised_network if earlier else network
        if earlier:
            self.weights = earlier.weights
            self.precisions = torch.zeros_like(self.fan_in).scatter_(0, self.groups, earlier.prior)
            self.earlier_loss = earlier.as_loss(recipe.caution * earlier.prior)
        else:
            self.weights = network.initial_weights(generator).to(self.x.device)
            self.precisions = self.fan_in / 4

    def run(self) -> WeightLaplace:
        for _ in range(0 if self.earlier else _WARM_ROUNDS):
            self._descend(self._curvature(_rough(self.structure), CURVATURE_SAMPLE), 0.0, _WARM_STEPS)
        if self.earlier:
            self._descend(self._curvature(self.structure, CURVATURE_SAMPLE), self._damping(), _STEPS)
        rounds = (3 if self.rows > 50 else 1) if self.earlier else self.recipe.rounds
        for done in range(2 * rounds):
            curvature = self._curvature(self.structure, CURVATURE_SAMPLE)
            improving = self._adapt(self._approximation(curvature, math.nan))
            self.rows = max(self.rows, int(len(self.x) / _GROWTH ** max(rounds - 1 - done, 0)))
            self._descend(curvature, self._damping(), _STEPS)
            if done + 1 >= rounds and not improving:
                break
        nll = self.earlier_loss(self.weights)[0] if self.earlier else 0.0
        for inputs, targets, likelihood in self._batches(self.single, self.rows):
            nll += float(likelihood.loss(self.function.outputs(self.weights, inputs), targets))
        return self._approximation(self._curvature(self.structure, _FINAL_SAMPLE), nll)

    def _likelihood(self, rows: slice | Tensor) -> Likelihood:
        return CategoricalLikelihood()

    def _damping(self) -> float:
        """About the size of the part of the Hessian that the Gauss-Newton matrix leaves out."""
        return 0.0 if self.earlier else _DAMPING * math.sqrt(self.rows)

    def _adapt(self, current: WeightLaplace) -> bool:
        """Update the hyperparameters, and say whether the fit is still improving fast."""
        inputs = self.network.sizes[0]
        best = mackay_precisions(
            self.weights, current.covariance.effective_parameters(), self.groups, self.precisions, inputs
        )
        best = best.clamp(self.precisions / LARGEST_CHANGE, self.precisions * LARGEST_CHANGE)
        weakest = (
            _WEAKEST_LINEAR_PRIOR
            if len(self.network.shapes) == 1
            else _WEAKEST_PRIOR[self.network.activation]
        )
        self.precisions = best.clamp(self.fan_in * weakest, self.fan_in * _STRONGEST_PRIOR)
        return False

    def _approximation(self, curvature: Curvature, nll: float) -> WeightLaplace:
        return WeightLaplace(self.function, self.weights, self.precisions[self.groups], curvature, nll)

    def _descend(self, curvature: Curvature, damping: float, steps: int) -> None:
        decay = self.recipe.caution * self.precisions[self.groups]
        earlier = self.earlier_loss if self.earlier else None
        loss = penalised_loss(self.function, self._batches(self.single, self.rows), decay, earlier)
        self.weights = lbfgs(
            loss, self.weights, curvature.covariance(decay + damping).times, steps, _TOLERANCE
        )

    def _curvature(self, structure: type[Curvature], sample: int) -> Curvature:
        curvature = structure(self.network.shapes)
        if self.earlier and isinstance(self.earlier.curvature, structure):
            curvature = self.earlier.curvature.copy()
        elif self.earlier and isinstance(self.earlier.curvature, DualCurvature):
            curvature.add(self.earlier.curvature.jacobian)
        count = self.rows if structure is DualCurvature else min(self.rows, sample)
        # Single precision halves the cost of wide inputs, and their Kronecker factors need no more.
        x = self.single if self.x.shape[1] > _WIDE and structure is Kronecker else self.x
        size = BATCH_ROWS // (2 * self.network.sizes[-1]) + 1
        add_rows(curvature, self.function, self.weights, self._batches(x, count, size), self.rows / count)
        return curvature

    def _batches(self, x: Tensor, count: int, size: int = BATCH_ROWS) -> list[Minibatch]:
        """Of a fresh sample of `count` rows, or of all that are in use."""
        parts: list[slice] | tuple[Tensor, ...]
        if count < self.rows:
            parts = torch.split(
                torch.randperm(self.rows, generator=self.generator)[:count].to(x.device), size
            )
        else:
            parts = [slice(start, min(start + size, count)) for start in range(0, count, size)]
        return [Minibatch(x[part], self.y[part], self._likelihood(part)) for part in parts]


def _rough(structure: type[Curvature]) -> type[Curvature]:
    return structure if structure.name == "diagonal" else Kronecker


def _prior_groups(network: Perceptron) -> tuple[Tensor, Tensor]:
    """Each weight's group and each group's fan-in: one group per input, per later layer, and per bias."""
    groups: list[Tensor] = []
    fan_in: list[float] = []
    for layer, (rows, columns) in enumerate(network.shapes):
        local = torch.arange(columns) if layer == 0 else (torch.arange(columns) == columns - 1).long()
        groups.append((local + len(fan_in)).expand(rows, columns))
        fan_in += [columns - 1.0] * int(local[-1]) + [1.0]
    return join(groups), torch.tensor(fan_in, dtype=torch.float64)
