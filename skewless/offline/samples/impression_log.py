"""The impression source as the books need it: repeats still in it, and its bad rows counted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from skewless.errors import InputError
from skewless.offline.lookup import History
from skewless.pipelines.columns import STRING, Column, DataType
from skewless.pipelines.intake import counted_rows
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.joins import REQUEST_ID, impression_content, with_text_request_id
from skewless.pipelines.specs import Impressions, Source, SourceRows


@dataclass(frozen=True)
class ImpressionLog:
    """`is_repeat` marks the rows that repeat another's `id`."""

    spec: Impressions
    rows: SourceRows
    is_repeat: Bools
    bad_rows: int

    @staticmethod
    def read(spec: Impressions, history: History) -> ImpressionLog:
        leaves = spec.source.leaves
        parts = [history.read(leaf) for leaf in leaves]
        rows = with_text_request_id(SourceRows.concat(spec.source, parts))
        is_repeat = np.concatenate([_repeats(leaf, part) for leaf, part in zip(leaves, parts, strict=True)])
        return ImpressionLog(
            spec, rows, is_repeat, sum(history.bad_rows.get(leaf.name, 0) for leaf in leaves)
        )

    @property
    def request_id(self) -> Column:
        """All null where the log has none."""
        return (
            self.rows.columns[REQUEST_ID]
            if self.has(REQUEST_ID, STRING)
            else Column.nulls(STRING, len(self.rows))
        )

    @property
    def content(self) -> list[Column]:
        return impression_content(self.spec.source, self.rows.columns, self.rows.arrival_ms)

    def has(self, name: str, type: DataType) -> bool:
        return name in self.rows.columns and self.rows.columns[name].type == type

    def column(self, name: str, type: DataType, rows: Ints) -> Column:
        """Null where the log has no such column."""
        return self.rows.columns[name].take(rows) if self.has(name, type) else Column.nulls(type, len(rows))

    def require(self, types: Mapping[str, DataType], reason: str) -> None:
        if lacking := [f"{name}: {type}" for name, type in types.items() if not self.has(name, type)]:
            source = self.spec.source.name
            raise InputError(f"{reason}, so source {source!r} must declare {{{', '.join(lacking)}}}")


def _repeats(leaf: Source, rows: SourceRows) -> Bools:
    is_repeat = np.ones(len(rows), np.bool_)
    is_repeat[counted_rows(leaf, rows)] = False
    return is_repeat
