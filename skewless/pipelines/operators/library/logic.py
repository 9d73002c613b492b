"""Logic and nulls"""

import functools

import numpy as np

from skewless.pipelines.columns import BOOL, Column, all_true
from skewless.pipelines.jit import Bools, Ints, OutBools, OutInts, kernel
from skewless.pipelines.operators.framework import operator, row_count, row_in, rows_of, scalar_operator

_BOOLS = "(a: bool, b: bool) -> bool"
_TRUE = np.ones(1, np.int64)


@operator(_BOOLS, handles_null=True, examples={"None and False": False, "None and True": None})
def and_(a: Column, b: Column) -> Column:
    """`a and b`: false if either is false, else null if either is null."""
    return _connect(a, b, decisive=0)


@operator(_BOOLS, handles_null=True, examples={"None or True": True, "None or False": None})
def or_(a: Column, b: Column) -> Column:
    """`a or b`: true if either is true, else null if either is null."""
    return _connect(a, b, decisive=1)


@scalar_operator("(x: bool) -> bool", examples={"not False": True})
def not_(x: int) -> bool:
    """`not x`."""
    return x == 0


@operator(
    "(condition: bool, then: T, otherwise: T) -> T",
    handles_null=True,
    examples={"'dear' if 90 > 50 else 'cheap'": "dear", "1 if None else 2": 2},
)
def if_(condition: Column, then: Column, otherwise: Column) -> Column:
    """`then if condition else otherwise`. A null condition counts as false."""
    return _choose(condition.values, condition.valid, then, otherwise, row_count(condition, then, otherwise))


@operator(
    "(*values: T) -> T",
    handles_null=True,
    examples={"coalesce(1 / 0, -1)": -1.0, "coalesce([1, None], 0)": [1, 0]},
)
def coalesce(*values: Column) -> Column:
    """The first value that is not null."""
    return functools.reduce(lambda a, b: _choose(_TRUE, a.valid, a, b, row_count(a, b)), values)


@operator("(x: T) -> bool", handles_null=True, examples={"is_null(1 / 0)": True, "'' is None": False})
def is_null(x: Column) -> Column:
    """Whether `x` is null. Also written `x is None`."""
    return Column(BOOL, all_true(len(x)), np.subtract(1, x.valid, dtype=np.int64))


def _connect(a: Column, b: Column, decisive: int) -> Column:
    count = row_count(a, b)
    values, valid = np.empty(count, np.int64), np.empty(count, np.bool_)
    _connect_rows(a.values, a.valid, b.values, b.valid, decisive, values, valid)
    return Column(BOOL, valid, values)


def _choose(test: Ints, test_valid: Bools, a: Column, b: Column, count: int) -> Column:
    if not a.type.is_fixed:
        rows = np.where(test_valid & (test != 0), rows_of(a, count), len(a) + rows_of(b, count))
        return Column.concat([a, b]).take(rows)
    words, valid = np.empty(count, np.int64), np.empty(count, np.bool_)
    _choose_words(test, test_valid, a.words, a.valid, b.words, b.valid, words, valid)
    return Column(a.type, valid, words.view(a.values.dtype))


@kernel
def _connect_rows(
    a: Ints, a_ok: Bools, b: Ints, b_ok: Bools, decisive: int, out: OutInts, ok: OutBools
) -> None:
    for row in range(len(out)):
        i, j = row_in(a_ok, row), row_in(b_ok, row)
        decided = (a_ok[i] & (a[i] == decisive)) | (b_ok[j] & (b[j] == decisive))
        out[row] = decisive if decided else 1 - decisive
        ok[row] = decided | (a_ok[i] & b_ok[j])


@kernel
def _choose_words(
    test: Ints, test_ok: Bools, a: Ints, a_ok: Bools, b: Ints, b_ok: Bools, out: OutInts, ok: OutBools
) -> None:
    for row in range(len(out)):
        i, j = row_in(a_ok, row), row_in(b_ok, row)
        holds = test_ok[row_in(test_ok, row)] & (test[row if len(test) > 1 else 0] != 0)
        mask = -np.int64(holds)  # A branch here would often be mispredicted.
        out[row] = (a[i] & mask) | (b[j] & ~mask)
        ok[row] = (holds & a_ok[i]) | ((holds ^ True) & b_ok[j])
