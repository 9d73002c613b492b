"""A real Redis on a free loopback port, which a test may kill, freeze and restart."""

import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress

import pytest

from tests.support.ports import free_port
from tests.support.waiting import eventually

PASSWORD = "hunter2-secret"


class RedisServer:
    """It saves a snapshot only when told to, and restarts from the last one, or empty.

    `options` are further settings of the server.
    """

    def __init__(self, folder, options=None):
        if shutil.which("redis-server") is None:
            pytest.skip("needs redis-server")
        self._redis = pytest.importorskip("redis")
        self.port = free_port()
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"
        self._folder, self._options = folder, options or {}
        self.start()

    def start(self):
        options = {
            "bind": "127.0.0.1",
            "port": self.port,
            "dir": self._folder,
            "save": "",
            "requirepass": PASSWORD,
            **self._options,
        }
        arguments = [text for name, value in options.items() for text in (f"--{name}", str(value))]
        self._process = subprocess.Popen(["redis-server", *arguments], stdout=subprocess.DEVNULL)
        eventually(self._answers)

    def kill(self):
        self._process.kill()
        self._process.wait()

    @contextmanager
    def frozen(self):
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def command(self, *words):
        with self._redis.Redis.from_url(self.url) as client:
            return client.execute_command(*words)

    def _answers(self):
        with suppress(OSError, self._redis.RedisError):
            socket.create_connection(("127.0.0.1", self.port)).close()
            return self.command("PING")
