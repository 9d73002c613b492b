"""Servers on free loopback ports, which last as long as a `with` block."""

import os
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.ports import free_port

_START_S = 300


@contextmanager
def running(command: list[object], folder: Path, **variables: str) -> Iterator[subprocess.Popen]:
    with (folder / "servers.log").open("ab") as log:
        environment = {**os.environ, **variables}
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, env=environment, stdout=log, stderr=log
        )
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


def wait_for(url: str, process: subprocess.Popen, folder: Path) -> None:
    end_s = time.monotonic() + _START_S
    while process.poll() is None and time.monotonic() < end_s:
        with suppress(OSError), urllib.request.urlopen(url, timeout=10):
            return
        time.sleep(0.2)
    raise RuntimeError(f"{url} never answered:\n{(folder / 'servers.log').read_text()[-3000:]}")


@contextmanager
def skewless_service(folder: Path, workers: int) -> Iterator[str]:
    port = free_port()
    options = ["--state", "state", "--port", port, "--workers", workers]
    with running([sys.executable, "-m", "skewless", "serve", ".", *options], folder) as process:
        wait_for(f"http://127.0.0.1:{port}/readyz", process, folder)
        yield f"http://127.0.0.1:{port}"
