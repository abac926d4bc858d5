"""A regressor's heteroscedastic noise: Student's t, with a log variance that is smooth in the inputs."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from priorly.nn.packing import pack, unpack

# Relative to the targets' variance. Training runs in single precision, which resolves no less.
SMALLEST_VARIANCE = 1e-10
LEAST_DF = 2.5  # which keeps the variance finite
_DEGREES_OF_FREEDOM = (LEAST_DF, 3.0, 3.5, 4.0, 5.0, 6.0, 8.0, 11.0, 16.0, 25.0, 50.0, 1000.0)
_MOST_INPUTS = 50
_CLIP = 3.0  # sds, beyond which the features stay constant
_FREQUENCY, _AMPLITUDE = 1.5, 0.7  # of the waves: about one period over the bulk of a standardised input
_LEVEL_PRECISION = 0.01  # of the prior on the constant: an sd of 10 in the log variance
# The Gamma prior of the other coefficients' precision has the mean 10, and little weight.
_PRIOR_COUNT, _PRIOR_SQUARES, _MOST_SHRINKAGE = 0.1, 0.01, 1e4


class LeaveOneOut(NamedTuple):
    """Each row's error had it been left out, and the part of that error's variance that is not noise."""

    errors: Tensor
    explained: Tensor


def noise_features(x: Tensor, predictions: Tensor) -> Tensor:
    """A constant, and a line and a slow wave along the prediction and each standardised input."""
    z = torch.cat([x[:, : 0 if x.shape[1] > _MOST_INPUTS else None], predictions[:, None]], 1).clamp(
        -_CLIP, _CLIP
    )
    phase = _FREQUENCY * z
    return torch.cat([torch.ones_like(z[:, :1]), z, _AMPLITUDE * phase.sin(), _AMPLITUDE * phase.cos()], 1)


@dataclass(frozen=True)
class NoiseModel:
    """`variance` is the square of the t distribution's scale."""

    coefficients: Tensor
    information: Tensor  # the coefficients' posterior precision
    df: float = _DEGREES_OF_FREEDOM[-1]
    shrinkage: float = 10.0  # the prior precision of the coefficients, but for the constant's
    lowest: float = math.log(SMALLEST_VARIANCE)
    highest: float = math.inf

    @classmethod
    def constant(cls, variance: float, features: Tensor) -> "NoiseModel":
        coefficients = torch.zeros_like(features[0])
        coefficients[0] = math.log(max(variance, SMALLEST_VARIANCE))
        return cls(coefficients, torch.diag(torch.zeros_like(coefficients)))

    def variance(self, features: Tensor) -> Tensor:
        # Held to the range seen in training, since an exponential extrapolates wildly.
        return (features @ self.coefficients).clamp(self.lowest, self.highest).exp()

    def log_density(self, features: Tensor, leave_one_out: LeaveOneOut) -> Tensor:
        total = self.variance(features) + leave_one_out.explained
        return _student(leave_one_out.errors.square() / total, total.new_tensor(self.df)) - 0.5 * total.log()

    def refit(self, features: Tensor, leave_one_out: LeaveOneOut, steps: int = 6) -> "NoiseModel":
        """Fisher scoring from here, with the tails and the shrinkage chosen along the way."""
        noise = self
        for _ in range(steps):
            total = noise._unbounded(features) + leave_one_out.explained
            noise = replace(noise, df=_best_df(leave_one_out.errors.square() / total))
            prior = torch.full_like(noise.coefficients, noise.shrinkage)
            prior[0] = _LEVEL_PRECISION
            noise = noise._step(features, leave_one_out, torch.zeros_like(prior), torch.diag(prior))
            effective_parameters = float(
                (1 - prior * torch.linalg.inv(noise.information).diagonal())[1:].sum()
            )
            size = float(noise.coefficients[1:].square().sum())
            shrinkage = (effective_parameters + _PRIOR_COUNT) / (size + _PRIOR_SQUARES)
            noise = replace(noise, shrinkage=min(_MOST_SHRINKAGE, shrinkage))
        fitted = noise._unbounded(features).log()
        return replace(noise, lowest=float(fitted.min()), highest=float(fitted.max()))

    def update(self, features: Tensor, leave_one_out: LeaveOneOut) -> "NoiseModel":
        """With further rows, taking the present belief about the coefficients as the prior."""
        noise = self
        for _ in range(6):
            noise = noise._step(features, leave_one_out, self.coefficients, self.information)
        fitted = noise._unbounded(features).log()
        lowest, highest = min(self.lowest, float(fitted.min())), max(self.highest, float(fitted.max()))
        return replace(noise, lowest=lowest, highest=highest)

    def to_record(self) -> dict[str, Any]:
        entries = {field.name: getattr(self, field.name) for field in fields(self)}
        return entries | {"coefficients": pack(self.coefficients), "information": pack(self.information)}

    @classmethod
    def from_record(cls, record: dict[str, Any], device: torch.device) -> "NoiseModel":
        tensors: dict[str, Any] = {
            key: unpack(record[key], device) for key in ("coefficients", "information")
        }
        return cls(**record | tensors)

    def _unbounded(self, features: Tensor) -> Tensor:
        return (features @ self.coefficients).exp().clamp(min=SMALLEST_VARIANCE)

    def _step(
        self, features: Tensor, leave_one_out: LeaveOneOut, centre: Tensor, precision: Tensor
    ) -> "NoiseModel":
        noise, df = self._unbounded(features), self.df
        total = noise + leave_one_out.explained
        share, ratios = noise / total, leave_one_out.errors.square() / total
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
