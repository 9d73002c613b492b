"""The Starlette application: it routes each request, checks access, and turns a failure into a response."""

import logging
import time
from collections.abc import Mapping
from functools import partial

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skewless.errors import ServiceError
from skewless.online.service.api import Access, CallContext, Handlers, Plans, Right, WorkQueue, as_refusal
from skewless.online.service.http.endpoints import ENDPOINTS, Endpoint
from skewless.online.service.http.openapi import openapi_document
from skewless.online.service.http.responses import error_response, json_response, shortened
from skewless.online.service.http.uploads import Uploads
from skewless.online.service.monitoring import Peers, WorkerMetrics, exposition, log
from skewless.online.service.settings import ServiceSettings

_REFUSAL = "skewless.refusal"  # The key of the ASGI scope under which the access log finds the message.


class HttpApp:
    """Holds what one worker's routes share. `asgi` is the application for Uvicorn to run."""

    def __init__(
        self,
        settings: ServiceSettings,
        access: Access,
        plans: Plans,
        queues: Mapping[Right, WorkQueue],
        metrics: WorkerMetrics,
        peers: Peers,
    ) -> None:
        self._access, self._plans, self._queues = access, plans, queues
        self._metrics, self._peers = metrics, peers
        self._deadline_s = settings.deadline_ms / 1000
        self._handlers = Handlers(plans, settings.max_body_bytes)
        self._uploads = {right: Uploads(settings.max_body_bytes) for right in queues}
        posts = [
            Route(f"/v1/{one.kind}s/{{name:path}}/{one.action}", partial(self._post, one), methods=["POST"])
            for one in ENDPOINTS
        ]
        self.asgi = Starlette(
            routes=[
                *posts,
                Route("/healthz", self._health),
                Route("/readyz", self._ready),
                Route("/metrics", self._all_metrics),
                Route("/openapi.json", self._openapi),
            ],
            middleware=[Middleware(_AccessLog)] if settings.access_log else [],
            exception_handlers=dict.fromkeys((HTTPException, ServiceError, Exception), _refuse),
        )
        self.asgi.router.redirect_slashes = False

    async def _post(self, endpoint: Endpoint, request: Request) -> Response:
        start_s, name = time.monotonic(), request.path_params["name"]
        try:
            response = await self._call(endpoint, name, request)
        except Exception as error:
            response = await _refuse(request, error)
        elapsed_s = time.monotonic() - start_s
        self._metrics.count_request(endpoint.action, endpoint.kind, name, response.status_code, elapsed_s)
        return response

    async def _call(self, endpoint: Endpoint, name: str, request: Request) -> Response:
        headers, queue, uploads = request.headers, self._queues[endpoint.right], self._uploads[endpoint.right]
        self._access.check(endpoint.right, headers)
        queue.refuse_if_full()  # This saves the upload. A call joins the queue only once its body is whole.
        body = await uploads.read(request.receive, int(headers.get("content-length", 0)))
        try:
            received_s = time.monotonic()
            context = CallContext(name, len(body), received_s, received_s + self._deadline_s)
            work = partial(endpoint.respond, self._handlers, context, headers, body)
            response = await queue.run(work, context)
        finally:
            uploads.release(body)
        await context.wait_for_logs()
        return response

    async def _health(self, request: Request) -> Response:
        return json_response({"status": "alive"})

    async def _ready(self, request: Request) -> Response:
        for number, status in (await self._peers.ask("ready")).items():
            if status != "ready":
                raise ServiceError(503, f"worker {number}: {status or 'no answer'}")
        return json_response({"status": "ready", "plan": self._plans.plan.fingerprint})

    async def _all_metrics(self, request: Request) -> Response:
        self._access.check_page(request.headers)
        return Response(exposition(await self._peers.ask("metrics")), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def _openapi(self, request: Request) -> Response:
        self._access.check_page(request.headers)
        return json_response(openapi_document(self._plans.plan, self._access.needs_tokens))


async def _refuse(request: Request, error: Exception) -> Response:
    path = request.scope["path"]
    headers: dict[str, str] = {}
    if not isinstance(error, HTTPException):
        refusal = as_refusal(error)
    elif error.status_code == 405:
        headers.update(error.headers or {})
        refusal = ServiceError(405, f"this route takes {headers['Allow']}, not {request.method}")
    else:
        refusal = ServiceError(404, f"there is nothing at {path}; /openapi.json lists the routes")
    if refusal.status == 500:
        log(logging.ERROR, "a request failed", error, path=path)
    if refusal.status == 408 or "expect" in request.headers:
        # The rest of the body may never come, and the next request would be read as that rest.
        headers["connection"] = "close"
    request.scope[_REFUSAL] = shortened(refusal.message)
    response = error_response(refusal)
    response.headers.update(headers)
    return response


class _AccessLog:
    """Middleware that logs a line for each request, just before its response is sent."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start_s = time.monotonic()

        async def log_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                elapsed_ms = round((time.monotonic() - start_s) * 1000, 3)
                outcome = {
                    "status": message["status"],
                    "elapsed_ms": elapsed_ms,
                    "refusal": scope.get(_REFUSAL),
                }
                log(logging.INFO, "request", None, method=scope["method"], path=scope["path"], **outcome)
            await send(message)

        await self._app(scope, receive, log_and_send)
