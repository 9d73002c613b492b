"""Saves a Plan as versioned JSON, so that a state folder can keep each plan that it has served.

A dataclass is an object with its class name under "$". A mapping is an object with its items under "entries".
"""

import base64
import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from skewless.errors import StateError, too_new
from skewless.feature_defs.plan import records as plan_records
from skewless.feature_defs.plan.records import Plan
from skewless.pipelines.columns import datatypes
from skewless.pipelines.specs import Constant, Origin, Vocabulary, definitions, expressions, set_fields, walk

PLAN_FORMAT = 1

_RECORDS = {
    name: record
    for module in (datatypes, expressions, definitions, plan_records)
    for name, record in vars(module).items()
    if isinstance(record, type) and dataclasses.is_dataclass(record)
}


def plan_to_json(plan: Plan) -> str:
    """Returns the plan as JSON. Each source, group and vocabulary is written once, then cited by name."""
    sources = sorted(plan.sources.values(), key=lambda source: bool(source.members))
    shared = [*sources, *plan.groups.values()]
    rest = {**set_fields(plan), "sources": list(plan.sources), "groups": list(plan.groups)}
    document = {"format": PLAN_FORMAT, "shared": [_record(spec) for spec in shared], "plan": _encoded(rest)}
    if vocabularies := _vocabularies(plan):
        document["vocabularies"] = vocabularies
    return json.dumps(document, separators=(",", ":"), allow_nan=False)


def plan_from_json(text: str) -> Plan:
    """Reads a saved plan. Raises `StateError` if the text is damaged or of a newer format."""
    try:
        document = json.loads(text)
        if document["format"] > PLAN_FORMAT:
            raise StateError(too_new("the saved plan", document["format"], PLAN_FORMAT))
        return _plan(document)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise StateError(f"the saved plan is damaged: {error!r}") from error


def _vocabularies(plan: Plan) -> list[dict[str, object]]:
    nodes = (node for scene in plan.scenes.values() for expr in scene.derived.values() for node in walk(expr))
    values = (node.value for node in nodes if isinstance(node, Constant))
    used = {value.name: value for value in values if isinstance(value, Vocabulary)}
    return [{**vars(one), "parquet": base64.b64encode(one.parquet).decode()} for one in used.values()]


def _plan(document: dict[str, Any]) -> Plan:
    shared: dict[str, dict[str, Any]] = {"Source": {}, "Group": {}, "Vocabulary": {}}
    for one in document.get("vocabularies", ()):
        shared["Vocabulary"][one["name"]] = Vocabulary(**{**one, "parquet": base64.b64decode(one["parquet"])})
    for record in document["shared"]:
        shared[record["$"]][record["name"]] = _decoded(record, shared)
    fields = _decoded(document["plan"], shared)
    fields["sources"] = {name: shared["Source"][name] for name in fields["sources"]}
    fields["groups"] = {name: shared["Group"][name] for name in fields["groups"]}
    return Plan(**fields)


def _record(record: object) -> dict[str, object]:
    return {"$": type(record).__name__, **{key: _encoded(value) for key, value in set_fields(record).items()}}


def _encoded(value: object) -> object:
    if isinstance(value, definitions.Source | definitions.Group | Vocabulary):
        return {"$": type(value).__name__, "shared": value.name}
    if isinstance(value, Origin):
        # Without its folder, so that a state folder can never point at a file to run.
        return _record(dataclasses.replace(value, folder=None))
    if dataclasses.is_dataclass(value):
        return _record(value)
    if isinstance(value, Mapping):
        return {"entries": {key: _encoded(item) for key, item in value.items()}}
    if isinstance(value, tuple | list):
        return [_encoded(item) for item in value]
    return value


def _decoded(value: Any, shared: dict[str, dict[str, Any]]) -> Any:
    if isinstance(value, list):
        return tuple(_decoded(item, shared) for item in value)
    if not isinstance(value, dict):
        return value
    if "$" not in value:
        return {key: _decoded(item, shared) for key, item in value["entries"].items()}
    if "shared" in value:
        return shared[value["$"]][value["shared"]]
    return _RECORDS[value["$"]](**{key: _decoded(item, shared) for key, item in value.items() if key != "$"})
