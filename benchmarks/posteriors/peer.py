"""The same posteriors in PyMC, sampled by nutpie on one core. Needs Python 3.12, `pymc` and `nutpie`.

Usage: python -m benchmarks.posteriors.peer RESULTS.json [NAME ...]

Each model is compiled once to fill the caches, and then timed from its first line. A run of nutpie's default
length is stopped after `LIMIT` seconds. Where posteriordb has no reference, a longer run gives one.
"""

import json
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import arviz as az
import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytensor.tensor as pt

from benchmarks.posteriors import data

LIMIT, REFERENCE_SECONDS = 80, 6  # of CPU time


def scan(step, sequence, start, *others):
    return pytensor.scan(
        step, sequences=[sequence], outputs_info=[start], non_sequences=list(others), return_updates=False
    )


def rising(name, size):
    gaps = pm.HalfFlat(f"{name}_gaps", shape=size)
    return pm.Deterministic(name, pt.cumsum(gaps))


def chain(alpha, emissions):
    moves = pt.log(pt.stack([pm.Dirichlet(f"theta{k + 1}", alpha[k]) for k in range(2)]))
    forward = scan(
        lambda row, last, moves: pt.logsumexp(last[:, None] + moves, axis=0) + row,
        emissions[1:],
        emissions[0],
        moves,
    )
    pm.Potential("chain", pt.logsumexp(forward[-1]))


def prior(value, means):
    pm.Potential(f"{value.name}_prior", -0.5 * pt.sum((value - np.array(means)) ** 2))
    return value


def glm(d):
    logs = pm.Uniform("alpha", -20, 20) + d.year[:, None] ** [1, 2, 3] @ pm.Uniform("beta", -10, 10, shape=3)
    pm.Poisson("C", pt.exp(logs), observed=d.C)


def ark(d):
    mean = pm.Normal("alpha", 0, 10) + data.lags(d.y, d.K) @ pm.Normal("beta", 0, 10, shape=d.K)
    pm.Normal("y", mean, pm.HalfCauchy("sigma", 2.5), observed=d.y[d.K :])


def arma(d):
    mu, phi, theta = pm.Normal("mu", 0, 10), pm.Normal("phi", 0, 2), pm.Normal("theta", 0, 2)
    inputs = d.y - mu - phi * pt.concatenate([mu[None], d.y[:-1]])
    errors = scan(lambda value, last, theta: value - theta * last, inputs, pt.zeros((), "float64"), theta)
    pm.Normal("y", d.y - errors, pm.HalfCauchy("sigma", 2.5), observed=d.y)


def bball(d):
    phi, rate = prior(rising("phi", 2), [0, 3]), prior(rising("lambda", 2), [0, 3])
    chain(d.alpha, pt.log(phi * rate) - d.u[:, None] * phi - d.v[:, None] * rate)


def bones(d):
    theta, (child, item) = pm.Normal("theta", 0, 36, shape=d.nChild), np.nonzero(d.grade > 0)
    cuts = np.where(np.arange(4) < d.ncat[:, None] - 1, d.gamma, 1e4)
    cuts, grade = np.pad(cuts, ((0, 0), (1, 1)), constant_values=((0, 0), (-1e4, 1e4))), d.grade[child, item]
    above, beyond = (pt.sigmoid(d.delta[item] * (theta[child] - cuts[item, k])) for k in (grade - 1, grade))
    pm.Potential("grades", pt.log(above - beyond).sum())


def diamonds(d):
    mean = pm.StudentT("Intercept", 3, mu=8, sigma=10) + (d.X[:, 1:] - d.X[:, 1:].mean(axis=0)) @ pm.Normal(
        "b", shape=d.K - 1
    )
    pm.Normal("Y", mean, pm.HalfStudentT("sigma", 3, 10), observed=d.Y)


def dogs(d):
    beta, (avoided, shocked) = pm.Uniform("beta", [-100, 0], [0, 100]), data.dog_counts(d)
    pm.Bernoulli("y", logit_p=beta[0] * avoided + beta[1] * shocked, observed=d.y)


def regression(name, d):
    x, y = data.regression(name, d)
    sigma = pm.HalfCauchy("sigma", 2.5) if name == "kidiq" else pm.HalfFlat("sigma")
    pm.Normal("y", x @ pm.Flat("beta", shape=x.shape[1]), sigma, observed=y)


