"""A mixture of posteriors, which covers several modes where one Gaussian covers one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy import special
from torch import Tensor

from priorly._arrays import Ints, Seed, as_finite
from priorly.distributions import Categorical, Distribution, Mixture
from priorly.errors import InputError
from priorly.nn.arguments import check_count
from priorly.nn.modules.data import repeatable
from priorly.nn.modules.posterior import NetworkPosterior
from priorly.nn.predictive import Uncertainty


class Ensemble(NetworkPosterior):
    """`Ensemble(posteriors, shares)`. Members may differ in method and module. Shares default to equal."""

    def __init__(self, members: Sequence[NetworkPosterior], shares: Any = None) -> None:
        self.members = tuple(members)
        if not self.members or not all(isinstance(member, NetworkPosterior) for member in self.members):
            raise InputError("members must be posteriors, as laplace and variational return them")
        self.problem = self.members[0].problem
        if any(member.problem != self.problem for member in self.members):
            raise InputError("members must have the same likelihood and the same number of outputs")
        given = np.ones(len(self.members)) if shares is None else as_finite(shares, "shares")
        if given.shape != (len(self.members),) or (given <= 0).any():
            raise InputError(f"shares must be {len(self.members)} positive numbers")
        self.shares = given / given.sum()

    def __repr__(self) -> str:
        return f"Ensemble({list(self.members)})"

    @property
    def log_evidence(self) -> float:
        return float(special.logsumexp([member.log_evidence for member in self.members], b=self.shares))

    def predict(self, x: Any, draws: int | None = None, seed: Seed = 0) -> Distribution:
        """`draws` counts for each member."""
        beliefs: list[Any] = [member.predict(x, draws, seed) for member in self.members]
        if self.problem.categorical:
            return Categorical(self._average([belief.p for belief in beliefs]))
        return Mixture(self.shares, beliefs)

    def uncertainty(self, x: Any) -> Uncertainty:
        noise = self._average([member.uncertainty(x).noise for member in self.members])
        belief = self.predict(x)
        total = belief.entropy() if self.problem.categorical else belief.var
        return Uncertainty(noise, np.maximum(total - noise, 0))

    def draw_weights(self, count: int, seed: Seed = None) -> list[dict[str, Tensor]]:
        rng = np.random.default_rng(seed)
        return [self.members[index].draw_weights(1, rng)[0] for index in self._choose(count, rng)]

    def draw_outputs(self, x: Any, count: int, seed: Seed = None) -> Tensor:
        rng = np.random.default_rng(seed)
        chosen = zip(*np.unique(self._choose(count, rng), return_counts=True), strict=True)
        outputs = torch.cat([self.members[index].draw_outputs(x, times, rng) for index, times in chosen])
        return outputs[torch.from_numpy(rng.permutation(count))]

    def update(self, loader: Any) -> "Ensemble":
        """Every member learns the new data. The shares stay, since evidence would soon leave only one."""
        loader = repeatable(loader)
        return Ensemble([member.update(loader) for member in self.members], self.shares)

    def log_probabilities(self, x: Tensor) -> Tensor:
        each = torch.stack([member.log_probabilities(x) for member in self.members])
        return (each + each.new_tensor(self.shares).log()[:, None, None]).logsumexp(0)

    def to_record(self) -> dict[str, Any]:
        return {"kind": "ensemble", "shares": self.shares, "members": [m.to_record() for m in self.members]}

    def _average(self, arrays: list[Any]) -> Any:
        return np.tensordot(self.shares, arrays, 1)

    def _choose(self, count: int, rng: np.random.Generator) -> Ints:
        return rng.choice(len(self.members), check_count(count, "the number of draws"), p=self.shares)
