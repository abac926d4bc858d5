"""Regressors and fixed seasonal shapes, solved outside the Kalman filter by generalised least squares.

The filter's gains whiten the regressors, which gives their exact posterior (Durbin and Koopman 2012,
section 6.2.2). Shapes have too many slots for that, so they join by preconditioned conjugate gradients.
"""

import copy
import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy import linalg

from priorly._arrays import Floats
from priorly.tracker.passes import Forward
from priorly.tracker.profiles import Profile
from priorly.tracker.readings import Term

_MOST_ITERATIONS = 30
_TOLERANCE = 0.05  # in the log density


class Regression:
    """`effect` is the sum of all terms and shapes on the standard scale, at every row, future ones too."""

    def __init__(self, terms: Sequence[Term], profiles: Sequence[Profile], rows: int) -> None:
        self.terms, self.profiles = terms, profiles
        widths = [term.columns.shape[1] for term in terms]
        self.design = np.hstack([term.columns for term in terms]) if terms else np.empty((rows, 0))
        self.term_of = np.repeat(np.arange(len(terms)), widths)
        self.variances = np.full(len(terms), 100.0)
        self.coefficients, self.covariance = np.zeros(sum(widths)), np.zeros((sum(widths),) * 2)
        self.effect = np.zeros(rows)
        self.degrees_of_freedom = self.evidence = 0.0

    def __bool__(self) -> bool:
        return bool(self.terms or self.profiles)

    def copy(self) -> "Regression":
        twin = copy.copy(self)
        twin.profiles = [copy.copy(profile) for profile in self.profiles]
        return twin

    def effect_of(self, term: int) -> Floats:
        return np.asarray(self.terms[term].columns @ self.coefficients[self.term_of == term])

    def blank_var(self) -> Floats | float:
        """What the rows with a guessed regressor add to the signal's variance."""
        return sum(
            (
                term.blank * np.var(self.effect_of(index))
                for index, term in enumerate(self.terms)
                if term.blank is not None
            ),
            0.0,
        )

    def update(self, forward: Forward, residuals: Floats, information: Callable[[Floats], Floats]) -> float:
        """Learn the priors, and move to the posterior mean. Returns the gain in log density.

        `residuals` is V⁻¹ times what is left of the readings, and `information` is that about a harmonic of
        each frequency.
        """
        design, size = self.design[: len(residuals)], len(self.coefficients)
        gram, score = forward.gram(design), residuals @ design
        precisions = self._learn_priors(gram, score + gram @ self.coefficients) if size else np.empty(0)
        for profile in self.profiles:
            profile.learn_prior(profile.project(residuals), information(profile.frequencies))
        ends = np.cumsum([size, *(2 * len(profile.harmonics) for profile in self.profiles)]).tolist()
        parts = [(one, slice(*span)) for one, *span in zip(self.profiles, ends, ends[1:], strict=False)]
        precisions = np.concatenate([precisions, *(1.0 / one.variances.repeat(2) for one in self.profiles)])
        diagonal = precisions[size:] + np.concatenate(
            [[], *(one.information.repeat(2) for one in self.profiles)]
        )

        def spread(vector: Floats) -> Floats:
            shapes = (one.values(vector[part].view(np.complex128)) for one, part in parts)
            return sum(shapes, self.design @ vector[:size])

        def gather(by_row: Floats) -> Floats:
            return np.concatenate(
                [by_row @ design, *(one.project(by_row).view(np.float64) for one, _ in parts)]
            )

        def precondition(vector: Floats) -> Floats:
            return np.concatenate([self.covariance @ vector[:size], vector[size:] / diagonal])

        point = np.concatenate(
            [self.coefficients, *(one.coefficients.view(np.float64) for one in self.profiles)]
        )
        gradient = gather(residuals) - precisions * point
        direction = precondition(gradient)
        promise, gained = float(gradient @ direction), 0.0
        if not self.profiles:
            point, gained = point + direction, 0.5 * promise
        for _ in range(_MOST_ITERATIONS if self.profiles else 0):
            if not promise > _TOLERANCE * max(1.0, 1e-3 * len(residuals)):
                break
            product = gather(forward.solve(spread(direction)[: len(residuals)])) + precisions * direction
            length = promise / float(direction @ product)
            point, gradient = point + length * direction, gradient - length * product
            gained, turned = gained + 0.5 * length * promise, precondition(gradient)
            promise, earlier = float(gradient @ turned), promise
            direction = turned + promise / earlier * direction

        self.coefficients, self.effect = point[:size], spread(point)
        for profile, part in parts:
            profile.coefficients = point[part].view(np.complex128)
        self.degrees_of_freedom = float(np.sum(self.covariance * gram))
        self.degrees_of_freedom += sum(profile.degrees_of_freedom for profile in self.profiles)
        self.evidence = sum(profile.evidence for profile in self.profiles)
        if size:
            occam = np.linalg.slogdet(self.covariance)[1] + np.log(precisions[:size]).sum()
            self.evidence += 0.5 * float(occam - precisions[:size] @ self.coefficients**2)
        return gained

    def _learn_priors(self, gram: Floats, score: Floats) -> Floats:
        """Each term's variance by MacKay's (1992) fixed point, so that a useless term shrinks to nothing.

        Sets `covariance`, and returns each coefficient's prior precision.
        """
        information = np.bincount(self.term_of, gram.diagonal()) / np.bincount(self.term_of) + 1e-9
        variances = np.maximum(self.variances, 0.3 / information)
        for _ in range(_MOST_ITERATIONS):
            precisions = 1.0 / variances[self.term_of]
            sds = np.sqrt(variances[self.term_of])
            whitened = gram * sds * sds[:, None] + np.eye(len(sds))
            covariance = linalg.inv(whitened, check_finite=False) * sds * sds[:, None]
            mean = covariance @ score
            determined = np.bincount(self.term_of, 1.0 - covariance.diagonal() * precisions)
            learned = np.bincount(self.term_of, mean**2) / np.maximum(determined, 1e-9)
            learned = np.clip(learned, 0.02 / information, 1e12)
            if np.abs(np.log(learned / variances)).max() < math.log(1.3):
                break
            variances = learned
        self.variances, self.covariance = variances, covariance
        return np.asarray(precisions)
