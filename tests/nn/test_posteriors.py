"""Laplace and variational posteriors for modules, and their ensembles."""

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.linear_model import BayesianRidge
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import priorly as pr
from priorly.nn import Ensemble, laplace, load, variational


def line(rows=40):
    x = torch.randn(rows, 3).double()
    return x, x @ torch.tensor([1.0, -2.0, 0.5]).double() + 0.7 + 0.5 * torch.randn(rows).double()


def conjugate(x, y, prior_precision, noise_sd):
    """Mean, covariance and evidence of Bayesian linear regression, with the bias last."""
    design = np.column_stack([x, np.ones(len(x))])
    cov = np.linalg.inv(design.T @ design / noise_sd**2 + prior_precision * np.eye(design.shape[1]))
    marginal = design @ design.T / prior_precision + noise_sd**2 * np.eye(len(x))
    return cov @ design.T @ y.numpy() / noise_sd**2, cov, stats.multivariate_normal(cov=marginal).logpdf(y)


def flat(named):
    return torch.cat([named["weight"][0], named["bias"]]).numpy()


def trained(module, x, y, loss, steps=150):
    optimiser = torch.optim.Adam(module.parameters(), 0.03, weight_decay=1e-3)
    for _ in range(steps):
        optimiser.zero_grad()
        loss(module(x), y).backward()
        optimiser.step()
    return module


@pytest.fixture(scope="module")
def blobs():
    torch.manual_seed(0)
    y = torch.arange(150) % 3
    x = 0.6 * torch.randn(150, 2) + torch.tensor([[0.0, 2.0], [2.0, 0.0], [-2.0, 0.0]])[y]
    module = nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, 3))
    return trained(module, x, y, nn.functional.cross_entropy), x, y


@pytest.fixture(scope="module")
def posteriors(blobs):
    module, x, y = blobs
    members = {
        "laplace": laplace(module, (x, y), "categorical", structure="kronecker"),
        "variational": variational(module, (x, y), "categorical", steps=300, seed=0),
    }
    return members | {"ensemble": Ensemble(list(members.values()), [3, 1])}


@pytest.mark.parametrize("structure", ["full", "kronecker"])
@pytest.mark.parametrize("first_rows", [40, 15])
def test_linear_model_is_conjugate_at_once_or_in_two_steps(structure, first_rows):
    x, y = line()
    first, rest = (x[:first_rows], y[:first_rows]), (x[first_rows:], y[first_rows:])
    settings = {"structure": structure, "prior_precision": 2.0, "noise_sd": 0.5, "refine": True}
    posterior = laplace(nn.Linear(3, 1).double(), first, "gaussian", **settings)
    posterior = posterior.update(rest) if first_rows < 40 else posterior
    mean, cov, evidence = conjugate(x, y, 2.0, 0.5)
    assert flat(posterior.mean) == pytest.approx(mean, rel=1e-9)
    assert posterior.log_evidence == pytest.approx(evidence, rel=1e-10)
    point = np.array([1.0, 2.0, 3.0, 1.0])
    prediction = posterior.predict(point[None, :3])
    assert prediction.mean == pytest.approx([point @ mean], rel=1e-9)
    assert prediction.var == pytest.approx([point @ cov @ point + 0.25], rel=1e-9)
    draws = np.array([flat(draw) for draw in posterior.draw_weights(1000, seed=0)])
    assert np.abs(np.cov(draws.T) - cov).max() < 0.2 * cov.max()


def test_evidence_finds_the_prior_and_noise_that_bayesian_ridge_does():
    x, y = line()
    flat_priors = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    ridge = BayesianRidge(fit_intercept=False, tol=1e-12, **flat_priors).fit(x, y)
    posterior = laplace(nn.Linear(3, 1, bias=False).double(), (x, y), "gaussian", refine=True)
    assert posterior.noise_sd == pytest.approx(ridge.alpha_**-0.5, rel=1e-4)
    assert float(posterior.prior_precision["weight"][0, 0]) == pytest.approx(ridge.lambda_, rel=1e-3)


