"""Decodes Kafka messages into sources' typed rows. A bad message is set aside, and the job goes on."""

import base64
import json
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress, groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from skewless.errors import InputError, OperatorError
from skewless.feature_defs.plan import Plan
from skewless.files import UNDECODABLE, to_utf8
from skewless.offline.io.readers import read_json_messages
from skewless.pipelines.columns import join_bytes
from skewless.pipelines.formats.state_folder import quarantine_lines
from skewless.pipelines.intake import (
    RawBatch,
    message_rows,
    paths_read,
    records_batch,
    table_batch,
    table_keys,
)
from skewless.pipelines.intake.values import BadRow
from skewless.pipelines.jit import Ints
from skewless.pipelines.operators.framework import run_module
from skewless.pipelines.specs import Source, SourceRows

Decoder = Callable[[bytes], object]
_SourceResult = tuple[str, list[SourceRows], list[BadRow]]

_ARROW_STREAM, _ARROW_FILE = b"\xff\xff\xff\xff", b"ARROW1"
_WARN_EVERY_S = 60.0
_logger = logging.getLogger("skewless")


@dataclass
class Decoded:
    """Good and bad rows, by source. An unreadable message is a bad row of every source of its topic."""

    rows: dict[str, list[SourceRows]] = field(default_factory=lambda: defaultdict(list))
    bad: dict[str, list[BadRow]] = field(default_factory=lambda: defaultdict(list))


