import os
import subprocess
import sys
import threading
import time
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import xxhash

from skewless.errors import SkewlessWarning, StateError
from skewless.offline.lookup.state_reader import StateReader
from skewless.online.stage_logs.writer import StageLog
from skewless.online.state.folder import StateFolder
from skewless.pipelines.columns.arrow import from_arrow, to_arrow, to_table
from skewless.pipelines.execution.digest import row_digests
from tests.support.full_disk import files_limited_to
from tests.support.projects import write_project
from tests.support.stage_logs import call_of, log_bare_wins

SCENE = {
    "request": {"user": "string"},
    "candidate": {"item": "int64"},
    "features": ["double"],
    "win": {"score": "float64"},
    "audit": 0.25,
}


def columns(**values):
    return {name: from_arrow(pa.array(value)) for name, value in values.items()}


SERVED = columns(user=["ann"], item=[7, 8, 9], double=[14, 16, 18], place=[3, 2, 1])


def serve(log, plan, call, scene="s", winners=(2, 0)):
    log.request(served := call_of(plan.scenes[scene], call, f"r{call}", SERVED, 1000 - call, 5, 3))
    values = columns(score=[0.5] * len(winners)) if winners else {}
    log.wins(served, np.array(winners, np.int64), values)


def logged_calls(state, scene="s"):
    return [call for logs in StateReader(state).logs(scene) for call in logs.requests.call.tolist()]


@pytest.fixture
def state(tmp_path):
    with closing(StateFolder(tmp_path / "state")) as folder:
        yield folder


@pytest.fixture
def define(tmp_path, state):
    def define(name="s", **changes):
        features = {"double": "item * 2", "place": "request_rank(double)"}
        plan = write_project(tmp_path, {"features": features, "scenes": {name: SCENE | changes}})
        state.save_plan(plan)
        return plan

    return define


def test_requests_and_wins_are_read_back(state, define):
    plan, calls = define(), [2**63 - 1, -(2**63), 0]
    with closing(StageLog(state, plan)) as log:
        for call in calls:
            log.request(call_of(plan.scenes["s"], call, "né", SERVED, 1000, 5, 3))
        serve(log, plan, 1)
        serve(log, plan, 2, winners=())
    [logs] = StateReader(state).logs("s")
    requests, wins = logs.requests, logs.wins
    assert logs.plan.fingerprint == plan.fingerprint
    assert requests.call.tolist() == [*calls, 1, 2]
    assert to_arrow(requests.request_id).to_pylist() == ["né"] * 3 + ["r1", "r2"]
    assert (requests.time_ms.tolist(), requests.pin.tolist()) == ([1000] * 3 + [999, 998], [5] * 5)
    assert to_table(requests.columns).to_pydict() == {"user": ["ann"] * 5}
    assert (wins.call.tolist(), wins.index.tolist()) == ([1, 1], [2, 0])
    assert to_arrow(wins.request_id).to_pylist() == ["r1", "r1"]
    assert to_table(wins.columns).to_pydict() == {"item": [9, 7], "score": [0.5, 0.5]}
    assert to_arrow(wins.digest).to_pylist() == row_digests(plan.scenes["s"], SERVED)[[2, 0]].tolist()
    assert log.stats()["bytes_written"] == StateReader(state).log_bytes("s") > 0


def test_the_audit_share_goes_by_the_hash_of_the_request_id(state, define):
    plan = define(features=["double", "place"])
    with closing(StageLog(state, plan)) as log:
        for call in range(200):
            serve(log, plan, call)
    [logs] = StateReader(state).logs("s")
    audited = [call for call in range(200) if xxhash.xxh64_intdigest(f"r{call}".encode()) < 2**62]
    count = len(audited)
    assert logs.audits.call.tolist() == np.repeat(audited, 2).tolist()
    assert to_table(logs.audits.columns).to_pydict() == {"double": [18, 14] * count, "place": [1, 3] * count}
    assert logs.candidates.index.tolist() == [0, 1, 2] * count
    assert to_table(logs.candidates.columns).to_pydict() == {
        "item": [7, 8, 9] * count,
        "double": [14, 16, 18] * count,
    }


def test_a_win_whose_served_values_are_gone_has_no_digest(state, define):
    plan = define(audit=1)
    with closing(StageLog(state, plan)) as log:
        log_bare_wins(log, plan, plan.scenes["s"], 1, "r1", columns(item=[7, 8]), np.array([1]))
    [logs] = StateReader(state).logs("s")
    assert to_table(logs.wins.columns).to_pydict() == {"item": [8], "score": [None]}
    assert not logs.wins.digest.valid.any() and not len(logs.audits.call)


def test_records_reach_the_disk_with_no_flush(state, define):
    plan = define()
    with closing(StageLog(state, plan)) as log:
        serve(log, plan, 1)
        deadline = time.monotonic() + 60
        while not logged_calls(state) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert logged_calls(state) == [1]


