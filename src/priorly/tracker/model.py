"""One candidate model of a series, and the coordinate ascent that fits it.

The blocks are the regression, the variances, the likelihood's sites, the events and the volatility. Each
is updated given the others, until none changes.
"""

import copy
import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy import special

from priorly._arrays import Bools, Floats
from priorly.tracker import priors
from priorly.tracker.edges import edge_columns
from priorly.tracker.events import (
    EventOdds,
    SizePrior,
    gaussian_spike_factors,
    revise_events,
    weigh_events,
    windows_of,
)
from priorly.tracker.kernels import layout as k
from priorly.tracker.kernels.layout import Records
from priorly.tracker.likelihoods import Likelihood, PowerGaussian
from priorly.tracker.passes import Forward, Mode, Structure
from priorly.tracker.profiles import Profile
from priorly.tracker.readings import Readings, Term
from priorly.tracker.regression import Regression
from priorly.tracker.seasons import Season, apart
from priorly.tracker.volatility import Volatility, infer_rhythm, infer_volatility, phase_bins

#: A season up to a year of weeks drifts in all its harmonics. A longer one drifts in the first few, and a
#: fixed shape holds the rest. Fewer still drift in a very long series, which bounds its memory.
_WHOLLY_DRIFTING, _DRIFTING = 27, 12
_DRIFTING_IF_LONGER = {10_000: 6, 200_000: 3}  # by the number of rows
_FIT_BUDGET = 2_000_000  # rows, times the cost of one, on which the variances are learned
_FEWEST_FITTED = 3000  # rows, however costly
_LEAST_VARIANCE = 1e-6
_FARTHEST = 1e7  # on the standard scale; beyond it, rounding would swamp the other readings
_MOST_ROUNDS, _SITE_ROUNDS = 3, 4  # the second are added for a rate
_MOST_SWEEPS, _SWEEP_BUDGET = 8, 20_000_000  # rows, times the cost of one, that a search may pass over
_SPIKE_SQUARE = 25.0  # the most that a spike's squared innovation says about the volatility
GOLDEN = (5**0.5 - 1) / 2  # a stride that falls evenly on every season
_SITE_DAMPING = 0.7


