"""Reads a batch of events a piece at a time, so that only its typed columns are ever held whole."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa

from skewless.feature_defs.plan import Plan
from skewless.online.service.encoding import JSON, Request
from skewless.online.service.messages.bodies import Form, media_type_of, read_fields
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
    Intake,
    RawBatch,
    Selection,
    exploded_paths,
    live_parts,
    paths_behind,
    read_part,
    records_batch,
    table_batch,
    table_keys,
    within,
)
from skewless.pipelines.specs import Source, by_position

_FORM = Form({"rows": (list,)}, table="rows", required=("rows",))
_ARROW_PIECE_ROWS = 65_536
_COPIES_IN_INGEST = 4


def read_events(plan: Plan, request: Request) -> tuple[Source, Intake]:
    """The source that the request names, and its typed rows. Raises 413 before they take too much memory."""
    leaf, location = ingested_source(plan, request.name), plan.locations[request.name]
    row_count, pieces = _pieces(request)
    row_bytes = ROW_BYTES + CELL_BYTES * len(leaf.columns)
    needed_bytes = 0

    def take_memory(more_bytes: int) -> None:
        nonlocal needed_bytes
        needed_bytes += more_bytes
        check_memory(needed_bytes, len(request.body), "rows")

    take_memory(row_count * row_bytes)
    # A batch with more bad rows than these is refused, and its message quotes only the first few.
    bad_rows_to_keep = max(BAD_ROWS_SHOWN, math.ceil(location.max_bad_rows * row_count))
    parts = []
    for batch in _batches(pieces, location.decimal):
        if leaf.explode:
            take_memory(_exploded_bytes(leaf, batch, row_bytes))
        part = read_part(leaf, batch)
        kept = min(part.bad_count, bad_rows_to_keep)
        bad_rows_to_keep -= kept
        elements = sum(len(child) for column in part.rows.columns.values() for child in column.children)
        take_memory(kept * BAD_ROW_BYTES + elements * CELL_BYTES)
        parts.append(replace(part, bad=list(islice(part.bad, kept))))  # Left lazy, they would hold the piece.
    return leaf, live_parts(leaf, parts, location.max_bad_rows, table_keys(leaf, plan.groups.values()))


def _pieces(request: Request) -> tuple[int, Iterable[list[Any] | pa.Table]]:
    """The number of rows, and the rows in at least one piece."""
    if media_type_of(request) == JSON and (split := split_rows(request.body)):
        return split.row_count, parse_rows(request.body, split)
    rows = read_fields(request, _FORM)["rows"]
    if isinstance(rows, list):
        return len(rows), [rows]
    check_json_memory(request.body, "rows")  # A cell of text may hold a list or a map, as JSON.
    starts = range(0, max(len(rows), 1), _ARROW_PIECE_ROWS)
    return len(rows), (rows.slice(start, _ARROW_PIECE_ROWS) for start in starts)


def _batches(pieces: Iterable[list[Any] | pa.Table], decimal: str | None) -> Iterator[RawBatch]:
    """Each names its rows by their place in the whole body."""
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


def _exploded_bytes(leaf: Source, batch: RawBatch, row_bytes: int) -> int:
    """`explode` makes a row of each element, and repeats the other columns in it."""
    whole_rows = Selection(leaf, batch)
    owners = whole_rows.exploded().rows
    lists = [*exploded_paths(leaf), INDEX]
    repeated = [
        whole_rows.column(name)
        for name, column in leaf.columns.items()
        if not column.type.is_fixed and not any(within(path, lists) for path in paths_behind(leaf, name))
    ]
    repeated_bytes = int(pack(repeated).lengths[owners].sum()) if repeated and len(owners) else 0
    return max(len(owners) - batch.length, 0) * row_bytes + repeated_bytes * _COPIES_IN_INGEST
