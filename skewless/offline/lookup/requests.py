"""Reads the rows that features are wanted for: a scene's columns, a time, and any other columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike, fspath

import numpy as np
import pyarrow as pa

from skewless.errors import InputError, suggest
from skewless.feature_defs.plan import Location
from skewless.offline.engines import ScanSpec, Span, take_rows
from skewless.offline.inputs import TablePins, read_location
from skewless.offline.lookup.point_in_time import SceneRows
from skewless.pipelines.columns import STRING, TIMESTAMP, Column, DataType, to_arrow
from skewless.pipelines.execution import call_codes
from skewless.pipelines.intake import (
    REQUEST_TIMES,
    BatchEvidence,
    RawBatch,
    batch_of,
    find_name,
    first_fault,
    joined_table,
    refuse_doubtful,
    refuse_unreadable,
)
from skewless.pipelines.intake.values import (
    Raw,
    ValueFormat,
    convert,
    faults_at,
    plain,
)
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import REQUEST_TIME, Scene, TimeColumn, joined_locator

_MAX_CHOICES = 20


@dataclass(frozen=True)
class RequestRows:
    """Typed requests. `table` has every given column in its order, with the scene's and the time typed.

    `columns` are the scene's. `locate` says where a row came from, for messages.
    """

    table: pa.Table
    columns: Mapping[str, Column]
    time_ms: Ints
    locate: Callable[[int], str]
    evidence: Sequence[BatchEvidence] = ()

    def __len__(self) -> int:
        return len(self.time_ms)

    def extra(self, name: str, type: DataType) -> Column | None:
        """Returns a column that the rows need not have, such as `request_id`."""
        found = find_name(name, self.table.schema.names, "the rows")
        return None if found is None else _typed(plain(self.table[found]), type, name, self.locate)

    def within(self, span: Span) -> "RequestRows":
        """Returns the rows whose time is in the span."""
        if len(rows := np.flatnonzero(span.holds(self.time_ms))) == len(self):
            return self
        table, columns, locate = take_rows(self.table, rows), take_rows(self.columns, rows), self.locate
        return RequestRows(table, columns, self.time_ms[rows], lambda row: locate(int(rows[row])))

    def scene_rows(self, scene: Scene) -> SceneRows:
        """Returns the rows to compute features for. Without an id, a row is a request with one candidate."""
        if not scene.across:
            return SceneRows(self.columns, self.time_ms)
        ids = self.extra("request_id", STRING) or Column.nulls(STRING, len(self))
        return SceneRows(
            self.columns, self.time_ms, requests=call_codes(scene, ids, self.time_ms, self.columns)[0]
        )


def time_spelling(time: str | TimeColumn) -> TimeColumn:
    """Returns how to read a time column. One that is only named holds timestamps, ms, or ISO text in UTC."""
    return TimeColumn(time, "ms") if isinstance(time, str) else time


def request_rows(
    scene: Scene, rows: object, time: str | TimeColumn = REQUEST_TIME, pins: TablePins | None = None
) -> RequestRows:
    """Reads a file, folder, glob or table into this process. No row is left out: a bad one is an error."""
    time = time_spelling(time)
    if isinstance(rows, str | PathLike):
        spec = ScanSpec([*scene.columns, time.column], row_bytes=1, everything=True)
        batches = list(read_location(Location().at(fspath(rows)), spec, pins))
    else:
        batches = [batch_of(rows)]
    refuse_unreadable(batches)
    batches = [batch for batch in batches if batch.length or batch.names]
    refuse_missing(scene, batches, time.column)
    return typed_rows(scene, batches, time)


def typed_rows(scene: Scene, batches: Sequence[RawBatch], time: TimeColumn) -> RequestRows:
    """Types the batches and joins them. A column that a batch lacks is null there."""
    types = {**scene.columns, time.column: TIMESTAMP}
    typed = [_typed_columns(batch, types, time) for batch in batches]
    refuse_doubtful(evidence := list(map(BatchEvidence.of, batches, typed)))
    columns = {name: Column.concat_as(type, (part[name] for part in typed)) for name, type in types.items()}
    table = joined_table([_passing(batch, types) for batch in batches], batches)
    arrays = dict(zip(table.schema.names, table.columns, strict=True))
    arrays |= {name: to_arrow(column) for name, column in columns.items()}
    table = pa.Table.from_arrays(list(arrays.values()), names=list(arrays))
    own = {name: columns[name] for name in scene.columns}
    locate = joined_locator([batch.length for batch in batches], [batch.locate for batch in batches])
    return RequestRows(table, own, columns[time.column].values, locate, evidence)


def refuse_missing(scene: Scene, batches: Sequence[RawBatch], time_column: str) -> None:
    """Raises unless each file with a header, and some row of those without, has every needed column."""
    records = [batch for batch in batches if not batch.has_header]
    for group in [*([batch] for batch in batches if batch.has_header), *([records] if records else [])]:
        names = {name for batch in group for name in batch.names}
        lines = [
            f"{group[0].origin}: no column {name!r}, which "
            + (
                _time_advice(names)
                if name == time_column
                else f"scene {scene.name!r} needs{suggest(name, names)}"
            )
            for name in dict.fromkeys([*scene.columns, time_column])
            if not any(batch.find(name) for batch in group)
        ]
        if lines:
            raise InputError("\n".join(lines))


def _time_advice(names: set[str]) -> str:
    choices = ", ".join(sorted(names)[:_MAX_CHOICES]) + (", ..." if len(names) > _MAX_CHOICES else "")
    return f"is the time of each request; give --time-column (in Python, `time_column`) one of {choices}"


def _typed_columns(batch: RawBatch, types: Mapping[str, DataType], time: TimeColumn) -> dict[str, Column]:
    columns = {}
    for name, type in types.items():
        values = batch.values(found) if (found := batch.find(name)) else pa.nulls(batch.length)
        columns[name] = _typed(values, type, name, batch.locate, time if name == time.column else None)
    return columns


def _typed(
    values: Raw,
    type: DataType,
    name: str,
    locate: Callable[[int], str],
    time: TimeColumn | None = None,
) -> Column:
    spelling = replace(REQUEST_TIMES, time=time) if time else ValueFormat()
    column, faults = convert(values, type, spelling)
    if time:
        faults += faults_at(~column.valid, values, "is not a time, and every row needs one")
    if faults:
        row, cause = first_fault(faults)
        raise InputError(f"{locate(row)}: column {name!r}: {cause}")
    return column


def _passing(batch: RawBatch, declared: Mapping[str, DataType]) -> dict[str, pa.Array | pa.ChunkedArray]:
    """Returns the batch's columns in order, with nulls holding the places of the declared ones."""
    renamed = {batch.find(name): name for name in declared}
    return {
        renamed.get(name, name): pa.nulls(batch.length) if name in renamed else batch.as_given(name)
        for name in batch.names
    }
