"""A PyTorch module as a function of one vector of weights, with its Jacobian."""

import inspect
import threading
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from priorly.errors import ModelError
from priorly.nn.jacobian import Jacobian, JacobianBlock, Shapes, join, split
from priorly.nn.laplace_approximation import Cotangents, Minibatch
from priorly.nn.modules.copying import SingleDevice
from priorly.nn.modules.data import count_rows, map_tensors, select, tensors_in
from priorly.nn.modules.layers import by_use, patches

# A call swaps the module's parameters and hooks for its duration.
_CALLING = threading.RLock()


class WeightGroup(NamedTuple):
    """One weight matrix: the weight and bias of `layer`, or, without a layer, any one parameter."""

    parameters: Sequence[str]
    layer: str | None = None


class RowsLostError(ModelError):
    """A layer's input no longer has one entry per row of data."""

    def __init__(self, layer: str) -> None:
        super().__init__(
            f"layer {layer!r} received a different number of rows than the module did, which it had not done "
            "on the first batch; leave it out of the posterior with requires_grad_(False)"
        )
        self.layer = layer


class ModuleNetwork:
    """Parameters outside `units` keep their values."""

    def __init__(self, module: nn.Module, units: Sequence[WeightGroup]) -> None:
        self.module, self.units = module.requires_grad_(False), units
        self._parameters = dict(module.named_parameters())
        self.like = self._parameters[units[0].parameters[0]].detach()

    @cached_property
    def shapes(self) -> Shapes:
        return [(matrix.shape[0], matrix.shape[1]) for matrix in self._matrices(self._parameters)]

    def flatten(self, named: dict[str, Any] | None = None) -> Tensor:
        """One vector, from tensors shaped like the parameters; by default from the parameters themselves."""
        return join(self._matrices(named or self._parameters)).double()

    def named(self, weights: Tensor) -> dict[str, Tensor]:
        """The inverse of `flatten`. Leading axes are kept."""
        named = {}
        for unit, matrix in zip(self.units, split(weights, self.shapes), strict=True):
            parts = (matrix[..., :-1], matrix[..., -1]) if len(unit.parameters) == 2 else (matrix,)
            for name, part in zip(unit.parameters, parts, strict=True):
                original = self._parameters[name]
                named[name] = part.to(original).reshape(weights.shape[:-1] + original.shape).contiguous()
        return named

    def outputs(self, weights: Tensor, x: Any) -> Tensor:
        return self.call(self.named(weights), x).flatten(1)

    def call(self, named: dict[str, Tensor], x: Any) -> Tensor:
        """The module's own output, with at least two axes."""
        # The copy keeps a module that works in place off the caller's data.
        arguments, keywords = _as_arguments(self.module, map_tensors(torch.clone, x))
        with _CALLING:
            result = torch.func.functional_call(self.module, named, arguments, keywords)
        if not isinstance(result, Tensor):
            raise ModelError(f"the module returns a {type(result).__name__}; wrap it to return one tensor")
        if count_rows(x) == 1 and result.shape[:1] != (1,):
            result = result[None]  # the module squeezed the axis of rows away
        if result.shape[:1] != (count_rows(x),):
            raise ModelError(f"the module returns shape {tuple(result.shape)} for {count_rows(x)} rows")
        return result[:, None] if result.ndim == 1 else result

    def loss(self, weights: Tensor, batch: Minibatch) -> tuple[float, Tensor]:
        with torch.enable_grad():
            weights = weights.detach().requires_grad_()
            value = batch.likelihood.loss(self.outputs(weights, batch.inputs), batch.targets)
        return value.item(), torch.autograd.grad(value, weights)[0]

    def linearise(self, weights: Tensor, x: Any, cotangents: Cotangents) -> tuple[Tensor, Jacobian]:
        """The results can be differentiated with respect to `x` if it asks for that."""
        tracked = any(tensor.requires_grad for tensor in tensors_in(x))
        named = self.named(weights)
        with torch.enable_grad():
            outputs, calls = self._recorded_call(named, x)
            combinations = cotangents(outputs.detach()).to(outputs)
            output_grads = _output_gradients(
                outputs, [result for _, _, result in calls], combinations, tracked
            )
        loose = self._row_by_row(named, x, combinations)
        jacobian = []
        for unit, shape in zip(self.units, self.shapes, strict=True):
            if unit.layer is None:
                jacobian.append(JacobianBlock.from_dense(loose[unit.parameters[0]]))
                continue
            layer = self.module.get_submodule(unit.layer)
            uses = [
                JacobianBlock(
                    inputs if tracked else inputs.detach(), by_use(layer, torch.stack(list(each), 1))
                )
                for (called, inputs, _), each in zip(calls, output_grads, strict=True)
                if called is unit
            ]
            jacobian.append(_all_uses(uses, shape, combinations))
        return (outputs if tracked else outputs.detach()), jacobian

    def _recorded_call(
        self, named: dict[str, Tensor], x: Any
    ) -> tuple[Tensor, list[tuple[WeightGroup, Tensor, Tensor]]]:
        """The outputs, and the patches and result of each call of a matrix layer."""
        calls: list[tuple[WeightGroup, Tensor, Tensor]] = []
        rows = count_rows(x)

        def record(
            unit: WeightGroup, layer: nn.Module, arguments: Any, keywords: Any, result: Tensor
        ) -> Tensor:
            inputs = arguments[0] if arguments else keywords["input"]
            if len(inputs) != rows or inputs.ndim < len(getattr(layer, "kernel_size", ())) + 2:
                raise RowsLostError(unit.layer or "")
            calls.append((unit, patches(layer, inputs, len(unit.parameters) == 2), result.requires_grad_()))
            return result.clone()  # which an in-place activation may overwrite

        with _CALLING, ExitStack() as hooks:
            for unit in self.units:
                if unit.layer is not None:
                    layer = self.module.get_submodule(unit.layer)
                    hooks.enter_context(
                        layer.register_forward_hook(partial(record, unit), prepend=True, with_kwargs=True)
                    )
            return self.call(named, x).flatten(1), calls

    def _row_by_row(self, named: dict[str, Tensor], x: Any, combinations: Tensor) -> dict[str, Tensor]:
        """For each parameter outside a matrix layer, its Jacobian: (rows, combinations, weights)."""
        loose = {unit.parameters[0]: named[unit.parameters[0]] for unit in self.units if unit.layer is None}
        if not loose:
            return {}
        if any(tensor.requires_grad for tensor in tensors_in(x)):
            # Second derivatives of layer normalisation come out wrong under `vmap`.
            return self._in_a_loop(named, list(loose), x, combinations)

        def combined(values: dict[str, Tensor], row: Any, combination: Tensor) -> Tensor:
            return (
                combination @ self.call(named | values, map_tensors(lambda part: part[None], row)).flatten()
            )

        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "There is a performance drop")
                found = torch.vmap(torch.func.jacrev(combined), (None, 0, 0))(loose, x, combinations)
            return {name: part.reshape(*combinations.shape[:2], -1) for name, part in found.items()}
        except RuntimeError:  # recurrent layers and branches on the data cannot be vectorised
            return self._in_a_loop(named, list(loose), x, combinations)

    def _in_a_loop(
        self, named: dict[str, Tensor], names: list[str], x: Any, combinations: Tensor
    ) -> dict[str, Tensor]:
        tracked = any(tensor.requires_grad for tensor in tensors_in(x))
        loose = {name: named[name].detach().requires_grad_() for name in names}
        rows = []
        # cuDNN cannot differentiate a recurrent layer in evaluation mode.
        with torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
            for row in range(len(combinations)):
                outputs = self.call(named | loose, select(x, slice(row, row + 1))).flatten(1)
                output_grads = _output_gradients(
                    outputs, list(loose.values()), combinations[row : row + 1], tracked
                )
                rows.append([torch.stack([part.flatten() for part in each]) for each in output_grads])
        return {name: torch.stack(parts) for name, parts in zip(names, zip(*rows, strict=True), strict=True)}

    def _matrices(self, named: dict[str, Any]) -> list[Tensor]:
        matrices = []
        for unit in self.units:
            weight, *bias = (named[name].detach() for name in unit.parameters)
            columns = [weight.reshape(-1, 1) if unit.layer is None else weight.flatten(1)]
            matrices.append(torch.cat(columns + [part[:, None] for part in bias], 1))
        return matrices