def eight(d):
    theta = pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("theta_trans", shape=d.J)
    pm.Normal("y", theta, d.sigma, observed=d.y)


def election88(d):
    x, groups = data.election(d)
    logit = x @ pm.Normal("beta", 0, 100, shape=5)
    for name, codes, size in groups:
        logit = logit + pm.Normal(name, 0, pm.Uniform(f"sigma_{name}", 0, 100), shape=size)[codes]
    pm.Bernoulli("y", logit_p=logit, observed=d.y)


def garch(d):
    mu, alpha1 = pm.Flat("mu"), pm.Beta("alpha1", 1, 2)
    inputs, first = (
        pm.HalfFlat("alpha0") + alpha1 * (d.y[:-1] - mu) ** 2,
        pt.constant(np.float64(d.sigma1**2), dtype="float64"),
    )
    later = scan(
        lambda value, last, beta: value + beta * last, inputs, first, pm.Uniform("beta1", 0, 1 - alpha1)
    )
    pm.Normal("y", mu, pt.sqrt(pt.concatenate([first[None], later])), observed=d.y)


def gp(d):
    kernel = pm.HalfNormal("alpha", 2) ** 2 * pt.exp(
        -0.5 * ((d.x[:, None] - d.x) / pm.Gamma("rho", 25, 4)) ** 2
    )
    pm.MvNormal("y", np.zeros(d.N), kernel + pm.HalfNormal("sigma", 1) * np.eye(d.N), observed=d.y)


def hmm(d):
    chain(np.ones((2, 2)), -0.5 * (d.y[:, None] - prior(rising("mu", 2), [3, 10])) ** 2)


def irt(d):
    theta = pm.Normal("theta", 0, pm.HalfCauchy("sigma_theta", 2), shape=d.J)
    a = pm.LogNormal("a", 0, pm.HalfCauchy("sigma_a", 2), shape=d.I)
    b = pm.Normal("b", pm.Normal("mu_b", 0, 5), pm.HalfCauchy("sigma_b", 2), shape=d.I)
    pm.Bernoulli("y", logit_p=a[:, None] * (theta - b[:, None]), observed=d.y)


def loss(d):
    omega, theta, spread = (pm.LogNormal(name, 0, 0.5) for name in ("omega", "theta", "sd_LR"))
    ratios = pm.LogNormal("LR", pm.Normal("mu_LR", 0, 0.5), spread, shape=d.n_cohort)
    growth, premium = 1 - pt.exp(-((d.t_value / theta) ** omega)), d.premium[d.cohort_id - 1]
    mean = ratios[d.cohort_id - 1] * premium * growth[d.t_idx - 1]
    pm.Normal("loss", mean, pm.LogNormal("loss_sd", 0, 0.7) * premium, observed=d.loss)


def low(d):
    first, gap = pm.Flat("first"), pm.HalfFlat("gap")
    mu, theta = pm.Deterministic("mu", pt.stack([first, first + gap])), pm.Beta("theta", 5, 5)
    pm.Potential("mu_prior", -pt.sum(mu**2) / 8)
    pm.NormalMixture("y", pt.stack([theta, 1 - theta]), mu, pm.HalfNormal("sigma", 2, shape=2), observed=d.y)


def lsat(d):
    logit = (
        pm.HalfNormal("beta", 100) * pm.Normal("theta", shape=d.N)
        - pm.Normal("alpha", 0, 100, shape=d.T)[:, None]
    )
    pm.Bernoulli("r", logit_p=logit, observed=data.lsat_answers(d))


def ovarian(d):
    local, tau = pm.HalfCauchy("lambda", 1, shape=d.d), pm.HalfCauchy("tau", 2 * d.scale_global)
    slab = d.slab_scale**2 * pm.InverseGamma("caux", d.slab_df / 2, d.slab_df / 2)
    beta = pm.Normal("z", shape=d.d) / pt.sqrt((tau * local) ** -2 + 1 / slab)
    pm.Bernoulli("y", logit_p=pm.Normal("beta0", 0, d.scale_icept) + d.x @ beta, observed=d.y)


def pilots(d):
    a, b = (
        pm.Normal(v, 10 * pm.Normal(f"mu_{v}"), pm.Uniform(f"sigma_{v}", 0, 100), shape=size)
        for v, size in (("a", d.n_groups), ("b", d.n_scenarios))
    )
    pm.Normal("y", a[d.group_id - 1] + b[d.scenario_id - 1], pm.Uniform("sigma_y", 0, 100), observed=d.y)


