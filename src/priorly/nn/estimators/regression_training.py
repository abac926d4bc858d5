"""Training a network on real-valued targets, whose noise is learned along with it."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from priorly.nn.curvature import DualCovariance
from priorly.nn.estimators.noise import SMALLEST_VARIANCE, LeaveOneOut, NoiseModel, noise_features
from priorly.nn.estimators.training import BATCH_ROWS, LARGEST_CHANGE, Training
from priorly.nn.jacobian import jvp
from priorly.nn.laplace_approximation import WeightLaplace
from priorly.nn.likelihoods import GaussianLikelihood

NOISE_SAMPLE = 12_000
_EXACT_LEVERAGES = 3000  # with more rows each leverage is small, and a rough value serves
_LEVERAGE_DRAWS = 16  # for that value
_MOST_LEVERAGE, _MOST_ROUGH_LEVERAGE = 0.999, 0.8  # draws and factored curvature overstate them, even past 1
_OUTLIER_MARGIN = 4.0  # a row keeps its full weight until Student's t would give it less than a quarter
_STILL_IMPROVING = 0.05  # nats per row and round


class RowWeights(NamedTuple):
    """A row's precision in training: `level`, times a power of the noise precision at that row."""

    noise: NoiseModel
    level: float

    def to_record(self) -> dict[str, Any]:
        return {"noise": self.noise.to_record(), "level": self.level}

    @classmethod
    def from_record(cls, record: dict[str, Any], device: torch.device) -> "RowWeights":
        return cls(NoiseModel.from_record(record["noise"], device), record["level"])


class ResidualDiagnostics(NamedTuple):
    leave_one_out: LeaveOneOut
    leverages: Tensor
    residuals: Tensor
    features: Tensor


class RegressionTraining(Training):
    """Targets are one standardised column. `row_weights` are those of the earlier posterior, and stay."""

    def __init__(self, *arguments: Any, row_weights: RowWeights | None = None) -> None:
        super().__init__(*arguments)
        start = NoiseModel.constant(self.recipe.first_noise, noise_features(self.x[:1], self.y[:1, 0]))
        self.row_weights = row_weights or RowWeights(start, self.recipe.first_noise**-self.recipe.evenness)
        variance = self.row_weights.noise.variance(noise_features(self.x, self._predictions()))
        self.row_precisions = self._shape(variance) * self.row_weights.level
        self.score = -math.inf

    def diagnose(self, current: WeightLaplace) -> ResidualDiagnostics:
        """Leave-one-out errors of the linearised network at the first rows."""
        rows = slice(min(self.rows, NOISE_SAMPLE))
        precisions, covariance = self.row_precisions[rows], current.covariance
        if isinstance(covariance, DualCovariance):
            outputs = self.function.outputs(self.weights, self.x[rows])
            leverages = covariance.leverages()[-self.rows :][rows].clamp(0, 1 - 1e-6)
        else:
            outputs, jacobian = self.function.linearise(
                self.weights, self.x[rows], self._likelihood(rows).root
            )
            if self.structure.name == "full" and self.rows > _EXACT_LEVERAGES:
                changes = [
                    jvp(jacobian, draw)[:, 0] for draw in covariance.draw(_LEVERAGE_DRAWS, self.generator)
                ]
                leverages = torch.stack(changes).square().mean(0).clamp(max=_MOST_ROUGH_LEVERAGE)
            else:
                limit = _MOST_LEVERAGE if self.structure.name == "full" else _MOST_ROUGH_LEVERAGE
                leverages = covariance.of_outputs(jacobian)[:, 0, 0].clamp(0, limit)
        residuals = (self.y[rows] - outputs)[:, 0]
        leave_one_out = LeaveOneOut(residuals / (1 - leverages), leverages / (1 - leverages) / precisions)
        return ResidualDiagnostics(
            leave_one_out, leverages, residuals, noise_features(self.x[rows], outputs[:, 0])
        )

    def _likelihood(self, rows: slice | Tensor) -> GaussianLikelihood:
        return GaussianLikelihood(self.row_precisions[rows, None])

    def _damping(self) -> float:
        return super()._damping() * math.sqrt(self.row_precisions.mean())

    def _adapt(self, current: WeightLaplace) -> bool:
        leave_one_out, leverages, residuals, features = self.diagnose(current)
        noise, level = self.row_weights
        if not self.earlier:
            noise = noise.refit(features, leave_one_out, steps=4)
            self.row_weights = RowWeights(noise, level)
        (errors, explained), everywhere = leave_one_out, features
        if len(errors) < len(self.x):  # beyond the sample, plain residuals stand in for held-out errors
            predictions = self._predictions()
            everywhere = noise_features(self.x, predictions)
            errors = torch.cat([errors, (self.y[:, 0] - predictions)[len(errors) :]])
            explained = torch.cat([explained, explained.median().expand(len(errors) - len(explained))])
        variance = noise.variance(everywhere)
        shape = self._shape(variance)
        # The weight that a t distribution gives a row, applied only to gross outliers.
        shape *= (
            _OUTLIER_MARGIN * (noise.df + 1) / (noise.df + errors.square() / (variance + explained))
        ).clamp(max=1)
        if not self.earlier:
            level = self._mackay_level(shape, leverages, residuals)
        self.row_weights, self.row_precisions = RowWeights(noise, level), shape * level
        super()._adapt(current)
        before, self.score = self.score, float(noise.log_density(features, leave_one_out).mean())
        return not self.earlier and self.score > before + _STILL_IMPROVING

    def _mackay_level(self, shape: Tensor, leverages: Tensor, residuals: Tensor) -> float:
        """MacKay's update of the noise precision."""
        squares = float(shape[: len(residuals)] @ (residuals.square() + SMALLEST_VARIANCE))
        unchanged = float((self.row_precisions / shape).log().mean().exp())
        best = float((1 - leverages).sum()) / squares
        return min(max(best, unchanged / LARGEST_CHANGE), unchanged * LARGEST_CHANGE)

    def _shape(self, variance: Tensor) -> Tensor:
        # At full strength, rows that fit badly would be taken for noisy ones and never be fitted.
        return variance ** (self.recipe.evenness - 1)

    def _predictions(self) -> Tensor:
        return torch.cat(
            [self.function.outputs(self.weights, x)[:, 0] for x in torch.split(self.single, BATCH_ROWS)]
        ).double()
