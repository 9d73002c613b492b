import json
import math
import random
import socket
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.cli import refusal_of, run, summary_of
from tests.support.engines import shared_spark
from tests.support.projects import write_project

pytestmark = pytest.mark.slow

DAY_MS = 86_400_000
START_MS = 20_000 * DAY_MS
EVENTS = {"kind": "events", "time": {"column": "ts", "unit": "ms"}, "columns": {"request_id": "string"}}


def test_it_runs_from_a_main_module_that_has_no_file(tmp_path):
    run("init", tmp_path)
    run("samples", tmp_path, "--scene", "feed", "--out", samples := tmp_path / "samples.parquet")
    command = [sys.executable, "-c", "from skewless.jobs.cli import main; main()", "monitor", tmp_path]
    said = subprocess.check_output([*command, "--scene", "feed", "--samples", samples, "--json"])
    assert json.loads(said)["scene"] == "feed"


def project(folder, price=None, code=None, scene=None, shows=None, data=None, **scene_keys):
    definitions = {
        "sources": {"shows": {**EVENTS, "expect": shows}, "clicks": EVENTS},
        "features": {
            "price": {"expr": "cents / 100", "expect": price},
            "code": {"expr": "raw", "expect": code},
        },
        "scenes": {
            "s": {
                "request": {"cents": "int64", "raw": "string"},
                "features": ["price", "code"],
                "impressions": {"source": "shows", "within": "1m"},
                "labels": {"clicked": {"source": "clicks", "within": "1m"}},
                "expect": scene,
                **scene_keys,
            }
        },
    }
    write_project(folder, definitions, data)
    return "monitor", folder, "--scene", "s"


