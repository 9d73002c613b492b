"""Upgrade offers, and callers that stall or trickle."""

import asyncio
import http.client
import json
import resource
import shutil
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, closing, suppress

import pytest
import uvicorn

from skewless.errors import ServiceError
from skewless.online.service.http import connection, uploads
from skewless.online.service.http.uploads import Uploads
from tests.support.service import Service
from tests.support.waiting import eventually

FEED = "/v1/scenes/feed/features"
EVENTS = "/v1/sources/items/events"
OFFERS = {
    "h2c": "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABkAAQAAP__\r\n",
    "websocket": "upgrade: websocket\r\nconnection: keep-alive, upgrade\r\n",
    "tls": "Connection: upgrade\r\nUpgrade: TLS/1.2\r\nUpgrade: other\r\n",
}
JAVA_CALLER = """
import java.net.URI;
import java.net.http.*;
import java.net.http.HttpRequest.BodyPublishers;

class Caller {
    public static void main(String[] arguments) throws Exception {
        var client = HttpClient.newHttpClient();
        var sized = BodyPublishers.ofString(arguments[1]);
        for (var body : java.util.List.of(sized, BodyPublishers.fromPublisher(sized)))
            for (var waits : new boolean[] {false, true}) {
                var request = HttpRequest.newBuilder(URI.create(arguments[0])).expectContinue(waits);
                var answer = client.send(request.POST(body).build(), HttpResponse.BodyHandlers.ofString());
                System.out.println(answer.body());
            }
    }
}
"""


def connect(port):
    caller = socket.create_connection(("127.0.0.1", port), timeout=60)
    caller.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return caller


def head(path, headers):
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n".encode()


def read_reply(stream):
    status = int(stream.readline().split()[1])
    headers = http.client.parse_headers(stream)
    return status, headers, stream.read(int(headers.get("content-length", 0)))


def is_closed(caller):
    with suppress(ConnectionError):
        while caller.recv(1 << 16):
            pass
    return True


@pytest.mark.slow
@pytest.mark.parametrize("offer", OFFERS)
@pytest.mark.parametrize("is_chunked", [False, True])
@pytest.mark.parametrize("way", ["together", "apart", "by bytes", "after 100", "pipelined"])
def test_an_upgrade_offer_is_declined_and_its_body_is_read(service, lookup, offer, is_chunked, way):
    def request(number):
        body = json.dumps({**lookup, "request_id": number}).encode()
        headers = OFFERS[offer] + ("Expect: 100-continue\r\n" if way == "after 100" else "")
        if is_chunked:
            chunks = b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in (body[:9], body[9:], b""))
            return head(FEED, f"{headers}Transfer-Encoding: chunked\r\n"), chunks
        return head(FEED, f"{headers}Content-Length: {len(body)}\r\n"), body

    with connect(service.port) as caller, caller.makefile("rb") as stream:
        if way == "pipelined":
            caller.sendall(b"".join(request(0) + request(1)))
        for number in range(2):
            start, body = request(number)
            if way == "together":
                caller.sendall(start + body)
            elif way == "by bytes":
                for byte in start + body:
                    caller.sendall(bytes([byte]))
            elif way != "pipelined":
                caller.sendall(start)
                if way == "after 100":
                    assert read_reply(stream)[0] == 100
                time.sleep(0.01)
                caller.sendall(body)
            status, _, answer = read_reply(stream)

            assert (status, json.loads(answer)["request_id"]) == (200, str(number))
    assert "upgrade" not in service.log_text().lower()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
def test_javas_default_client_is_served(service, lookup, tmp_path):
    (tmp_path / "Caller.java").write_text(JAVA_CALLER)
    command = ["java", tmp_path / "Caller.java", service.url + FEED, json.dumps(lookup)]
    answers = subprocess.check_output(command, timeout=120).splitlines()

    assert [json.loads(answer)["features"]["price"] for answer in answers] == [[12.5, 80.0, None]] * 4


@pytest.mark.slow
def test_a_refusal_of_a_body_that_waits_for_100_closes_the_connection(service):
    with connect(service.port) as caller, caller.makefile("rb") as stream:
        caller.sendall(head(FEED, "Expect: 100-continue\r\nContent-Length: 2000000\r\n"))
        status, headers, _ = read_reply(stream)

    assert (status, headers["connection"]) == (413, "close")


