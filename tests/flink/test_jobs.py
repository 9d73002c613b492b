"""Both jobs on Flink, against batch `samples` and `check`."""

import json
import os
import signal
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pyflink
import pytest

from tests.support.cli import refusal_of
from tests.support.ports import free_port
from tests.support.redis_server import PASSWORD, RedisServer
from tests.support.streams import demo_traffic, finished, ranklens_traffic, started
from tests.support.switching_streams import assert_ingest_follows, assert_samples_follow
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

FLINK = ["--engine", "flink", "--flink", "execution.checkpointing.interval=500ms"]
PATIENCE_S = 400


def test_samples_of_the_demo_after_a_kill_just_after_a_checkpoint_and_after_a_savepoint(tmp_path, kafka):
    traffic, out = demo_traffic(tmp_path, kafka), tmp_path / "out"
    command = [*traffic.samples(kafka, out), *FLINK, "--roll", "1ms", "--idle", "1h"]

    def parts():
        return set(out.glob("part-*"))

    def checkpoints():
        return set(traffic.state.glob("streams/*/*/checkpoints/*/chk-*/_metadata"))

    traffic.send(kafka, 0, 0.4)
    with started(*command, "--parallelism", 2) as job:
        eventually(lambda: parts() or job.poll() is not None, timeout_s=PATIENCE_S)
        assert job.poll() is None, job.stderr.read()
        traffic.send(kafka, 0.4, 0.6)
        before = checkpoints()
        eventually(lambda: checkpoints() - before)
    before = parts()
    traffic.send(kafka, 0.6, 0.8)
    with started(*command, "--parallelism", 2) as job:
        eventually(lambda: parts() - before or job.poll() is not None, timeout_s=PATIENCE_S)
        halfway = finished(job, stop=True)
    assert list(traffic.state.glob("streams/*/*/savepoints/*/_metadata")) and not checkpoints()
    traffic.send(kafka, 0.8, 1)
    with started(*command, *traffic.to_the_end, "--parallelism", 1) as job:
        summary = finished(job)

    assert 0 < halfway["samples"] < summary["samples"]
    traffic.assert_same_samples(out, summary)


def test_parallel_ingest_of_the_demo_into_redis(tmp_path, kafka):
    traffic, state = demo_traffic(tmp_path, kafka), tmp_path / "live"
    command = [*traffic.ingest(kafka, state), *FLINK, "--parallelism", 2, "--until-idle", "1s"]
    traffic.send(kafka)
    assert "needs --store redis://" in refusal_of(*command)

    redis = RedisServer(tmp_path)
    try:
        with started(*command, "--store", redis.url) as job:
            summary = finished(job)

        assert summary["messages"] == sum(map(len, traffic.messages.values()))
        traffic.assert_sound_store(state, redis.url)
    finally:
        redis.kill()
    logs = b"".join(path.read_bytes() for path in state.glob("streams/*/log/*"))
    assert logs and PASSWORD.encode() not in logs


def test_ranklens_on_a_standalone_cluster(tmp_path, kafka):
    traffic, out, state = ranklens_traffic(tmp_path, kafka, lists=300), tmp_path / "out", tmp_path / "live"
    traffic.send(kafka)

    with standalone_cluster(tmp_path) as port:
        remote = [*FLINK, "--flink", "rest.address=127.0.0.1", "--flink", f"rest.port={port}"]
        with started(*traffic.ingest(kafka, state), *remote) as job:
            eventually(
                lambda: list(state.glob("streams/*/*/reports/part-*")) or job.poll(), timeout_s=PATIENCE_S
            )
        # That job has outlived its command, and holds the only slot until the next command ends it.
        with started(*traffic.ingest(kafka, state), *remote, "--until-idle", "1s") as job:
            finished(job)
        with started(*traffic.samples(kafka, out), *remote, *traffic.to_the_end) as job:
            summary = finished(job)
        states = [job["state"] for job in json.loads(get(port, "jobs/overview"))["jobs"]]

    assert sorted(states) == ["CANCELED", "FINISHED", "FINISHED"]
    traffic.assert_same_samples(out, summary)
    traffic.assert_sound_store(state)


def test_running_ingest_follows_apply_and_rollback(tmp_path, kafka):
    assert_ingest_follows(tmp_path, kafka, *FLINK)


def test_running_samples_follow_apply_and_rollback(tmp_path, kafka):
    assert_samples_follow(tmp_path, kafka, *FLINK, "--parallelism", 2)


def get(port, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}/{path}", timeout=30) as answer:
        return answer.read()


@contextmanager
def standalone_cluster(folder):
    """A job manager and a task manager from the distribution inside PyFlink, on loopback."""
    home, port = Path(pyflink.__file__).parent, free_port()
    settings = {
        "rest.port": port,
        "jobmanager.rpc.port": free_port(),
        "taskmanager.numberOfTaskSlots": 1,
        "io.tmp.dirs": folder,
        **dict.fromkeys(["rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"], "127.0.0.1"),
    }
    arguments = [word for key, value in settings.items() for word in ("-D", f"{key}={value}")]
    environment = {**os.environ, "FLINK_LOG_DIR": str(folder), "FLINK_PID_DIR": str(folder)}
    environment["FLINK_LIB_DIR"] = str(folder / "lib")
    (folder / "lib").mkdir()
    for jar in [*home.glob("lib/*.jar"), *home.glob("opt/flink-python-*.jar")]:
        (folder / "lib" / jar.name).symlink_to(jar)
    environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    processes = [
        subprocess.Popen(
            ["bash", home / "bin" / script, "start-foreground", *arguments],
            env=environment,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        for script in ("jobmanager.sh", "taskmanager.sh")
    ]
    try:
        eventually(
            lambda: json.loads(get(port, "overview"))["slots-total"], despite=OSError, timeout_s=PATIENCE_S
        )
        yield port
    finally:
        for process in processes:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
