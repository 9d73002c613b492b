"""Validates a request with msgspec, and words the refusal so that it names the field at fault."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec
import pyarrow as pa

from skewless.errors import InputError, ServiceError, suggest
from skewless.pipelines.intake.values import brief

Message = TypeVar("Message", bound=msgspec.Struct)


def expecting(wanted: str) -> msgspec.Meta:
    """Annotates a request's field with the words for its type, which a refusal quotes."""
    return msgspec.Meta(extra={"wanted": wanted})


def validated(body: object, message: type[Message]) -> Message:
    """Returns the decoded body as a `message`, or raises 422."""
    try:
        return msgspec.convert(body, message)
    except msgspec.ValidationError as error:
        raise next(_refusals(body, message), ServiceError(422, f"body: {error}", "body")) from None


def fits(value: object, type_: Any) -> bool:
    try:
        msgspec.convert(value, type_)
    except msgspec.ValidationError:
        return False
    return True


def mistyped(field: str, value: object, wanted: str) -> ServiceError:
    return ServiceError(422, f"{field}: expected {wanted}, not {brief(value)}", field)


@contextmanager
def reading_field(field: str) -> Iterator[None]:
    """Turns an input error in the `with` block into a 422 that names `field`."""
    try:
        yield
    except InputError as error:
        raise ServiceError(422, f"{field}: {error}", field) from None
    except (OverflowError, pa.ArrowException) as error:  # Such as an interval, or a zone that does not exist.
        raise ServiceError(422, f"{field}: a value cannot be read: {error}", field) from None


def _refusals(body: object, message: type[Message]) -> Iterator[ServiceError]:
    """Checks each field by itself, since msgspec names the faulty one only inside its error's text."""
    fields = {field.name: field for field in msgspec.structs.fields(message)}
    if not isinstance(body, dict):
        yield mistyped("body", body, f"an object with the fields {', '.join(fields)}")
        return
    for name, value in body.items():
        if name not in fields:
            yield ServiceError(422, f"unknown field {brief(name)}{suggest(name[:100], fields)}", name)
        elif value is not None and not fits(value, fields[name].type):
            wanted = next(meta.extra["wanted"] for meta in fields[name].type.__metadata__ if meta.extra)
            yield mistyped(name, value, wanted)
    for name, field in fields.items():
        if field.required and body.get(name) is None:
            yield ServiceError(422, f"{name} is missing from the body", name)
