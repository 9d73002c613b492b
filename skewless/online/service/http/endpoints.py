"""The POST routes under /v1. Each decodes its body, calls its handler and encodes the response."""

from collections.abc import Callable
from functools import lru_cache
from typing import Literal, NamedTuple

from msgspec.structs import asdict
from starlette.datastructures import Headers
from starlette.responses import Response

from skewless.errors import ServiceError
from skewless.online.service.api import CallContext, Handlers, Right
from skewless.online.service.encoding import ARROW, JSON
from skewless.online.service.http.responses import features_response, json_response
from skewless.online.service.messages import FeaturesRequest, RankRequest, WinsRequest, decode_request
from skewless.pipelines.intake.values import brief

# curl and urllib send the last two by default.
_READ_AS_JSON = (JSON, "", "application/x-www-form-urlencoded")


class Endpoint(NamedTuple):
    """The route `POST /v1/{kind}s/{name}/{action}`."""

    kind: Literal["scene", "source"]
    action: str
    right: Right
    respond: Callable[[Handlers, CallContext, Headers, bytes], Response]


def _features(handlers: Handlers, context: CallContext, headers: Headers, body: bytes) -> Response:
    if (accepted := _preferred_format(headers.get("accept") or "*/*")) is None:
        raise ServiceError(406, f"Accept must allow {JSON} or {ARROW}")
    request = decode_request(body, _body_format(headers), FeaturesRequest)
    return features_response(handlers.features(context, request), accepted)


def _rank(handlers: Handlers, context: CallContext, headers: Headers, body: bytes) -> Response:
    request = decode_request(body, _body_format(headers), RankRequest)
    return json_response(asdict(handlers.rank(context, request)))


def _wins(handlers: Handlers, context: CallContext, headers: Headers, body: bytes) -> Response:
    request = decode_request(body, _body_format(headers), WinsRequest)
    return json_response(asdict(handlers.wins(context, request)))


def _events(handlers: Handlers, context: CallContext, headers: Headers, body: bytes) -> Response:
    return json_response(asdict(handlers.events(context, body, _body_format(headers))))


ENDPOINTS = (
    Endpoint("scene", "features", "read", _features),
    Endpoint("scene", "wins", "read", _wins),
    Endpoint("scene", "rank", "read", _rank),
    Endpoint("source", "events", "write", _events),
)


def _body_format(headers: Headers) -> str:
    """Returns `JSON` or `ARROW`, and raises 415 for any other body."""
    media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
    if "content-encoding" in headers and headers["content-encoding"] != "identity":
        raise ServiceError(415, "body has a Content-Encoding; send it uncompressed", "body")
    if media_type != ARROW and media_type not in _READ_AS_JSON:
        raise ServiceError(415, f"Content-Type must be {JSON} or {ARROW}, not {brief(media_type)}", "body")
    return ARROW if media_type == ARROW else JSON


@lru_cache(maxsize=64)
def _preferred_format(accept: str) -> str | None:
    """Picks the format of the highest quality. A tie goes to one that is named, and then to JSON."""
    qualities = {}
    for entry in accept.lower().replace(" ", "").split(","):
        media_range, _, parameters = entry.partition(";")
        try:
            qualities[media_range] = float(parameters.partition("q=")[2].partition(";")[0] or 1)
        except ValueError:
            qualities[media_range] = 1.0
    fallback = qualities.get("application/*", qualities.get("*/*", 0.0))
    best = max((JSON, ARROW), key=lambda name: (qualities.get(name, fallback), name in qualities))
    return best if qualities.get(best, fallback) > 0 else None
