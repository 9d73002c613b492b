"""`kill -9` of a server in the middle of a write, while a client sends it events, requests and wins."""

from contextlib import chdir, suppress
from itertools import count

import pytest

import skewless
from skewless.pipelines.records import layout
from tests.kills.stepping import APPEND, KILLED, STORE_WRITE, killed_at
from tests.kills.workspace import IS_THOROUGH
from tests.support.cli import summary_of
from tests.support.ports import free_port
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

BATCH_ROWS = 3


def batch(number):
    click = {"request_id": f"live{number}", "user_id": "u9", "item_id": 1, "dwell_s": 1.0}
    return [click | {"ts": f"2025-03-03T00:00:0{row}Z"} for row in range(BATCH_ROWS)]


@pytest.mark.parametrize("step", range(4, 40, 5) if IS_THOROUGH else [6])
@pytest.mark.parametrize("kind", [APPEND, STORE_WRITE])
def test_every_acknowledged_batch_counts_once_and_the_logs_still_verify(kind, step, workspace, launcher):
    port, acknowledged = free_port(), 0
    command = ("serve", ".", "--state", "state", "--port", str(port), "--deadline", "60s")
    serving = launcher.submit(killed_at, workspace.folder, command, step, kind)
    with skewless.Client(f"http://127.0.0.1:{port}") as client:

        def request():
            return client.features("feed", {"user_id": "u9", "device": "ios"}, {"item_id": [1, 2]})

        eventually(lambda: serving.done() or request(), despite=skewless.ServiceError)
        with suppress(skewless.ServiceError):
            for number in count():
                client.ingest("clicks", batch(number))
                acknowledged += 1
                client.won(request(), [0])
    assert serving.result().status == KILLED and acknowledged

    with chdir(workspace.folder):
        with skewless.Online(skewless.load("."), "state") as online:
            served = online.request("probe", {"user_id": "u9"}, {"item_id": [1]}).to_arrow()
        samples = summary_of("samples", ".", "--scene", "feed", "--state", "state", "--out", "out/s.parquet")
    counted = served["user_clicks_all"][0].as_py()
    assert counted in (acknowledged * BATCH_ROWS, (acknowledged + 1) * BATCH_ROWS)
    assert workspace.seen()["state: rows of clicks"] == workspace.before["state: rows of clicks"] + counted
    assert samples["verified"] == samples["samples"] > 0
    assert list((workspace.folder / "state" / layout.SERVING).iterdir()) == []
