"""A real PostgreSQL on a free loopback port, which asks for a password."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from glob import glob
from pathlib import Path

import pytest

from tests.support.ports import free_port
from tests.support.waiting import eventually

PASSWORD = "hunter2secret"


@contextmanager
def postgres_server():
    """Yields the server's URI, with no database at its end."""
    initdb = shutil.which("initdb") or max(glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if initdb is None:
        pytest.skip("needs PostgreSQL")
    programs, port = Path(initdb).resolve().parent, str(free_port())
    with tempfile.TemporaryDirectory() as folder:
        user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        if user:
            shutil.chown(folder, user)
        Path(folder, "password").write_text(PASSWORD)
        process = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
        login = ["--username=postgres", "--pwfile=password", "--auth=md5"]
        subprocess.run([initdb, *login, "--no-sync", "--encoding=UTF8", "data"], check=True, **process)
        settings = ["-h", "127.0.0.1", "-p", port, "-k", "", "-F", "-c", "timezone=Pacific/Chatham"]
        server = subprocess.Popen([programs / "postgres", "-D", "data", *settings], **process)
        try:
            eventually(lambda: not subprocess.call([programs / "pg_isready", "-qh", "127.0.0.1", "-p", port]))
            yield f"postgresql://postgres:{PASSWORD}@127.0.0.1:{port}"
        finally:
            server.send_signal(signal.SIGINT)
            server.wait()
