"""Modules whose shortcuts get in the way of gradients or saving. The oracle is plain autograd."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from priorly.errors import InputError, ModelError
from priorly.nn import laplace, load, variational

pytestmark = pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")


class Text(nn.Module):
    def __init__(self, encode, **parts):
        super().__init__()
        self.encode, self.parts, self.head = encode, nn.ModuleDict(parts), nn.Linear(4, 2)

    def forward(self, x):
        return self.head(self.encode(self.parts, x))


def tokens():
    x = torch.randint(1, 9, (12, 5))
    x[torch.arange(5) >= torch.randint(2, 6, (12, 1))] = 0
    return x, torch.randint(0, 2, (12,))


def transformer():
    layer = nn.TransformerEncoderLayer(4, 2, 6, batch_first=True)
    return Text(
        lambda parts, x: parts.encoder(parts.words(x), src_key_padding_mask=x == 0).mean(1),
        words=nn.Embedding(9, 4),
        encoder=nn.TransformerEncoder(layer, 2),
    )


def bag(kind=nn.Embedding):
    return Text(lambda parts, x: parts.words(x).reshape(len(x), -1, 4).mean(1), words=kind(9, 4, sparse=True))


def partly_parallel():
    module = bag()
    module.head = nn.DataParallel(module.head)
    return module


MODULES = {
    "transformer": transformer,
    "sparse": bag,
    "sparse bag": lambda: bag(nn.EmbeddingBag),
    "parallel": lambda: nn.DataParallel(bag()),
    "partly parallel": partly_parallel,
}


def dense_jacobian(module, names, x):
    outputs, parameters = module(x), [module.get_parameter(name) for name in names]
    rows = [torch.autograd.grad(output, parameters, retain_graph=True) for output in outputs.flatten()]
    jacobian = torch.stack([torch.cat([part.to_dense().flatten() for part in row]) for row in rows])
    return outputs.detach(), jacobian.reshape(*outputs.shape, -1)


@pytest.mark.parametrize("weights", ["all", "last_layer"])
@pytest.mark.parametrize("kind", MODULES)
def test_the_posterior_is_that_of_the_trained_function(kind, weights, tmp_path):
    module, (x, y) = MODULES[kind]().double().eval(), tokens()
    posterior = laplace(module, (x, y), "categorical", weights=weights, structure="full", prior_precision=2.0)
    logits, jacobian = dense_jacobian(module, posterior.mean, x)
    p = logits.softmax(1)
    hessians = torch.diag_embed(p) - p[:, :, None] * p[:, None]
    precision = (jacobian.mT @ hessians @ jacobian).sum(0) + 2 * torch.eye(jacobian.shape[2])
    assert_close(posterior.moments(x), (logits, jacobian @ torch.linalg.solve(precision, jacobian.mT)))
    assert not copy.deepcopy(module).load_state_dict(posterior.mean, strict=False).unexpected_keys
    posterior.save(tmp_path / "posterior.json")
    assert_close(load(tmp_path / "posterior.json", MODULES[kind]()).moments(x), posterior.moments(x))


@pytest.mark.parametrize("kind", MODULES)
def test_variational_training_runs(kind):
    (x, y), module = tokens(), MODULES[kind]()
    posterior = variational(module, (x, y), "categorical", steps=3, seed=0)
    assert all((posterior.mean[name] != value).any() for name, value in module.named_parameters())


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("first", [False, True])
def test_a_checkpointed_layer_is_named_unless_it_comes_before_the_posterior(reentrant, first):
    module = Text(
        lambda parts, x: checkpoint(parts.block, x if first else parts.before(x), use_reentrant=reentrant),
        before=nn.Linear(4, 4),
        block=nn.Sequential(nn.Linear(4, 4), nn.Tanh()),
    )
    data = torch.randn(12, 4), torch.randint(0, 2, (12,))
    for method in (laplace, variational):
        with pytest.raises(ModelError, match=r"layer 'parts\.block.* runs under torch\.utils\.checkpoint"):
            method(module, data, "categorical")
    posterior = laplace(module, data, "categorical", weights="last_layer")
    assert_close(posterior.moments(data[0])[0].float(), module(data[0]))


def test_a_sparse_gradient_from_a_function_is_named():
    module = bag()
    module.encode = lambda parts, x: nn.functional.embedding(x, parts.words.weight, sparse=True).mean(1)
    with pytest.raises(ModelError, match=r"'parts\.words\.weight' has a sparse gradient"):
        laplace(module, tokens(), "categorical")


class RandomFeatures(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(5, 1)
        self.register_buffer("projection", torch.randn(3, 5), persistent=False)
        self.register_buffer("mixing", torch.randn(5, 5).relu().to_sparse(), persistent=False)
        self.register_buffer("phases", None, persistent=False)

    def forward(self, x):
        if self.phases is None:
            self.phases = torch.randn(5)
        return self.head((self.mixing @ (x @ self.projection + self.phases).sin().T).T)


@pytest.mark.parametrize("method", [laplace, lambda *given: variational(*given, steps=3)])
def test_buffers_that_are_not_persistent_are_saved(method, tmp_path):
    x = torch.randn(20, 3)
    posterior = method(RandomFeatures(), (x, x[:, 0]), "gaussian")
    posterior.save(tmp_path / "posterior.json")
    loaded = load(tmp_path / "posterior.json", RandomFeatures())
    assert loaded.predict(x).mean == pytest.approx(posterior.predict(x).mean)
    other = RandomFeatures()
    del other.projection
    with pytest.raises(InputError, match="no buffer 'projection'"):
        load(tmp_path / "posterior.json", other)
