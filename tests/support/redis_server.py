"""A real Redis on a free loopback port, which a test may kill, freeze and restart."""

import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress

import pytest

from tests.support.waiting import eventually

PASSWORD = "hunter2-secret"


class RedisServer:
    """It saves a snapshot only when told to, and restarts from the last one, or empty."""

    def __init__(self, folder):
        if shutil.which("redis-server") is None:
            pytest.skip("needs redis-server")
        self._redis = pytest.importorskip("redis")
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"
        self._folder = folder
        self.start()

    def start(self):
        options = {
            "bind": "127.0.0.1",
            "port": self.port,
            "dir": self._folder,
            "save": "",
            "requirepass": PASSWORD,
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
