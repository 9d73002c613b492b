import pyarrow as pa
import pytest

from skewless.consistency.differences.values import differing, json_value
from skewless.pipelines.columns.arrow import from_arrow


@pytest.mark.parametrize(
    "values",
    [
        [0.0, -0.0, None],
        [0, 2**53, 2**53 + 1, None],
        ["", "7", "007", None],
        [[], [None], [""], ["a", "b"], ["ab"], None],
    ],
)
def test_each_value_equals_itself_and_no_other(values):
    left = from_arrow(pa.array([a for a in values for _ in values]))
    right = from_arrow(pa.array(values * len(values)))
    places = range(len(values))
    assert differing(left, right).tolist() == [i != j for i in places for j in places]


def test_values_of_two_types_differ_unless_both_are_null():
    assert differing(from_arrow(pa.array([1, None])), from_arrow(pa.array([True, None]))).tolist() == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("value", "type", "expected"),
    [
        (True, pa.bool_(), True),
        (2**63 - 1, pa.int64(), 2**63 - 1),
        ([1500, None], pa.list_(pa.timestamp("ms", "UTC")), ["1970-01-01T00:00:01.500Z", None]),
        ([("é", 0.5)], pa.map_(pa.string(), pa.float64()), [["é", 0.5]]),
    ],
)
def test_values_are_shown_as_json(value, type, expected):
    assert repr(json_value(from_arrow(pa.array([None, value], type)), 1)) == repr(expected)
