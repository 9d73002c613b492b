"""Programs, and what the tests generated for every operator do not reach."""

import bisect
import random
import tracemalloc
import unicodedata

import numpy as np
import pytest
import xxhash

from skewless.feature_defs.expressions.syntax import parse
from skewless.feature_defs.expressions.type_checking import check_types
from skewless.pipelines.columns.column import Column
from skewless.pipelines.columns.datatypes import FLOAT64, INT64, STRING, list_of, map_of
from skewless.pipelines.execution.program import Program
from skewless.pipelines.operators.framework.registry import OPERATORS, operator
from skewless.pipelines.resources.threads import PIECE_ROWS
from tests.support.columns import column_of, values_of


def program_of(texts, columns):
    types, exprs = {name: column.type for name, column in columns.items()}, {}
    for name, text in texts.items():
        exprs[name] = check_types(parse(text), types)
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


@pytest.mark.parametrize("length", [0, 1, 2, 256, 257, 700])
def test_formulas_mix_one_row_and_many_around_other_operators(length):
    xs = [None if row % 7 == 3 else row for row in range(length)]
    columns = {"x": column_of(xs, INT64), "u": column_of([3], INT64), "gone": column_of([None], INT64)}
    texts = {
        "single": "(u + 1) / 8",
        "ratio": "single * x / (x - 5)",
        "digits": "len(str(x * u)) * 2 + single",
        "nothing": "x + gone * 2",
        "clipped": "clip(x, u, u * 100)",
    }

    results = program_of(texts, columns).run(columns, length)

    assert {name: values_of(column) for name, column in results.items()} == {
        "single": [0.5],
        "ratio": [None if x in (None, 5) else 0.5 * x / (x - 5) for x in xs],
        "digits": [None if x is None else len(str(x * 3)) * 2 + 0.5 for x in xs],
        "nothing": [None] * length,
        "clipped": [None if x is None else min(max(x, 3), 300) for x in xs],
    }


@pytest.mark.parametrize("buckets", [1, 2, 3, 1_000_003, 2**32, 2**62 + 1, 2**63 - 1])
def test_the_hash_of_a_cross_of_any_parts_and_lengths(buckets):
    texts, ints = ["é" * (size // 2) + "x" * (size % 2) for size in (*range(130), 999, 1000)], range(-9, 123)
    columns = {"a": column_of([*texts, None], STRING), "b": column_of([*ints, 1], INT64)}
    columns["u"] = column_of(["u" * 100], STRING)
    crosses = ["a", "ab", "ua", "au", "bua"]
    exprs = {f"x_{parts}": f"hash(cross({', '.join(parts)}), {buckets})" for parts in crosses}

    results = program_of(exprs | {"plain": f"hash(a, {buckets})"}, columns).run(columns, len(texts) + 1)

    rows = [{"a": a.encode(), "b": b"%d" % b, "u": b"u" * 100} for a, b in zip(texts, ints, strict=True)]
    assert values_of(results["plain"]) == [*(xxhash.xxh64_intdigest(r["a"]) % buckets for r in rows), None]
    for parts in crosses:
        crossed = [b"".join(b"%d:%s" % (len(row[part]), row[part]) for part in parts) for row in rows]
        expected = [xxhash.xxh64_intdigest(text) % buckets for text in crossed]
        assert values_of(results[f"x_{parts}"]) == [*expected, None]


def test_a_long_batch_gives_what_short_ones_do():
    length, period = 2 * PIECE_ROWS + 1, 11
    short = {
        "x": column_of([None, *range(period - 1)], INT64),
        "tags": column_of([["a", "bc"][: row % 3] for row in range(period)], list_of(STRING)),
    }
    user, rows = {"u": column_of([5], INT64)}, np.arange(length) % period
    texts = {"half": "x / 2", "text": "cross(u, x)", "ids": "hash(tags, 9)", "same": "x", "one": "str(u + 1)"}
    program = program_of(texts, short | user)

    results = program.run({name: column.take(rows) for name, column in short.items()} | user, length)

    for name, column in program.run(short | user, period).items():
        assert values_of(results[name]) == values_of(column if name == "one" else column.take(rows))


def test_a_long_batch_is_ranked_whole():
    length = 2 * PIECE_ROWS
    assert computed("request_rank(x) - 1", x=Column.ints(np.arange(length))) == list(range(length))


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
