"""Emits the LLVM code for the functions of `instructions`, through Numba's low-level extension API."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from skewless.pipelines.jit.numba_internals import emit_call, emit_raise

_I8, _I32, _I64, _I128 = map(ir.IntType, (8, 32, 64, 128))


class _Emitter:
    """Each public method emits the function of `instructions` that has its name."""

    def __init__(self, context: Any, builder: Any, argument_types: tuple[Any, ...]) -> None:
        self._context = context
        self._builder = builder
        self._argument_types = argument_types

    def load_word(self, data: Any, at: Any) -> Any:
        return self._builder.load(self._address(data, at, _I64), align=1)

    def store_word(self, data: Any, at: Any, word: Any) -> None:
        self._builder.store(word, self._address(data, at, _I64), align=1)

    def load_u32(self, data: Any, at: Any) -> Any:
        return self._builder.zext(self._builder.load(self._address(data, at, _I32), align=1), _I64)

    def store_u32(self, data: Any, at: Any, value: Any) -> None:
        self._builder.store(self._builder.trunc(value, _I32), self._address(data, at, _I32), align=1)

    def copy_bytes(self, target: Any, target_at: Any, source: Any, source_at: Any, size: Any) -> None:
        to, start = self._address(target, target_at, _I8, size), self._address(source, source_at, _I8, size)
        cgutils.raw_memcpy(self._builder, to, start, size, 1)

    def bit_length(self, word: Any) -> Any:
        return self._builder.sub(_I64(64), self._builder.ctlz(word, cgutils.false_bit))

    def high_product(self, a: Any, b: Any) -> Any:
        builder = self._builder
        product = builder.mul(builder.zext(a, _I128), builder.zext(b, _I128))
        return builder.trunc(builder.lshr(product, _I128(64)), _I64)

    def call_at(self, address: Any, *arguments: Any) -> None:
        emit_call(self._context, self._builder, address, self._argument_types[1:], arguments)

    def float_from_bits(self, word: Any) -> Any:
        return self._builder.bitcast(word, ir.DoubleType())

    def bits_from_float(self, value: Any) -> Any:
        return self._builder.bitcast(value, _I64)

    def _address(self, array: Any, at: Any, pointee: Any, size: Any = None) -> Any:
        builder = self._builder
        if config.BOUNDSCHECK:
            end = builder.add(at, _I64(pointee.width // 8) if size is None else size)
            outside = builder.icmp_signed(">", end, builder.mul(array.nitems, array.itemsize))
            with cgutils.if_unlikely(builder, builder.or_(outside, builder.icmp_signed("<", at, _I64(0)))):
                emit_raise(self._context, builder, IndexError, "bytes out of bounds")
        start = builder.bitcast(array.data, _I8.as_pointer())
        return builder.bitcast(builder.gep(start, [at]), pointee.as_pointer())


def register_intrinsic(function: Callable[..., Any]) -> None:
    """Makes Numba compile each call of `function` as the `_Emitter` method of the same name."""
    scalars = {int: types.int64, np.uint64: types.uint64, float: types.float64, None: types.none}
    *parameters, result = function.__annotations__.values()

    def typer(*args: Any) -> Any:
        return scalars[result](*(scalars.get(hint, arg) for hint, arg in zip(parameters, args, strict=True)))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [
            context.make_array(kind)(context, builder, arg) if isinstance(kind, types.Buffer) else arg
            for kind, arg in zip(signature.args, args, strict=True)
        ]
        emitted = getattr(_Emitter(context, builder, signature.args), function.__name__)(*values)
        return context.get_dummy_value() if emitted is None else emitted

    typer.__wrapped__ = function  # type: ignore[attr-defined]  # Numba folds arguments by this signature.
    type_callable(function)(lambda context: typer)
    lower_builtin(function, types.VarArg(types.Any))(lower)
