"""Generates the JSON Schema that editors use, from the same schema that `skewless validate` uses."""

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
    """Returns a schema that checks keys and the form of values, but not names, types or expressions."""
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Skewless definitions",
        **_or_null(_schema(FILE)),
    }


def _schema(kind: ValueKind) -> Schema:
    match kind:
        case Value():
            return {"description": _sentence(kind.what), **(kind.schema or _SCALAR)}
        case ListOf():
            item, least = _schema(kind.item), {} if kind.may_be_empty else {"minItems": 1}
            return _by_type("array", {"items": item, **least}, item)
        case MapOf():
            return {"type": "object", "additionalProperties": _schema(kind.value)}
        case Pairs():
            return _by_type("object", _schema(MapOf(kind.name, kind.value)), _schema(ListOf(kind.name)))
        case OneOrMany():
            return {"anyOf": [_schema(kind.one), _schema(kind.many)]}
        case OneOf():
            return {"anyOf": list(map(_schema, kind.records))}
        case Record():
            return _record(kind)
    return {}


def _record(record: Record) -> Schema:
    keys = {key: _schema(kind) for key, kind in record.keys.items()}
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
    """Chooses a schema by the value's type. Unlike `anyOf`, this lets an editor point at the wrong key."""
    return {"if": {"type": type}, "then": of_type, "else": otherwise}


def _or_null(schema: Schema) -> Schema:
    """Allows null as well, since a key that is set to null counts as left out."""
    if "type" in schema:
        types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        return {**schema, "type": [*types, "null"]}
    return _by_type("null", {}, schema)


def _sentence(what: str) -> str:
    return f"{what[0].upper()}{what[1:]}."
