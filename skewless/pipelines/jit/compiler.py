"""Compiles kernels with Numba and keeps the machine code on disk.

Numba's own cache watches only the file that holds a function, and prefers to write beside it. This one is
keyed on every source file and constant that a kernel reaches, and lives in `kernel_cache`.
"""

import functools
import gc
import hashlib
import inspect
import logging
import pickle
import sys
import threading
import typing
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from skewless.pipelines.jit import codegen, intrinsics, kernel_cache

_logger = logging.getLogger("skewless.kernels")

_SCALARS = {int: numba.int64, float: numba.float64, bool: numba.boolean, bytes: numba.typeof(b"")}
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_ALLOCATORS = {"empty", "zeros", "ones", "full", "arange", "copy"}
_lock = threading.Lock()


def compile_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    with _lock:
        return _dispatcher(function, called_from_python=True)


def compile_subroutine(function: Callable[..., Any]) -> int:
    with _lock:
        (result,) = _dispatcher(function, called_from_python=False).overloads.values()
        return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


@functools.cache
def _dispatcher(function: Callable[..., Any], called_from_python: bool) -> Any:
    reached, signature = list(_reached_from(function, set())), _signature(function)
    dispatcher = numba.njit(
        nogil=True,
        no_cpython_wrapper=not called_from_python,
        _nrt=not _ALLOCATORS.isdisjoint(function.__code__.co_names),  # Counting references slows each call.
        pipeline_class=codegen.KernelCompiler,
        **_OPTIONS,
    )(function)
    name = f"{function.__name__}-{_stamp(reached, signature)}"
    if not _loaded(dispatcher, name):
        _logger.info("compiling the kernel %s", function.__name__.lstrip("_"))
        with kernel_cache.turn(name):
            if not _loaded(dispatcher, name):  # Another process may have had its turn first.
                _compile(dispatcher, signature, reached)
                _save(dispatcher.overloads[signature], name)
    dispatcher.disable_compile()
    return dispatcher


def _loaded(dispatcher: Any, name: str) -> bool:
    if (payload := kernel_cache.load(name)) is None:
        return False
    # Numba's cache would first load all of its typing registries, which takes longer than a small job.
    with global_compiler_lock:
        rtsys.initialize(dispatcher.targetctx)
        dispatcher.add_overload(CompileResult._rebuild(dispatcher.targetctx, *pickle.loads(payload)))
    return True


def _save(result: Any, name: str) -> None:
    if not result.library.has_dynamic_globals:
        with global_compiler_lock:
            kernel_cache.save(name, serialize.dumps(result._reduce()))


def _compile(dispatcher: Any, signature: tuple[Any, ...], reached: list[object]) -> None:
    for helper in filter(inspect.isfunction, reached[1:]):
        _register(helper)
    collects = gc.isenabled()
    gc.disable()  # Numba makes so many objects that collecting them would take a tenth of the time.
    try:
        dispatcher.compile(signature)
    finally:
        if collects:
            gc.enable()


@functools.cache
def _register(helper: Callable[..., Any]) -> None:
    if hasattr(helper, "is_intrinsic"):
        intrinsics.register_intrinsic(helper)
    else:
        options = _OPTIONS | {"pipeline_class": codegen.InlineCompiler}
        register_jitable(_nrt=False, forceinline=True, **options)(helper)


def _signature(function: Callable[..., Any]) -> tuple[Any, ...]:
    hints = typing.get_type_hints(function, include_extras=True)
    types = []
    for name in inspect.signature(function).parameters:
        if hints[name] in _SCALARS:
            types.append(_SCALARS[hints[name]])
        else:
            dtype, dimensions, writable = hints[name].__metadata__[-1]
            types.append(numba.types.Array(getattr(numba.types, dtype), dimensions, "C", not writable))
    return tuple(types)


def _reached_from(function: Callable[..., Any], seen: set[object]) -> Iterator[object]:
    """The function, then the inline functions and constants that compiling it freezes in."""
    seen.add(function)
    yield function
    names = function.__globals__
    values = [names[name] for name in function.__code__.co_names if name in names]
    for value in values + [cell.cell_contents for cell in function.__closure__ or ()]:
        if getattr(value, "runs_in_kernels", False):
            if value not in seen:
                yield from _reached_from(value, seen)
        elif isinstance(value, np.ndarray | np.generic):
            yield value.tolist()
        elif isinstance(value, int | float | str | tuple):
            yield value


def _stamp(reached: list[object], signature: tuple[Any, ...]) -> str:
    parts = [_source_of(item) if inspect.isfunction(item) else item for item in reached]
    versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
    processor = cpu_target.target_context.codegen().magic_tuple()
    compiler = [_hash_of_file(name) for name in (__file__, codegen.__file__, intrinsics.__file__)]
    everything = (parts, signature, versions, numba.config.BOUNDSCHECK, processor, compiler)
    return hashlib.sha256(repr(everything).encode()).hexdigest()[:20]


def _source_of(function: Callable[..., Any]) -> tuple[object, ...]:
    """Also the code as it was imported, since an upgrade may have replaced the file under this process."""
    code = function.__code__
    imported = code.co_code, code.co_names, [value for value in code.co_consts if not inspect.iscode(value)]
    return function.__module__, function.__qualname__, _hash_of_file(code.co_filename), imported


@functools.cache
def _hash_of_file(name: str) -> str:
    return hashlib.sha256(Path(name).read_bytes()).hexdigest()
