"""`gc` and `forget`."""

import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

from skewless.errors import StateError
from skewless.offline.lookup.state_reader import StateReader
from skewless.online.commit_log.rewriting import Segments
from skewless.online.serving.runtime import Runtime
from skewless.online.stage_logs.reading import log_files
from skewless.online.state.folder import StateFolder
from skewless.online.state.log_claims import LogClaim, save_claim
from skewless.online.stores.embedded import EmbeddedStore
from skewless.pipelines.columns.datatypes import INT64, STRING
from skewless.pipelines.formats.state_folder import layout
from skewless.pipelines.intake.arguments import typed_column
from skewless.pipelines.intake.source_intake import source_rows
from skewless.pipelines.specs.definitions import DAY_MS
from tests.support.cli import refusal_of, run, summary_of
from tests.support.columns import values_of
from tests.support.redis_server import RedisServer

SECRET = "user-7f3a9c1e"


def gc(project, *options):
    return summary_of("gc", "--state", project.state, "--now", project.now_ms, *options)


def forget(project, *options):
    return summary_of("forget", "--state", project.state, "--key", f"user={SECRET}", *options)


def verified(project):
    project.write()
    out, until = project.state.with_name("samples.parquet"), project.now_ms + DAY_MS
    run(
        "samples", project.folder, "--scene", "feed", "--state", project.state, "--out", out, "--until", until
    )
    return pq.read_table(out)["verified"].to_pylist()


def contents(project):
    folders = (project.state / name for name in ("archive", "logs"))
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}


def live_a_day(project, price):
    with project.online() as online:
        project.ingest(online, "items", {"t": project.now_ms - 5, "item": 1, "price": price})
        project.ingest(online, "clicks", project.click(5))
        return project.serve(online)


def test_gc_frees_what_is_past_retention_and_the_rest_still_verifies_and_rebuilds(now):
    for price in range(5):
        now.now_ms += 10 * DAY_MS
        served = live_a_day(now, float(price))
    before = contents(now)

    foreseen = gc(now, "--retain", "15d", "--dry-run")
    assert contents(now) == before
    freed = gc(now, "--retain", "15d")

    assert {**foreseen, "dry_run": False} == freed
    assert (freed["log_files"], freed["archive_rows"]) == (3, {"clicks": 3, "items": 2})
    assert verified(now) == [True, True]
    shutil.rmtree(now.state / "store")
    with now.online() as online:
        assert now.serve(online) == served


def test_gc_keeps_the_logs_of_open_joins_and_of_stream_jobs_that_are_behind(now):
    now.definitions["scenes"]["feed"]["labels"] = {
        "clicked": {"source": "clicks", "within": "7d", "match": ["item"]}
    }
    live_a_day(now, 1.0)
    save_claim(StateFolder(now.state), "job", LogClaim("feed", now.now_ms))
    now.now_ms += 6 * DAY_MS
    assert gc(now, "--retain", "0")["log_files"] == 0
    now.now_ms += 2 * DAY_MS
    assert "stream job" in gc(now, "--retain", "0")["warnings"][0]
    save_claim(StateFolder(now.state), "job", LogClaim("feed", now.now_ms))
    assert gc(now, "--retain", "0")["log_files"] == 1


def test_gc_frees_a_plans_state_only_once_it_is_not_kept_and_apply_brings_back_freed_history(now):
    old = now.write()
    live_a_day(now, 1.0)
    now.now_ms += 40 * DAY_MS
    live_a_day(now, 1.0)
    assert gc(now)["archive_rows"]["clicks"] == 1
    now.definitions["groups"]["by_user"]["features"]["dwell"]["windows"] = ["1d", "90d"]
    now.definitions["scenes"]["feed"]["features"].append("dwell_90d")
    now.write()
    run("apply", now.folder, "--state", now.state)

    assert gc(now)["states"] == 0
    assert gc(now, "--keep", "0")["plans"] == [old.fingerprint]
    assert gc(now, "--keep", "0")["states"] == 0
    with now.online() as online:
        assert now.serve(online)["dwell_90d"] == 2.0


