"""A real `skewless serve` on a free loopback port."""

import http.client
import json
import os
import subprocess
import sys
import tempfile
from contextlib import closing
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from tests.support.waiting import eventually

_START_S = 300  # Enough to compile every kernel on a busy machine.


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Service:
    """Ready once entered. `variables` join its environment."""

    def __init__(self, project, state, *options, **variables):
        command = [
            sys.executable,
            "-m",
            "skewless",
            "serve",
            project,
            "--state",
            state,
            "--port",
            0,
            *options,
        ]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("SKEWLESS_")}
        self._log, self._log_path = tempfile.mkstemp()
        self.process = subprocess.Popen(list(map(str, command)), env=inherited | variables, stderr=self._log)
        self.url = self.logged("listening")["url"]
        self.port = int(self.url.rpartition(":")[2])

    def __enter__(self):
        try:
            self.wait_until_ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        try:
            self.stop()
        finally:
            self.process.kill()
            print(self.log_text())
            os.close(self._log)
            os.unlink(self._log_path)

    def wait_until_ready(self):
        def is_ready():
            return self._is_running() and self.get("/readyz").status == 200

        eventually(is_ready, despite=ConnectionError, timeout_s=_START_S)

    def stop(self):
        self.process.terminate()
        return self.process.wait(_START_S)

    def log_text(self):
        return os.pread(self._log, 1 << 26, 0).decode()

    def logs(self):
        return [json.loads(line) for line in self.log_text().split("\n")[:-1] if line.startswith("{")]

    def logged(self, message):
        """Waits for the first log line with this message."""

        def found():
            return next((line for line in self.logs() if line["message"] == message), None)

        eventually(lambda: found() or not self._is_running(), timeout_s=_START_S)
        return found()

    def connection(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def send(self, method, path, body=None, headers=None):
        """On a new connection, so that calls spread over the workers."""
        with closing(self.connection()) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def get(self, path, headers=None):
        return self.send("GET", path, headers=headers)

    def post(self, path, body, headers=None):
        text = json.dumps(body) if isinstance(body, dict) else body
        return self.send("POST", f"/v1/{path}", text, {"Content-Type": "application/json", **(headers or {})})

    def metric(self, name, **labels):
        """The values of the series that have these labels."""
        families = text_string_to_metric_families(self.get("/metrics").body.decode())
        samples = (sample for family in families for sample in family.samples)
        return [
            s.value for s in samples if s.name == f"skewless_{name}" and labels.items() <= s.labels.items()
        ]

    def _is_running(self):
        assert self.process.poll() is None, self.log_text()
        return True