def test_chosen_prior_maximises_the_evidence(blobs):
    module, x, y = blobs
    best = laplace(module, (x, y), "categorical", prior_precision="shared")
    chosen = float(best.prior_precision["0.bias"][0])
    for factor in (0.9, 1.1):
        assert (
            laplace(module, (x, y), "categorical", prior_precision=chosen * factor).log_evidence
            < best.log_evidence
        )
    assert laplace(module, (x, y), "categorical").log_evidence > best.log_evidence


def test_each_output_has_its_own_noise():
    module, x = nn.Linear(2, 2), torch.randn(500, 2)
    y = module(x).detach() + torch.randn(500, 2) * torch.tensor([0.01, 10.0])
    assert laplace(module, (x, y), "gaussian").noise_sd == pytest.approx([0.01, 10], rel=0.1)


def test_prediction_has_the_shape_of_the_targets():
    x, y = line()
    for targets in (y, y[:, None]):
        assert (
            laplace(nn.Linear(3, 1), (x, targets), "gaussian").predict(x).logpdf(targets).shape
            == targets.shape
        )


def test_any_form_of_loader_gives_the_same_posterior(blobs):
    module, x, y = blobs
    expected = laplace(module, (x, y), "categorical").predict(x).p
    loader = DataLoader(TensorDataset(x, y), batch_size=1, shuffle=True)
    for data in (loader, iter(loader), loader.dataset, (x.numpy().astype(float), y.numpy().astype(np.uint8))):
        with torch.inference_mode():
            found = laplace(module, data, "categorical").predict(DataLoader(TensorDataset(x, y), 16))
        assert found.p == pytest.approx(expected, abs=1e-4)


def test_one_logit_is_the_log_odds_of_class_one():
    x = torch.randn(300, 1)
    posterior = laplace(nn.Linear(1, 1), (x, torch.bernoulli((2 * x).sigmoid())), "categorical", refine=True)
    exact = posterior.predict([[1.0]], draws=1500).p
    assert posterior.predict([[1.0]]).p == pytest.approx(exact, abs=0.01)
    assert exact[0, 1] == pytest.approx(0.88, abs=0.06)


def test_memory_budget_decides_the_structure():
    module, data = nn.Sequential(nn.Linear(60, 5), nn.Linear(5, 1)), (torch.randn(9, 60), torch.randn(9))
    found = [laplace(module, data, "gaussian", memory=m, weights="all").structure for m in (1e8, 1e6, 1e5)]
    assert found == ["full", "kronecker", "diagonal"]
    with pytest.raises(pr.InputError, match="full curvature for 311 weights needs"):
        laplace(module, data, "gaussian", structure="full", memory=1e6)


def test_update_learns_a_new_region_and_keeps_the_old():
    x = torch.linspace(-3, 3, 120)[:, None]
    y = x.sin() + 0.05 * torch.randn(120, 1)
    module = trained(
        nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 1)), x[:60], y[:60], nn.MSELoss()
    )
    before = laplace(module, (x[:60], y[:60]), "gaussian")
    after = before.update((x[60:], y[60:]))
    assert np.abs(before.predict(x).mean - x.sin().numpy()).max() > 0.4
    assert np.abs(after.predict(x).mean - x.sin().numpy()).max() < 0.2
    assert after.uncertainty(x).knowledge[-1] < 0.1 * before.uncertainty(x).knowledge[-1]


def test_variational_is_conjugate_when_the_weights_are_independent():
    """The columns are orthogonal in each half, so independent Gaussians hold the exact posterior."""
    x = torch.cartesian_prod(*[torch.tensor([-1.0, 1.0])] * 3).repeat(4, 1).double()
    y = x.sum(1) + torch.randn(32).double()
    settings = {"prior_precision": 4.0, "noise_sd": 1.0, "steps": 800, "seed": 0}
    posterior = variational(nn.Linear(3, 1).double(), (x[:16], y[:16]), "gaussian", **settings)
    for rows in (16, 32):
        mean, cov, evidence = conjugate(x[:rows], y[:rows], 4.0, 1.0)
        assert flat(posterior.mean) == pytest.approx(mean, abs=0.08)
        assert flat(posterior.sd) == pytest.approx(np.sqrt(cov.diagonal()), rel=0.2)
        assert posterior.log_evidence == pytest.approx(evidence, abs=1.5)
        posterior = posterior.update((x[16:], y[16:]), steps=600) if rows == 16 else None


