"""A Bayesian network for real-valued targets, as a scikit-learn estimator."""

import math
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import RegressorMixin
from torch import Tensor

from priorly._arrays import Floats, Seed, as_finite
from priorly.distributions import StudentT
from priorly.nn.curvature import Curvature
from priorly.nn.estimators.base import Data, NetworkEstimator
from priorly.nn.estimators.member import EnsembleMember
from priorly.nn.estimators.noise import LEAST_DF, LeaveOneOut, NoiseModel, noise_features
from priorly.nn.estimators.perceptron import Perceptron
from priorly.nn.estimators.regression_training import RegressionTraining
from priorly.nn.estimators.scaling import Scaling
from priorly.nn.estimators.tables import MixedTable
from priorly.nn.estimators.training import TrainingRecipe
from priorly.nn.predictive import Uncertainty, to_numpy

# Leave-one-out errors flatter an overfitted network, whose features have seen every row, while the evidence
# undervalues a flexible one. The blend and the margin were chosen on simulated tables.
_EVIDENCE_WEIGHT, _CAUTION_MARGIN = 0.35, 0.6
_LEAST_KEPT = 0.5  # of a member's variance, after averaging: the members' errors are alike, as their data are
_TOKEN_UNIT = 1e-3  # relative to targets that never vary


