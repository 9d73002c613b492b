"""The message types of one scene or source: the general ones, with each column's own type filled in.

They exist only to be described in the OpenAPI document.
"""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import NODEFAULT, Meta, defstruct

from skewless.online.service.messages import (
    EventsRequest,
    FeaturesResponse,
    Float64,
    Int64,
    LookupRequest,
    SplitTensors,
    WinsRequest,
    accepted_type,
    list_of,
    returned_type,
)
from skewless.pipelines.columns import FLOAT64, DataType
from skewless.pipelines.execution import TensorLayout
from skewless.pipelines.intake import paths_read
from skewless.pipelines.intake.values import MAX_CANDIDATES
from skewless.pipelines.specs import Scene, Source

_COLUMN = Meta(max_length=MAX_CANDIDATES)
_ROW_AFTER_ROW = Meta(description="Row after row")
_Float32 = Annotated[float, Meta(description="Null stands for NaN", extra_json_schema={"format": "float"})]
_Places = Annotated[list[Int64], Meta(description="Where each column goes in the whole matrix")]


def lookup_request(scene: Scene, base: type[LookupRequest]) -> Any:
    """Returns `base` for this scene. A part for which the scene declares no columns may be left out."""
    values = {name: accepted_type(type_) for name, type_ in scene.request.items()}
    request = record("Request", values, closed=False)
    candidates = record("Candidates", _accepted_columns(scene.candidate), closed=not scene.candidate)
    fields = [
        ("request", request) if scene.request else ("request", request | None, None),
        ("candidates", candidates) if scene.candidate else ("candidates", candidates | None, None),
    ]
    example = {
        "request": {name: _example_value(type_) for name, type_ in scene.request.items()},
        "candidates": {name: [_example_value(type_)] for name, type_ in scene.candidate.items()},
    }
    return Annotated[defstruct(base.__name__, fields, bases=(base,), kw_only=True), Meta(examples=[example])]


def wins_request(scene: Scene) -> Any:
    values = record("Values", _accepted_columns(scene.win), default=[])
    return defstruct("WinsRequest", [("values", values | None, None)], bases=(WinsRequest,), kw_only=True)


def events_request(source: Source) -> Any:
    row = Annotated[
        dict[str, Any], Meta(description=f"Read as a file's row is: {', '.join(paths_read(source))}")
    ]
    return defstruct("EventsRequest", [("rows", list[row])], bases=(EventsRequest,), kw_only=True)


def features_responses(scene: Scene) -> list[Any]:
    """Returns the response for each layout."""
    features = {name: list_of(returned_type(type_), _COLUMN) for name, type_ in scene.features.items()}
    layouts = {"features": record("Features", features), "tensors": _tensors(scene)}
    return [
        defstruct(f"{layout.title()}Response", [(layout, type_)], bases=(FeaturesResponse,))
        for layout, type_ in layouts.items()
    ]


def record(name: str, fields: Mapping[str, Any], *, closed: bool = True, default: object = NODEFAULT) -> Any:
    """Returns a struct with these fields, whose names may be any text. A `default` makes them optional."""
    spellings = {f"field_{number}": field for number, field in enumerate(fields)}
    typed = [(attribute, fields[field], default) for attribute, field in spellings.items()]
    return defstruct(name, typed, rename=spellings, forbid_unknown_fields=closed)


def _accepted_columns(types: Mapping[str, DataType]) -> dict[str, Any]:
    return {name: list_of(accepted_type(type_), _COLUMN) for name, type_ in types.items()}


def _tensors(scene: Scene) -> Any:
    split = SplitTensors(scene)
    names = {"dense_names": split.whole.dense_names, "sparse_names": split.whole.sparse_names}
    constants = {
        field: list_of(str, Meta(extra_json_schema={"const": value})) for field, value in names.items()
    }
    parts = {name: _tensor_part(name.title(), layout, scene) for name, layout in split.parts.items()}
    return record("Tensors", constants | parts)


def _tensor_part(title: str, layout: TensorLayout, scene: Scene) -> Any:
    offsets = list_of(Int64, Meta(min_length=1))
    floats = record(f"{title}FloatLists", {"values": list[Float64 | None], "offsets": offsets})
    ints = record(f"{title}IntLists", {"values": list[Int64], "offsets": offsets})
    lists = {name: floats if scene.features[name].element == FLOAT64 else ints for name in layout.list_names}
    dense = {"columns": _Places, "values": list_of(_Float32 | None, _ROW_AFTER_ROW)}
    sparse = {"columns": _Places, "values": list_of(Int64, _ROW_AFTER_ROW)}
    matrices = {"dense": dense, "sparse": sparse, "lists": lists}
    return record(title, {"rows": Int64} | {n: record(title + n.title(), f) for n, f in matrices.items()})


def _example_value(type_: DataType) -> object:
    if type_.children:
        return [_example_value(type_.element)] if type_.kind == "list" else {}
    return {"bool": True, "int64": 7, "float64": 0.5, "timestamp": 1_740_819_600_000}.get(type_.kind, "a")
