"""The public `operator` decorator for users' own operators, and the code that calls those on columns."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from skewless.errors import OperatorError
from skewless.pipelines.columns import (
    BOOL,
    FLOAT64,
    INT64,
    INT64_MAX,
    TIMESTAMP,
    Column,
    DataType,
    arrow_type,
    from_arrow,
    to_arrow,
)
from skewless.pipelines.jit import Function
from skewless.pipelines.operators.framework.broadcasting import row_count
from skewless.pipelines.operators.framework.registry import OPERATORS
from skewless.pipelines.operators.framework.signatures import VARIABLES, Signature

MARK = "__skewless_operator__"

# For each type of result, the kinds of NumPy array and the tests of Arrow types that may stand for it.
_NUMPY_KINDS = {BOOL: "b", INT64: "iu", FLOAT64: "iuf", TIMESTAMP: "i"}
_ARROW_KINDS = {
    "bool": (pa.types.is_boolean,),
    "int64": (pa.types.is_integer,),
    "float64": (pa.types.is_floating, pa.types.is_integer),
    "timestamp": (pa.types.is_timestamp, pa.types.is_int64),
    "string": (pa.types.is_string, pa.types.is_large_string),
    "list": (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list),
}


def operator(
    signature: str,
    *,
    version: int,
    arrays: Literal["arrow", "numpy"] = "arrow",
    name: str | None = None,
    handles_null: bool = False,
) -> Callable[[Function], Function]:
    """Makes a vectorised Python function an operator that expressions can call, offline and online alike.

    Put the function in a module, and name that module under `operators` in the project's YAML. It gets an
    array for each argument, all of one length, and returns an array of that length. A row's result must
    depend on that row alone.

    Args:
        signature: The types that it takes and returns, such as
            `"(price: float64, digits: const int64 = 2) -> float64"`. A `const` argument must be a literal in
            the expression, and is passed to the function by keyword.
        version: A whole number from 1. It stands for the code in fingerprints, so raise it whenever a result
            changes.
        arrays: Whether the function gets `"arrow"` or `"numpy"` arrays. NumPy arrays are read-only, and
            cannot hold text, lists, maps or nulls.
        name: The name that expressions use. The default is the function's name.
        handles_null: Whether the function also gets the rows that have a null argument. By default they are
            left out, and their result is null.

    Returns:
        A decorator, which marks the function and returns it unchanged.

    Raises:
        OperatorError: An argument is invalid, the function does not fit the signature, or a built-in operator
            has that name.

    >>> import pathlib
    >>> _ = pathlib.Path("my_ops.py").write_text('''
    ... import skewless
    ...
    ... @skewless.operator("(price: float64, rate: const float64) -> float64", version=1, arrays="numpy")
    ... def with_tax(price, *, rate):
    ...     return price * (1 + rate)
    ... ''')
    >>> _ = pathlib.Path("tax.yaml").write_text('''
    ... operators: [my_ops]
    ... features:
    ...   gross: with_tax(price, 0.25)
    ... scenes:
    ...   checkout: {request: {price: float64}, features: [gross]}
    ... ''')
    >>> rows = [{"request_time": "2025-03-01T12:00:00Z", "price": 8.0}]
    >>> skewless.backfill(skewless.load("."), "checkout", rows)["gross"].to_pylist()
    [10.0]
    """
    if not isinstance(signature, str):
        raise OperatorError(
            'an operator needs its signature: @operator("(x: float64) -> float64", version=1)'
        )

    def mark(function: Function) -> Function:
        called = name or function.__name__
        try:
            declared = UserFunction(called, version, _parsed(signature), function, arrays, handles_null)
            declared.check()
        except (ValueError, TypeError) as error:
            raise OperatorError(f"operator {called!r}: {error}") from None
        setattr(function, MARK, declared)
        return function

    return mark


@dataclass(frozen=True)
class UserFunction:
    """A function that `operator` has marked, together with the arguments that it was given."""

    name: str
    version: int
    signature: Signature
    function: Callable[..., Any]
    arrays: str
    handles_null: bool

    def check(self) -> None:
        """Raises `ValueError` for a bad declaration, or `TypeError` if the function does not fit it."""
        operands = [parameter.type for parameter in self.signature.parameters if not parameter.is_const]
        constants = {parameter.name: None for parameter in self.signature.parameters if parameter.is_const}
        if self.name in OPERATORS:
            raise ValueError("a built-in operator has that name; choose another")
        if not self.name.isidentifier():
            raise ValueError("an expression could not call that name")
        if type(self.version) is not int or self.version < 1:
            raise ValueError(f"the version is a whole number from 1, not {self.version!r}")
        if self.arrays not in ("arrow", "numpy"):
            raise ValueError(f"`arrays` is 'arrow' or 'numpy', not {self.arrays!r}")
        if not operands:
            raise ValueError("it needs an argument that is not `const`")
        if self.arrays == "numpy" and (self.handles_null or not all(type.is_fixed for type in operands)):
            raise ValueError("NumPy arrays hold no nulls, text, lists or maps; use arrays='arrow'")
        inspect.signature(self.function).bind(*operands, **constants)

    def run(self, *columns: Column, **constants: object) -> Column:
        """Calls the function on columns. Raises `OperatorError` if it fails or returns the wrong thing."""
        count = row_count(*columns)
        present = np.ones(count, np.bool_)
        for column in () if self.handles_null else columns:
            present &= column.valid
        if not present.any():
            return Column.nulls(self.signature.result, count)
        operands = [column.broadcast(count) for column in columns]
        if present.all():
            return self._result(operands, constants)
        rows = np.flatnonzero(present)
        result = self._result([column.take(rows) for column in operands], constants)
        return result.take(np.where(present, np.cumsum(present) - 1, -1))

    def _result(self, operands: list[Column], constants: dict[str, object]) -> Column:
        subject = f"operator {self.name!r} (version {self.version})"
        arrays = list(map(_read_only if self.arrays == "numpy" else to_arrow, operands))
        try:
            returned = self.function(*arrays, **constants)
        except Exception as error:
            code = getattr(self.function, "__code__", None)
            raise OperatorError(
                f"{subject} failed: {describe_failure(error, code and code.co_filename)}"
            ) from error
        try:
            result = _column(returned, self.signature.result)
        except (TypeError, ValueError, OverflowError, pa.ArrowException) as error:
            raise OperatorError(
                f"{subject} must return an array of {self.signature.result}: {error}"
            ) from None
        if len(result) != len(operands[0]):
            raise OperatorError(f"{subject} returned {len(result):,} values for {len(operands[0]):,} rows")
        return result


def describe_failure(error: BaseException, within: str | None) -> str:
    """Describes an exception, with the last line of its traceback whose path starts with `within`."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if within and frame.filename.startswith(within)]
    place = f" (at {own[-1].filename}:{own[-1].lineno})" if own else ""
    return f"{error if isinstance(error, OperatorError) else f'{type(error).__name__}: {error}'}{place}"


