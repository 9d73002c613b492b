"""Everything that touches Numba.

A module declares its kernels with `decorators`, and they may use the machine `instructions`. On a kernel's
first call, `compiler` loads it from `kernel_cache` or compiles it. `intrinsics` emits the instructions' code,
and `numba_internals` holds every use of Numba's private interfaces.
"""

from skewless.pipelines.jit.decorators import (
    BoolMatrix,
    Bools,
    Bytes,
    Floats,
    Function,
    IntMatrix,
    Ints,
    OutBools,
    OutBytes,
    OutFloat32Matrix,
    OutFloats,
    OutIntMatrix,
    OutInts,
    compile_neighbours,
    inline,
    kernel,
    subroutine,
)
from skewless.pipelines.jit.instructions import (
    bit_length,
    bits_from_float,
    call_at,
    copy_bytes,
    float_from_bits,
    high_product,
    index,
    load_u32,
    load_word,
    store_u32,
    store_word,
)
from skewless.pipelines.jit.kernel_cache import cache_folder

__all__ = [
    "BoolMatrix",
    "Bools",
    "Bytes",
    "Floats",
    "Function",
    "IntMatrix",
    "Ints",
    "OutBools",
    "OutBytes",
    "OutFloat32Matrix",
    "OutFloats",
    "OutIntMatrix",
    "OutInts",
    "bit_length",
    "bits_from_float",
    "cache_folder",
    "call_at",
    "compile_neighbours",
    "copy_bytes",
    "float_from_bits",
    "high_product",
    "index",
    "inline",
    "kernel",
    "load_u32",
    "load_word",
    "store_u32",
    "store_word",
    "subroutine",
]
