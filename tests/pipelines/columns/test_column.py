import random

import numpy as np
import pyarrow as pa
import pytest
import xxhash

from skewless.pipelines.columns.arrow import from_arrow, to_arrow
from skewless.pipelines.columns.column import Column
from skewless.pipelines.columns.datatypes import FLOAT64, INT64, SCALAR_TYPES, STRING, list_of, map_of
from skewless.pipelines.columns.hashing import hash_text
from tests.support.columns import column_of, random_values, values_of

TYPES = [*SCALAR_TYPES, list_of(STRING), list_of(FLOAT64), map_of(STRING, list_of(INT64))]


@pytest.mark.parametrize("type", TYPES, ids=str)
def test_columns_take_slice_and_join_as_lists_do(type):
    rng = random.Random(1)
    values = random_values(rng, type, 40)
    column, rows = column_of(values, type), rng.choices(range(-1, 40), k=60)
    assert values_of(column.take(np.array(rows))) == [None if row < 0 else values[row] for row in rows]
    parts = [column.slice(3, 17), Column.nulls(type, 2), column.slice(5, 5), column.slice(30, 40)]
    assert values_of(Column.concat(parts)) == [*values[3:17], None, None, *values[30:]]


@pytest.mark.parametrize("type", TYPES, ids=str)
def test_sliced_and_chunked_arrow_arrays_read_the_same(type):
    values = random_values(random.Random(2), type, 40)
    array = to_arrow(column_of(values, type))
    array.validate(full=True)
    chunks = pa.chunked_array([array.slice(3, 11), array.slice(20, 0), array.slice(21)])
    assert values_of(from_arrow(chunks)) == values[3:14] + values[21:]


def test_a_null_arrow_list_that_covers_elements_becomes_empty():
    array = pa.ListArray.from_arrays([0, 2, 3], pa.array([1, 2, 3]), mask=pa.array([True, False]))
    assert values_of(from_arrow(array)) == [None, [3]]


def test_hashes_are_xxh64_at_every_length():
    texts = ["".join(chr(33 + (7 * i + size) % 90) for i in range(size)) for size in range(100)]
    found = hash_text(column_of(texts, STRING)).view(np.uint64).tolist()
    assert found == [xxhash.xxh64_intdigest(text.encode()) for text in texts]
