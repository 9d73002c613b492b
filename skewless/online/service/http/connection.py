"""One HTTP connection: Uvicorn's httptools protocol, with the limits that a service on an open port needs.

Uvicorn drops the body of a request that offers an upgrade (https://github.com/Kludex/uvicorn/issues/2722).
Its h11 protocol does not, but costs a sixth to a third of the request rate. Neither limits how long the
headers may take, nor makes room for a new caller when stalled ones hold every file descriptor.
"""

import asyncio
import resource
from operator import attrgetter
from typing import cast

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

HEADERS_TIMEOUT_S = 20

_MAX_HEADER_BYTES = 64 << 10
_MAX_HEADERS = 200
_MAX_CONNECTIONS = 5000


def allow_many_connections() -> None:
    """Raises the process's limit on open files, which is often 1,024, as far as the system allows."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 2 * _MAX_CONNECTIONS)), hard))


class Connection(HttpToolsProtocol):
    """Declines upgrades, bounds the time and size of headers, and bounds the number of connections."""

    _headers_timer: asyncio.TimerHandle | None = None
    _header_bytes = 0
    _last_request_s = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._make_room()
        super().connection_made(transport)
        self._last_request_s = self.loop.time()
        self._start_headers_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_headers_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._header_bytes += len(data)  # The parser resets this to 0 once it is past the headers.
        try:
            self._parse(data)
            if self._header_bytes:
                self._check_headers()
        except httptools.HttpParserError:
            self.send_400_response("The request is not valid HTTP/1.1, or its headers pass the limits.")
            return
        if self.cycle is None or self.cycle.response_complete:
            # This also times the rest of a body that was refused before it had arrived.
            self._start_headers_timer()

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        self._check_headers()
        self._last_request_s = self.loop.time()
        self._stop_headers_timer()
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def timeout_keep_alive_handler(self) -> None:
        self.transport.abort()  # A plain close would keep an answer that nobody reads in memory for ever.

    def _parse(self, data: bytes) -> None:
        """Feeds the parser. It stops at an upgrade offer, so a new parser gets the request without it."""
        while True:
            try:
                return self.parser.feed_data(data)
            except httptools.HttpParserUpgrade as offer:
                method, version = self.parser.get_method(), self.parser.get_http_version().encode()
                kept = [b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade"]
                if len(kept) == len(self.headers):
                    raise httptools.HttpParserError("CONNECT is not served") from None
                rest = data[offer.args[0] :]
                data = b"%b %b HTTP/%b\r\n%b\r\n%b" % (method, self.url, version, b"".join(kept), rest)
                self.parser = httptools.HttpRequestParser(self)

    def _check_headers(self) -> None:
        if self._header_bytes > _MAX_HEADER_BYTES or len(self.headers or ()) > _MAX_HEADERS:
            raise httptools.HttpParserError("the headers are too large or too many")

    def _start_headers_timer(self) -> None:
        if self._headers_timer is None:
            self._headers_timer = self.loop.call_later(HEADERS_TIMEOUT_S, self.transport.abort)

    def _stop_headers_timer(self) -> None:
        if self._headers_timer is not None:
            self._headers_timer.cancel()
            self._headers_timer = None

    def _make_room(self) -> None:
        """At the limit, closes the connection that has waited longest for its caller.

        Half of the file descriptors are left to the store and the logs.
        """
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        if len(self.connections) >= min(_MAX_CONNECTIONS, files // 2):
            others = cast(set[Connection], self.connections)
            waiting = filter(Connection._waits_for_caller, others)
            if oldest := min(waiting, key=attrgetter("_last_request_s"), default=None):
                others.discard(oldest)
                oldest.transport.abort()

    def _waits_for_caller(self) -> bool:
        return self.cycle is None or self.cycle.response_complete or self.cycle.more_body
