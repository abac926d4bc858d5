"""A private copy of a user's module, without the shortcuts that change its results or hide its gradients."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from priorly.errors import InputError, ModelError


class SingleDevice(nn.Module):
    """Stands in for a data-parallel wrapper, so that the parameters keep their names."""

    module: nn.Module

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        return self.module(*arguments, **keywords)


def private_copy(module: Any, device: str | torch.device | None) -> nn.Module:
    """A copy in evaluation mode, in at least single precision."""
    if not isinstance(module, nn.Module):
        raise InputError(f"module must be a torch.nn.Module, not {type(module).__name__}")
    copied = _deep_copy(module).eval()
    for layer in copied.modules():
        if isinstance(layer, nn.TransformerEncoder):
            # Without gradients it would zero the padded positions, which it did not do in training.
            layer.use_nested_tensor = False
        elif isinstance(layer, nn.Embedding | nn.EmbeddingBag):
            layer.sparse = False  # which concerns only the form of the gradient
    for name, parameter in copied.named_parameters():
        if isinstance(parameter, nn.UninitializedParameter) or parameter.is_complex():
            raise ModelError(f"parameter {name!r} must be real and initialised")
        if not parameter.isfinite().all():
            raise ModelError(f"parameter {name!r} holds NaN or infinity")
    if any(parameter.element_size() < 4 for parameter in copied.parameters()):
        copied = copied.float()
    return copied if device is None else copied.to(device)


def _deep_copy(module: nn.Module) -> nn.Module:
    # Tensors with a history, as the older weight_norm leaves on a layer, refuse to be copied.
    cached = (
        value for layer in module.modules() for value in vars(layer).values() if isinstance(value, Tensor)
    )
    copies: dict[int, Any] = {id(value): value.detach().clone() for value in cached}
    for layer in reversed(list(module.modules())):
        if isinstance(layer, nn.DataParallel | nn.parallel.DistributedDataParallel):
            copies[id(layer)] = SingleDevice()
            copies[id(layer)].module = copy.deepcopy(layer.module, copies)
    return copy.deepcopy(module, copies)


def transient_buffers(module: nn.Module) -> dict[str, Tensor]:
    """Those that were registered with `persistent=False`, which a state dictionary leaves out."""
    persistent = module.state_dict().keys()
    named = module.named_buffers(remove_duplicate=False)
    return {name: value for name, value in named if name not in persistent}


def restore_buffer(module: nn.Module, name: str, value: Tensor) -> None:
    """The present buffer may be None or have another shape, as a table that grows on demand does."""
    path, _, own = name.rpartition(".")
    try:
        module.get_buffer(name)
    except AttributeError:
        raise InputError(f"the module does not match the saved one: it has no buffer {name!r}") from None
    module.get_submodule(path).register_buffer(own, value, persistent=False)
