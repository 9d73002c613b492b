import subprocess
import sys

import pytest

from skewless.errors import SignatureError
from skewless.feature_defs.expressions.printing import to_text
from skewless.feature_defs.expressions.syntax import parse
from skewless.feature_defs.expressions.type_checking import chained_depth, check_types
from skewless.feature_defs.expressions.type_inference import guess_types
from skewless.pipelines.columns.datatypes import BOOL, FLOAT64, INT64, STRING, TIMESTAMP, list_of, map_of
from skewless.pipelines.operators.framework.id_counts import id_count

TYPES = {
    "n": INT64,
    "price": FLOAT64,
    "city": STRING,
    "seen": BOOL,
    "items": list_of(INT64),
    "clicks": map_of(STRING, INT64),
    "ctx.page": STRING,
    "count": INT64,
    "request_time": TIMESTAMP,
}


def compiled(text, expected=None):
    return check_types(parse(text), TYPES, expected=expected)


@pytest.mark.parametrize(
    ("text", "meaning", "type"),
    [
        ("n + price * 2", "float(n) + (price * 2.0)", "float64"),
        ("n / 2", "float(n) / 2.0", "float64"),
        ("-n ** 2", "-(float(n) ** 2.0)", "float64"),
        ("-9223372036854775808", "-9223372036854775808", "int64"),
        ("seen + 1", "int(seen) + 1", "int64"),
        ("request_time - n", "int(request_time) - n", "int64"),
        ("request_time >= '1970-01-02'", "int(request_time) >= 86400000", "bool"),
        ("'1970-01-01T01:00:00.5+01:00' != request_time", "500 != int(request_time)", "bool"),
        ("request_time in ('1970-01-01 00:01', None)", "contains([60000, None], int(request_time))", "bool"),
        ("city < '1970-01-02'", "city < '1970-01-02'", "bool"),
        ("age(n)", "age(n, int(request_time))", "int64"),
        ("0 < n <= 1.5", "(0 < n) and (n <= 1.5)", "bool"),
        ("city not in ('a', 'b')", "not contains(['a', 'b'], city)", "bool"),
        ("price in {1, 2}", "contains([1.0, 2.0], price)", "bool"),
        ("n is not null and true", "(not is_null(n)) and True", "bool"),
        ("None if seen else city", "None if seen else city", "string"),
        ("coalesce(items, [])", "coalesce(items, [])", "list<int64>"),
        ("items * 0.5", "float(items) * 0.5", "list<float64>"),
        ("items[:3][-1]", "items[0:3][-1]", "int64"),
        ("clicks[ctx.page]", "clicks[ctx.page]", "int64"),
        ("{'b': 1, 'a': 0.5}", "{'a': 0.5, 'b': 1.0}", "map<string, float64>"),
        ("count(items, count)", "count(items, count)", "int64"),
        ("hour(request_time)", "hour(int(request_time), 'UTC')", "int64"),
        ("hash(buckets=8, x=city)", "hash(city, 8)", "int64"),
        ("max(n, 1, 2)", "max(max(n, 1), 2)", "int64"),
        ("  n  # a note\n + 1\n", "n + 1", "int64"),
        (r"regex_match(city, '\d')", r"regex_match(city, '\\d')", "bool"),
    ],
)
def test_meaning_and_type(text, meaning, type):
    expr = compiled(text)
    assert (to_text(expr), str(expr.type)) == (meaning, type)
    assert compiled(meaning) == expr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("n +", "cannot read"),
        ("n) + (n", "not one expression"),
        ("n, n", "not one expression"),
        ("class", "'class' is a reserved word.*`from`"),
        ("n > 1 and from == 2", "'from' is a reserved word"),
        ("in", "'in' is a reserved word"),
        ("city == 'class' and", "invalid syntax"),
        ("n\0", "cannot read"),
        ("prise", "did you mean 'price'"),
        ("log1pp(n)", "did you mean 'log1p'"),
        ("__import__('os')", "unknown function"),
        ("city.lower()", r"write lower\(x"),
        ("(n + 1).real", "not allowed"),
        ("[x for x in items]", "not allowed"),
        ("lambda: 1", "not allowed"),
        ("f'{n}'", "not allowed"),
        ("max(*items)", "not allowed"),
        ("items[::2]", "not allowed"),
        ("seen & seen", "write 'and'"),
        ("n == None", "is None"),
        ("n is 1", "only with None"),
        ("b'x'", "not a number"),
        (r"'\ud800'", "not a number, Unicode text"),
        ("9223372036854775808", "too large for int64"),
        ("1e999", "too large for float64"),
        ("None", "no type"),
        ("[1, 'a']", "one type"),
        ("{'a': 1, 'a': 2}", "must differ"),
        ("{'a': n}", "must be literal"),
        ("city + 1", r"add cannot take \(string, int64\)"),
        ("n and seen", "and cannot take"),
        ("city if seen else 1", "if cannot take"),
        ("contains(items, price)", "contains cannot take"),
        ("log1p()", "cannot take"),
        ("log1p(n, base=2)", "base=int64"),
        ("hash(price, 10)", "a float is no key"),
        ("hash(city, n)", "buckets must be a literal"),
        ("hash(city, 0)", "buckets must be at least 1"),
        ("bucketize(price, [5, 1])", "ascending"),
        ("bucketize(price, [1, None])", "ascending"),
        ("vocabulary(city, ['a', 'a'])", "must not repeat"),
        ("hour(n, 'Mars/Olympus')", "IANA"),
        ("hour(n, '')", "IANA"),
        ("regex_match(city, '(?<=a)b')", "RE2"),
        (r"regex_replace(city, r'\C', '')", "cut characters"),
        (r"regex_replace(city, 'a', r'\1')", "does not fit"),
        ("normalize(city, 'nfc')", "one of 'NFC'"),
        ("split(city, '')", "must not be empty"),
        ("pad(items, 1000000)", "from 0 to"),
        ("lookup(clicks, [city], 'median')", "one of 'sum'"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(SignatureError, match=message):
        compiled(text)


def doubling(levels):
    return "n" if not levels else f"(0 < {doubling(levels - 1)} < 2)"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("'" + "a" * 100_000 + "'", "longer than"),
        ("n" + " + n" * 101, "deep"),
        ("n" + "+n" * 40_000, "deep"),
        ("-" * 90_000 + "n", "deep"),
        ("n" + ".n" * 5_000, "deep"),
        ("seen" + " or seen" * 5_000, "deep"),
        ("(" * 5_000 + "n" + ")" * 5_000, "nested"),
        (doubling(30), "terms"),
    ],
    ids=lambda value: value[:12],
)
def test_limits(text, message):
    with pytest.raises(SignatureError, match=message):
        parse(text)


