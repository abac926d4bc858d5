"""Regression adjustment for covariates: CUPED (Deng, Xu, Kohavi and Walker, 2013), or ANCOVA.

The slopes are shared, and fitted within groups. Each group's mean is moved to where the covariates have
their overall means, and its variance is that of its own residuals.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from priorly._arrays import Bools, Floats
from priorly.errors import InputError
from priorly.tables.sql.tallies import GroupMoments, Tally

_COLLINEAR = 1e-10  # an eigenvalue of the covariates' correlations below which a direction is dropped
_LEAST_VARIANCE_RATIO = 1e-6
_BORROWED_ROWS = 4.0  # what the overall ratio of variances is worth to each group's


class Adjustment(NamedTuple):
    shift: Floats  # of each group's mean
    variance_ratio: Floats  # of each group's adjusted mean to its plain one
    explained: float  # the share of the variance within groups
    imbalance: float  # the probability of covariates this unequal, if the groups were drawn at random
    varies: Bools  # for each covariate: whether it does within groups

    @classmethod
    def of(cls, moments: GroupMoments) -> "Adjustment":
        """The columns are the value, the size (trials or exposure), and the size times each covariate.

        A rate is a ratio of sums, so each is linearised by the delta method.
        """
        rows, means, scatter = moments
        (groups, width), size = means.shape, np.maximum(means[:, 1], 1e-300)
        ratios = np.delete(means, 1, axis=1) / size[:, None]
        linear = np.tile(np.delete(np.eye(width), 1, axis=0), (groups, 1, 1))
        linear[:, :, 1] = -ratios
        scatter = linear @ scatter @ linear.mT
        within, weights = scatter.sum(axis=0), rows * size
        gaps = ratios[:, 1:] - weights @ ratios[:, 1:] / weights.sum()
        spread = np.diag(within)[1:]
        varies = spread > _COLLINEAR * (rows @ means[:, 2:] ** 2)
        units = np.where(varies, np.sqrt(np.abs(spread)), np.inf)
        correlation = within[1:, 1:] / units / units[:, None]
        inverse = np.linalg.pinv(correlation, _COLLINEAR, hermitian=True) / units / units[:, None]
        rank, freedom = round(float((inverse * within[1:, 1:]).sum())), rows.sum() - groups
        if freedom - rank < 2:
            raise InputError(
                f"--with needs more rows: {freedom:g} are left to fit {rank} slopes and the noise"
            )
        combination = np.append(1.0, -inverse @ within[1:, 0])
        residual = np.maximum(scatter @ combination @ combination, 0) * freedom / (freedom - rank)
        distance = np.vecdot(gaps @ inverse, gaps)
        # The slopes' error moves two groups apart, so twice its variance makes differences come out right.
        residual_with_slopes = residual + 2 * distance * residual.sum() / freedom * size**2 * rows * (
            rows - 1
        )
        borrowed = _BORROWED_ROWS / freedom
        ratio = (residual_with_slopes + borrowed * residual.sum()) / np.maximum(
            scatter[:, 0, 0] + borrowed * within[0, 0], 1e-300
        )
        chi_squared = (rows * size**2) @ distance * freedom
        return cls(
            gaps @ combination[1:],
            np.maximum(ratio, _LEAST_VARIANCE_RATIO) if within[0, 0] > 0 else np.ones(groups),
            1 - residual.sum() / within[0, 0] if within[0, 0] > 0 else 0.0,
            float(special.chdtrc(max(rank * (groups - 1), 1), chi_squared)),
            varies,
        )

    def of_measurements(self, tally: Tally) -> Tally:
        """The tally of the adjusted values."""
        total = tally.total + self.shift * tally.size
        return replace(tally, total=total, scatter=tally.scatter * self.variance_ratio)

    def as_more_rows(self, tally: Tally, highest: float = np.inf) -> Tally:
        """The tally of as many plain rows as would give the adjusted mean and its variance.

        So a rate stays within its range, and keeps the skew of its own likelihood.
        """
        rate, gain = np.clip(tally.rate + self.shift, 0, highest), 1 / self.variance_ratio
        freedom = np.where(tally.freedom > 0, np.maximum(gain * (tally.freedom + 1) - 1, 0), 0)
        scatter = tally.scatter * freedom / np.maximum(tally.freedom, 1e-300)
        return Tally(
            tally.names, gain * tally.rows, gain * rate * tally.size, gain * tally.size, scatter, freedom
        )
