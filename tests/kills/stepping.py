"""Runs a command in a real process that is killed, or frozen, just as it takes a chosen step of its writes.

A step creates, renames or removes a file or folder, appends to a file, or writes to RocksDB. An append that
is chosen stops halfway. Processes are forked from one that has the engine loaded, so each costs little.
"""

import json
import os
import pkgutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import chdir, suppress
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

import skewless
from skewless.jobs.cli.root import main
from skewless.online.serving.warm_up import warm_up_plan
from skewless.online.stores.rocks import RocksStore
from tests.support.cli import run

KILLED = -signal.SIGKILL
APPEND, STORE_WRITE = "append", "write to RocksDB"

_OPENED_TO_WRITE = os.O_WRONLY | os.O_RDWR


class Ended(NamedTuple):
    """`steps` are those that it reached. `said` is its standard error."""

    status: int
    steps: list[str]
    said: str


def warm_up() -> None:
    """It must never open RocksDB, whose threads a fork would lack."""
    tqdm.set_lock(threading.RLock())  # Its own is shared with forks, and a kill could leave that held.
    for module in pkgutil.walk_packages(skewless.jobs.__path__, "skewless.jobs."):
        if ".flink" not in module.name:
            import_module(module.name)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        run("init", ".")
        run("samples", ".", "--scene", "feed", "--out", "samples.parquet")
        run("monitor", ".", "--scene", "feed", "--samples", "samples.parquet")
        warm_up_plan(skewless.load("."))


def killed_at(folder: Path, command: Sequence[str], step: int | None, kind: str = "") -> Ended:
    """Only steps of that `kind` are counted, from 0. With no `step` it runs to its end."""
    return _Child(folder, command, step, kind, signal.SIGKILL).wait()


def overlapped(folder: Path, first: Sequence[str], step: int, second: Sequence[str]) -> tuple[Ended, Ended]:
    """The second starts while the first is frozen at that step, until the second ends or waits."""
    frozen = _Child(folder, first, step, "", signal.SIGSTOP)
    assert os.WIFSTOPPED(os.waitpid(frozen.pid, os.WUNTRACED)[1]), f"{first} has no step {step}"

    def thaw() -> None:
        os.kill(frozen.pid, signal.SIGCONT)

    beside = _Child(folder, second, None, "", signal.SIGKILL, when_waiting=thaw).wait()
    thaw()
    return frozen.wait(), beside


class _Child:
    def __init__(
        self,
        folder: Path,
        command: Sequence[str],
        step: int | None,
        kind: str,
        sent: signal.Signals,
        when_waiting: Callable[[], None] | None = None,
    ) -> None:
        self._folder, self._step, self._kind, self._sent = folder, step, kind, sent
        self._taken = 0
        self._steps, self._said = (tempfile.TemporaryFile(buffering=0) for _ in range(2))  # noqa: SIM115
        self.pid = os.fork()
        if not self.pid:
            status = 70
            try:
                self._run(command, when_waiting)
            except SystemExit as exit:
                status = exit.code
            finally:
                os._exit(status)

    def wait(self) -> Ended:
        status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        with self._steps, self._said:
            steps, said = (os.pread(file.fileno(), 1 << 24, 0).decode() for file in (self._steps, self._said))
        return Ended(status, list(map(json.loads, steps.splitlines())), said)

    def _run(self, command: Sequence[str], when_waiting: Callable[[], None] | None) -> None:
        signal.alarm(300)  # So that a command that hangs fails its test, and outlives nothing.
        os.chdir(self._folder)
        tempfile.tempdir = str(self._folder / "tmp")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os.dup2(self._said.fileno(), 2)
        self._watch_writes()
        if when_waiting is not None:
            _before_sleeping(when_waiting)
        main(list(command))

    def _watch_writes(self) -> None:
        append, write = os.write, RocksStore.write

        def torn(descriptor: int, data: bytes) -> int:
            written = append(descriptor, data[: (len(data) + 1) // 2])
            self._take(APPEND)
            return written + append(descriptor, data[written:])

        os.write = torn
        RocksStore.write = lambda store, entries: self._take(STORE_WRITE) or write(store, entries)
        sys.addaudithook(self._audit)

    def _audit(self, event: str, arguments: tuple) -> None:
        match event, arguments:
            case "open", (str() | Path() as path, _, flags) if flags & _OPENED_TO_WRITE:
                is_step = not (os.path.exists(path) or str(path).endswith(".lock"))
            case "os.mkdir", (path, *_):
                is_step = not os.path.exists(path)
            case (("os.remove" | "os.rmdir"), (path, within)):
                is_step = within not in (None, -1) or os.path.exists(path)
            case "os.rename", (path, *_):
                is_step = True
            case _:
                return
        with suppress(ValueError):  # Caches of kernels and bytecode lie elsewhere.
            if is_step:
                self._take(f"{event} {Path(path).absolute().relative_to(self._folder)}")

    def _take(self, step: str) -> None:
        if step.startswith(self._kind):
            self._steps.write(json.dumps(step).encode() + b"\n")
            self._taken += 1
            if self._taken - 1 == self._step:
                os.kill(os.getpid(), self._sent)


def _before_sleeping(act: Callable[[], None]) -> None:
    sleep = time.sleep

    def acting(seconds: float) -> None:
        if threading.current_thread() is threading.main_thread():
            act()
        sleep(seconds)

    time.sleep = acting
