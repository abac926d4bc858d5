"""Published results, reproduced: the HGF toolbox's fits, Sutton's tasks, and two studies of people."""

import csv
import gzip
import math
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

import priorly as pr
from benchmarks.timing import data_folder

LOG_2PI = math.log(2 * math.pi)
SD = 2.5  # of every prior in the go/no-go study


def read(name):
    path = data_folder() / "behaviour" / name
    with (gzip.open if name.endswith(".gz") else open)(path, "rt") as file:
        rows = list(csv.DictReader(file))
    texts = ("model", "cond")
    return {
        key: np.array([row[key] if key in texts else float(row[key] or "nan") for row in rows])
        for key in rows[0]
    }


def toolbox():
    print("The HGF toolbox's demo (release 7.1), 320 binary inputs")
    person, model = read("hgf_binary_one_participant.csv"), pr.HGF(binary=True, variant="classic", clip=0)

    def log_joint(omega):
        try:
            likelihood = model.replace(omega=list(omega)).filter(person["u"]).log_evidence
        except pr.NumericalError:
            return -np.inf
        return likelihood - LOG_2PI - math.log(16) - ((omega[0] + 3) ** 2 + (omega[1] + 6) ** 2) / 32

    fit = model.fit(person["u"])
    omega, published = fit.parameters["omega"], (-3.42954572, -6.00866274)
    grid = [log_joint((low, top)) for low in np.arange(-8, 0, 0.05) for top in np.arange(-26, 6, 0.25)]
    quadrature = special.logsumexp(grid) + math.log(0.05 * 0.25)
    print(f"  log joint at the published omega: {log_joint(published):.8f} (published -208.56957058)")
    print(
        f"  omega {omega[0]:.4f}, {omega[1]:.4f} (published -3.4295, -6.0087), joint {log_joint(omega):.5f}"
    )
    print(f"  log evidence {fit.log_evidence:.4f}; by quadrature {quadrature:.4f}")
    print(f"  less 2 ln(2 pi): {fit.log_evidence - 2 * LOG_2PI:.4f} (published -209.9627)")
    rule = pr.UnitSquareSigmoid(pr.LogNormal(math.log(48), log_sd=1))
    delta = pr.RescorlaWagner(pr.LogitNormal(0, logit_sd=1), binary=True)
    for learner, likelihood, evidence in ((delta, -60.397290, -71.8710), (model, -57.958953, -71.6803)):
        fit = pr.Observer(learner, rule).fit(person["u"], person["y"])
        shifted = fit.log_evidence - len(fit.posterior) * LOG_2PI
        print(
            f"  {learner.label} on the choices: log likelihood {fit.log_likelihood:.4f} ({likelihood:.4f}), "
            f"log evidence {fit.log_evidence:.4f}, less d ln(2 pi) {shifted:.4f} ({evidence})"
        )


def sutton():
    print("Sutton's sign-flip task: mean squared error over 5 seeds (published: about 1.5 against 3.5)")
    models = {"IDBD, meta rate 0.01": pr.Sutton("idbd", 0.01)}
    models |= {f"fixed rate {rate}": pr.RescorlaWagner(rate) for rate in (0.02, 0.03, 0.04, 0.05)}
    losses = {name: [] for name in models}
    for rng in map(np.random.default_rng, range(5)):
        x, flips = rng.standard_normal((30_000, 20)), np.ones((30_000, 5))
        flips[np.arange(0, 30_000, 20), rng.integers(0, 5, 1500)] = -1
        y = (x[:, :5] * flips.cumprod(axis=0)).sum(axis=1)
        for name, model in models.items():
            losses[name].append(np.mean(model.filter(y, x=x).error[20_000:] ** 2))
    print("  " + "; ".join(f"{name}: {np.mean(values):.2f}" for name, values in losses.items()))


@dataclass(frozen=True, eq=False)
class TiedKalman(pr.VolatileKalman):
    """The study's Kalman filter starts with the variance of one step."""

    def recursion(self, widths):
        return pr.VolatileKalman.recursion(self.replace(var0=self.volatility0), widths)


@dataclass(frozen=True, eq=False)
class BoundedHGF(pr.HGF):
    """The study's HGF has its prior on the top level's step variance, not on the logarithm of that."""

    top_var: object = None

    def recursion(self, widths):
        return pr.HGF.recursion(self.replace(omega=[self.omega[0], math.log(self.known("top_var"))]), widths)

    def priors(self, data):
        return {**super().priors(data), "top_var": pr.Uniform(0, 1)}


