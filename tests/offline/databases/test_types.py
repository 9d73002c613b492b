import pytest

from skewless.errors import InputError
from tests.support.sources import columns_of, read_source

UUID = "567c02c4-18be-48ac-ae0c-a6203c6f2a15"
NOON_MS = 1_709_294_400_000
IN_BOTH = [
    ("12.50::numeric(10, 2)", "float64", 12.5),
    ("7.000::numeric(10, 3)", "int64", 7),
    ("9007199254740993::numeric(20, 0)", "int64", 9007199254740993),
    ("123456789012345678901234567890::numeric(38, 0)", "string", "123456789012345678901234567890"),
    (f"'{UUID}'::uuid", "string", UUID),
    (f"ARRAY['{UUID}'::uuid]", "list<string>", [UUID]),
    ("ARRAY[1, NULL, 3]", "list<int64>", [1, None, 3]),
    ("ARRAY[1.500, 2]::numeric(9, 3)[]", "list<float64>", [1.5, 2]),
    ("NULL::numeric[]", "list<float64>", None),
    ("ARRAY[]::numeric[]", "list<float64>", []),
    ("'2024-03-01 20:00+08'::timestamptz", "timestamp", NOON_MS),
    ("'2024-03-01 12:00'::timestamp", "timestamp", NOON_MS),
    ("ARRAY['2024-03-01 20:00+08'::timestamptz]", "list<timestamp>", [NOON_MS]),
    ("'2024-03-01'::date", "timestamp", NOON_MS - 12 * 3_600_000),
    ("'infinity'::timestamptz", "timestamp", None),
    ("'-infinity'::date", "timestamp", None),
    ("'1 day 2 seconds'::interval", "int64", 86_402_000),
    ("'1.001 seconds'::interval", "int64", 1001),
    ("'0.0015 seconds'::interval", "int64", 1),
    ("'1 month 0.0015 seconds'::interval", "float64", 2_592_000_001.5),
    ("ARRAY['-1 month'::interval, NULL]", "list<int64>", [-2_592_000_000, None]),
    ("ARRAY['infinity'::timestamp, '2024-03-01 12:00']", "list<timestamp>", [None, NOON_MS]),
    ("""'{"sku": "a1"}'::json -> 'sku'""", "string", "a1"),
    ("'null'::json", "string", None),
    ("'sad'::mood", "string", "sad"),
    ("ARRAY['sad'::mood]", "list<string>", ["sad"]),
    ("""'{"a": 1}'::json""", "map<string, int64>", {"a": 1}),
    ("true", "bool", True),
    ("'北京'", "string", "北京"),
]
IN_POSTGRESQL = [
    ("'08:30'::time", "string", "08:30:00"),
    ("'NaN'::numeric", "float64", None),
    ("12.5::money", "float64", 12.5),
    ("'ab'::char(5)", "string", "ab"),
    ("'10.0.0.1'::inet", "string", "10.0.0.1"),
    ("1.50::price", "float64", 1.5),
    ("ROW(1, 2)::pair", "map<string, int64>", {"a": 1, "b": 2}),
    ("""'[1, 2]'::jsonb""", "list<int64>", [1, 2]),
    ("int4range(1, 3)", "string", "[1,3)"),
]


def assert_values(folder, store, cases):
    store.run("CREATE TABLE t AS SELECT " + ", ".join(f"{case[0]} AS c{n}" for n, case in enumerate(cases)))
    columns = {f"c{n}": case[1] for n, case in enumerate(cases)}

    found = columns_of(read_source(folder, **store.keys, table="t", columns=columns))

    assert {case[0]: found[f"c{n}"][0] for n, case in enumerate(cases)} == {sql: to for sql, _, to in cases}


def test_postgresql(postgresql, tmp_path):
    postgresql.run(
        "CREATE TYPE mood AS ENUM ('sad')",
        "CREATE DOMAIN price AS numeric",
        "CREATE TYPE pair AS (a int, b int)",
    )
    assert_values(tmp_path, postgresql, IN_BOTH + IN_POSTGRESQL)


def test_duckdb(duckdb, tmp_path):
    duckdb.run("CREATE TYPE mood AS ENUM ('sad')")
    more = [(f"{2**100}::hugeint", "string", str(2**100)), ("MAP {'a': 1}", "map<string, int64>", {"a": 1})]
    more += [
        (f"{2**128 - 1}::uhugeint", "string", str(2**128 - 1)),
        (f"['{10**40}'::bignum]", "list<string>", [str(10**40)]),
        ("'101'::bit", "string", "101"),
        ("'12:00:00+02'::timetz", "string", "12:00:00+02"),
        ("5::variant", "int64", 5),
    ]
    assert_values(tmp_path, duckdb, IN_BOTH + more)


def test_the_decimal_mark_holds_for_text_and_not_for_numbers(postgresql, tmp_path):
    query = "SELECT '1.500' AS a, 1.234 AS b, ARRAY[1.234, 2.5] AS c, 2.5::money AS d"
    columns = {"a": "float64", "b": "float64", "c": "list<float64>", "d": "float64"}

    rows = read_source(tmp_path, **postgresql.keys, query=query, decimal=",", columns=columns)

    assert columns_of(rows) == {"a": [1500], "b": [1.234], "c": [[1.234, 2.5]], "d": [2.5]}


def test_two_columns_of_one_name_matter_only_if_they_are_used(postgresql, tmp_path):
    keys = {**postgresql.keys, "query": "SELECT 1 AS id, 2 AS id, 1.50 AS price, ROW(3) AS r"}

    rows = read_source(tmp_path, **keys, columns={"price": "float64", "r": "map<string, int64>"})

    assert columns_of(rows) == {"price": [1.5], "r": [{"f1": 3}]}
    with pytest.raises(InputError, match="id"):
        read_source(tmp_path, **keys, columns={"id": "int64"})


def test_a_postgresql_database_in_another_encoding(postgresql, server, tmp_path, monkeypatch):
    postgresql.run("CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    monkeypatch.setenv("SHOP_DB", f"{server}/latin")

    rows = read_source(tmp_path, **postgresql.keys, query="SELECT chr(233) AS a", columns={"a": "string"})

    assert columns_of(rows) == {"a": ["é"]}


def test_each_value_in_sqlite_keeps_its_own_type(sqlite, tmp_path):
    nulls = (
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 2000) SELECT NULL, NULL FROM n"
    )
    mixed = "(9007199254740993, '2'), (7.0, 0.30000000000000004), ('007', 3), (x'6162', '')"
    sqlite.run("CREATE TABLE t (id, x)", f"INSERT INTO t {nulls}", f"INSERT INTO t VALUES {mixed}")

    found = columns_of(
        read_source(tmp_path, **sqlite.keys, table="t", columns={"id": "string", "x": "float64"})
    )

    assert found["id"] == [None] * 2000 + ["9007199254740993", "7", "007", "ab"]
    assert found["x"] == [None] * 2000 + [2, 0.30000000000000004, 3, None]
    with pytest.raises(InputError, match=r"table t in .*shop.db, row 2004 of those read.*'id'"):
        read_source(tmp_path, **sqlite.keys, table="t", columns={"id": "int64"})
