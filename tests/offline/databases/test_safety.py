"""Secrets stay out of messages, names stay names, nothing is written, and a job sees one state."""

import subprocess
import sys
import traceback
from urllib.parse import urlsplit

import pytest

from skewless.errors import DefinitionError, InputError
from skewless.offline.engines.time_ranges import Span
from skewless.offline.lookup.history import History
from tests.support.postgres_server import PASSWORD
from tests.support.projects import write_project
from tests.support.sources import columns_of, read_source, source_plan

DAY_MS = 86_400_000
START_MS = 1_709_251_200_000
EVENTS = {"kind": "events", "time": {"column": "ts", "unit": "ms"}, "columns": {"x": "int64"}}


@pytest.mark.parametrize(
    "keys",
    [
        {"database": "postgresql://me:s3cr3t@127.0.0.1/shop"},
        {"database": "postgresql://me:s3/cr3t@127.0.0.1/shop"},
        {"database": "postgresql://127.0.0.1/shop?password=s3cr3t"},
        {"database": "postgresql://127.0.0.1/shop?pass%77ord=s3cr3t"},
        {"database": "host=127.0.0.1 password = s3cr3t", "driver": "postgresql"},
        {"database": "me:s3cr3t@account/shop", "driver": "snowflake"},
        {"database": "env:postgresql://me:s3cr3t@127.0.0.1"},
        {
            "driver": {
                "name": "snowflake",
                "options": {"adbc.snowflake.sql.client_option.auth_token": "s3cr3t"},
            }
        },
    ],
)
def test_a_secret_in_the_definitions_is_refused_without_being_repeated(tmp_path, keys):
    with pytest.raises(DefinitionError, match="env:") as refusal:
        source_plan(tmp_path, **keys, table="t")

    assert "cr3t" not in str(refusal.value)


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://postgres:wrongs3cr3t@127.0.0.1:{port}/postgres",
        "postgresql://postgres:s3%zzcr3t@127.0.0.1:{port}/postgres",
        "postgresql://127.0.0.1:{port}/postgres?password=s3&cr3t",
        "host=127.0.0.1 port={port} password=s3 cr3t",
    ],
)
@pytest.mark.parametrize("driver", [{}, {"driver": "postgresql"}])
def test_no_piece_of_a_password_is_in_an_error(postgresql, server, tmp_path, monkeypatch, address, driver):
    monkeypatch.setenv("SHOP_DB", address.format(port=urlsplit(server).port))

    with pytest.raises(InputError, match="cannot read table t in env:SHOP_DB") as failure:
        read_source(tmp_path, **postgresql.keys, **driver, table="t")

    assert "cr3t" not in "".join(traceback.format_exception(failure.value))


def test_the_password_may_be_in_the_variable_of_libpq(server, tmp_path, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    address = server.replace(f":{PASSWORD}", "")

    rows = read_source(tmp_path, database=address, query="SELECT 1 AS x; -- one", columns={"x": "int64"})

    assert columns_of(rows) == {"x": [1]}


def test_names_are_only_names(store, tmp_path):
    table, column = 'a.b"; DROP TABLE "user"; --', "x\" FROM 'y' {0} ? $1 %s"
    in_sql = ['"' + name.replace('"', '""') + '"' for name in (table, column)]
    store.run(
        f"CREATE TABLE {in_sql[0]} AS SELECT 1 AS {in_sql[1]}", 'CREATE TABLE "user" AS SELECT 2 AS "Order"'
    )

    odd = read_source(
        tmp_path, **store.keys, table=in_sql[0], columns={"x": {"type": "int64", "from": column}}
    )
    reserved = read_source(tmp_path, **store.keys, table="user", columns={"order": "int64"})

    assert (columns_of(odd), columns_of(reserved)) == ({"x": [1]}, {"order": [2]})


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM t RETURNING x",
        "SELECT x FROM t) q; COMMIT; DELETE FROM t; SELECT x FROM (SELECT x FROM t",
    ],
)
def test_a_query_cannot_write(store, tmp_path, query):
    store.run("CREATE TABLE t AS SELECT 1 AS x")

    with pytest.raises(InputError, match="cannot read the query"):
        read_source(tmp_path, **store.keys, query=query, columns={"x": "int64"})

    assert len(read_source(tmp_path, **store.keys, table="t", columns={"x": "int64"})) == 1


