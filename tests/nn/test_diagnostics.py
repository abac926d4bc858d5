"""Perturbation, calibration and the detection of unfamiliar input."""

import numpy as np
import pytest
import torch
from torch import nn

import priorly as pr
from priorly.nn import BayesianClassifier, calibration_error, fgsm, laplace, reliability, unfamiliar_auroc


def test_fgsm_on_a_linear_model_follows_the_signs_of_the_weights_even_at_certainty():
    module = nn.Linear(3, 1, bias=False)
    module.weight.data = torch.tensor([[200.0, -1.0, 0.0]])
    x = torch.tensor([[0.95, 0.5, 0.5]] * 2)
    moved = fgsm(module, x, [1, 0], 0.1, bounds=(0, 1))
    torch.testing.assert_close(moved, torch.tensor([[0.85, 0.6, 0.5], [1.0, 0.4, 0.5]]))
    assert module.weight.grad is None and module.training
    with pytest.raises(pr.InputError, match="outside the bounds"):
        fgsm(module, 255 * x, [1, 0], bounds=(0, 1))


@pytest.mark.parametrize("kind", ["posterior", "estimator"])
def test_fgsm_on_a_bayesian_model_follows_its_predictive_probability(kind):
    x = np.random.default_rng(0).normal(size=(30, 3))
    y = x.argmax(1)
    if kind == "posterior":
        module = nn.Sequential(nn.Linear(3, 5), nn.LayerNorm(5), nn.Tanh(), nn.Linear(5, 3)).double()
        model = laplace(module, (x, y), "categorical", prior_precision=0.01, spread=1)
        predict = model.predict
    else:
        model = BayesianClassifier(hidden=(5,), members=2, random_state=0).fit(x, y)
        predict = model.predict_distribution
    slopes = np.column_stack([predict(x + h).logpdf(y) - predict(x - h).logpdf(y) for h in 1e-5 * np.eye(3)])
    assert fgsm(model, x, y, 0.2) == pytest.approx(x - 0.2 * np.sign(slopes))


def test_reliability_by_hand():
    probabilities = [[0.9, 0.1], [0.05, 0.95], [0.6, 0.4], [0.0, 1.0]]
    found = reliability(probabilities, [0, 0, 0, 1], bins=4)
    assert found.confidence == pytest.approx([0.6, 0.95])
    assert found.accuracy == pytest.approx([1, 2 / 3])
    assert list(found.rows) == [1, 3]
    assert found.error == pytest.approx((0.4 + 3 * (0.95 - 2 / 3)) / 4)
    assert list(found.plot().axes[0].lines[1].get_ydata()) == list(found.accuracy)


def test_true_probabilities_are_calibrated():
    beliefs = pr.Categorical(np.random.default_rng(0).dirichlet([1, 1, 1], 20_000))
    assert calibration_error(beliefs, beliefs.sample(seed=1)) < 0.012


def test_auroc_counts_pairs_and_halves_ties():
    assert unfamiliar_auroc([0.1, 0.5], [0.5, 0.9]) == pytest.approx(3.5 / 4)
    assert unfamiliar_auroc(torch.tensor([[0.9, 0.1]]), pr.Categorical([[0.4, 0.6]])) == 1


@pytest.mark.parametrize(
    ("predictions", "labels", "message"),
    [([[2.0, -1.0]], [0], "softmax"), ([[0.5, 0.1]], [0], "sum"), ([[0.5, 0.5]], [2], "class from 0 to 1")],
)
def test_bad_predictions(predictions, labels, message):
    with pytest.raises(pr.InputError, match=message):
        reliability(predictions, labels)
