"""Keeps rows in keyed state until the watermark has passed their time."""

import struct
from itertools import pairwise

import numpy as np

from skewless.pipelines.columns import BYTES, NO_INTS, Column, all_true, offsets_of, stable_order
from skewless.pipelines.formats.encoding import encode_section, read_sections
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins.live.dataflow.keyed_state import PendingState
from skewless.pipelines.joins.live.dataflow.records import RecordLayout, RecordRows

_NODE = struct.Struct("<Bq")
_SHIFTS = (30, 20, 10, 0)
_DISTANCES_MS = 4 ** np.arange(6, 22)


class TimeQueue:
    """A priority queue by time, which is stored as a trie of times and is never scanned whole.

    Rows are stored in pieces, each under the earliest time in it. A piece is read only once that time has
    passed, and its rows that are not yet due are stored again. No row of a piece is more than four times as
    far from being due as its first, so a row is rewritten only a logarithmic number of times.
    """

    def __init__(self, name: str, layout: RecordLayout, time_column: str) -> None:
        self._prefix = f"queue {name}\0".encode()
        self._layout, self._time_column = layout, time_column

    def advance(self, state: PendingState, rows: RecordRows, before_ms: int) -> RecordRows:
        """Adds `rows`, then removes and returns every row whose time is less than `before_ms`."""
        is_due = rows.ints(self._time_column) < before_ms
        waiting = np.flatnonzero(~is_due)
        pieces = self._remove(state, 0, 0, before_ms)
        if not pieces and not len(waiting):
            return rows
        times, packed = _decoded(b"".join(pieces))
        released = self._layout.unpack(packed.take(np.flatnonzero(times < before_ms)))
        times = np.concatenate([times, rows.ints(self._time_column)[waiting]])
        packed = Column.concat([packed, self._layout.pack(rows.columns, waiting)])
        order = stable_order(times)
        order = order[times[order] >= before_ms]
        self._store(state, times[order], packed.take(order), before_ms)
        return self._layout.concat(released, rows.where(is_due))

    def _store(self, state: PendingState, sorted_ms: Ints, packed: Column, now_ms: int) -> None:
        cuts = np.unique([0, *sorted_ms.searchsorted(now_ms + _DISTANCES_MS), len(sorted_ms)])
        for start, stop in pairwise(cuts.tolist()):
            piece = packed.slice(start, stop)
            head = sorted_ms[start:stop].tobytes() + piece.lengths.tobytes()
            data = encode_section(head) + encode_section(piece.values.tobytes())
            self._insert(state, int(sorted_ms[start]), data)

    def _insert(self, state: PendingState, time_ms: int, piece: bytes) -> None:
        key = self._key(0, 0)
        for depth, shift in enumerate(_SHIFTS, 1):
            child = self._key(depth, time_ms >> shift)
            if not state.get(child):
                state.put(key, state.get(key) + struct.pack("<q", time_ms >> shift))
            key = child
        state.put(key, state.get(key) + piece)

    def _remove(self, state: PendingState, depth: int, node: int, before_ms: int) -> list[bytes]:
        key = self._key(depth, node)
        value = state.get(key)
        if depth == len(_SHIFTS):
            state.put(key, b"")
            return [value]
        children = np.frombuffer(value, np.int64)
        is_begun = (children << _SHIFTS[depth]) < before_ms
        pieces, kept = [], children[~is_begun].tolist()
        for child in children[is_begun].tolist():
            pieces += self._remove(state, depth + 1, child, before_ms)
            if state.get(self._key(depth + 1, child)):
                kept.append(child)
        if len(kept) < len(children):
            state.put(key, np.array(kept, np.int64).tobytes())
        return pieces

    def _key(self, depth: int, node: int) -> bytes:
        return self._prefix + _NODE.pack(depth, node)


def _decoded(pieces: bytes) -> tuple[Ints, Column]:
    sections = list(read_sections(memoryview(pieces)))
    heads = [np.frombuffer(head, np.int64).reshape(2, -1) for head in sections[::2]]
    times, lengths = (np.concatenate([NO_INTS, *(head[part] for head in heads)]) for part in (0, 1))
    data = np.frombuffer(b"".join(sections[1::2]), np.uint8)
    return times, Column(BYTES, all_true(len(times)), data, offsets_of(lengths))
