"""The rows of the impression source, with their repeats still in them so that those can be counted."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from skewless.errors import InputError
from skewless.offline.engines import Emitted, Partitioned, Span, TaskInput, hash_partitions, new_tag, scatter
from skewless.offline.lookup import History, SourceScan
from skewless.pipelines.columns import STRING, Column, DataType
from skewless.pipelines.intake import counted_rows
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.joins import REQUEST_ID, impression_content, with_text_request_id
from skewless.pipelines.specs import Impressions, Scene, Source, SourceRows


@dataclass(frozen=True)
class ImpressionLog:
    """One partition's impressions. `is_repeat` marks the rows that repeat another's `id`."""

    spec: Impressions
    rows: SourceRows
    is_repeat: Bools
    bad_rows: int

    @property
    def request_id(self) -> Column:
        """The request ids, which are all null if the source has none."""
        return (
            self.rows.columns[REQUEST_ID]
            if self.has(REQUEST_ID, STRING)
            else Column.nulls(STRING, len(self.rows))
        )

    @property
    def content(self) -> list[Column]:
        return impression_content(self.spec.source, self.rows.columns, self.rows.arrival_ms)

    def identity(self, scene: Scene) -> list[Column]:
        """Returns the columns that name what was shown: the request id and the candidate's key."""
        return [self.request_id, *(self.rows.columns[name] for name in scene.key)]

    def has(self, name: str, type: DataType) -> bool:
        return name in self.rows.columns and self.rows.columns[name].type == type

    def column(self, name: str, type: DataType, rows: Ints) -> Column:
        """Returns a column for these rows, or nulls if the source has no such column."""
        return self.rows.columns[name].take(rows) if self.has(name, type) else Column.nulls(type, len(rows))

    def require(self, types: Mapping[str, DataType], reason: str) -> None:
        if lacking := [f"{name}: {type}" for name, type in types.items() if not self.has(name, type)]:
            source = self.spec.source.name
            raise InputError(f"{reason}, so source {source!r} must declare {{{', '.join(lacking)}}}")


class _SentImpressions(NamedTuple):
    rows: SourceRows
    is_repeat: Bools


def partition_impressions(
    history: History, spec: Impressions, scans: Sequence[tuple[SourceScan, Span]], partitions: int
) -> Partitioned[ImpressionLog]:
    """Partitions the impressions in each scan's span by request id. Partition 0 counts all bad rows."""
    tag, source = new_tag(), spec.source
    bad_rows = sum(history.bad_rows.get(leaf.name, 0) for leaf in source.leaves)

    def send(leaf: Source, _: int, rows: SourceRows) -> Emitted:
        is_repeat = np.ones(len(rows), np.bool_)
        is_repeat[counted_rows(leaf, rows)] = False
        rows = with_text_request_id(
            replace(rows, columns={name: rows.columns[name] for name in source.columns})
        )
        # Impressions with no request id are still compared with those of the same time.
        destinations = hash_partitions([Column.ints(rows.time_ms)], partitions)
        if (ids := rows.columns.get(REQUEST_ID)) is not None:
            destinations = np.where(ids.valid, hash_partitions([ids], partitions), destinations)
        return scatter(_SentImpressions(rows, is_repeat), destinations, tag)

    def receive(inputs: TaskInput) -> ImpressionLog:
        nothing = _SentImpressions(with_text_request_id(SourceRows.empty(source)), np.zeros(0, np.bool_))
        rows, is_repeat = inputs.rows(tag, nothing)
        return ImpressionLog(spec, rows, is_repeat, 0 if inputs.number else bad_rows)

    sent = [
        scan.within(span, repeats=True).shuffle(partial(send, scan.leaf), partitions) for scan, span in scans
    ]
    return Partitioned(history.engine, sent, receive)
