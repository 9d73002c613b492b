"""`kill -9` of a server in the middle of a write, while a client sends it events, requests and wins."""

from contextlib import chdir, suppress

import pytest

import skewless
from skewless.pipelines.formats.state_folder import layout
from tests.kills.stepping import APPEND, KILLED, STORE_WRITE, killed_at
from tests.kills.workspace import IS_THOROUGH
from tests.support.cli import summary_of
from tests.support.ports import free_port
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

BATCH_ROWS = 3


def batch(user):
    click = {"request_id": "live", "user_id": user, "item_id": 1, "dwell_s": 1.0}
    return [click | {"ts": f"2025-03-03T00:00:0{row}Z"} for row in range(BATCH_ROWS)]


def acknowledged_until_killed(workspace, launcher, user, kind, step):
    port, acknowledged = free_port(), 0
    command = ("serve", ".", "--state", "state", "--port", str(port), "--deadline", "60s")
    serving = launcher.submit(killed_at, workspace.folder, command, step, kind)
    with skewless.Client(f"http://127.0.0.1:{port}") as client:

        def request():
            return client.features("feed", {"user_id": user, "device": "ios"}, {"item_id": [1, 2]})

        eventually(lambda: serving.done() or request(), despite=skewless.ServiceError)
        with suppress(skewless.ServiceError):
            while True:
                client.ingest("clicks", batch(user))
                acknowledged += BATCH_ROWS
                client.won(request(), [0])
    assert serving.result().status == KILLED and acknowledged
    return acknowledged


@pytest.mark.parametrize("step", range(8, 40, 5) if IS_THOROUGH else [8])
def test_each_acknowledged_batch_counts_once_and_a_restart_clears_what_was_left(step, workspace, launcher):
    kinds = {"torn": APPEND, "unapplied": STORE_WRITE}
    sent = {user: acknowledged_until_killed(workspace, launcher, user, kinds[user], step) for user in kinds}

    for folder, files in {f"state/{layout.SERVING}": 1, f"state/{layout.FOLLOWERS}": 2, "tmp": 2}.items():
        assert len(list((workspace.folder / folder).iterdir())) == files, f"{folder}: not one process's files"
    with chdir(workspace.folder):
        with skewless.Online(skewless.load("."), "state") as online:
            served = {user: online.request("probe", {"user_id": user}, {"item_id": [1]}) for user in kinds}
        samples = summary_of("samples", ".", "--scene", "feed", "--state", "state", "--out", "out/s.parquet")
    counted = {user: one.to_arrow()["user_clicks_all"][0].as_py() for user, one in served.items()}
    assert counted["torn"] in (sent["torn"], sent["torn"] + BATCH_ROWS)
    assert counted["unapplied"] == sent["unapplied"] + BATCH_ROWS
    archived = workspace.seen()["state: rows of clicks"] - workspace.before["state: rows of clicks"]
    assert archived == sum(counted.values())
    assert samples["verified"] == samples["samples"] > 0
