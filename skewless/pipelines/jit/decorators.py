"""The decorators and array types that declare compiled code. Importing them does not import Numba.

A kernel's annotations are its one signature: it compiles once, on its first call, and is then loaded from
the disk cache. Kernels release the GIL and check no bounds. Signed overflow in one is undefined, so do
wrapping arithmetic in `np.uint64`.
"""

import functools
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray


class ArrayOf(NamedTuple):
    """A C-contiguous array argument. One that is not `writable` accepts Arrow's read-only buffers too."""

    dtype: str
    dimensions: int = 1
    writable: bool = False


Ints = Annotated[NDArray[np.int64], ArrayOf("int64")]
Floats = Annotated[NDArray[np.float64], ArrayOf("float64")]
Bools = Annotated[NDArray[np.bool_], ArrayOf("boolean")]
Bytes = Annotated[NDArray[np.uint8], ArrayOf("uint8")]
IntMatrix = Annotated[NDArray[np.int64], ArrayOf("int64", 2)]
BoolMatrix = Annotated[NDArray[np.bool_], ArrayOf("boolean", 2)]
OutInts = Annotated[NDArray[np.int64], ArrayOf("int64", writable=True)]
OutFloats = Annotated[NDArray[np.float64], ArrayOf("float64", writable=True)]
OutBools = Annotated[NDArray[np.bool_], ArrayOf("boolean", writable=True)]
OutBytes = Annotated[NDArray[np.uint8], ArrayOf("uint8", writable=True)]
OutIntMatrix = Annotated[NDArray[np.int64], ArrayOf("int64", 2, writable=True)]
OutFloat32Matrix = Annotated[NDArray[np.float32], ArrayOf("float32", 2, writable=True)]

Function = TypeVar("Function", bound=Callable[..., Any])

_KERNEL_LOADERS: dict[str, list[Callable[[], object]]] = {}
_MODULES_USED: set[str] = set()


def kernel(function: Function) -> Function:
    """Compiles `function` for calls from Python. It may call `@inline` functions, but not other kernels.

    To make an array it must itself name `np.empty`, `np.zeros` or another of the compiler's `_ALLOCATORS`.
    """
    compiled: Callable[..., Any] | None = None

    def load() -> Callable[..., Any]:
        nonlocal compiled
        if compiled is None:
            from skewless.pipelines.jit.compiler import compile_kernel

            compiled = compile_kernel(function)
            _MODULES_USED.add(function.__module__)
        return compiled

    @functools.wraps(function)
    def launch(*args: Any) -> Any:
        return (compiled or load())(*args)

    _KERNEL_LOADERS.setdefault(function.__module__, []).append(load)
    return cast(Function, launch)


@functools.cache
def subroutine(function: Callable[..., None]) -> int:
    """Compiles `function` for calls from a kernel, and returns the address to pass to `call_at`."""
    from skewless.pipelines.jit.compiler import compile_subroutine

    return compile_subroutine(function)


def compile_neighbours() -> None:
    """Compiles every kernel in the modules used so far. A warm-up needs this for kernels of rare data."""
    for module in sorted(_MODULES_USED):
        for load in _KERNEL_LOADERS[module]:
            load()


def inline(function: Function) -> Function:
    """Lets kernels call `function`, by its global name or through a closure.

    It is compiled without reference counting, so it can neither allocate nor return an array.
    """
    function.runs_in_kernels = True  # type: ignore[attr-defined]
    return function


def intrinsic(function: Function) -> Function:
    """Lets kernels call `function`, compiled as the code of the same name in `intrinsics`."""
    function.is_intrinsic = True  # type: ignore[attr-defined]
    return inline(function)
