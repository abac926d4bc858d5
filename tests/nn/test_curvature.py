"""Every structure against the dense matrix that it stands for."""

import pytest
import torch

from priorly.nn.curvature import Diagonal, DualCurvature, Full, Kronecker
from priorly.nn.estimators.perceptron import Perceptron
from priorly.nn.jacobian import dense, gram, join, split
from priorly.nn.laplace_approximation import Minibatch
from priorly.nn.lbfgs import lbfgs
from priorly.nn.likelihoods import CategoricalLikelihood, GaussianLikelihood, identity_cotangents

NETWORK = Perceptron((3, 4, 2), "tanh")


def random_jacobian(rows):
    weights = NETWORK.initial_weights(torch.Generator().manual_seed(1))
    return NETWORK.linearise(weights, torch.randn(rows, 3).double(), identity_cotangents)[1]


def expected_matrix(kind, jacobian):
    flat = dense(jacobian).flatten(0, 1)
    if kind is Diagonal:
        return torch.diag(flat.square().sum(0))
    if kind is Kronecker:
        factors = [(block.output_grads.flatten(0, 2), block.inputs[:, 0]) for block in jacobian]
        return torch.block_diag(*(torch.kron(g.T @ g, a.T @ a) / len(a) for g, a in factors))
    return flat.T @ flat


@pytest.mark.parametrize("kind", [Full, DualCurvature, Kronecker, Diagonal])
def test_structure_matches_dense_algebra(kind):
    jacobian, new = random_jacobian(9), random_jacobian(4)
    curvature = kind(NETWORK.shapes)
    for rows in (slice(4), slice(4, None)):
        curvature.add([type(block)(block.inputs[rows], block.output_grads[rows]) for block in jacobian])
    curvature.scale(3.0)
    matrix = 3 * expected_matrix(kind, jacobian)
    prior = join([(0.5 + torch.rand(shape[1]).double()).expand(shape) for shape in NETWORK.shapes])
    inverse = torch.linalg.inv(matrix + torch.diag(prior))
    covariance, vector = curvature.covariance(prior), torch.randn(len(prior)).double()

    torch.testing.assert_close(curvature.times(vector), matrix @ vector)
    torch.testing.assert_close(covariance.times(vector), inverse @ vector)
    torch.testing.assert_close(covariance.of_outputs(new), dense(new) @ inverse @ dense(new).mT)
    assert covariance.log_det_ratio() == pytest.approx(float(-inverse.logdet() - prior.log().sum()))
    shares = (
        split(each, NETWORK.shapes)
        for each in (covariance.effective_parameters(), 1 - prior * inverse.diag())
    )
    for found, expected in zip(*shares, strict=True):
        torch.testing.assert_close(found.sum(0), expected.sum(0))
    draws = covariance.draw(3000, torch.Generator().manual_seed(0))
    assert (draws.T.cov() - inverse).abs().max() < 0.12 * inverse.max()


@pytest.mark.parametrize("kind", [Full, DualCurvature])
def test_exact_structures_across_several_strips(kind):
    network = Perceptron((5, 18, 14, 1), "tanh")
    weights = network.initial_weights(torch.Generator().manual_seed(1))
    jacobian = network.linearise(weights, torch.randn(401, 5).double(), identity_cotangents)[1]
    curvature = kind(network.shapes)
    curvature.add(jacobian)
    flat, prior = dense(jacobian)[:, 0], torch.full_like(weights, 0.1)
    inverse = torch.linalg.inv(flat.T @ flat + torch.diag(prior))
    covariance = curvature.covariance(prior)

    shares = (
        split(each, network.shapes)
        for each in (covariance.effective_parameters(), 1 - prior * inverse.diag())
    )
    for found, expected in zip(*shares, strict=True):
        torch.testing.assert_close(found.sum(0), expected.sum(0))
    if kind is DualCurvature:
        torch.testing.assert_close(covariance.leverages(), (flat @ inverse @ flat.T).diag())


def test_large_gram_matrix():
    matrix = torch.randn(5, 701).double()
    torch.testing.assert_close(gram(matrix), matrix.T @ matrix)


@pytest.mark.parametrize("activation", ["tanh", "gelu"])
def test_written_out_derivatives_match_autograd(activation):
    network = Perceptron((3, 5, 4, 3), activation)
    weights, x = network.initial_weights(torch.Generator().manual_seed(0)), torch.randn(6, 3).double()

    def reference(weights):
        values = x
        for layer, matrix in enumerate(split(weights, network.shapes)):
            values = getattr(torch.nn.functional, activation)(values) if layer else values
            values = values @ matrix[:, :-1].T + matrix[:, -1]
        return values

    found = dense(network.linearise(weights, x, identity_cotangents)[1])
    torch.testing.assert_close(found, torch.func.jacrev(reference)(weights))
    for likelihood, y in (
        (CategoricalLikelihood(), torch.arange(6) % 3),
        (GaussianLikelihood(torch.rand(6, 1).double()), x),
    ):
        expected = torch.func.grad(lambda w: likelihood.loss(reference(w), y))(weights)  # noqa: B023
        torch.testing.assert_close(network.loss(weights, Minibatch(x, y, likelihood))[1], expected)


@pytest.mark.parametrize("outputs", [1, 2, 5])
def test_softmax_root_squares_to_the_hessian(outputs):
    logits = 3 * torch.randn(1, outputs).double()
    hessian = torch.autograd.functional.hessian(
        lambda z: CategoricalLikelihood().loss(z[None], torch.tensor([1])), logits[0]
    )
    root = CategoricalLikelihood().root(logits)[0]
    torch.testing.assert_close(root.T @ root, hessian)


def test_descent_finds_the_minimum_of_rosenbrocks_valley():
    def valley(w):
        return (1 - w[0]) ** 2 + 100 * (w[1] - w[0] ** 2) ** 2

    def loss(w):
        return float(valley(w)), torch.func.grad(valley)(w)

    found = lbfgs(loss, torch.tensor([-0.5, 0.5]).double(), lambda gradient: gradient / 100, 200, 1e-16)
    assert found.tolist() == pytest.approx([1, 1], abs=1e-5)
