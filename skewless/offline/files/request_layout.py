"""Samples with one row per request, which holds the request's own values once and a list of each other."""

from collections.abc import Collection, Mapping

import pyarrow as pa

from skewless.errors import InputError
from skewless.offline.files.sample_metadata import marked_nested, read_metadata
from skewless.pipelines.arrow import from_table, to_table
from skewless.pipelines.column import Column, owner_rows
from skewless.pipelines.grouping import group_codes, group_rows
from skewless.pipelines.packing import pack


def by_request(samples: pa.Table) -> pa.Table:
    """Samples share a row only if all of their request's values are equal, so nothing is lost."""
    shared = read_metadata(samples.schema).per_request
    columns = from_table(samples)
    rows, offsets = group_rows(*group_codes([pack([columns[name] for name in shared])]))
    nested = {
        name: column.take(rows[offsets[:-1]]) if name in shared else Column.lists(offsets, column.take(rows))
        for name, column in columns.items()
    }
    return marked_nested(to_table(nested), samples.schema, [name for name in columns if name not in shared])


def by_sample(columns: Mapping[str, Column], nested: Collection[str]) -> dict[str, Column]:
    """The inverse, for columns of which `weight` is one."""
    offsets = columns["weight"].offsets
    owners = owner_rows(offsets)
    flat = {
        name: column.children[0] if name in nested else column.take(owners)
        for name, column in columns.items()
    }
    if uneven := [name for name, column in flat.items() if len(column) != len(owners)]:
        raise InputError(f"column {uneven[0]!r} does not have one value for each sample")
    return flat
