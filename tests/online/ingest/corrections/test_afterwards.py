"""A correction holds through everything else that is done to a state, and old samples still verify."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import skewless
from skewless.errors import StateError
from skewless.jobs.streaming.samples.archive_index import IndexedStateReader
from skewless.offline.lookup.state_reader import StateReader
from skewless.offline.lookup.winners import LoggedWins, rebuild
from tests.support.cli import run, summary_of
from tests.support.driver import winners_in
from tests.support.engines import checked, need_spark
from tests.support.service import Service
from tests.support.waiting import eventually

KEPT = [("b", "01T11", 1), ("c", "01T12", 5, 2)]


@pytest.fixture
def corrected(shop):
    """User 1 was served 1001 and then 11. User 2 was served 705 and then 5."""
    for orders in ([("a", "01T10", 1000), ("d", "01T13", 700, 2)], [("a", "01T10", 10)]):
        shop.write("first", *orders, *KEPT)
        shop.load()
        shop.history = [*getattr(shop, "history", ()), shop.served(), shop.served(user=2)]
    assert shop.history == [1001, 705, 11, 5]
    return shop


def assert_holds(shop):
    assert (shop.served(), shop.served(user=2)) == (11, 5)
    assert all(winners.verified.all() for winners in winners_in(shop.state))
    assert shop.load() == {}


def test_check_names_the_correction_and_nothing_else(corrected):
    report = checked(corrected.plan, "feed", corrected.state)

    assert [(found.cause, found.rows) for found in report.findings.values()] == [("correction", 2)]
    assert (report.rows, report.unverified_rows) == (4, 0)
    assert checked(corrected.plan, "feed", corrected.state, allow={"correction": 0.5}).passed


@pytest.mark.parametrize("command", ["rebuild", "gc"])
def test_it_holds_after(corrected, command):
    run(command, "--state", corrected.state)
    run("rebuild", "--state", corrected.state)

    assert_holds(corrected)


def test_it_holds_in_a_restored_backup(corrected, tmp_path):
    run("backup", "--state", corrected.state, "--out", tmp_path / "backup.tar")
    corrected.state = tmp_path / "restored"
    run("restore", "--from", tmp_path / "backup.tar", "--state", corrected.state)

    assert (corrected.state / "loads.json").exists()
    assert_holds(corrected)


def test_forget_erases_the_copies_in_retractions_and_revives_no_row(corrected):
    corrected.definitions["groups"]["all"] = {
        "source": "orders",
        "key": [],
        "features": {"total": {"agg": "sum", "of": "amount", "windows": ["all"]}},
    }
    corrected.definitions["scenes"]["feed"]["features"].append("total_all")
    corrected.define()
    run("apply", corrected.folder, "--state", corrected.state)
    assert corrected.served("total_all") == 16

    forgotten = summary_of("forget", "--state", corrected.state, "--key", "user=2")

    assert forgotten["archive_rows"] == {"orders": 2}
    copies = StateReader(corrected.state).retractions(0, 99).retracted_rows(corrected.plan.source("orders"))
    assert copies.columns["user"].values.tolist() == [1]
    assert (corrected.served("total_all"), corrected.load()) == (11, {})


def test_a_new_column_is_filled_in_and_then_corrected_too(corrected):
    corrected.definitions["sources"]["orders"]["columns"]["twice"] = {"type": "float64", "expr": "amount * 2"}
    corrected.definitions["groups"]["more"] = {
        "source": "orders",
        "key": ["user"],
        "features": {"most": {"agg": "max", "of": "twice", "windows": ["all"]}},
    }
    corrected.definitions["scenes"]["feed"]["features"].append("most_all")
    corrected.define()
    assert summary_of("apply", corrected.folder, "--state", corrected.state)["warnings"] == []
    assert corrected.served("most_all") == 20
    assert_holds(corrected)

    corrected.write("first", *KEPT)
    assert (corrected.load(), corrected.served("most_all"), corrected.served()) == ({"removed": 1}, 2, 1)


@pytest.mark.parametrize("drops_a_column", [False, True])
def test_rows_that_lack_a_stored_column_gain_it_unless_they_would_lose_another(shop, drops_a_column):
    columns = shop.definitions["sources"]["orders"]["columns"]
    columns["spare"] = {"type": "float64", "expr": "amount + 1"}
    shop.define()
    shop.write("first", *KEPT)
    shop.load()
    if drops_a_column:
        del columns["spare"]
    columns["twice"] = {"type": "float64", "expr": "amount * 2"}
    shop.definitions["groups"]["spending"]["features"]["spent"]["of"] = "twice"
    shop.define()

    assert (shop.load(), shop.served()) == (({}, 0) if drops_a_column else ({"changed": 2}, 2))


def test_apply_corrects_the_files_that_it_reads(corrected):
    corrected.write("first", ("a", "01T10", 20), *KEPT)
    corrected.definitions["groups"]["spending"]["features"]["most"] = {
        "agg": "max",
        "of": "amount",
        "windows": ["all"],
    }
    corrected.define()

    applied = summary_of("apply", corrected.folder, "--state", corrected.state)

    assert applied["warnings"] == ["source 'orders' was corrected: 1 changed, 0 removed"]
    assert corrected.served() == 21


def test_a_row_that_gc_freed_counts_again_once_its_successor_is_removed(shop_with_ids):
    shop = shop_with_ids
    shop.definitions["sources"]["orders"] |= {"kind": "table"}
    shop.definitions["groups"]["spending"]["features"] = {"spent_all": {"column": "amount"}}
    shop.define()
    versions = [("a", "01T10", 1), ("b", "02T10", 2), ("c", "03T10", 3)]
    for count in (3, 2, 1):
        shop.write("first", *versions[:count], ("z", "03T11", 0, 2))
        shop.load(*(["--from", "2024-01-03"] if count == 2 else []))
        run("gc", "--state", shop.state, "--now", "2025-01-01")
        run("rebuild", "--state", shop.state)
        with skewless.Online(shop.plan, shop.state) as online:
            assert online.request("feed", {"user": 1}).to_arrow()["spent_all"].to_pylist() == [count]


def test_a_removed_row_makes_no_source_fresh(shop):
    shop.definitions["sources"]["orders"]["expect"] = {"freshness": "2h"}
    shop.define()
    for orders in ([*KEPT, ("bot", "01T20", 1)], KEPT):
        shop.write("first", *orders)
        shop.load()
    pq.write_table(pa.table({"request_time": [1704100000000]}), samples := shop.folder / "samples.parquet")
    options = "--scene", "feed", "--samples", samples, "--state", shop.state, "--until", "2024-01-01T21:00"

    summary = summary_of("monitor", shop.folder, *options, status=1)

    assert summary["source_freshness_ms"] == {"orders": 9 * 3_600_000}


def test_retracted_rows_do_not_make_up_for_those_that_gc_freed(shop_with_ids):
    shop = shop_with_ids
    shop.definitions["sources"]["orders"]["dedupe_for"] = "1h"
    spent = shop.definitions["groups"]["spending"]["features"]["spent"]
    spent["windows"], shop.definitions["scenes"]["feed"]["features"] = ["1h"], ["spent_1h"]
    shop.define()
    for amount in (1000, 10):
        shop.write("first", ("a", "01T01", 1), ("b", "01T23", amount))
        shop.load()
    run("gc", "--state", shop.state, "--retain", "1h", "--now", "2024-01-02T12:00")
    spent["windows"].append("all")
    shop.define()

    with pytest.raises(StateError, match="`gc` has freed events"):
        shop.served("spent_1h")


@pytest.mark.slow
def test_a_running_server_sees_all_of_a_correction_or_none(shop_with_ids, store):
    shop, on_store, seen = shop_with_ids, ["--store", store] if store else [], []
    shop.write("first", ("a", "01T10", 1000), ("d", "01T13", 700), *KEPT)
    shop.load(*on_store)
    shop.write("first", ("a", "01T10", 10), *KEPT)

    with Service(shop.folder, shop.state, "--workers", 2, *on_store) as service:

        def ask():
            reply = service.post("scenes/feed/features", {"request": {"user": 1}})
            seen.append(reply.json["features"]["spent_all"][0])

        live = shop.rows([("live", "02T10", 20_000)])
        assert service.post("sources/orders/events", {"rows": live}).json["applied"] == 1
        with ThreadPoolExecutor(1) as pool:
            loading = pool.submit(shop.load, *on_store)
            while not loading.done():
                ask()
        assert loading.result() == {"changed": 1, "removed": 1}
        assert set(seen) <= {1701, 21_701, 20_011}
        eventually(lambda: ask() or seen[-10:] == [20_011] * 10)  # A replica polls for commits.


def test_forget_leaves_a_corrected_key_in_no_file(shop):
    shop.definitions["sources"]["orders"]["columns"]["user"] = "string"
    shop.definitions["scenes"]["feed"]["request"]["user"] = "string"
    shop.define()
    for orders in ([("a", "01T10", 1000, "jo@example"), ("d", "01T13", 7, "jo@example")], []):
        shop.write("first", *orders, *KEPT)
        shop.load()

    def files_with_the_key():
        return [
            path for path in shop.state.rglob("*") if path.is_file() and b"jo@example" in path.read_bytes()
        ]

    assert files_with_the_key()
    run("forget", "--state", shop.state, "--key", "user=jo@example")
    assert shop.served(user="1") == 1  # RocksDB's own manifest is rewritten when it is opened.
    assert files_with_the_key() == []


def test_a_stream_job_rebuilds_samples_from_before_and_after(corrected, tmp_path):
    with closing(IndexedStateReader(corrected.state, tmp_path / "index")) as reader:
        wins = LoggedWins.of(*reader.logs("feed"))
        in_order = wins.pin.argsort()
        rebuilt = [rebuild(reader, wins.take(rows)) for rows in (in_order[:2], in_order)]

    assert [winners.verified.tolist() for winners in rebuilt] == [[True] * 2, [True] * 4]


@pytest.mark.slow
def test_it_runs_on_spark(shop_with_ids):
    need_spark()
    shop = shop_with_ids
    shop.write("first", ("a", "01T10", 1000), ("d", "01T13", 700), *KEPT)
    shop.write("second", ("e", "02T10", 100))
    shop.load()
    shop.write("first", ("a", "01T10", 10), *KEPT)
    shop.delete("second")

    assert shop.load("--engine", "spark", "--master", "local[1]") == {"changed": 1, "removed": 1, "kept": 1}
    assert shop.served() == 111
