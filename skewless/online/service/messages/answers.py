"""What was served, in the layout and the format that the caller asked for."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from skewless.errors import ServiceError
from skewless.online.service.encoding import ARROW, JSON, Headers, Response, json_response, to_json
from skewless.online.service.messages.json_output import json_array
from skewless.online.service.messages.tensor_output import SplitTensors
from skewless.online.serving import Served
from skewless.online.stage_logs import SceneCall
from skewless.pipelines.columns import Column, to_arrow
from skewless.pipelines.intake.values import text_array


def accepted_format(headers: Headers) -> str:
    if (media_type := _preferred(headers.get(b"accept") or b"*/*")) is None:
        raise ServiceError(406, f"Accept must allow {JSON} or {ARROW}")
    return media_type


def features_answer(call: SceneCall, about: Mapping[str, object], media_type: str) -> Response:
    if media_type == ARROW:
        return _arrow_response(Served(call).to_arrow(), about)
    arrays = {n: orjson.Fragment(json_array(call.columns[n], call.length)) for n in call.scene.features}
    return json_response({**about, "features": arrays})


def tensors_answer(
    call: SceneCall, split: SplitTensors, about: Mapping[str, object], media_type: str
) -> Response:
    tensors = split.of(call.columns, call.length)
    if media_type == ARROW:
        return _arrow_response(pa.table({name: _one_row(value) for name, value in tensors.items()}), about)
    for part in split.parts:
        tensors[part]["dense"]["values"] = _without_infinity(tensors[part]["dense"]["values"])
    return json_response({**about, "tensors": tensors})


def arrow_stream(table: pa.Table, fields: Mapping[str, object]) -> bytes:
    """The other fields go in the schema's metadata: text as it is, the rest as JSON."""
    metadata = {name: v if isinstance(v, str) else to_json(v) for name, v in fields.items()}
    table = table.replace_schema_metadata(metadata)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def _without_infinity(values: np.ndarray) -> np.ndarray:
    """JSON has no infinity, and null would be read as NaN. A number past float32's range is read as one."""
    return values.astype(np.float64).clip(-1e39, 1e39) if np.isinf(values).any() else values


def _arrow_response(table: pa.Table, about: Mapping[str, object]) -> Response:
    return Response(200, arrow_stream(table, about), ARROW)


def _one_row(value: Any) -> pa.Array:
    """A dict as a struct, and an array or a tuple of names as a list."""
    if isinstance(value, int):
        return to_arrow(Column.ints(np.array([value])))
    if isinstance(value, dict):
        children = [_one_row(child) for child in value.values()]
        fields = [pa.field(name, child.type) for name, child in zip(value, children, strict=True)]
        return pa.Array.from_buffers(pa.struct(fields), 1, [None], children=children)
    if isinstance(value, tuple):
        values = text_array(list(value))
    else:
        values = pa.Array.from_buffers(
            pa.from_numpy_dtype(value.dtype), len(value), [None, pa.py_buffer(value)]
        )
    offsets = pa.py_buffer(np.array([0, len(values)], np.int32))
    return pa.Array.from_buffers(pa.list_(values.type), 1, [None, offsets], children=[values])


@lru_cache(maxsize=64)
def _preferred(accept: bytes) -> str | None:
    """By quality, then by being named outright, then JSON."""
    qualities = {}
    for entry in accept.decode("latin-1").lower().replace(" ", "").split(","):
        media_range, _, parameters = entry.partition(";")
        try:
            qualities[media_range] = float(parameters.partition("q=")[2].partition(";")[0] or 1)
        except ValueError:
            qualities[media_range] = 1.0
    fallback = qualities.get("application/*", qualities.get("*/*", 0.0))
    best = max((JSON, ARROW), key=lambda name: (qualities.get(name, fallback), name in qualities))
    return best if qualities.get(best, fallback) > 0 else None
