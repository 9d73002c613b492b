"""An ingested batch is whole or absent after `kill -9`, and present once the call has returned."""

import subprocess
import sys
import time
from random import Random

import pytest

import skewless
from tests.support.projects import write_project
from tests.support.timeline import Clock

KEYS = 300
NOW_MS = 1_700_000_000_000

DEFINITIONS = {
    "sources": {
        "events": {
            "kind": "events",
            "time": {"column": "t", "unit": "ms"},
            "id": "e",
            "columns": {"e": "int64", "batch": "int64", "k": "int64"},
        }
    },
    "groups": {
        "by_key": {
            "source": "events",
            "key": ["k"],
            "features": {"batches": {"agg": "count", "windows": ["1d"]}},
        },
        "overall": {
            "source": "events",
            "key": [],
            "features": {"rows": {"agg": "histogram", "of": "batch", "windows": ["all"]}},
        },
    },
    "scenes": {
        "s": {
            "request": {"user": "string"},
            "candidate": {"k": "int64"},
            "features": ["batches_1d", "rows_all"],
        }
    },
}

# Each batch has one event for every key. The writer first repeats the last batch that it saw confirmed.
WRITER = f"""
import sys, skewless
folder, first = sys.argv[1], int(sys.argv[2])
with skewless.Online(skewless.load(folder), folder + "/state", clock=lambda: {NOW_MS}) as online:
    for batch in range(first, first + 10_000):
        rows = [dict(e=batch * {KEYS} + k, batch=batch, k=k, t={NOW_MS - 1}) for k in range({KEYS})]
        online.ingest("events", rows)
        print(batch, flush=True)
"""


def last_batch_confirmed_before_a_kill(folder, first: int, rng: Random) -> int:
    command = [sys.executable, "-c", WRITER, str(folder), str(first)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as writer:
        try:
            confirmed = [writer.stdout.readline() for _ in range(rng.randint(2, 6))]
            time.sleep(rng.random() * 0.02)
        finally:
            writer.kill()
        return int([*confirmed, *writer.stdout.read().split()][-1])


@pytest.mark.slow
def test_a_batch_is_whole_or_absent_and_a_confirmed_one_is_present(tmp_path):
    plan = write_project(tmp_path, DEFINITIONS)
    rng, confirmed = Random(0), 0

    for _ in range(6):
        confirmed = last_batch_confirmed_before_a_kill(tmp_path, confirmed, rng)

        with skewless.Online(plan, tmp_path / "state", clock=Clock(NOW_MS)) as online:
            served = online.request("s", {"user": "u"}, {"k": list(range(KEYS))}, request_id="r").to_arrow()
        rows_by_batch = dict(served["rows_all"][0].as_py())
        assert len(rows_by_batch) in (confirmed + 1, confirmed + 2)
        assert rows_by_batch == dict.fromkeys(range(len(rows_by_batch)), KEYS)
        assert served["batches_1d"].to_pylist() == [len(rows_by_batch)] * KEYS
