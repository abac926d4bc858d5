"""Each group against a control: the difference, the lift, and the probability of being better."""

from typing import Any

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly.distributions import Distribution, Mixture

_EVALUATIONS = 20_000


class _Differences:
    """P(group - ratio * control <= shift), by quadrature over whichever of the two terms varies less."""

    def __init__(self, belief: Distribution, control: int) -> None:
        # The axes are nodes, groups, and cases of a pooled prior.
        pooled = isinstance(belief, Mixture)
        self.weights = belief.parameters["weights"] if pooled else np.ones(1)
        self.groups: Distribution = belief.parameters["components"] if pooled else belief.at[:, None]
        self.control = self.groups.at[control]
        count = int(np.clip(_EVALUATIONS // np.prod(self.groups.batch_shape), 7, 81))
        scores, masses = special.roots_hermitenorm(count)
        kept = abs(scores) < 7.5
        self.masses = masses[kept] / masses[kept].sum()
        self.values = self.groups.quantile(special.ndtr(scores[kept])[:, None, None])
        self.control_values = self.values[:, control, None]
        middle = len(self.masses) // 2
        self.widths = self.values[middle + 1] - self.values[middle - 1]
        self.control_width = self.widths[control]

    def probability(self, shift: Any, ratio: Any, rows: Any) -> Floats:
        shift, ratio = (np.broadcast_to(term, rows.shape)[:, None] for term in (shift, ratio))
        by_group = (self.widths[rows] < ratio * self.control_width).all(axis=1)
        result = np.empty((len(self.masses), len(rows), len(self.weights)))
        one, other = by_group, ~by_group
        result[:, one] = 1 - self.control.cdf((self.values[:, rows[one]] - shift[one]) / ratio[one])
        result[:, other] = self.groups.at[rows[other]].cdf(shift[other] + ratio[other] * self.control_values)
        return np.asarray(np.tensordot(self.masses, result, 1) @ self.weights)


def contrasts(belief: Distribution, control: int, level: float, lowest: bool) -> dict[str, Floats]:
    """Columns that compare each entry of `belief` with another group whose belief is at `control`."""
    from scipy.optimize import elementwise

    pairs, mean, (lower, upper) = _Differences(belief, control), belief.mean, belief.interval(level)
    rows, tail = np.arange(len(mean)), (1 - level) / 2

    def ends(centre: Floats, width: Floats, probability: Any) -> Floats:
        def miss(x: Floats, rows: Any, target: Floats) -> Floats:
            found = probability(centre[rows] + width[rows] * x, rows)
            return np.asarray(np.clip(special.ndtri(np.clip(found, 0, 1)), -8, 8) - target)

        sides = np.repeat([-1.0, 1.0], len(rows))
        arguments = (np.tile(rows, 2), sides * -special.ndtri(tail))
        bracket = elementwise.bracket_root(miss, sides - 0.2, sides + 0.2, args=arguments, maxiter=60).bracket
        root = elementwise.find_root(miss, bracket, args=arguments, tolerances={"fatol": 1e-5})
        return np.asarray(centre + width * root.x.reshape(2, -1))

    half = (upper - lower) / 2
    difference = mean - mean[control]
    low, high = ends(
        difference, np.hypot(half, half[control]), lambda x, rows: pairs.probability(x, 1.0, rows)
    )
    ratios = np.full((2, len(rows)), np.nan)
    ratio = ratios[0]
    if belief.at[control].quantile(tail / 10) > 0:  # a ratio to what may be zero or negative means nothing
        ratio = mean / mean[control]
        width = np.hypot(half, ratio * half[control]) / mean[control]
        ratios = ends(ratio, width, lambda x, rows: pairs.probability(0.0, x, rows))
    below = np.clip(pairs.probability(0.0, 1.0, rows), 0, 1)
    return {
        "difference": difference,
        "difference_lower": low,
        "difference_upper": high,
        "lift": ratio - 1,
        "lift_lower": ratios[0] - 1,
        "lift_upper": ratios[1] - 1,
        "prob_beats_control": below if lowest else 1 - below,
    }
