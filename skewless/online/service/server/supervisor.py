"""`skewless serve`: listens, and keeps its workers running until it is told to stop."""

import ipaddress
import logging
import multiprocessing
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import closing
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from skewless.errors import InputError, SkewlessError, StateError
from skewless.feature_defs.plan import Plan
from skewless.online.service.api import Access
from skewless.online.service.http import allow_many_connections
from skewless.online.service.monitoring import Peers, log, log_as_json
from skewless.online.service.server.worker import BACKLOG, STOP_SIGNALS, Worker
from skewless.online.service.settings import ServiceSettings

_CANNOT_SERVE = 2
_RESTART_PAUSE_S = 0.5


def serve(plan: Plan, settings: ServiceSettings, scratch: Path) -> None:
    """Serves until a signal. `scratch` is a private folder for the sockets over which the workers talk."""
    family, address = _resolve(settings)
    access = Access(settings, on_loopback=ipaddress.ip_address(address[0]).is_loopback)
    listeners = _listen(family, address, settings.workers)
    allow_many_connections()
    log_as_json()
    for warning in plan.warnings:
        log(logging.WARNING, warning)
    host = f"[{address[0]}]" if family == socket.AF_INET6 else address[0]
    url = f"http://{host}:{listeners[0].getsockname()[1]}"
    log(logging.INFO, "listening", url=url, plan=plan.fingerprint, workers=settings.workers)

    def worker(number: int) -> Worker:
        return Worker(plan, settings, access, Peers(scratch, settings.workers, number))

    if settings.workers == 1:
        worker(0).run(listeners[0])
    else:
        _Supervisor(worker, listeners).run()


def _resolve(settings: ServiceSettings) -> tuple[socket.AddressFamily, tuple[str, int]]:
    try:
        family, *_, address = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {settings.host!r}: {error}") from None
    return family, (str(address[0]), settings.port)


def _listen(family: socket.AddressFamily, address: tuple[str, int], count: int) -> list[socket.socket]:
    """Returns a socket for each worker.

    Linux spreads connections evenly over sockets that share a port. If the workers shared one socket, one of
    them would take most connections.
    """
    try:
        # The port is first bound without sharing, so that another service on it is noticed.
        with closing(socket.create_server(address, family=family, backlog=BACKLOG)) as alone:
            if count == 1 or sys.platform != "linux":
                return [alone.dup() for _ in range(count)]
            address = alone.getsockname()
        return [socket.create_server(address, family=family, reuse_port=True) for _ in range(count)]
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(f"cannot listen on {address[0]} port {address[1]}: {cause}") from None


class _Supervisor:
    """Restarts workers that die. It keeps their sockets open, so that connections wait for the new one."""

    def __init__(self, worker: Callable[[int], Worker], listeners: list[socket.socket]) -> None:
        self._worker = worker
        self._listeners = listeners
        self._lifeline, self._lifeline_end = os.pipe()
        self._processes: dict[int, BaseProcess] = {}
        self._stopping = False

    def run(self) -> None:
        for stop_signal in STOP_SIGNALS:
            signal.signal(stop_signal, self._stop)
        try:
            while not self._stopping:
                for number in range(len(self._listeners)):
                    self._keep_running(number)
                wait([process.sentinel for process in self._processes.values()], timeout=0.1)
        finally:
            for listener in self._listeners:
                listener.close()
            os.close(self._lifeline_end)
            for process in self._processes.values():
                process.join()

    def _stop(self, *signal_and_frame: object) -> None:
        self._stopping = True

    def _keep_running(self, number: int) -> None:
        if (process := self._processes.get(number)) is not None:
            if process.exitcode is None:
                return
            if process.exitcode == _CANNOT_SERVE:
                raise StateError(f"worker {number} could not serve; the log above says why")
            log(logging.ERROR, "a worker ended", worker=number, exit_code=process.exitcode)
            time.sleep(_RESTART_PAUSE_S)
        if not self._stopping:
            self._processes[number] = multiprocessing.get_context("fork").Process(
                target=self._work, args=(number,)
            )
            self._processes[number].start()

    def _work(self, number: int) -> None:
        os.close(self._lifeline_end)
        listener = self._listeners.pop(number)
        for other in self._listeners:
            other.close()
        try:
            self._worker(number).run(listener, self._lifeline)
        except Exception as error:
            log(logging.ERROR, str(error), None if isinstance(error, SkewlessError) else error, worker=number)
            sys.exit(_CANNOT_SERVE)