class Model:
    """`readings` includes the rows to forecast; everything else that is by row ends at the last reading.

    The first of the `seasons` drifts. `sites` are the readings as the filter sees them, with the regression.
    """

    forward: Forward
    smoothed: Records
    odds: EventOdds

    def __init__(
        self,
        readings: Readings,
        likelihood: Likelihood,
        seasons: Sequence[Season],
        structure: tuple[int, ...],
        wild: Bools,
        bias: float,
    ) -> None:
        count = len(wild)
        self.readings, self.likelihood, self.seasons, self.bias = readings, likelihood, seasons, bias
        self.y, t = readings.y[:count], readings.t[:count]
        self.rows = rows = np.zeros(count, k.ROW)
        np.subtract(t[1:], t[:-1], out=rows["gap"][1:])
        rows["noise_weight"] = rows["drift_weight"] = 1.0
        rows["is_spike"] = wild
        self.least, self.site_var = 0.0, np.full(count, _LEAST_VARIANCE)
        if isinstance(likelihood, PowerGaussian):
            self.sites = np.clip(likelihood.standard(self.y), -_FARTHEST, _FARTHEST)
            if likelihood.resolution:
                grids = likelihood.resolution * likelihood.slope(np.fmax(self.y, likelihood.resolution))
                self.site_var = np.maximum(grids**2 / 12, _LEAST_VARIANCE)
                self.least = 1.5 * float(np.sort(grids)[count // 2])
        else:
            self.sites, self.site_var = likelihood.first_sites(self.y)
        rows["y"], rows["site_var"] = self.sites, self.site_var
        self.log_probabilities, self.likelihood_cost = np.empty(0), 0.0
        self.volatility: Volatility | None = None
        self.rhythm: Floats | None = None

        self.priors = priors.parameter_priors(float(t[-1] - t[0]) + 2.0, of_rate=likelihood.of_rate)
        free = priors.free_parameters(structure, noisy=not likelihood.of_rate, seasonal=bool(seasons))
        self.mode = Mode(priors.first_guess(self.priors, free), free)
        self.loadings, self.shapes, profiles = (
            np.empty((len(readings.t), 0)),
            np.empty((4, 0)),
            list[Profile](),
        )
        edges = [Term(one, edge_columns(one.cycles(readings), one.edges)) for one in seasons if one.edges]
        if seasons:
            profiles = self._lay_out_seasons(t[-1] - t[0] + 1.0, edges)
        self.regression = Regression([*readings.terms, *edges], profiles, len(readings.t))
        fitted = max(_FEWEST_FITTED, _FIT_BUDGET // self.row_cost)
        seen = (~np.isnan(self.y)).nonzero()[0]
        self.first_fitted = int(seen[-fitted]) if len(seen) > fitted else 0

    def _lay_out_seasons(self, span: float, edges: Sequence[Term]) -> list[Profile]:
        """Set the drifting harmonics, and return the fixed shapes that hold all others."""
        main, count = self.seasons[0], len(self.rows)
        drifting = main.harmonics if main.harmonics <= _WHOLLY_DRIFTING else _DRIFTING
        orders = np.arange(
            1, 1 + min([drifting, *(most for rows, most in _DRIFTING_IF_LONGER.items() if count > rows)])
        )
        turns = np.exp(2j * np.pi * (main.cycles(self.readings) % 1.0))
        self.loadings = np.cumprod(np.broadcast_to(turns[:, None], (len(turns), len(orders))), axis=1).view(
            np.float64
        )
        used = self.used.nonzero()[0][-20 * _FEWEST_FITTED :]
        moves = self.loadings[used[1:]] - self.loadings[used[:-1]]
        steps = self.sites[used[1:]] - self.sites[used[:-1]]
        if edges:
            sharp = np.diff(np.hstack([term.columns[used] for term in edges]), axis=0)
            steps -= sharp @ np.linalg.lstsq(sharp, steps)[0]
        sizes = steps @ moves / (np.einsum("ij,ij->j", moves, moves) + 1e-3)
        powers = 0.5 * (sizes[::2] ** 2 + sizes[1::2] ** 2) + _LEAST_VARIANCE
        even = np.ones(len(orders))
        self.shapes = np.array([even / (len(orders) * main.period), powers / main.period, orders**-3.0, even])
        self.shapes = self.shapes.repeat(2, axis=1)
        self.mode.theta[k.SMOOTH_SEASON] = (powers[0] + 0.1) * (4.0 if self.likelihood.of_rate else 1.0)
        self.mode.theta[k.SHARP_SEASON] = powers[len(powers) // 2 :].mean() + 0.01

        profiles: list[Profile] = []
        for index, season in enumerate(self.seasons):
            harmonics = np.arange(1 if index else len(orders) + 1, season.harmonics + 1)
            others = [other.period for other in self.seasons[:index]]
            harmonics = harmonics[apart(harmonics / season.period, others, 0.7 / span)]
            if len(harmonics):
                profiles.append(Profile(season, harmonics, self.readings))
        return profiles

    def without(self, seasons: Sequence[Season]) -> Self:
        """Drop these seasons, which have only fixed shapes."""
        self.seasons = [one for one in self.seasons if one not in seasons]
        self.regression.profiles = [one for one in self.regression.profiles if one.season not in seasons]
        if not self.regression:
            self.regression = Regression((), (), len(self.readings.t))
            self._set_rows()
        return self

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.rows, twin.regression = self.rows.copy(), self.regression.copy()
        return twin

    @property
    def row_cost(self) -> int:
        """The time that a pass takes for each row, in arbitrary units."""
        return int(150 + (k.HEAD + self.shapes.shape[1]) ** 2)

    @property
    def used(self) -> Bools:
        """The rows that the filter learns from."""
        return np.asarray(~np.isnan(self.sites) & (self.rows["is_spike"] == 0))

    @property
    def inflation(self) -> float:
        """How much larger innovations would be, had the regression not been fitted to them."""
        if not self.regression or self.likelihood.of_rate:
            return 1.0
        return 1.0 / max(1.0 - self.regression.degrees_of_freedom / np.count_nonzero(self.used), 0.3)

    def structure(self, first: int = 0) -> Structure:
        """The Gaussian model of the rows from `first` on."""
        rows = self.rows[first:]
        early = rows["y"][:50]
        early = early[~np.isnan(early) & (rows["is_spike"][:50] == 0)][:5]
        if not len(early):
            early = np.append(rows["y"][~np.isnan(rows["y"]) & (rows["is_spike"] == 0)][:5], [])
        level = 0.0 if self.likelihood.of_rate or not len(early) else sorted(early.tolist())[len(early) // 2]
        return Structure(self.shapes, level, rows, self.loadings[first : len(self.rows)])

    def converge(self, rounds: int = _MOST_ROUNDS) -> Self:
        """Update each block in turn, until none changes or the `rounds` are used up."""
        self._start_regression()
        for turn in range(rounds + _SITE_ROUNDS * self.likelihood.of_rate):
            self.fit()
            self.smooth()
            unsettled = self._update_sites() if self.likelihood.of_rate else False
            if turn or not unsettled:
                unsettled |= self.search()
            if self.regression:
                unsettled |= self._update_regression() > 1.0 + 1e-3 * len(self.rows)
            if not unsettled:
                break
        if unsettled:
            self.fit()
        return self.reweighed() if unsettled or self.regression else self

    def refit(self) -> Self:
        """Learn the variances and the regression, with the events as they are."""
        self._start_regression()
        self.fit()
        if self.regression:
            self.smooth()
            self._update_regression()
        return self.reweighed()

    def reweighed(self) -> Self:
        """With the passes and the odds brought up to date."""
        self.smooth()
        self.weigh()
        return self

    def learn_volatility(self) -> Self:
        """Smoothed weights flatter the evidence, so models compare only before this, or under equal ones."""
        for turn in range(0 if self.likelihood.of_rate else 2):
            if not self._update_volatility(turn):
                break
            self.converge(1 + turn)
        return self

    def _start_regression(self) -> None:
        if self.regression and not self.regression.degrees_of_freedom:
            self.smooth()
            self._update_regression()

    def start_like(self, other: "Model") -> Self:
        """Take the parameters and events of a model of the same readings on another scale."""
        self.mode = other.mode
        self.rows["is_spike"] |= other.rows["is_spike"]
        self.rows["jump_kind"] = other.rows["jump_kind"]
        self.rows["jump_var"] = other.rows["jump_var"] + other.rows["jump_size"] ** 2
        return self

    def fit(self) -> None:
        self.mode = self.structure(self.first_fitted).fit(self.mode, self.priors, self.inflation)
        if not math.isfinite(self.mode.evidence):
            raise FloatingPointError("the readings have no finite likelihood")

    def smooth(self) -> None:
        self.windows = windows_of(self.rows)
        self.forward = self.structure().filter(self.mode.theta)
        self.smoothed, self._saved = self.forward.smooth(self.windows)

    def search(self, sweeps: int = _MOST_SWEEPS) -> bool:
        """Revise the events at the present parameters. Returns whether enough changed to fit again."""
        changes, sweeps = (
            0,
            min(sweeps, max(_SWEEP_BUDGET // (self.row_cost * len(self.rows)), 2 + 3 * (not self.seasons))),
        )
        for sweep in range(sweeps):
            self.weigh()
            if not (changed := revise_events(self.rows, self.smoothed, self.odds)):
                break
            changes += changed
            self.smooth()
            if sweep + 1 == sweeps or changed < 0.1 * changes:
                self.weigh()
                break
        return changes > 0

    def weigh(self) -> None:
        """The odds of the events, from the last smoothing pass."""
        rows, filtered, likelihood = self.rows, self.forward.filtered, self.likelihood
        if isinstance(likelihood, PowerGaussian):
            factors = np.empty(len(rows))
            gaussian_spike_factors(rows, filtered, self.smoothed, self.least, factors)
            step = priors.STEP_SIZE * math.sqrt(len(rows) / (filtered["precision"] @ rows["drift_weight"]))
        else:
            mean, var = self.cavity()
            self.log_probabilities = likelihood.match(self.y, mean, var)[2]
            factors = likelihood.log_spike(self.y, mean) - self.log_probabilities
            step = priors.RATE_EVENT_SIZE / likelihood.unit
        prior = SizePrior(step, step / (priors.BEND_SPAN * len(rows) + 1.0), self.least, likelihood.of_rate)
        kinds = rows["jump_kind"][self.windows.rows].astype(np.int64)
        cross = self.forward.cross_information(self.windows, kinds, self._saved)
        self.odds = weigh_events(rows, self.smoothed, self.windows, cross, factors, prior, self.bias)

    def cavity(self) -> tuple[Floats, Floats]:
        """The signal at each row, given all the other rows."""
        mean = self.smoothed["cavity_mean"] + self.regression.effect[: len(self.rows)]
        return mean, self.smoothed["cavity_var"].copy()

    def _set_rows(self) -> None:
        count = len(self.rows)
        self.rows["y"] = self.sites - self.regression.effect[:count]
        self.rows["site_var"] = (
            self.site_var + np.broadcast_to(self.regression.blank_var(), len(self.readings.t))[:count]
        )

    def _update_sites(self) -> bool:
        """One parallel, damped sweep of expectation propagation. Returns whether the signal moved."""
        assert not isinstance(self.likelihood, PowerGaussian)
        earlier, (mean, var) = self.likelihood, self.cavity()
        recent = self.used.nonzero()[0][-_FEWEST_FITTED:]
        self.likelihood, self.likelihood_cost = earlier.learned(self.y[recent], mean[recent], var[recent])
        sites, site_var, _ = self.likelihood.match(self.y, mean, var)
        new, old = _SITE_DAMPING / site_var, (1.0 - _SITE_DAMPING) / self.site_var
        self.sites, self.site_var = (new * sites + old * self.sites) / (new + old), 1.0 / (new + old)
        self._set_rows()
        self.smooth()
        moved, spread = self.cavity()
        return bool(
            np.mean((moved - mean) ** 2 / (var + 1e-12) + np.log((spread + 1e-12) / (var + 1e-12)) ** 2)
            > 0.02
        )

    def weighted_residuals(self) -> Floats:
        """V⁻¹ times the readings less the regression: the smoothing errors u."""
        filtered, smoothed = self.forward.filtered, self.smoothed
        residuals = (self.rows["y"] - smoothed["cavity_mean"]) / (
            smoothed["cavity_var"] + filtered["noise_var"]
        )
        residuals[filtered["precision"] == 0.0] = 0.0
        return np.asarray(residuals)

    def _update_regression(self) -> float:
        gained = self.regression.update(self.forward, self.weighted_residuals(), self._information)
        self._set_rows()
        return gained

    def _information(self, frequencies: Floats) -> Floats:
        """About the amplitude of a wave, from the spectral density of everything else (Whittle 1953)."""
        theta, angles = self.mode.theta, 2.0 * np.pi * frequencies
        fade, rate = math.exp(-1.0 / theta[k.FADE_SCALE]), 1.0 / theta[k.FADE_SCALE]
        head = theta[k.LEVEL_VAR] / (2.0 - 2.0 * np.cos(angles))
        head += (
            2.0
            * theta[k.SLOPE_VAR]
            / theta[k.SLOPE_SCALE]
            / (angles**2 * (angles**2 + theta[k.SLOPE_SCALE] ** -2))
        )
        head += theta[k.ROUGH_VAR] * (1.0 - fade**2) / (1.0 - 2.0 * fade * np.cos(angles) + fade**2)
        head += 4.0 * theta[k.SMOOTH_VAR] * rate**3 / (angles**2 + rate**2) ** 2
        drifts = theta[k.EVEN_DRIFT : k.SHAPED_DRIFT + 1] @ self.shapes[:2, ::2]
        others = 2.0 * np.pi * np.arange(1, len(drifts) + 1) / self.seasons[0].period
        season = (0.5 / (2.0 + 1e-12 - 2.0 * np.cos(angles[:, None] - others))) @ drifts
        used = self.used.nonzero()[0]
        some = used[(np.arange(32) * GOLDEN % 1.0 * len(used)).astype(np.int64)]
        filtered = self.forward.filtered
        noise, weights = filtered["noise_var"][some], self.rows["drift_weight"][some]
        misfit = max(float(np.mean(filtered["innovation"][used] ** 2 * filtered["precision"][used])), 1.0)
        return np.asarray(
            0.5
            * len(used)
            / min(misfit, 4.0)
            * np.mean(1.0 / (noise + head[:, None] * weights + season[:, None]), axis=1)
        )

    def _update_volatility(self, turn: int) -> bool:
        """Returns whether the weights of the rows changed enough to fit again."""
        rows, filtered, weights = self.rows, self.forward.filtered, self.rows["noise_weight"].copy()
        squares = (rows["y"] - filtered["mean"]) ** 2 / (filtered["var"] + filtered["noise_var"])
        spikes = rows["is_spike"] != 0
        squares[spikes] = np.minimum(squares[spikes], _SPIKE_SQUARE)
        unusable = (rows["jump_var"] > 0.0) | (
            filtered["var"] > 30.0 * np.median(filtered["var"]) + 30.0 * filtered["noise_var"]
        )
        unusable[1:] |= spikes[1:] & spikes[:-1]
        unusable[:-1] |= spikes[1:] & spikes[:-1]
        # A rounded reading that equals its prediction is no sign of calm.
        squares = np.where(
            unusable, np.nan, weights * np.maximum(squares, rows["site_var"] * filtered["precision"])
        )
        found: Floats | float = 1.0
        if self.seasons:
            cycles = self.seasons[0].cycles(self.readings)[: len(rows)]
            slow = 1.0 if self.volatility is None else self.volatility.smoothed
            self.rhythm = infer_rhythm(squares / slow, cycles, self.seasons[0].period)
            if self.rhythm is not None:
                found = self.rhythm[phase_bins(cycles, len(self.rhythm))]
        self.volatility = infer_volatility(squares / found, self.bias)
        if self.volatility is not None:
            found = found * self.volatility.smoothed
        rows["noise_weight"] = rows["drift_weight"] = found
        return bool(np.mean(np.log(found / weights) ** 2) > (0.03 if turn else 1e-9))

    def evidence(self) -> float:
        """Of the readings that the variances were learned from, given the first, in the data's own units.

        Probabilities of rounded readings count as densities over their grid, so all likelihoods compare.
        """
        rows, likelihood, count = self.rows, self.likelihood, len(self.rows)
        recent = self.first_fitted + (~np.isnan(self.y[self.first_fitted :])).nonzero()[0][1:]
        spikes = rows["is_spike"][recent] != 0
        var = self.smoothed["cavity_var"][recent] + self.forward.filtered["noise_var"][recent]
        squares = (rows["y"] - self.smoothed["cavity_mean"])[recent] ** 2 / var
        if isinstance(likelihood, PowerGaussian):
            terms = np.log(likelihood.slope(self.y[recent]))
            if (rounded := self.site_var[recent] > 0.05 * var).any():
                half, away = np.sqrt(3.0 * self.site_var[recent] / var), np.sqrt(squares)
                mass = special.log_ndtr(half - away)
                mass += np.log(-np.expm1(np.minimum(special.log_ndtr(-half - away) - mass, -1e-300)))
                terms += rounded * ~spikes * (mass - np.log(half * (2 / math.pi) ** 0.5) + 0.5 * squares)
            if spikes.any():
                scales = priors.SPIKE_SIZE * np.sqrt(var[spikes])
                terms[spikes] -= np.log(math.pi * scales * (1.0 + squares[spikes] / priors.SPIKE_SIZE**2))
                if likelihood.power == 0.0:  # half the spikes of such a scale are taken to be dropouts
                    terms[self.y[recent] == 0.0] = math.log(
                        0.5 / (likelihood.resolution or likelihood.original(0.0))
                    )
        else:
            gaussian = -0.5 * (squares + np.log(2.0 * math.pi * var))
            log_spikes = likelihood.log_spike(self.y, self.cavity()[0])[recent]
            terms = np.where(spikes, log_spikes, self.log_probabilities[recent] - gaussian)
        total = -sum(len(season.edges) * math.log(season.period) for season in self.seasons)
        share = 1.0 - self.first_fitted / count
        total += self.mode.evidence + self.likelihood_cost + float(terms.sum())
        total += share * (self.odds.evidence + self.regression.evidence)
        return total + 0.5 * (1.0 - 1.0 / self.inflation) * len(recent)