@pytest.fixture
def quarter(now):
    """A feature whose window reaches two clicks that `gc` has freed, and one that it has kept."""
    live_a_day(now, 1.0)
    live_a_day(now, 1.0)
    now.now_ms += 40 * DAY_MS
    live_a_day(now, 1.0)
    gc(now)
    now.add("week", "clicks", "item", agg="count", windows=["7d"])
    now.online().close()
    return now.add("quarter", "clicks", "item", agg="count", windows=["90d"])


@pytest.mark.parametrize("command", ["apply", "materialize"])
def test_a_window_that_reaches_freed_events_is_refused_until_all_of_them_are_loaded(now, quarter, command):
    def assert_refused():
        with pytest.raises(StateError, match="'of_quarter' cannot be served: `gc` has freed events"):
            now.online()

    assert_refused()
    oldest = now.data["clicks"].pop(0)
    now.write()
    run(command, now.folder, "--state", now.state, status=2 if command == "apply" else 0)
    assert_refused()
    now.data["clicks"].append(oldest)
    now.write()
    run(command, now.folder, "--state", now.state)

    with now.online() as online:
        assert now.serve(online)[quarter] == 3


def test_history_that_no_file_has_can_be_done_without_if_the_user_says_so(now, quarter):
    del now.data["clicks"][:2]
    now.write()

    assert "--accept-missing-history" in refusal_of("apply", now.folder, "--state", now.state)
    run("apply", now.folder, "--state", now.state, "--accept-missing-history")
    with now.online() as online:
        assert now.serve(online)[quarter] == 1


def test_old_samples_get_no_new_feature_from_an_archive_that_gc_has_cut(now, quarter):
    del now.data["clicks"]
    now.definitions["sources"]["clicks"].pop("path", None)
    now.write()
    samples = (
        "samples",
        now.folder,
        "--scene",
        "feed",
        "--state",
        now.state,
        "--out",
        now.folder / "s.parquet",
    )

    assert "'of_quarter' cannot be computed" in refusal_of(*samples)


def test_a_table_under_a_new_key_is_refused_once_gc_has_freed_its_versions(now):
    with now.online() as online:
        now.ingest(online, "items", *({"t": now.now_ms - n, "item": 1, "price": 1.0} for n in (1, 2)))
        now.now_ms += 40 * DAY_MS
        now.ingest(online, "clicks", now.click(1))
    assert gc(now)["archive_rows"] == {"items": 1}
    now.online().close()
    now.definitions["sources"]["items"]["columns"]["user"] = {"type": "string", "optional": True}
    now.add("last_price", "items", "user", column="price")

    with pytest.raises(StateError, match="'of_last_price' cannot be served"):
        now.online()
    run("apply", now.folder, "--state", now.state)
    now.online().close()


def test_rows_that_were_forgotten_are_not_missing_history(now, quarter):
    now.data["clicks"][0]["user"] = SECRET
    forget(now)
    now.write()

    run("apply", now.folder, "--state", now.state)
    with now.online() as online:
        assert now.serve(online)[quarter] == 2


def test_gc_does_not_believe_a_clock_that_is_far_past_every_event(now):
    live_a_day(now, 1.0)
    now.now_ms += 365 * DAY_MS
    with now.online() as online:
        online.ingest("clicks", [now.click(364 * DAY_MS)])

    freed = summary_of("gc", "--state", now.state)

    assert (freed["archive_rows"], freed["log_files"]) == ({}, 0)
    assert "give its time as --now" in freed["warnings"][0]


def test_a_gc_that_is_cut_short_has_noted_whatever_it_freed(now, monkeypatch):
    def drop_and_die(segments, chosen, drop_rows=Segments.drop_rows):
        drop_rows(segments, chosen)
        raise StateError("killed")

    live_a_day(now, 1.0)
    now.now_ms += 40 * DAY_MS
    live_a_day(now, 1.0)
    monkeypatch.setattr(Segments, "drop_rows", drop_and_die)
    refusal_of("gc", "--state", now.state, "--now", now.now_ms)
    now.add("quarter", "clicks", "item", agg="count", windows=["90d"])

    with pytest.raises(StateError, match="`gc` has freed"):
        now.online()


