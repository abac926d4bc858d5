"""A Normal population of participants, each of whose likelihoods is stood in for by a Gaussian site.

In coordinates that are standardised by each parameter's own prior, the model is

    mean_k ~ Normal(0, 1),   sd_k ~ HalfNormal(SD_SCALE),   x_ik ~ Normal(mean_k, sd_k).

Given the sds, the means and the participants integrate out exactly. The sds are integrated by
importance sampling around Laplace's approximation.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from priorly._arrays import Floats
from priorly.cohorts.proposals import StudentProposal
from priorly.numerics.laplace import LaplaceFit, fit_laplace
from priorly.numerics.quadrature import Nodes

#: The median is then half the prior's sd, and a population as wide as the whole prior is plausible.
SD_SCALE = 0.75

_MOST_GAIN = 4.0  # of a site's log over its value at the cavity's mean, which keeps a flat site bounded
_LEAST_PRECISION = 1e-4  # of a site, relative to its cavity's
_MOST_EXCESS = 0.7  # of a tilted variance over its cavity's; at 1 the denominator would be infinite
_MOST_NODES, _FEWEST_NODES, _MATRICES = 1024, 256, 50_000  # nodes; nodes x participants at a time


class Gaussians(NamedTuple):
    """A batch of multivariate Normals."""

    mean: Floats
    cov: Floats

    @classmethod
    def of_mixture(cls, weights: Floats, parts: "Gaussians") -> "Gaussians":
        """With the moments of a mixture along the first axis."""
        mean = np.tensordot(weights, parts.mean, 1)
        gaps = parts.mean - mean
        return cls(mean, np.tensordot(weights, parts.cov + gaps[..., None] * gaps[..., None, :], 1))

    def log_density(self, points: Floats) -> Floats:
        """At points as (batch, point, coordinate)."""
        root = np.linalg.cholesky(self.cov)
        standard = (points - self.mean[:, None]) @ np.linalg.inv(root).mT
        log_volume = np.log(np.sqrt(2 * np.pi) * np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
        return np.asarray(-np.vecdot(standard, standard) / 2 - log_volume[:, None])


class Sites(NamedTuple):
    """Each participant's likelihood as exp(shift . x - x' precision x / 2)."""

    shift: Floats
    precision: Floats

    def times(self, prior: Gaussians) -> tuple[Gaussians, Floats]:
        """The posteriors under `prior`, and the log of each site's expectation under it."""
        shrinkage = np.eye(self.shift.shape[-1]) + prior.cov @ self.precision
        cov = np.linalg.solve(shrinkage, prior.cov)
        gradient = self.shift - _apply(self.precision, prior.mean)
        move = _apply(cov, gradient)
        gain = np.vecdot(self.shift + gradient, prior.mean) + np.vecdot(gradient, move)
        return Gaussians(prior.mean + move, (cov + cov.mT) / 2), (gain - np.linalg.slogdet(shrinkage)[1]) / 2


class SiteRatios(NamedTuple):
    """Each likelihood as one proper site over another, because a likelihood that levels off is convex there.

    A single site of negative precision would have no integral in a wide population. Leaving the convex
    parts out would add up to false confidence about a parameter that no participant pins down.
    """

    numerator: Sites
    denominator: Sites

    @classmethod
    def matching(cls, tilted: Gaussians, cavity: Gaussians) -> "SiteRatios":
        """Those whose integral under `cavity` has the derivatives that the `tilted` moments imply."""
        whitener = np.linalg.inv(np.linalg.cholesky(cavity.cov))
        variances, axes = np.linalg.eigh(whitener @ tilted.cov @ whitener.mT)
        whitener = axes.mT @ whitener
        moves = _apply(whitener, tilted.mean - cavity.mean)
        precisions = np.maximum(1 / variances - 1, np.maximum(moves**2 / (2 * _MOST_GAIN), _LEAST_PRECISION))
        excess = np.clip(variances - 1 / (1 + precisions), 0.0, _MOST_EXCESS)
        # Together the participants cannot leave the mean less certain than its prior does.
        gained, lost = (
            (whitener.mT * part[:, None] @ whitener).sum(axis=0)
            for part in (precisions / (1 + precisions), excess)
        )
        excess /= max(1.0, np.linalg.eigvals(np.linalg.solve(gained, lost)).real.max())

        def sites(precisions: Floats, moves: Floats) -> Sites:
            precision = whitener.mT * precisions[:, None] @ whitener
            return Sites(
                _apply(whitener.mT, (1 + precisions) * moves) + _apply(precision, cavity.mean), precision
            )

        return cls(sites(precisions, moves), sites(excess / (1 - excess), 0 * moves))

    def towards(self, other: "SiteRatios", step: float) -> "SiteRatios":
        return SiteRatios(
            *(
                Sites(*(a + step * (b - a) for a, b in zip(*pair, strict=True)))
                for pair in zip(self, other, strict=True)
            )
        )

    def times(self, prior: Gaussians) -> tuple[Gaussians, Floats]:
        """As `Sites.times`."""
        (above, log_above), (below, log_below) = self.numerator.times(prior), self.denominator.times(prior)
        return Gaussians(
            above.mean + prior.mean - below.mean, above.cov + prior.cov - below.cov
        ), log_above - log_below


