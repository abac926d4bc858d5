"""Helpers that are only ever linked into kernels.

Numba optimises and assembles every function together with all that it calls, so a deep helper is
compiled again at each level above it. A helper is never called from Python, and needs neither. Skipping both
more than halves the time of a first compilation.

Numba has no option for this, so private methods are overridden, and `pyproject.toml` admits only the
releases of Numba that have been tested.
"""

from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _LinkOnlyLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        whole: Any = self._final_module
        # Numba stores a pointer in each function's "environment" variable, which must therefore exist.
        names = [one.name for one in whole.global_variables if "NumbaEnv" in one.name]
        self._final_module = binding.parse_assembly(
            "".join(f'@"{name}" = common global ptr null\n' for name in names)
        )
        self._final_module.triple, self._final_module.data_layout = whole.triple, whole.data_layout
        super()._finalize_final_module()  # type: ignore[no-untyped-call]
        self._stub, self._final_module = self._final_module, whole


class LinkOnlyCompiler(Compiler):
    def define_pipelines(self) -> Any:
        library: Any = _LinkOnlyLibrary
        self.state.library = library(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()  # type: ignore[no-untyped-call]
