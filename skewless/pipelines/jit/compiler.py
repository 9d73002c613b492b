"""Compiles a kernel with Numba, or loads its machine code from `kernel_cache`.

A cache entry's name has a hash of all that the machine code depends on: the source files and constants that
the kernel reaches, the versions of the compilers, and the CPU. So an entry is never stale.
"""

import functools
import gc
import hashlib
import inspect
import logging
import sys
import threading
import typing
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.extending import register_jitable

from skewless.pipelines.jit import intrinsics, kernel_cache, numba_internals

_logger = logging.getLogger("skewless.kernels")

_SCALARS = {int: numba.int64, float: numba.float64, bool: numba.boolean, bytes: numba.typeof(b"")}
_ALLOCATORS = {"empty", "zeros", "ones", "full", "arange", "copy"}
_lock = threading.Lock()


def compile_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    with _lock:
        return _dispatcher(function, called_from_python=True)


def compile_subroutine(function: Callable[..., Any]) -> int:
    with _lock:
        return numba_internals.address_of(_dispatcher(function, called_from_python=False))


@functools.cache
def _dispatcher(function: Callable[..., Any], called_from_python: bool) -> Any:
    reached, signature = list(_reached_from(function, set())), _signature(function)
    allocates = not _ALLOCATORS.isdisjoint(function.__code__.co_names)
    options = numba_internals.kernel_options(allocates=allocates, called_from_python=called_from_python)
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    name = f"{function.__name__}-{_cache_key(reached, signature)}"
    if not _load(dispatcher, name):
        _logger.info("compiling the kernel %s", function.__name__.lstrip("_"))
        with kernel_cache.compile_lock(name):
            if not _load(dispatcher, name):  # Another process may have compiled it in the meantime.
                _compile(dispatcher, signature, reached)
                if code := numba_internals.dump_code(dispatcher):
                    kernel_cache.save(name, code)
    dispatcher.disable_compile()
    return dispatcher


def _load(dispatcher: Any, name: str) -> bool:
    """Loads the cached machine code, and returns whether there was any."""
    if (code := kernel_cache.load(name)) is not None:
        numba_internals.load_code(dispatcher, code)
    return code is not None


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
    """Tells Numba how to compile a function that kernels call."""
    if hasattr(helper, "is_intrinsic"):
        intrinsics.register_intrinsic(helper)
    else:
        register_jitable(error_model="numpy", forceinline=True, **numba_internals.HELPER_OPTIONS)(helper)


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
    """Yields the function, and then the helpers and constants that become part of its machine code."""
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


def _cache_key(reached: list[object], signature: tuple[Any, ...]) -> str:
    parts = [_source_of(item) if inspect.isfunction(item) else item for item in reached]
    versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
    compiler = [_hash_of_file(name) for name in (__file__, numba_internals.__file__, intrinsics.__file__)]
    everything = (parts, signature, versions, numba.config.BOUNDSCHECK, numba_internals.processor(), compiler)
    return hashlib.sha256(repr(everything).encode()).hexdigest()[:20]


def _source_of(function: Callable[..., Any]) -> tuple[object, ...]:
    """Identifies the source by its file and by its bytecode, since an upgrade may have replaced the file."""
    code = function.__code__
    imported = code.co_code, code.co_names, [value for value in code.co_consts if not inspect.iscode(value)]
    return function.__module__, function.__qualname__, _hash_of_file(code.co_filename), imported


@functools.cache
def _hash_of_file(name: str) -> str:
    return hashlib.sha256(Path(name).read_bytes()).hexdigest()