def varying_lines(group, x, y, mean_sd, spread):
    alpha, beta = (
        pm.Normal(v, pm.Normal(f"mu_{v}", 0, mean_sd), spread(f"sigma_{v}"), shape=int(group.max()))
        for v in ("alpha", "beta")
    )
    pm.Normal("y", alpha[group - 1] + beta[group - 1] * x, spread("sigma_y"), observed=y)


def radon(d):
    varying_lines(d.county_idx, d.floor_measure, d.log_radon, 10, pm.HalfNormal)


def rats(d):
    varying_lines(d.rat, d.x - d.xbar, d.y, 100, pm.HalfFlat)


def sblrc(d):
    pm.Normal("y", d.X @ pm.Normal("beta", 0, 10, shape=d.D), pm.HalfNormal("sigma", 10), observed=d.y)


def surgical(d):
    b = pm.Normal("b", pm.Normal("mu", 0, 1000), pt.sqrt(pm.InverseGamma("sigmasq", 0.001, 0.001)), shape=d.N)
    pm.Binomial("r", d.n, logit_p=b, observed=d.r)


def uk(d):
    mu, seasonal, sigma = (
        pm.Uniform("mu", *data.level_bounds(d), shape=d.n),
        pm.Flat("seasonal", shape=d.n),
        rising("sigma", 3),
    )
    pm.Potential("sigma_prior", -2.5 * pt.log1p(sigma**2 / 4).sum())
    years = seasonal[np.arange(d.n - 11)[:, None] + np.arange(12)].sum(axis=1)
    pm.Normal("years", years, sigma[0], observed=np.zeros(d.n - 11))
    pm.Normal("steps", pt.diff(mu), sigma[1], observed=np.zeros(d.n - 1))
    pm.Normal("y", mu + pm.Flat("beta") * d.x + pm.Flat("lambda") * d.w + seasonal, sigma[2], observed=d.y)


def wells(d):
    pm.Bernoulli(
        "switched",
        logit_p=pm.Flat("alpha") + data.well_design(d) @ pm.Flat("beta", shape=3),
        observed=d.switched,
    )


def compiled(name, d):
    with pm.Model() as model:
        (globals().get(name) or partial(regression, name))(d)
    return nutpie.compile_pymc_model(model)


def sample(model, **options):
    """The draws of the variables themselves, or None if it was stopped, and the CPU seconds."""
    began = time.process_time()
    sampler = nutpie.sample(
        model, chains=4, cores=1, seed=1, progress_bar=False, blocking=False, save_warmup=False, **options
    )
    while time.process_time() - began < LIMIT:
        with suppress(TimeoutError):
            posterior = sampler.wait(timeout=1).posterior
            draws = {key: posterior[key].values for key in posterior.data_vars if not key.endswith("__")}
            return draws, time.process_time() - began
    sampler.cancel()
    return None, LIMIT


def effective(draws):
    columns = np.concatenate([values.reshape(*values.shape[:2], -1) for values in draws.values()], axis=2)
    return float(min(az.ess(column) for column in np.moveaxis(columns, 2, 0)))


def main() -> None:
    path = Path(sys.argv[1])
    results = json.loads(path.read_text()) if path.exists() else {}
    for name, (d, reference) in data.load().items():
        if name in results or name not in (sys.argv[2:] or [name]):
            continue
        compiled(name, d)
        began = time.process_time()
        model = compiled(name, d)
        result = results[name] = {"compile": time.process_time() - began}
        draws, result["sample"] = sample(model)
        result["effective"] = draws and effective(draws)
        if draws and not reference:
            if (length := min(1000 * int(REFERENCE_SECONDS / result["sample"]), 20_000)) > 1000:
                draws = sample(model, draws=length, target_accept=0.95)[0] or draws
            moments = {
                key: np.stack([v.mean(axis=(0, 1)), v.std(axis=(0, 1))], -1) for key, v in draws.items()
            }
            result["reference"] = {
                key: both.reshape(-1, 2).tolist() for key, both in moments.items() if "gaps" not in key
            }
            result["reference_effective"] = effective(draws)
        path.write_text(json.dumps(results))
        print(name, {key: value for key, value in result.items() if key != "reference"}, flush=True)


if __name__ == "__main__":
    main()
