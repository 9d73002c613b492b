"""Where a route's work runs, and how much of it may wait."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from skewless.errors import ServiceError, StoreUnavailable
from skewless.online.service.encoding import Request, Response

SMALL_BODY_BYTES = 64 << 10

_LARGE_BODY_BYTES = 1 << 20
_SLOW_S = 0.1
_MEMORY_S = 2.0


class Lane:
    """Runs work on its own threads, so that it holds up neither health checks nor another lane.

    Large bodies are handled one at a time, since each takes several times its size in memory.
    """

    def __init__(self, name: str, threads: int, max_pending: int) -> None:
        self._threads = ThreadPoolExecutor(threads, f"skewless-{name}")
        self._for_large = ThreadPoolExecutor(1, f"skewless-{name}-large") if threads > 1 else self._threads
        self._max_pending = max_pending
        self.pending = 0

    def refuse_if_full(self) -> None:
        if self.pending >= self._max_pending:
            raise ServiceError(429, f"overloaded: {self.pending} requests are waiting already")

    async def run(self, handle: Callable[[Request], Response], request: Request) -> Response:
        self.refuse_if_full()
        self.pending += 1
        try:
            return await self._run(handle, request)
        finally:
            self.pending -= 1

    def close(self) -> None:
        self._threads.shutdown()
        self._for_large.shutdown()

    async def _run(self, handle: Callable[[Request], Response], request: Request) -> Response:
        """When the service stops, work that has begun still gets its true answer, and the rest gets 503.

        A refusal for a batch that is applied after all would make its producer send it twice.
        """
        threads = self._for_large if len(request.body) > _LARGE_BODY_BYTES else self._threads
        job = threads.submit(handle, request)
        answer = asyncio.wrap_future(job)
        while True:
            try:
                return await asyncio.shield(answer)
            except asyncio.CancelledError:
                if job.cancel():
                    raise ServiceError(503, "the service is stopping; nothing was done") from None


class LookupLane(Lane):
    """Sheds what has waited past the deadline, and spares small lookups in an embedded store the thread hop.

    Those run on the event loop only while they prove quick: one slow call sends the next to the threads.
    """

    def __init__(self, threads: int, max_pending: int, is_embedded: bool) -> None:
        super().__init__("lookup", threads, max_pending)
        self._is_embedded = is_embedded
        self._slow_until_s = self._store_failing_until_s = 0.0

    async def _run(self, handle: Callable[[Request], Response], request: Request) -> Response:
        if self._is_embedded and len(request.body) <= SMALL_BODY_BYTES:
            # Lets in the others that arrived with it, so that their wait is counted and timed.
            await asyncio.sleep(0)
            if time.monotonic() >= self._slow_until_s:
                return self._timed(handle, request)
        return await super()._run(lambda request: self._timed(handle, request), request)

    def _timed(self, handle: Callable[[Request], Response], request: Request) -> Response:
        start_s = time.monotonic()
        waited_ms = (start_s - request.received_s) * 1000
        # Behind a failing store the wait is the store's fault, and the answer should say that.
        if waited_ms > request.deadline_ms and start_s >= self._store_failing_until_s:
            raise ServiceError(429, f"overloaded: the request waited {waited_ms:.0f} ms for its turn")
        store_failed = False
        try:
            response = handle(request)
            store_failed = response.degraded
            return response
        except StoreUnavailable:
            store_failed = True
            raise
        finally:
            end_s = time.monotonic()
            if store_failed:
                self._store_failing_until_s = end_s + _MEMORY_S
            if end_s - start_s > _SLOW_S and len(request.body) <= SMALL_BODY_BYTES:
                self._slow_until_s = end_s + _MEMORY_S
