"""Reads the past rows of a plan's sources, from their files or from tables given in their place."""

from __future__ import annotations

import copy
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO, TypeVar

import numpy as np

from skewless.errors import InputError
from skewless.feature_defs.plan import Plan
from skewless.files import Place, write_file, write_text
from skewless.offline.engines import (
    Emitted,
    Engine,
    MemoryEngine,
    ScanSpec,
    Span,
    SplitInput,
    take_rows,
    work_bytes,
)
from skewless.offline.inputs import TablePins, open_input
from skewless.offline.lookup.scans import RowSender, ScanWriter, SourceScan
from skewless.offline.lookup.snapshot_scans import SnapshotScanner
from skewless.offline.snapshots import file_chooser, refuse_lookalike
from skewless.pipelines.aggregation.state import summaries_of
from skewless.pipelines.columns import TIMESTAMP
from skewless.pipelines.formats.state_folder import quarantine_lines
from skewless.pipelines.intake import (
    BAD_ROWS_SHOWN,
    FileTimes,
    Keys,
    RawBatch,
    TypedBatch,
    combine_history,
    has_repeats,
    paths_read,
    table_keys,
    type_batch,
)
from skewless.pipelines.specs import Source, SourceRows

Outcome = TypeVar("Outcome")


class History:
    """Reads each source when a job first needs it, on `engine`, and keeps it for the rest of the job.

    `tables` stand in for the sources' paths. Bad rows that a source allows are counted in `bad_rows`, and
    written to the `quarantine` folder. `pins` keeps each lake table at the version that was first read.

    Whether an event is a repeat can depend on any earlier one. So a source with an `id` is read from its
    start, unless `repeats_within_ms` says how far apart the events of one id can be.
    """

    span = Span()
    """The times of the requests or impressions that the job is for. Only an `IndexedHistory` has others."""

    def __init__(
        self,
        plan: Plan,
        tables: Mapping[str, object] | None = None,
        quarantine: Place | Path | None = None,
        *,
        engine: Engine | None = None,
        repeats_within_ms: int | None = None,
    ) -> None:
        self.plan, self.engine, self.repeats_within_ms = plan, engine or MemoryEngine(), repeats_within_ms
        self._tables, self.pins = dict(tables or {}), TablePins()
        self._quarantine = None if quarantine is None else Place.of(quarantine).absolute
        for name in self._tables:
            if members := plan.source(name).members:
                listed = ", ".join(member.name for member in members)
                raise InputError(f"source {name!r} is a union; give the rows of its members: {listed}")
        self._added_columns: dict[str, set[str]] = {}
        self._scans: dict[str, SourceScan] = {}
        self._warnings: dict[str, list[str]] = {}
        self.bad_rows: dict[str, int] = {}
        self.file_times: dict[str, list[FileTimes]] = {}

    @property
    def warnings(self) -> list[str]:
        """What looked wrong in the sources that were read."""
        return [warning for source in sorted(self._warnings) for warning in self._warnings[source]]

    def on(self, engine: Engine) -> History:
        """Returns the same sources on another engine. What is found wrong in them is also reported here."""
        moved = copy.copy(self)
        moved.engine, moved._scans = engine, {}
        return moved

    def under(self, plan: Plan) -> History:
        """Returns the same files and tables, read as another plan declares them."""
        tables = {name: table for name, table in self._tables.items() if name in plan.locations}
        located = replace(plan, locations={**plan.locations, **self.plan.locations})
        other = History(located, tables, engine=self.engine)
        other.pins = self.pins
        return other

    def run(self, job: Callable[[], Outcome]) -> Outcome:
        """Runs a job on these sources, and runs it again with more partitions if one was too large."""
        if self.engine.in_memory or self.engine.sizing.is_running:
            return job()

        def attempt() -> Outcome:
            self.release()
            return job()

        return self.engine.sizing.run(attempt)

    def release(self) -> None:
        """Frees the rows that were read."""
        self._scans.clear()

    def allow_for(self, older: Iterable[Plan]) -> None:
        """Makes a column optional if one of these plans did not declare it, as files may be that old."""
        for then in (source for plan in older for source in plan.sources.values()):
            if (now := self.plan.sources.get(then.name)) and now.rows_fingerprint == then.rows_fingerprint:
                added = now.columns.keys() - then.columns.keys()
                self._added_columns.setdefault(now.name, set()).update(added)

    def has(self, leaf: Source) -> bool:
        return leaf.name in self._tables or bool(self.plan.locations[leaf.name].paths)

    def read(self, leaf: Source) -> SourceRows:
        """Returns the good rows in this process, in file order and with their repeats."""
        return self._on_driver(leaf, Span()).with_repeats.only()

    def rows(self, source: Source, span: Span = Span()) -> SourceRows:  # noqa: B008
        """Returns the rows without repeats in this process. Some that are outside `span` may be left out."""
        leaves = [self._on_driver(leaf, span).rows.only() for leaf in source.leaves]
        return SourceRows.concat(source, leaves) if source.members else leaves[0]

    def scan(self, leaf: Source, span: Span = Span(), sampled: Collection[str] = ()) -> SourceScan:  # noqa: B008
        """Reads and checks the rows in `span`. The scan's samples have the columns that are `sampled`."""
        columns = frozenset(() if self.engine.in_memory else sampled)
        if known := self._scans.get(leaf.name):
            span, columns = known.span.merged(span), known.sampled | columns
            if (span, columns) == (known.span, known.sampled):
                return known
        self._scans[leaf.name] = scan = self._scan(leaf, span, columns, is_checked=True)
        return scan

    def peek(self, leaf: Source, span: Span) -> SourceScan:
        """As `scan`, for rows that only serve as evidence. Bad ones are left out, and are no error."""
        if (known := self._scans.get(leaf.name)) and known.span.merged(span) == known.span:
            return known
        return self._scan(leaf, span, frozenset(), is_checked=False)

    def span_to_read(self, leaf: Source, span: Span) -> Span:
        """Returns the times of the rows that decide which of those in `span` are repeats."""
        apart_ms = self.repeats_within_ms
        return span.widened(apart_ms, apart_ms if leaf.arrival else 0) if has_repeats(leaf) else span

    def open(self, leaf: Source, span: Span) -> SplitInput:
        """Returns the source's raw rows, for tasks to read."""
        return self._open(leaf, scan_spec(leaf, span))

    def _open(self, leaf: Source, spec: ScanSpec) -> SplitInput:
        if not self.has(leaf):
            raise InputError(f"source {leaf.name!r} has no `path`, and this job needs its history")
        location = self.plan.locations[leaf.name]
        return open_input(self.engine, self._tables.get(leaf.name), location, spec, self.pins)

    def _on_driver(self, leaf: Source, span: Span) -> SourceScan:
        if self.engine.in_memory:
            return self.scan(leaf, span)
        local, given = (
            self.on(MemoryEngine()),
            self._tables.get(leaf.name, self.plan.locations[leaf.name].paths),
        )
        if native := self.engine.native_table(given, scan_spec(leaf, self.span_to_read(leaf, span))):
            local._tables = {leaf.name: native.collected()}
        return local.scan(leaf, span)

    def _scan(self, leaf: Source, span: Span, sampled: frozenset[str], *, is_checked: bool) -> SourceScan:
        leaf, engine = self._with_optional_columns(leaf), self.engine
        if leaf.snapshots:
            return self._scan_snapshots(leaf, span, sampled, is_checked=is_checked)
        given = self.open(leaf, to_read := self.span_to_read(leaf, span))
        partitions = engine.partitions_for(given.rows * work_bytes(leaf.types.values()))
        # Dropping rows pays only if the others are then written to a shuffle.
        spans = (Span(), Span()) if engine.in_memory else (span, to_read)
        writer = ScanWriter.of(leaf, *spans, sampled, partitions)
        quarantine = self._cleared_quarantine(leaf) if is_checked else None
        keys = _ordered_keys(leaf, self.plan) if is_checked else ()
        shuffle = given.scan(partial(_type_rows, quarantine, writer, keys=keys), partitions)
        if is_checked:
            self._check(leaf, shuffle.notes(TypedBatch), quarantine)
            self.file_times[leaf.name] = shuffle.notes(FileTimes)
        scan = writer.finish(engine, shuffle)
        if is_checked and leaf.kind == "table":
            refuse_lookalike(self.plan, leaf, scan.rows, scan.samples)
        return replace(scan, span=span) if given.skips_rows else scan

    def _scan_snapshots(
        self, leaf: Source, span: Span, sampled: frozenset[str], *, is_checked: bool
    ) -> SourceScan:
        engine, max_shrink = self.engine, self.plan.locations[leaf.name].max_shrink
        scanner = SnapshotScanner(engine, leaf, partial(self._open, leaf), scan_spec(leaf, span), max_shrink)
        quarantine = self._cleared_quarantine(leaf) if is_checked else None
        shuffle = scanner.read(partial(_type_rows, quarantine))
        scan = scanner.finish(shuffle, sampled)
        if is_checked:
            self._check(leaf, shuffle.notes(TypedBatch), quarantine)
            self._warnings[leaf.name] += scanner.warnings
        return scan

    def _with_optional_columns(self, leaf: Source) -> Source:
        added = self._added_columns.get(leaf.name, set()) & leaf.columns.keys()
        optional = {name: replace(leaf.columns[name], optional=True) for name in added}
        return replace(leaf, columns={**leaf.columns, **optional})

    def _cleared_quarantine(self, leaf: Source) -> Place | None:
        """Returns the folder in which tasks leave the source's bad rows, if those are to be kept."""
        if self._quarantine is None:
            return None
        file, folder = self._quarantine / f"{leaf.name}.jsonl", self._quarantine / leaf.name
        file.remove()
        folder.remove()
        return folder if self.plan.locations[leaf.name].max_bad_rows else None

    def _check(self, leaf: Source, batches: list[TypedBatch], quarantine: Place | None) -> None:
        """Raises if the source as a whole has too many bad rows, or seems to be misread."""
        allowed = self.plan.locations[leaf.name].max_bad_rows
        file = quarantine and _gathered(quarantine)
        intake = combine_history(leaf, batches, allowed, table_keys(leaf, self.plan.groups.values()))
        self._warnings[leaf.name] = warnings = list(intake.warnings)
        if intake.bad:
            self.bad_rows[leaf.name] = count = sum(batch.bad_count for batch in batches)
            kept = f"; all are in {file}" if file else ""
            warnings.append(
                f"source {leaf.name!r}: bad rows left out: {count:,}, such as {intake.bad[0]}{kept}"
            )


