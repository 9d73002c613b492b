"""Merges new rows into stored values. This is step 2 of the protocol in `commit.py`.

A *keyed state* is one table in the store. Each group of a plan has one, and `dedupe.py` adds two for a
source.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Protocol

import numpy as np

from skewless.online.stores import SLICE_KEYS, Entry, Keyspace, StoreReader
from skewless.pipelines.aggregation.groups import group_engine, sort_rows
from skewless.pipelines.aggregation.state import lifetime_ms, state_fingerprint
from skewless.pipelines.columns import (
    Column,
    first_rows,
    group_codes,
    group_rows,
    join_bytes,
    key_columns,
    split_bytes,
)
from skewless.pipelines.execution import evaluate
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.operators.framework import find_operator
from skewless.pipelines.specs import Aggregation, Call, Group, Source, SourceRows, walk

_KEYS_PER_MERGE = 10 * SLICE_KEYS
_STORED_BYTES_PER_MERGE = 8 << 20  # Decoded and merged, states take some 25 times their size.


class KeyedState(Protocol):
    """One table in the store, which is merged from the rows of `source`."""

    source: Source
    keyspace: Keyspace

    def key_columns(self, rows: SourceRows) -> Sequence[Column]:
        """The key of each row."""

    def merged(self, values: Column, rows: SourceRows, codes: Ints, now_ms: int) -> Column:
        """Merges row `i` into `values[codes[i]]`, and returns the new values. A null removes its key."""

    def dead(self, values: Column, now_ms: int) -> Bools:
        """Marks the values that no request at or after `now_ms` could tell from a missing key."""


def merged_entries(state: KeyedState, store: StoreReader, rows: SourceRows, now_ms: int) -> Iterator[Entry]:
    """Yields the new value of each key that the rows touch. It reads and merges a slice of keys at a time."""
    columns = state.key_columns(rows)
    codes, count = group_codes(columns)
    firsts = first_rows(codes, count)
    by_key = cache(partial(group_rows, codes, count))
    for start in range(0, count, _KEYS_PER_MERGE):
        keys = state.keyspace.keys([key.take(firsts[start : start + _KEYS_PER_MERGE]) for key in columns])
        values = store.get(keys)
        for first, end in pairwise(_cuts_by_size(values)):
            if end - first == count:
                own, own_codes = rows, codes
            else:
                order, offsets = by_key()
                taken = order[offsets[start + first] : offsets[start + end]]
                own, own_codes = rows.take(taken), codes[taken] - start - first
            merged = state.merged(join_bytes(values[first:end]), own, own_codes, now_ms)
            yield from zip(keys[first:end], split_bytes(merged), strict=True)


def _cuts_by_size(values: list[bytes | None]) -> list[int]:
    """Where to cut stored values into runs that are small enough to merge at once."""
    if sum(map(len, filter(None, values))) <= _STORED_BYTES_PER_MERGE:
        return [0, len(values)]
    runs = np.cumsum([len(value or b"") for value in values]) // _STORED_BYTES_PER_MERGE
    return [0, *(np.flatnonzero(np.diff(runs)) + 1).tolist(), len(values)]


class GroupState:
    """The keyed state of a group: each key's events, merged as far as the group's windows allow."""

    def __init__(self, group: Group) -> None:
        self.source = group.stored_source
        self.engine = group_engine(group)
        self.keyspace = Keyspace(state_fingerprint(group), [group.source.types[name] for name in group.key])
        self.reach_ms = lifetime_ms(group) if group.source.kind == "events" else math.inf
        self._key = group.key
        specs = [spec for spec in group.features.values() if isinstance(spec, Aggregation)]
        self._exprs = {expr for spec in specs for expr in (spec.of, spec.where, spec.by) if expr is not None}

    def evaluate(self, rows: SourceRows) -> None:
        """Raises whatever a user's operator would raise if the rows were merged."""
        for expr in self._exprs:
            evaluate(expr, rows.columns, len(rows))

    def require_operators(self) -> None:
        """Raises if this process lacks a user's operator. Otherwise only the first row would show that."""
        for part in (part for expr in self._exprs for part in walk(expr)):
            if isinstance(part, Call) and part.origin:
                find_operator(part.operator, part.origin)

    def key_columns(self, rows: SourceRows) -> Sequence[Column]:
        return key_columns(self._key, rows.columns, len(rows))

    def merged(self, values: Column, rows: SourceRows, codes: Ints, now_ms: int) -> Column:
        return self.engine.merge(values, sort_rows(rows, codes, len(values)), now_ms)

    def dead(self, values: Column, now_ms: int) -> Bools:
        return ~self.merged(values, SourceRows.empty(self.source), np.empty(0, np.int64), now_ms).valid
