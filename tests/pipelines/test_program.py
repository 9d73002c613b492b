"""Programs, and what the tests generated for every operator do not reach."""

import bisect
import random
import tracemalloc
import unicodedata

import numpy as np
import pytest

from skewless.feature_defs.expressions import parse, typed
from skewless.pipelines.column import Column
from skewless.pipelines.datatypes import FLOAT64, INT64, STRING, list_of, map_of
from skewless.pipelines.operators import OPERATORS, operator
from skewless.pipelines.program import Program
from tests.support.columns import column_of, values_of


def program_of(texts, columns):
    types, exprs = {name: column.type for name, column in columns.items()}, {}
    for name, text in texts.items():
        exprs[name] = typed(parse(text), types)
        types[name] = exprs[name].type
    return Program(exprs)


def computed(text, requests=None, **columns):
    length = max(map(len, columns.values()), default=1)
    return values_of(program_of({"result": text}, columns).run(columns, length, requests)["result"])


@pytest.fixture
def own_operator():
    yield "doubled"
    OPERATORS.pop("doubled", None)


def test_later_expressions_use_earlier_ones_and_one_row_stays_one_row():
    columns = {"user": column_of([10], INT64), "item": column_of([1, None, 3], INT64)}
    program = program_of({"user": "user + 1", "total": "user + item", "alias": "total", "one": "1"}, columns)
    results = {name: values_of(column) for name, column in program.run(columns, 3).items()}
    assert results == {"user": [11], "total": [12, None, 14], "alias": [12, None, 14], "one": [1]}


def test_calls_that_differ_only_in_a_constant_are_kept_apart():
    assert computed("[bucketize(x, [1]), bucketize(x, [9])]", x=column_of([5], INT64)) == [[1, 0]]


def test_a_registered_function_is_an_operator_and_runs_once_per_distinct_call(own_operator):
    runs = []

    @operator("(x: int64) -> int64", name=own_operator, examples={"doubled(2)": 4})
    def doubled(x):
        """Twice `x`."""
        runs.append(len(x))
        return Column.ints(x.values * 2, x.valid)

    assert computed("doubled(x) + doubled(x)", x=column_of([[1, 2], [3]], list_of(INT64))) == [[4, 8], [12]]
    assert runs == [3]
    with pytest.raises(ValueError, match="already registered"):
        operator("(x: int64) -> int64", examples={"doubled(2)": 4})(doubled)


def test_an_operator_needs_a_docstring(own_operator):
    with pytest.raises(ValueError, match="docstring"):
        operator("(x: int64) -> int64", name=own_operator, examples={"doubled(2)": 4})(lambda x: x)


@pytest.mark.parametrize("name", ["request_rank", "request_share", "request_zscore"])
def test_the_order_of_candidates_does_not_show(name):
    rng = random.Random(1)
    xs = [rng.uniform(-1, 1) * 10 ** rng.randrange(17) for _ in range(200)]
    ordered = dict(zip(xs, computed(f"{name}(x)", x=column_of(xs, FLOAT64)), strict=True))
    rng.shuffle(xs)
    assert computed(f"{name}(x)", x=column_of(xs, FLOAT64)) == [ordered[x] for x in xs]


def test_rank_within_each_request():
    x, requests = column_of([0.0, 5.0, -0.0, 7.0, 1.0], FLOAT64), np.array([9, 9, 9, 2, -1])
    assert computed("request_rank(x, descending=True)", requests, x=x) == [2, 1, 2, 1, None]


def test_equal_candidates_have_no_zscore():
    assert computed("request_zscore(x)", x=column_of([0.1] * 3, FLOAT64)) == [None] * 3


@pytest.mark.parametrize(
    "text", ["m[k]", "m[[k, k]]", "k in keys(m)", "values(m)[k]", "overlap([k], keys(m))"]
)
def test_a_request_level_map_is_not_copied_for_each_candidate(text):
    m = column_of([dict.fromkeys(range(5_000), 1)], map_of(INT64, INT64))
    columns = {"m": m, "k": column_of(list(range(1_000)), INT64)}
    program = program_of({"result": text}, columns)
    program.run(columns, 1_000)
    tracemalloc.start()
    program.run(columns, 1_000)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 1_000_000


@pytest.mark.parametrize("count", [0, 1, 16, 17, 33, 100])
def test_bucketize_with_any_number_of_boundaries(count):
    boundaries, xs = sorted(random.Random(count).choices(range(50), k=count)), list(range(-1, 51))
    expected = [bisect.bisect_right(boundaries, x) for x in xs]
    assert computed(f"bucketize(x, {boundaries})", x=column_of(xs, INT64)) == expected


@pytest.mark.parametrize("form", ["NFC", "NFKC", "NFD", "NFKD"])
def test_normal_forms_never_combine_across_rows(form):
    texts = ["e", "\u0301", "", "e\u0301", "\u1112", "\u1161\u11ab", "한", "ｶﾞ", "ﬁ", "a\u0307\u0323"]
    expected = [unicodedata.normalize(form, text) for text in texts]
    assert computed(f"normalize(x, '{form}')", x=column_of([None, *texts], STRING)) == [None, *expected]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("bucketize(9007199254740995, [9007199254740996.0])", 0),
        ("bucketize(9007199254740992.0, [9007199254740993])", 0),
        ("bucketize(9223372036854775807, [-1e30, 1e30])", 1),
        ("9223372036854775807 < 9223372036854775808.0", True),
        ("-9223372036854775808 // -1", None),
        ("-9223372036854775808 % -1", 0),
        ("-4294967296 * 2147483648", -(2**63)),
        ("4294967296 * 2147483648", None),
        ("int(['-9223372036854775808', '9223372036854775808', '+1.9', '1\\n'])", [-(2**63), None, 1, None]),
        ("int('184467440737095516160')", None),
        ("float(['1e999', '+.5', '5.', 'nan', '0x1', '1e-999'])", [None, 0.5, 5.0, None, None, 0.0]),
        ("0.0 * -1 in [0.0]", True),
        ("hour([1615705199999, 1615705200000], 'America/New_York')", [1, 3]),
        ("week(1609459200000)", 53),
        (r"regex_extract('x\n12 34', r'\d+')", "12"),
        (r"regex_extract('ab', 'c|(?i)B')", "b"),
        ("regex_extract('ab', 'c')", None),
        ("regex_replace('aab', '^a', '')", "ab"),
        (f"regex_match('{'a' * 60}b', '^(a+)+$')", False),
        ("'aabaac' in 'aabaabaac'", True),
        ("split('a\\u3000b')", ["a", "b"]),
        (f"edit_distance('{'é' * 1000}', 'é')", 999),
        (f"edit_distance('{'é' * 1001}', 'é')", None),
        ("len(cross_all(pad([1], 1000, 1), pad([1], 101, 1)))", None),
        ("weighted_ids('a=2|b=x||a=3|c=1=2', '|', '=')", {"a": 2.0, "b": None, "c": None}),
    ],
    ids=lambda value: str(value)[:40],
)
def test_edge(text, value):
    assert computed(text) == [value]
