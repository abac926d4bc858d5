"""The posterior of any log density: the cheapest method whose own diagnostic vouches for it."""

import numpy as np

from priorly._arrays import Floats
from priorly.errors import ModelError, NumericalError
from priorly.numerics.chains import CHAINS, sample_nuts
from priorly.numerics.importance import importance_sample
from priorly.numerics.laplace import LaplaceFit
from priorly.numerics.modes import find_modes
from priorly.numerics.progress import Progress
from priorly.numerics.proposals import StudentMixture
from priorly.numerics.smc import sample_smc
from priorly.numerics.target import Sample, Target
from priorly.numerics.variational import fit_gaussian

_MOST_DENSE = 2000  # dimensions of a covariance matrix
_MOST_SMC = 100  # dimensions
_PROBES, _MOST_COPIES = 200, 24  # draws that find the pieces of each mode, and components in all
_COSTLY = 1e-4  # seconds per gradient, above which SMC takes a minute
_DISAGREEING = 1.05  # an R-hat that points to separate modes


@np.errstate(all="ignore")
def sample_posterior(
    target: Target, starts: Floats, rng: np.random.Generator, method: str = "auto"
) -> Sample:
    """`starts` are rows of points, the likeliest first. The caller reports the sample's `failures`.

    "auto" tries a Gaussian at the mode, corrected by importance sampling. If that fails it samples, by NUTS
    or, where there are several modes, by SMC. "laplace", "variational" and "sample" are single steps of this.
    """
    starts = _feasible(target, starts, rng)
    is_gaussian = method in ("laplace", "variational")
    if is_gaussian and target.dims > _MOST_DENSE:
        raise ModelError(
            f"method={method!r} takes {_MOST_DENSE:,} unknowns, not {target.dims:,}; use 'sample'"
        )
    # A Hessian's factorisation must cost less than the sampling that it may save.
    is_worthwhile = target.dims <= _MOST_DENSE and target.dims**3 * 1e-10 < max(100 * target.cost, 1e-4)
    with Progress() as progress:
        modes = find_modes(target, starts) if is_gaussian or (is_worthwhile and not target.has_funnel) else []
        # Where there are several modes there are often shoulders too, which only moving particles find.
        if modes and (is_gaussian or (method == "auto" and (len(modes) == 1 or target.cost > _COSTLY))):
            fit, name = _mixture(modes), "variational" if method == "variational" else "Laplace"
            if method == "variational":
                fitted = [fit_gaussian(target, *own, rng) for own in zip(fit.means, fit.roots, strict=True)]
                fit = StudentMixture(fit.shares, *map(np.array, zip(*fitted, strict=True)))
            name += f" at {len(modes)} modes" * (len(modes) > 1)
            sample = importance_sample(
                target, _with_copies(target, fit, rng), rng, progress, fitted_by=name, insist=is_gaussian
            )
            if is_gaussian or not sample.failures:
                return sample
        if len(modes) > 1:
            return sample_smc(target, _with_copies(target, _mixture(modes), rng), rng, progress)
        if modes:
            near = _mixture(modes).draw(8 * CHAINS, rng)
            near = near[np.argsort(-target.log_density(near), kind="stable")]
            starts = _feasible(target, np.vstack([near[: 4 * CHAINS : 4], modes[0].mode]), rng)
        starts = np.resize(starts, (CHAINS, target.dims))
        sample = sample_nuts(
            target, starts, rng, progress, modes[0].cov if modes else None, is_patient=method == "sample"
        )
        if sample.diagnostics["r_hat"] > _DISAGREEING and target.dims <= _MOST_SMC:
            chains = sample.points.reshape(CHAINS, -1, target.dims)
            roots = np.array([_root(np.atleast_2d(np.cov(chain.T))) for chain in chains])
            second = sample_smc(
                sample.target, StudentMixture(np.ones(CHAINS), chains.mean(axis=1), roots), rng, progress
            )
            return sample if second.failures else second
    return sample


def _feasible(target: Target, starts: Floats, rng: np.random.Generator) -> Floats:
    """The starts at which the density and its gradient exist; if there are none, points further out."""
    tried = starts
    for spread in (0.1, 1.0, 3.0, 10.0, 30.0, None):
        values, gradients = target.gradients(tried)
        if (usable := (values > -np.inf) & np.isfinite(gradients).all(axis=1)).any():
            return tried[usable]
        tried = starts[0] + (spread or 0.0) * rng.standard_normal((32, target.dims))
    raise NumericalError("the data are impossible under every value of the unknowns that was tried")


def _mixture(modes: list[LaplaceFit]) -> StudentMixture:
    masses = np.exp([mode.log_evidence - modes[0].log_evidence for mode in modes])
    return StudentMixture(masses, np.array([m.mode for m in modes]), np.array([_root(m.cov) for m in modes]))


def _with_copies(target: Target, fit: StudentMixture, rng: np.random.Generator) -> StudentMixture:
    """Folding cuts a wide mode into pieces, and moves each by a signed permutation. Each gets a component."""
    if target.folded(fit.means) is fit.means:
        return fit
    parts = []
    for share, mean, root in zip(fit.shares, fit.means, fit.roots, strict=True):
        points = mean + 1.3 * rng.standard_normal((_PROBES, target.dims)) @ root.T
        folded, sources = target.folded(points), np.empty(points.shape, np.intp)
        np.put_along_axis(sources, np.argsort(abs(folded)), np.argsort(abs(points)), axis=1)
        signs = np.sign(folded * np.take_along_axis(points, sources, axis=1))
        moves, counts = np.unique(np.hstack([sources, signs]).astype(np.intp), axis=0, return_counts=True)
        for (source, sign), count in zip(moves.reshape(len(moves), 2, -1), counts, strict=True):
            parts.append(
                (share * min(1, 5 * count / _PROBES), sign * mean[source], sign[:, None] * root[source])
            )
    parts = sorted(parts, key=lambda part: -part[0])[:_MOST_COPIES]
    return StudentMixture(*map(np.array, zip(*parts, strict=True)))


def _root(cov: Floats) -> Floats:
    """A square root that exists however badly the covariance is conditioned."""
    scale = np.sqrt(np.maximum(np.diag(cov), 1e-300))
    variances, axes = np.linalg.eigh(cov / scale / scale[:, None])
    root: Floats = scale[:, None] * axes * np.sqrt(np.maximum(variances, 1e-14))
    return root
