"""Laplace's approximation to the posterior of a network's weights (MacKay, 1992).

The curvature is the generalised Gauss-Newton matrix, and predictions come from the linearised network (Immer,
Korzepa and Bauer, 2021).
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeAlias

import torch
from torch import Tensor

from priorly.errors import ModelError
from priorly.nn.curvature import STRUCTURES, Curvature, WeightCovariance
from priorly.nn.jacobian import Jacobian, JacobianBlock, Shapes, jvp, vjp
from priorly.nn.lbfgs import Loss
from priorly.nn.likelihoods import Likelihood, identity_cotangents
from priorly.nn.packing import pack, unpack

# From outputs (rows, outputs) to the combinations of them to differentiate: (rows, combinations, outputs).
Cotangents: TypeAlias = Callable[[Tensor], Tensor]


class Minibatch(NamedTuple):
    inputs: Any
    targets: Tensor
    likelihood: Likelihood


class FlatNetwork(Protocol):
    """A function of one vector of weights, which holds the matrices of `shapes` one after another."""

    @property
    def shapes(self) -> Shapes: ...

    def outputs(self, weights: Tensor, x: Any) -> Tensor: ...

    def loss(self, weights: Tensor, batch: Minibatch) -> tuple[float, Tensor]:
        """The negative log likelihood and its gradient."""

    def linearise(self, weights: Tensor, x: Any, cotangents: Cotangents) -> tuple[Tensor, Jacobian]: ...


@dataclass(frozen=True)
class LinearisedNetwork:
    """A network linearised in its weights at `origin`.

    A Gaussian posterior sums up earlier rows only for this function. The network itself, once its weights
    move, changes at those rows in ways that the Gaussian does not see, and forgets them.
    """

    network: FlatNetwork
    origin: Tensor

    @property
    def shapes(self) -> Shapes:
        return self.network.shapes

    def outputs(self, weights: Tensor, x: Any) -> Tensor:
        return self.linearise(weights, x, identity_cotangents)[0]

    def loss(self, weights: Tensor, batch: Minibatch) -> tuple[float, Tensor]:
        x, targets, likelihood = batch
        outputs, jacobian = self.linearise(weights, x, identity_cotangents)
        return float(likelihood.loss(outputs, targets)), vjp(jacobian, likelihood.gradient(outputs, targets))

    def linearise(self, weights: Tensor, x: Any, cotangents: Cotangents) -> tuple[Tensor, Jacobian]:
        outputs, jacobian = self.network.linearise(self.origin, x, identity_cotangents)
        outputs = outputs + jvp(jacobian, weights - self.origin)
        if cotangents is identity_cotangents:
            return outputs, jacobian
        mix = cotangents(outputs).to(outputs)
        return outputs, [
            JacobianBlock(inputs, torch.einsum("rck,rkto->rcto", mix, each)) for inputs, each in jacobian
        ]


@dataclass(frozen=True)
class WeightLaplace:
    """`prior` is a precision per weight. `nll` is the negative log likelihood of all rows so far."""

    network: FlatNetwork
    weights: Tensor
    prior: Tensor
    curvature: Curvature
    nll: float

    @cached_property
    def covariance(self) -> WeightCovariance:
        return self.curvature.covariance(self.prior)

    @property
    def log_evidence(self) -> float:
        penalty = float(self.prior @ self.weights.square()) + self.covariance.log_det_ratio()
        return -self.nll - 0.5 * penalty

    def moments(self, x: Any) -> tuple[Tensor, Tensor]:
        """Mean (rows, outputs) and covariance (rows, outputs, outputs) of the linearised network."""
        outputs, jacobian = self.network.linearise(self.weights, x, identity_cotangents)
        return outputs.double(), self.covariance.of_outputs(jacobian)

    @property
    def linearised_network(self) -> LinearisedNetwork:
        return (
            self.network
            if isinstance(self.network, LinearisedNetwork)
            else LinearisedNetwork(self.network, self.weights)
        )

    def moved_outputs(self, x: Any, changes: Iterable[Tensor], linearised: bool) -> Tensor:
        """The outputs after each change of the weights: (changes, rows, outputs)."""
        if linearised:
            outputs, jacobian = self.network.linearise(self.weights, x, identity_cotangents)
            return torch.stack([outputs + jvp(jacobian, change) for change in changes])
        if isinstance(self.network, LinearisedNetwork):
            raise ModelError(
                "this posterior was updated as a linearised network, so its draws must be linearised"
            )
        return torch.stack([self.network.outputs(self.weights + change, x) for change in changes])

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        return self.weights + self.covariance.draw(count, generator)

    def as_loss(self, decay: Tensor) -> Loss:
        """The negative log likelihood as a quadratic in the weights, which stands in for rows that are gone.

        Its slope is the one that balances `decay`, so that without new rows the weights stay.
        """
        slope = -decay * self.weights

        def loss(weights: Tensor) -> tuple[float, Tensor]:
            offset = weights - self.weights
            curved = self.curvature.times(offset)
            return self.nll + float(offset @ (slope + 0.5 * curved)), slope + curved

        return loss

    def to_record(self) -> dict[str, Any]:
        return {
            "weights": pack(self.weights),
            "origin": pack(self.network.origin) if isinstance(self.network, LinearisedNetwork) else None,
            "prior": pack(self.prior),
            "structure": self.curvature.name,
            "curvature": {key: pack(part) for key, part in self.curvature.parts.items()},
            "misfit": self.nll,
        }

    @classmethod
    def from_record(
        cls, record: dict[str, Any], network: FlatNetwork, device: torch.device
    ) -> "WeightLaplace":
        parts = {key: unpack(part, device) for key, part in record["curvature"].items()}
        curvature = STRUCTURES[record["structure"]](network.shapes, parts)
        weights, prior = unpack(record["weights"], device), unpack(record["prior"], device)
        if record["origin"]:
            network = LinearisedNetwork(network, unpack(record["origin"], device))
        return cls(network, weights, prior, curvature, record["misfit"])


def penalised_loss(
    network: FlatNetwork, batches: Sequence[Minibatch], decay: Tensor, earlier: Loss | None
) -> Loss:
    """The negative log likelihood of `batches` and of earlier rows, and weight decay."""

    def loss(weights: Tensor) -> tuple[float, Tensor]:
        gradient = decay * weights
        value = 0.5 * float(gradient @ weights)
        if earlier:
            nll, slope = earlier(weights)
            value, gradient = value + nll, gradient + slope
        for batch in batches:
            nll, slope = network.loss(weights, batch)
            value, gradient = value + nll, gradient + slope
        return value, gradient

    return loss


def add_rows(
    curvature: Curvature,
    network: FlatNetwork,
    weights: Tensor,
    batches: Iterable[Minibatch],
    factor: float = 1.0,
) -> float:
    """Add `factor` times the curvature of `batches`, and return their negative log likelihood."""
    nll = 0.0
    for inputs, targets, likelihood in batches:
        outputs, jacobian = network.linearise(weights, inputs, _scaled(likelihood.root, factor**0.5))
        curvature.add(jacobian)
        nll += float(likelihood.loss(outputs, targets))
    return nll


def _scaled(cotangents: Cotangents, factor: float) -> Cotangents:
    return lambda outputs: factor * cotangents(outputs)
