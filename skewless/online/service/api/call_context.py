"""What the protocol, the work queue and the handler tell each other about one call."""

import asyncio
from concurrent.futures import Future
from dataclasses import dataclass

from skewless.errors import ServiceError

_WRITE_WAIT_S = 10


@dataclass(slots=True)
class CallContext:
    """`name` is the scene or source that was called. The times are those of `time.monotonic`.

    The handler sets `degraded` if the store did not answer, and `logs_written` if the response must wait
    until the stage logs are on the disk.
    """

    name: str
    body_bytes: int
    received_s: float
    deadline_s: float
    degraded: bool = False
    logs_written: Future[None] | None = None

    async def wait_for_logs(self) -> None:
        """Returns once the response may be sent. The wait takes neither a thread nor a place in a queue."""
        if self.logs_written is not None:
            try:
                await asyncio.wait_for(asyncio.wrap_future(self.logs_written), _WRITE_WAIT_S)
            except TimeoutError:
                raise ServiceError(503, f"the stage logs were not written in {_WRITE_WAIT_S} s") from None
