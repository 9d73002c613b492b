import json
import shlex
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from skewless.jobs.cli.root import main
from tests.support.cli import refusal_of, run, summary_of
from tests.support.shop import samples_command, served_shop

FEED = (".", "--scene", "feed")
ROWS = ("--rows", "data/requests.csv")
BACKFILL = ("backfill", *FEED, *ROWS)
REPLAY = ("replay", *FEED, *ROWS, "--state", "state")
SAMPLES = ("samples", *FEED, "--out", "samples.parquet")
CHECK = ("check", *FEED, "--state", "state", "--out", "report")


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def append(path, line):
    Path(path).write_text(f"{Path(path).read_text()}{line}\n")


def modules_imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "skewless", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    modules = {line.rpartition("|")[2].strip() for line in lines}
    assert "click" in modules
    return modules


def test_help_imports_no_part_of_the_engine():
    assert not modules_imported_by("--help") & {"numba", "pyarrow", "numpy"}


@pytest.mark.parametrize("command", ["validate", "plan"])
def test_reading_definitions_does_not_import_numba(starter, command):
    assert not modules_imported_by(command, ".") & {"numba", "pandas"}


@pytest.mark.slow
def test_a_small_backfill_does_not_import_pandas(starter):
    assert "pandas" not in modules_imported_by(*BACKFILL, "--out", "out.parquet")


@pytest.mark.slow
def test_samples_and_check_on_parquet_do_not_import_pandas(tmp_path):
    shop = served_shop(tmp_path / "shop")
    check = ["check", shop, "--scene", "s", "--state", shop / "state", "--out", tmp_path / "report"]

    for command in (samples_command(shop, tmp_path / "samples"), check):
        assert "pandas" not in modules_imported_by(*command)


def test_version():
    assert run("--version").stdout == f"skewless {version('skewless')}\n"


@pytest.mark.parametrize(
    "command",
    [*sorted(main.commands.keys() - {"schema", "serve", "stream"}), "stream ingest", "stream samples"],
)
def test_every_command_with_a_summary_offers_json(command):
    assert "--json" in run(*command.split(), "--help").stdout


def test_the_steps_that_init_prints_all_work_with_no_warning(tmp_path, monkeypatch):
    steps = summary_of("init", tmp_path)["next"]
    monkeypatch.chdir(tmp_path)

    results = [run(*shlex.split(step)[1:]) for step in steps]

    assert [result.stderr for result in results] == [""] * len(steps)
    assert results[-1].stdout.startswith("Passed. Online and offline agree in 36 of 36 rows")