@pytest.fixture
def samples(tmp_path):
    """Two days of 200 rows. On the second, prices are ten times higher and a tenth of them is null."""
    draw = random.Random(0)
    columns = {
        "request_time": pa.array(
            [START_MS + row * DAY_MS // 200 for row in range(400)], pa.timestamp("ms", "UTC")
        ),
        "price": [
            draw.uniform(1, 2) if row < 200 else draw.uniform(10, 20) if row % 10 else None
            for row in range(400)
        ],
        "code": ["007", "7", "7", "7"] * 50 + ["007", "7"] * 100,
        "clicked": [1, 0] * 200,
        "weight": [1.0, 9.0] * 200,
    }
    pq.write_table(pa.table(columns), tmp_path / "samples.parquet")
    return "--samples", tmp_path / "samples.parquet", "--until", START_MS + 2 * DAY_MS


def verdicts(summary):
    return {(one["subject"].split()[1], one["test"]): one["passed"] for one in summary["outcomes"]}


STRICT = {
    "price": {
        "not_null": True,
        "coverage": 0.9,
        "range": [0, 15],
        "max_psi": 0.2,
        "great_expectations": {"expect_column_mean_to_be_between": {"min_value": 10, "max_value": 20}},
    },
    "code": {
        "set": ["007", "7"],
        "great_expectations": {"expect_column_values_to_be_in_set": {"value_set": ["7"]}},
    },
    "scene": {
        "samples": [100, None],
        "freshness": "5m",
        "label_rate": {"clicked": [0.05, 0.15]},
        "max_js": 0.1,
    },
}


def test_expectations_drift_and_rates_are_measured_and_judged_without_a_connection(
    tmp_path, samples, monkeypatch
):
    reached = []
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: reached.append(address))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: reached.append(address))
    command = *project(tmp_path, **STRICT), *samples, "--since", START_MS + DAY_MS, "--out", tmp_path / "out"

    summary = summary_of(*command, status=1)

    assert verdicts(summary) == {
        ("s", "samples"): True,
        ("s", "reference_samples"): True,
        ("s", "freshness"): False,
        ("clicked", "label_rate"): True,
        ("price", "not_null"): False,
        ("price", "coverage"): True,
        ("price", "range"): False,
        ("price", "expect_column_mean_to_be_between"): True,
        ("price", "max_psi"): False,
        ("price", "max_js"): False,
        ("code", "set"): True,
        ("code", "expect_column_values_to_be_in_set"): False,
        ("code", "max_js"): True,
    }
    assert (summary["samples"], summary["freshness_ms"]) == (200, DAY_MS // 200)
    assert summary["label_rates"] == {"clicked": pytest.approx(0.1)}
    js = (0.25 * math.log2(0.25 / 0.375) + 0.75 * math.log2(0.75 / 0.625)) / 2
    js += (0.5 * math.log2(0.5 / 0.375) + 0.5 * math.log2(0.5 / 0.625)) / 2
    assert summary["features"]["code"] == pytest.approx({"coverage": 1, "psi": 0.25 * math.log(3), "js": js})
    assert json.loads((tmp_path / "out/monitor.json").read_text())["outcomes"] == summary["outcomes"]
    metrics = (tmp_path / "out/monitor.prom").read_text().splitlines()
    assert 'skewless_monitor_feature_coverage{feature="price",scene="s"} 0.9' in metrics
    assert 'skewless_monitor_passed{scene="s"} 0.0' in metrics
    assert reached == []


def test_spark_gives_the_same_results(tmp_path, samples):
    shared_spark()
    command = *project(tmp_path, **STRICT), *samples, "--since", START_MS + DAY_MS
    local, spark = (summary_of(*command, "--engine", engine, status=1) for engine in ("local", "spark"))
    assert verdicts(spark) == verdicts(local)
    assert spark | {"outcomes": None} == local | {"outcomes": None}


def test_a_period_with_no_samples_fails_though_no_row_breaks_anything(tmp_path, samples):
    command = project(tmp_path, price={"range": [0, 100]})
    assert "Passed 2 tests, on 400 samples" in run(*command, *samples).stdout
    summary = summary_of(*command, *samples, "--since", START_MS + 5 * DAY_MS, status=1)
    assert verdicts(summary) == {
        ("s", "samples"): False,
        ("price", "range"): True,
    }
    (tmp_path / "empty.jsonl").touch()
    assert summary_of(*command, "--samples", tmp_path / "empty.jsonl", status=1)["samples"] == 0


def test_the_share_of_degraded_samples_can_be_tested(tmp_path):
    name = "expect_column_values_to_be_in_set"
    expected = {"great_expectations": {name: {"column": "degraded", "value_set": [False], "mostly": 0.7}}}
    command = project(tmp_path, scene=expected, when_unavailable="empty")
    columns = {"request_time": [START_MS] * 4, "degraded": [False, False, False, True]}
    pq.write_table(pa.table(columns), tmp_path / "samples.parquet")
    summary = summary_of(*command, "--samples", tmp_path / "samples.parquet")
    assert summary["outcomes"][1]["observed"]["unexpected_count"] == 1


def test_samples_built_from_logs_give_the_join_rate_and_a_sources_age(tmp_path):
    shows = [{"request_id": f"r{n}", "ts": START_MS + 1000} for n in range(4)]
    limits = {"scene": {"join_rate": [0.9, None]}, "shows": {"freshness": "2h"}}
    command = project(tmp_path, **limits, data={"shows": shows, "clicks": shows[:1]})
    (tmp_path / "rows.csv").write_text(
        "request_id,request_time,cents,raw\n" + "".join(f"r{n},{START_MS},1,a\n" for n in range(3))
    )
    state = "--state", tmp_path / "state"
    run("replay", *command[1:], "--rows", tmp_path / "rows.csv", *state)
    until = "--until", START_MS + 3_601_000

    summary = summary_of(*command, *state, *until, status=1)

    assert (summary["join_rate"], summary["source_freshness_ms"]) == (0.75, {"shows": 3_600_000})
    assert verdicts(summary) == {
        ("s", "samples"): True,
        ("s", "join_rate"): False,
        ("shows", "freshness"): True,
    }
    books = run("samples", *command[1:], *state, *until, "--out", tmp_path / "s.parquet", "--json").stdout
    (tmp_path / "books.json").write_text(books)
    files = "--samples", tmp_path / "s.parquet", "--summary", tmp_path / "books.json"
    assert summary_of(*command, *files, *until, status=1)["outcomes"] == summary["outcomes"]


@pytest.mark.parametrize("until", [[], ["--until", "2190-01-01"]])
def test_a_row_from_the_future_makes_nothing_fresh(tmp_path, until):
    times = [START_MS, 80_000 * DAY_MS]
    shows = [{"request_id": "r", "ts": time_ms} for time_ms in times]
    limits = {"scene": {"freshness": "1d"}, "shows": {"freshness": "1d"}}
    command = project(tmp_path, **limits, data={"shows": shows, "clicks": []})
    pq.write_table(pa.table({"request_time": times}), tmp_path / "samples.parquet")

    summary = summary_of(*command, "--samples", tmp_path / "samples.parquet", *until, status=1)

    age_ms = summary["until_ms"] - START_MS
    assert (summary["freshness_ms"], summary["source_freshness_ms"]) == (age_ms, {"shows": age_ms})


@pytest.mark.parametrize(
    ("expect", "message"),
    [
        ({"great_expectations": {"expect_column_mean_to_be_betwen": None}}, "did you mean"),
        ({"great_expectations": {"expect_column_mean_to_be_between": {"least": 1}}}, "least"),
        ({"great_expectations": {"expect_column_values_to_be_null": {"row_condition": "1"}}}, "as code"),
        (
            {"great_expectations": {"expect_query_results_to_match_comparison": {"base_query": "x"}}},
            "as code",
        ),
        (
            {"great_expectations": {"expect_column_values_to_be_null": {"mostly": {"$PARAMETER": "m"}}}},
            "itself",
        ),
        ({"set": ["cheap"]}, "cheap"),
        ({"range": [2, 1]}, "the range is empty"),
    ],
)
def test_a_wrong_expectation_is_refused_with_its_place(tmp_path, samples, expect, message):
    command = project(tmp_path, price={"not_null": True})
    path = tmp_path / "skewless.yaml"
    path.write_text(path.read_text().replace("not_null: true", json.dumps(expect)))
    refusal = refusal_of(*command, *samples)
    assert message in refusal and "skewless.yaml:" in refusal
