import pyarrow as pa
import pytest

from skewless.pipelines.columns.arrow import from_arrow, to_arrow
from skewless.pipelines.formats.encoding.columnar import decode_column, encode_column

ARRAYS = [
    pa.array([0, 0, 0]),
    pa.array([255, 256, None, 70_000]),
    pa.array([-1, 2**63 - 1, -(2**63)]),
    pa.array([0.1, None, -0.0, 1e308]),
    pa.array([True, None, False] * 5),
    pa.array([1, None], pa.timestamp("ms", "UTC")),
    pa.array(["", None, "größe", "x" * 300]),
    pa.array([["a", None], None, [], [""]]),
    pa.array([[[1.5], None], []]),
    pa.array([[("a", 1), ("b", None)], None, []], pa.map_(pa.string(), pa.int64())),
]


@pytest.mark.parametrize("array", ARRAYS, ids=lambda array: str(array.type))
@pytest.mark.parametrize("rows", [slice(None), slice(1, 2), slice(0, 0)])
def test_a_column_comes_back_as_it_was(array, rows):
    column = from_arrow(array[rows])
    decoded = decode_column(memoryview(encode_column(column)), column.type, len(column))
    assert to_arrow(decoded).equals(array[rows])


def test_integers_are_stored_as_the_byte_planes_that_they_need():
    assert encode_column(from_arrow(pa.array([0x0102, 0x0304]))) == bytes([0b11, 2, 0x02, 0x04, 0x01, 0x03])
