import functools
import random

from skewless.consistency.differences.measures import Differences, edit_distances
from skewless.consistency.differences.values import rounded, within
from skewless.pipelines.columns.datatypes import FLOAT64, INT64, STRING, list_of
from tests.support.columns import column_of


@functools.cache
def slow_edits(left, right):
    if not left or not right:
        return len(left) + len(right)
    replaced = slow_edits(left[1:], right[1:]) + (left[0] != right[0])
    return min(replaced, slow_edits(left[1:], right) + 1, slow_edits(left, right[1:]) + 1)


def test_edit_distances_match_the_definition():
    draw = random.Random(0)
    sides = [[draw.choices(["a", "b", "", None], k=draw.randrange(7)) for _ in range(300)] for _ in range(2)]
    found = edit_distances(*(column_of(side, list_of(STRING)) for side in sides))
    assert found.tolist() == [slow_edits(tuple(a), tuple(b)) for a, b in zip(*sides, strict=True)]


def test_errors_are_exact_for_large_ints_and_leave_out_nulls():
    online, offline = [2**62 + 1, -(2**63), None, 1], [2**62, 2**63 - 1, 1, None]
    differences = Differences(column_of(online, INT64), column_of(offline, INT64))
    measures = differences.measures()
    assert (measures.null_online_only, measures.null_offline_only, measures.error.max) == (1, 1, 2.0**64)
    assert differences.measures(slice(1)).error.max == 1


def test_nearness_reaches_into_lists_and_never_takes_a_null_for_a_number():
    left = column_of([[0.1 + 0.2], [1.0], [1.0, 2.0], [None], None, [1e308]], list_of(FLOAT64))
    right = column_of([[0.3], [1.001], [1.0], [0.0], None, [-1e308]], list_of(FLOAT64))
    assert rounded(left, right).tolist() == [True, False, False, False, True, False]
    assert within(left, right, absolute=0.01).tolist() == [True, True, False, False, True, False]
