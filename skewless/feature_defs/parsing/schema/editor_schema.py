"""The config's JSON Schema, for editors. It is made from the shapes that `validate` reads by."""

from typing import Any

from skewless.feature_defs.parsing.schema.keys import FILE
from skewless.feature_defs.parsing.schema.value_kinds import (
    ListOf,
    MapOf,
    OneOf,
    OneOrMany,
    Pairs,
    Record,
    Value,
    ValueKind,
)

Schema = dict[str, Any]

# YAML makes numbers and booleans of some words, such as `007` and `no`. Skewless takes those as text.
_SCALAR = {"type": ["string", "number", "boolean"]}


def json_schema() -> Schema:
    """It checks keys and the form of values. Names, types and expressions are for `skewless validate`."""
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Skewless definitions",
        **_or_null(_schema(FILE)),
    }


def _schema(shape: ValueKind) -> Schema:
    match shape:
        case Value():
            return {"description": _sentence(shape.what), **(shape.schema or _SCALAR)}
        case ListOf():
            item, least = _schema(shape.item), {} if shape.may_be_empty else {"minItems": 1}
            return _by_type("array", {"items": item, **least}, item)
        case MapOf():
            return {"type": "object", "additionalProperties": _schema(shape.value)}
        case Pairs():
            return _by_type("object", _schema(MapOf(shape.name, shape.value)), _schema(ListOf(shape.name)))
        case OneOrMany():
            return {"anyOf": [_schema(shape.one), _schema(shape.many)]}
        case OneOf():
            return {"anyOf": list(map(_schema, shape.records))}
        case Record():
            return _record(shape)
    return {}


def _record(record: Record) -> Schema:
    keys = {key: _schema(shape) for key, shape in record.keys.items()}
    properties = {key: one if key in record.required else _or_null(one) for key, one in keys.items()}
    whole = {
        "description": _sentence(record.what),
        "type": "object",
        "properties": {**properties, "<<": {"description": "A YAML merge key."}},
        "additionalProperties": False,
        **({"required": list(record.required)} if record.required else {}),
    }
    return _by_type("object", whole, keys[record.short]) if record.short else whole


def _by_type(type: str, of_type: Schema, otherwise: Schema) -> Schema:
    """Unlike `anyOf`, this lets an editor point at the very key that is wrong."""
    return {"if": {"type": type}, "then": of_type, "else": otherwise}


def _or_null(schema: Schema) -> Schema:
    """A key set to null counts as left out."""
    if "type" in schema:
        types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        return {**schema, "type": [*types, "null"]}
    return _by_type("null", {}, schema)


def _sentence(what: str) -> str:
    return f"{what[0].upper()}{what[1:]}."
