"""Opening saved estimators and posteriors. The files hold numbers and names, never code."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from priorly import storage
from priorly.errors import InputError, StateFileError
from priorly.nn.estimators.classifier import BayesianClassifier
from priorly.nn.estimators.regressor import BayesianRegressor
from priorly.nn.modules.bayes_by_backprop import VariationalPosterior
from priorly.nn.modules.copying import private_copy, restore_buffer
from priorly.nn.modules.ensemble import Ensemble
from priorly.nn.modules.laplace_posterior import LaplacePosterior
from priorly.nn.modules.network import ModuleNetwork, WeightGroup
from priorly.nn.modules.posterior import ModulePosterior, NetworkPosterior, SavedPosterior
from priorly.nn.modules.problem import PredictionTask
from priorly.nn.packing import unpack

_KINDS: dict[str, type[ModulePosterior]] = {"laplace": LaplacePosterior, "variational": VariationalPosterior}


def load(
    path: storage.FilePath,
    module: nn.Module | Sequence[nn.Module] | None = None,
    device: str | torch.device | None = None,
) -> Any:
    """Open what `save` wrote.

    A posterior needs a `module` of the same architecture, whose own weights do not matter; an ensemble
    takes one for all members, or a list with one for each. Estimators open on the CPU.
    """
    saved = storage.load(path)
    if isinstance(saved, BayesianRegressor | BayesianClassifier):
        return saved
    if not isinstance(saved, SavedPosterior):
        raise StateFileError(
            f"{path} holds a {type(saved).__name__}, not a network; open it with priorly.load"
        )
    if module is None:
        raise InputError(f"{path} holds a posterior without its module's code; call load(path, module)")
    return _posterior(saved.record, module, device)


def _posterior(record: dict[str, Any], module: Any, device: str | torch.device | None) -> NetworkPosterior:
    if record["kind"] == "ensemble":
        modules = module if isinstance(module, list | tuple) else [module] * len(record["members"])
        if len(modules) != len(record["members"]):
            raise InputError(
                f"the ensemble has {len(record['members'])} members, but {len(modules)} modules were given"
            )
        pairs = zip(record["members"], modules, strict=True)
        return Ensemble([_posterior(member, own, device) for member, own in pairs], record["shares"])
    copied = private_copy(module, device)
    state = {name: unpack(entry) for name, entry in record["state"].items()}
    expected = {name: value for name, value in copied.state_dict().items() if isinstance(value, Tensor)}
    for name in (*state, *expected):
        saved, given = (tuple(each[name].shape) if name in each else "absent" for each in (state, expected))
        if saved != given:
            raise InputError(f"the module does not match the saved one: {name!r} is {given}, but was {saved}")
    units = [WeightGroup(**unit) for unit in record["units"]]
    copied.to(state[units[0].parameters[0]].dtype).load_state_dict(state, strict=False)
    for name, entry in record.get("transient_buffers", {}).items():
        restore_buffer(copied, name, unpack(entry, next(copied.parameters()).device))
    problem = PredictionTask(**record["problem"] | {"target_shape": tuple(record["problem"]["target_shape"])})
    return _KINDS[record["kind"]].from_record(record, ModuleNetwork(copied, units), problem)
