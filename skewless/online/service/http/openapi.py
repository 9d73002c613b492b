"""The OpenAPI document of one plan: a path for each of its scenes and sources, with their own types."""

from collections.abc import Mapping
from importlib.metadata import version
from urllib.parse import quote

from skewless.feature_defs.plan import Plan
from skewless.online.service.api import LAYOUTS, MAX_REQUEST_ID_CHARACTERS, Right
from skewless.online.service.encoding import ARROW, JSON
from skewless.online.service.http.schemas import (
    INT64,
    TEXT,
    Schema,
    array,
    column_schemas,
    example_value,
    nullable,
    record,
    tensors_schema,
    value_schema,
)
from skewless.pipelines.intake import paths_read
from skewless.pipelines.intake.values import MAX_CANDIDATES
from skewless.pipelines.specs import Scene, Source

_ABOUT_CALL: Mapping[str, Schema] = {
    "request_id": TEXT,
    "token": {**TEXT, "description": "Opaque. Send it back with the wins"},
    "plan": {**TEXT, "description": "The fingerprint of the plan that served the request"},
    "request_time": {**INT64, "description": "UTC milliseconds"},
    "degraded": {"type": "boolean", "description": "The store did not answer, so stored values are empty"},
}

_REFUSALS = {
    400: "The body is not valid JSON or Arrow",
    401: "The bearer token is missing or unknown",
    403: "The token is for the other right, or a web page called a service that has no tokens",
    404: "The plan has no such scene or source",
    406: "Accept allows neither JSON nor Arrow",
    408: "The body did not arrive in time",
    409: "The plan that the request names is not served",
    413: "The body is too large",
    415: "The body is compressed, or neither JSON nor Arrow",
    422: "A field is missing, unknown, mistyped, out of range or nested too deeply",
    429: "Overloaded. Nothing was done, so it is safe to try again",
    503: "Starting, the store is slow or down, or there is no model to rank with yet",
}
_OF_ANY_BODY = (400, 401, 403, 404, 408, 413, 415, 422, 429, 503)
_ANY_64_BITS = {"type": "integer", "minimum": -(2**63), "maximum": 2**64 - 1}
_REQUEST_ID = nullable({"anyOf": [{**TEXT, "maxLength": MAX_REQUEST_ID_CHARACTERS}, _ANY_64_BITS]})
_ERROR = record({"error": TEXT, "field": nullable(TEXT)})


def openapi_document(plan: Plan, needs_tokens: bool) -> Schema:
    operations: list[tuple[str, str, Right | None, Schema]] = []
    for name, scene in plan.scenes.items():
        path = f"/v1/scenes/{quote(name)}"
        operations.append(("post", f"{path}/features", "read", _features(scene, plan)))
        operations.append(("post", f"{path}/wins", "read", _wins(scene)))
        if name in plan.models:
            operations.append(("post", f"{path}/rank", "read", _rank(scene, plan)))
    for name, source in plan.sources.items():
        if not source.members:
            operations.append(("post", f"/v1/sources/{quote(name)}/events", "write", _events(source)))
    operations += _pages()
    paths = {}
    for method, path, right, operation in operations:
        security: Schema = {"security": [{right: []}]} if right and needs_tokens else {}
        paths[path] = {method: {**operation, **security}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Skewless", "version": version("skewless"), "summary": f"Plan {plan.fingerprint}"},
        "paths": paths,
        "components": {
            "schemas": {"Error": _ERROR},
            "securitySchemes": {right: {"type": "http", "scheme": "bearer"} for right in ("read", "write")},
        },
    }


def _lookup_body(scene: Scene, plan: Plan, more: Mapping[str, Schema]) -> Schema:
    """A body with the fields that `features` and `rank` share, and `more` fields that are optional."""
    request = record({n: value_schema(t, taken=True) for n, t in scene.request.items()}, closed=False)
    candidates = record(column_schemas(scene.candidate, taken=True), closed=not scene.candidate)
    fields = {
        "request_id": {**_REQUEST_ID, "description": "Impressions and labels join on it. By default, random"},
        "request": request if scene.request else nullable(request),
        "candidates": candidates if scene.candidate else nullable(candidates),
        "plan": nullable({**TEXT, "description": "This plan, or 409", "examples": [plan.fingerprint]}),
        **more,
    }
    example = {
        "request": {name: example_value(type_) for name, type_ in scene.request.items()},
        "candidates": {name: [example_value(type_)] for name, type_ in scene.candidate.items()},
    }
    required = [name for name, columns in example.items() if columns]
    return _body({**record(fields, required), "examples": [example]}, "candidates")


