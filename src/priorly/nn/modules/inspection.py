"""Trying a module on a few rows, to find how its weights can be treated and what would go wrong."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import CheckpointError

from priorly.errors import InputError, ModelError
from priorly.nn.jacobian import split, vjp
from priorly.nn.modules.data import count_rows, map_tensors, select
from priorly.nn.modules.layers import is_matrix_layer
from priorly.nn.modules.network import ModuleNetwork, RowsLostError, WeightGroup

# Relative differences that single precision can explain.
_SUM_TOLERANCE, _OUTPUT_TOLERANCE, _GRADIENT_TOLERANCE = 1e-5, 1e-4, 3e-3
_CHECKPOINTED = (
    "runs under torch.utils.checkpoint, which hides its gradients; turn checkpointing off, or keep the "
    'posterior to what comes after it, with weights="last_layer" or requires_grad_(False)'
)


def uncertain_parameters(module: nn.Module) -> list[str]:
    """Those that are not frozen; or all, if the whole module is, as it may be once trained."""
    named = {name: value for name, value in module.named_parameters() if value.numel()}
    if not named:
        raise ModelError("the module has no parameters")
    if isinstance(module, torch.jit.ScriptModule):
        raise ModelError("a TorchScript module hides its layers; pass the module that it was made from")
    return [name for name, value in named.items() if value.requires_grad] or list(named)


def loose_network(module: nn.Module, names: list[str]) -> ModuleNetwork:
    """Each parameter on its own, which is right for any module."""
    return ModuleNetwork(module, [WeightGroup([name]) for name in names])


def last_layer(network: ModuleNetwork, x: Any) -> list[str]:
    """The parameters of the last layer to run that has any in `network`."""
    names = {id(network.module.get_parameter(u.parameters[0])): u.parameters[0] for u in network.units}
    for name, layer, _ in reversed(_trace(network, x)):
        own = [
            *layer.parameters(recurse=False),
            *getattr(layer, "parametrizations", nn.Module()).parameters(),
        ]
        if "parametrizations" not in name and (found := [names[id(p)] for p in own if id(p) in names]):
            return found
    return list(names.values())


def factored_network(module: nn.Module, names: list[str], x: Any) -> ModuleNetwork:
    """Dense and convolutional layers as matrices, wherever that gives the same gradient as autograd.

    It does not when a weight is also used elsewhere, or rows do not run along the layer's first axis.
    """
    check_gradients(loose_network(module, names), x)
    layers = {
        path: [name for name in (_member(path, "weight"), _member(path, "bias")) if name in names]
        for path, layer in module.named_modules()
        if is_matrix_layer(layer) and _member(path, "weight") in names
    }
    while layers:
        try:
            wrong = _wrong_layers(
                ModuleNetwork(module, [WeightGroup(own, path) for path, own in layers.items()]), x
            )
        except RowsLostError as error:
            wrong = [error.layer]
        if not wrong:
            break
        layers = {path: own for path, own in layers.items() if path not in wrong}
    units = {name: WeightGroup([name]) for name in names if not any(name in own for own in layers.values())}
    units |= {own[0]: WeightGroup(own, path) for path, own in layers.items()}
    return ModuleNetwork(module, [units[name] for name in names if name in units])


def check_outputs(network: ModuleNetwork, x: Any, categorical: bool) -> None:
    """Each row's output must be a fixed function of that row alone, and logits for classes."""
    outputs = network.call({}, x)
    if not outputs.isfinite().all():
        raise ModelError("the module's output on the first rows is not finite")
    for changed, fault in (
        (x, "is random in evaluation mode"),
        (
            select(x, [0] * count_rows(x)),
            "mixes the rows of a batch, as batch normalisation without running statistics does",
        ),
    ):
        rows = slice(None if changed is x else 1)
        if not _alike(network.call({}, changed)[rows], outputs[rows], outputs):
            raise ModelError(
                f"{_first_to_differ(network, x, changed, rows)} {fault}, so it cannot be handled"
            )
    if categorical:
        if outputs.ndim > 2:
            raise ModelError(
                f"the module returns shape {tuple(outputs.shape)}, but must return (rows, classes)"
            )
        sums_to_one = (
            outputs.shape[1] > 1
            and (outputs >= 0).all()
            and (outputs.sum(1) - 1).abs().max() < _SUM_TOLERANCE
        )
        _, last, result = _trace(network, x)[-1]
        if sums_to_one or (isinstance(last, nn.Sigmoid) and torch.equal(result.flatten(), outputs.flatten())):
            raise InputError(
                "the module returns probabilities; drop its final softmax or sigmoid to return logits"
            )


