"""Turns requests and wins into stage records, in two steps.

1. On the request path, the values are copied into a few byte strings, a `PackedRecord`. Its size is then
   known, and nothing that the caller does later can change it.
2. In the background, `records` turns thousands of those into columns at once. It has no Python loop over
   them, and so never holds the GIL for long.
"""

import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from skewless.pipelines.columns import (
    BYTES,
    STRING,
    Column,
    DataType,
    Packer,
    all_true,
    offsets_of,
    uniform_share,
)
from skewless.pipelines.execution import Digester
from skewless.pipelines.formats.encoding import FrameKind
from skewless.pipelines.formats.stage_logs.records import (
    AuditRecords,
    Records,
    RequestRecords,
    WinRecords,
    logged_types,
)
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import Scene

PackedRecord = tuple[bytes, ...]
"""One call's rows of one kind, as byte strings. All of a kind have the same parts in the same order."""

_FIRST_ROW = np.zeros(1, np.int64)
_ONE_VALID = all_true(1)
_REQUEST_HEAD = struct.Struct("=4q")  # Call, bytes of request id, time, pin.
_WIN_HEAD = struct.Struct("=4q")  # Call, bytes of request id, rows, whether the digests are known.
_AUDIT_HEAD = struct.Struct("=2q")  # Call, rows.


class ServedWinners(NamedTuple):
    """The winners of one call. `places` are their positions among its candidates.

    `rows` are their rows in `columns`. `digests` is None if some of the served values were lost.
    """

    places: Ints
    digests: Ints | None
    columns: Mapping[str, Column]
    rows: Ints


def is_audited(scene: Scene, request_id: bytes) -> bool:
    """Returns whether this request is among the scene's `audit` share, which is chosen by hashing its id."""
    if not scene.audit:
        return False
    id = Column(BYTES, _ONE_VALID, np.frombuffer(request_id, np.uint8), np.array((0, len(request_id))))
    return bool(uniform_share(id)[0] < scene.audit)


class _RowPacker:
    """Packs rows of named columns into two parts of a `PackedRecord`: their offsets and their bytes."""

    def __init__(self, types: Mapping[str, DataType]) -> None:
        self._types = types
        self._packer = Packer(list(types.values()))

    def pack(self, columns: Mapping[str, Column], rows: Ints) -> PackedRecord:
        if not self._types:
            return b"", b""
        packed = self._packer.pack([columns[name] for name in self._types], rows)
        return packed.offsets.tobytes(), packed.values.tobytes()

    def unpack(self, offsets: bytes, data: bytes) -> dict[str, Column]:
        if not self._types:
            return {}
        # Each entry's offsets start again from 0, and no packed row is empty.
        ends = np.frombuffer(offsets, np.int64)
        steps = ends[1:] - ends[:-1]
        return dict(zip(self._types, self._packer.unpack(_text(BYTES, data, steps[steps > 0])), strict=True))