def _responses(content: Schema, *refusals: int) -> Schema:
    error = {JSON: {"schema": {"$ref": "#/components/schemas/Error"}}}
    refused = {
        str(status): {"description": _REFUSALS[status], "content": error} for status in sorted(refusals)
    }
    return {"200": {"description": "Done", "content": content}, **refused}


def _features(scene: Scene, plan: Plan) -> Schema:
    layouts = {
        "features": record(column_schemas(scene.features, taken=False)),
        "tensors": tensors_schema(scene),
    }
    answer = {"oneOf": [record({**_ABOUT_CALL, name: schema}) for name, schema in layouts.items()]}
    layout = {"enum": [*LAYOUTS, None], "default": LAYOUTS[0]}
    content = {JSON: {"schema": answer}, ARROW: _stream("the features, or one row of tensors")}
    answers = _responses(content, *_OF_ANY_BODY, 406, 409)
    win = {name: f"$response.body#/{name}" for name in ("request_id", "token")}
    answers["200"]["links"] = {"wins": {"operationId": f"{scene.name}_wins", "requestBody": win}}
    return {
        "operationId": f"{scene.name}_features",
        "summary": f"The features of scene {scene.name}, for each candidate",
        "requestBody": _lookup_body(scene, plan, {"layout": layout}),
        "responses": answers,
    }


def _rank(scene: Scene, plan: Plan) -> Schema:
    count = nullable({**INT64, "minimum": 1, "description": "How many candidates win. By default, all"})
    answer = {
        **{name: schema for name, schema in _ABOUT_CALL.items() if name != "token"},
        "model_id": {**TEXT, "description": "A hash of the model's file"},
        "winners": array(INT64, description="Places among the candidates, best first"),
        "scores": array(nullable({"type": "number"})),
    }
    return {
        "operationId": f"{scene.name}_rank",
        "summary": f"Score the candidates with the model of scene {scene.name}, and log the best as winners",
        "requestBody": _lookup_body(scene, plan, {"k": count}),
        "responses": _responses({JSON: {"schema": record(answer)}}, *_OF_ANY_BODY, 409),
    }


def _wins(scene: Scene) -> Schema:
    fields = {
        "request_id": {**_REQUEST_ID, "description": "If given, it must be that of the token"},
        "token": {**TEXT, "description": "From the answer that had the features"},
        "winners": array({"type": "integer", "minimum": 0}, maxItems=MAX_CANDIDATES),
        "values": nullable(record(column_schemas(scene.win, taken=True), [])),
    }
    answer = record({"request_id": TEXT, "winners": INT64})
    return {
        "operationId": f"{scene.name}_wins",
        "summary": f"Log which candidates of a request to {scene.name} won, by their places",
        "requestBody": _body(record(fields, ["token", "winners"]), "values"),
        "responses": _responses({JSON: {"schema": answer}}, *_OF_ANY_BODY),
    }


def _events(leaf: Source) -> Schema:
    row = {"type": "object", "description": f"Read as a row of a file is: {', '.join(paths_read(leaf))}"}
    answer = record({"applied": INT64, "bad_rows": INT64, "warnings": array(TEXT)})
    return {
        "operationId": f"{leaf.name}_events",
        "summary": f"Apply a batch of rows of source {leaf.name}, whole or not at all",
        "requestBody": _body(record({"rows": array(row)}), "rows"),
        "responses": _responses({JSON: {"schema": answer}}, *_OF_ANY_BODY),
    }


def _pages() -> list[tuple[str, str, Right | None, Schema]]:
    alive, ready = record({"status": TEXT}), record({"status": TEXT, "plan": TEXT})
    pages: dict[str, tuple[str, Right | None, str, Schema, tuple[int, ...]]] = {
        "healthz": ("Whether the process is alive", None, JSON, alive, ()),
        "readyz": ("Whether every worker is warm and the store answers", None, JSON, ready, (503,)),
        "metrics": ("Prometheus metrics of every worker", "read", "text/plain", TEXT, (401, 403)),
        "openapi.json": ("This document", "read", JSON, {"type": "object"}, (401, 403)),
    }
    operations: list[tuple[str, str, Right | None, Schema]] = []
    for name, (summary, right, media_type, schema, refusals) in pages.items():
        answers = _responses({media_type: {"schema": schema}}, *refusals)
        operation = {"operationId": name.removesuffix(".json"), "summary": summary, "responses": answers}
        operations.append(("get", f"/{name}", right, operation))
    return operations


def _body(schema: Schema, table: str) -> Schema:
    return {"required": True, "content": {JSON: {"schema": schema}, ARROW: _stream(f"`{table}`")}}


def _stream(table: str) -> Schema:
    description = f"An Arrow IPC stream. Its table is {table}; its schema's metadata has the other fields"
    return {"schema": {"type": "string", "format": "binary", "description": description}}
