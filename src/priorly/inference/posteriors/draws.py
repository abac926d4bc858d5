"""Joint draws from a posterior."""

from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from typing import Any

from priorly.errors import PriorlyError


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
        try:
            arviz = import_module("arviz")
        except ImportError:
            raise PriorlyError("this needs ArviZ: pip install arviz") from None
        chain = {name: array[None] for name, array in self.to_dict().items()}
        return arviz.from_dict(chain if arviz.__version__.startswith("0.") else {"posterior": chain})

    def __repr__(self) -> str:
        return f"Draws({', '.join(f'{name} {array.shape}' for name, array in self.to_dict().items())})"