def _as_arguments(module: nn.Module, x: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Several inputs are passed one by one if `forward` names or requires them so, and otherwise together."""
    while isinstance(module, SingleDevice):
        module = module.module
    if not isinstance(x, Tensor) and len(x) > 1:
        parameters = inspect.signature(module.forward).parameters
        if isinstance(x, Mapping):
            return ((), dict(x)) if x.keys() <= parameters.keys() else ((x,), {})
        if sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters.values()) > 1:
            return tuple(x), {}
    return (x,), {}


def _output_gradients(
    outputs: Tensor, sources: list[Tensor], combinations: Tensor, tracked: bool
) -> list[Sequence[Tensor]]:
    """For each source, the gradient of each combination of the outputs."""
    if not sources or not outputs.requires_grad:
        return [[torch.zeros_like(source)] * combinations.shape[1] for source in sources]
    each = [
        torch.autograd.grad(
            outputs, sources, seed, retain_graph=True, create_graph=tracked, materialize_grads=True
        )
        for seed in combinations.unbind(1)
    ]
    return list(zip(*each, strict=True))


def _all_uses(calls: list[JacobianBlock], shape: tuple[int, int], combinations: Tensor) -> JacobianBlock:
    rows, count = combinations.shape[:2]
    if not calls:
        return JacobianBlock(
            combinations.new_zeros(rows, 1, shape[1]), combinations.new_zeros(rows, count, 1, shape[0])
        )
    if len(calls) == 1:
        return calls[0]
    return JacobianBlock(
        torch.cat([call.inputs for call in calls], 1), torch.cat([call.output_grads for call in calls], 2)
    )
