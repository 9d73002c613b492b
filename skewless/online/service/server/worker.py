"""One serving process. It opens the store, runs the application on Uvicorn, and at last flushes the logs."""

import asyncio
import logging
import signal
import socket
from contextlib import ExitStack

import uvicorn
import uvloop

from skewless.feature_defs.plan import Plan
from skewless.online.service.api import Access, Plans, make_queues
from skewless.online.service.http import Connection, HttpApp
from skewless.online.service.monitoring import Peers, Readiness, WorkerMetrics, log
from skewless.online.service.settings import ServiceSettings

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
BACKLOG = 1024

_DRAIN_S = 25
# Longer than most proxies keep an idle connection, so that it is they who close it.
_KEEP_ALIVE_S = 120


class Worker:
    def __init__(self, plan: Plan, settings: ServiceSettings, access: Access, peers: Peers) -> None:
        self._plans = Plans(plan, settings)
        self._readiness = Readiness(self._plans, give_up=self.stop)
        self._queues = make_queues(settings)
        metrics = WorkerMetrics(self._plans, self._readiness, self._queues)
        peers.reply_to("ready", self._readiness.status)
        peers.reply_to("metrics", metrics.samples)
        config = uvicorn.Config(
            HttpApp(settings, access, self._plans, self._queues, metrics, peers).asgi,
            interface="asgi3",
            http=Connection,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE_S,
            timeout_graceful_shutdown=_DRAIN_S,
        )
        self._server = uvicorn.Server(config)
        self._peers = peers

    def run(self, listener: socket.socket, lifeline: int | None = None) -> None:
        """Serves until a signal, or until the pipe `lifeline` closes, as it does when the supervisor dies."""
        for number in STOP_SIGNALS:  # Uvicorn raises the signal again after draining, which must not kill us.
            signal.signal(number, lambda *_: self.stop())
        with ExitStack() as running:
            running.callback(self._plans.close)
            for queue in self._queues.values():
                running.callback(queue.close)
            self._readiness.start()
            running.callback(self._readiness.stop)
            uvloop.run(self._serve(listener, lifeline))
        if self._readiness.failure is not None:
            raise self._readiness.failure
        log(logging.INFO, "stopped: requests drained and logs flushed")

    def stop(self) -> None:
        self._server.should_exit = True

    async def _serve(self, listener: socket.socket, lifeline: int | None) -> None:
        loop = asyncio.get_running_loop()

        def orphaned(file: int) -> None:
            loop.remove_reader(file)
            self.stop()

        if lifeline is not None:
            loop.add_reader(lifeline, orphaned, lifeline)
        await self._peers.listen()
        await self._server.serve([listener])
