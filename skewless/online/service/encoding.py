"""Requests, responses and refusals, apart from the server that carries them."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, NamedTuple

import orjson
import pyarrow as pa

from skewless.errors import InputError, ServiceError

JSON = "application/json"
ARROW = "application/vnd.apache.arrow.stream"

Headers = Mapping[bytes, bytes]

_MAX_MESSAGE_CHARACTERS = 2000
_HEADERS_BY_STATUS = {
    401: ((b"www-authenticate", b"Bearer"),),
    429: ((b"retry-after", b"1"),),
    503: ((b"retry-after", b"1"),),
}


class Request(NamedTuple):
    """`name` is the scene or source in the path. `received_s` is monotonic, and the deadline runs from it."""

    name: str
    headers: Headers
    body: bytes
    received_s: float
    deadline_ms: int


class Response(NamedTuple):
    """`note` is for the log. The response is held back until `after` has its result."""

    status: int
    body: bytes
    content_type: str = JSON
    headers: tuple[tuple[bytes, bytes], ...] = ()
    degraded: bool = False
    note: str | None = None
    after: Future[None] | None = None


def to_json(value: object) -> bytes:
    return orjson.dumps(value, _as_list, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)


def json_response(value: object, status: int = 200) -> Response:
    return Response(status, to_json(value))


def error_response(status: int, message: str, field: str | None = None) -> Response:
    message = message[:_MAX_MESSAGE_CHARACTERS].encode(errors="backslashreplace").decode()
    body = orjson.dumps({"error": message, "field": field and field[:_MAX_MESSAGE_CHARACTERS]})
    return Response(status, body, headers=_HEADERS_BY_STATUS.get(status, ()), note=message)


@contextmanager
def blaming(field: str) -> Iterator[None]:
    """Bad input within is this field's fault."""
    try:
        yield
    except InputError as error:
        raise ServiceError(422, f"{field}: {error}", field) from None
    except (OverflowError, pa.ArrowException) as error:  # Such as an interval, or a zone that does not exist.
        raise ServiceError(422, f"{field}: a value cannot be read: {error}", field) from None


def _as_list(array: Any) -> object:
    """For what orjson does not take itself: a strided NumPy array, an Arrow array or a series."""
    for method in ("tolist", "to_list", "to_pylist"):
        if hasattr(array, method):
            return getattr(array, method)()
    raise TypeError