class BayesianRegressor(RegressorMixin, NetworkEstimator):  # type: ignore[misc]
    """A few small networks with a Gaussian posterior over their weights. There is nothing to tune.

    `X` may be a frame with categorical or text columns, and may have missing values.

    Parameters
    ----------
    hidden : sizes of the hidden layers. By default they follow from the data; `()` is a linear model.
    members : how many networks to train and pool.
    memory : bytes that the curvature of all members may take. It decides their structure.
    device : where PyTorch computes; the CPU by default.
    random_state : seeds the initial weights and the order of the rows.
    """

    stored_as = "nn.BayesianRegressor"
    _bold = TrainingRecipe("tanh", caution=1.25, rounds=11, first_noise=0.03, optimism=0.1)
    _cautious = TrainingRecipe("tanh", caution=2.0, rounds=6, first_noise=0.2, optimism=0.5)
    _variants = ({"activation": "gelu"}, {"evenness": 0.6})
    _score_tolerance = 0.3

    _effective_parameters: float  # the number of weights that the rows of the first fit determine

    def fit(self, X: Any, y: Any) -> Self:
        return self._whole_or_nothing(lambda: self._start(*self._table(X, y, reset=True)))

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Learn from further rows, with the present posterior as the prior."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y)
        return self._whole_or_nothing(lambda: self._continue(*self._table(X, y, reset=False)))

    def predict(self, X: Any, return_std: bool = False) -> Any:
        if return_std:
            belief = self.predict_distribution(X)
            return belief.mean, belief.sd
        return self._in_units(self._marginalised(X, self._mean))

    def predict_distribution(self, X: Any) -> StudentT:
        """The belief about a new observation at each row."""
        mean, noise, knowledge = self._predictive(X)
        return StudentT(self._df, self._in_units(mean), scale=self._unit * to_numpy(noise + knowledge) ** 0.5)

    def predict_uncertainty(self, X: Any) -> Uncertainty:
        """The variance of `predict_distribution`, split into noise and lack of knowledge."""
        _, noise, knowledge = self._predictive(X)
        factor = np.square(self._unit) * self._df / (self._df - 2)
        return Uncertainty(factor * to_numpy(noise), factor * to_numpy(knowledge))

    def draw_predictions(self, X: Any, count: int, seed: Seed = None, *, linearised: bool = True) -> Floats:
        """The noise-free functions of `count` drawn networks: (count, rows)."""
        return self._in_units(self._drawn_outputs(X, count, seed, linearised)[:, :, 0])

    @property
    def log_evidence_(self) -> float:
        return super().log_evidence_ - int(self.n_samples_seen_) * math.log(self._unit)

    def to_record(self) -> dict[str, Any]:
        targets = {"centre": self._centre, "unit": self._unit, "noise": self._noise.to_record()}
        return super().to_record() | targets | {"determined": self._effective_parameters}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        self = super().from_record(record)
        self._centre, self._unit, self._effective_parameters = (
            record["centre"],
            record["unit"],
            record["determined"],
        )
        self._noise = NoiseModel.from_record(record["noise"], torch.device("cpu"))
        return self

    def _table(self, X: Any, y: Any, reset: bool) -> tuple[MixedTable, Floats]:
        x, y = self._checked(X, y, reset=reset, y_numeric=True, ensure_min_samples=2 if reset else 1)
        return x, as_finite(y, "y")

    def _output_count(self) -> int:
        return 1

    def _encode(self, y: Floats, first: bool) -> Tensor:
        if first:
            centre, unit = (float(part[0]) for part in Scaling.of(y[:, None]))
            self._centre, self._unit = centre, unit if unit < math.inf else _TOKEN_UNIT * (abs(centre) or 1.0)
        return torch.from_numpy((y[:, None] - self._centre) / self._unit)

    def _train(
        self,
        network: Perceptron,
        structure: type[Curvature],
        recipe: TrainingRecipe,
        data: Data,
        generator: torch.Generator,
        earlier: EnsembleMember | None = None,
    ) -> EnsembleMember:
        before, row_weights = (earlier.posterior, earlier.row_weights) if earlier else (None, None)
        training = RegressionTraining(
            network, structure, recipe, data, generator, before, row_weights=row_weights
        )
        posterior = training.run()
        diagnostics = training.diagnose(posterior)
        if earlier:
            return EnsembleMember(network, recipe, posterior, earlier.score, row_weights, diagnostics)
        noise = training.row_weights.noise.refit(diagnostics.features, diagnostics.leave_one_out)
        leave_one_out = float(noise.log_density(diagnostics.features, diagnostics.leave_one_out).mean())
        rows = len(data[0])
        score = (
            leave_one_out
            + _EVIDENCE_WEIGHT * posterior.log_evidence / rows
            + _CAUTION_MARGIN * recipe.caution / rows**0.5
        )
        return EnsembleMember(network, recipe, posterior, score, training.row_weights, diagnostics)

    def _pool(self, data: Data, first: bool) -> None:
        """Fit the noise to the leave-one-out errors of the members' average."""
        diagnostics = [member.diagnostics for member in self.members_ if member.diagnostics]
        errors, explained = (
            torch.stack(part) for part in zip(*(d.leave_one_out for d in diagnostics), strict=True)
        )
        leave_one_out = LeaveOneOut(*self._pooled(errors, explained))
        x, y = (part[: errors.shape[1]] for part in data)
        features = noise_features(x, y[:, 0] - self._shares @ torch.stack([d.residuals for d in diagnostics]))
        if first:
            # From above: a noise far below the explained variance would have no gradient to climb.
            start = NoiseModel.constant(float(leave_one_out.errors.square().mean()), features)
            self._noise = start.refit(features, leave_one_out, steps=15)
        else:
            self._noise = self._noise.update(features, leave_one_out)
        leverage = float(self._shares @ torch.stack([d.leverages.mean() for d in diagnostics]))
        self._effective_parameters = leverage * len(data[0]) if first else self._effective_parameters

    def _pooled(self, means: Tensor, variances: Tensor) -> tuple[Tensor, Tensor]:
        """Averaging removes part of each member's own variance; their disagreement adds to the rest."""
        shares = self._shares
        mean = shares @ means
        kept = max(_LEAST_KEPT, float(shares @ shares))
        return mean, shares @ (kept * variances + (means - mean).square())

    def _mean(self, x: Tensor) -> Tensor:
        posteriors = [member.posterior for member in self.members_]
        return self._shares @ torch.stack([one.network.outputs(one.weights, x)[:, 0] for one in posteriors])

    def _moments(self, x: Tensor) -> Tensor:
        """For each row, the mean and the two parts of the squared scale: noise and knowledge."""
        moments = [member.posterior.moments(x) for member in self.members_]
        means, variances = (torch.stack(part).flatten(1) for part in zip(*moments, strict=True))
        mean, knowledge = self._pooled(means, variances.clamp(min=0))
        return torch.stack([mean, self._noise.variance(noise_features(x, mean)), knowledge], 1)

    def _over_imputations(self, moments: Tensor) -> Tensor:
        """Rubin's rule. The variance between the imputations is noise, as no training removes it."""
        mean, noise, knowledge = moments.mean(0).T
        return torch.stack([mean, noise + moments[:, :, 0].var(0), knowledge], 1)

    def _predictive(self, X: Any) -> tuple[Tensor, Tensor, Tensor]:
        """The columns of `_moments`, allowing for the optimism of leave-one-out errors."""
        mean, noise, knowledge = self._marginalised(X, self._moments, self._over_imputations).T
        optimism = 1 + self.members_[0].recipe.optimism * self._effective_parameters / self.n_samples_seen_
        return mean, optimism * noise, optimism * knowledge

    @property
    def _df(self) -> float:
        """Few rows leave the noise level itself uncertain, which thickens the tails."""
        return float(min(self._noise.df, max(LEAST_DF, self.n_samples_seen_ - self._effective_parameters)))

    def _in_units(self, outputs: Tensor) -> Floats:
        return self._centre + self._unit * to_numpy(outputs)
