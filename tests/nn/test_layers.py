"""Any module gets the Jacobian that autograd gives, or an error that names the layer."""

import copy

import pytest
import torch
from torch import nn

from priorly.errors import InputError, ModelError
from priorly.nn import laplace


class Custom(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


def with_head(*layers):
    return nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(2))


def tied():
    first, second = nn.Linear(3, 3), nn.Linear(3, 3)
    second.weight = first.weight
    return with_head(first, nn.Tanh(), second)


def in_place_residual(m, x):
    result = m.a(x)
    result += x
    return result.tanh()


MODULES = {
    "in place": (lambda: with_head(nn.ReLU(True), nn.Linear(3, 4), nn.ReLU(True)), (2, 3)),
    "residual": (lambda: with_head(Custom(in_place_residual, a=nn.Linear(3, 3))), (3,)),
    "no bias": (lambda: nn.Sequential(nn.Linear(3, 4, bias=False), nn.Tanh(), nn.Linear(4, 2)), (3,)),
    "one layer": (lambda: nn.Linear(3, 4), (3,)),
    "conv1d": (lambda: with_head(nn.Conv1d(2, 3, 3, stride=2, dilation=2, padding=1)), (2, 9)),
    "conv2d": (lambda: with_head(nn.Conv2d(2, 2, (2, 3), padding="same", padding_mode="reflect")), (2, 4, 5)),
    "conv3d": (lambda: with_head(nn.Conv3d(1, 2, 2, padding=(1, 0, 0), bias=False)), (1, 2, 3, 3)),
    "grouped": (lambda: with_head(nn.Conv2d(2, 4, 2, groups=2), nn.ConvTranspose2d(4, 1, 2)), (2, 3, 3)),
    "batch norm": (lambda: with_head(nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.Dropout()), (1, 3, 3)),
    "layer norm": (lambda: with_head(nn.Linear(3, 4), nn.LayerNorm(4), nn.PReLU()), (3,)),
    "tied": (tied, (3,)),
    "used twice": (lambda: with_head(Custom(lambda m, x: m.a(m.a(x).tanh()), a=nn.Linear(3, 3))), (3,)),
    "unused": (lambda: with_head(Custom(lambda m, x: x, a=nn.Linear(3, 3))), (3,)),
    "time first": (
        lambda: with_head(Custom(lambda m, x: m.a(x.transpose(0, 1)).mean(0), a=nn.Linear(3, 3))),
        (7, 3),
    ),
    "attention": (lambda: with_head(nn.TransformerEncoderLayer(4, 2, 4, batch_first=True)), (3, 4)),
    "recurrent": (
        lambda: with_head(Custom(lambda m, x: m.a(x)[0][:, -1], a=nn.LSTM(2, 3, batch_first=True))),
        (4, 2),
    ),
    "weight norm": (lambda: with_head(nn.utils.parametrizations.weight_norm(nn.Linear(3, 3))), (3,)),
    "squeezed": (lambda: Custom(lambda m, x: m.a(x).squeeze(), a=nn.Linear(3, 1)), (3,)),
}


def reference_jacobian(module, x):
    module = copy.deepcopy(module).eval()
    outputs = module(x.clone()).reshape(len(x), -1)
    parameters = list(module.parameters())
    rows = [
        torch.cat(
            [
                g.flatten()
                for g in torch.autograd.grad(v, parameters, retain_graph=True, materialize_grads=True)
            ]
        )
        for v in outputs.flatten()
    ]
    return torch.stack(rows).reshape(*outputs.shape, -1)


