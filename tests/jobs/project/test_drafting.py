import csv
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import skewless
from tests.support.cli import refusal_of, run, summary_of

TIMES = ["2024-03-01T08:00:00Z", "2024-03-02T08:00:00Z"]


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_csv(columns, name="log.csv"):
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return name


def drafted(log, *options):
    """The draft's plan, and the samples that it gives as it is."""
    assert summary_of("init", "project", "--from", log, *options)["warnings"] == []
    run("samples", "project", "--scene", "main", "--until", "2100-01-01", "--out", "samples.parquet")
    return skewless.load("project"), pq.read_table("samples.parquet").to_pydict()


def test_a_click_log_becomes_a_labelled_training_set():
    columns = {
        "Event Time": TIMES,
        "userId": ["a", "b"],
        "Product-ID": [7, 7],
        "is_click": [1, 0],
        "weight": [2, 3],
    }

    plan, samples = drafted(write_csv(columns))

    assert (list(plan.scene("main").request), list(plan.scene("main").candidate)) == (
        ["user_id"],
        ["product_id"],
    )
    assert samples["is_click"] == [1, 0]
    assert samples["item_events_7d"] == [0, 1]
    assert (samples["weight_2"], samples["weight"]) == ([2, 3], [1.0, 1.0])


@pytest.mark.parametrize(
    ("values", "type"),
    [
        (["1", ""], "int64"),
        (["9007199254740993", "-2"], "int64"),
        (["007", "7"], "string"),
        (["123456789012345678901", "1"], "string"),
        (["0.0", "1.0"], "float64"),
        (["1", "2e3"], "float64"),
        (["true", "FALSE"], "bool"),
        (["2020-01-01", "2020-01-02"], "timestamp"),
        (["a", "1"], "string"),
        (["", ""], "string"),
    ],
)
def test_the_type_of_text_is_guessed_without_losing_anything(values, type):
    plan, _ = drafted(write_csv({"ts": TIMES, "value": values}))

    assert str(plan.source("log").types["value"]) == type


@pytest.mark.parametrize("per_second", [1, 10**3, 10**6, 10**9])
def test_a_numeric_time_gets_its_unit_and_a_long_id_is_not_taken_for_one(per_second):
    _, samples = drafted(write_csv({"order": [1_600_000_000], "ts": [1_709_280_000 * per_second]}))

    assert samples["request_time"][0].isoformat() == "2024-03-01T08:00:00+00:00"


def test_ids_that_were_written_as_floats_are_still_keys():
    _, samples = drafted(write_csv({"ts": TIMES, "item_id": ["7.0", "7.0"]}))

    assert samples["item_events_7d"] == [0, 1]


def test_nested_json_with_ids_and_an_arrival_time():
    event = {"event_id": "e", "received_at": TIMES[1], "at": TIMES[0], "tags": ["x"], "ads": [{"id": 1}]}
    line = json.dumps({**event, "ctx": {"rid": 5, "user": "u"}, "clicked": True})
    Path("log.jsonl").write_text(f"{line}\n{line}\n")

    plan, samples = drafted("log.jsonl")

    assert (plan.source("log").time.column, plan.source("log").arrival.column) == ("at", "received_at")
    assert (samples["request_id"], samples["ctx_user"], samples["tags"]) == (["5"], ["u"], [["x"]])


def test_parquet_keeps_its_types():
    times = pa.array([1_709_280_000], pa.timestamp("s"))
    pq.write_table(pa.table({"when": times, "sku": pa.array([3], pa.uint8()), "price": [2.0]}), "log.parquet")

    plan, _ = drafted("log.parquet")

    assert {name: str(type) for name, type in plan.source("log").types.items()} == {
        "sku": "int64",
        "price": "float64",
    }


def test_odd_column_and_file_names_stay_text():
    names = [
        'a: "b" # c',
        "x\ny: 1",
        "{{ 7 * 7 }}",
        "class",
        "1st",
        "价格",
        "😀",
        "a.b",
        "a b",
        "null",
        "item_rate",
    ]

    _, samples = drafted(write_csv({"ts": TIMES[:1], **{name: [name] for name in names}}, "my [1] #log.csv"))

    assert all([name] in samples.values() for name in names)


def test_a_log_of_times_alone():
    _, samples = drafted(write_csv({"ts": TIMES}))

    assert samples["all_events_7d"] == [0, 1]


def test_what_is_ambiguous_is_not_guessed():
    log = write_csv({"date": ["03/04/2024"], "price": ["1,500"]})

    price, date = summary_of("init", "project", "--from", log)["warnings"]

    assert "decimal" in price
    assert "`format`" in date


def test_a_time_column_that_cannot_be_guessed_can_be_named():
    log = write_csv({"a": [1_600_000_000], "b": [1_700_000_000]})
    assert "--time-column" in refusal_of("init", "project", "--from", log)
    assert not Path("project").exists()

    plan, _ = drafted(log, "--time-column", "b")

    assert plan.source("log").time.column == "b"


