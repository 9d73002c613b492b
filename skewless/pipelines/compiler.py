"""Compiles kernels with Numba and keeps the machine code on disk.

Numba's own cache watches only the file that holds a function, and prefers to write beside it. This one is
keyed on every source file and constant that a kernel reaches, and lives in the user's cache folder.
"""

import functools
import hashlib
import inspect
import os
import sys
import threading
import typing
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from skewless.pipelines import intrinsics

_SCALARS = {int: numba.int64, float: numba.float64, bool: numba.boolean}
_OPTIONS = {"error_model": "numpy"}
_lock = threading.Lock()


def compile_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    with _lock:
        reached = list(_reached_from(function, set()))
        for helper in filter(inspect.isfunction, reached[1:]):
            _register(helper)
        signature = _signature(function)
        dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
        dispatcher._cache = _DiskCache(f"{function.__name__}-{_stamp(reached, signature)}")
        dispatcher.compile(signature)
        dispatcher.disable_compile()
        return dispatcher


def cache_folder() -> Path:
    if chosen := os.environ.get("SKEWLESS_CACHE_DIR"):
        return Path(chosen)
    if shared := os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME"):
        return Path(shared) / "skewless"
    return Path(os.path.expanduser("~/.cache/skewless"))


@functools.cache
def _register(helper: Callable[..., Any]) -> None:
    if hasattr(helper, "is_intrinsic"):
        intrinsics.register_intrinsic(helper)
    else:
        register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(helper)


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
    parts = [
        (item.__qualname__, _hash_of_file(item.__code__.co_filename)) if inspect.isfunction(item) else item
        for item in reached
    ]
    toolchain = (numba.__version__, numba.config.BOUNDSCHECK, sys.version_info[:2])
    compiler = (_hash_of_file(__file__), _hash_of_file(intrinsics.__file__))
    return hashlib.sha256(repr((parts, signature, toolchain, compiler)).encode()).hexdigest()[:20]


@functools.cache
def _hash_of_file(name: str) -> str:
    return hashlib.sha256(Path(name).read_bytes()).hexdigest()


class _DiskCache(caching.NullCache):  # type: ignore[misc]
    """One entry per kernel and processor. A cache that cannot be read or written only costs a compile."""

    def __init__(self, name: str) -> None:
        self._name = name

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's cache would first load all of its typing registries, which takes longer than a small job.
        rtsys.initialize(context)
        try:
            payload = self._entry(context.codegen()).load(self._name)
            return payload and numba.core.compiler.CompileResult._rebuild(context, *payload)
        except Exception:
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            return
        try:
            cache_folder().mkdir(parents=True, exist_ok=True, mode=0o700)
            entry = self._entry(result.codegen)
            entry.flush()
            entry.save(self._name, result._reduce())
        except OSError:
            pass

    def _entry(self, codegen: Any) -> Any:
        processor = hashlib.sha256(repr(codegen.magic_tuple()).encode()).hexdigest()[:8]
        return caching.IndexDataCacheFile(str(cache_folder()), f"{self._name}-{processor}", None)
