"""Keeps rows in keyed state, under their key, until they expire."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import compress
from operator import ne

import numpy as np

from skewless.pipelines.columns import (
    BYTES,
    INT64,
    Column,
    Packer,
    first_rows,
    group_codes,
    group_rows,
    join_bytes,
    list_of,
    match_codes,
    offsets_of,
    owner_rows,
    split_bytes,
    struct_of,
)
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins.live.dataflow.keyed_state import PendingState
from skewless.pipelines.joins.live.dataflow.records import KEY, TIME, RecordLayout, RecordRows
from skewless.pipelines.joins.live.dataflow.time_queue import TimeQueue

EXPIRES = ".expires"
"""A row is dropped once the watermark has reached this time."""

_ALARMS = RecordLayout({KEY: BYTES, TIME: INT64})
_NO_KEYS = Column.nulls(BYTES, 0)
_EARLIEST = np.iinfo(np.int64).min


@dataclass(frozen=True)
class BufferedRows:
    """The `tables` of rows that `KeyedBuffer.open` read. The other fields are for `KeyedBuffer.save`."""

    tables: Mapping[str, RecordRows]
    keys: Column
    stored_keys: list[bytes]
    values: list[bytes | None]
    alarm_ms: Column


class KeyedBuffer:
    """Stores several tables in one entry for each key, so that a key costs one read.

    Every table has the columns `KEY` and `EXPIRES`. Each key has a timer, its alarm, so that it is cleared
    even if no record names it again.
    """

    def __init__(self, name: str, layouts: Mapping[str, RecordLayout]) -> None:
        self.layouts = {
            table: RecordLayout({**layout.types, KEY: BYTES, EXPIRES: INT64})
            for table, layout in layouts.items()
        }
        self._rows = {
            table: RecordLayout({name: type for name, type in layout.types.items() if name != KEY})
            for table, layout in sorted(self.layouts.items())
        }
        self._keys = Packer([BYTES], f"index {name}\0".encode())
        lists = [list_of(struct_of(*layout.types.values())) for layout in self._rows.values()]
        self._values = Packer([INT64, *lists])
        self._alarms = TimeQueue(f"alarms of {name}", _ALARMS, TIME)

    def open(self, state: PendingState, wanted: Iterable[RecordRows], watermark_ms: int) -> BufferedRows:
        """Reads the rows, expired or not, under the keys of `wanted` and the keys whose alarm is due."""
        due = self._alarms.advance(state, _ALARMS.concat(), watermark_ms + 1)
        keys = Column.concat([_NO_KEYS, due[KEY], *(rows[KEY] for rows in wanted)])
        if not len(keys):
            tables = {table: layout.concat() for table, layout in self.layouts.items()}
            return BufferedRows(tables, keys, [], [], Column.nulls(INT64, 0))
        keys = keys.take(first_rows(*group_codes([keys])))
        stored_keys = split_bytes(self._keys.pack([keys]))
        values = state.fetch(stored_keys)
        alarm_ms, *lists = self._values.unpack(join_bytes(values))
        tables = {}
        for (table, layout), held in zip(self._rows.items(), lists, strict=True):
            columns = dict(zip(layout.types, held.children[0].children, strict=True))
            tables[table] = RecordRows({**columns, KEY: keys.take(owner_rows(held.offsets))})
        return BufferedRows(tables, keys, stored_keys, values, alarm_ms)

    def save(
        self, state: PendingState, held: BufferedRows, tables: Mapping[str, RecordRows], watermark_ms: int
    ) -> None:
        """Replaces the rows that `open` returned by the rows of `tables` that have not expired."""
        if not len(held.keys):
            return
        last_ms = np.full(len(held.keys), _EARLIEST)
        lists = [self._by_key(held.keys, tables[name], name, watermark_ms, last_ms) for name in self._rows]
        is_kept = last_ms != _EARLIEST
        needs_alarm = is_kept & ~(held.alarm_ms.valid & (held.alarm_ms.values > watermark_ms))
        alarm_ms = Column.ints(np.where(needs_alarm, last_ms, held.alarm_ms.values))
        alarms = RecordRows({KEY: held.keys, TIME: alarm_ms}).where(needs_alarm)
        self._alarms.advance(state, alarms, watermark_ms + 1)

        kept = np.flatnonzero(is_kept)
        places = np.full(len(held.keys), -1)
        places[kept] = np.arange(len(kept))
        values = split_bytes(self._values.pack([alarm_ms, *lists], kept).take(places))
        before = [value or b"" for value in held.values]
        state.update(compress(zip(held.stored_keys, values, strict=True), map(ne, values, before)))

    def _by_key(self, keys: Column, rows: RecordRows, table: str, watermark_ms: int, last_ms: Ints) -> Column:
        """Returns a list of rows for each key, and updates `last_ms` to each key's latest expiry."""
        rows = rows.where(rows.ints(EXPIRES) > watermark_ms)
        if len(rows):
            codes = match_codes([keys], [rows[KEY]])[1]
            np.maximum.at(last_ms, codes, rows.ints(EXPIRES))
            order, offsets = group_rows(codes, len(keys))
            rows = rows.take(order)
        else:
            offsets = offsets_of(np.zeros(len(keys), np.int64))
        return Column.lists(offsets, Column.struct(rows.each(self._rows[table].types)))
