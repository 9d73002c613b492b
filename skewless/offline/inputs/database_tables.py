"""A table or query in a database, as the input of a job.

The job's own process runs every query, within one transaction, and hands the batches to tasks. So all reads
see one state of the database, and Spark's executors need no driver, route or credentials.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import pyarrow as pa

from skewless.errors import InputError
from skewless.feature_defs.plan import DatabaseRows
from skewless.offline.engines import ScanSpec, Span, Split
from skewless.offline.inputs.row_groups import work_per_row
from skewless.offline.io.databases import (
    EVERY_ROW,
    Connections,
    KeptResults,
    ResultBatch,
    ResultColumn,
    TimeFilter,
)
from skewless.offline.io.readers import wanted_columns
from skewless.pipelines.columns import TIMESTAMP
from skewless.pipelines.intake import RawBatch, find_name

_PROBED_ROWS = 200
_MOST_BATCH_BYTES = 16 << 20


class DatabaseTable:
    """A `PinnedTable` whose version is whatever its connection's transaction sees."""

    def __init__(self, connections: Connections, path: str, rows: DatabaseRows, decimal: str | None) -> None:
        what = f"table {rows.table}" if rows.table else "the query"
        self._label = f"{what} in {rows.address or (rows.driver if '://' in path else path)}"
        with self._failing():
            self._database = connections.to(path, rows)
            self._relation = self._database.relation(rows)
            self._columns = self._database.columns(self._relation)
        self._decimal = decimal
        if decimal == ",":
            self._columns = [
                one._replace(selected=one.with_decimal_comma or one.selected) for one in self._columns
            ]
        self._estimates: dict[tuple[str, str], tuple[int, float]] = {}
        self._kept: dict[str, KeptResults] = defaultdict(KeptResults)

    @property
    def version(self) -> Mapping[str, object]:
        return {"table": self._label, "format": self._database.name, "version": "current"}

    def splits(self, spec: ScanSpec, task_bytes: int) -> list[Split]:
        wanted = wanted_columns([column.name for column in self._columns], spec.roots)
        columns = [one for one in self._columns if wanted is None or one.name in wanted] or self._columns[:1]
        selected = ", ".join(f"{column.selected} AS c{place}" for place, column in enumerate(columns))
        select, condition = f"SELECT {selected} FROM {self._relation}", self._condition(spec)
        rows, width_bytes = self._estimate(select, condition)
        row_bytes = work_per_row(spec, width_bytes)
        batch_bytes = min(int(task_bytes * max(width_bytes, len(columns)) / row_bytes) + 1, _MOST_BATCH_BYTES)
        read = partial(self._read, columns, select, condition, batch_bytes)
        return [Split(rows * row_bytes, read, on_driver=True)]

    def _condition(self, spec: ScanSpec) -> str:
        """Returns the SQL that keeps the rows in the span, or all rows if the time is computed or nested."""
        if spec.leaf is None or (time := spec.leaf.time) is None or spec.span == Span():
            return EVERY_ROW
        name, declared = time.column, spec.leaf.columns.get(time.column)
        if declared is not None:
            if declared.expr:
                return EVERY_ROW
            name, time = declared.path or name, (declared.type == TIMESTAMP and declared.time) or time
        by_name = {column.name: column for column in self._columns}
        found = find_name(name, by_name, self._label)
        return (found and self._database.condition(by_name[found], TimeFilter(time, *spec.span))) or EVERY_ROW

    def _estimate(self, select: str, condition: str) -> tuple[int, float]:
        """Returns about how many rows there are, and the bytes of one, or 0 if that is not measured."""
        if (select, condition) not in self._estimates:
            with self._failing():
                rows = self._database.estimated_rows(self._relation, condition)
                # Not every dialect has LIMIT, and a warehouse may charge for the whole table all the same.
                sql, may_probe = f"{select} LIMIT {_PROBED_ROWS}", self._database.has_snapshot
                probed = list(self._database.batches(sql, _MOST_BATCH_BYTES)) if may_probe else []
            width_bytes = max((batch.size_bytes / len(batch.columns[0]) for batch in probed), default=0)
            self._estimates[select, condition] = rows, width_bytes
        return self._estimates[select, condition]

    def _read(
        self, columns: Sequence[ResultColumn], select: str, condition: str, batch_bytes: int
    ) -> Iterator[RawBatch]:
        def fetch(condition: str) -> Iterator[ResultBatch]:
            return self._database.batches(f"{select} WHERE {condition}", batch_bytes)

        names, first_row = [column.name for column in self._columns], 0

        def raw(values: Sequence[pa.ChunkedArray | list[object]]) -> RawBatch:
            by_name = {column.name: one for column, one in zip(columns, values, strict=True)}
            locate = partial(_place_in_result, self._label, first_row)
            return RawBatch(
                len(by_name[columns[0].name]), names, by_name, self._label, locate, decimal=self._decimal
            )

        with self._failing():
            has_snapshot = self._database.has_snapshot
            for batch in fetch(condition) if has_snapshot else self._kept[select].read(condition, fetch):
                yield raw(batch.columns)
                first_row += len(batch.columns[0])
        if not first_row:
            yield raw([pa.nulls(0)] * len(columns))

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"cannot read {self._label}: {error}") from None


def _place_in_result(label: str, first_row: int, row: int) -> str:
    return f"{label}, row {first_row + row + 1} of those read"