@pytest.mark.parametrize("text", ["'soon'", "''", "'2024'", "'01/02/2024'", "'2024-02-30'"])
def test_text_compared_with_a_timestamp_must_be_a_time(text):
    with pytest.raises(SignatureError, match=f"{text} is compared with a timestamp, but is not a time"):
        compiled(f"request_time < {text}")


def test_the_deepest_allowed_expression_compiles():
    assert compiled("n" + " + n" * 100).type == INT64


def test_conversions_count_towards_depth():
    with pytest.raises(SignatureError, match="deep"):
        compiled("sign(" * 100 + "n" + ")" * 100)


def test_depth_is_limited_through_chains_of_features():
    assert chained_depth(compiled("n + 1"), {"n": 998}) == 1000
    with pytest.raises(SignatureError, match="1,000 deep"):
        chained_depth(compiled("n + 1"), {"n": 999})


def test_names_are_listed_once_and_leave_out_functions():
    assert parse("count(a.b, c) + age(c) if true else None").names == ["a.b", "c", "request_time"]


def test_expected_type():
    assert to_text(compiled("n", FLOAT64)) == "float(n)"
    assert compiled("n * 1000", TIMESTAMP).type == TIMESTAMP
    assert compiled("[]", list_of(STRING)).type == list_of(STRING)
    with pytest.raises(SignatureError, match="use round"):
        compiled("price", INT64)
    with pytest.raises(SignatureError, match="gives int64, where bool is needed"):
        compiled("n", BOOL)


@pytest.mark.parametrize(
    ("text", "expected", "guess"),
    [
        ("x == 'tap'", BOOL, STRING),
        ("x in ['tap', 'swipe']", BOOL, STRING),
        ("x in [1, 2]", BOOL, INT64),
        ("'tap' in x", BOOL, STRING),
        ("7 in x", BOOL, list_of(INT64)),
        ("x > 0", BOOL, FLOAT64),
        ("x == 9007199254740993", BOOL, INT64),
        ("x == n", BOOL, INT64),
        ("x > price", BOOL, FLOAT64),
        ("x is not None and x > 3", BOOL, FLOAT64),
        ("x is None", BOOL, STRING),
        ("not x", BOOL, BOOL),
        ("round(x * 100)", INT64, FLOAT64),
        ("round(x * n)", INT64, FLOAT64),
        ("x * 1000", TIMESTAMP, INT64),
        ("x + 1", INT64, INT64),
        ("coalesce(x, 0)", INT64, INT64),
        ("1 if x else 0", INT64, BOOL),
        ("hash(x, 100)", INT64, STRING),
        ("lower(x)", STRING, STRING),
        ("x[0]", INT64, list_of(INT64)),
        ("x[:2]", STRING, STRING),
        ("x", list_of(INT64), list_of(INT64)),
    ],
)
def test_undeclared_fields_take_their_type_from_context(text, expected, guess):
    syntax = parse(text)
    assert guess_types(syntax, TYPES, expected) == {"x": guess}
    assert check_types(syntax, TYPES | {"x": guess}, expected=expected).type == expected


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("hash(items, 64)", 64),
        ("bucketize(n, [1, 2])", 3),
        ("vocabulary(city, ['a'])", 3),
        ("count", 7),
        ("n", None),
        ("hash(n, 5) + 1", None),
        ("pad(hash(items, 64), 5, -1)", 64),
        ("pad(hash(items, 64), 5, 64)", 65),
        ("reverse(unique(hash(items, 64)))[:n]", 64),
        ("hash(items, 64)[0]", 64),
        ("coalesce(count, 0)", 7),
        ("count if n > 0 else hash(n, 9)", 9),
        ("[count, count]", 7),
        ("coalesce(count, n)", None),
        ("coalesce(count, -2)", None),
        ("coalesce(count, 0.5)", None),
        ("items[count]", None),
        ("sum(hash(items, 64))", None),
        ("len(hash(items, 64))", None),
        ("1 if count > 0 else 2", None),
    ],
)
def test_id_count(text, ids):
    assert id_count(compiled(text), {"count": compiled("hash(city, 7)"), "n": compiled("n")}) == ids


def test_checking_every_example_imports_neither_numba_nor_pandas():
    script = """
import sys
from skewless.feature_defs.expressions import check_types, parse
from skewless.pipelines.columns.datatypes import INT64
from skewless.pipelines.operators.framework.registry import OPERATORS
from skewless.pipelines.execution.program import Program
for text in (text for overloads in OPERATORS.values() for each in overloads for text in each.examples):
    Program({"result": check_types(parse(text), {"x": INT64})})
print(sorted({"numba", "pandas"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
