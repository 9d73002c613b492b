"""Stage records: what serving logs so that a winner's features can be rebuilt and checked later.

Each kind of record has a few fixed fields, and `columns` that depend on the scene. `call` identifies one call
to the scene, since request ids may repeat. `index` is a candidate's position in that call.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from skewless.errors import StateError
from skewless.pipelines.columns import INT64, STRING, Column, DataType
from skewless.pipelines.formats.encoding import (
    Frame,
    FrameKind,
    decode_column,
    decoding,
    encode_column,
    encode_frame,
    encode_section,
    read_sections,
    require,
    schema_from_json,
    schema_to_json,
)
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import REQUEST_TIME, Ref, Scene, walk

DEGRADED_PIN = -1
"""The pin of a call that was served empty values because the store did not answer. It sees no commit."""


@dataclass(frozen=True)
class RequestRecords:
    """Records with one row for each call. `pin` is the last commit that the call saw."""

    call: Ints
    request_id: Column
    time_ms: Ints
    pin: Ints
    columns: Mapping[str, Column]


@dataclass(frozen=True)
class WinRecords:
    """Records with one row for each winner. `digest` is null if the served values were already lost."""

    call: Ints
    request_id: Column
    index: Ints
    digest: Column
    columns: Mapping[str, Column]


@dataclass(frozen=True)
class AuditRecords:
    """Records of audited calls: the winners' features, or every candidate's inputs to `across` features."""

    call: Ints
    index: Ints
    columns: Mapping[str, Column]


Records = RequestRecords | WinRecords | AuditRecords
SomeRecords = TypeVar("SomeRecords", RequestRecords, WinRecords, AuditRecords)


class StageBatch(NamedTuple):
    """The records in one frame. `plan` is the fingerprint of the plan that served them."""

    kind: FrameKind
    scene: str
    plan: str
    records: Records

    def take(self, rows: Ints) -> "StageBatch":
        records = self.records
        fixed: dict[str, Any] = {
            name: part.take(rows) for name, part in vars(records).items() if name != "columns"
        }
        columns = {name: column.take(rows) for name, column in records.columns.items()}
        return self._replace(records=replace(records, **fixed, columns=columns))


_CLASSES: dict[int, type[Records]] = {
    FrameKind.REQUESTS: RequestRecords,
    FrameKind.STAND_INS: RequestRecords,
    FrameKind.WINS: WinRecords,
    FrameKind.AUDITS: AuditRecords,
    FrameKind.CANDIDATES: AuditRecords,
}
_NULLABLE_FIELDS = {"request_id": STRING, "digest": INT64}
_RISING_FIELDS = ("call", "time_ms", "pin")  # Stored as differences, which are small.


def logged_types(scene: Scene, kind: FrameKind) -> dict[str, DataType]:
    """Returns the types of the `columns` that one kind of record has in this scene."""
    if kind in (FrameKind.REQUESTS, FrameKind.STAND_INS):
        return scene.logged_per_request
    if kind == FrameKind.WINS:
        return {**scene.logged_per_winner, **scene.win}
    if kind == FrameKind.AUDITS:
        return dict(scene.features)
    nodes = (node for name in scene.across for node in walk(scene.derived[name]))
    inputs = {node.name: node.type for node in nodes if isinstance(node, Ref) and node.name != REQUEST_TIME}
    return {**scene.candidate, **inputs}


def encode_batch(batch: StageBatch, padded_to: int = 0) -> bytes:
    """Encodes a batch as a frame. A payload shorter than `padded_to` gets zeros, which readers ignore."""
    records = batch.records
    header = {
        "scene": batch.scene,
        "plan": batch.plan,
        "rows": len(records.call),
        "columns": schema_to_json({name: column.type for name, column in records.columns.items()}),
    }
    fixed = [_to_stored(name, getattr(records, name)) for name in _fixed_fields(type(records))]
    columns = map(encode_column, [*fixed, *records.columns.values()])
    sections = [json.dumps(header, separators=(",", ":")).encode(), *columns]
    return encode_frame(batch.kind, b"".join(map(encode_section, sections)).ljust(padded_to, b"\0"))


def decode_batch(frame: Frame, name: str) -> StageBatch:
    """Decodes a frame. Raises `StateError`, with `name`, if it does not hold valid stage records."""
    if frame.kind not in _CLASSES:
        raise StateError(f"{name} is damaged: the frame that ends at byte {frame.end} has no stage records")
    with decoding(f"{name}: the frame that ends at byte {frame.end}"):
        return _decoded(frame)


def _decoded(frame: Frame) -> StageBatch:
    sections = read_sections(frame.payload)
    header = json.loads(bytes(next(sections)))
    kinds = [type(header[key]) for key in ("scene", "plan", "rows")]
    require(kinds == [str, str, int] and header["rows"] >= 0, "its header has a wrong value")

    def column(type: DataType) -> Column:
        return decode_column(next(sections), type, header["rows"])

    fixed = {
        field: _from_stored(field, column(_NULLABLE_FIELDS.get(field, INT64)))
        for field in _fixed_fields(_CLASSES[frame.kind])
    }
    columns = {name: column(type) for name, type in schema_from_json(header["columns"]).items()}
    records = _CLASSES[frame.kind](**fixed, columns=columns)
    return StageBatch(FrameKind(frame.kind), header["scene"], header["plan"], records)


def concat_records(
    cls: type[SomeRecords], scene: Scene, kind: FrameKind, batches: Sequence[StageBatch]
) -> SomeRecords:
    """Concatenates the records of one kind among `batches`.

    For requests, the stand-in records follow all the real ones, so a call's first record is its best.
    """
    kinds = (kind, FrameKind.STAND_INS) if kind == FrameKind.REQUESTS else (kind,)
    parts = [batch.records for wanted in kinds for batch in batches if batch.kind == wanted]
    fixed: dict[str, Any] = {}
    for name in _fixed_fields(cls):
        values = [getattr(part, name) for part in parts]
        if name in _NULLABLE_FIELDS:
            fixed[name] = Column.concat_as(_NULLABLE_FIELDS[name], values)
        else:
            fixed[name] = Column.concat_as(INT64, map(Column.ints, values)).values
    types = logged_types(scene, kind)
    columns = {
        name: Column.concat_as(type, (part.columns[name] for part in parts)) for name, type in types.items()
    }
    return cls(**fixed, columns=columns)


def _fixed_fields(cls: type[Records]) -> list[str]:
    return [field.name for field in fields(cls) if field.name != "columns"]


def _to_stored(name: str, values: Any) -> Column:
    if name in _NULLABLE_FIELDS:
        return values
    return Column.ints(np.diff(values, prepend=0) if name in _RISING_FIELDS else values)


def _from_stored(name: str, column: Column) -> Any:
    if name in _NULLABLE_FIELDS:
        return column
    return column.values.cumsum() if name in _RISING_FIELDS else column.values
