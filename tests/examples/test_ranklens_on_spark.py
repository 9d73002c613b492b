"""The start of the log; with SKEWLESS_TEST_SPARK=1, all of it."""

import gzip
import os
from itertools import islice

import pyarrow.parquet as pq
import pytest

from tests.examples.test_examples import ROOT, real_data
from tests.support.cli import run, summary_of
from tests.support.engines import shared_spark

pytestmark = pytest.mark.slow

LINES = None if os.environ.get("SKEWLESS_TEST_SPARK") == "1" else 6_000
COLUMNS = ["request_id", "request_time", "user", "item"]
ORDER = [("request_id", "ascending"), ("item", "ascending")]


def test_samples_backfill_and_check_are_those_of_one_process(tmp_path):
    with gzip.open(real_data("ranklens") / "events.jsonl.gz") as log:
        (tmp_path / "events.jsonl.gz").write_bytes(gzip.compress(b"".join(islice(log, LINES)), 1))
    shared_spark()
    project = [ROOT / "examples/ranklens", "--data", tmp_path, "--scene", "films"]
    state, found = ["--state", tmp_path / "state"], {}
    run("replay", *project, *state)

    for engine in ("local", "spark"):
        out, on = tmp_path / engine, ["--engine", engine]
        samples = summary_of(
            "samples", *project, *state, *on, "--until", "2021-11-16", "--out", out / "samples"
        )
        if engine == "local":
            rows = pq.read_table(out / "samples", columns=COLUMNS)
            pq.write_table(rows, tmp_path / "rows.parquet", row_group_size=len(rows) // 3)
        run("backfill", *project, *on, "--rows", tmp_path / "rows.parquet", "--out", out / "backfill")
        report = summary_of("check", *project, *state, *on, "--out", out / "report")
        tables = [pq.read_table(out / name).sort_by(ORDER) for name in ("samples", "backfill")]
        found[engine] = tables, samples["labels"], samples["left_out"], report["funnel"], report["verdict"]
        assert samples["verified"] == samples["samples"] == report["rows"] > 5_000

    assert found["spark"] == found["local"]