@pytest.mark.slow
def test_records_reach_the_disk_when_the_program_ends_without_closing(state, define):
    code = f"""
from skewless.offline.lookup.state_reader import StateReader
from skewless.online.stage_logs.call import SceneCall
from skewless.online.stage_logs.writer import StageLog
from skewless.pipelines.columns.column import Column
plan = StateReader({str(state.path)!r}).plan({define().fingerprint!r})
nulls = {{name: Column.nulls(type, 1) for name, type in plan.scenes["s"].request.items()}}
StageLog({str(state.path)!r}, plan).request(SceneCall(plan.scenes["s"], None, 42, "r", 0, nulls, 0, 0))
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert logged_calls(state) == [42]


def test_threads_that_wait_for_a_small_buffer_lose_nothing(state, define):
    plan = define()
    with closing(StageLog(state, plan, wait_when_full=True, buffer_bytes=20_000)) as log:
        threads = [
            threading.Thread(target=lambda i=i: [serve(log, plan, call) for call in range(i, 400, 4)])
            for i in range(4)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert sorted(logged_calls(state)) == list(range(400))
    assert log.stats()["records_dropped"] == log.stats()["bytes_buffered"] == 0


def test_a_stalled_disk_stalls_no_request_and_refuses_the_wins_that_it_has_no_room_for(
    state, define, monkeypatch, caplog
):
    plan, disk_is_back = define(audit=0), threading.Event()
    monkeypatch.setattr(os, "fsync", lambda descriptor: disk_is_back.wait(60))
    with closing(StageLog(state, plan, buffer_bytes=5_000)) as log:
        for call in range(100):
            serve(log, plan, call, winners=())
        last = call_of(plan.scenes["s"], 99, "r99", SERVED)
        with pytest.raises(StateError, match="the disk is 5,000 bytes behind"):
            log.wins(last, np.array([0]), {})
        stalled = log.stats()
        disk_is_back.set()
        log.flush()
        assert 99 not in logged_calls(state)
        log.wins(last, np.array([0]), {})

    assert stalled["bytes_buffered"] < 6_000
    assert log.stats()["records_written"] + stalled["records_dropped"] == 102
    assert "records were dropped" in caplog.text
    assert logged_calls(state)[-1] == 99, "the win did not bring its dropped request along"


def test_a_failed_write_is_tried_again(state, define, caplog):
    plan = define(audit=0)
    with closing(StageLog(state, plan)) as log:
        serve(log, plan, 1)
        log.flush()
        with files_limited_to(50), pytest.raises(StateError, match="File too large"):
            serve(log, plan, 2)
            log.flush()
        log.flush()
        serve(log, plan, 3)

    assert logged_calls(state) == [1, 2, 3]
    assert (log.stats()["records_failed"], log.stats()["records_written"]) == (0, 6)
    assert "were not written" in caplog.text
    with pytest.raises(StateError, match="closed"):
        serve(log, plan, 4)


def test_records_that_cannot_be_written_by_the_end_are_counted_and_warned_of(state, define):
    plan = define(audit=0)
    log = StageLog(state, plan)
    with files_limited_to(50), pytest.warns(SkewlessWarning, match="2 stage log records.*File too large"):
        serve(log, plan, 1)
        log.close()

    assert log.stats()["records_failed"] == 2


def test_writers_keep_to_their_own_files_so_a_torn_one_costs_only_its_tail(state, define):
    old, new = define(audit=0), define(audit=0, request={"user": "string"}, features=["double", "place"])
    with closing(StageLog(state, old)) as first, closing(StageLog(state, new)) as second:
        for log, plan, call in [(first, old, 1), (second, new, 2), (first, old, 3)]:
            serve(log, plan, call, winners=())
            log.flush()
    torn, other = sorted(state.path.glob("logs/*/*"))
    os.truncate(torn, torn.stat().st_size - 1)
    found = {logs.plan.fingerprint: logs.requests.call.tolist() for logs in StateReader(state).logs("s")}
    assert found == {old.fingerprint: [1], new.fingerprint: [2]}

    other.write_bytes(other.read_bytes().replace(b"r2", b"r3"))
    with pytest.raises(StateError, match=f"{other.name} is damaged: the frame at byte 0"):
        logged_calls(state)


@pytest.mark.parametrize("name", ["../../outside", "/", "ß" * 300, "S"])
def test_any_scene_name_stays_inside_the_logs_folder(state, define, name):
    plan = define()
    plan = replace(plan, fingerprint="odd", scenes={name: replace(plan.scenes["s"], name=name)})
    state.save_plan(plan)
    with closing(StageLog(state, plan)) as log:
        serve(log, plan, 1, scene=name)
    assert len(list(state.path.glob("logs/*/*.log"))) == 1
    assert (logged_calls(state, name), logged_calls(state)) == ([1], [])


def test_frames_also_reach_a_sink_and_one_that_fails_costs_the_files_nothing(state, define):
    plan, frames = define(audit=0), []
    working = SimpleNamespace(write=lambda batch, frame: frames.append(frame), flush=lambda: None)
    broken = SimpleNamespace(write=lambda batch, frame: None, flush=lambda: 1 / 0)
    with closing(StageLog(state, plan, sinks=[broken, working])) as log:
        serve(log, plan, 1)

    [file] = state.path.glob("logs/*/*.log")
    assert (b"".join(frames), logged_calls(state)) == (file.read_bytes(), [1])
    assert log.stats()["sink_failures"] >= 1
