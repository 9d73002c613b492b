"""The JSON values that each type of column accepts and returns, as types that msgspec checks and describes.

Intake also reads files, so it is lenient: it would take `true` for the id 1. A ranker that sends that has a
bug, so the service checks the kind of each value first. Ranges and lengths are only described here, because
intake checks those and can name the row.
"""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any

from msgspec import Meta, defstruct

from skewless.online.service.messages.validation import fits, mistyped
from skewless.pipelines.columns import INT64_MAX, INT64_MIN, DataType
from skewless.pipelines.intake.values import MAX_LIST_LENGTH

WANTED = {
    "bool": "true or false",
    "int64": "a whole number, or its digits as text",
    "float64": "a number",
    "timestamp": "milliseconds or ISO 8601 text",
    "string": "text",
    "list": "a list",
    "map": "an object",
}
"""What a refusal says that each kind of column takes."""

Int64 = Annotated[
    int, Meta(extra_json_schema={"format": "int64", "minimum": INT64_MIN, "maximum": INT64_MAX})
]
Float64 = Annotated[float, Meta(extra_json_schema={"format": "double"})]
Milliseconds = Annotated[Int64, Meta(description="UTC milliseconds")]

_Digits = Annotated[str, Meta(pattern="^-?[0-9]{1,19}$")]
_IsoTime = Annotated[str, Meta(description="ISO 8601, in UTC if it has no offset")]

_RETURNED: dict[str, Any] = {
    "bool": bool,
    "int64": Int64,
    "float64": Float64,
    "timestamp": Milliseconds,
    "string": str,
}
_ACCEPTED = {**_RETURNED, "int64": Int64 | _Digits, "timestamp": Milliseconds | _IsoTime}
# These accept what `_ACCEPTED` describes. In JSON Schema, 7.0 is an integer and `$` matches only at the end.
_CHECKED = {
    **_ACCEPTED,
    "int64": int | float | Annotated[str, Meta(pattern=r"^-?[0-9]{1,19}\Z")],
    "float64": int | float,  # With `float` alone, msgspec would make a new object of every integer.
}
_CONTAINERS: dict[str, Any] = {"list": list, "map": dict}
_VALUES_AT_ONCE = 1024  # msgspec copies what it checks, so a long column is checked in slices.


def accepted_type(type_: DataType) -> Any:
    """Returns the type of one value in a request."""
    return _json_type(type_, _ACCEPTED, Meta(extra_json_schema={"maxItems": MAX_LIST_LENGTH}))


def returned_type(type_: DataType) -> Any:
    """Returns the type of one value in a response."""
    return _json_type(type_, _RETURNED, Meta())


def list_of(element: Any, meta: Meta) -> Any:
    return Annotated[list[element], meta]


def check_values(given: Mapping[str, Any], types: Mapping[str, DataType], field: str) -> None:
    """Raises 422 unless each declared name has a value of its type's kind, or none."""
    for name, type_ in types.items():
        _check([given.get(name)], type_, f"{field}.{name}")


def check_columns(given: Mapping[str, Any], types: Mapping[str, DataType], field: str) -> None:
    """Raises 422 unless each declared name has a list of values of its type's kind, or is absent."""
    for name, type_ in types.items():
        if not isinstance(values := given.get(name, []), list):
            raise mistyped(f"{field}.{name}", values, "a list with a value for each row")
        _check(values, type_, f"{field}.{name}")


def _json_type(type_: DataType, scalars: Mapping[str, Any], list_meta: Meta) -> Any:
    if not type_.children:
        return scalars[type_.kind] | None
    element = _json_type(type_.element, scalars, list_meta)
    container: Any = dict[str, element] if type_.kind == "map" else list_of(element, list_meta)  # type: ignore[valid-type]
    return container | None


@cache
def _column_struct(type_: DataType) -> type:
    """Wraps a column in a struct, because msgspec compiles any other type again on every call."""
    return defstruct("Column", [("values", list_of(_json_type(type_, _CHECKED, Meta()), Meta()))])


def _check(values: list[Any], type_: DataType, field: str) -> None:
    struct = _column_struct(type_)
    for start in range(0, len(values), _VALUES_AT_ONCE):
        if not fits({"values": (piece := values[start : start + _VALUES_AT_ONCE])}, struct):
            value = next(value for value in piece if not fits({"values": [value]}, struct))
            if type(value) is _CONTAINERS.get(type_.kind):  # Then one of its elements is at fault.
                _check(list(value.values()) if type_.kind == "map" else value, type_.element, field)
            raise mistyped(field, value, WANTED[type_.kind])
