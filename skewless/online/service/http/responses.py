"""Encodes results and refusals as HTTP responses, in JSON or Arrow."""

from typing import Any

import numpy as np
import orjson
import pyarrow as pa
from msgspec.structs import asdict
from starlette.responses import Response

from skewless.errors import ServiceError
from skewless.online.service.api import FeaturesResult
from skewless.online.service.encoding import ARROW, JSON, arrow_stream, to_json
from skewless.online.service.messages import ErrorResponse, json_array
from skewless.online.serving import Served
from skewless.pipelines.columns import Column, to_arrow
from skewless.pipelines.intake.values import text_array

_MAX_MESSAGE_CHARACTERS = 2000
_HEADERS_BY_STATUS = {
    401: {"www-authenticate": "Bearer"},
    429: {"retry-after": "1"},
    503: {"retry-after": "1"},
}


def json_response(value: object) -> Response:
    return Response(to_json(value), media_type=JSON)


def error_response(refusal: ServiceError) -> Response:
    field = refusal.field and refusal.field[:_MAX_MESSAGE_CHARACTERS]
    body = to_json(asdict(ErrorResponse(shortened(refusal.message), field)))
    return Response(body, refusal.status, _HEADERS_BY_STATUS.get(refusal.status), JSON)


def shortened(message: str) -> str:
    """Returns a refusal's message, which may quote the caller's text, as valid Unicode of bounded length."""
    return message[:_MAX_MESSAGE_CHARACTERS].encode(errors="backslashreplace").decode()


def features_response(result: FeaturesResult, media_type: str) -> Response:
    fields, call, tensors = asdict(result.response), result.call, result.tensors
    if media_type == ARROW:
        if tensors is None:
            table = Served(call).to_arrow()
        else:
            table = pa.table({name: _one_row(value) for name, value in tensors.items()})
        return Response(arrow_stream(table, fields), media_type=ARROW)
    if tensors is None:
        arrays = {n: orjson.Fragment(json_array(call.columns[n], call.length)) for n in call.scene.features}
        return json_response({**fields, "features": arrays})
    for dense in (tensors["request"]["dense"], tensors["candidates"]["dense"]):
        dense["values"] = _without_infinity(dense["values"])
    return json_response({**fields, "tensors": tensors})


def _without_infinity(values: np.ndarray) -> np.ndarray:
    """Replaces infinity, which JSON lacks, with a number that is infinite as a float32. Null would be NaN."""
    return values.astype(np.float64).clip(-1e39, 1e39) if np.isinf(values).any() else values


def _one_row(value: Any) -> pa.Array:
    """Returns an Arrow array of one row. A dict becomes a struct, and an array or a tuple becomes a list."""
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
