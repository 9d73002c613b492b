"""Values of any origin become their declared type, or are refused with the reason."""

import json
import random
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from skewless.errors import InputError
from skewless.pipelines.columns.arrow import to_arrow
from skewless.pipelines.columns.datatypes import (
    BOOL,
    FLOAT64,
    INT64,
    SCALAR_TYPES,
    STRING,
    TIMESTAMP,
    list_of,
    map_of,
)
from skewless.pipelines.intake.arguments import typed_column, typed_value
from skewless.pipelines.intake.values.limits import MAX_LIST_LENGTH
from tests.support.columns import column_of, random_values, values_of

BIG = 2**63 - 1
TYPES = [
    *SCALAR_TYPES,
    *map(list_of, SCALAR_TYPES),
    list_of(list_of(INT64)),
    map_of(STRING, FLOAT64),
    map_of(INT64, list_of(STRING)),
]


def typed(values, type):
    return values_of(typed_column(values, type, "x"))


@pytest.mark.parametrize("type", TYPES, ids=str)
def test_every_form_of_the_same_values_gives_the_same_column(type):
    values = random_values(random.Random(1), type, 60)
    array = to_arrow(column_of(values, type))
    forms = [values, tuple(values), array, pa.chunked_array([array[:7], array[7:]]), pl.from_arrow(array)]
    forms.append(pd.Series(values, dtype=object))
    if type != STRING:
        forms.append([None if value is None else json.dumps(value) for value in values])
    for form in forms:
        assert typed(form, type) == values
    assert typed(array[11:40], type) == values[11:40]
    assert [values_of(typed_value(value, type, "x"))[0] for value in values] == values
    assert typed([], type) == []


@pytest.mark.parametrize(
    ("type", "given", "expected"),
    [
        (INT64, [str(BIG), str(-BIG - 1), "", "NULL"], [BIG, -BIG - 1, None, None]),
        (INT64, [" +7 ", "007", "3.0", "1e3"], [7, 7, 3, 1000]),
        (INT64, [BIG, "2", 3.0, True, None, float("nan"), np.int8(4)], [BIG, 2, 3, 1, None, None, 4]),
        (INT64, ["1,234,567", "1.234.567", "\u22125", "12 000"], [1234567, 1234567, -5, 12000]),
        (INT64, pa.array([Decimal(BIG), Decimal("2.000")]), [BIG, 2]),
        (INT64, pa.array([BIG, None], pa.uint64()), [BIG, None]),
        (INT64, pd.Series([BIG, None], dtype="Int64"), [BIG, None]),
        (INT64, np.array([1, 2], np.uint8), [1, 2]),
        (FLOAT64, ["1,5", "0,500", "1.234,5", "1 234,567", "2"], [1.5, 0.5, 1234.5, 1234.567, 2.0]),
        (FLOAT64, ["1,234.5", "1.500", "0.25"], [1234.5, 1.5, 0.25]),
        (FLOAT64, ["inf", "NaN", "1e999", float("-inf"), 1, 10**30], [None, None, None, None, 1.0, 1e30]),
        (FLOAT64, pa.array([Decimal("0.1"), Decimal("1.500")]), [0.1, 1.5]),
        (FLOAT64, [Decimal("1.500"), None], [1.5, None]),
        (
            BOOL,
            ["TRUE", " no", "Y", "0", "1.0", "", 1, 0.0],
            [True, False, True, False, True, None, True, False],
        ),
        (
            STRING,
            ["007", 7, 7.0, 2.5, 2**70, "", "NULL", None],
            ["007", "7", "7", "2.5", str(2**70), "", "NULL", None],
        ),
        (STRING, [UUID(int=1), b"caf\xc3\xa9", pd.NA], [str(UUID(int=1)), "café", None]),
        (STRING, pa.array(["b", None, "b"]).dictionary_encode(), ["b", None, "b"]),
        (STRING, pa.array(["b", None], pa.string_view()), ["b", None]),
        (STRING, pa.array([b"b", None]), ["b", None]),
        (STRING, pl.Series(["b", None], dtype=pl.Categorical), ["b", None]),
        (STRING, [Decimal("1.500"), Decimal("NaN")], ["1.500", None]),
        (STRING, np.array(["a", "bc"]), ["a", "bc"]),
        (TIMESTAMP, [datetime(9999, 12, 31, tzinfo=UTC), 5, pd.NaT], [253402214400000, 5, None]),
        (TIMESTAMP, np.array(["1970-01-02", "NaT"], "datetime64[ns]"), [86_400_000, None]),
        (list_of(FLOAT64), np.array([[1, 2], [3, 4]], np.float32), [[1.0, 2.0], [3.0, 4.0]]),
        (list_of(INT64), pa.array([[1, 2], None], pa.list_(pa.int8(), 2)), [[1, 2], None]),
        (list_of(STRING), pa.array([["a"], []], pa.list_(pa.string_view())), [["a"], []]),
        (map_of(STRING, INT64), pa.array([{"b": 1, "a": 2}, {"a": 3}]), [{"a": 2, "b": 1}, {"a": 3}]),
        (map_of(STRING, INT64), [[{"name": "b", "value": "1"}], [("a", 2)]], [{"b": 1}, {"a": 2}]),
    ],
)
def test_spellings(type, given, expected):
    assert typed(given, type) == expected


