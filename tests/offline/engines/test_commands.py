"""Each command gives the same rows, summary, warnings and report in memory, spilled and on Spark."""

import copy
import json
import shutil
import tempfile
from importlib.util import find_spec

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import skewless
from skewless.consistency.causes import lag
from skewless.consistency.check import comparison
from skewless.jobs.admin.replay import replay
from skewless.offline.engines import selection
from skewless.offline.lookup.history import History
from skewless.offline.lookup.requests import request_rows
from tests.support.cli import refusal_of, run, summary_of
from tests.support.engines import assert_same_json
from tests.support.projects import write_project
from tests.support.shop import (
    DAYS,
    DEFINITIONS,
    HOUR_MS,
    START_MS,
    backfill_command,
    rows_in,
    samples_command,
    write_shop,
)
from tests.support.timeline import Clock


def without(summary, *names):
    return {name: value for name, value in summary.items() if name not in ("out", *names)}


def test_backfill(shop, tmp_path, in_parts):
    whole = summary_of(*backfill_command(shop, tmp_path / "whole"))

    parts = summary_of(*backfill_command(shop, tmp_path / "parts", *in_parts))

    assert rows_in(tmp_path / "parts") == rows_in(tmp_path / "whole")
    assert pq.read_table(tmp_path / "parts").schema == pq.read_table(tmp_path / "whole").schema
    assert_same_json(without(parts), without(whole))


