"""Decides on which thread a handler runs, and sheds load when too many calls are waiting."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from skewless.errors import ServiceError, StoreUnavailable
from skewless.online.service.api.access import Right
from skewless.online.service.api.call_context import CallContext
from skewless.online.service.settings import ServiceSettings

Result = TypeVar("Result")

SMALL_BODY_BYTES = 64 << 10

_LARGE_BODY_BYTES = 1 << 20
_LOOKUP_THREADS = 8
_MAX_PENDING_BATCHES = 32
_SLOW_CALL_S = 0.1
_COOL_DOWN_S = 2.0


class WorkQueue:
    """Runs calls on its own threads, so that they hold up neither health checks nor another queue.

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

    async def run(self, work: Callable[[], Result], context: CallContext) -> Result:
        self.refuse_if_full()
        self.pending += 1
        try:
            return await self._run(work, context)
        finally:
            self.pending -= 1

    def close(self) -> None:
        self._threads.shutdown()
        self._for_large.shutdown()

    async def _run(self, work: Callable[[], Result], context: CallContext) -> Result:
        """When the service stops, a call that has begun still gets its real result, and the rest get 503.

        If a batch were refused and then applied after all, its producer would send it twice.
        """
        threads = self._for_large if context.body_bytes > _LARGE_BODY_BYTES else self._threads
        job = threads.submit(work)
        result = asyncio.wrap_future(job)
        while True:
            try:
                return await asyncio.shield(result)
            except asyncio.CancelledError:
                if job.cancel():
                    raise ServiceError(503, "the service is stopping; nothing was done") from None


class LookupQueue(WorkQueue):
    """The queue of lookups and wins. It refuses a call that has waited past its deadline.

    With the embedded store, a small call runs on the event loop, which saves a switch of threads. After one
    slow call, they all go to the threads for a while.
    """

    def __init__(self, threads: int, max_pending: int, is_embedded: bool) -> None:
        super().__init__("lookup", threads, max_pending)
        self._is_embedded = is_embedded
        self._slow_until_s = self._store_failing_until_s = 0.0

    async def _run(self, work: Callable[[], Result], context: CallContext) -> Result:
        if self._is_embedded and context.body_bytes <= SMALL_BODY_BYTES:
            # Lets the calls that arrived with this one join the queue, so that their wait is counted.
            await asyncio.sleep(0)
            if time.monotonic() >= self._slow_until_s:
                return self._timed(work, context)
        return await super()._run(lambda: self._timed(work, context), context)

    def _timed(self, work: Callable[[], Result], context: CallContext) -> Result:
        start_s = time.monotonic()
        # While the store is failing, the wait is the store's fault, and the response should say that.
        if start_s > context.deadline_s and start_s >= self._store_failing_until_s:
            waited_ms = (start_s - context.received_s) * 1000
            raise ServiceError(429, f"overloaded: the request waited {waited_ms:.0f} ms for its turn")
        store_failed = False
        try:
            return work()
        except StoreUnavailable:
            store_failed = True
            raise
        finally:
            end_s = time.monotonic()
            if store_failed or context.degraded:
                self._store_failing_until_s = end_s + _COOL_DOWN_S
            if end_s - start_s > _SLOW_CALL_S and context.body_bytes <= SMALL_BODY_BYTES:
                self._slow_until_s = end_s + _COOL_DOWN_S


def make_queues(settings: ServiceSettings) -> dict[Right, WorkQueue]:
    """Returns a worker's two queues, by the right that their calls need. The metrics call them lanes."""
    return {
        "read": LookupQueue(_LOOKUP_THREADS, settings.max_pending, is_embedded=settings.store is None),
        "write": WorkQueue("ingest", 1, min(settings.max_pending, _MAX_PENDING_BATCHES)),
    }
