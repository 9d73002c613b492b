"""Reads named columns of a file that no source declares: another system's values, or samples."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from skewless.errors import InputError
from skewless.feature_defs.plan import Location
from skewless.offline.engines import (
    Emitted,
    Engine,
    MemoryEngine,
    Partitioned,
    Piece,
    ScanSpec,
    TaskInput,
    work_bytes,
)
from skewless.offline.inputs import open_input
from skewless.pipelines.columns import NO_INTS, Column, DataType
from skewless.pipelines.intake import BatchEvidence, RawBatch, first_fault, refuse_doubtful, refuse_unreadable
from skewless.pipelines.intake.values import ValueFormat, convert, is_list
from skewless.pipelines.jit import Ints

_TAG = "typed"
_SPLIT_SHIFT = 40


class TypedRows(NamedTuple):
    """Some of a file's rows. `places` sort them into the order of the file."""

    columns: dict[str, Column]
    places: Ints


class _BatchNames(NamedTuple):
    rows: int
    found: list[str]
    evidence: BatchEvidence


def scan_typed(
    engine: Engine, path: str, types: Mapping[str, DataType]
) -> tuple[Partitioned[TypedRows], dict[str, DataType]]:
    """Reads those of the columns that the file, folder or glob has, or all if it has no rows.

    Also returns their types.
    """
    given = open_input(
        engine, path, Location(), ScanSpec(types, row_bytes := work_bytes(types.values()), everything=True)
    )
    partitions = engine.partitions_for(given.rows * row_bytes)

    def send(split: int, batches: Iterator[RawBatch]) -> Emitted:
        start = split << _SPLIT_SHIFT
        for number, batch in enumerate(batches):
            refuse_unreadable([batch])
            _refuse_request_layout(batch)
            columns = {name: _typed(batch, name, type) for name, type in types.items()}
            evidence = BatchEvidence.of(batch, columns)
            yield _BatchNames(batch.length, [name for name in types if batch.find(name)], evidence)
            yield Piece(
                (split + number) % partitions, _TAG, TypedRows(columns, start + np.arange(batch.length))
            )
            start += batch.length

    shuffle = given.scan(send, partitions)
    batches = shuffle.notes(_BatchNames)
    refuse_doubtful([batch.evidence for batch in batches])
    found = (
        {name for batch in batches for name in batch.found} if any(batch.rows for batch in batches) else types
    )
    present = {name: type for name, type in types.items() if name in found}

    def receive(inputs: TaskInput) -> TypedRows:
        rows = inputs.rows(
            _TAG, TypedRows({name: Column.nulls(type, 0) for name, type in present.items()}, NO_INTS)
        )
        return TypedRows({name: rows.columns[name] for name in present}, rows.places)

    return Partitioned(engine, [shuffle], receive), present


def read_typed(path: str, types: Mapping[str, DataType]) -> dict[str, Column]:
    """As `scan_typed`, into this process."""
    return scan_typed(MemoryEngine(), path, types)[0].only().columns


def _refuse_request_layout(batch: RawBatch) -> None:
    if "impression_time" in batch.names:
        times = batch.values("impression_time")
        if isinstance(times, pa.Array) and is_list(times):
            raise InputError(
                f"{batch.origin} has one row for each request; give samples that were written "
                "without `--layout request`"
            )


def _typed(batch: RawBatch, name: str, type: DataType) -> Column:
    if (found := batch.find(name)) is None:
        return Column.nulls(type, batch.length)
    column, faults = convert(batch.values(found), type, ValueFormat())
    if faults:
        row, cause = first_fault(faults)
        raise InputError(f"{batch.locate(row)}: column {name!r}: {cause}")
    return column
