"""Writes column names and types as JSON values, so that every stored record describes itself."""

from collections.abc import Mapping
from typing import Any

from skewless.pipelines.columns import BYTES, SCALAR_TYPES, DataType
from skewless.pipelines.formats.encoding.malformed import require

_CHILDREN = {"list": 1, "map": 2} | {type.kind: 0 for type in (*SCALAR_TYPES, BYTES)}


def schema_to_json(types: Mapping[str, DataType]) -> dict[str, Any]:
    """Returns the types as JSON values, such as `{"id": "int64", "tags": ["list", "string"]}`."""
    return {name: _type_to_json(type) for name, type in types.items()}


def schema_from_json(schema: Mapping[str, Any]) -> dict[str, DataType]:
    return {name: _type_from_json(type) for name, type in schema.items()}


def _type_to_json(type: DataType) -> Any:
    return [type.kind, *map(_type_to_json, type.children)] if type.children else type.kind


def _type_from_json(type: Any) -> DataType:
    kind, *children = type if isinstance(type, list) else [type]
    require(_CHILDREN.get(kind) == len(children), "a column has an unknown type")
    return DataType(kind, tuple(map(_type_from_json, children)))
