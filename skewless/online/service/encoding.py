"""The two formats of a body, and how to write each. The client and the server both use this module."""

from collections.abc import Mapping
from typing import Any

import orjson
import pyarrow as pa

JSON = "application/json"
ARROW = "application/vnd.apache.arrow.stream"


def to_json(value: object) -> bytes:
    return orjson.dumps(value, _as_list, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)


def arrow_stream(table: pa.Table, fields: Mapping[str, object]) -> bytes:
    """Returns the table as an IPC stream with `fields` in its metadata: text as it is, the rest as JSON."""
    metadata = {name: v if isinstance(v, str) else to_json(v) for name, v in fields.items()}
    table = table.replace_schema_metadata(metadata)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def _as_list(array: Any) -> object:
    """Converts what orjson cannot write by itself: a strided NumPy array, an Arrow array or a series."""
    for method in ("tolist", "to_list", "to_pylist"):
        if hasattr(array, method):
            return getattr(array, method)()
    raise TypeError