@pytest.mark.parametrize(
    ("type", "value", "cause"),
    [
        (INT64, "abc", "'abc' is not a number"),
        (INT64, "0x10", "is not a number"),
        (INT64, "1.5", "is not a whole number"),
        (INT64, 1.5, "is not a whole number"),
        (INT64, "1.00000000000000000001", "is not a whole number"),
        (INT64, str(BIG + 1), "does not fit"),
        (INT64, str(-BIG - 2), "does not fit"),
        (INT64, BIG + 1, "does not fit"),
        (INT64, 2.0**53, "too large to be an exact int64"),
        (INT64, "1.000", "ambiguous.*plain number"),
        (INT64, [1], "cannot be read as int64"),
        (FLOAT64, "1,500", "ambiguous.*plain number"),
        (FLOAT64, "1,2,3", "is not a number"),
        (BOOL, 2, "is not true or false"),
        (BOOL, "maybe", "is not true or false"),
        (STRING, {"a": 1}, "cannot be read as string"),
        (STRING, "\ud800", "cannot be read as string"),
        (STRING, "\udcff", "cannot be read as string"),
        (INT64, b"\x00\x10", "cannot be read as int64"),
        (STRING, 2.0**60, "may have lost digits"),
        (list_of(INT64), 5, "is not a list"),
        (list_of(INT64), "[" * 100_000, "is not a list"),
        (list_of(INT64), [1, "x"], "'x' is not a number"),
        (list_of(INT64), [0] * (MAX_LIST_LENGTH + 1), "limit of 100,000"),
        (map_of(INT64, INT64), {"1": 1, "01": 2}, "twice"),
        (map_of(STRING, INT64), {None: 1}, "cannot be a map's key"),
        (map_of(STRING, INT64), [1], "is not a key with a value"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_refusals_name_the_column_the_place_and_the_cause(type, value, cause):
    with pytest.raises(InputError, match=f"column 'x', at index 1: .*{cause}"):
        typed_column([None, value], type, "x")
    with pytest.raises(InputError, match=f"column 'x': .*{cause}"):
        typed_value(value, type, "x")


def test_a_point_beside_decimal_commas_is_not_taken_for_thousands():
    with pytest.raises(InputError, match=r"'1\.500' is ambiguous"):
        typed(["1.500", "1,5"], FLOAT64)


@pytest.mark.parametrize("values", ["abc", 5, None, {"a": 1}, {1, 2}])
def test_a_column_must_be_a_sequence(values):
    with pytest.raises(InputError, match="must be a list or an array"):
        typed(values, STRING)


@pytest.mark.parametrize("wrap", [np.asarray, pa.array])
def test_the_caller_may_reuse_its_buffer(wrap):
    buffer = np.array([1, 2])
    column = typed_column(wrap(buffer), INT64, "x")
    buffer[:] = 0
    assert values_of(column) == [1, 2]
