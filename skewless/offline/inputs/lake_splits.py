"""Cuts a version of a Delta or Iceberg table into splits, and skips what a job does not need."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from skewless.offline.engines import FOREVER_MS, ScanSpec, Span, Split
from skewless.offline.inputs.row_groups import (
    FOOTER_THREADS,
    groups_in_span,
    must_read,
    range_times,
    row_group_runs,
)
from skewless.offline.inputs.row_widths import probed_row_bytes, spread
from skewless.offline.io.lake import (
    FileColumns,
    LakeFile,
    LakeSnapshot,
    TableColumn,
    deleted_among,
    no_rows,
    read_rows,
)
from skewless.offline.io.readers import failing_to_read, read_footer, wanted_columns
from skewless.pipelines.intake import find_name
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import fingerprint


class LakeTable:
    """A `PinnedTable` that is a snapshot of a lake table."""

    def __init__(self, snapshot: LakeSnapshot, decimal: str | None = None) -> None:
        self._snapshot, self._decimal = snapshot, decimal
        self._names = [column.name for column in snapshot.columns]

    def with_decimal(self, decimal: str | None) -> "LakeTable":
        """Returns the same snapshot, for a source whose text has that decimal mark."""
        return LakeTable(self._snapshot, decimal)

    @property
    def version(self) -> Mapping[str, object]:
        snapshot = self._snapshot
        return {"table": snapshot.name, "format": snapshot.format, "version": snapshot.version}

    @property
    def has_files(self) -> bool:
        return bool(self._snapshot.files)

    def splits(self, spec: ScanSpec, task_bytes: int) -> list[Split]:
        needed = must_read(*self._file_times(spec), spec.span)
        return self.splits_of(list(compress(self._snapshot.files, needed)), spec, task_bytes)

    def splits_of(self, files: Sequence[LakeFile], spec: ScanSpec, task_bytes: int) -> list[Split]:
        columns, time = self._columns(spec), self._time_column(spec)

        def probe(file: LakeFile) -> float:
            with failing_to_read(file.data):
                stored = read_footer(file.data).schema.to_arrow_schema()
                return probed_row_bytes(file.data, FileColumns.of(file, stored, columns).read)

        def of_file(file: LakeFile, deleted: Ints) -> list[Split]:
            with failing_to_read(file.data):
                stored = (footer := read_footer(file.data)).schema.to_arrow_schema()
                found = FileColumns.of(file, stored, columns)
                stored_time = time and FileColumns.of(file, stored, [time]).stored_names[0]
                needed = groups_in_span(footer, spec, stored_time)
                as_stored = replace(spec, paths=found.read, everything=False)
                runs = row_group_runs(footer, needed, as_stored, probed_bytes, task_bytes)
            return [
                Split(
                    one.work_bytes,
                    partial(
                        read_rows,
                        found,
                        self._names,
                        one.run,
                        deleted_among(deleted, one.run.first_row, one.rows),
                        self._decimal,
                    ),
                    one.batches,
                )
                for one in runs
                if one.rows
            ]

        probed_bytes = max((probe(files[place]) for place in spread(len(files))), default=0)
        with ThreadPoolExecutor(FOOTER_THREADS) as pool:
            by_file = pool.map(of_file, files, self._snapshot.deleted_rows(files))
            splits = [split for splits in by_file for split in splits]
        return splits or [Split(0, partial(no_rows, self._snapshot.name, self._snapshot.columns))]

    def described_files(self, spec: ScanSpec) -> list[tuple[LakeFile, str, Span]]:
        """Returns each file with text that changes whenever its rows do, and the span of their times."""
        columns = [str(column) for column in self._columns(spec)]
        times = map(Span, *(ends_ms.tolist() for ends_ms in self._file_times(spec)))
        return [
            (file, fingerprint(columns, self._decimal, file.deletes, str(file.partition)), span)
            for file, span in zip(self._snapshot.files, times, strict=True)
        ]

    def _columns(self, spec: ScanSpec) -> list[TableColumn]:
        wanted = wanted_columns(self._names, spec.roots)
        return [column for column in self._snapshot.columns if wanted is None or column.name in wanted]

    def _time_column(self, spec: ScanSpec) -> TableColumn | None:
        name = spec.time_column and find_name(spec.time_column, self._names, self._snapshot.name)
        return self._snapshot.columns[self._names.index(name)] if name else None

    def _file_times(self, spec: ScanSpec) -> tuple[Ints, Ints]:
        """Returns the times between which each file's rows lie, as far as the table's metadata tells."""
        count = len(self._snapshot.files)
        first_ms, last_ms = np.full(count, -FOREVER_MS), np.full(count, FOREVER_MS)
        if count and (time := self._time_column(spec)) is not None:
            least, greatest = self._snapshot.bounds(time)
            known = np.flatnonzero(least.is_valid().to_numpy(False) & greatest.is_valid().to_numpy(False))
            own = range_times(least.take(known), greatest.take(known), spec)
            # Delta cuts a timestamp's statistics off at the millisecond.
            first_ms[known], last_ms[known] = own[0] - 1, own[1] + 1
        return first_ms, last_ms