def test_spilled_output_is_the_very_same_file_and_leaves_nothing_behind(shop, tmp_path, monkeypatch):
    run(*backfill_command(shop, tmp_path / "whole.csv"))
    (tmp_path / "spill").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "spill"))
    monkeypatch.setattr(selection, "task_bytes_within", lambda memory_bytes: 100_000)

    run(*backfill_command(shop, tmp_path / "parts.csv", "--engine", "spill"))

    assert (tmp_path / "parts.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()
    assert list((tmp_path / "spill").iterdir()) == []


def test_samples(shop, tmp_path, in_parts):
    whole = summary_of(*samples_command(shop, tmp_path / "whole", "--state", shop / "state"))

    parts = summary_of(*samples_command(shop, tmp_path / "parts", "--state", shop / "state", *in_parts))

    assert rows_in(tmp_path / "parts") == rows_in(tmp_path / "whole")
    assert_same_json(without(parts), without(whole))
    assert parts["verified"] == parts["samples"] > 300


def test_features_newer_than_the_logs_go_by_when_rows_were_ingested(tmp_path, in_parts):
    """Clicks came late. The files have since lost half of them and gained others, and lack a new column."""
    shop = write_shop(tmp_path / "shop")
    plan, state = skewless.load(shop), ["--state", shop / "state"]
    rows = request_rows(plan.scene("s"), shop / "data/rows")
    replay(plan, "s", rows, shop / "state", History(plan), lags_ms={"clicks": 3 * HOUR_MS})
    clicks = pq.read_table(shop / "data/clicks/1.parquet")
    pq.write_table(clicks.set_column(0, "id", pc.add(clicks["id"], 200)), shop / "data/clicks/1.parquet")
    newer = copy.deepcopy(DEFINITIONS)
    newer["sources"]["clicks"]["columns"]["page"] = "string"
    newer["groups"]["user"]["features"]["clicks"] = {"agg": "count", "windows": ["12h"]}
    newer["scenes"]["s"]["features"].append("clicks_12h")
    write_project(shop, newer)

    run(*samples_command(shop, tmp_path / "parts", *state, *in_parts))

    run(*samples_command(shop, tmp_path / "whole", *state))
    assert rows_in(tmp_path / "parts") == rows_in(tmp_path / "whole")


def test_a_new_feature_of_a_source_with_no_files_and_no_rows_before_the_requests(tmp_path):
    shop, newer = write_shop(tmp_path / "shop"), copy.deepcopy(DEFINITIONS)
    newer["sources"]["likes"] = {"kind": "events", "time": {"column": "t", "unit": "ms"}}
    newer["sources"]["likes"]["columns"] = {"user": "string"}
    likes = {"likes": {"agg": "count", "windows": ["1h"]}}
    newer["groups"]["fan"] = {"source": "likes", "key": ["user"], "features": likes}
    write_project(shop, newer)
    with skewless.Online(skewless.load(shop), shop / "state", clock=(clock := Clock())) as online:
        clock.now_ms = START_MS
        online.won(online.request("s", {"user": "u"}, {"item": [1]}, request_id="r"), [0])
        clock.now_ms += HOUR_MS
        online.ingest("likes", [{"user": "u", "t": clock.now_ms}])
    shown = {"request_id": "r", "user": "u", "item": 1, "t": START_MS + 1}
    (shop / "data/shows/more.jsonl").write_text(json.dumps(shown))
    newer["scenes"]["s"]["features"].append("likes_1h")
    write_project(shop, newer)

    for out, options in {"whole": [], "parts": ["--engine", "spill"]}.items():
        run(*samples_command(shop, tmp_path / out, "--state", shop / "state", *options))

        assert pq.read_table(tmp_path / out)["likes_1h"].to_pylist() == [0]


def test_one_file_is_refused_in_the_place_of_a_folder_before_any_work(shop, tmp_path):
    run(*backfill_command(shop, tmp_path / "out", "--from", DAYS[0]))
    command = backfill_command(shop, tmp_path / "out", "--source", f"clicks={tmp_path}/missing")

    assert "it is a folder" in refusal_of(*command)


def test_check(shop, tmp_path, in_parts):
    command = ["check", shop, "--scene", "s", "--state", shop / "state", "--out", tmp_path / "report"]

    whole = summary_of(*command)

    assert_same_json(summary_of(*command, *in_parts), whole)
    assert (whole["rows"], whole["mismatched_rows"]) == (450, 0)


@pytest.fixture(scope="module")
def faulty_shop(tmp_path_factory):
    """Clicks came late, and the files have since lost some, gained others and changed their prices."""
    shop = write_shop(tmp_path_factory.mktemp("faulty"))
    plan = skewless.load(shop)
    rows = request_rows(plan.scene("s"), shop / "data/rows")
    replay(plan, "s", rows, shop / "state", History(plan), lags_ms={"clicks": 30 * HOUR_MS})
    for name, column, change in (("clicks", "id", 200), ("items", "price", 0.1)):
        table = pq.read_table(path := shop / "data" / name / "1.parquet")
        pq.write_table(
            table.set_column(table.schema.names.index(column), column, pc.add(table[column], change)), path
        )
    return shop


def test_a_check_that_fails_has_the_same_report_with_its_events_and_delays(
    faulty_shop, tmp_path, monkeypatch, in_parts
):
    if "spill" in in_parts:  # Bins and delays then go by samples of the rows. Executors would not see this.
        for module, name in (
            (comparison, "_ROWS_FOR_BINS"),
            (lag, "_MOST_ROWS_TRIED"),
            (lag, "_MOST_LAGS_MEASURED"),
        ):
            monkeypatch.setattr(module, name, 100)
    command = ["check", faulty_shop, "--scene", "s", "--state", faulty_shop / "state", "--out"]

    whole = summary_of(*command, tmp_path / "whole", status=1)
    parts = summary_of(*command, tmp_path / "parts", *in_parts, status=1)

    assert_same_json(without(parts), without(whole))
    for file in (tmp_path / "whole").iterdir():
        assert (tmp_path / "parts" / file.name).read_bytes() == file.read_bytes()
    findings = {(finding["cause"], finding["subject"]): finding for finding in parts["findings"]}
    late, changed = findings["late_data", "source clicks"], findings["changed_data", "source items"]
    assert late["examples"][0]["events"] and changed["examples"][0]["events"]
    assert "With `delay: " in late["advice"]
    assert parts["features"]["dwell_all"]["histogram"] and parts["features"]["price_rank"]["mismatched"]


@pytest.mark.parametrize("logged", [False, True], ids=["first_day", "logged"])
def test_joins_that_find_nothing_are_explained_in_the_same_words(shop, tmp_path, in_parts, logged):
    """Every click has another user and request, and every item is from a year later."""
    clicks = pq.read_table(shop / "data/clicks").to_pandas()
    clicks[["user", "request_id"]] += "x"
    clicks.to_parquet(tmp_path / "clicks.parquet")
    items = pq.read_table(shop / "data/items").to_pandas()
    items.assign(t=items["t"] + 9000 * HOUR_MS).to_parquet(tmp_path / "items.parquet")
    options = [f"--source={name}={tmp_path / name}.parquet" for name in ("clicks", "items")]
    options += ["--state", shop / "state"] if logged else []

    whole = summary_of(*samples_command(shop, tmp_path / "whole", *options))

    assert_same_json(
        without(summary_of(*samples_command(shop, tmp_path / "parts", *options, *in_parts))), without(whole)
    )
    said = " ".join(whole["warnings"])
    assert "label 'clicked' matched no event: the keys never meet" in said
    assert logged or "group 'item' has a hit rate of 0: the keys meet, but the times do not overlap" in said


def test_monitor(tmp_path, in_parts):
    if find_spec("great_expectations") is None:  # Importing it here would let PySpark end the worker.
        pytest.skip("the extra `quality` is not installed")
    features = {"price_rank": {"expr": "request_rank(price)", "expect": {"range": [0, 1], "max_psi": 0.01}}}
    shop = write_shop(tmp_path / "shop", features=features)
    run(*samples_command(shop, tmp_path / "days", "--from", DAYS[0], "--to", DAYS[2]))
    command = [
        "monitor",
        shop,
        "--scene",
        "s",
        "--samples",
        tmp_path / "days",
        "--since",
        DAYS[2],
        "--until",
        DAYS[3],
    ]

    whole = summary_of(*command, status=1)

    assert_same_json(summary_of(*command, *in_parts, status=1), whole)
    assert any(len(one["observed"].get("partial_unexpected_list", ())) == 20 for one in whole["outcomes"])


def test_materialize(shop, tmp_path, in_parts):
    whole = summary_of("materialize", shop, "--state", tmp_path / "whole")

    parts = summary_of("materialize", shop, "--state", tmp_path / "parts", *in_parts)

    assert_same_json(without(parts, "state"), without(whole, "state"))
    served = []
    for state in ("whole", "parts"):
        with skewless.Online(
            skewless.load(shop), tmp_path / state, clock=lambda: 1_741_240_000_000
        ) as online:
            served.append(online.request("s", {"user": "hot"}, {"item": list(range(12))}).to_arrow())
    assert served[0].equals(served[1])
    again = summary_of("materialize", shop, "--state", tmp_path / "parts", "--engine", "spill")
    assert [rows["applied"] for rows in again["sources"].values()] == [0, 0, 0]


def test_a_table_that_contradicts_itself_is_refused_before_any_source_is_loaded(tmp_path):
    shop, newer = write_shop(tmp_path / "shop"), copy.deepcopy(DEFINITIONS)
    del newer["sources"]["items"]["time"]
    write_project(shop, newer)

    refusal = refusal_of("materialize", shop, "--state", tmp_path / "state", "--engine", "spill")

    assert "two different rows" in refusal
    assert not (tmp_path / "state").exists()


def test_fit(tmp_path, in_parts):
    fitted = {
        "users": {"fit": "vocabulary", "source": "clicks", "of": "user"},
        "shown": {"fit": "scale", "scene": "s", "of": "shown_12h"},
        "prices": {"fit": "quantiles", "source": "items", "of": "price"},
    }
    whole, parts = (write_shop(tmp_path / name, fitted=fitted) for name in ("whole", "parts"))
    expected = summary_of("fit", whole, "--until", "2025-03-04T00:00:00Z")

    found = summary_of("fit", parts, "--until", "2025-03-04T00:00:00Z", *in_parts)

    files = [
        {file.name: file.read_bytes() for file in (shop / "fitted").iterdir()} for shop in (whole, parts)
    ]
    assert_same_json(without(found), without(expected))
    assert files[0] == files[1]
    assert len(files[0]) == 2


def test_a_bad_row_stops_the_job_with_its_place(shop, tmp_path, in_parts):
    (tmp_path / "rows.csv").write_text("user,item,request_time\nu1,1,2025-03-02\nu1,x,2025-03-02\n")
    command = ["backfill", shop, "--scene", "s", "--rows", tmp_path / "rows.csv", "--out", tmp_path / "out"]

    assert refusal_of(*command, *in_parts) == refusal_of(*command)
    assert [file.name for file in tmp_path.iterdir()] == ["rows.csv"]


@pytest.mark.parametrize(("allowed", "status"), [(0.3, 0), (0.2, 2)])
def test_bad_events_count_against_the_whole_source(shop, tmp_path, allowed, status):
    project = shutil.copytree(shop / "data", tmp_path / "shop" / "data").parent
    shows = DEFINITIONS["sources"]["shows"] | {"max_bad_rows": allowed}
    write_project(project, DEFINITIONS | {"sources": DEFINITIONS["sources"] | {"shows": shows}})
    bad = {"request_id": "r", "user": "u", "item": "x", "t": 1}
    (project / "data/shows/bad.jsonl").write_text(f"{json.dumps(bad)}\n" * 200)

    result = run(*backfill_command(project, tmp_path / "out", "--engine", "spill"), status=status)

    assert "bad.jsonl:1: column 'item'" in result.stderr
    set_aside = (tmp_path / "out.quarantine/shows.jsonl").read_text().splitlines()
    assert len(set_aside) == 200


def categories(prefix):
    return pa.array([f"{prefix}{n}" for n in range(100)]).cast(pa.dictionary(pa.int8(), pa.string()))


@pytest.mark.parametrize(
    "files",
    [
        [{"a": [1]}, {"b": ["x"], "a": [0.5]}, {}],
        [{"a": [1, None]}, {"a": ["x"]}, {"a": [[True]]}, {}],
        [{"a": [2**60 + 1]}, {"a": [0.5]}],
        [{"a": categories("x")}, {"a": categories("y")}],
        [{"a": pa.array(["x", None] * 300, pa.string_view())}],
        [{"a": pa.array([["x"]] * 600, pa.large_list(pa.string_view()))}],
    ],
    ids=["missing", "mixed", "huge_ints", "categories", "views", "nested_views"],
)
def test_other_columns_pass_through_alike(shop, tmp_path, monkeypatch, files):
    monkeypatch.setattr(selection, "task_bytes_within", lambda memory_bytes: 150_000)
    (tmp_path / "rows").mkdir()
    for number, others in enumerate(files):
        rows = len(others.get("a", [None]))
        own = {"user": ["hot"] * rows, "item": [1] * rows, "request_time": [1_741_000_000_000] * rows}
        pq.write_table(pa.table(own | others), tmp_path / "rows" / f"{number}.parquet")
    command = ["backfill", shop, "--scene", "s", "--rows", tmp_path / "rows", "--out"]

    run(*command, tmp_path / "whole")
    run(*command, tmp_path / "parts", "--engine", "spill")

    parts, whole = (pq.read_table(tmp_path / name) for name in ("parts", "whole"))
    assert (parts.schema, parts.to_pylist()) == (whole.schema, whole.to_pylist())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--memory", "lots"], "not a size such as 2GiB"),
        (["--memory", "0GiB"], "not a size"),
        (["--master", "local"], "go with --engine spark"),
        (["--engine", "spark", "--conf", "x"], "KEY=VALUE"),
        (["--to", "2025-03-01"], "go with --from"),
        (["--from", "2025-03-02", "--to", "2025-03-01"], "--to is before --from"),
        (["--from", "0025-03-01", "--to", "2025-03-01"], "days from 1970 to 2199"),
        (["--source", "items=catalog://items"], "run with --engine spark"),
    ],
)
def test_options_that_make_no_sense_are_refused(shop, tmp_path, options, message):
    assert message in refusal_of(*backfill_command(shop, tmp_path / "out", *options))


def test_a_limit_that_no_process_can_keep_is_raised_to_the_least(shop, tmp_path):
    done = run(*backfill_command(shop, tmp_path / "out.parquet", "--memory", "1k"))

    assert "needs most of 400MB" in done.stderr
    assert pq.read_table(tmp_path / "out.parquet").num_rows


def test_the_monitor_names_the_request_layout_as_what_it_cannot_read(shop, tmp_path):
    run(*samples_command(shop, out := tmp_path / "nested.parquet", "--layout", "request"))

    assert "without `--layout request`" in refusal_of("monitor", shop, "--scene", "s", "--samples", out)