class StageRecordBuilder:
    """Builds the stage records of one scene. It keeps no records itself, so threads may share it."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._digester = Digester(scene)
        self._win_values = _RowPacker(scene.win)
        kinds = (FrameKind.REQUESTS, FrameKind.STAND_INS, FrameKind.AUDITS, FrameKind.CANDIDATES)
        self._rows = {kind: _RowPacker(logged_types(scene, kind)) for kind in kinds}
        self._rows[FrameKind.WINS] = _RowPacker(scene.logged_per_winner)

    def request(
        self, call: int, request_id: str, time_ms: int, pin: int, columns: Mapping[str, Column], length: int
    ) -> dict[FrameKind, PackedRecord]:
        """Packs a request's record, and its candidates' too if it is audited and has `across` features."""
        id = request_id.encode()
        head = _REQUEST_HEAD.pack(call, len(id), time_ms, pin)
        entries = {FrameKind.REQUESTS: (head, id, *self._rows[FrameKind.REQUESTS].pack(columns, _FIRST_ROW))}
        if self._scene.across and length and is_audited(self._scene, id):
            places = np.arange(length)
            entries[FrameKind.CANDIDATES] = self._audit(FrameKind.CANDIDATES, call, places, columns, places)
        return entries

    def stand_in(
        self, call: int, request_id: str, time_ms: int, pin: int, columns: Mapping[str, Column]
    ) -> dict[FrameKind, PackedRecord]:
        """Packs a substitute for a request's record that may have been lost. Missing columns are null."""
        known = _or_null(columns, self._scene.logged_per_request)
        return {
            FrameKind.STAND_INS: self.request(call, request_id, time_ms, pin, known, 0)[FrameKind.REQUESTS]
        }

    def winners(self, columns: Mapping[str, Column], places: Ints) -> ServedWinners:
        """Picks the winners at `places` out of all the columns that a call computed, with their digests."""
        return ServedWinners(places, self._digester.digests(columns, places), columns, places)

    def wins(
        self, call: int, request_id: str, winners: ServedWinners, values: Mapping[str, Column]
    ) -> dict[FrameKind, PackedRecord]:
        """Packs the winners' records, and their audit records if the request is audited.

        `values` are the ranker's `win` values, with a row for each winner. Lost values are logged as null.
        """
        id, (places, digests, columns, rows) = request_id.encode(), winners
        if digests is None:
            columns = _or_null(columns, self._scene.logged_per_winner)
        entry = (
            _WIN_HEAD.pack(call, len(id), len(places), digests is not None),
            id,
            places.tobytes(),
            (np.zeros_like(places) if digests is None else digests).tobytes(),
            *self._rows[FrameKind.WINS].pack(columns, rows),
            *self._win_values.pack(_or_null(values, self._scene.win), np.arange(len(places))),
        )
        if digests is not None and is_audited(self._scene, id):
            return {
                FrameKind.WINS: entry,
                FrameKind.AUDITS: self._audit(FrameKind.AUDITS, call, places, columns, rows),
            }
        return {FrameKind.WINS: entry}

    def records(self, kind: FrameKind, entries: Sequence[PackedRecord]) -> Records:
        """Turns many packed records of one kind into columns."""
        heads, *parts = map(b"".join, zip(*entries, strict=True))
        call, *fields = np.frombuffer(heads, np.int64).reshape(len(entries), -1).T.copy()
        rows = self._rows[kind]
        if kind in (FrameKind.REQUESTS, FrameKind.STAND_INS):
            id_sizes, time_ms, pin = fields
            return RequestRecords(
                call, _text(STRING, parts[0], id_sizes), time_ms, pin, rows.unpack(*parts[1:])
            )
        if kind == FrameKind.WINS:
            id_sizes, counts, complete = fields
            owners = np.arange(len(call)).repeat(counts)
            return WinRecords(
                call[owners],
                _text(STRING, parts[0], id_sizes).take(owners),
                np.frombuffer(parts[1], np.int64),
                Column.ints(np.frombuffer(parts[2], np.int64), complete[owners] != 0),
                rows.unpack(*parts[3:5]) | self._win_values.unpack(*parts[5:]),
            )
        return AuditRecords(
            call.repeat(fields[0]), np.frombuffer(parts[0], np.int64), rows.unpack(*parts[1:])
        )

    def _audit(
        self, kind: FrameKind, call: int, places: Ints, columns: Mapping[str, Column], rows: Ints
    ) -> PackedRecord:
        return _AUDIT_HEAD.pack(call, len(rows)), places.tobytes(), *self._rows[kind].pack(columns, rows)


def _text(type: DataType, data: bytes, sizes: Ints) -> Column:
    return Column(type, all_true(len(sizes)), np.frombuffer(data, np.uint8), offsets_of(sizes))


def _or_null(columns: Mapping[str, Column], types: Mapping[str, DataType]) -> dict[str, Column]:
    return {name: columns[name] if name in columns else Column.nulls(type, 1) for name, type in types.items()}