def check_gradients(network: ModuleNetwork, x: Any) -> None:
    """The gradients with respect to the weights must be dense, and must not come from a second forward pass.

    A checkpointed block is run again during the backward pass, when the module has its own weights back.
    """
    owners = {unit.parameters[0].rpartition(".")[0] for unit in network.units}
    # A reentrant checkpoint is left out of the backward pass unless something before it needs a gradient.
    tracked = map_tensors(lambda part: part.clone().requires_grad_(part.is_floating_point()), x)
    for inputs, watched in ((x, None), (tracked, owners)):
        named = {name: value.requires_grad_() for name, value in network.named(network.flatten()).items()}
        with torch.enable_grad(), ExitStack() as hooks:
            try:
                total = network.call(named, inputs).sum()
                for name, layer in network.module.named_modules():
                    if watched is None or name in watched:
                        hooks.enter_context(layer.register_forward_pre_hook(partial(_refuse_rerun, name)))
                if total.requires_grad:
                    total.backward()  # type: ignore[no-untyped-call]
            except CheckpointError:
                raise ModelError(f"the module {_CHECKPOINTED}") from None
            except RuntimeError:
                if watched is None:  # the module need not be differentiable with respect to its inputs
                    raise
        for name, value in named.items():
            if value.grad is not None and value.grad.is_sparse:
                raise ModelError(
                    f"parameter {name!r} has a sparse gradient; embed with sparse=False, "
                    "or leave it out of the posterior with requires_grad_(False)"
                )


def _refuse_rerun(name: str, *_: Any) -> None:
    raise ModelError(f"layer {name!r} {_CHECKPOINTED}")


def _member(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _alike(one: Tensor, other: Tensor, scale: Tensor) -> bool:
    return bool((one - other).abs().max() <= _OUTPUT_TOLERANCE * scale.abs().max())


def _trace(network: ModuleNetwork, x: Any) -> list[tuple[str, nn.Module, Any]]:
    """Each call of a layer and its result, in the order in which the calls begin."""
    calls: list[list[Any]] = []

    def begin(name: str, layer: nn.Module, _: Any) -> None:
        calls.append([name, layer, None])

    def end(layer: nn.Module, _: Any, result: Any) -> None:
        latest = next(call for call in reversed(calls) if call[1] is layer)
        latest[2] = result.clone() if isinstance(result, Tensor) else None

    with ExitStack() as hooks:
        for name, layer in network.module.named_modules():
            hooks.enter_context(layer.register_forward_pre_hook(partial(begin, name)))
            hooks.enter_context(layer.register_forward_hook(end))
        network.call({}, x)
    return [(name, layer, result) for name, layer, result in calls]


def _first_to_differ(network: ModuleNetwork, x: Any, changed: Any, rows: slice) -> str:
    for (name, layer, one), (_, _, other) in zip(_trace(network, x), _trace(network, changed), strict=False):
        comparable = one is not None and other is not None and one.shape == other.shape and one.ndim > 0
        if name and comparable and not any(layer.children()) and not _alike(one[rows], other[rows], one):
            return f"layer {name!r} ({type(layer).__name__}), or the code just before it,"
    return f"the module ({type(network.module).__name__})"


def _wrong_layers(network: ModuleNetwork, x: Any) -> list[str | None]:
    """Each row's Jacobian is weighted at random, so that one credited to the wrong row shows too."""
    generator = torch.Generator().manual_seed(0)
    with torch.enable_grad():
        weights = network.flatten().requires_grad_()
        outputs = network.outputs(weights, x)
        cotangents = torch.randn(outputs.shape, generator=generator).to(outputs)
        rows = torch.randn(len(outputs), 1, generator=generator).to(outputs)
        if not outputs.requires_grad:
            raise ModelError("the module's output has no gradient with respect to its weights")
        (expected,) = torch.autograd.grad(outputs, weights, cotangents * rows)
    found = vjp(network.linearise(weights.detach(), x, lambda _: cotangents[:, None])[1], rows)
    triples = zip(network.units, split(expected, network.shapes), split(found, network.shapes), strict=True)
    return [
        unit.layer for unit, one, other in triples if (one - other).norm() > _GRADIENT_TOLERANCE * one.norm()
    ]
