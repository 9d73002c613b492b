"""The OpenAPI document of one plan: a path for each of its scenes and sources, with their own types."""

from importlib.metadata import version
from typing import Any
from urllib.parse import quote

import msgspec

from skewless.feature_defs.plan import Plan
from skewless.online.service.api import Right
from skewless.online.service.encoding import ARROW, JSON
from skewless.online.service.http import scene_messages
from skewless.online.service.messages import (
    ErrorResponse,
    EventsResponse,
    FeaturesRequest,
    RankRequest,
    RankResponse,
    WinsResponse,
)
from skewless.pipelines.specs import Scene, Source

Document = dict[str, Any]

_REFUSALS = {
    400: "The body is not valid JSON or Arrow",
    401: "The bearer token is missing or unknown",
    403: "The token is for the other right, or a web page called a service that has no tokens",
    404: "The plan has no such scene or source",
    406: "Accept allows neither JSON nor Arrow",
    408: "The body did not arrive in time",
    409: "The plan that the request names is not served",
    413: "The body is too large, or the win of this lookup would be",
    415: "The body is compressed, or neither JSON nor Arrow",
    422: "A field is missing, unknown, mistyped, out of range or nested too deeply",
    429: "Overloaded. Nothing was done, so it is safe to try again",
    503: "Starting, the store is slow or down, or there is no model to rank with yet",
}
_OF_ANY_BODY = (400, 401, 403, 404, 408, 413, 415, 422, 429, 503)


def openapi_document(plan: Plan, needs_tokens: bool) -> Document:
    operations: list[tuple[str, str, Right | None, Document]] = []
    for name, scene in plan.scenes.items():
        path = f"/v1/scenes/{quote(name)}"
        operations.append(("post", f"{path}/features", "read", _features(scene)))
        operations.append(("post", f"{path}/wins", "read", _wins(scene)))
        if name in plan.models:
            operations.append(("post", f"{path}/rank", "read", _rank(scene)))
    for name, source in plan.sources.items():
        if not source.members and not source.snapshots:
            operations.append(("post", f"/v1/sources/{quote(name)}/events", "write", _events(source)))
    operations += _pages()
    paths = {}
    for method, path, right, operation in operations:
        security: Document = {"security": [{right: []}]} if right and needs_tokens else {}
        paths[path] = {method: {**operation, **security}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Skewless", "version": version("skewless"), "summary": f"Plan {plan.fingerprint}"},
        "paths": paths,
        "components": {
            "schemas": {"Error": _schema(ErrorResponse)},
            "securitySchemes": {right: {"type": "http", "scheme": "bearer"} for right in ("read", "write")},
        },
    }


def _features(scene: Scene) -> Document:
    layouts = {"oneOf": [_schema(response) for response in scene_messages.features_responses(scene)]}
    content = {JSON: {"schema": layouts}, ARROW: _arrow_content("the features, or one row of tensors")}
    responses = _responses(content, *_OF_ANY_BODY, 406, 409)
    win = {name: f"$response.body#/{name}" for name in ("request_id", "token")}
    responses["200"]["links"] = {"wins": {"operationId": f"{scene.name}_wins", "requestBody": win}}
    return {
        "operationId": f"{scene.name}_features",
        "summary": f"The features of scene {scene.name}, for each candidate",
        "requestBody": _body(scene_messages.lookup_request(scene, FeaturesRequest), "candidates"),
        "responses": responses,
    }


def _rank(scene: Scene) -> Document:
    return {
        "operationId": f"{scene.name}_rank",
        "summary": f"Score the candidates with the model of scene {scene.name}, and log the best as winners",
        "requestBody": _body(scene_messages.lookup_request(scene, RankRequest), "candidates"),
        "responses": _responses({JSON: {"schema": _schema(RankResponse)}}, *_OF_ANY_BODY, 409),
    }


def _wins(scene: Scene) -> Document:
    return {
        "operationId": f"{scene.name}_wins",
        "summary": f"Log which candidates of a request to {scene.name} won, by their places",
        "requestBody": _body(scene_messages.wins_request(scene), "values"),
        "responses": _responses({JSON: {"schema": _schema(WinsResponse)}}, *_OF_ANY_BODY),
    }


def _events(source: Source) -> Document:
    return {
        "operationId": f"{source.name}_events",
        "summary": f"Apply a batch of rows of source {source.name}, whole or not at all",
        "requestBody": _body(scene_messages.events_request(source), "rows"),
        "responses": _responses({JSON: {"schema": _schema(EventsResponse)}}, *_OF_ANY_BODY),
    }


def _pages() -> list[tuple[str, str, Right | None, Document]]:
    alive = scene_messages.record("Alive", {"status": str})
    ready = scene_messages.record("Ready", {"status": str, "plan": str})
    pages: dict[str, tuple[str, Right | None, str, Any, tuple[int, ...]]] = {
        "healthz": ("Whether the process is alive", None, JSON, alive, ()),
        "readyz": ("Whether every worker is warm and the store answers", None, JSON, ready, (503,)),
        "metrics": ("Prometheus metrics of every worker", "read", "text/plain", str, (401, 403)),
        "openapi.json": ("This document", "read", JSON, dict, (401, 403)),
    }
    operations: list[tuple[str, str, Right | None, Document]] = []
    for name, (summary, right, media_type, type_, refusals) in pages.items():
        responses = _responses({media_type: {"schema": _schema(type_)}}, *refusals)
        operation = {"operationId": name.removesuffix(".json"), "summary": summary, "responses": responses}
        operations.append(("get", f"/{name}", right, operation))
    return operations


def _body(message: Any, table_field: str) -> Document:
    content = {JSON: {"schema": _schema(message)}, ARROW: _arrow_content(f"`{table_field}`")}
    return {"required": True, "content": content}


def _responses(content: Document, *refusals: int) -> Document:
    error = {JSON: {"schema": {"$ref": "#/components/schemas/Error"}}}
    refused = {
        str(status): {"description": _REFUSALS[status], "content": error} for status in sorted(refusals)
    }
    return {"200": {"description": "Done", "content": content}, **refused}


def _arrow_content(table: str) -> Document:
    description = f"An Arrow IPC stream. Its table is {table}; its schema's metadata has the other fields"
    return {"schema": {"type": "string", "format": "binary", "description": description}}


def _schema(type_: Any) -> Document:
    """Returns the type's JSON Schema with its structs written in place, since scenes reuse their names."""
    (schema,), structs = msgspec.json.schema_components([type_], ref_template="{name}")

    def inlined(node: Any) -> Any:
        if isinstance(node, list):
            return [inlined(item) for item in node]
        if not isinstance(node, dict):
            return node
        struct = structs[node["$ref"]] if "$ref" in node else {}
        return {key: inlined(value) for key, value in (struct | node).items() if key != "$ref"}

    return inlined(schema)
