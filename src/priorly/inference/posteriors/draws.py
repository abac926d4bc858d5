"""Joint draws from a posterior, and their export to ArviZ."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np

from priorly.errors import PriorlyError, UndefinedError
from priorly.inference.posteriors.checks import FittedModel, log_likelihoods, replicate

ARVIZ_DRAWS = 2000
_PRIOR_DRAWS = 500
_MOST_NUMBERS = 2e7  # in a group; one with a number per row and draw is left out above this


class Draws(Mapping[Any, Any]):
    """`draws[variable]`, or `draws["name"]`, is an array whose first axis counts the draws."""

    def __init__(self, arrays: dict[Any, Any], names: dict[Any, str], find: Callable[[Any], Any]) -> None:
        self._arrays, self._names, self._find = arrays, names, find

    def __getitem__(self, key: Any) -> Any:
        if key in self._arrays:
            return self._arrays[key]
        try:
            return self._arrays[self._find(key)]
        except (PriorlyError, KeyError):
            raise KeyError(f"{key!r} was not drawn; name it in sample(variables=[...])") from None

    def __iter__(self) -> Iterator[Any]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def to_dict(self) -> dict[str, Any]:
        """The arrays by name."""
        return {self._names[variable]: array for variable, array in self._arrays.items()}

    def to_arviz(self) -> Any:
        """One chain of independent draws, in the container of the installed ArviZ."""
        return _container({"posterior": {name: array[None] for name, array in self.to_dict().items()}})

    def __repr__(self) -> str:
        return f"Draws({', '.join(f'{name} {array.shape}' for name, array in self.to_dict().items())})"


def fit_to_arviz(
    fit: FittedModel, size: int, chains: tuple[int, dict[Any, Any]] | None, rng: np.random.Generator
) -> Any:
    count, draws = chains or (1, fit.draw(list(fit.layout.counts), size, rng))
    size, observed = len(next(iter(draws.values()), range(size))), fit.observed()
    draws = {variable: values for variable, values in draws.items() if variable in fit.names}
    groups = {"posterior": draws}
    if size * sum(values.size for values in observed.values()) <= _MOST_NUMBERS:
        groups["log_likelihood"] = {v: logs for v, (logs, _) in log_likelihoods(fit, draws, size).items()}
        groups["posterior_predictive"] = replicate(fit, draws, size, rng)
    named = {
        group: {fit.names[v]: values.reshape(count, -1, *values.shape[1:]) for v, values in arrays.items()}
        for group, arrays in groups.items()
    }
    if len(groups) > 1:
        with suppress(UndefinedError, ValueError):  # the prior is flat, or so vague that its draws overflow
            prior = replicate(fit, {}, _PRIOR_DRAWS, rng, [*draws, *observed])
            for group, variables in (("prior", draws), ("prior_predictive", observed)):
                named[group] = {fit.names[v]: prior[v][None] for v in variables if v in prior}
    return _container(named | {"observed_data": {fit.names[v]: values for v, values in observed.items()}})


def _container(groups: dict[str, dict[str, Any]]) -> Any:
    try:
        arviz = import_module("arviz")
    except ImportError:
        raise PriorlyError("this needs ArviZ: pip install arviz") from None
    return arviz.from_dict(**groups) if arviz.__version__.startswith("0.") else arviz.from_dict(groups)
