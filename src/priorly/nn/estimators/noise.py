"""A regressor's noise: Student's t, with a log variance that is a smooth function of the row."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from priorly.nn.packing import pack, unpack

# Relative to the targets' variance. Training runs in single precision, which resolves no less.
SMALLEST_VARIANCE = 1e-10
_DEGREES_OF_FREEDOM = (2.5, 3.0, 3.5, 4.0, 5.0, 6.0, 8.0, 11.0, 16.0, 25.0, 50.0, 1000.0)
_MOST_INPUTS = 50


class HeldOut(NamedTuple):
    """Each row's error had it been left out, and the part of that error's variance that is not noise."""

    errors: Tensor
    explained: Tensor


def noise_features(x: Tensor, predictions: Tensor) -> Tensor:
    """A constant, and a line and a slow wave along the prediction and each standardised input."""
    z = torch.cat([x[:, : 0 if x.shape[1] > _MOST_INPUTS else None], predictions[:, None]], 1).clamp(-3, 3)
    return torch.cat([torch.ones_like(z[:, :1]), z, 0.7 * (1.5 * z).sin(), 0.7 * (1.5 * z).cos()], 1)


@dataclass(frozen=True)
class Noise:
    """`variance` is the square of the t distribution's scale."""

    coefficients: Tensor
    information: Tensor  # the coefficients' posterior precision
    df: float = _DEGREES_OF_FREEDOM[-1]
    shrinkage: float = 10.0  # the prior precision of the coefficients, but for the constant's
    lowest: float = math.log(SMALLEST_VARIANCE)
    highest: float = math.inf

    @classmethod
    def constant(cls, variance: float, features: Tensor) -> "Noise":
        coefficients = torch.zeros_like(features[0])
        coefficients[0] = math.log(max(variance, SMALLEST_VARIANCE))
        return cls(coefficients, torch.diag(torch.zeros_like(coefficients)))

    def variance(self, features: Tensor) -> Tensor:
        # Held to the range seen in training, since an exponential extrapolates wildly.
        return (features @ self.coefficients).clamp(self.lowest, self.highest).exp()

    def log_density(self, features: Tensor, held_out: HeldOut) -> Tensor:
        total = self.variance(features) + held_out.explained
        return _student(held_out.errors.square() / total, total.new_tensor(self.df)) - 0.5 * total.log()

    def refit(self, features: Tensor, held_out: HeldOut, steps: int = 6) -> "Noise":
        """Fisher scoring from here, with the tails and the shrinkage chosen along the way."""
        noise = self
        for _ in range(steps):
            total = noise._unbounded(features) + held_out.explained
            noise = replace(noise, df=_best_df(held_out.errors.square() / total))
            prior = torch.full_like(noise.coefficients, noise.shrinkage)
            prior[0] = 0.01
            noise = noise._step(features, held_out, torch.zeros_like(prior), torch.diag(prior))
            determined = float((1 - prior * torch.linalg.inv(noise.information).diagonal())[1:].sum())
            size = float(noise.coefficients[1:].square().sum())
            noise = replace(noise, shrinkage=min(1e4, (determined + 0.1) / (size + 0.01)))
        fitted = noise._unbounded(features).log()
        return replace(noise, lowest=float(fitted.min()), highest=float(fitted.max()))

    def update(self, features: Tensor, held_out: HeldOut) -> "Noise":
        """With further rows, taking the present belief about the coefficients as the prior."""
        noise = self
        for _ in range(6):
            noise = noise._step(features, held_out, self.coefficients, self.information)
        fitted = noise._unbounded(features).log()
        lowest, highest = min(self.lowest, float(fitted.min())), max(self.highest, float(fitted.max()))
        return replace(noise, lowest=lowest, highest=highest)

    def to_record(self) -> dict[str, Any]:
        entries = {field.name: getattr(self, field.name) for field in fields(self)}
        return entries | {"coefficients": pack(self.coefficients), "information": pack(self.information)}

    @classmethod
    def from_record(cls, record: dict[str, Any], device: torch.device) -> "Noise":
        tensors: dict[str, Any] = {
            key: unpack(record[key], device) for key in ("coefficients", "information")
        }
        return cls(**record | tensors)

    def _unbounded(self, features: Tensor) -> Tensor:
        return (features @ self.coefficients).exp().clamp(min=SMALLEST_VARIANCE)

    def _step(self, features: Tensor, held_out: HeldOut, centre: Tensor, precision: Tensor) -> "Noise":
        noise, df = self._unbounded(features), self.df
        total = noise + held_out.explained
        share, ratios = noise / total, held_out.errors.square() / total
        score = 0.5 * share * ((df + 1) * ratios / (df + ratios) - 1)
        score = torch.where(noise > SMALLEST_VARIANCE, score, score.clamp(min=0))
        information = precision + (features.T * (share.square() * df / (2 * df + 6))) @ features
        step = torch.linalg.solve(information, features.T @ score - precision @ (self.coefficients - centre))
        step = step / max(1.0, float((features @ step).abs().max()) / 2)
        return replace(self, coefficients=self.coefficients + step, information=information)


def _student(ratios: Tensor, df: Tensor) -> Tensor:
    """The log density at a squared error of `ratios`, for a scale of 1."""
    constant = ((df + 1) / 2).lgamma() - (df / 2).lgamma() - 0.5 * (math.pi * df).log()
    return constant - (df + 1) / 2 * (1 + ratios / df).log()


def _best_df(ratios: Tensor) -> float:
    """Each candidate gets a step towards its own scale, or scale and tails would hold each other back."""
    candidates = ratios.new_tensor(_DEGREES_OF_FREEDOM)[:, None]
    scales = torch.ones_like(candidates)
    for _ in range(2):
        weights = (candidates + 1) / (candidates + ratios / scales)
        scales = ((weights * ratios).sum(1, keepdim=True) / weights.sum(1, keepdim=True)).clamp(min=1e-6)
    fits = _student(ratios / scales, candidates) - 0.5 * scales.log()
    return _DEGREES_OF_FREEDOM[int(fits.sum(1).argmax())]
