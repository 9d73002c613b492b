"""A body's fields, from JSON or Arrow alike.

In Arrow the table is one of the fields, and the others are the schema's metadata: text as it is, the
rest as JSON.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from skewless.errors import ServiceError, suggest
from skewless.online.service.encoding import ARROW, JSON, Request
from skewless.online.service.messages.arrow_input import check_table, parse_arrow
from skewless.online.service.messages.json_input import check_columns, mistyped, parse_json
from skewless.pipelines.columns import DataType
from skewless.pipelines.intake import find_name
from skewless.pipelines.intake.values import brief

# What curl and urllib send unless they are told better.
_READ_AS_JSON = (JSON, "", "application/x-www-form-urlencoded")
_KIND_NAMES = {str: "text", int: "a whole number", list: "a list", dict: "an object"}


class Form(NamedTuple):
    """The fields that a route takes, each with the kinds of JSON value that it may be."""

    kinds: Mapping[str, tuple[type, ...]]
    table: str
    required: tuple[str, ...] = ()


def media_type_of(request: Request) -> str:
    """`JSON` or `ARROW`. Any other body is refused."""
    content_type = request.headers.get(b"content-type", b"").decode("latin-1")
    media_type = content_type.partition(";")[0].strip().lower()
    if request.headers.get(b"content-encoding", b"identity") != b"identity":
        raise ServiceError(415, "body has a Content-Encoding; send it uncompressed", "body")
    if media_type != ARROW and media_type not in _READ_AS_JSON:
        raise ServiceError(415, f"Content-Type must be {JSON} or {ARROW}, not {brief(media_type)}", "body")
    return ARROW if media_type == ARROW else JSON


def read_fields(request: Request, form: Form) -> dict[str, Any]:
    """A field that is null counts as absent."""
    if media_type_of(request) == JSON:
        fields = _checked(parse_json(request.body), form)
    else:
        table = parse_arrow(request.body, form.table)
        fields = {**_checked(_from_metadata(table.schema.metadata or {}, form), form), form.table: table}
    for name in form.required:
        if name not in fields:
            raise ServiceError(422, f"{name} is missing from the body", name)
    return fields


def columns_in(fields: Mapping[str, Any], field: str, types: Mapping[str, DataType]) -> Mapping[str, object]:
    """The columns that a field holds, by name."""
    given = fields.get(field, {})
    if not isinstance(given, dict):
        check_table(given, types, field)
        return dict(zip(given.column_names, given.columns, strict=True))
    check_columns(given, types, field)
    return given


def _checked(body: object, form: Form) -> dict[str, Any]:
    if not isinstance(body, dict):
        raise mistyped("body", body, f"an object with the fields {', '.join(form.kinds)}")
    for name, value in body.items():
        if name not in form.kinds:
            raise ServiceError(422, f"unknown field {brief(name)}{suggest(name[:100], form.kinds)}", name)
        if value is not None and type(value) not in form.kinds[name]:
            raise mistyped(name, value, " or ".join(_KIND_NAMES[kind] for kind in form.kinds[name]))
    return {name: value for name, value in body.items() if value is not None}


def _from_metadata(metadata: Mapping[bytes, bytes], form: Form) -> dict[str, object]:
    """Other keys are ignored, since pandas and others add their own. One such as `requestId` is refused."""
    for key in {key.decode("latin-1") for key in metadata} - form.kinds.keys():
        if name := find_name(key, form.kinds, "the metadata"):
            raise ServiceError(422, f"unknown field {brief(key)}; did you mean {name!r}?", key)
    fields: dict[str, object] = {}
    for name, kinds in form.kinds.items():
        if (value := metadata.get(name.encode())) is not None:
            try:
                fields[name] = value.decode() if str in kinds else parse_json(value, name)
            except UnicodeDecodeError:
                raise ServiceError(400, f"{name} is not valid UTF-8", name) from None
    return fields