def test_a_function_cannot_write(postgresql, tmp_path):
    postgresql.run("CREATE SEQUENCE s")

    with pytest.raises(InputError, match="read-only transaction"):
        read_source(tmp_path, **postgresql.keys, query="SELECT nextval('s') AS x", columns={"x": "int64"})


@pytest.mark.parametrize("kind", ["postgresql", "sqlite"])
def test_a_job_sees_all_tables_as_they_were_at_its_first_read(request, kind, tmp_path):
    store = request.getfixturevalue(kind)
    store.run(*(f"CREATE TABLE {name} AS SELECT {START_MS} AS ts, 1 AS x" for name in "ab"))
    plan = write_project(
        tmp_path, {"sources": {name: {**EVENTS, **store.keys, "table": name} for name in "ab"}}
    )
    job = History(plan)
    job.rows(plan.source("a"), Span(START_MS, START_MS))

    store.run("UPDATE a SET x = 2", "UPDATE b SET x = 2")

    assert [columns_of(job.rows(plan.source(name)))["x"] for name in "ab"] == [[1], [1]]
    assert columns_of(History(plan).rows(plan.source("b"))) == {"x": [2]}


def test_with_no_snapshot_a_row_is_fetched_only_once(other, tmp_path):
    other.run(f"CREATE TABLE t AS SELECT {START_MS} + x * {DAY_MS} AS ts, x FROM generate_series(0, 3) x")
    plan = source_plan(tmp_path, **other.keys, table="t", **EVENTS)
    job = History(plan)
    assert len(job.rows(plan.source("src"), Span(START_MS, START_MS + DAY_MS))) == 2

    other.run("UPDATE t SET x = -1 WHERE x < 2")

    assert sorted(columns_of(job.rows(plan.source("src")))["x"]) == [0, 1, 2, 3]
    job.release()
    assert sorted(columns_of(job.rows(plan.source("src")))["x"]) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"database": "a.db"}, "needs either `table` or `query`"),
        ({"database": "a.db", "table": "t", "query": "SELECT 1"}, "needs either `table` or `query`"),
        ({"query": "SELECT 1"}, "`query` needs `database`"),
        ({"database": "a.db", "table": "t", "path": "a.csv"}, "`path` does not apply"),
        ({"database": "${SHOP_DB}", "table": "t"}, "write `env:NAME`"),
        ({"database": "a.db", "table": "t"}, "a.db: there is no such file"),
        ({"database": "skewless.yaml", "table": "t"}, "not an SQLite or DuckDB database"),
        ({"database": "env:NOT_SET", "table": "t"}, "the variable NOT_SET, which is not set"),
        ({"driver": "nonesuch", "table": "t"}, "pip install adbc-driver-nonesuch"),
    ],
)
def test_mistakes(tmp_path, keys, message):
    with pytest.raises((DefinitionError, InputError), match=message):
        read_source(tmp_path, **keys)

    assert not (tmp_path / "a.db").exists()


def test_an_empty_table_still_has_its_columns_checked(store, tmp_path):
    store.run("CREATE TABLE t (price int)")
    assert len(read_source(tmp_path, **store.keys, table="t", columns={"price": "int64"})) == 0

    with pytest.raises(InputError, match="did you mean 'price'"):
        read_source(tmp_path, **store.keys, table="t", columns={"prise": "int64"})


def test_a_failure_in_the_middle_of_a_result_is_not_taken_for_its_end(postgresql, tmp_path):
    query = "SELECT 1 / (5000 - n) AS x FROM generate_series(1, 9000) n"

    with pytest.raises(InputError, match="division by zero"):
        read_source(tmp_path, **postgresql.keys, query=query, columns={"x": "int64"})


def test_a_duckdb_file_that_this_process_is_writing_is_refused_and_stays_locked(duckdb, tmp_path):
    duckdb.run("CREATE TABLE t AS SELECT 1 AS x")
    from_elsewhere = [
        sys.executable,
        "-c",
        "import fcntl; fcntl.lockf(open('shop.db', 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)",
    ]

    with pytest.importorskip("duckdb").connect(tmp_path / "shop.db"):
        with pytest.raises(InputError, match="existing connections"):
            read_source(tmp_path, **duckdb.keys, table="t")

        assert b"BlockingIOError" in subprocess.run(from_elsewhere, cwd=tmp_path, capture_output=True).stderr