@pytest.mark.parametrize("name", MODULES)
def test_covariance_of_outputs(name):
    build, shape = MODULES[name]
    module, x, new = build().double(), torch.randn(12, *shape).double(), torch.randn(3, *shape).double()
    y, given = module(x.clone()).detach(), x.clone()
    state = copy.deepcopy(module.state_dict())
    seen, asked = reference_jacobian(module, x).flatten(0, 1), reference_jacobian(module, new)
    for structure, matrix in (("full", seen.T @ seen), ("diagonal", torch.diag(seen.square().sum(0)))):
        posterior = laplace(module, (x, y), "gaussian", structure=structure, prior_precision=2, noise_sd=0.5)
        expected = asked @ torch.linalg.inv(4 * matrix + 2 * torch.eye(len(matrix))) @ asked.mT
        torch.testing.assert_close(posterior.moments(new)[1], expected)
    assert laplace(module, (x, y), "gaussian", structure="kronecker").predict(new).sd.min() > 0

    assert module.training and torch.equal(x, given)
    assert all(p.requires_grad and p.grad is None for p in module.parameters())
    torch.testing.assert_close(module.state_dict(), state, rtol=0, atol=0)


def test_kronecker_keeps_the_whole_block_of_a_normalisation_layer():
    module = nn.Sequential(nn.Linear(3, 3).requires_grad_(False), nn.BatchNorm1d(3, bias=False)).double()
    x = torch.randn(20, 3).double()
    exact, factored = (
        laplace(module, (x, x), "gaussian", structure=structure).moments(x)[1]
        for structure in ("full", "kronecker")
    )
    torch.testing.assert_close(factored, exact)


def test_kronecker_factors_of_a_convolution():
    """With every position an output of its own, the Kronecker product is exact."""
    module, x = nn.Conv2d(1, 2, 2).double(), torch.randn(6, 1, 5, 5).double()
    exact, factored = (
        laplace(module, (x, torch.zeros(6, 2, 4, 4)), "gaussian", structure=structure, noise_sd=1).moments(x)[
            1
        ]
        for structure in ("full", "kronecker")
    )
    torch.testing.assert_close(factored, exact)


def test_tokens_in_a_dictionary_and_batches_of_different_lengths():
    module = Custom(
        lambda m, x: m.out(m.words(x["ids"]).mean(1)), words=nn.Embedding(6, 3), out=nn.Linear(3, 2)
    )
    loader = [({"ids": torch.randint(6, (5, length))}, torch.arange(5) % 2) for length in (2, 4)]
    posterior = laplace(module, loader, "categorical")
    assert set(posterior.mean) == {"words.weight", "out.weight", "out.bias"}
    assert posterior.predict(loader[1][0]).p.shape == (5, 2)


def test_forward_with_several_arguments():
    class Two(nn.Sequential):
        def forward(self, left, right):
            return super().forward(torch.cat([left, right], 1))

    layers = nn.Linear(5, 4), nn.LayerNorm(4), nn.Tanh(), nn.Linear(4, 2)
    x, y = torch.randn(9, 5), torch.arange(9) % 2
    expected = laplace(nn.Sequential(*layers), (x, y), "categorical").moments(x)
    for inputs in ((x[:, :2], x[:, 2:]), {"right": x[:, 2:], "left": x[:, :2]}):
        found = laplace(Two(*layers), [(inputs, y)], "categorical").moments(inputs)
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)


def test_last_layer_is_the_last_to_run():
    module = Custom(lambda m, x: m.head(m.body(x).relu()), head=nn.Linear(4, 2), body=nn.Linear(3, 4))
    posterior = laplace(module, (torch.randn(9, 3), torch.arange(9) % 2), "categorical", weights="last_layer")
    assert set(posterior.mean) == {"head.weight", "head.bias"}


@pytest.mark.parametrize(
    ("layer", "error", "message"),
    [
        (nn.BatchNorm1d(2, track_running_stats=False), ModelError, r"'1' \(BatchNorm1d\).*mixes the rows"),
        (Custom(lambda m, x: nn.functional.dropout(x)), ModelError, r"'1' \(Custom\).*is random"),
        (Custom(lambda m, x: (x, x)), ModelError, "returns a tuple"),
        (Custom(lambda m, x: x.detach()), ModelError, "no gradient"),
        (nn.Softmax(1), InputError, "returns probabilities"),
        (nn.Sigmoid(), InputError, "returns probabilities"),
    ],
)
def test_what_cannot_be_handled_is_named(layer, error, message):
    with pytest.raises(error, match=message):
        laplace(
            nn.Sequential(nn.Linear(3, 2), layer), (torch.randn(9, 3), torch.arange(9) % 2), "categorical"
        )