@pytest.mark.slow
@pytest.mark.parametrize(
    "sent",
    [
        b"CONNECT localhost:1 HTTP/1.1\r\n\r\n",
        head(FEED, "a: b\r\n" * 300),
        head(FEED, "a: b\r\n" * 300)[:-2],
        head(FEED, "a: " + "b" * 66_000)[:-2],
    ],
    ids=["CONNECT", "many headers", "many headers with no end", "a header with no end"],
)
def test_bad_headers_are_refused(service, sent):
    with connect(service.port) as caller, caller.makefile("rb") as stream:
        caller.sendall(sent)
        status, headers, _ = read_reply(stream)

    assert (status, headers["connection"]) == (400, "close")


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_stalled_callers_do_not_keep_out_healthy_ones(project, tmp_path, lookup, items):
    stalls = [b"", b"POST /v1", *(head(path, "Content-Length: 99\r\n") + b"{" for path in (FEED, EVENTS))]
    with Service(project, tmp_path, "--max-pending", 4, "--deadline", "60s") as service, ExitStack() as held:
        resource.prlimit(service.process.pid, resource.RLIMIT_NOFILE, (300, 300))
        for sent in stalls * 100:  # More than the worker has file descriptors.
            held.enter_context(connect(service.port)).sendall(sent)
        assert service.send("POST", EVENTS, json.dumps({"rows": items})).json["applied"] == 2
        assert service.send("POST", FEED, json.dumps(lookup)).json["features"]["price"][0] == 12.5


@pytest.fixture
def impatient_port(monkeypatch):
    """A server that gives headers 0.2 s. It answers every request after 0.4 s, and reads no body."""

    async def app(scope, receive, send):
        await asyncio.sleep(0.4)
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"0")]})
        await send({"type": "http.response.body"})

    monkeypatch.setattr(connection, "HEADERS_TIMEOUT_S", 0.2)
    options = {"http": connection.Connection, "lifespan": "off", "ws": "none", "log_config": None}
    server = uvicorn.Server(uvicorn.Config(app, timeout_keep_alive=600, **options))
    with closing(socket.create_server(("127.0.0.1", 0))) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield listener.getsockname()[1]
        server.should_exit = True
        thread.join()


def test_a_silent_connection_is_closed(impatient_port):
    with connect(impatient_port) as caller:
        assert is_closed(caller)


@pytest.mark.parametrize("what", ["the first headers", "later headers", "a body that was answered"])
def test_what_trickles_is_cut_off(impatient_port, what):
    def is_cut_off():
        try:
            caller.sendall(b"a")
        except ConnectionError:
            return True

    with connect(impatient_port) as caller, caller.makefile("rb") as stream:
        if what != "the first headers":
            caller.sendall(head("/", "" if what == "later headers" else "Content-Length: 9999999\r\n"))
            assert read_reply(stream)[0] == 200
        caller.sendall(b"POST / HTTP/1.1\r\nName: ")

        assert eventually(is_cut_off, timeout_s=30)


def test_an_idle_connection_outlasts_the_time_for_headers(impatient_port):
    with connect(impatient_port) as caller, caller.makefile("rb") as stream:
        for _ in range(2):
            caller.sendall(head("/", ""))
            assert read_reply(stream)[0] == 200
            time.sleep(0.3)


def sending(*sizes, stalls=False):
    """An ASGI `receive` for a body in pieces of these sizes."""
    left = list(sizes)

    async def receive():
        await asyncio.sleep(0 if left else 600)
        return {"type": "http.request", "body": bytes(left.pop(0)), "more_body": stalls or bool(left)}

    return receive


async def outcome(reading):
    try:
        return len(await reading)
    except ServiceError as error:
        return error.status


def test_a_stalled_body_is_timed_out_and_its_memory_is_freed(monkeypatch):
    monkeypatch.setattr(uploads, "BODY_TIMEOUT_S", 0.05)
    bodies = Uploads(1000)

    assert asyncio.run(outcome(bodies.read(sending(10, stalls=True), 100))) == 408
    assert bodies.held_bytes == 0


def test_whole_bodies_are_bounded_by_their_bytes_and_never_keep_small_ones_out():
    async def run():
        bodies = Uploads(200 << 20)
        first = await bodies.read(sending(200 << 20), 0)
        assert await outcome(bodies.read(sending(1000), 0)) == 1000
        assert await outcome(bodies.read(sending(60_000, 60_000), 0)) == 429
        bodies.release(first)
        assert await outcome(bodies.read(sending(60_000, 60_000), 0)) == 120_000
        assert bodies.held_bytes == 121_000

    asyncio.run(run())


def test_the_oldest_stalled_bodies_give_their_memory_to_a_prompt_one(monkeypatch):
    monkeypatch.setattr(uploads, "_MAX_HELD_BYTES", 8 << 20)
    monkeypatch.setattr(uploads, "_SLOW_S", 0.01)

    async def run():
        bodies = Uploads(2 << 20)
        readings = (outcome(bodies.read(sending(1 << 20, stalls=True), 0)) for _ in range(8))
        stalled = list(map(asyncio.create_task, readings))
        while bodies.held_bytes < 8 << 20:
            await asyncio.sleep(0)
        await asyncio.sleep(0.02)

        assert await outcome(bodies.read(sending(1 << 20, 1 << 20), 0)) == 2 << 20
        assert await asyncio.gather(*stalled[:2]) == [408, 408]
        assert not any(task.done() for task in stalled[2:])
        assert bodies.held_bytes == 8 << 20

    asyncio.run(run())
