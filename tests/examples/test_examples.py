"""Runs the commands in each example's README, and looks at what they leave."""

import csv
import gzip
import json
import os
import re
import subprocess
import sys
from collections import Counter
from datetime import timedelta
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.support.ports import free_port

ROOT = Path(__file__).parents[2]
REAL_DATA = Path(os.environ.get("SKEWLESS_DATA", ROOT.parent / "shared" / "data"))

pytestmark = pytest.mark.slow


def real_data(name):
    if not (REAL_DATA / name).is_dir():
        pytest.skip(f"needs the folder {name} in $SKEWLESS_DATA; see examples/{name}/README.md")
    return REAL_DATA / name


def follow_readme(name, folder, data=""):
    """Returns the example's output folder. `folder` stands in for the repository's root."""
    (folder / "examples").symlink_to(ROOT / "examples")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "examples" / name / "README.md").read_text(), re.DOTALL)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "DATA": str(data), "PYTHONPATH": str(ROOT)}
    environment["PORT"] = str(free_port())
    command = ["sh", "-ec", "".join(blocks)]
    finished = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    (folder / "printed.txt").write_text(finished.stdout)
    return folder / "out" / name


def verified_samples(out):
    samples, report = (
        pq.read_table(out / "samples.parquet"),
        json.loads((out / "report/report.json").read_text()),
    )
    assert set(samples["verified"].to_pylist()) == {True}
    assert (report["rows"], report["mismatched_rows"]) == (samples.num_rows, 0)
    assert all(feature["compared"] for feature in report["features"].values())
    return samples, list(report["features"])


def json_lines(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return list(map(json.loads, lines))


def test_ranklens(tmp_path):
    data = real_data("ranklens")

    samples, features = verified_samples(follow_readme("ranklens", tmp_path, data))

    assert samples.num_rows == 235_200
    assert len(features) >= 20
    assert [name for name in features if len(set(map(str, samples[name][::97].to_pylist()))) < 2] == []
    clicks = [event for event in json_lines(data / "events.jsonl.gz") if event["event"] == "interaction"]
    rows = samples.select(["request_id", "item", "clicked"]).to_pylist()
    liked = {(row["request_id"], row["item"]) for row in rows if row["clicked"]}
    assert liked == {(click["ranking"], click["item"]) for click in clicks}
    printed = re.findall(r"(\S+) +AUC (\S+) +NDCG@10 (\S+)", (tmp_path / "printed.txt").read_text())
    metrics = {name: (float(auc), float(ndcg)) for name, auc, ndcg in printed}
    assert all(ours > theirs for ours, theirs in zip(metrics["Model"], metrics["Popularity"], strict=True))
    live = json.loads((tmp_path / "out/ranklens/live-report/report.json").read_text())
    assert (live["passed"], live["rows"], live["scores"]["compared"]) == (True, 1_000, 1_000)


def test_skew():
    command = [sys.executable, ROOT / "examples/skew/measure.py", "--seeds", "1", "--visits", "100"]

    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout

    aucs = [float(row.split("|")[2].split()[0]) for row in printed.splitlines()[2:]]
    staged, naive, difference, believed = aucs
    assert difference == pytest.approx(staged - naive, abs=2e-4)
    assert len({staged, naive, believed}) == 3
    assert min(staged, naive, believed) > 0.5


def test_open_bandit(tmp_path):
    data = real_data("open_bandit")

    samples = pq.read_table(follow_readme("open_bandit", tmp_path, data) / "samples.parquet").to_pylist()

    logs = [gzip.decompress(path.read_bytes()).decode().splitlines() for path in data.glob("*.csv.gz")]
    logged = Counter((int(row["item_id"]), int(row["click"])) for log in logs for row in csv.DictReader(log))
    assert Counter((row["item_id"], row["clicked"]) for row in samples) == logged
    assert len(samples) == 20_000
    assert not any(row["verified"] or row["item_feature_0"] is None for row in samples)


def test_ads(tmp_path):
    out = follow_readme("ads", tmp_path)

    samples = verified_samples(out)[0].to_pylist()

    events = json_lines(out / "data/events.jsonl")
    taps = {(event["ctx"]["rid"], event["ad"]) for event in events if event["type"] == "tap"}
    assert len(samples) == 3_000
    assert {(row["request_id"], row["ad_id"]) for row in samples if row["clicked"]} == taps
    assert {(row["clicked"], row["installed"]) for row in samples} == {(0, None), (1, 0), (1, 1)}
    assert {row["revenue_cents"] for row in samples} >= {None, 0, 99, 499}
    assert all(row["bid"] > 0 for row in samples)
    assert pq.read_table(out / "clicks.parquet").num_rows == 3_000


def test_din(tmp_path):
    samples, features = verified_samples(follow_readme("din", tmp_path))

    rows = samples.to_pylist()
    sequences = [name for name in features if name.startswith("history_")]
    assert all(len({len(row[name]) for name in sequences}) == 1 for row in rows)
    assert any(True in row["history_same_category"] for row in rows)
    for row in rows:
        same = [category == row["target_category_id"] for category in row["history_category_ids"]]
        assert row["history_same_category"] == same


def test_fraud(tmp_path):
    out = follow_readme("fraud", tmp_path)

    samples = verified_samples(out)[0].to_pylist()

    for row in samples:
        ages = [
            row["request_time"] - other["request_time"]
            for other in samples
            if other["card_id"] == row["card_id"]
        ]
        assert row["card_payments_5m"] == sum(timedelta() < age <= timedelta(minutes=5) for age in ages)
    chargebacks = (out / "data/chargebacks.csv").read_text().splitlines()[1:]
    assert {row["request_id"] for row in samples if row["fraud"]} == {
        line.split(",")[0] for line in chargebacks
    }


def test_streaming(tmp_path):
    samples = pq.read_table(follow_readme("streaming", tmp_path) / "samples").to_pydict()

    assert len(samples["verified"]) >= 600
    assert (set(samples["verified"]), set(samples["clicked"])) == ({True}, {0, 1})
