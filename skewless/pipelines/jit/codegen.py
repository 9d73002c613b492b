"""Numba's compiler, without the work that kernels do not need. Only `compiler` imports this.

Numba optimises every function twice and makes machine code of it, even one that is only ever inlined.
"""

from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """This early pass only serves to get reference counts out of loops."""
        if module.name != "wrapper" and any(f.name == "NRT_incref" for f in module.functions):
            super()._optimize_functions(module)


class _InlinedLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Code that is optimised as part of each kernel that calls it."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # Keeps a copy for the kernels.
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = Linkage.available_externally  # LLVM makes no machine code of these.
        super()._finalize_final_module()


class KernelCompiler(Compiler):  # type: ignore[misc]
    library_class: Any = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class InlineCompiler(KernelCompiler):
    library_class = _InlinedLibrary
