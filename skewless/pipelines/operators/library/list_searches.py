"""Searching and comparing lists"""

import numpy as np

from skewless.pipelines.columns import (
    BOOL,
    FLOAT64,
    INT64,
    NO_INTS,
    Column,
    DataType,
    first_rows,
    group_codes,
    match_codes,
    owner_rows,
)
from skewless.pipelines.jit import Bools, Ints, OutBools, OutInts, kernel
from skewless.pipelines.operators.framework import bounds_in, broadcast_lists, operator, row_count, row_in
from skewless.pipelines.operators.library.lists import filtered

_ANY, _COUNT, _FIRST = range(3)
_NUMBER_FOR_EACH = ("(items: list<E>, value: E) -> int64", "(items: list<E>, value: list<E>) -> list<int64>")


@operator(
    "(items: list<E>, value: E) -> bool",
    "(items: list<E>, value: list<E>) -> list<bool>",
    examples={"contains([7, 8], 8)": True, "[1, 3] in [1, None]": [True, False]},
)
def contains(items: Column, value: Column) -> Column:
    """`value in items`: whether an element equals `value`."""
    return _find(items, value, _ANY, BOOL)


@operator(*_NUMBER_FOR_EACH, examples={"count(['a', 'b', 'a'], 'a')": 2})
def count(items: Column, value: Column) -> Column:
    """How many elements equal `value`."""
    return _find(items, value, _COUNT, INT64)


@operator(*_NUMBER_FOR_EACH, examples={"position([7, 8], 8)": 1, "position([7], 8)": None})
def position(items: Column, value: Column) -> Column:
    """The index of the first element that equals `value`, from 0. Null if there is none."""
    return _find(items, value, _FIRST, INT64)


@operator("(items: list<S>) -> list<S>", examples={"unique([8, 7, 8, None])": [8, 7]})
def unique(items: Column) -> Column:
    """Each value once, where it first stands. Nulls are left out."""
    codes, distinct = group_codes([Column.ints(owner_rows(items.offsets)), _comparable(items.children[0])])
    keep = np.zeros(len(codes), np.bool_)
    keep[first_rows(codes, distinct)] = True
    return filtered(items, keep)


@operator("(a: list<E>, b: list<E>) -> int64", examples={"overlap([1, 2, 2], [2, 3])": 1})
def overlap(a: Column, b: Column) -> Column:
    """How many distinct values are in both lists."""
    return Column.ints(distinct_counts(a, b)[2], a.valid & b.valid)


@operator("(a: list<E>, b: list<E>) -> float64", examples={"jaccard([1, 2, 3], [2, 3, 4])": 0.5})
def jaccard(a: Column, b: Column) -> Column:
    """The distinct values in both lists, as a share of those in either. Null if there are none."""
    in_a, in_b, in_both = distinct_counts(a, b)
    in_either = in_a + in_b - in_both
    return Column(FLOAT64, a.valid & b.valid & (in_either > 0), in_both / np.maximum(in_either, 1))


def distinct_counts(a: Column, b: Column) -> tuple[Ints, Ints, Ints]:
    """Returns, for each row, how many distinct values are in `a`, in `b` and in both."""
    if len(b) == 1 < len(a):
        in_b, in_a, in_both = distinct_counts(b, a)
        return in_a, in_b, in_both
    codes, distinct = group_codes([_comparable(Column.concat([a.children[0], b.children[0]]))])
    in_a, in_b, in_both = np.zeros((3, row_count(a, b)), np.int64)
    b_offsets, (last_a, last_b) = b.offsets + len(a.children[0]), np.full((2, distinct), -1)
    _count_distinct(codes, a.offsets, a.valid, b_offsets, b.valid, last_a, last_b, in_a, in_b, in_both)
    return in_a, in_b, in_both


def _comparable(values: Column) -> Column:
    """Replaces -0.0 with 0.0, so that equal floats have equal bits."""
    return Column(FLOAT64, values.valid, values.values + 0.0) if values.type.kind == "float64" else values


def _find(items: Column, value: Column, answer: int, type: DataType) -> Column:
    if not value.children:
        return _find_in_rows(items, NO_INTS, value, row_count(items, value), answer, type)
    values = broadcast_lists(value, items)
    owners = owner_rows(values.offsets)
    found = _find_in_rows(items, owners, values.children[0], len(owners), answer, type)
    return Column.lists(values.offsets, found, values.valid)


def _find_in_rows(
    items: Column, owners: Ints, value: Column, count: int, answer: int, type: DataType
) -> Column:
    """Searches the lists for each value. If `owners` is not empty, it says which row to search for each."""
    elements = items.children[0]
    if value.type.is_fixed:
        own, sought = _comparable(elements).words, _comparable(value).words
    else:
        own, sought, _ = match_codes([elements], [value])
    found, valid = np.empty(count, np.int64), np.empty(count, np.bool_)
    _find_rows(
        own, elements.valid, items.offsets, items.valid, owners, sought, value.valid, answer, found, valid
    )
    return Column(type, valid, found)


@kernel
def _find_rows(
    elements: Ints, element_ok: Bools, offsets: Ints, items_ok: Bools, owners: Ints,
    values: Ints, value_ok: Bools, answer: int, found: OutInts, ok: OutBools,
) -> None:  # fmt: skip
    for row in range(len(found)):
        owner = owners[row] if len(owners) else row
        start, stop = bounds_in(items_ok, offsets, owner)
        value, matches = values[row_in(value_ok, row)], 0
        # No early exit and unsigned positions, so that the scan vectorises.
        for at in range(np.uint64(start), np.uint64(stop)):
            matches += element_ok[at] & (elements[at] == value)
        ok[row] = items_ok[row_in(items_ok, owner)] & value_ok[row_in(value_ok, row)]
        found[row] = min(matches, 1) if answer == _ANY else matches
        if answer == _FIRST:
            first = start
            while matches and not (element_ok[first] and elements[first] == value):
                first += 1
            found[row] = first - start
            ok[row] &= matches > 0


@kernel
def _count_distinct(
    codes: Ints, a_offsets: Ints, a_ok: Bools, b_offsets: Ints, b_ok: Bools,
    last_in_a: OutInts, last_in_b: OutInts, in_a: OutInts, in_b: OutInts, in_both: OutInts,
) -> None:  # fmt: skip
    """Counts the distinct codes in each row of `a`, of `b` and of both. A one-row `a` is read only once.

    `last_in_a` and `last_in_b` record the last row in which each code was seen.
    """
    for row in range(len(in_both)):
        a_row = row_in(a_ok, row)
        if a_row == row:
            for at in range(a_offsets[row], a_offsets[row + 1]):
                if codes[at] >= 0 and last_in_a[codes[at]] != row:
                    last_in_a[codes[at]] = row
                    in_a[row] += 1
        in_a[row] = in_a[a_row]
        start, stop = bounds_in(b_ok, b_offsets, row)
        for at in range(start, stop):
            if codes[at] >= 0 and last_in_b[codes[at]] != row:
                last_in_b[codes[at]] = row
                in_b[row] += 1
                in_both[row] += last_in_a[codes[at]] == a_row
