"""The decorators that own every Numba option, and a disk cache that follows the sources.

Numba invalidates a cached kernel only when the kernel's own file changes. Here the kernel's name,
and with it the name of its cache file, carries a digest of every source file that it can reach.
"""

import hashlib
import logging
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import is_jitted, register_jitable

from priorly._numba.linking import HELPER_PIPELINE

F = TypeVar("F", bound=Callable[..., Any])

# Fused multiply-add only: the other fast-math flags would break the NaN checks for missing data.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}
_DEFINING: set[str] = set()  # the modules that define compiled helpers


class _Announcer(event.Listener):
    """Logs each kernel that is not in the cache, so that a program can explain the wait."""

    def on_start(self, event: Any) -> None:
        function = event.data["dispatcher"].py_func
        if str(function.__module__).startswith("priorly"):
            logging.getLogger("priorly.compiling").info("compiling %s", function.__name__)

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _Announcer())  # type: ignore[no-untyped-call]


def jitable(function: F) -> F:
    """Make a function callable from kernels. It stays an ordinary function in Python."""
    return _register(function, _nrt=True)


def lean(function: F) -> F:
    """Like `jitable`, for a hot function that allocates nothing: no reference counts are kept."""
    return _register(function, _nrt=False)


def inlined(function: F) -> F:
    """Like `lean`, and compiled into each caller, which passes on sizes known at compile time."""
    return _register(function, _nrt=False, forceinline=True)


def reassociated(function: F) -> F:
    """Like `inlined`, for a sum that may be reordered so that it vectorises."""
    return _register(function, _nrt=False, forceinline=True, fastmath={"contract", "reassoc"})


def kernel(function: F) -> F:
    """Compile an entry point on first use. It releases the GIL and is cached on disk.

    The function may be a closure over `jitable` functions, which is how a driver gets its step.
    """
    return _compile(function, nogil=True)


def lean_kernel(function: F) -> F:
    """Like `kernel`, for a function that allocates nothing and returns no array."""
    return _compile(function, nogil=True, _nrt=False)


def quick_kernel(function: F) -> F:
    """Like `lean_kernel`, for calls so short that releasing the GIL would show."""
    return _compile(function, _nrt=False)


def _register(function: F, **options: Any) -> F:
    register_jitable(pipeline_class=HELPER_PIPELINE, **(_OPTIONS | options))(function)
    vars(function)["jitable"] = True
    _DEFINING.add(function.__module__)
    return function


def _compile(function: F, **options: Any) -> F:
    captured, steps = _captured(function), [function]
    for step in steps:  # a step may itself be a closure over compiled functions
        steps += [value for value in _captured(step) if _is_compiled_source(value) and value not in steps]
    options = _OPTIONS | options
    if not os.environ.get("PRIORLY_NO_CACHE") and not any(map(is_jitted, captured)):
        # OSError: a step has no source file. RuntimeError: no cache folder is writable.
        with suppress(OSError, RuntimeError):
            function.__qualname__ = f"{function.__name__}_{_digest(steps, captured)}"
            return cast(F, numba.njit(cache=True, **options)(function))
    return cast(F, numba.njit(**options)(function))


def _captured(function: Callable[..., Any]) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or ()]


def _is_compiled_source(value: object) -> bool:
    return getattr(value, "__dict__", {}).get("jitable") is True


def _digest(functions: Iterable[Callable[..., Any]], captured: list[object]) -> str:
    digest = hashlib.sha256(Path(__file__).read_bytes())
    modules: set[str] = set()
    for function in functions:
        digest.update(f"{function.__module__}.{function.__qualname__}".encode())
        _reach(function.__module__, modules)
    for name in sorted(modules):
        digest.update(Path(getattr(sys.modules.get(name), "__file__", None) or "").read_bytes())
    digest.update(repr([value for value in captured if not callable(value)]).encode())
    return digest.hexdigest()[:16]


def _reach(name: str, modules: set[str]) -> None:
    """Add a module, and those whose compiled functions it can call, to `modules`."""
    if name in modules:
        return
    modules.add(name)
    for value in list(getattr(sys.modules.get(name), "__dict__", {}).values()):
        if not isinstance(value, ModuleType):
            if _is_compiled_source(value):
                _reach(value.__module__, modules)
        elif value.__name__ in _DEFINING:
            _reach(value.__name__, modules)