def test_a_forgotten_key_comes_back_neither_by_a_replayed_event_nor_by_a_late_win(now):
    plan = now.write()
    columns = {"user": typed_column([SECRET], STRING, ""), "item": typed_column([1], INT64, "")}
    with now.online(plan) as online, Runtime(plan, now.state, lambda: now.now_ms) as runtime:
        online.ingest("clicks", [old := now.click(5, user=SECRET)])
        token = runtime.token(runtime.request(plan.scene("feed"), columns, 1, "r"))
        served = online.request("feed", {"user": SECRET}, {"item": [1]})
        runtime.flush()
        forget(now)
        online.won(served)
        runtime.won_by_token(runtime.parsed_token(token), np.arange(1), {})
        now.now_ms += 10

        assert [online.ingest("clicks", [row]) for row in (old, now.click(1, user=SECRET))] == [0, 1]
    assert [len(logs.wins.call) for logs in StateReader(now.state).logs("feed")] == [0]


def test_stream_offsets_outlive_the_commits_that_carried_them(now):
    plan = now.write()
    leaf = plan.source("clicks")
    with Runtime(plan, now.state, lambda: now.now_ms) as runtime:
        for partition in (0, 1):
            rows = source_rows(leaf, [now.click(50 * DAY_MS)]).rows
            runtime.ingest_all([(leaf, rows)], {("topic", partition): (None, 7)})
        assert gc(now)["archive_rows"] == {"clicks": 2}
        runtime.ingest(leaf, source_rows(leaf, [now.click(5)]).rows)
    shutil.rmtree(now.state / "store")

    assert [*StateReader(now.state).commit_times()] == [2, 3]
    with Runtime(plan, now.state, lambda: now.now_ms) as runtime:
        assert runtime.offsets() == {("topic", 0): 7, ("topic", 1): 7}


def serve_both(project, online):
    project.ingest(online, "clicks", project.click(5, user=SECRET), project.click(6, dwell=2.0))
    project.serve(online, user=SECRET)
    project.serve(online)
    online.flush()


def test_forget_erases_a_key_everywhere_beside_a_live_process(now):
    now.definitions["sources"]["clicks"]["max_bad_rows"] = 1
    recent = now.add("recent", "clicks", "item", agg="last_k", of="user", k=5, windows=["1d"])
    with now.online() as online:
        serve_both(now, online)
        online.ingest("clicks", [now.click(5, user=user, item="bad") for user in (SECRET, f"{SECRET}0")])
        before, sizes = contents(now), [path.stat().st_size for path in log_files(now.state)]
        foreseen = forget(now, "--dry-run")
        assert contents(now) == before

        erased = forget(now)

        assert {**foreseen, "dry_run": False} == erased
        assert (erased["archive_rows"], erased["quarantine_rows"]) == ({"clicks": 1}, 1)
        assert [path.stat().st_size for path in log_files(now.state)] == sizes
        assert any(recent in place for place in erased["not_reached"])
        assert any("clicks.jsonl" in place for place in erased["not_reached"])
        assert now.serve(online).items() >= {"clicks_1d": 1, "dwell_1d": 2.0}.items()
        assert now.serve(online)[recent] == ["u1"]
    assert verified(now) == [True] * 3
    assert values_of(StateReader(now.state).logs("feed")[0].requests.columns["user"]) == ["u1"] * 3
    for path in [*(now.state / "store").glob("*.sst"), *(now.state / "archive").iterdir()]:
        assert SECRET.encode() not in path.read_bytes()
    assert summary_of("materialize", now.folder, "--state", now.state)["sources"]["clicks"]["applied"] == 0


@pytest.fixture
def redis(tmp_path):
    server = RedisServer(tmp_path)
    yield server
    server.kill()


def test_forget_reaches_redis_but_only_if_it_is_told_of_it(now, redis):
    with now.online(store=redis.url) as online:
        serve_both(now, online)
        assert "--store" in refusal_of("forget", "--state", now.state, "--key", f"user={SECRET}")
        assert any("Redis" in place for place in forget(now, "--store", redis.url)["not_reached"])
        assert now.serve(online, user=SECRET).items() >= {"clicks_1d": 1, "dwell_1d": 0}.items()


