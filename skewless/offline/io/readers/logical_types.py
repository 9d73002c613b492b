"""Restores the meaning of columns that a library reads as mere numbers, bytes or local times.

Writers note that meaning beside the data: in Parquet's own schema, or in the metadata of Spark, Avro or
Arrow. Each column keeps its bytes, and is only viewed as another type.
"""

import base64
import json
from collections.abc import Iterator
from itertools import repeat

import pyarrow as pa
import pyarrow.parquet as pq

from skewless.pipelines.intake.values import INTERVAL, UUID, extension_type

_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
_SPARK_TYPE = b"spark.sql.catalyst.type"
_WRITERS_OF_LOCAL_TIME = ("impala", "fastparquet")
_INSTANT = "instant"


def logical_types(schema: pa.Schema, footer: pq.FileMetaData | None = None) -> dict[str, pa.DataType]:
    """Returns the types that the writer meant, where they are not the schema's. Parquet gives a `footer`."""
    notes = repeat(None) if footer is None else iter(_parquet_notes(footer))
    in_spark = json.loads((schema.metadata or {}).get(_SPARK_SCHEMA, "{}")).get("fields", ())
    spark_types = {field.get("name"): field.get("type") for field in in_spark}
    pairs = ((field, _restored(field, notes, spark_types.get(field.name))) for field in schema)
    return {field.name: meant.type for field, meant in pairs if meant.type != field.type}


def _parquet_notes(footer: pq.FileMetaData) -> list[str | None]:
    """Says what Parquet's schema adds about each leaf of the columns.

    INT96 is the timestamp of Spark, Hive and Trino, who write instants in UTC. Arrow reads it with no zone.
    """
    leaves = list(footer.schema)
    notes = [{"UUID": UUID, "Interval": INTERVAL}.get(str(leaf.logical_type)) for leaf in leaves]
    legacy = [place for place, leaf in enumerate(leaves) if leaf.physical_type == "INT96"]
    if not legacy or footer.created_by.startswith(_WRITERS_OF_LOCAL_TIME):
        return notes
    written = {}
    if stored := (footer.metadata or {}).get(b"ARROW:schema"):
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored)))
        written = dict(enumerate(_leaves(pa.struct(schema))))
    for place in legacy:
        notes[place] = _INSTANT if getattr(written.get(place), "tz", "UTC") else None
    return notes


def _leaves(type: pa.DataType) -> Iterator[pa.DataType]:
    type = getattr(type, "storage_type", type)
    if not type.num_fields:
        yield type
    for place in range(type.num_fields):
        yield from _leaves(type.field(place).type)


def _restored(field: pa.Field, notes: Iterator[str | None], spark_type: object = None) -> pa.Field:
    """Retypes a field and those inside it, and takes one of the `notes` for each of its leaves."""
    type, metadata = field.type, field.metadata or {}
    if pa.types.is_struct(type):
        return field.with_type(pa.struct([_restored(member, notes) for member in type]))
    if pa.types.is_map(type):
        keys, items = _restored(type.key_field, notes), _restored(type.item_field, notes)
        return field.with_type(pa.map_(keys, items, type.keys_sorted))
    if pa.types.is_list(type) or pa.types.is_large_list(type):
        list_of = pa.list_ if pa.types.is_list(type) else pa.large_list
        return field.with_type(list_of(_restored(type.value_field, notes)))
    note, *_ = [next(notes, None) for _ in _leaves(type)]
    if type.num_fields or isinstance(type, pa.BaseExtensionType):
        return field
    if note == _INSTANT and pa.types.is_timestamp(type):
        return field.with_type(pa.timestamp(type.unit, "UTC"))
    in_spark = metadata.get(_SPARK_TYPE, b"").decode() or spark_type
    if type == pa.int64() and isinstance(in_spark, str) and in_spark.startswith("interval"):
        return field.with_type(pa.duration("us"))
    if type == pa.int64() and in_spark == "timestamp_ntz":
        return field.with_type(pa.timestamp("us"))
    if type == pa.binary(16) and metadata.get(b"logicalType") == b"uuid":
        note = UUID
    if name := note or metadata.get(b"ARROW:extension:name", b"").decode():
        return field.with_type(extension_type(name, type, metadata.get(b"ARROW:extension:metadata", b"")))
    return field