def scan_spec(leaf: Source, span: Span) -> ScanSpec:
    row_bytes, choose_files = work_bytes(leaf.types.values()), file_chooser(leaf, span)
    return ScanSpec(paths_read(leaf), row_bytes, leaf=leaf, span=span, choose_files=choose_files)


def _ordered_keys(leaf: Source, plan: Plan) -> Keys:
    """Returns the keys of the groups whose features depend on the order of the source's rows."""
    keys = (
        group.key
        for group in plan.groups.values()
        if any(one.name == leaf.name for one in group.source.leaves)
        and (
            leaf.kind == "table" or any(one.family.is_ordered for one in summaries_of(group, group.features))
        )
    )
    return list(dict.fromkeys(keys))


def _type_rows(
    quarantine: Place | None,
    writer: RowSender,
    split: int,
    batches: Iterator[RawBatch],
    keys: Keys = (),
) -> Emitted:
    """Sends the good rows on, and reports each batch to the driver with only its extreme rows."""
    leaf = writer.leaf
    for number, batch in enumerate(batches):
        typed = type_batch(leaf, batch, keys)
        bad = list(typed.bad if quarantine else islice(typed.bad, BAD_ROWS_SHOWN))
        if bad and quarantine:
            write_text(quarantine_lines(leaf.name, bad), quarantine / f"{split:09d}-{number:09d}.jsonl")
        # The driver is sent only the bad rows that a message shows.
        yield replace(typed, rows=_extreme_rows(typed.rows), bad=bad[:BAD_ROWS_SHOWN])
        yield FileTimes.of(batch.origin, typed.rows.time_ms)
        yield from writer.send(split + number, typed.rows)


def _gathered(folder: Place) -> Place | None:
    """Joins the tasks' files of bad rows into one file beside their folder, if there are any."""
    if not folder.exists():
        return None

    def copy_all(file: BinaryIO) -> None:
        for name in sorted(name for name in folder.entries() if name.endswith(".jsonl")):
            with (folder / name).open() as part:
                shutil.copyfileobj(part, file)

    write_file(whole := folder.beside(".jsonl"), copy_all)
    folder.remove()
    return whole


def _extreme_rows(rows: SourceRows) -> SourceRows:
    """Returns the rows with the least and the greatest value of each time, which show a wrong unit."""
    times: Sequence[np.ndarray] = [rows.time_ms, rows.arrival_ms] if len(rows) else []
    picks = [pick for time_ms in times for pick in (time_ms.argmin(), time_ms.argmax())]
    for column in rows.columns.values():
        if column.type == TIMESTAMP and len(known := np.flatnonzero(column.valid)):
            picks += [known[(time_ms := column.values[known]).argmin()], known[time_ms.argmax()]]
    return take_rows(rows, np.array(picks, np.int64))
