"""Laplace's approximation: a Gaussian over a network's weights, from the curvature of the loss."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeAlias

import torch
from torch import Tensor

from priorly.errors import ModelError
from priorly.nn.curvature import STRUCTURES, Covariance, Curvature
from priorly.nn.descent import Loss
from priorly.nn.jacobian import Block, Jacobian, Shapes, pull, push
from priorly.nn.likelihoods import Likelihood, identity_seeds
from priorly.nn.packing import pack, unpack

# From outputs (rows, outputs) to the combinations of them, (rows, combinations, outputs), to differentiate.
Seeds: TypeAlias = Callable[[Tensor], Tensor]


class Batch(NamedTuple):
    inputs: Any
    targets: Tensor
    likelihood: Likelihood


class Network(Protocol):
    """A function of one vector of weights, which holds the matrices of `shapes` one after another."""

    @property
    def shapes(self) -> Shapes: ...

    def outputs(self, weights: Tensor, x: Any) -> Tensor: ...

    def loss(self, weights: Tensor, batch: Batch) -> tuple[float, Tensor]:
        """The negative log likelihood and its gradient."""

    def linearise(self, weights: Tensor, x: Any, seeds: Seeds) -> tuple[Tensor, Jacobian]: ...


@dataclass(frozen=True)
class Tangent:
    """A network linearised in its weights at `origin`.

    A Gaussian posterior sums up earlier rows only for this function. The network itself, once its weights
    move, changes at those rows in ways that the Gaussian does not see, and forgets them.
    """

    network: Network
    origin: Tensor

    @property
    def shapes(self) -> Shapes:
        return self.network.shapes

    def outputs(self, weights: Tensor, x: Any) -> Tensor:
        return self.linearise(weights, x, identity_seeds)[0]

    def loss(self, weights: Tensor, batch: Batch) -> tuple[float, Tensor]:
        x, targets, likelihood = batch
        outputs, jacobian = self.linearise(weights, x, identity_seeds)
        return float(likelihood.loss(outputs, targets)), pull(jacobian, likelihood.gradient(outputs, targets))

    def linearise(self, weights: Tensor, x: Any, seeds: Seeds) -> tuple[Tensor, Jacobian]:
        outputs, jacobian = self.network.linearise(self.origin, x, identity_seeds)
        outputs = outputs + push(jacobian, weights - self.origin)
        if seeds is identity_seeds:
            return outputs, jacobian
        mix = seeds(outputs).to(outputs)
        return outputs, [
            Block(inputs, torch.einsum("rck,rkto->rcto", mix, each)) for inputs, each in jacobian
        ]


@dataclass(frozen=True)
class Approximation:
    """`prior` is a precision per weight. `misfit` is the negative log likelihood of all rows so far."""

    network: Network
    weights: Tensor
    prior: Tensor
    curvature: Curvature
    misfit: float

    @cached_property
    def covariance(self) -> Covariance:
        return self.curvature.covariance(self.prior)

    @property
    def log_evidence(self) -> float:
        penalty = float(self.prior @ self.weights.square()) + self.covariance.log_det_ratio()
        return -self.misfit - 0.5 * penalty

    def moments(self, x: Any) -> tuple[Tensor, Tensor]:
        """Mean (rows, outputs) and covariance (rows, outputs, outputs) of the linearised network."""
        outputs, jacobian = self.network.linearise(self.weights, x, identity_seeds)
        return outputs.double(), self.covariance.of_outputs(jacobian)

    @property
    def tangent(self) -> Tangent:
        return self.network if isinstance(self.network, Tangent) else Tangent(self.network, self.weights)

    def moved_outputs(self, x: Any, changes: Iterable[Tensor], linearised: bool) -> Tensor:
        """The outputs after each change of the weights: (changes, rows, outputs)."""
        if linearised:
            outputs, jacobian = self.network.linearise(self.weights, x, identity_seeds)
            return torch.stack([outputs + push(jacobian, change) for change in changes])
        if isinstance(self.network, Tangent):
            raise ModelError(
                "this posterior was updated as a linearised network, so its draws must be linearised"
            )
        return torch.stack([self.network.outputs(self.weights + change, x) for change in changes])

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        return self.weights + self.covariance.draw(count, generator)

    def as_loss(self, decay: Tensor) -> Loss:
        """The misfit as a quadratic in the weights, which stands in for rows that are gone.

        Its slope is the one that balances `decay`, so that without new rows the weights stay.
        """
        slope = -decay * self.weights

        def loss(weights: Tensor) -> tuple[float, Tensor]:
            offset = weights - self.weights
            bent = self.curvature.times(offset)
            return self.misfit + float(offset @ (slope + 0.5 * bent)), slope + bent

        return loss

    def to_record(self) -> dict[str, Any]:
        return {
            "weights": pack(self.weights),
            "origin": pack(self.network.origin) if isinstance(self.network, Tangent) else None,
            "prior": pack(self.prior),
            "structure": self.curvature.name,
            "curvature": {key: pack(part) for key, part in self.curvature.parts.items()},
            "misfit": self.misfit,
        }

    @classmethod
    def from_record(cls, record: dict[str, Any], network: Network, device: torch.device) -> "Approximation":
        parts = {key: unpack(part, device) for key, part in record["curvature"].items()}
        curvature = STRUCTURES[record["structure"]](network.shapes, parts)
        weights, prior = unpack(record["weights"], device), unpack(record["prior"], device)
        if record["origin"]:
            network = Tangent(network, unpack(record["origin"], device))
        return cls(network, weights, prior, curvature, record["misfit"])


def penalised_loss(network: Network, batches: Sequence[Batch], decay: Tensor, earlier: Loss | None) -> Loss:
    """What training minimises: the misfit of `batches` and of earlier rows, and weight decay."""

    def loss(weights: Tensor) -> tuple[float, Tensor]:
        gradient = decay * weights
        value = 0.5 * float(gradient @ weights)
        if earlier:
            misfit, slope = earlier(weights)
            value, gradient = value + misfit, gradient + slope
        for batch in batches:
            misfit, slope = network.loss(weights, batch)
            value, gradient = value + misfit, gradient + slope
        return value, gradient

    return loss


def add_rows(
    curvature: Curvature, network: Network, weights: Tensor, batches: Iterable[Batch], factor: float = 1.0
) -> float:
    """Add `factor` times the curvature of `batches`, and return their misfit."""
    misfit = 0.0
    for inputs, targets, likelihood in batches:
        outputs, jacobian = network.linearise(weights, inputs, _scaled(likelihood.root, factor**0.5))
        curvature.add(jacobian)
        misfit += float(likelihood.loss(outputs, targets))
    return misfit


def _scaled(seeds: Seeds, factor: float) -> Seeds:
    return lambda outputs: factor * seeds(outputs)
