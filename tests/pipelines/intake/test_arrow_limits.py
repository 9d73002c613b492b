"""Arrays that Arrow allows, and that its own functions then refuse or let through unchecked."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from skewless.errors import InputError
from skewless.pipelines.columns.datatypes import BOOL, FLOAT64, INT64, STRING, TIMESTAMP, list_of, map_of
from skewless.pipelines.intake.arguments import typed_column
from skewless.pipelines.intake.source_intake import source_rows
from skewless.pipelines.intake.values.raw import plain, take
from tests.support.columns import values_of
from tests.support.sources import columns_of, source_plan

NOT_UTF8 = pa.array([b"1", b"\xe9"]).view(pa.string())
MEBIBYTE = "x" * 2**20


def test_chunks_whose_dictionaries_cannot_be_united():
    names = [[f"{chunk}{n}" for n in range(100)] for chunk in "ab"]
    narrow = [pa.DictionaryArray.from_arrays(pa.array(range(100), pa.int8()), chunk) for chunk in names]
    with_nulls = [pa.array([name, None]).dictionary_encode("encode") for name in "ab"]

    assert values_of(typed_column(pa.chunked_array(narrow), STRING, "a")) == names[0] + names[1]
    assert values_of(typed_column(pa.chunked_array(with_nulls), STRING, "a")) == ["a", None, "b", None]


@pytest.mark.slow
def test_text_inside_lists_may_pass_2_gib_when_chunks_are_joined():
    assert plain(pa.chunked_array([pa.array([[MEBIBYTE] * 41])] * 50))[-1].as_py() == [MEBIBYTE] * 41


@pytest.mark.slow
def test_text_may_pass_2_gib_when_rows_repeat():
    assert take(pa.array([MEBIBYTE]), np.zeros(2050, np.int64))[-1].as_py() == MEBIBYTE


@pytest.mark.parametrize("type", [STRING, INT64, FLOAT64, BOOL, TIMESTAMP], ids=str)
def test_text_that_is_not_utf8_is_a_bad_value_of_any_type(type):
    with pytest.raises(InputError, match="at index 1: "):
        typed_column(NOT_UTF8, type, "a")
    with pytest.raises(InputError, match="at index 0: "):
        typed_column(pa.ListArray.from_arrays([0, 2], NOT_UTF8), list_of(type), "a")
    with pytest.raises(InputError, match="at index 0: "):
        typed_column(pa.MapArray.from_arrays([0, 2], [1, 2], NOT_UTF8), map_of(INT64, type), "a")


def test_a_parquet_row_that_is_not_utf8_is_a_bad_row(tmp_path):
    pq.write_table(
        pa.table({"a": NOT_UTF8, "b": pa.ListArray.from_arrays([0, 1, 2], NOT_UTF8)}), tmp_path / "f"
    )
    leaf = source_plan(tmp_path, columns={"a": "string", "b": "list<string>"}).source("src")
    intake = source_rows(leaf, pq.read_table(tmp_path / "f"), max_bad_rows=0.5)

    assert columns_of(intake.rows) == {"a": ["1"], "b": [["1"]]}
    assert [row.row for row in intake.bad] == [{"a": b"\xe9", "b": [b"\xe9"]}]


@pytest.mark.parametrize(
    "values",
    [pa.array([(1, 2, 3)], pa.month_day_nano_interval()), pa.array([1], pa.timestamp("s", "No/Where"))],
)
def test_a_type_that_arrow_cannot_write_as_text_is_refused(values):
    with pytest.raises(InputError, match="cannot be read as string"):
        typed_column(values, STRING, "a")