def test_init_overwrites_nothing_and_adds_nothing_if_a_file_is_in_the_way(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/items.csv").write_text("mine")

    assert "data/items.csv" in refusal_of("init", tmp_path)
    assert [path.read_text() for path in tmp_path.rglob("*.*")] == ["mine"]


def test_validate_lists_every_mistake_with_its_place(starter):
    Path("more.yaml").write_text("features:\n  a: item_prise * 2\n  b: log1p(item_category)\n")

    lines = refusal_of("validate", ".").splitlines()
    summary = summary_of("validate", ".", status=2)

    assert [line.split(": ")[0] for line in lines] == ["more.yaml:2", "more.yaml:3"]
    assert "item_price" in lines[0]
    assert (summary["valid"], [mistake["line"] for mistake in summary["mistakes"]]) == (False, [2, 3])


def test_plan_against_names_what_changed(starter):
    shutil.copytree(starter, "../old")
    assert summary_of("plan", ".", "--against", "../old")["changes"] == []

    edit("skewless.yaml", "k: 50", "k: 20")

    assert "user_recent_items_30d" in run("plan", ".", "--against", "../old", status=1).stdout
    assert summary_of("plan", ".")["plan"] != summary_of("plan", "../old")["plan"]


def test_replay_serves_what_backfill_computes(starter):
    backfilled = summary_of(*BACKFILL, "--out", "offline.parquet")
    replayed = summary_of(*REPLAY, "--out", "online.parquet")

    assert pq.read_table("online.parquet").equals(pq.read_table("offline.parquet"))
    assert (backfilled["rows"], backfilled["hit_rates"]["item_profile"]) == (60, 1.0)
    assert (replayed["requests"], replayed["rows"], replayed["winners"]) == (12, 60, 36)


def test_replay_needs_rows_if_the_impressions_lack_a_column_of_the_scene(starter):
    edit("skewless.yaml", "user_id: string, device: string, item_id", "user_id: string, item_id")

    assert "no column device; give --rows" in refusal_of("replay", *FEED, "--state", "state")


def test_replay_warns_of_a_win_column_that_the_rows_lack(starter):
    edit("skewless.yaml", "    impressions:", "    win: {pctr: float64}\n    impressions:")

    (warning,) = summary_of(*REPLAY)["warnings"]

    assert "requests.csv has no column 'pctr'" in warning


def test_format_overrides_the_name_of_the_output(starter):
    run(*BACKFILL, "--out", "features.txt", "--format", "jsonl")

    assert json.loads(Path("features.txt").read_text().splitlines()[0])["request_id"] == "r1"


def test_materialize_twice_applies_each_row_once(starter):
    first = summary_of("materialize", ".", "--state", "state")["sources"]
    append("data/clicks.csv", "r14,u1,1,2.0,2025-03-01T13:00:00Z")
    second = summary_of("materialize", ".", "--state", "state")["sources"]

    assert all(rows["applied"] == rows["read"] > 0 for rows in first.values())
    assert {name: rows["applied"] for name, rows in second.items()} == {"shows": 0, "clicks": 1, "items": 0}


def test_materialize_warns_of_a_source_with_no_history(starter):
    edit("skewless.yaml", "path: data/clicks.csv", "topic: clicks")

    assert "'clicks' has no `path`" in run("materialize", ".", "--state", "state").stderr


def test_samples_are_verified_only_against_stage_logs(starter):
    run(*REPLAY)

    joined, backfilled = summary_of(*SAMPLES, "--state", "state"), summary_of(*SAMPLES)

    assert joined["verified"] == joined["samples"] == backfilled["samples"] > 0
    assert backfilled["verified"] == 0


@pytest.mark.parametrize("until", ["2025-03-01T10:00:30Z", "2025-03-01 11:00:30+01:00", "1740823230000"])
def test_until_leaves_open_windows_pending(starter, until):
    summary = summary_of(*SAMPLES, "--until", until)

    assert set(pq.read_table("samples.parquet")["request_id"].to_pylist()) == {"r1"}
    assert summary["left_out"] == {"pending": summary["impressions"] - summary["samples"]}


def test_labels_selects_labels(starter):
    append(
        "skewless.yaml", "      fast: {source: clicks, within: 1m}\n      slow: {source: clicks, within: 1d}"
    )

    assert set(summary_of(*SAMPLES, "--labels", "fast, slow")["labels"]) == {"fast", "slow"}
    assert "clicked" not in pq.read_schema("samples.parquet").names


def test_check_exits_with_1_and_names_the_feature_that_differs(starter):
    run(*REPLAY)
    edit("data/items.csv", "audio,249", "audio,2")

    result = run(*CHECK, status=1)

    assert "price_bucket" in result.stdout
    assert "item_ctr" not in result.stdout
    assert json.loads(Path("report/report.json").read_text())["mismatched_rows"] > 0


def test_a_check_of_nothing_fails(starter):
    run("materialize", ".", "--state", "state")

    assert "Nothing was compared" in run(*CHECK, status=1).stdout


def test_summaries_name_the_same_things_alike(starter):
    about = {"plan": summary_of("validate", ".")["plan"], "scene": "feed", "state": "state"}
    served = (".", "--scene", "feed", "--state", "state")
    commands = [
        REPLAY,
        ("samples", *served, "--out", "out/samples.parquet"),
        ("check", *served, "--out", "out/report"),
        ("explain", *served, "--request-id", "r1", "--feature", "item_ctr"),
        ("advise", *served),
    ]

    for command in commands:
        summary = summary_of(*command)
        assert {name: summary[name] for name in about} == about, command
        assert isinstance(summary["warnings"], list)


def test_bad_rows_are_counted_and_kept_beside_the_output(starter):
    append("data/clicks.csv", "r1,u1,seven,1.0,2025-03-01T09:00:00Z")
    assert "clicks.csv:12" in refusal_of(*BACKFILL, "--out", "out/features.parquet")
    assert not Path("out").exists()

    edit("skewless.yaml", "path: data/clicks.csv", "path: data/clicks.csv\n    max_bad_rows: 0.2")
    summary = summary_of(*BACKFILL, "--out", "out/features.parquet")

    assert summary["bad_rows"]["clicks"] == 1
    [quarantined] = Path("out/features.parquet.quarantine").iterdir()
    assert "seven" in quarantined.read_text()


def test_a_join_that_finds_nothing_is_shown_and_warned_of(starter):
    Path("other.csv").write_text("item_id,category,price,updated_at\n99,toys,1,2025-01-01\n")

    result = run(*BACKFILL, "--out", "out.parquet", "--source", "items=other.csv")

    assert ["item_profile", "0%"] in [line.split() for line in result.stdout.splitlines()]
    assert "item_profile" in result.stderr


def test_data_stands_in_for_the_data_folder(starter):
    run(*BACKFILL, "--out", "before.parquet")
    moved = Path("data").rename("../moved")

    run("backfill", *FEED, "--rows", moved / "requests.csv", "--out", "after.parquet", "--data", moved)

    assert pq.read_table("after.parquet").equals(pq.read_table("before.parquet"))


@pytest.mark.parametrize(
    "out",
    ["data/requests.csv", "data/../data/items.csv", "data", ".", "skewless.yaml", "data/clicks-new.csv"],
)
def test_an_output_may_not_overwrite_or_become_an_input(starter, out):
    edit("skewless.yaml", "data/clicks.csv", "data/clicks*.csv")
    before = {path: path.read_bytes() for path in starter.rglob("*.*")}

    assert "would overwrite" in refusal_of(*BACKFILL, "--out", out)
    assert {path: path.read_bytes() for path in starter.rglob("*.*")} == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("validate", "nowhere"), "nowhere"),
        (("backfill", ".", "--scene", "fed", *ROWS, "--out", "o"), "did you mean 'feed'"),
        (("backfill", *FEED, "--rows", "absent.csv", "--out", "o"), "absent.csv"),
        (("backfill", *FEED, "--rows", "data/items.csv", "--out", "o"), "user_id"),
        ((*BACKFILL, "--out", "o", "--time-column", "when"), "when"),
        ((*BACKFILL, "--out", "o", "--source", "items"), "NAME=PATH"),
        ((*BACKFILL, "--out", "o", "--source", "item=x.csv"), "did you mean 'items'"),
        ((*BACKFILL, "--out", "skewless.yaml/o"), "skewless.yaml"),
        ((*REPLAY, "--out", "skewless.yaml/o"), "not a folder"),
        ((*SAMPLES, "--until", "yesterday"), "--until"),
        ((*SAMPLES, "--labels", "click"), "did you mean 'clicked'"),
        ((*SAMPLES, "--state", "absent"), "absent"),
        (("replay", *FEED, *ROWS, "--state", "data"), "empty state folder"),
        (("materialize", ".", "--state", "data"), "data"),
        (CHECK, "state"),
        (("serve", ".", "--state", "state", "--deadline", "0s"), "longer than 0"),
    ],
)
def test_bad_input_gets_a_message_and_leaves_nothing(starter, arguments, message):
    before = set(starter.rglob("*"))

    assert message in refusal_of(*arguments)
    assert set(starter.rglob("*")) == before


@pytest.mark.parametrize(
    ("failure", "status", "message"),
    [
        (KeyboardInterrupt(), 130, "interrupted\n"),
        (OSError(28, "No space left on device", "state"), 2, "error: state: No space left on device\n"),
        (ZeroDivisionError(), 70, "This is a bug in Skewless.\n"),
    ],
)
def test_a_replay_that_stops_midway_leaves_no_state(starter, monkeypatch, failure, status, message):
    def fail(*arguments):
        raise failure

    monkeypatch.setattr("skewless.online.serving.runtime.Runtime.won", fail)

    assert run(*REPLAY, status=status).stderr.endswith(message)
    assert not Path("state").exists()