@pytest.mark.parametrize("unit", [0.01, 1000.0])
def test_variational_learns_the_noise_in_any_units(unit):
    x, y = line(200)
    loader = DataLoader(TensorDataset(x, unit * y), batch_size=50)
    posterior = variational(nn.Linear(3, 1), loader, "gaussian", steps=1000, seed=0)
    assert posterior.noise_sd == pytest.approx(0.5 * unit, rel=0.2)
    assert posterior.uncertainty(x).total == pytest.approx(posterior.predict(x).var)


@pytest.mark.parametrize("kind", ["laplace", "variational", "ensemble"])
def test_every_posterior(kind, posteriors, blobs, tmp_path):
    posterior, (_, x, y) = posteriors[kind], blobs
    prediction = posterior.predict(x)
    assert (prediction.mode == y.numpy()).mean() > 0.93
    assert np.abs(posterior.predict(x, draws=100).p - prediction.p).mean() < 0.03
    assert posterior.log_probabilities(x).exp().numpy() == pytest.approx(prediction.p)
    assert posterior.uncertainty(x).total == pytest.approx(prediction.entropy())
    assert posterior.uncertainty([[0.0, -30.0]]).knowledge > 3 * posterior.uncertainty(x).knowledge.mean()
    assert posterior.draw_outputs(x, 5).shape == (5, 150, 3)

    blank = nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, 3))
    blank.load_state_dict(posterior.draw_weights(1, seed=0)[0])
    posterior.save(tmp_path / "posterior.json")
    opened = load(tmp_path / "posterior.json", blank)
    assert opened.predict(x).p == pytest.approx(prediction.p, abs=1e-6)
    assert opened.log_evidence == pytest.approx(posterior.log_evidence)
    with pytest.raises(pr.InputError, match=r"load\(path, module\)"):
        load(tmp_path / "posterior.json")
    with pytest.raises(pr.InputError, match=r"'0\.weight' is \(9, 2\), but was \(8, 2\)"):
        load(tmp_path / "posterior.json", nn.Sequential(nn.Linear(2, 9)))


def test_ensemble_of_regressions_is_their_mixture():
    x, y = line()
    members = [laplace(nn.Linear(3, 1), (x, y), "gaussian") for _ in range(2)]
    densities = [member.predict(x).pdf(y) for member in members]
    ensemble = Ensemble(members)
    assert ensemble.predict(x).pdf(y) == pytest.approx(np.mean(densities, 0))
    assert ensemble.update(iter([(x, y)])).predict(x).logpdf(y).mean() > ensemble.predict(x).logpdf(y).mean()


X, Y = torch.ones(4, 2), torch.tensor([0, 1, 0, 1])


@pytest.mark.parametrize(
    ("loader", "settings", "message"),
    [
        ([], {}, "loader is empty"),
        ([X], {}, "must yield pairs"),
        ([(X, Y[:3])], {}, "not as many targets"),
        ([(X, Y), (X * torch.nan, Y)], {}, "row 4 of the inputs holds NaN"),
        ([(X, Y), (X, Y + 1)], {}, "row 5 is 2, but must be a class from 0 to 1"),
        ((X, Y / 2), {}, "row 1 is 0.5"),
        ((X, Y), {"likelihood": "gaussian"}, "1 targets, but the module has 2 outputs"),
        ((X, Y), {"likelihood": "poisson"}, "must be one of 'categorical', 'gaussian'"),
        ((X, Y), {"prior_precision": -1}, "prior_precision is -1"),
        ((X, Y), {"noise_sd": 1}, "only to the gaussian"),
    ],
)
def test_bad_input(loader, settings, message):
    with pytest.raises(pr.InputError, match=message):
        laplace(nn.Linear(2, 2), loader, **{"likelihood": "categorical"} | settings)
