"""Priorly against laplace-torch, on one thread. The arguments pick parts: agreement, training, laplace."""

import sys
import time
import warnings
from functools import partial

import laplace as peer
import numpy as np
import torch
from scipy import stats
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.nn import data
from benchmarks.nn.regression import scores
from benchmarks.timing import race, report
from priorly.nn import BayesianRegressor, laplace

PEER_STRUCTURES = {"full": "full", "kronecker": "kron", "diagonal": "diag"}


def agreement():
    """laplace-torch gives each bias a Kronecker block of its own, so there the network has no biases."""
    for structure, theirs in PEER_STRUCTURES.items():
        for likelihood, their_likelihood in (("gaussian", "regression"), ("categorical", "classification")):
            torch.manual_seed(0)
            bias = structure != "kronecker"
            module = nn.Sequential(nn.Linear(3, 8, bias), nn.Tanh(), nn.Linear(8, 3, bias)).double()
            x = torch.randn(60, 3).double()
            y, noise = (x.sin(), 0.5) if likelihood == "gaussian" else (x.argmax(1), None)
            loader = DataLoader(TensorDataset(x, y), batch_size=60)
            ours = laplace(module, loader, likelihood, structure=structure, prior_precision=2, noise_sd=noise)
            other = peer.Laplace(
                module, their_likelihood, "all", theirs, prior_precision=2, sigma_noise=noise or 1
            )
            other.fit(loader)
            expected = other.functional_variance(other.backend.jacobians(x)[0])
            gap = (ours.moments(x)[1] - expected).abs().max() / expected.abs().max()
            evidence = abs(ours.log_evidence / float(other.log_marginal_likelihood()) - 1)
            print(
                f"{structure}, {likelihood}: covariance differs by {gap:.1e}, log evidence by {evidence:.1e}"
            )
            assert max(gap, evidence) < 1e-5


def marglik_training(x, y, test_x, test_y):
    """At its defaults, but for a learning rate of 0.01. Returns seconds and the test log likelihood."""
    inputs, test_inputs = (torch.tensor((rows - x.mean(0)) / x.std(0)).float() for rows in (x, test_x))
    targets = torch.tensor((y - y.mean()) / y.std()).float()[:, None]
    torch.manual_seed(0)
    module = nn.Sequential(
        nn.Linear(x.shape[1], 50), nn.Tanh(), nn.Linear(50, 50), nn.Tanh(), nn.Linear(50, 1)
    )
    loader = DataLoader(TensorDataset(inputs, targets), batch_size=128, shuffle=True)
    start = time.process_time()
    posterior, *_ = peer.marglik_training(module, loader, "regression", optimizer_kwargs={"lr": 0.01})
    seconds = time.process_time() - start
    mean, variance = (part.detach().flatten().numpy() for part in posterior(test_inputs))
    sd = np.sqrt(variance + float(posterior.sigma_noise) ** 2)
    return seconds, stats.norm.logpdf(test_y, y.mean() + y.std() * mean, y.std() * sd).mean()


def training():
    for name in ("yacht", "energy", "concrete"):
        x, y, *test = data.split(name, 0)
        theirs, their_score = marglik_training(x, y, *test)
        for members in (3, 1):
            start = time.process_time()
            model = BayesianRegressor(members=members, random_state=0).fit(x, y)
            times = {"priorly": time.process_time() - start, "laplace-torch": theirs}
            report(
                f"{name}, members={members}: {scores(model, *test)[0]:.2f} against {their_score:.2f}",
                times,
                5,
            )


def compare_laplace(name, module, loader, x, weights, structure):
    """Fitting includes choosing one shared prior precision by the evidence."""
    fitted = {}

    def ours():
        settings = {"weights": weights, "structure": structure, "prior_precision": "shared"}
        fitted["ours"] = laplace(module, loader, "categorical", **settings)

    def theirs():
        fitted["theirs"] = peer.Laplace(module, "classification", weights, PEER_STRUCTURES[structure])
        fitted["theirs"].fit(loader)
        fitted["theirs"].optimize_prior_precision(pred_type="glm")

    work = f"{name}, {weights}, {structure}"
    report(f"{work}: fit", race({"priorly": ours, "laplace-torch": theirs}, 0), 2)
    contenders = {"priorly": fitted["ours"].predict, "laplace-torch": fitted["theirs"]}
    for rows in (x, x[:1]):
        times = race({who: partial(predict, rows) for who, predict in contenders.items()}, 0.2)
        report(f"{work}: predict {len(rows)}", times, 2)


def tiny():
    return nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 2))


def post_hoc():
    x = torch.randn(100, 2, generator=torch.Generator().manual_seed(0))
    y = (x.prod(1) > 0).long()
    loader = DataLoader(TensorDataset(x, y), batch_size=256)
    compare_laplace("2-16-2", data.trained(tiny, x, y, epochs=200), loader, x, "all", "full")
    x, y, test_x, _ = data.digits()
    loader = DataLoader(TensorDataset(x, y), batch_size=256)
    for name, build in (("MLP", data.perceptron), ("CNN", data.convolutional)):
        module = data.trained(build, x, y, epochs=5)
        compare_laplace(name, module, loader, test_x[:50], "all", "kronecker")
        compare_laplace(name, module, loader, test_x, "last_layer", "kronecker")
        compare_laplace(name, module, loader, test_x, "last_layer", "full")


if __name__ == "__main__":
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", module="laplace")
    parts = {"agreement": agreement, "training": training, "laplace": post_hoc}
    for part in sys.argv[1:] or parts:
        parts[part]()
