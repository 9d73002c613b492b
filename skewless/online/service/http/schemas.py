"""JSON Schemas of a scene's values, as the service takes them and as it gives them."""

from collections.abc import Mapping
from typing import Any

from skewless.online.service.messages import WHOLE_NUMBER, SplitTensors
from skewless.pipelines.columns import FLOAT64, INT64_MAX, INT64_MIN, DataType
from skewless.pipelines.execution import TensorLayout
from skewless.pipelines.intake.values import MAX_CANDIDATES, MAX_LIST_LENGTH
from skewless.pipelines.specs import Scene

Schema = dict[str, Any]

INT64: Schema = {"type": "integer", "format": "int64", "minimum": INT64_MIN, "maximum": INT64_MAX}
TEXT: Schema = {"type": "string"}

_GIVEN: dict[str, Schema] = {
    "bool": {"type": "boolean"},
    "int64": INT64,
    "float64": {"type": "number", "format": "double"},
    "timestamp": {**INT64, "description": "UTC milliseconds"},
    "string": TEXT,
}
_ALSO_TAKEN: dict[str, Schema] = {
    "int64": {"type": "string", "pattern": f"^{WHOLE_NUMBER.pattern}$"},
    "timestamp": {"type": "string", "description": "ISO 8601, in UTC if it has no offset"},
}


def record(properties: Mapping[str, Schema], required: object = None, *, closed: bool = True) -> Schema:
    """Every property is required, unless `required` lists some."""
    names = list(properties) if required is None else required
    return {"type": "object", "properties": properties, "required": names, "additionalProperties": not closed}


def array(items: Schema, **more: object) -> Schema:
    return {"type": "array", "items": items, **more}


def nullable(schema: Schema) -> Schema:
    if "anyOf" in schema:
        return {**schema, "anyOf": [*schema["anyOf"], {"type": "null"}]}
    return {**schema, "type": [schema["type"], "null"]}


def value_schema(type_: DataType, *, taken: bool) -> Schema:
    if not type_.children:
        other = _ALSO_TAKEN.get(type_.kind) if taken else None
        return nullable({"anyOf": [_GIVEN[type_.kind], other]} if other else _GIVEN[type_.kind])
    element = value_schema(type_.element, taken=taken)
    if type_.kind == "map":
        return nullable({"type": "object", "additionalProperties": element})
    return nullable(array(element, maxItems=MAX_LIST_LENGTH) if taken else array(element))


def column_schemas(types: Mapping[str, DataType], *, taken: bool) -> dict[str, Schema]:
    return {n: array(value_schema(type_, taken=taken), maxItems=MAX_CANDIDATES) for n, type_ in types.items()}


def tensors_schema(scene: Scene) -> Schema:
    split = SplitTensors(scene)
    return record(
        {
            "dense_names": array(TEXT, const=split.whole.dense_names),
            "sparse_names": array(TEXT, const=split.whole.sparse_names),
            **{name: _part_schema(part, scene) for name, part in split.parts.items()},
        }
    )


def example_value(type_: DataType) -> object:
    if type_.children:
        return [example_value(type_.element)] if type_.kind == "list" else {}
    return {"bool": True, "int64": 7, "float64": 0.5, "timestamp": 1_740_819_600_000}.get(type_.kind, "a")


def _part_schema(part: TensorLayout, scene: Scene) -> Schema:
    places = array(INT64, description="Where each column goes in the whole matrix")
    floats = nullable({"type": "number", "format": "float", "description": "Null stands for NaN"})
    lists = {
        name: record(
            {
                "values": array(nullable(_GIVEN["float64"]) if type_.element == FLOAT64 else INT64),
                "offsets": array(INT64, minItems=1),
            }
        )
        for name, type_ in scene.features.items()
        if name in part.list_names
    }
    return record(
        {
            "rows": INT64,
            "dense": record({"columns": places, "values": array(floats, description="Row after row")}),
            "sparse": record({"columns": places, "values": array(INT64, description="Row after row")}),
            "lists": record(lists),
        }
    )
