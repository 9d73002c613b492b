"""Parses Arrow IPC bodies, and refuses those that would take far more memory than their size."""

import struct
from collections import Counter
from collections.abc import Mapping

import pyarrow as pa

from skewless.errors import ServiceError
from skewless.online.service.messages.memory_limits import ARROW_VALUE_BYTES, check_memory
from skewless.online.service.messages.value_types import WANTED
from skewless.pipelines.columns import DataType
from skewless.pipelines.intake.values import MAX_NESTING

_MAX_BATCHES = 1000
_MAX_COLUMNS = 10_000
_PLAIN_TYPES = (
    pa.types.is_null,
    pa.types.is_primitive,
    pa.types.is_decimal,
    pa.types.is_string,
    pa.types.is_large_string,
    pa.types.is_binary,
    pa.types.is_large_binary,
    pa.types.is_list,
    pa.types.is_large_list,
    pa.types.is_fixed_size_list,
    pa.types.is_map,
    pa.types.is_struct,
)
# The first test that an Arrow type passes gives the kinds of column that accept it. Any other type is text.
_ACCEPTED_BY = (
    (pa.types.is_boolean, {"bool"}),
    (pa.types.is_integer, {"int64", "float64", "timestamp"}),
    (pa.types.is_floating, {"int64", "float64"}),
    (pa.types.is_decimal, {"int64", "float64"}),
    (pa.types.is_map, {"map"}),
    (pa.types.is_struct, {"map"}),
    (pa.types.is_nested, {"list"}),
    (pa.types.is_temporal, {"timestamp"}),
)
_ACCEPT_TEXT = {"string", "int64", "timestamp"}


def parse_arrow(body: bytes, field: str) -> pa.Table:
    """Returns the stream's table. `field` is the request's field that it stands for, which refusals name."""
    try:
        source = pa.BufferReader(body)
        reader = pa.ipc.open_stream(source)
        if len(reader.schema) > _MAX_COLUMNS:
            raise ServiceError(413, f"{field} has more than {_MAX_COLUMNS:,} columns", field)
        for name, count in Counter(reader.schema.names).items():
            if count > 1:
                raise ServiceError(422, f"{field}.{name} is given {count} times", f"{field}.{name}")
        for column in reader.schema:
            _check_type(column.type, f"{field}.{column.name}", 1)
        _check_batches(body, field)
        table = reader.read_all()
        table.validate(full=True)
    except (pa.ArrowException, OSError, UnicodeDecodeError, struct.error) as error:
        raise ServiceError(400, f"body is not a valid Arrow IPC stream: {error}", "body") from None
    if unread := len(body) - source.tell():
        cause = f"body has {unread:,} bytes after the end of its Arrow stream; send one stream in a request"
        raise ServiceError(400, cause, "body")
    return table


def check_table(table: pa.Table, types: Mapping[str, DataType], field: str) -> None:
    """Raises 422 for the kinds of value that are refused in JSON too. A column of nulls may have any type."""
    for name in table.column_names:
        if name in types:
            for chunk in table[name].chunks:
                _check_kind(chunk, types[name], f"{field}.{name}")


def _check_kind(values: pa.Array, type_: DataType, field: str) -> None:
    if values.null_count == len(values):
        return
    if type_.kind not in next((kinds for test, kinds in _ACCEPTED_BY if test(values.type)), _ACCEPT_TEXT):
        raise ServiceError(422, f"{field}: expected {WANTED[type_.kind]}, not {values.type}", field)
    if type_.kind == "list":
        _check_kind(values.flatten(), type_.element, field)


def _check_type(type_: pa.DataType, field: str, depth: int) -> None:
    if depth > MAX_NESTING:
        raise ServiceError(422, f"{field} is nested more than {MAX_NESTING} levels deep", field)
    if not any(is_plain(type_) for is_plain in _PLAIN_TYPES):
        raise ServiceError(422, f"{field}: cast {type_} to a plain type, such as string or int64", field)
    for place in range(type_.num_fields):
        _check_type(type_.field(place).type, field, depth + 1)


def _check_batches(body: bytes, field: str) -> None:
    """Refuses batches that are compressed, too many or too large, before they are read.

    It parses their headers, which are flatbuffers, since PyArrow shows neither compression nor nested sizes.
    """
    values = 0
    for number, message in enumerate(pa.ipc.MessageReader.open_stream(body)):
        if number > _MAX_BATCHES:
            raise ServiceError(413, f"body has more than {_MAX_BATCHES:,} record batches", "body")
        if message.type != "record batch":
            continue
        header = message.metadata.to_pybytes()
        batch = _child(header, struct.unpack_from("<I", header)[0], slot=2)
        if _child(header, batch, slot=3):
            raise ServiceError(415, "body is a compressed Arrow stream; send it uncompressed", "body")
        if nodes := _child(header, batch, slot=1):
            (count,) = struct.unpack_from("<I", header, nodes)
            values += sum(struct.unpack_from(f"<{2 * count}Q", header, nodes + 4)[::2])
        check_memory(values * ARROW_VALUE_BYTES, len(body), field)


def _child(buffer: bytes, table: int, slot: int) -> int:
    """Returns the offset that a field of a flatbuffer table points to, or 0 if the field is absent."""
    slots = table - struct.unpack_from("<i", buffer, table)[0]
    entry = 4 + 2 * slot
    if entry >= struct.unpack_from("<H", buffer, slots)[0]:
        return 0
    offset = struct.unpack_from("<H", buffer, slots + entry)[0]
    return offset and table + offset + struct.unpack_from("<I", buffer, table + offset)[0]
