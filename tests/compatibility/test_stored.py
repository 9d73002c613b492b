"""What a release has written still opens, and means the same. On a failure, mend the code and not the set."""

import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import skewless
from skewless.offline.lookup.state_reader import StateReader
from skewless.online.serving.runtime import Runtime
from skewless.online.state.releases import live_lineup
from skewless.online.stores.keyspace import StoreSnapshot
from skewless.online.stores.rocks import RocksStore
from tests.compatibility.playing import ADS, FEED, PROJECT, STATE, rows_of, serve, stream_samples
from tests.compatibility.world import END, FORGOTTEN_USER, LOADED_UNTIL, SERVED_UNTIL, ms
from tests.support.cli import run, summary_of

pytestmark = pytest.mark.usefixtures("stored")

REQUESTS = (SERVED_UNTIL - LOADED_UNTIL) // 10
UNTIL = ("--until", ms(END))


def recorded(name):
    return json.loads(Path("recorded.json").read_text())[name]


def rows_checked(scene):
    report = summary_of("check", PROJECT, "--scene", scene, "--state", STATE, "--out", "report")
    assert report["mismatched_rows"] == 0
    return report["rows"]


def epoch():
    with closing(RocksStore(STATE / "store", "read")) as store:
        return StoreSnapshot.of(store).head.epoch


def ordered(table):
    return table.sort_by([("request_id", "ascending"), ("ad", "ascending")]).to_pylist()


def test_the_definitions_and_fitted_files_give_the_plan_that_was_served():
    assert live_lineup(STATE) == (skewless.load(PROJECT).fingerprint,)


@pytest.mark.slow
def test_what_was_served_checks_and_the_stored_states_take_more_rows():
    assert (rows_checked("feed"), rows_checked("every")) == (2 * REQUESTS + 1, 3 * REQUESTS)
    as_written = epoch()

    serve(SERVED_UNTIL, END)

    assert epoch() == as_written, "states were built again, so the stored ones went untested"
    assert rows_checked("every") == 3 * (END - LOADED_UNTIL) // 10


@pytest.mark.slow
@pytest.mark.parametrize("source", ["archive", "backup"])
def test_the_store_can_be_made_again(source):
    if source == "archive":
        run("rebuild", "--state", STATE)
    else:
        run("restore", "--from", "backup.tar.gz", "--state", STATE, "--forgotten-from", STATE.rename("old"))

    serve(SERVED_UNTIL, SERVED_UNTIL + 10)

    assert rows_checked("every") == 3 * (REQUESTS + 1)


def test_counted_loaded_and_forgotten_rows_are_still_known():
    with skewless.Online(skewless.load(PROJECT), STATE, clock=lambda: ms(SERVED_UNTIL)) as online:
        assert online.ingest("clicks", rows_of("clicks")[:20]) == 0
        assert [online.ingest("shows", rows_of("shows")[1:2]) for _ in range(2)] == [0, 1]
    with (PROJECT / "users.jsonl").open("a") as users:
        users.write(json.dumps(FORGOTTEN_USER) + "\n")

    users = summary_of("materialize", PROJECT, "--state", STATE)["sources"]["users"]
    assert users == {"read": 2, "applied": 0, "added": 0, "changed": 0, "removed": 0, "kept": 0}


@pytest.mark.slow
def test_what_was_stored_can_be_corrected():
    clicks = [row | {"price": 3.0} for row in rows_of("clicks") if row["id"] % 4]
    restated = {"clicks": clicks, "ads": rows_of("ads")[1:], "users": [{"user": "u9", "city": "Quito"}]}
    for source, rows in restated.items():
        (PROJECT / f"{source}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    counts = summary_of("materialize", PROJECT, "--state", STATE)["sources"]

    assert all(counts[source]["removed"] for source in restated) and counts["clicks"]["changed"]
    plan = skewless.load(PROJECT)
    for scene in ("every", "feed"):
        report = summary_of("check", PROJECT, "--scene", scene, "--state", STATE, "--out", scene, status=1)
        assert ({found["cause"] for found in report["findings"]}, report["unverified_rows"]) == (
            {"correction"},
            0,
        )
    with skewless.Online(plan, STATE, clock=lambda: ms(END)) as online:
        for user in ("u0", "u1"):
            served = online.request("every", {"user": user}, {"ad": [1]}).to_arrow()
            backfilled = skewless.backfill(plan, "every", [{"user": user, "ad": 1, "request_time": ms(END)}])
            assert served.to_pylist() == backfilled.select(served.column_names).to_pylist()


def test_the_model_the_token_and_the_earlier_plan_still_work():
    plan, now_ms = skewless.load(PROJECT), ms(SERVED_UNTIL - 10)
    with skewless.Online(plan, STATE, clock=lambda: now_ms) as online:
        assert online.rank("feed", {"user": "u0"}, ADS, k=1).scores.tolist() == recorded("scores")
    with Runtime(plan, STATE, lambda: now_ms) as runtime:
        parsed_token = runtime.parsed_token(recorded("token"))
        runtime.won_by_token(parsed_token, np.arange(1, 2), {})
    [logs] = StateReader(STATE).logs("later")

    assert (parsed_token.request_id, logs.wins.columns["ad"].values.tolist()) == ("b", [1, 2])
    assert summary_of("rollback", "--state", STATE)["previous"] == plan.fingerprint
    assert summary_of("apply", PROJECT, "--state", STATE)["built"] == []


@pytest.mark.parametrize("out", ["samples.parquet", "samples.tfrecord"])
def test_the_same_samples_are_built_and_verified(out):
    summary = summary_of("samples", *FEED, *UNTIL, "--out", f"again/{out}")

    assert summary["verified"] == summary["samples"] == 2 * REQUESTS
    if out.endswith(".parquet"):
        assert pq.read_table(f"again/{out}").equals(pq.read_table(out))
    else:
        for name in (out, f"{out}.spec.json"):
            assert Path("again", name).read_bytes() == Path(name).read_bytes()


@pytest.mark.parametrize("samples", ["samples.parquet", "by_request.parquet", "days"])
def test_the_samples_feed_a_model_as_new_ones_do(samples):
    run("samples", *FEED, *UNTIL, "--out", "again.parquet")
    old, new = skewless.Feed(samples), skewless.Feed("again.parquet")

    def rows(batch):
        return sorted(map(repr, np.c_[batch.matrix, batch.labels["clicked"], batch.weight].tolist()))

    assert old.spec == new.spec
    assert rows(old.arrays()) == rows(new.arrays())


def test_a_cursor_resumes_its_epoch():
    whole = list(skewless.Feed("samples.parquet", batch_size=4))
    rest = list(skewless.Feed("samples.parquet", batch_size=4, cursor=recorded("cursor")))

    np.testing.assert_equal([batch.matrix for batch in rest], [batch.matrix for batch in whole[1:]])


@pytest.mark.slow
def test_a_stream_job_goes_on_from_its_open_joins():
    assert 0 < len(pq.read_table("streamed")) < 2 * REQUESTS

    summary = stream_samples(END, *UNTIL)

    assert summary["verified"] == 2 * REQUESTS
    assert ordered(pq.read_table("streamed")) == ordered(pq.read_table("samples.parquet"))
