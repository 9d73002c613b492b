"""Decodes a body, in JSON or Arrow, into a validated request.

In Arrow, the table is one of the request's fields. The others are keys of the schema's metadata: text as it
is, and the rest as JSON.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

from skewless.errors import ServiceError
from skewless.online.service.encoding import JSON
from skewless.online.service.messages.arrow_input import check_table, parse_arrow
from skewless.online.service.messages.definitions import RequestMessage
from skewless.online.service.messages.json_input import parse_json
from skewless.online.service.messages.validation import validated
from skewless.online.service.messages.value_types import check_columns
from skewless.pipelines.columns import DataType
from skewless.pipelines.intake import find_name
from skewless.pipelines.intake.values import brief

Request = TypeVar("Request", bound=RequestMessage)

_TEXT_FIELDS = {"request_id", "plan", "layout", "token"}


def decode_request(body: bytes, media_type: str, message: type[Request]) -> Request:
    """Returns the body as a `message`. Raises `ServiceError` if it is malformed, too large or mistyped."""
    if media_type == JSON:
        return validated(parse_json(body), message)
    table = parse_arrow(body, message.TABLE_FIELD)
    request = validated(_metadata_fields(table.schema.metadata or {}, message.__struct_fields__), message)
    setattr(request, message.TABLE_FIELD, table)
    return request


def checked_columns(given: Any, types: Mapping[str, DataType], field: str) -> Mapping[str, object]:
    """Returns the columns of a `Columns` field by name. Raises 422 if a value is of the wrong kind."""
    if given is None:
        return {}
    if isinstance(given, dict):
        check_columns(given, types, field)
        return given
    check_table(given, types, field)
    return dict(zip(given.column_names, given.columns, strict=True))


def _metadata_fields(metadata: Mapping[bytes, bytes], names: tuple[str, ...]) -> dict[str, object]:
    """Ignores other keys, since pandas and others add their own, but refuses one such as `requestId`."""
    for key in {key.decode("latin-1") for key in metadata}.difference(names):
        if name := find_name(key, names, "the metadata"):
            raise ServiceError(422, f"unknown field {brief(key)}; did you mean {name!r}?", key)
    fields: dict[str, object] = {}
    for name in names:
        if (value := metadata.get(name.encode())) is not None:
            try:
                fields[name] = value.decode() if name in _TEXT_FIELDS else parse_json(value, name)
            except UnicodeDecodeError:
                raise ServiceError(400, f"{name} is not valid UTF-8", name) from None
    return fields
