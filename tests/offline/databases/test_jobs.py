"""Every job gives from a database what it gives from the same rows in a file."""

import gc
import random
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import skewless
from skewless.errors import DefinitionError
from tests.support.cli import refusal_of, run, summary_of
from tests.support.engines import backfill_on
from tests.support.postgres_server import PASSWORD
from tests.support.projects import write_project

_CHANCE = random.Random(0)
ROWS = [
    (
        1_709_251_200 + 3_000 * n,
        f"r{n}",
        f"u{_CHANCE.randrange(5)}",
        _CHANCE.randrange(9),
        _CHANCE.randrange(2),
    )
    for n in range(400)
]
COLUMNS = "ts bigint, request_id text, user_id text, item_id int, click int"


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fill(store):
    store.run(f"CREATE TABLE shows ({COLUMNS})", f"INSERT INTO shows VALUES {', '.join(map(str, ROWS))}")


def project(folder, **location):
    source = {"kind": "events", "time": {"column": "ts", "unit": "s"}, "columns": {"user_id": "string"}}
    feature = {"agg": "count", "windows": ["1d"], "step": "exact"}
    definitions = {
        "sources": {"shows": {**source, **location}},
        "groups": {"user": {"source": "shows", "key": ["user_id"], "features": {"shows": feature}}},
        "scenes": {"main": {"request": {"user_id": "string"}, "features": ["shows_1d"]}},
    }
    return write_project(folder, definitions)


ASKED = [{"user_id": user, "request_time": (at + 1) * 1000} for at, _, user, *_ in ROWS[100:300]]
COUNTS = [
    sum(row[2] == user and at - 86_400 < row[0] <= at for row in ROWS) for at, _, user, *_ in ROWS[100:300]
]


def test_a_backfill_in_memory_and_in_small_tasks(store, tmp_path):
    fill(store)
    plan = project(tmp_path, **store.keys, query="SELECT * FROM shows")

    assert skewless.backfill(plan, "main", ASKED)["shows_1d"].to_pylist() == COUNTS
    spilled = backfill_on("spill", tmp_path, plan, "main", ASKED, task_bytes=10_000, limit_bytes=1 << 30)
    assert spilled.table["shows_1d"].to_pylist() == COUNTS


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["postgresql", "sqlite"])
def test_a_backfill_on_spark(request, kind, tmp_path):
    fill(store := request.getfixturevalue(kind))
    plan = project(tmp_path, **store.keys, table="shows")

    found = backfill_on("spark", tmp_path, plan, "main", ASKED, task_bytes=20_000, limit_bytes=1 << 30)

    assert found.table["shows_1d"].to_pylist() == COUNTS


def test_a_job_lets_go_of_the_database_when_it_returns(sqlite, tmp_path):
    sqlite.run("PRAGMA journal_mode = DELETE")  # In this mode a reader keeps writers out.
    fill(sqlite)
    gc.disable()
    try:
        skewless.backfill(project(tmp_path, **sqlite.keys, table="shows"), "main", ASKED)
        sqlite.run("DELETE FROM shows")
    finally:
        gc.enable()


@pytest.mark.parametrize("kind", ["postgresql", "sqlite", "duckdb"])
def test_a_drafted_project_runs_every_job_and_stores_no_secret(request, kind, tmp_path):
    fill(store := request.getfixturevalue(kind))
    Path("shows.csv").write_text(
        "ts,request_id,user_id,item_id,click\n" + "\n".join(",".join(map(str, row)) for row in ROWS)
    )
    run("init", "from_file", "--from", "shows.csv")
    assert summary_of("init", "p", "--from", store.keys["database"], "--table", "shows")["warnings"] == []
    scene, days = ["--scene", "main"], ["--from", "2024-03-04", "--to", "2024-03-05"]

    for folder in ("p", "from_file"):
        run("samples", folder, *scene, "--out", f"{folder}.parquet")
        run("samples", folder, *scene, *days, "--out", f"{folder}_days", "--engine", "spill")
    said = [
        run("plan", "p"),
        run("materialize", "p", "--state", "loaded"),
        run("replay", "p", *scene, "--state", "state"),
        run("check", "p", *scene, "--state", "state", "--out", "report"),
    ]

    for ours, theirs in (("p.parquet", "from_file.parquet"), ("p_days", "from_file_days")):
        assert len(table := pq.read_table(ours)) > 50 and table.equals(pq.read_table(theirs))
    assert not any(PASSWORD in result.output for result in said)
    assert not any(PASSWORD.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_a_file_may_stand_in_for_the_database_and_no_output_replaces_it(sqlite, tmp_path):
    fill(sqlite)
    project(tmp_path, **sqlite.keys, table="shows")
    Path("rows.csv").write_text("user_id,request_time\nu1,2024-03-05\n")
    Path("other.csv").write_text("user_id,ts\nu1,1709596799\n")
    command = ["backfill", ".", "--scene", "main", "--rows", "rows.csv"]

    run(*command, "--out", "out.parquet", "--source", "shows=other.csv")

    assert pq.read_table("out.parquet")["shows_1d"].to_pylist() == [1]
    assert "would overwrite" in refusal_of(*command, "--out", "shop.db")


@pytest.mark.parametrize("rows", [{"table": "public.shows"}, {"query": "SELECT * FROM shows"}])
def test_a_label_cannot_leak_through_a_second_source_on_the_same_table(tmp_path, rows):
    source = {"kind": "events", "time": "ts", "columns": {"u": "string", "click": "int64"}}
    feature = {"agg": "sum", "of": "click", "windows": ["1d"]}
    scene = {"impressions": {"source": "shows", "within": "1h"}, "labels": {"click": {"of": "click"}}}
    definitions = {
        "sources": {
            "shows": {**source, "database": "env:A", "table": "shows"},
            "again": {**source, "database": "env:B", **rows},
        },
        "groups": {"user": {"source": "again", "key": ["u"], "features": {"clicks": feature}}},
        "scenes": {"main": {"request": {"u": "string"}, "features": ["clicks_1d"], **scene}},
    }

    with pytest.raises(DefinitionError, match="leakage"):
        write_project(tmp_path, definitions)