class MessageDecoder:
    """Decodes a topic's messages once for all of the `leaves` that share the topic and its decoder."""

    def __init__(self, plan: Plan, project: Path, leaves: Iterable[Source]) -> None:
        self._plan = plan
        self._warned_at: dict[tuple[str, str | None], float] = {}
        self._sources_by_topic: dict[str, dict[str | None, list[Source]]] = {}
        for leaf in leaves:
            location = plan.locations[leaf.name]
            if location.topic is None:
                raise InputError(f"source {leaf.name!r} has no `topic`, and this job reads it from Kafka")
            self._sources_by_topic.setdefault(location.topic, {}).setdefault(location.decoder, []).append(
                leaf
            )
        names = {name for readers in self._sources_by_topic.values() for name in readers if name}
        self._decoders = {name: _import_decoder(name, project) for name in names}

    @property
    def topics(self) -> list[str]:
        return list(self._sources_by_topic)

    def leaves_of(self, topic: str) -> list[Source]:
        return [leaf for leaves in self._sources_by_topic.get(topic, {}).values() for leaf in leaves]

    def decode(self, topic: str, label: str, records: Sequence[Any], into: Decoded) -> None:
        """Adds the records' rows to `into`. A bad row is named as `<label>:<offset>`."""
        values = list(map(attrgetter("value"), records))
        offsets = np.fromiter(map(attrgetter("offset"), records), np.int64, len(records))
        for decoder, leaves in self._sources_by_topic[topic].items():
            for name, parts, bad in self._read_isolating_errors(decoder, leaves, label, values, offsets):
                into.rows[name] += parts
                into.bad[name] += bad
                self._warn(name, bad)

    def _read_isolating_errors(
        self, decoder: str | None, leaves: list[Source], label: str, values: list[bytes | None], offsets: Ints
    ) -> list[_SourceResult]:
        """Reads the messages. If that raises, it halves them until the one at fault is alone."""
        try:
            return list(self._read(decoder, leaves, label, values, offsets))
        except MemoryError:
            raise
        except Exception as error:  # Arrow and users' decoders can give values that Python cannot show.
            if not values:
                raise
            if len(values) == 1:
                bad = _bad_message(label, int(offsets[0]), values[0], error)
                return [(leaf.name, [], [bad]) for leaf in leaves]
        halves = slice(len(values) // 2), slice(len(values) // 2, None)
        return [
            taken
            for half in halves
            for taken in self._read_isolating_errors(decoder, leaves, label, values[half], offsets[half])
        ]

    def _read(
        self, decoder: str | None, leaves: list[Source], label: str, values: list[bytes | None], offsets: Ints
    ) -> Iterator[_SourceResult]:
        messages = _MessageBatches(label, [path for leaf in leaves for path in paths_read(leaf)])
        if decoder is None:
            messages.read_built_in(values, offsets)
        else:
            messages.read_with(self._decoders[decoder], values, offsets)
        batches = list(messages.batches())
        for leaf in leaves:
            bad = list(messages.bad)
            parts = [self._typed_rows(leaf, batch, bad) for batch in batches]
            if leaf.is_timeless and len(parts) > 1:
                parts = [_by_offset(SourceRows.concat(leaf, parts))]
            quarantine_lines(leaf.name, bad)  # Raises here, not at the commit, if a row cannot be written.
            yield leaf.name, parts, bad

    def _typed_rows(self, leaf: Source, batch: RawBatch, bad: list[BadRow]) -> SourceRows:
        batch = replace(batch, decimal=self._plan.locations[leaf.name].decimal)
        rows, refused = message_rows(leaf, batch, table_keys(leaf, self._plan.groups.values()))
        bad += refused
        return rows

    def _warn(self, source: str, bad: Sequence[BadRow]) -> None:
        """Logs one bad row for each column at fault, at most once a minute."""
        for row in {row.column: row for row in reversed(bad)}.values():
            if time.monotonic() - self._warned_at.get((source, row.column), -math.inf) > _WARN_EVERY_S:
                self._warned_at[source, row.column] = time.monotonic()
                _logger.warning("source %r: rows are being set aside, such as %s", source, row)


class _MessageBatches:
    """Sorts messages into JSON lines, Python records and Arrow tables, to type each kind as one batch."""

    def __init__(self, label: str, paths: Sequence[str]) -> None:
        self._label, self._paths = label, paths
        self._lines: list[bytes] = []
        self._line_offsets: list[int] = []
        self._records: list[object] = []
        self._record_offsets: list[int] = []
        self._tables: list[tuple[pa.Table, int]] = []
        self.bad: list[BadRow] = []

    def read_built_in(self, values: list[bytes | None], offsets: Ints) -> None:
        """Picks out the messages that are one JSON object on one line, and decodes the others one by one."""
        data = join_bytes(values)
        padded, starts = np.append(data.values, np.zeros(2, np.uint8)), data.offsets[:-1]
        is_line = (padded[starts] == ord("{")) & (padded[starts + 1] != 0)  # UTF-16 has a zero there.
        is_line[data.offsets.searchsorted(np.flatnonzero(data.values == ord("\n")), "right") - 1] = False
        is_line &= data.valid
        self._lines += compress(values, is_line.tolist())  # type: ignore[arg-type]
        self._line_offsets += offsets[is_line].tolist()
        others = np.flatnonzero(~is_line)
        self.read_with(_decode_built_in, [values[row] for row in others.tolist()], offsets[others])

    def read_with(self, decoder: Decoder, values: list[bytes | None], offsets: Ints) -> None:
        for value, offset in zip(values, offsets.tolist(), strict=True):
            try:
                if value is None:
                    raise InputError("the message has no value")
                self._add(decoder(value), offset)
            except Exception as error:  # A user's decoder may raise anything.
                self.bad.append(_bad_message(self._label, offset, value, error))

    def batches(self) -> Iterator[RawBatch]:
        if self._lines:
            yield read_json_messages(self._lines, np.array(self._line_offsets), self._paths, self._label)
        if self._records:
            yield records_batch(self._records, partial(_place, self._label, self._record_offsets))
        for _, run in groupby(self._tables, lambda pair: pair[0].schema):
            tables, offsets = zip(*run, strict=True)
            places = np.repeat(offsets, [table.num_rows for table in tables])
            batch = table_batch(pa.concat_tables(tables))
            yield replace(batch, origin="the message", locate=partial(_place, self._label, places))

    def _add(self, decoded: object, offset: int) -> None:
        if isinstance(decoded, pa.RecordBatch):
            decoded = pa.Table.from_batches([decoded])
        if isinstance(decoded, pa.Table):
            self._tables.append((decoded, offset))
        elif decoded is not None:
            records = decoded if isinstance(decoded, list) else [decoded]
            self._records += records
            self._record_offsets += [offset] * len(records)


def _decode_built_in(value: bytes) -> object:
    """Decodes Arrow IPC, a JSON object or array, or JSON Lines."""
    if value.startswith((_ARROW_STREAM, _ARROW_FILE)):
        table = (pa.ipc.open_file if value.startswith(_ARROW_FILE) else pa.ipc.open_stream)(value).read_all()
        table.validate(full=True)
        return table
    text = b"".join(to_utf8([value])).strip()
    if not text:
        raise InputError("the message is empty")
    try:
        decoded = json.loads(text.decode())
    except ValueError as error:
        if not text.startswith((b"{", b"[")):
            advice = "for Avro, Protobuf or another format, give the topic a `decoder`"
            raise InputError(f"is not valid JSON or Arrow IPC; {advice}") from None
        if UNDECODABLE in text:
            raise InputError("is not UTF-8") from None
        if getattr(error, "msg", None) != "Extra data":
            raise InputError(f"is not valid JSON: {error}") from None
        return [json.loads(line) for line in text.splitlines() if line.strip()]
    return decoded if isinstance(decoded, list) else [decoded]


def _import_decoder(name: str, project: Path) -> Decoder:
    module, _, function = name.rpartition(".")
    try:
        decoder = getattr(run_module(module, str(project)), function, None)
    except OperatorError as error:
        raise InputError(f"decoder {name!r}: {error}") from None
    if not callable(decoder):
        raise InputError(f"decoder {name!r}: module {module!r} has no function {function!r}")
    return decoder


def _place(label: str, offsets: Sequence[int] | Ints, row: int) -> str:
    return f"{label}:{offsets[row]}"


def _bad_message(label: str, offset: int, value: bytes | None, error: Exception) -> BadRow:
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return BadRow(f"{label}:{offset}", None, cause, _as_text(value or b""))


def _by_offset(rows: SourceRows) -> SourceRows:
    """Puts rows back in the order of their messages, which decides the latest in a table with no time."""
    offsets = [int(place.rpartition(":")[2]) for place in map(rows.locate, range(len(rows)))]
    return rows.take(np.argsort(np.array(offsets, np.int64), kind="stable"))


def _as_text(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return f"base64:{base64.b64encode(value).decode()}"
