import json
import os
import resource
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import skewless
from skewless.offline.lookup.state_reader import StateReader
from skewless.online.commit_log.archive import Archive
from tests.support.cli import refusal_of
from tests.support.driver import values, winners_in
from tests.support.service import Service
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

FEED = "scenes/feed/features"


def half_sent(service, body):
    """A connection whose request lacks its last byte."""
    connection = service.connection()
    connection.putrequest("POST", f"/v1/{FEED}")
    connection.putheader("Content-Length", len(body))
    connection.endheaders(body[:-1])
    return closing(connection)


def is_listening(service):
    try:
        return service.get("/healthz").status == 200
    except ConnectionError:
        return False


def test_overload_is_shed(project, tmp_path, items):
    with Service(project, tmp_path, "--max-pending", 1) as service, ThreadPoolExecutor(1) as thread:
        with Archive(tmp_path).locked(60):  # Holds up the first batch.
            first = thread.submit(service.post, "sources/items/events", {"rows": items})
            eventually(lambda: service.metric("pending_requests", lane="write") == [1])
            shed = service.post("sources/items/events", {"rows": items})

        assert (shed.status, shed.headers["retry-after"]) == (429, "1")
        assert first.result().status == 200


def test_sigterm_drains_and_flushes(project, tmp_path, lookup):
    body = json.dumps({**lookup, "request_id": "last"}).encode()
    with Service(project, tmp_path) as service, half_sent(service, body) as waiting:
        assert is_listening(service)  # By now the worker has read the headers, which were sent earlier.
        service.process.terminate()
        eventually(lambda: not is_listening(service))
        waiting.send(body[-1:])

        assert waiting.getresponse().status == 200
        assert service.stop() == 0
        assert all(json.loads(line)["level"] == "info" for line in service.log_text().splitlines())
    (logs,) = StateReader(tmp_path).logs("feed")
    assert logs.requests.request_id.values.tobytes() == b"last"


def test_workers_are_counted_together_replaced_and_never_orphaned(project, tmp_path, lookup):
    def served():
        return service.metric("requests_total", route="features", status="200")

    with Service(project, tmp_path, "--workers", 2, "--deadline", "60s") as service:
        for _ in range(40):
            service.post(FEED, lookup)
        assert (len(served()), sum(served())) == (2, 40)

        os.kill(service.logged("ready")["pid"], signal.SIGKILL)
        service.logged("a worker ended")
        service.wait_until_ready()
        assert {service.post(FEED, lookup).status for _ in range(20)} == {200}

        service.process.kill()
        eventually(lambda: service.log_text().count("logs flushed") == 2)
        assert not is_listening(service)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_state_that_cannot_be_opened_stops_the_service(project, tmp_path, workers):
    (tmp_path / "notes.txt").write_text("mine")
    service = Service(project, tmp_path, "--workers", workers)
    with pytest.raises(AssertionError, match="is not a state folder"), service:
        pass

    assert service.process.returncode == 2


def test_a_port_in_use_is_refused(service, project, tmp_path):
    said = refusal_of("serve", project, "--state", tmp_path, "--port", service.port, "--workers", 2)

    assert f"port {service.port}: Address already in use" in said


def test_the_client_says_when_nothing_answers_and_finds_a_restarted_service(project, tmp_path, lookup):
    with Service(project, tmp_path) as first:
        client, other = skewless.Client(first.url), skewless.Client(first.url)
        answer = client.features("feed", *lookup.values())
    with pytest.raises(skewless.ServiceError, match="no answer from"):
        other.won(answer, [0])

    with Service(project, tmp_path, "--port", first.port) as second, client:
        client.won(answer, [0])
        assert second.metric("wins_total", outcome="matched") == [1]


def win_of(answer):
    return {"token": answer.json["token"], "winners": [0]}


def test_a_win_outlives_the_server_of_its_request_and_the_one_that_acknowledged_it(project, tmp_path, lookup):
    with Service(project, tmp_path) as first:
        first.post("sources/clicks/events", {"rows": [{"user": "u1", "item": 5, "t": 1_740_000_000_000}]})
        answer = first.post(FEED, lookup)
        first.process.kill()
    shutil.rmtree(tmp_path / "logs", ignore_errors=True)
    with Service(project, tmp_path) as second:
        assert second.post("scenes/feed/wins", win_of(answer)).status == 200
        second.process.kill()

    [winners] = winners_in(tmp_path)
    assert (winners.verified.tolist(), values(winners.columns["recent_all"])) == ([True], [[5]])


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit another process's files")
def test_with_a_full_disk_wins_get_503_and_the_service_is_not_ready(project, tmp_path, lookup):
    with Service(project, tmp_path) as service:
        answer = service.post(FEED, lookup)
        limits = resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        refused = service.post("scenes/feed/wins", win_of(answer))
        eventually(lambda: service.get("/readyz").status == 503)
        assert service.post(FEED, lookup).status == 200
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, limits)
        service.wait_until_ready()

        assert (refused.status, service.post("scenes/feed/wins", win_of(answer)).status) == (503, 200)
        assert winners_in(tmp_path)[0].verified.tolist() == [True]