class _Messages(NamedTuple):
    """What each participant says about the population's mean, as (set of sds, participant)."""

    shift: Floats
    precision: Floats
    log_scale: Floats

    @classmethod
    def of(cls, sites: Sites, variances: Floats) -> "_Messages":
        inflation = np.eye(variances.shape[1]) + sites.precision * variances[:, None, None]
        deflation = np.linalg.inv(inflation)
        shift = _apply(deflation, sites.shift)
        log_scale = np.vecdot(sites.shift * variances[:, None], shift) - np.linalg.slogdet(inflation)[1]
        return cls(shift, deflation @ sites.precision, log_scale / 2)

    def total(self) -> tuple[Gaussians, Floats]:
        """The posterior of the mean, and the log evidence of the sites."""
        shift = self.shift.sum(axis=1)
        mean = _with_prior(shift, self.precision.sum(axis=1))
        log_volume = (np.vecdot(mean.mean, shift) + np.linalg.slogdet(mean.cov)[1]) / 2
        return mean, self.log_scale.sum(axis=1) + log_volume

    def without_each(self) -> Gaussians:
        """The posterior of the mean, with each participant in turn left out."""
        return _with_prior(*(part.sum(axis=1, keepdims=True) - part for part in (self.shift, self.precision)))


class PopulationPosterior(NamedTuple):
    """Weighted nodes of the sds, the Normal posterior of the means at each, and the participants'."""

    sds: Nodes
    means: Gaussians
    participants: Gaussians
    log_predictive: Floats  # of each participant's site, given the other participants

    def sample(self, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Draws of the means and of the sds."""
        picks = rng.choice(len(self.sds.weights), size, p=self.sds.weights)
        noise = rng.standard_normal((size, self.sds.points.shape[1]))
        means = self.means.mean[picks] + _apply(np.linalg.cholesky(self.means.cov)[picks], noise)
        return means, self.sds.points[picks]


@dataclass(frozen=True)
class Hierarchy:
    """The sds are sought as their square roots, whose posterior is nearly Normal even close to 0."""

    sites: SiteRatios

    def mode(self, start: Floats | None = None) -> LaplaceFit:
        size = self.sites.numerator.shift.shape[1]
        start = np.full(size, np.sqrt(SD_SCALE / 2)) if start is None else start
        return fit_laplace(self._log_density, start, newton_only=True)

    def location(self, mode: LaplaceFit) -> tuple[Floats, Floats]:
        """The likeliest means and roots of the sds, and how uncertain each is."""
        (mean,), (cov,) = self._messages(mode.mode[None]).total()[0]
        return np.append(mean, mode.mode), np.sqrt(np.append(np.diag(cov), np.diag(mode.cov)))

    def cavities(self, roots: Floats) -> Gaussians:
        """Each participant's prior given the others, as (set of sds, participant)."""
        mean, cov = self._messages(roots).without_each()
        return Gaussians(mean, cov + (roots**4)[:, None, None] * np.eye(roots.shape[1]))

    def posterior(self, mode: LaplaceFit, rng: np.random.Generator) -> PopulationPosterior:
        count = _MOST_NODES if len(self.sites.numerator.shift) * _MOST_NODES <= _MATRICES else _FEWEST_NODES
        proposal = StudentProposal(mode.mode[None], mode.cov[None])
        roots = proposal.draw(count, rng)[0]
        roots = roots[(roots > 0).all(axis=1)]
        nodes = Nodes.weighted(roots**2, self._log_density(roots) - proposal.log_density(roots[None])[0])
        means, moments, shares, inverse_predictive = [], [], [], np.array(-np.inf)
        for block in self._blocks(len(roots)):
            weights = np.maximum(nodes.weights[block], 1e-300)
            participants, log_predictive = self.sites.times(self.cavities(roots[block]))
            means.append(self._messages(roots[block]).total()[0])
            moments.append(Gaussians.of_mixture(weights / weights.sum(), participants))
            shares.append(weights.sum())
            # Leaving a participant out divides the weights by that one's predictive (Gelfand and Dey, 1994).
            summed = special.logsumexp(np.log(weights)[:, None] - log_predictive, axis=0)
            inverse_predictive = np.logaddexp(inverse_predictive, summed)
        return PopulationPosterior(
            nodes,
            Gaussians(*map(np.concatenate, zip(*means, strict=True))),
            Gaussians.of_mixture(np.array(shares), Gaussians(*map(np.array, zip(*moments, strict=True)))),
            -inverse_predictive,
        )

    def _log_density(self, roots: Floats) -> Floats:
        evidence = np.concatenate(
            [self._messages(roots[block]).total()[1] for block in self._blocks(len(roots))]
        )
        log_prior = (np.log(np.abs(roots)) - (roots**2 / SD_SCALE) ** 2 / 2).sum(axis=1)
        return np.where((roots > 0).all(axis=1), evidence + log_prior, -np.inf)

    def _messages(self, roots: Floats) -> _Messages:
        above, below = (_Messages.of(sites, roots**4) for sites in self.sites)
        return _Messages(*(one - other for one, other in zip(above, below, strict=True)))

    def _blocks(self, count: int) -> list[slice]:
        step = max(1, _MATRICES // len(self.sites.numerator.shift))
        return [slice(start, start + step) for start in range(0, count, step)]


def _with_prior(shift: Floats, precision: Floats) -> Gaussians:
    """The standard Normal times a Gaussian factor. Its variances are held below twice the prior's."""
    precisions, axes = np.linalg.eigh(precision)
    cov = axes / np.maximum(1 + precisions, 0.5)[..., None, :] @ axes.mT
    return Gaussians(_apply(cov, shift), cov)


def _apply(matrices: Any, vectors: Floats) -> Floats:
    return np.asarray(np.einsum("...ij,...j->...i", matrices, vectors))
