"""Every use of Numba's private interfaces. Read this module against each new release of Numba.

They are here for four things that its public interfaces lack:

1. Kernels without reference counting, which slows every call and every array that a helper is passed.
2. Saving and loading machine code. Numba's own cache watches only the file that holds a function, so it would
   run stale code once a helper changed. It also loads all of Numba's type registries, which slows each start.
3. Calling a compiled function by its address, which lets one kernel run any number of operators' loops.
4. Skipping work in the compiler. Numba optimises every function twice and makes machine code of it, even one
   that is only ever inlined, which makes a first run about a tenth slower.
"""

import pickle
from typing import Any

from llvmlite.binding import Linkage
from numba import types
from numba.core import cgutils, serialize
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """Runs the first of the two passes only where it helps: to move reference counting out of loops."""
        if module.name != "wrapper" and any(f.name == "NRT_incref" for f in module.functions):
            super()._optimize_functions(module)


class _HelperLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Leaves a helper unoptimised, since it is optimised as part of each kernel that inlines it."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # This keeps a copy for the kernels.
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = Linkage.available_externally  # LLVM makes no machine code of these.
        super()._finalize_final_module()


class _KernelCompiler(Compiler):  # type: ignore[misc]
    library_class: Any = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _HelperCompiler(_KernelCompiler):
    library_class = _HelperLibrary


HELPER_OPTIONS = {"_nrt": False, "no_cfunc_wrapper": True, "pipeline_class": _HelperCompiler}
"""The options of `register_jitable` for a function that kernels inline."""


def kernel_options(*, allocates: bool, called_from_python: bool) -> dict[str, Any]:
    """Returns the options of `numba.njit` for a kernel. It counts references only if it allocates arrays."""
    wrappers = {"no_cpython_wrapper": not called_from_python, "no_cfunc_wrapper": True}
    return {"_nrt": allocates, "pipeline_class": _KernelCompiler, **wrappers}


def processor() -> object:
    """Returns the model and features of the CPU that Numba compiles for."""
    return cpu_target.target_context.codegen().magic_tuple()


def dump_code(dispatcher: Any) -> bytes | None:
    """Returns the function's machine code, or None if it holds addresses of this process."""
    (result,) = dispatcher.overloads.values()
    with global_compiler_lock:
        return None if result.library.has_dynamic_globals else serialize.dumps(result._reduce())


def load_code(dispatcher: Any, code: bytes) -> None:
    """Gives the function the machine code that `dump_code` returned."""
    with global_compiler_lock:
        rtsys.initialize(dispatcher.targetctx)
        dispatcher.add_overload(CompileResult._rebuild(dispatcher.targetctx, *pickle.loads(code)))


def address_of(dispatcher: Any) -> int:
    (result,) = dispatcher.overloads.values()
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


def emit_call(context: Any, builder: Any, address: Any, argument_types: Any, arguments: Any) -> None:
    """Emits a call of the function at an `address_of`, which returns nothing. Its exceptions propagate."""
    convention = context.call_conv
    callee = builder.inttoptr(address, convention.get_function_type(types.none, argument_types).as_pointer())
    values = [
        argument._getvalue() if isinstance(type_, types.Buffer) else argument
        for type_, argument in zip(argument_types, arguments, strict=True)
    ]
    status, _ = convention.call_function(builder, callee, types.none, argument_types, values)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)


def emit_raise(context: Any, builder: Any, exception: type[Exception], message: str) -> None:
    context.call_conv.return_user_exc(builder, exception, (message,))