def test_forgetting_a_candidate_leaves_the_rest_of_its_request(now):
    now.definitions["scenes"]["feed"]["audit"] = 1
    with now.online() as online:
        online.ingest("clicks", [now.click(5, item=item) for item in (1, 2, 2)])
        online.won(online.request("feed", {"user": "u1"}, {"item": [1, 2, 3]}))

    assert summary_of("forget", "--state", now.state, "--key", "item=2")["archive_rows"] == {"clicks": 2}

    [logs] = StateReader(now.state).logs("feed")
    assert (len(logs.requests.call), logs.wins.index.tolist(), logs.audits.index.tolist()) == (
        1,
        [0, 2],
        [0, 2],
    )


def test_forget_reports_a_numeric_key_in_the_logged_features_of_others_but_no_equal_count(now):
    recent = now.add("recent", "clicks", "user", agg="last_k", of="item", k=5, windows=["1d"])
    with now.online() as online:
        now.ingest(online, "clicks", now.click(5, item=1), now.click(5, item=2))
        assert now.serve(online, item=2)["clicks_1d"] == 1

    left = summary_of("forget", "--state", now.state, "--key", "item=1")["not_reached"]

    assert [place.split("'")[1] for place in left if place.startswith("column")] == [recent]


@pytest.mark.parametrize("column", ["user", "people.id"])
def test_forget_follows_bindings_but_not_into_another_sources_column_of_the_same_name(now, column):
    for source, key in (("people", "user"), ("brands", "brand")):
        now.definitions["sources"][source] = {"kind": "table", "columns": {"id": "string", "age": "int64"}}
        now.add(f"{key}_age", source, "id", column="age")
        now.definitions["groups"][f"of_{key}_age"]["key"] = {"id": key}
        now.data[source] = [{"id": SECRET, "age": 30}]
    now.definitions["groups"]["sellers"] = {"use": "of_user_age", "key": {"id": "seller"}, "prefix": "s_"}
    now.definitions["scenes"]["feed"]["request"] |= {"brand": "string", "seller": "string"}
    plan = now.write()
    run("materialize", now.folder, "--state", now.state)

    command = ["forget", "--state", now.state, "--key"]
    assert "name one of brands.id, people.id" in refusal_of(*command, f"id={SECRET}")
    erased = summary_of(*command, f"{column}={SECRET}")
    run("materialize", now.folder, "--state", now.state)

    assert (erased["columns"], erased["archive_rows"]) == (["people.id", "seller", "user"], {"people": 1})
    with now.online(plan) as online:
        served = online.request("feed", dict.fromkeys(("user", "brand", "seller"), SECRET), {"item": [1]})
    assert served.to_arrow().to_pylist()[0].items() >= {"user_age": None, "brand_age": 30}.items()


def test_a_forget_that_is_cut_short_after_the_archive_still_reaches_the_store(now, monkeypatch):
    with now.online() as online:
        serve_both(now, online)
    drop_rows = Segments.drop_rows

    def interrupted(*arguments):
        drop_rows(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Segments, "drop_rows", interrupted)
        run("forget", "--state", now.state, "--key", f"user={SECRET}", status=130)

    with now.online() as online:
        assert online.request("feed", {"user": SECRET}, {"item": [1]}).to_arrow()["dwell_1d"].to_pylist() == [
            0
        ]
    assert forget(now)["log_records"] == 3


def test_the_note_of_what_to_erase_stays_until_the_store_has_that_on_disk(now, monkeypatch):
    with now.online() as online:
        serve_both(now, online)
    noted = []
    monkeypatch.setattr(EmbeddedStore, "purge", lambda _: noted.append((now.state / layout.ERASING).exists()))

    forget(now)

    assert noted[0]


@pytest.mark.parametrize(
    ("key", "message"), [("usr=u1", "'user'"), ("item=x", "no value of column"), ("u1", "COLUMN=VALUE")]
)
def test_forget_refuses_a_key_that_cannot_be_there(now, key, message):
    now.online().close()
    assert message in refusal_of("forget", "--state", now.state, "--key", key)


def test_a_folder_that_is_no_state_is_left_alone(tmp_path):
    assert "not a state folder" in refusal_of("gc", "--state", tmp_path / "none")
    assert not (tmp_path / "none").exists()