def go_no_go():
    print("Go/no-go reversal learning (Piray and Daw 2020), 22 participants, with the authors' priors")
    trials, fits = read("go_nogo_reversal.csv"), read("go_nogo_reversal_published_fits.csv")
    cue, go = trials["cue"].astype(int) - 1, trials["choice"] == 1
    trials["go"], trials["go_was_right"] = go * 1.0, 1.0 * (go == (trials["outcome"] + (cue >= 2) == 1))
    signs = {"valence": [1, 1, -1, -1], "emotion": [1, -1, 1, -1], "both": [1, -1, -1, 1]}
    trials |= {name: np.array(values, dtype=float)[cue] for name, values in signs.items()}

    published, gaps = {name: fits["model"] == name for name in ("vkf", "hgf", "rl", "kf")}, []
    for row in np.flatnonzero(published["rl"]):
        point = np.array([fits[f"p{index}"][row] for index in range(1, 6)])
        own = {
            name: values[trials["participant"] == fits["participant"][row]] for name, values in trials.items()
        }
        rule = pr.Softmax(math.exp(point[1]), covariates=dict(zip(signs, point[2:], strict=True)))
        observer = pr.Observer(pr.RescorlaWagner(special.expit(point[0]), mean0=0), rule, bandit=True)
        fit = observer.fit(own["outcome"], own["go"], cue=own["cue"], **{name: own[name] for name in signs})
        gaps.append(fit.log_likelihood + stats.norm(0, SD).logpdf(point).sum() - fits["log_joint"][row])
    print(f"  Rescorla-Wagner log joints at the published estimates: largest gap {np.abs(gaps).max():.1e}")

    rate, positive = pr.LogitNormal(0, logit_sd=SD), pr.LogNormal(0, log_sd=SD)
    biases = dict.fromkeys(signs, pr.Normal(0, sd=SD))
    softmax, sigmoid = (
        pr.Softmax(positive, covariates=biases),
        pr.UnitSquareSigmoid(positive, covariates=biases),
    )
    volatile = pr.VolatileKalman(rate, pr.LogitNormal(0, logit_sd=SD, upper=10), positive, binary=True)
    hgf = BoundedHGF([pr.Normal(-1, sd=SD), 0], rate, binary=True, variant="classic", clip=0, top_var=rate)
    models = {
        "vkf": pr.Observer(volatile, sigmoid, input="go_was_right"),
        "hgf": pr.Observer(hgf, softmax, input="go_was_right"),
        "rl": pr.Observer(pr.RescorlaWagner(rate, mean0=0), softmax, bandit=True),
        "kf": pr.Observer(TiedKalman(0, positive, positive, mean0=0), softmax, input="go_was_right"),
    }
    result = pr.study(trials, by="participant", input="outcome", response="go", cue="cue", models=models)
    theirs = pr.select_models(np.column_stack([fits["log_evidence"][rows] for rows in published.values()]))
    print("  model  summed log evidence (published)  share (from the published)  peaks: higher, equal, lower")
    for index, (name, rows) in enumerate(published.items()):
        lead = result.fits[name].log_joint - fits["log_joint"][rows]
        print(
            f"  {name:<5}  {result.selection.log_evidence[index]:19.1f} ({theirs.log_evidence[index]:.1f})  "
            f"{result.selection.frequency.mean[index]:7.3f} ({theirs.frequency.mean[index]:.3f})  "
            f"{(lead > 0.01).sum():17}, {(abs(lead) <= 0.01).sum()}, {(lead < -0.01).sum()}"
        )


def helicopter():
    print("The helicopter task (Bruckner et al.), 129 participants: Nassar against a fixed rate")
    trials, evidence = read("helicopter.csv.gz"), 0.0
    for sigma in (10, 25):  # the blocks of each noise level are fitted apart, with that noise
        nassar = pr.Nassar(noise_var=sigma**2, bounds=(0, 300), likelihood_weight=pr.Uniform(0, 1))
        models = {"nassar": nassar.replace(likelihood_weight=1), "nassar, weighted": nassar}
        models["fixed rate"] = pr.RescorlaWagner(mean0=150)
        own = {name: values[trials["sigma"] == sigma] for name, values in trials.items()}
        result = pr.study(own, by="subj_num", input="x_t", response="b_t", reset="new_block", models=models)
        evidence = evidence + result.log_evidence
    for pair in ([0, 2], [1, 2]):
        selection = pr.select_models(evidence[:, pair], [list(models)[index] for index in pair])
        lead = evidence[:, pair[0]] - evidence[:, 2]
        print(
            f"  {selection.names[0]}: better for {(lead > 0).sum()}, by {lead.sum():.0f} in all; share "
            f"{selection.frequency.mean[0]:.2f}, protected exceedance {selection.protected_exceedance[0]:.3f}"
        )


if __name__ == "__main__":
    for section in (toolbox, sutton, go_no_go, helicopter):
        section()