def test_a_log_that_mixes_kinds_of_row_is_flagged_with_the_filter_to_add():
    log = write_csv({"ts": [*TIMES, TIMES[1]], "Event Type": ["buy", "view", "view"]})

    (warning,) = summary_of("init", "project", "--from", log)["warnings"]
    draft = Path("project/skewless.yaml")
    draft.write_text(draft.read_text().replace("# where:", "where:"))

    assert "'Event Type' is 'view', 'buy'" in warning
    assert summary_of("samples", "project", "--scene", "main", "--out", "s.parquet")["samples"] == 2


@pytest.mark.parametrize("ids", [{"request_id": ["r1", "r1", "r1", "r1", "r2"]}, {}])
def test_the_other_kinds_of_row_become_labels_of_the_impressions(ids):
    times = [*(f"2024-03-01 08:0{minute}" for minute in range(4)), TIMES[1]]
    kinds = ["Page View", "Page View", "click", "item", "Page View"]
    log = write_csv({"ts": times, "action": kinds, "user": ["a"] * 5, "item": [1, 2, 2, 1, 2], **ids})

    _, samples = drafted(log)

    assert (samples["item"], samples["click"], samples["item_2"]) == ([1, 2, 2], [0, 1, 0], [1, 0, 0])
    assert (samples["item_events_7d"], samples["item_rate"][2]) == ([0, 0, 1], 2 / 21)


def test_the_guesses_are_told_and_an_id_goes_before_a_number():
    columns = {"ts": TIMES, "track_number": [1, 2], "track_id": [8, 9], "Customer No": [3, 4]}

    guesses = summary_of("init", "project", "--from", write_csv(columns))["guesses"]

    assert guesses == {
        "time": "ts",
        "request_id": None,
        "user": "Customer No",
        "item": "track_id",
        "label": None,
    }


def test_the_steps_that_a_draft_prints_run_on_a_log_with_no_request_ids(monkeypatch):
    log = write_csv({"ts": [*TIMES, TIMES[1]], "user": ["a"] * 3, "item": [1, 2, 2]})
    steps = summary_of("init", "project", "--from", log)["next"]
    monkeypatch.chdir("project")

    *_, checked = (summary_of(*step.split()[1:]) for step in steps)

    assert (checked["rows"], checked["mismatched_rows"]) == (3, 0)


@pytest.mark.parametrize(
    "command", [["backfill"], ["backfill", "--engine", "spill"], ["replay", "--state", "state"]], ids=" ".join
)
@pytest.mark.parametrize(
    ("times", "settings"),
    [
        ([1_709_280_000, 1_709_366_400], ""),
        (["01.03.2024 09:00", "02.03.2024 09:00"], ', format: "%d.%m.%Y %H:%M", zone: Europe/Berlin'),
    ],
)
def test_a_log_given_as_rows_has_its_times_read_as_its_source_declares(command, times, settings):
    log = write_csv({"ts": times, "user": ["a", "a"]})
    run("init", "project", "--from", log)
    draft = Path("project/skewless.yaml")
    draft.write_text(draft.read_text().replace('column: "ts"', f'column: "ts"{settings}'))
    command = [*command, "project", "--scene", "main", "--rows", log, "--out", "out.parquet"]
    assert "give --time-column (in Python, `time_column`) one of ts, user" in refusal_of(*command)

    run(*command, "--time-column", "ts")

    rows = pq.read_table("out.parquet").to_pydict()
    assert [time.isoformat().replace("+00:00", "Z") for time in rows["ts"]] == TIMES
    assert rows["user_events_7d"] == [0, 1]


def test_a_torn_line_does_not_stop_the_draft():
    Path("log.csv").write_text(f"ts,user\n{TIMES[0]},a\n2024-03\n{TIMES[1]},b\n")

    (warning,) = summary_of("init", "project", "--from", "log.csv")["warnings"]

    assert "log.csv:3" in warning
    assert "set `max_bad_rows`" in warning


def test_a_log_shorter_than_the_drafted_delay_is_told_why_nothing_hits():
    times = ["2024-03-01 10:00:00", "2024-03-01 10:30:00"]
    run("init", "project", "--from", write_csv({"ts": times, "user": ["a", "a"], "click": [1, 0]}))

    (warning,) = summary_of("samples", "project", "--scene", "main", "--out", "s.parquet")["warnings"]

    assert "by its `arrival` or `delay`, source 'log' arrives from 2024-03-01T11:00:00.000Z" in warning


@pytest.mark.parametrize("text", ["", "ts,user\n"])
def test_a_log_with_no_rows_is_refused(text):
    Path("log.csv").write_text(text)

    assert "no rows to guess from" in refusal_of("init", "project", "--from", "log.csv")
