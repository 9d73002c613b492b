"""What `skewless.Client` does beyond encoding its arguments: warnings, imports and connections."""

import socket
import subprocess
import sys
import threading
import warnings
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import skewless
from tests.support.projects import write_project
from tests.support.service import Service


def test_importing_the_client_loads_neither_the_store_nor_the_server():
    script = "import sys, skewless; skewless.Client('http://127.0.0.1:1'); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())

    assert "skewless.online.service.client" in loaded
    assert not loaded & {"rocksdict", "numba", "kafka", "starlette", "skewless.online.serving"}


@pytest.mark.parametrize(
    "url", ["127.0.0.1:8000", "ftp://127.0.0.1", "http://", "http://127.0.0.1:port", "http://["]
)
def test_a_bad_url_is_refused(url):
    with pytest.raises(skewless.InputError, match="is not a URL"):
        skewless.Client(url)


@pytest.mark.slow
def test_ingest_warns_of_bad_rows_and_passes_on_the_services_warnings(tmp_path):
    source = {"kind": "events", "time": {"column": "t", "unit": "ms"}, "max_bad_rows": 0.5}
    write_project(tmp_path / "project", {"sources": {"e": {**source, "columns": {"item": "int64"}}}})
    row = {"t": 1_740_000_000_000, "item": 1}

    def warnings_of(rows):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            assert client.ingest("e", rows) == 1
        assert all((one.category, one.filename) == (skewless.SkewlessWarning, __file__) for one in caught)
        return [str(one.message) for one in caught]

    with Service(tmp_path / "project", tmp_path / "state") as service, skewless.Client(service.url) as client:
        assert warnings_of([row]) == []
        (bad_rows,) = warnings_of([row, {**row, "item": "seven"}])
        (early,) = warnings_of([{**row, "t": 5}])

    assert "source 'e': the batch had 1 bad row," in bad_rows
    assert "1970" in early


@contextmanager
def mock_service(status, **headers):
    """Yields its URL, and the path and the caller's port of each request. With no status, it hangs up."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            requests.append((self.path, self.client_address[1]))
            if status is None:
                self.connection.shutdown(socket.SHUT_RDWR)
                return
            self.send_response(status)
            for name, value in {**headers, "Content-Length": 0}.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


@pytest.mark.parametrize("status", [None, 307, 429, 503])
def test_a_batch_is_never_sent_twice(status):
    with mock_service(status, Location="/other", Retry_After=0) as (url, requests):
        with skewless.Client(f"{url}/proxy/") as client, pytest.raises(skewless.ServiceError) as refused:
            client.ingest("items", [])

        assert refused.value.status == (status or 0)
        assert [path for path, _ in requests] == ["/proxy/v1/sources/items/events"]


def test_a_connection_is_kept_until_the_client_is_closed():
    with mock_service(503) as (url, requests), skewless.Client(url) as client:
        for number in range(3):
            with pytest.raises(skewless.ServiceError, match="HTTP 503"):
                client.ingest("items", [])
            if number == 1:
                client.close()

    first, second, third = (port for _, port in requests)
    assert first == second != third