def _parsed(text: str) -> Signature:
    if text.count(") -> ") != 1:
        raise ValueError(f"cannot read the signature {text!r}; write it like '(x: float64) -> float64'")
    signature = Signature.parse(text)
    for type in (signature.result, *(parameter.type for parameter in signature.parameters)):
        if not _is_concrete(type):
            raise ValueError(f"{type} is not a type that a column can have")
    if "map" in str(signature.result):
        raise ValueError("the result cannot be a map; return lists and use to_map")
    return signature


def _is_concrete(type: DataType) -> bool:
    is_whole = len(type.children) == {"list": 1, "map": 2}.get(type.kind, 0)
    is_flat = type.kind != "list" or not any(child.children for child in type.children)
    return is_whole and is_flat and type.kind not in VARIABLES and all(map(_is_concrete, type.children))


def _read_only(column: Column) -> Any:
    """Returns the values as a read-only array, since other features share the column's buffer."""
    values = column.values != 0 if column.type == BOOL else column.values.view()
    values.flags.writeable = False
    return values


def _column(returned: object, type: DataType) -> Column:
    if isinstance(returned, np.ndarray) and returned.dtype.kind in "biuf":
        return _from_numpy(returned, type)
    if isinstance(returned, list | np.ndarray):
        returned = pa.array(returned)
    if not isinstance(returned, pa.Array | pa.ChunkedArray):
        raise TypeError(f"it returned {returned.__class__.__name__}")
    if not _fits(returned.type, type):
        raise TypeError(f"it returned {returned.type}")
    # The result is copied, so the function may reuse its buffer.
    return from_arrow(returned.cast(arrow_type(type))).take(np.arange(len(returned)))


def _from_numpy(array: Any, type: DataType) -> Column:
    if array.ndim != 1:
        raise TypeError(f"it returned an array of {array.ndim} dimensions")
    if array.dtype.kind not in _NUMPY_KINDS.get(type, ""):
        raise TypeError(f"it returned {array.dtype}")
    values, valid = np.ma.getdata(array), ~np.ma.getmaskarray(array)
    if type == FLOAT64:
        return Column.floats(values.astype(np.float64), valid)
    if array.dtype == np.uint64:
        valid &= values <= INT64_MAX
    return Column.ints(values.astype(np.int64), valid, type)


def _fits(given: pa.DataType, type: DataType) -> bool:
    if pa.types.is_null(given):
        return True
    is_kind = any(test(given) for test in _ARROW_KINDS[type.kind])
    return is_kind and (type.kind != "list" or _fits(given.value_type, type.element))
