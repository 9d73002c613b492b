"""`explain`, `advise`, `check --against` and `demo --faults`, as their users run them."""

import shutil

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import yaml

from skewless.jobs.project.demo.faults import PLANTED
from tests.support.cli import refusal_of, run, summary_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    summary = summary_of("demo", "--faults", "--out", folder, "--requests", 300)
    return (folder, "--scene", "feed", "--state", folder / "state"), summary


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    """The starter project, with what it served in served.parquet."""
    folder = tmp_path_factory.mktemp("starter")
    run("init", folder)
    rows = "--rows", folder / "data/requests.csv"
    run(
        "replay",
        folder,
        "--scene",
        "feed",
        *rows,
        "--state",
        folder / "state",
        "--out",
        folder / "served.parquet",
    )
    return folder


def test_the_demo_finds_the_faults_that_it_planted_and_no_other(faulty):
    _, summary = faulty
    assert sorted(title.split()[0] for title in summary["findings"]) == sorted(PLANTED)


def test_allowed_rates_set_the_exit_status(faulty, tmp_path):
    command = "check", *faulty[0], "--out", tmp_path
    printed = run(*command, "--allow", "late_data=0.9", status=1).stdout
    assert "late_data in source clicks" in printed and ", allowed" in printed and "now bucketize" in printed
    assert "within the allowed rates" in run(*command, "--allow", "any=1").stdout
    assert "did you mean 'late_data'" in refusal_of(*command, "--allow", "late=1")


def test_explain_lists_the_events_of_each_side(faulty, tmp_path):
    report = summary_of("check", *faulty[0], "--out", tmp_path, status=1)
    example = report["inputs"]["user_clicks_1d"]["examples"][0]
    which = "--request-id", example["request_id"], "--candidate", f"item_id={example['key']['item_id']}"
    command = "explain", *faulty[0], *which, "--feature", "user_ctr", "--events", 1000

    [winner] = summary_of(*command)["winners"]

    assert list(winner["values"]) == ["user_ctr", "user_clicks_1d", "user_id", "user_shows_1d"]
    for name in ("user_clicks_1d", "user_shows_1d"):
        value = winner["values"][name]
        counted = [sum(event[side] for event in value["events"]) for side in ("online", "offline")]
        assert counted == [value["served"], value["recomputed"]]
    printed = run(*command).stdout
    assert "(late_data in user_clicks_1d)" in printed and "offline only" in printed
    assert "no winner of request 'nobody'" in refusal_of(*command, "--request-id", "nobody")
    assert "did you mean 'user_ctr'" in refusal_of(*command, "--feature", "user_crt")


def test_an_aggregate_that_changes_before_its_impression_stays_logged(faulty):
    groups = summary_of("advise", *faulty[0])["groups"]
    shows = groups["item_exposure"]["features"]["item_shows_5m"]
    assert shows["changed"] > 0 and shows["bytes"].keys() == {"rank_win", "impression"}
    assert [groups[name]["advised"] for name in ("item_exposure", "item_profile")] == [
        "rank_win",
        "impression",
    ]
    assert groups["item_exposure"]["bytes_saved_by_replay"] > 0


def test_following_the_advice_shrinks_the_logs_and_every_sample_still_verifies(replayed, tmp_path):
    advise = "advise", replayed, "--scene", "feed", "--state", replayed / "state", "--replay-fast"
    before = summary_of(*advise)
    assert before["config"].strip() in run(*advise).stdout
    shutil.copytree(replayed / "data", tmp_path / "data")
    definitions = yaml.safe_load((replayed / "skewless.yaml").read_text())
    for name, keys in yaml.safe_load(before["config"])["groups"].items():
        definitions["groups"][name] |= keys
    (tmp_path / "skewless.yaml").write_text(yaml.safe_dump(definitions))
    command = tmp_path, "--scene", "feed", "--state", tmp_path / "state"

    run("replay", *command, "--rows", tmp_path / "data/requests.csv")

    after = summary_of("advise", *command)
    assert after["config"] == "" and before["log_bytes"] - after["log_bytes"] >= before["bytes_saved"] > 0
    samples = summary_of("samples", *command, "--out", tmp_path / "samples.parquet")
    assert samples["verified"] == samples["samples"] > 0


@pytest.mark.parametrize("ours", ["state", "rows"])
def test_another_systems_values_are_joined_on_keys_and_compared(replayed, tmp_path, ours):
    served = pq.read_table(replayed / "served.parquet")
    served = served.filter(pc.equal(served["won"].cast(pa.bool_()), True)) if ours == "state" else served
    shows = served["item_shows_1h"].to_pylist()
    shows[3] += 2
    theirs = pa.table(
        {
            "rid": served["request_id"],
            "item_id": served["item_id"],
            "item_shows_1h": shows,
            "ctr": served["item_ctr"].cast(pa.float32(), safe=False),
        }
    )
    pq.write_table(theirs.take(list(range(len(shows) - 1, 0, -1))), tmp_path / "theirs.parquet")
    source = {"state": replayed / "state", "rows": replayed / "data/requests.csv"}[ours]
    command = "check", replayed, "--scene", "feed", f"--{ours}", source, "--out", tmp_path / "report"
    command += "--against", tmp_path / "theirs.parquet", "--column", "item_ctr=ctr"

    summary = summary_of(*command, "--on", "request_id,item_id", "--column", "request_id=rid", status=1)

    assert (summary["rows"], summary["left_out"]) == (len(shows) - 1, {"only_ours": 1})
    assert list(summary["features"]["item_ctr"]["causes"]) == ["rounding"]
    found = summary["features"]["item_shows_1h"]
    assert (found["causes"], found["error"]["max"]) == ({"unexplained": 1}, 2)
    assert "has no column 'request_id'" in refusal_of(*command)


def test_a_file_that_has_the_requests_too_needs_no_keys(replayed, tmp_path):
    command = replayed, "--scene", "feed"
    run("backfill", *command, "--rows", replayed / "data/requests.csv", "--out", tmp_path / "theirs.csv")
    summary = summary_of(
        "check", *command, "--against", tmp_path / "theirs.csv", "--out", tmp_path / "report"
    )
    assert summary["verdict"] == "Their values and ours agree in 60 of 60 rows"


def test_the_requests_in_their_file_may_go_by_their_names(replayed, tmp_path):
    names = {"item_id": "sku", "request_id": "rid", "request_time": "at", "item_ctr": "ctr"}
    served = pq.read_table(replayed / "served.parquet")
    served = served.set_column(served.schema.names.index("item_ctr"), "item_ctr", [[-1.0] * len(served)])
    theirs = served.rename_columns([names.get(name, name) for name in served.schema.names])
    pq.write_table(theirs, tmp_path / "theirs.parquet")
    command = "check", replayed, "--scene", "feed", "--against", tmp_path / "theirs.parquet"
    renames = [f"--column={ours}={their}" for ours, their in names.items()]

    features = summary_of(*command, *renames, "--out", tmp_path / "report", status=1)["features"]

    assert {name: one["mismatched"] for name, one in features.items() if one["causes"]} == {"item_ctr": 60}
    assert features["item_ctr"]["examples"][0]["request_id"] in served["request_id"].to_pylist()
