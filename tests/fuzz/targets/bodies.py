"""The service's bodies, in JSON and Arrow. An input's first byte picks the route. None may give a 5xx."""

import json
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pyarrow as pa
from starlette.datastructures import Headers

from skewless import InputError, ServiceError
from skewless.online.service.api.call_context import CallContext
from skewless.online.service.api.handlers import Handlers
from skewless.online.service.api.plans import Plans
from skewless.online.service.encoding import ARROW, JSON
from skewless.online.service.http.endpoints import ENDPOINTS
from skewless.online.service.settings import ServiceSettings
from skewless.pipelines.columns.arrow import to_table
from tests.fuzz.specimens import TYPES, columns
from tests.fuzz.target import Target
from tests.support.projects import write_project

ROUTES = [endpoint.respond for endpoint in ENDPOINTS if endpoint.action != "rank"]
REQUEST = {"at": "2024-03-10T02:30:00Z", "tags": ["a", None]}
TOKEN = b"the-token"


def _definitions() -> dict:
    types = {name: str(type) for name, type in TYPES.items()}
    scene = {"request": {"at": "timestamp", "tags": "list<string>"}, "candidate": types, "key": ["whole"]}
    lookups = {"stored": {"column": "texts"}}
    return {
        "sources": {"all": {"kind": "table", "columns": types}},
        "groups": {"latest": {"source": "all", "key": ["whole"], "features": lookups}},
        "scenes": {
            "all": scene | {"features": [*types, *REQUEST, "stored"], "win": {"bids": "list<float64>"}}
        },
    }


def _arrow(table: pa.Table, **fields: str) -> bytes:
    sink, table = pa.BufferOutputStream(), table.replace_schema_metadata(fields)
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table, max_chunksize=2)
    return sink.getvalue().to_pybytes()


def _seeds() -> list[bytes]:
    table = to_table(columns(3))
    rows = table.to_pylist(maps_as_pydicts="strict")
    lookup = {"request_id": 7, "request": REQUEST, "candidates": {n: [row[n] for row in rows] for n in TYPES}}
    win = {"token": TOKEN.decode(), "winners": [2, 0], "values": {"bids": [[1.5], None]}}
    in_json = [(0, lookup), (0, lookup | {"layout": "tensors"}), (1, win), (2, {"rows": rows})]
    return [
        *(bytes([route]) + json.dumps(body, default=str).encode() for route, body in in_json),
        b"\0" + _arrow(table, request=json.dumps(REQUEST)),
        b"\2" + _arrow(table),
    ]


@contextmanager
def opened(folder: Path):
    with closing(Plans(write_project(folder, _definitions()), ServiceSettings(folder / "state"))) as plans:
        plans.open()
        handlers = Handlers(plans, ServiceSettings.max_body_bytes)

        def post(data: bytes):
            body = data[1:]
            headers = Headers({"content-type": ARROW if body.startswith(b"\xff") else JSON})
            context = CallContext("all", len(body), time.monotonic(), time.monotonic() + 600)
            return json.loads(ROUTES[sum(data[:1]) % len(ROUTES)](handlers, context, headers, body).body)

        seeds = _seeds()
        token = post(seeds[0])["token"].encode()
        yield Target(lambda data: post(data.replace(TOKEN, token)), seeds, (ServiceError, InputError))
