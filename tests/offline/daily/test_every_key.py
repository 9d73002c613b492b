import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import skewless
from tests.support.cli import refusal_of, run
from tests.support.engines import shared_spark
from tests.support.shop import DAYS, DEFINITIONS, HOUR_MS, START_MS, rows_in, write_shop

AT_MS = START_MS + 40 * HOUR_MS
USERS = {"request": {"user": "string"}, "features": ["dwell_6h", "dwell_all", "recent_prices"]}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return write_shop(tmp_path_factory.mktemp("shop"), scenes=DEFINITIONS["scenes"] | {"users": USERS})


def test_every_key_gets_what_a_backfill_of_that_key_gives(project):
    plan, clicks = skewless.load(project), pq.read_table(project / "data/clicks").to_pylist()
    counted_ms, users = {}, set()
    for row in sorted(clicks, key=lambda row: row["got"]):
        if row["got"] - counted_ms.get(row["id"], 0) >= 24 * HOUR_MS and row["got"] <= AT_MS:
            counted_ms[row["id"]] = row["got"]
            users.add(row["user"])

    found = skewless.backfill_group(plan, "user", AT_MS, scene="users")
    own = skewless.backfill_group(plan, "user", AT_MS)

    assert 1 < len(users) < len({row["user"] for row in clicks})
    expected = skewless.backfill(plan, "users", {"user": list(users), "request_time": [AT_MS] * len(users)})
    assert rows_in(found) == rows_in(expected)
    assert own.column_names == ["user", "request_time", "dwell_6h", "dwell_all", "recent_1d"]
    assert own.drop_columns("recent_1d") == found.drop_columns("recent_prices")


@pytest.mark.parametrize("group", ["user", "site", "item"])
def test_every_engine_gives_the_same_rows(project, tmp_path, in_parts, group):
    expected = skewless.backfill_group(skewless.load(project), group, AT_MS)

    run("backfill", project, "--group", group, "--at", AT_MS, "--out", tmp_path / "out", *in_parts)

    found = pq.read_table(tmp_path / "out")
    assert len(expected) and rows_in(found) == rows_in(expected)
    assert "spark" in in_parts or found.to_pylist() == expected.to_pylist()


@pytest.mark.slow
def test_a_spark_program_gets_a_data_frame(project):
    plan = skewless.load(project)

    found = skewless.Spark(shared_spark()).backfill_group(plan, "item", AT_MS).select("item", "price")

    expected = skewless.backfill_group(plan, "item", AT_MS).select(["item", "price"])
    assert rows_in(found.toArrow()) == rows_in(expected)


def test_each_day_has_the_keys_at_its_start(project, tmp_path):
    plan = skewless.load(project)

    run("backfill", project, "--group", "user", "--from", DAYS[0], "--to", DAYS[2], "--out", tmp_path / "out")

    for day in DAYS[:3]:
        assert rows_in(tmp_path / f"out/date={day}") == rows_in(skewless.backfill_group(plan, "user", day))


def test_a_table_has_only_the_keys_that_have_a_row_then(tmp_path):
    source = {"kind": "table", "time": {"column": "t", "unit": "ms"}, "deleted": "gone"}
    definitions = {
        "sources": {"items": source | {"columns": {"item": "string", "price": "int64", "gone": "bool"}}},
        "groups": {
            "g": {"source": "items", "key": ["item"], "ttl": "1d", "features": {"p": {"column": "price"}}}
        },
    }
    (tmp_path / "skewless.yaml").write_text(yaml.safe_dump(definitions))
    rows = [
        ("expired", 1, -30, False),
        ("deleted", 2, -3, False),
        ("deleted", 2, -2, True),
        ("changed", 3, -2, False),
        ("changed", 4, 0, False),
        ("unpriced", None, -1, False),
        ("later", 5, 1, False),
        (None, 6, -1, False),
    ]
    items = [{"item": i, "price": p, "t": AT_MS + h * HOUR_MS, "gone": g} for i, p, h, g in rows]

    found = skewless.backfill_group(
        skewless.load(tmp_path), "g", AT_MS, sources={"items": pa.Table.from_pylist(items)}
    )

    assert {row["item"]: row["p"] for row in found.to_pylist()} == {"changed": 4, "unpriced": None}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--group", "usr", "--at", DAYS[1]], "unknown group 'usr'"),
        (["--group", "user"], "either --at or --from"),
        (["--group", "user", "--at", DAYS[1], "--rows", "x.csv"], "not both"),
        (["--group", "user", "--at", DAYS[1], "--scene", "s"], "needs item, which the key of group 'user'"),
        (["--scene", "s", "--rows", "x.csv", "--at", DAYS[1]], "--at goes with --group"),
        (["--scene", "s"], "Missing option '--rows'"),
    ],
)
def test_mistakes_are_named(project, tmp_path, options, message):
    assert message in refusal_of("backfill", project, "--out", tmp_path / "out", *options)
