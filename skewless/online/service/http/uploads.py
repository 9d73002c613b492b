"""Receives request bodies, within limits on their time, their size and the memory that they hold together."""

import asyncio
import time
from dataclasses import dataclass, field

from starlette.types import Receive

from skewless.errors import ServiceError
from skewless.online.service.api import SMALL_BODY_BYTES

BODY_TIMEOUT_S = 20

_MAX_HELD_BYTES = 128 << 20
_RESERVED_FOR_SMALL_BYTES = 16 << 20
_SLOW_S = 0.5


@dataclass(eq=False)
class _Upload:
    timeout: asyncio.Timeout
    start_s: float
    received: bytearray = field(default_factory=bytearray)


class Uploads:
    """Tracks the bodies bound for one work queue, from their first byte until their request is answered.

    A body that is still arriving takes no place in the queue. When memory is short, slow uploads are ended,
    oldest first, so that they cannot keep out a caller who sends promptly.
    """

    def __init__(self, max_body_bytes: int) -> None:
        self._max_body_bytes = max_body_bytes
        self._arriving: dict[_Upload, None] = {}  # Oldest first.
        self.held_bytes = 0

    async def read(self, receive: Receive, declared_bytes: int) -> bytes:
        """Returns the whole body, which counts as held until it is passed to `release`."""
        self._check_size(declared_bytes)
        upload = _Upload(asyncio.timeout(BODY_TIMEOUT_S), time.monotonic())
        self._arriving[upload] = None
        try:
            async with upload.timeout:
                while True:
                    message = await receive()
                    if upload not in self._arriving:
                        raise TimeoutError
                    if message["type"] == "http.disconnect":
                        raise ServiceError(400, "the caller left before its body was whole", "body")
                    self._add(upload, message["body"])
                    if not message["more_body"]:
                        body = bytes(upload.received)
                        self.held_bytes += len(body)
                        return body
        except TimeoutError:
            waited_s = time.monotonic() - upload.start_s
            raise ServiceError(408, f"body had not arrived after {waited_s:.1f} s", "body") from None
        finally:
            self._drop(upload)

    def release(self, body: bytes) -> None:
        self.held_bytes -= len(body)

    def _check_size(self, size: int) -> None:
        if size > self._max_body_bytes:
            raise ServiceError(
                413,
                f"body is larger than {self._max_body_bytes:,} bytes, the limit of --max-body-bytes",
                "body",
            )

    def _add(self, upload: _Upload, piece: bytes) -> None:
        size = len(upload.received) + len(piece)
        self._check_size(size)
        limit = max(_MAX_HELD_BYTES, self._max_body_bytes)
        limit += _RESERVED_FOR_SMALL_BYTES if size <= SMALL_BODY_BYTES else 0
        while self.held_bytes + len(piece) > limit:
            oldest = next((other for other in self._arriving if other.received), upload)
            if oldest is upload or time.monotonic() - oldest.start_s < _SLOW_S:
                raise ServiceError(429, f"overloaded: {self.held_bytes >> 20} MiB of bodies are waiting")
            self._drop(oldest)
            if not oldest.timeout.expired():
                oldest.timeout.reschedule(0)
        upload.received += piece
        self.held_bytes += len(piece)

    def _drop(self, upload: _Upload) -> None:
        self._arriving.pop(upload, None)
        self.held_bytes -= len(upload.received)
        upload.received.clear()
