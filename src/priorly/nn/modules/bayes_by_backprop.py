"""Variational training: independent Gaussians over a module's weights, learned by sampling them.

Blundell, Cornebise, Kavukcuoglu and Wierstra (2015), with the prior and the noise set to maximise the bound.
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
from priorly.nn.approximation import Batch
from priorly.nn.arguments import check_count, check_positive, seeded
from priorly.nn.curvature.base import standard_normal
from priorly.nn.likelihoods import Softmax, all_logits
from priorly.nn.modules.data import pairs, rechunked, repeatable
from priorly.nn.modules.network import ModuleNetwork
from priorly.nn.modules.posterior import ModulePosterior
from priorly.nn.modules.problem import Problem, examine, given_noise_precision
from priorly.nn.packing import pack, unpack
from priorly.nn.predictive import Uncertainty

DRAWS = 100
STEPS = 2000
_BOUND_DRAWS = 16
_MEAN_RATE, _LOG_SD_RATE = 0.02, 0.03
_SMALLEST_SIZE = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class VariationalPosterior(ModulePosterior):
    """What `variational` returns. `bound` is the evidence lower bound, estimated from draws."""

    network: ModuleNetwork
    problem: Problem
    centre: Tensor
    width: Tensor
    noise_precision: Tensor | None
    bound: float = 0.0
    chunk_rows: int = 1024

    def __repr__(self) -> str:
        return f"VariationalPosterior({len(self.centre)} weights, log_evidence={self.bound:.6g})"

    @property
    def log_evidence(self) -> float:
        return self.bound

    @property
    def mean(self) -> dict[str, Tensor]:
        return self.network.named(self.centre.clone())

    @property
    def sd(self) -> dict[str, Tensor]:
        return self.network.named(self.width.clone())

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
        return _train(self, repeatable(loader), (self.centre, self.width), steps, seed, fresh=False)

    def to_record(self) -> dict[str, Any]:
        own = {"centre": pack(self.centre), "width": pack(self.width), "bound": self.bound}
        return self._module_record("variational") | own

    @classmethod
    def from_record(cls, record: dict[str, Any], network: ModuleNetwork, problem: Problem) -> Self:
        centre, width, noise = (
            record[key] and unpack(record[key], network.like.device)
            for key in ("centre", "width", "noise_precision")
        )
        return cls(network, problem, centre, width, noise, record["bound"], record["chunk_rows"])

    def _draw(self, generator: torch.Generator) -> Tensor:
        return self.centre + self.width * standard_normal(self.centre, (len(self.centre),), generator)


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
    network, problem, _ = examine(module, loader, likelihood, device)
    centre = network.flatten().to(network.like)
    prior = None
    if prior_precision is not None:
        prior = (
            torch.zeros_like(centre),
            torch.full_like(centre, check_positive(prior_precision, "prior_precision") ** -0.5),
        )
    width = 0.03 * _root_mean_squares(centre, network).clamp(min=_SMALLEST_SIZE)
    start = VariationalPosterior(
        network, problem, centre, width, given_noise_precision(noise_sd, problem, centre)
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
    """Adam on the bound. `prior` is a mean and an sd; without one, the best with mean zero is taken."""
    network, problem, generator = start.network, start.problem, seeded(seed)
    centre, log_width = start.centre.clone(), start.width.log()
    noise = _RunningNoise(start)
    rows = sum(len(batch.targets) for batch in _batches(start, loader))
    # Adam moves `move`, which is then scaled to each parameter's size, so any units of the targets suit.
    move = torch.zeros_like(centre)
    optimiser = torch.optim.Adam([{"params": [move]}, {"params": [log_width]}], betas=(0.9, 0.99))
    epochs = chain.from_iterable(_batches(start, data) for data in repeat(loader))
    for step, (x, y, _) in enumerate(islice(epochs, check_count(steps, "steps"))):
        width, done = log_width.exp(), step / steps
        deviation = width * standard_normal(centre, (len(centre),), generator)
        with torch.enable_grad():
            weights = (centre + deviation).requires_grad_()
            outputs = network.outputs(weights, x)
        of_outputs = problem.likelihood(noise.observe(outputs.detach(), y)).gradient(outputs.detach(), y)
        gradient = torch.autograd.grad(outputs, weights, of_outputs.to(outputs))[0] * (rows / len(y))
        # At full strength from the start, the prior would flatten the network before it had learned anything.
        on_means, on_widths = (_ramp(done, delay) if fresh else 1.0 for delay in (0.3, 0.0))
        prior_mean, prior_sd = prior or _best_prior(centre, width, network)
        move.grad = gradient + on_means * (centre - prior_mean) / prior_sd.square()
        log_width.grad = gradient * deviation + on_widths * ((width / prior_sd).square() - 1)
        for group, rate in zip(optimiser.param_groups, (_MEAN_RATE, _LOG_SD_RATE), strict=True):
            group["lr"] = rate * min(1.0, (1 - done) / 0.4) * min(1.0, (step + 1) / 20)
        optimiser.step()
        centre.addcmul_(move, _root_mean_squares(centre, network).clamp(min=_SMALLEST_SIZE))
        move.zero_()
    trained = replace(start, centre=centre, width=log_width.exp().detach(), noise_precision=noise.precision)
    bound = _bound(trained, loader, prior or _best_prior(centre, trained.width, network), generator)
    if not math.isfinite(bound):
        raise NumericalError("variational training diverged; standardise the inputs and the targets")
    return replace(trained, bound=start.bound + bound)


def _ramp(done: float, delay: float) -> float:
    """From 0 at `delay` to 1 when half of the steps are done."""
    return min(1.0, max(0.0, (done - delay) / (0.5 - delay))) ** 2


class _RunningNoise:
    """The noise that maximises the bound is the mean squared error of drawn networks."""

    def __init__(self, start: VariationalPosterior) -> None:
        self.precision = start.noise_precision
        self.learned = self.precision is None and not start.problem.categorical

    def observe(self, outputs: Tensor, targets: Tensor) -> Tensor | None:
        if self.learned:
            squares = (outputs - targets).square().mean(0).clamp(min=1e-30)
            self.precision = 1 / (
                squares if self.precision is None else squares.lerp(1 / self.precision, 0.97)
            )
        return self.precision


def _batches(posterior: VariationalPosterior, loader: Iterable[Any]) -> Iterator[Batch]:
    return posterior.problem.batches(pairs(loader, posterior.network.like), Softmax())


def _root_mean_squares(values: Tensor, network: ModuleNetwork) -> Tensor:
    """For each weight, that of its parameter."""
    parts = values.split_with_sizes([rows for rows, _ in network.shapes])
    return torch.cat([(part.norm() / len(part) ** 0.5).expand(len(part)) for part in parts])


def _best_prior(centre: Tensor, width: Tensor, network: ModuleNetwork) -> tuple[Tensor, Tensor]:
    return centre.new_zeros(()), _root_mean_squares(centre.hypot(width), network)


def _bound(
    posterior: VariationalPosterior,
    loader: Iterable[Any],
    prior: tuple[Tensor, Tensor],
    generator: torch.Generator,
) -> float:
    network, problem, misfit = posterior.network, posterior.problem, 0.0
    data = rechunked(pairs(loader, network.like), posterior.chunk_rows)
    for x, y, likelihood in problem.batches(data, problem.likelihood(posterior.noise_precision)):
        for weights in posterior._draws(_BOUND_DRAWS, generator):
            misfit += float(likelihood.loss(network.outputs(weights, x), y)) / _BOUND_DRAWS
    ratios, offsets = (
        (posterior.width / prior[1]).double(),
        ((posterior.centre - prior[0]) / prior[1]).double(),
    )
    return -misfit - float((0.5 * (ratios.square() + offsets.square() - 1) - ratios.log()).sum())
