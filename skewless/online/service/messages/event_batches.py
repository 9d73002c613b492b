"""Reads a batch of events a piece at a time, so that only its typed columns are ever held whole."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa

from skewless.feature_defs.plan import Plan
from skewless.online.service.encoding import JSON
from skewless.online.service.messages.arrow_input import parse_arrow
from skewless.online.service.messages.bodies import decode_request
from skewless.online.service.messages.definitions import EventsRequest
from skewless.online.service.messages.json_input import parse_rows, split_rows
from skewless.online.service.messages.memory_limits import (
    BAD_ROW_BYTES,
    CELL_BYTES,
    ROW_BYTES,
    check_json_memory,
    check_memory,
)
from skewless.online.serving import ingested_source
from skewless.pipelines.columns import pack
from skewless.pipelines.intake import (
    BAD_ROWS_SHOWN,
    INDEX,
    AcceptedRows,
    RawBatch,
    Selection,
    combine_live,
    exploded_paths,
    raw_paths,
    records_batch,
    table_batch,
    table_keys,
    type_batch,
    within,
)
from skewless.pipelines.specs import Source, by_position

_ARROW_PIECE_ROWS = 65_536
_COPIES_IN_INGEST = 4


def read_events(plan: Plan, name: str, body: bytes, media_type: str) -> tuple[Source, AcceptedRows]:
    """Returns the source and the body's typed rows. Raises 413 before they take too much memory."""
    source, location = ingested_source(plan, name), plan.locations[name]
    row_count, pieces = _pieces(body, media_type)
    row_bytes = ROW_BYTES + CELL_BYTES * len(source.columns)
    needed_bytes = 0

    def reserve(more_bytes: int) -> None:
        nonlocal needed_bytes
        needed_bytes += more_bytes
        check_memory(needed_bytes, len(body), "rows")

    reserve(row_count * row_bytes)
    # A batch with more bad rows than these is refused, and its message quotes only the first few.
    bad_rows_to_keep = max(BAD_ROWS_SHOWN, math.ceil(location.max_bad_rows * row_count))
    parts = []
    for batch in _batches(pieces, location.decimal):
        if source.explode:
            reserve(_exploded_bytes(source, batch, row_bytes))
        part = type_batch(source, batch)
        kept = min(part.bad_count, bad_rows_to_keep)
        bad_rows_to_keep -= kept
        elements = sum(len(child) for column in part.rows.columns.values() for child in column.children)
        reserve(kept * BAD_ROW_BYTES + elements * CELL_BYTES)
        # The bad rows are lazy, and would keep the whole piece in memory unless they were listed.
        parts.append(replace(part, bad=list(islice(part.bad, kept))))
    return source, combine_live(
        source, parts, location.max_bad_rows, table_keys(source, plan.groups.values())
    )


def _pieces(body: bytes, media_type: str) -> tuple[int, Iterable[list[Any] | pa.Table]]:
    """Returns the number of rows, and the rows in at least one piece."""
    if media_type == JSON:
        if split := split_rows(body):
            return split.row_count, parse_rows(body, split)
        records = decode_request(body, JSON, EventsRequest).rows
        return len(records), [records]
    rows = parse_arrow(body, EventsRequest.TABLE_FIELD)
    check_json_memory(body, "rows")  # A text value may hold a list or a map, as JSON.
    starts = range(0, max(len(rows), 1), _ARROW_PIECE_ROWS)
    return len(rows), (rows.slice(start, _ARROW_PIECE_ROWS) for start in starts)


def _batches(pieces: Iterable[list[Any] | pa.Table], decimal: str | None) -> Iterator[RawBatch]:
    """Yields each piece as a batch whose errors number the rows within the whole body."""
    first_row = 0
    for piece in pieces:
        locate = partial(_locate, first_row)
        if isinstance(piece, list):
            yield replace(records_batch(piece, locate), decimal=decimal)
        else:
            yield replace(table_batch(piece), locate=locate, decimal=decimal)
        first_row += len(piece)


def _locate(first_row: int, row: int) -> str:
    return by_position(first_row + row)


def _exploded_bytes(source: Source, batch: RawBatch, row_bytes: int) -> int:
    """Estimates the memory that `explode` adds: a row for each element, with the other columns repeated."""
    whole_rows = Selection(source, batch)
    owners = whole_rows.exploded().rows
    lists = [*exploded_paths(source), INDEX]
    repeated = [
        whole_rows.column(name)
        for name, column in source.columns.items()
        if not column.type.is_fixed and not any(within(path, lists) for path in raw_paths(source, name))
    ]
    repeated_bytes = int(pack(repeated).lengths[owners].sum()) if repeated and len(owners) else 0
    return max(len(owners) - batch.length, 0) * row_bytes + repeated_bytes * _COPIES_IN_INGEST
