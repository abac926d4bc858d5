"""Saved files hold no code. They hold each function's role, and a model lends its own functions back."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from priorly.errors import StateFileError
from priorly.storage import FilePath, Storable, load

_LENT: ContextVar[Mapping[str, Callable[..., Any]] | None] = ContextVar("lent", default=None)


@dataclass(frozen=True)
class FunctionRole(Storable):
    role: str

    def to_record(self) -> dict[str, Any]:
        return {"role": self.role}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Any:
        functions = _LENT.get()
        if functions is None:
            raise StateFileError(
                "its model has functions, which files do not hold; open it with model.load(path)"
            )
        if record["role"] not in functions:
            raise StateFileError(f"it needs the function {record['role']}, which this model lacks")
        return functions[record["role"]]


def load_with(path: FilePath, functions: Mapping[str, Callable[..., Any]]) -> Any:
    token = _LENT.set(functions)
    try:
        return load(path)
    finally:
        _LENT.reset(token)


def without_code(value: Any, role: str) -> Any:
    return FunctionRole(role) if callable(value) else value
