"""Converts samples to and from the layout with one row per request.

In that layout a row holds the request's own values once, and a list for each of the other columns.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import pyarrow as pa

from skewless.errors import InputError
from skewless.offline.io.writers.sample_metadata import marked_nested, read_metadata
from skewless.pipelines.columns import (
    NO_INTS,
    Column,
    from_arrow,
    from_table,
    group_codes,
    group_rows,
    owner_rows,
    pack,
    to_table,
)
from skewless.pipelines.jit import Ints


def by_request(samples: pa.Table) -> pa.Table:
    """Nests samples by request. They share a row only if all of the request's values are equal."""
    shared = read_metadata(samples.schema).per_request
    columns = from_table(samples)
    rows, offsets = group_rows(*group_codes([pack([columns[name] for name in shared])]))
    nested = {
        name: column.take(rows[offsets[:-1]]) if name in shared else Column.lists(offsets, column.take(rows))
        for name, column in columns.items()
    }
    return marked_nested(to_table(nested), samples.schema, [name for name in columns if name not in shared])


class SampleColumns(NamedTuple):
    """Samples' columns. `own` ones have a row per sample, and `shared` ones a row per request.

    `requests` holds each sample's row in the shared columns.
    """

    own: Mapping[str, Column]
    shared: Mapping[str, Column] = {}
    requests: Ints = NO_INTS

    def column(self, name: str) -> Column:
        return self.own[name] if name in self.own else self.shared[name].take(self.requests)


def by_sample(table: pa.Table, nested: Collection[str] = ()) -> SampleColumns:
    """Reads a table in either layout. The table must have `weight`, and must not be a slice."""
    if not nested:
        return SampleColumns(from_table(table))
    requests, own, shared = owner_rows(from_arrow(table["weight"]).offsets), {}, {}
    for name, column in zip(table.schema.names, table.columns, strict=True):
        if name not in nested:
            shared[name] = from_arrow(column)
            continue
        own[name] = Column.concat([from_arrow(chunk.values) for chunk in column.chunks])
        if len(own[name]) != len(requests):
            raise InputError(f"column {name!r} does not have one value for each sample")
    return SampleColumns(own, shared, requests)
