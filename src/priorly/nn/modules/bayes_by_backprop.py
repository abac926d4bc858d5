"""Bayes by backprop (Blundell, Cornebise, Kavukcuoglu and Wierstra, 2015).

Mean-field variational inference on a module's weights, with the prior and the noise set to maximise the ELBO.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, repeat
from typing import Any, Literal, Self

import torch
from torch import Tensor

from priorly._arrays import Seed
from priorly.distributions import Distribution
from priorly.errors import NumericalError
from priorly.nn.arguments import check_count, check_positive, seeded
from priorly.nn.curvature.base import standard_normal
from priorly.nn.laplace_approximation import Minibatch
from priorly.nn.likelihoods import CategoricalLikelihood, all_logits
from priorly.nn.modules.data import pairs, rechunked, repeatable
from priorly.nn.modules.inspection import check_gradients
from priorly.nn.modules.network import ModuleNetwork
from priorly.nn.modules.posterior import ModulePosterior
from priorly.nn.modules.problem import PredictionTask, examine, given_noise_precision
from priorly.nn.packing import pack, unpack
from priorly.nn.predictive import Uncertainty

DRAWS = 100
STEPS = 2000
_ELBO_DRAWS = 16
_MEAN_RATE, _LOG_SD_RATE = 0.02, 0.03
_SMALLEST_SIZE = 0.05  # that a parameter's steps are scaled to
_FIRST_SCALE = 0.03  # of the posterior, relative to each parameter's size
# The schedule: the steps in which the rates rise, the last share of the run in which they fall, and the share
# before the KL term begins to act on the means.
_WARM_STEPS, _COOLING, _MEANS_DELAY = 20, 0.4, 0.3
_NOISE_MEMORY = 0.97  # per step, of the running mean squared error


@dataclass(frozen=True, eq=False, repr=False)
class VariationalPosterior(ModulePosterior):
    """What `variational` returns. `bound` is the ELBO, estimated from draws."""

    network: ModuleNetwork
    problem: PredictionTask
    location: Tensor
    scale: Tensor
    noise_precision: Tensor | None
    bound: float = 0.0
    chunk_rows: int = 1024

    def __repr__(self) -> str:
        return f"VariationalPosterior({len(self.location)} weights, log_evidence={self.bound:.6g})"

    @property
    def log_evidence(self) -> float:
        return self.bound

    @property
    def mean(self) -> dict[str, Tensor]:
        return self.network.named(self.location.clone())

    @property
    def sd(self) -> dict[str, Tensor]:
        return self.network.named(self.scale.clone())

    def predict(self, x: Any, draws: int | None = None, seed: Seed = 0) -> Distribution:
        return self._average(self.draw_outputs(x, DRAWS if draws is None else draws, seed))

    def uncertainty(self, x: Any) -> Uncertainty:
        return self._split_draws(self.draw_outputs(x, DRAWS, 0))

    def draw_outputs(self, x: Any, count: int, seed: Seed = None) -> Tensor:
        return self._network_outputs(list(self._chunks(x)), count, seed)

    def log_probabilities(self, x: Tensor) -> Tensor:
        outputs = self._network_outputs([x.to(self.network.like)], DRAWS, 0)
        return all_logits(outputs).log_softmax(-1).logsumexp(0) - math.log(DRAWS)

    @torch.inference_mode(False)
    def update(self, loader: Any, steps: int = STEPS, seed: Seed = 0) -> "VariationalPosterior":
        """The noise stays as it is."""
        return _train(self, repeatable(loader), (self.location, self.scale), steps, seed, fresh=False)

    def to_record(self) -> dict[str, Any]:
        own = {"centre": pack(self.location), "width": pack(self.scale), "bound": self.bound}
        return self._module_record("variational") | own

    @classmethod
    def from_record(cls, record: dict[str, Any], network: ModuleNetwork, problem: PredictionTask) -> Self:
        location, scale, noise = (
            record[key] and unpack(record[key], network.like.device)
            for key in ("centre", "width", "noise_precision")
        )
        return cls(network, problem, location, scale, noise, record["bound"], record["chunk_rows"])

    def _draw(self, generator: torch.Generator) -> Tensor:
        return self.location + self.scale * standard_normal(self.location, (len(self.location),), generator)


@torch.inference_mode(False)
def variational(
    module: torch.nn.Module,
    loader: Any,
    likelihood: Literal["categorical", "gaussian"],
    *,
    steps: int = STEPS,
    prior_precision: float | None = None,
    noise_sd: float | None = None,
    seed: Seed = None,
    device: str | torch.device | None = None,
) -> VariationalPosterior:
    """Train a posterior for a module, from its present weights. The module is left unchanged.

    Each step takes one batch of `loader`. The prior precision, one per parameter, and the noise are
    learned unless they are given.
    """
    loader = repeatable(loader)
    network, problem, trial = examine(module, loader, likelihood, device)
    check_gradients(network, trial)
    location = network.flatten().to(network.like)
    prior = None
    if prior_precision is not None:
        prior = (
            torch.zeros_like(location),
            torch.full_like(location, check_positive(prior_precision, "prior_precision") ** -0.5),
        )
    scale = _FIRST_SCALE * _root_mean_squares(location, network).clamp(min=_SMALLEST_SIZE)
    start = VariationalPosterior(
        network, problem, location, scale, given_noise_precision(noise_sd, problem, location)
    )
    return _train(start, loader, prior, steps, seed, fresh=True)


def _train(
    start: VariationalPosterior,
    loader: Iterable[Any],
    prior: tuple[Tensor, Tensor] | None,
    steps: int,
    seed: Seed,
    fresh: bool,
) -> VariationalPosterior:
    """Adam on the ELBO. `prior` is a mean and an sd; without one, the best with mean zero is taken."""
    network, problem, generator = start.network, start.problem, seeded(seed)
    location, log_scale = start.location.clone(), start.scale.log()
    noise = _RunningNoise(start)
    rows = sum(len(batch.targets) for batch in _batches(start, loader))
    # Adam moves `move`, which is then scaled to each parameter's size, so any units of the targets suit.
    move = torch.zeros_like(location)
    optimiser = torch.optim.Adam([{"params": [move]}, {"params": [log_scale]}], betas=(0.9, 0.99))
    epochs = chain.from_iterable(_batches(start, data) for data in repeat(loader))
    for step, (x, y, _) in enumerate(islice(epochs, check_count(steps, "steps"))):
        scale, done = log_scale.exp(), step / steps
        deviation = scale * standard_normal(location, (len(location),), generator)
        with torch.enable_grad():
            weights = (location + deviation).requires_grad_()
            outputs = network.outputs(weights, x)
        of_outputs = problem.likelihood(noise.observe(outputs.detach(), y)).gradient(outputs.detach(), y)
        gradient = torch.autograd.grad(outputs, weights, of_outputs.to(outputs))[0] * (rows / len(y))
        # KL annealing: at full strength from the start, the prior would flatten the network.
        on_means, on_scales = (_ramp(done, delay) if fresh else 1.0 for delay in (_MEANS_DELAY, 0.0))
        prior_mean, prior_sd = prior or _best_prior(location, scale, network)
        move.grad = gradient + on_means * (location - prior_mean) / prior_sd.square()
        log_scale.grad = gradient * deviation + on_scales * ((scale / prior_sd).square() - 1)
        for group, rate in zip(optimiser.param_groups, (_MEAN_RATE, _LOG_SD_RATE), strict=True):
            group["lr"] = rate * min(1.0, (1 - done) / _COOLING) * min(1.0, (step + 1) / _WARM_STEPS)
        optimiser.step()
        location.addcmul_(move, _root_mean_squares(location, network).clamp(min=_SMALLEST_SIZE))
        move.zero_()
    trained = replace(
        start, location=location, scale=log_scale.exp().detach(), noise_precision=noise.precision
    )
    elbo = _estimate_elbo(trained, loader, prior or _best_prior(location, trained.scale, network), generator)
    if not math.isfinite(elbo):
        raise NumericalError("variational training diverged; standardise the inputs and the targets")
    return replace(trained, bound=start.bound + elbo)


def _ramp(done: float, delay: float) -> float:
    """From 0 at `delay` to 1 when half of the steps are done."""
    return min(1.0, max(0.0, (done - delay) / (0.5 - delay))) ** 2


class _RunningNoise:
    """The noise that maximises the ELBO is the mean squared error of drawn networks."""

    def __init__(self, start: VariationalPosterior) -> None:
        self.precision = start.noise_precision
        self.learned = self.precision is None and not start.problem.categorical

    def observe(self, outputs: Tensor, targets: Tensor) -> Tensor | None:
        if self.learned:
            squares = (outputs - targets).square().mean(0).clamp(min=1e-30)
            self.precision = 1 / (
                squares if self.precision is None else squares.lerp(1 / self.precision, _NOISE_MEMORY)
            )
        return self.precision


def _batches(posterior: VariationalPosterior, loader: Iterable[Any]) -> Iterator[Minibatch]:
    return posterior.problem.batches(pairs(loader, posterior.network.like), CategoricalLikelihood())


def _root_mean_squares(values: Tensor, network: ModuleNetwork) -> Tensor:
    """For each weight, that of its parameter."""
    parts = values.split_with_sizes([rows for rows, _ in network.shapes])
    return torch.cat([(part.norm() / len(part) ** 0.5).expand(len(part)) for part in parts])


def _best_prior(location: Tensor, scale: Tensor, network: ModuleNetwork) -> tuple[Tensor, Tensor]:
    return location.new_zeros(()), _root_mean_squares(location.hypot(scale), network)


def _estimate_elbo(
    posterior: VariationalPosterior,
    loader: Iterable[Any],
    prior: tuple[Tensor, Tensor],
    generator: torch.Generator,
) -> float:
    network, problem, nll = posterior.network, posterior.problem, 0.0
    data = rechunked(pairs(loader, network.like), posterior.chunk_rows)
    for x, y, likelihood in problem.batches(data, problem.likelihood(posterior.noise_precision)):
        for weights in posterior._draws(_ELBO_DRAWS, generator):
            nll += float(likelihood.loss(network.outputs(weights, x), y)) / _ELBO_DRAWS
    ratios, offsets = (
        (posterior.scale / prior[1]).double(),
        ((posterior.location - prior[0]) / prior[1]).double(),
    )
    return -nll - float((0.5 * (ratios.square() + offsets.square() - 1) - ratios.log()).sum())
