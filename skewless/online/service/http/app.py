"""The ASGI application: routing, access, admission, and the one place where a failure becomes a status."""

import asyncio
import logging
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from skewless.errors import InputError, ServiceError, StateError
from skewless.online.service.api import ROUTES, Access, ApiRoute, Lane, LookupLane, Plans
from skewless.online.service.encoding import Headers, Request, Response, error_response, json_response
from skewless.online.service.http.openapi import openapi_document
from skewless.online.service.http.uploads import Receive, Uploads
from skewless.online.service.monitoring import Peers, Readiness, log, metrics
from skewless.online.service.settings import ServiceSettings
from skewless.prometheus import CONTENT_TYPE

Send = Callable[[Mapping[str, Any]], Awaitable[None]]

_PATH = re.compile(r"/v1/(\w+)/(.+)/(\w+)", re.DOTALL)
_WRITE_WAIT_S = 10
_LOOKUP_THREADS = 8
_MAX_PENDING_BATCHES = 32


class App:
    def __init__(
        self, settings: ServiceSettings, access: Access, plans: Plans, readiness: Readiness, peers: Peers
    ) -> None:
        self._settings = settings
        self._access = access
        self._plans = plans
        self._readiness = readiness
        self._peers = peers
        self._counts = metrics.RequestCounts()
        self._routes = {f"{route.collection}/{route.action}": route for route in ROUTES}
        self._lanes = {
            "read": LookupLane(_LOOKUP_THREADS, settings.max_pending, is_embedded=settings.store is None),
            "write": Lane("ingest", 1, min(settings.max_pending, _MAX_PENDING_BATCHES)),
        }
        self._uploads = {right: Uploads(settings.max_body_bytes) for right in self._lanes}
        self._pages = {
            "/healthz": self._health,
            "/readyz": self._ready,
            "/metrics": self._metrics,
            "/openapi.json": self._openapi,
        }
        peers.reply_to("ready", readiness.verdict)
        peers.reply_to("metrics", self._samples)

    def close(self) -> None:
        for lane in self._lanes.values():
            lane.close()

    async def __call__(self, scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
        start_s, method, path = time.monotonic(), scope["method"], scope["path"]
        match = _PATH.fullmatch(path)
        if match and (route := self._routes.get(f"{match[1]}/{match[3]}")):
            work = partial(self._post, route, match[2], receive)
            response = await _answer(work, scope, ("POST",))
            self._count(route, match[2], response.status, time.monotonic() - start_s)
        elif page := self._pages.get(path):
            response = await _answer(page, scope, ("GET", "HEAD"))
        else:
            response = error_response(404, f"there is nothing at {path}; /openapi.json lists the routes")
        if self._settings.access_log:
            elapsed_ms = round((time.monotonic() - start_s) * 1000, 3)
            outcome = {"status": response.status, "elapsed_ms": elapsed_ms, "refusal": response.note}
            log(logging.INFO, "request", None, method=method, path=path, **outcome)
        headers = [
            (b"content-type", response.content_type.encode()),
            (b"content-length", b"%d" % len(response.body)),
            *response.headers,
        ]
        if response.status != 200 and (response.status == 408 or b"expect" in dict(scope["headers"])):
            # The rest of the body may never come, and the next request would be read as that rest.
            headers.append((b"connection", b"close"))
        await send({"type": "http.response.start", "status": response.status, "headers": headers})
        await send({"type": "http.response.body", "body": response.body})

    async def _post(self, route: ApiRoute, name: str, receive: Receive, headers: Headers) -> Response:
        self._access.check(route.right, headers)
        lane, uploads = self._lanes[route.right], self._uploads[route.right]
        lane.refuse_if_full()  # Spares the upload. A request takes its place only once its body is whole.
        body = await uploads.read(receive, int(headers.get(b"content-length", 0)))
        try:
            request = Request(name, headers, body, time.monotonic(), self._settings.deadline_ms)
            response = await lane.run(partial(route.handle, self._plans), request)
        finally:
            uploads.release(body)
        if response.after is not None:
            try:
                await asyncio.wait_for(asyncio.wrap_future(response.after), _WRITE_WAIT_S)
            except TimeoutError:
                raise ServiceError(503, f"the stage logs were not written in {_WRITE_WAIT_S} s") from None
        return response

    def _count(self, route: ApiRoute, name: str, status: int, elapsed_s: float) -> None:
        # Only the plan's own names become labels, or callers could make series without end.
        known = name in getattr(self._plans.plan, route.collection)
        kind = route.collection.removesuffix("s")
        self._counts.add(route.action, kind, name if known else "", status, elapsed_s)

    async def _health(self, headers: Headers) -> Response:
        return json_response({"status": "alive"})

    async def _ready(self, headers: Headers) -> Response:
        for number, verdict in (await self._peers.ask("ready")).items():
            if verdict != "ready":
                raise ServiceError(503, f"worker {number}: {verdict or 'no answer'}")
        return json_response({"status": "ready", "plan": self._plans.plan.fingerprint})

    async def _metrics(self, headers: Headers) -> Response:
        self._access.check_page(headers)
        text = metrics.exposition(await self._peers.ask("metrics"))
        return Response(200, text.encode(), CONTENT_TYPE)

    async def _openapi(self, headers: Headers) -> Response:
        self._access.check_page(headers)
        return json_response(openapi_document(self._plans.plan, self._access.needs_tokens))

    def _samples(self) -> list[metrics.Sample]:
        samples = [*self._counts.samples(), *metrics.memory_samples()]
        samples.append(("ready", {}, int(self._readiness.verdict() == "ready")))
        samples += [("pending_requests", {"lane": name}, lane.pending) for name, lane in self._lanes.items()]
        for fingerprint, opened in self._plans.opened.items():
            samples += metrics.runtime_samples(fingerprint, opened.runtime.stats())
            samples += metrics.model_samples(fingerprint, opened.rankers.stats())
        return samples


async def _answer(
    work: Callable[[Headers], Awaitable[Response]], scope: Mapping[str, Any], methods: tuple[str, ...]
) -> Response:
    if scope["method"] not in methods:
        refusal = error_response(405, f"this route takes {methods[0]}, not {scope['method']}")
        return refusal._replace(headers=((b"allow", ", ".join(methods).encode()),))
    try:
        return await work(dict(scope["headers"]))
    except ServiceError as error:
        return error_response(error.status, error.message, error.field)
    except InputError as error:
        return error_response(422, str(error), "body")
    except StateError as error:
        return error_response(503, str(error))
    except Exception as error:
        log(logging.ERROR, "a request failed", error, path=scope["path"])
        return error_response(500, "the request failed; the service's log has the cause")
