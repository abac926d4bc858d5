"""Filter consistency: NIS, NEES and whiteness (Bar-Shalom, Li and Kirubarajan, 2001, section 5.4)."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from priorly._arrays import Floats, as_observations
from priorly.distributions.families.vectors import apply, factorise
from priorly.errors import InputError, ModelError
from priorly.sequential.trace import Trace
from priorly.statespace.angles import wrapped


@dataclass(frozen=True, eq=False)
class ChiSquareTest:
    """Normalised innovations squared (NIS), or normalised estimation errors squared (NEES).

    Attributes:
        values: At each step, averaged over the runs; NaN where there is nothing to measure.
        lower, upper: The band that holds each of `values` with the chosen probability.
        ratio: The sum of all the squares over what it should be. Above 1, the filter is too sure.
        band: Where `ratio` should lie.
    """

    values: Floats
    lower: Floats
    upper: Floats
    ratio: float
    band: tuple[float, float]

    @property
    def inside(self) -> float:
        """The share of steps that lie in their band."""
        return float(
            ((self.lower <= self.values) & (self.values <= self.upper))[~np.isnan(self.values)].mean()
        )

    @property
    def passed(self) -> bool:
        return self.band[0] <= self.ratio <= self.band[1]

    def __str__(self) -> str:
        verdict = "fine" if self.passed else "too sure" if self.ratio > 1 else "too unsure"
        return (
            f"{self.ratio:.3g} times the expected size (band {self.band[0]:.3g} to {self.band[1]:.3g}), "
            f"{self.inside:.0%} of steps in their band: {verdict}"
        )


@dataclass(frozen=True, eq=False)
class WhitenessTest:
    """The Ljung-Box test (1978) of the autocorrelation of each reading's innovations.

    Attributes:
        autocorrelation: (lag, reading), from lag 1.
        p_value: The smallest among the readings, times their number.
    """

    autocorrelation: Floats
    p_value: float
    passed: bool

    def __str__(self) -> str:
        return (
            f"p = {self.p_value:.2g}: {'fine' if self.passed else 'errors repeat, so the dynamics are off'}"
        )


@dataclass(frozen=True, eq=False)
class Consistency:
    """The three checks. `nees` is None unless the true states were given."""

    nis: ChiSquareTest
    nees: ChiSquareTest | None
    whiteness: WhitenessTest

    @property
    def passed(self) -> bool:
        return self.nis.passed and self.whiteness.passed and (self.nees is None or self.nees.passed)

    def __repr__(self) -> str:
        checks = {"NIS": self.nis, "NEES": self.nees, "whiteness": self.whiteness}
        return "\n".join(f"{name}: {check}" for name, check in checks.items() if check is not None)


def consistency(
    traces: Trace | Iterable[Trace], states: Any = None, *, level: float = 0.95, lags: int = 10
) -> Consistency:
    """Check one trace of a Kalman-type model, or many runs of equal length. `states` are the true ones."""
    runs = [traces] if isinstance(traces, Trace) else list(traces)
    if not 0 < level < 1 or not (isinstance(lags, int | np.integer) and lags > 0):
        raise InputError("level must lie between 0 and 1, and lags must be a positive whole number")
    if not all(isinstance(run, Trace) for run in runs) or len({len(run) for run in runs}) != 1:
        raise InputError("traces must be a trace, or several of the same length")
    model, shape = runs[0].model, (len(runs), len(runs[0]), runs[0].model.observation_size)
    if getattr(model, "noise_df", None):
        raise ModelError("these checks assume Gaussian noise, but the model has noise_df")
    errors = np.reshape([run.error for run in runs], shape)
    innovation_cov = np.array([run.predicted_signal_cov + run.sensor_cov for run in runs])
    nis, nees = _chi_square_test(errors, innovation_cov, level, "NIS"), None
    if states is not None:
        means, truth = np.array([run.mean for run in runs]), as_observations(states, "states")
        expected = means.shape[1:] if isinstance(traces, Trace) else means.shape
        if truth.shape != expected:
            raise InputError(f"states has the shape {truth.shape}, but the beliefs have {expected}")
        state_errors = (truth - means).reshape(*shape[:2], -1)
        angles = np.isin(np.arange(state_errors.shape[2]), getattr(model, "state_angles", ()))
        nees = _chi_square_test(
            wrapped(state_errors, angles), np.array([run.cov for run in runs]), level, "NEES"
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = errors / np.sqrt(np.diagonal(innovation_cov, axis1=2, axis2=3))
    return Consistency(nis, nees, _ljung_box(scores, lags, level))


def _chi_square_test(errors: Floats, cov: Floats, level: float, name: str) -> ChiSquareTest:
    """`errors` is (run, time, entry). Entries that are missing, or still diffuse, are left out."""
    usable = ~np.isnan(errors) & np.isfinite(np.diagonal(cov, axis1=2, axis2=3))
    factors = factorise(np.where(usable[..., None] & usable[..., None, :], cov, 0.0))
    white = apply(factors.whitener, np.where(usable, errors, 0.0))
    squares, freedom = (factors.kept * white**2).sum(axis=(0, 2)), factors.kept.sum(axis=(0, 2))
    if not freedom.any():
        raise InputError(f"there is no step with both an error and a finite variance, so there is no {name}")
    tails = np.array([[0.5 + level / 2], [0.5 - level / 2]])
    measured = np.where(freedom > 0, freedom, np.nan)
    lower, upper = special.chdtri(measured, tails)
    # Errors of prediction are independent over time. Errors of the state are not, and may be so alike
    # that all the steps are worth just one.
    pooled = freedom.sum() if name == "NIS" else np.nanmean(measured)
    low, high = special.chdtri(pooled, tails[:, 0]) / pooled
    values, runs = np.where(freedom > 0, squares, np.nan), len(errors)
    return ChiSquareTest(
        values / runs, lower / runs, upper / runs, float(squares.sum() / freedom.sum()), (low, high)
    )


def _ljung_box(scores: Floats, lags: int, level: float) -> WhitenessTest:
    """Lags count a reading's own rows, so slow and fast sensors are treated alike."""
    correlations, p_values = np.full((lags, scores.shape[2]), np.nan), []
    for reading in range(scores.shape[2]):
        series = [run[np.isfinite(run)] for run in scores[:, :, reading]]
        count, power = sum(map(len, series)), sum(run @ run for run in series)
        used = np.arange(1, min(lags, max(map(len, series)) - 1) + 1)
        if not len(used) or not power:
            continue
        found = np.array([sum(run[lag:] @ run[:-lag] for run in series) for lag in used]) / power
        pairs = np.array([sum(len(run[lag:]) for run in series) for lag in used])
        correlations[: len(used), reading] = found
        p_values.append(float(special.chdtrc(len(used), count * (count + 2) * (found**2 / pairs).sum())))
    p_value = min(1.0, min(p_values, default=1.0) * max(len(p_values), 1))
    return WhitenessTest(correlations, p_value, p_value >= 1 - level)
