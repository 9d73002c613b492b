"""Compares a source's files with its archive, and partitions the differences by a group's key.

Only rows that share an id or a time are ever paired, or in a table with no time a key. So the two sides meet
in a shuffle by that, and the result is the same however many partitions there are.
"""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from skewless.consistency.causes.row_differences import RowDifferences
from skewless.errors import InputError
from skewless.offline.engines import (
    Emitted,
    Partitioned,
    Span,
    TaskInput,
    has_no_null,
    hash_partitions,
    key_partitions,
    scatter,
    work_bytes,
)
from skewless.offline.lookup import (
    History,
    PlanLogs,
    SourceScan,
    StateReader,
    commit_times,
    last_commit,
    scan_archive,
    visible_span,
    with_earlier_changes,
)
from skewless.pipelines.columns import Column, is_sorted, key_columns, stable_order
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import DAY_MS, Group, Source, SourceRows

_OFFLINE, _ONLINE, _DIFFERENCES = "offline", "online", "differences"


class SourceComparison:
    """Reads the sources as the plan of the `logs` declared them, when they are first needed."""

    def __init__(self, history: History, logs: PlanLogs, reader: StateReader) -> None:
        self._groups, self._records = [read.group for read in logs.scene.reads], logs.records
        self._history, self._served, self._reader = history, logs.plan, reader
        self._differences: dict[tuple[str, tuple[str, ...]], Partitioned[RowDifferences]] = {}
        self._commit_ms: dict[str, Ints] = {}
        self.warnings: list[str] = []

    def by_key(self, group: Group) -> Partitioned[RowDifferences]:
        """Returns the rows of both sides, partitioned by `key_partitions` of the group's key."""
        if (name := (group.source.name, group.key)) not in self._differences:
            self._differences[name] = self._compare(group.source, group.key)
        return self._differences[name]

    def commit_ms(self, source: Source) -> Ints:
        """Returns the time of each of the source's commits, by its number."""
        if source.name not in self._commit_ms:
            self._commit_ms[source.name] = commit_times(
                self._history.engine, self._reader, source, self._span_of(source), self._last_commit
            )
        return self._commit_ms[source.name]

    @cached_property
    def _last_commit(self) -> int:
        """What a live writer commits after this is left out everywhere."""
        return last_commit(self._reader)

    @cached_property
    def _former_history(self) -> History:
        return self._history.under(self._served)

    def _span_of(self, source: Source) -> Span:
        """Returns the times of the rows that the checked requests can see.

        It is a day wider at each end, so that a row whose time differs between the sides is still paired.
        """
        groups = [group for group in self._groups if group.source.name == source.name]
        return Span.covering(visible_span(self._history.span, group) for group in groups).widened(
            DAY_MS, DAY_MS
        )

    def _compare(self, source: Source, key: Sequence[str]) -> Partitioned[RowDifferences]:
        engine, span, sides = self._history.engine, self._span_of(source), []
        for leaf in source.leaves:
            archived = scan_archive(engine, self._reader, leaf, span, self._last_commit)
            files = self._files(leaf, span) or archived
            if files.snapshots:
                first_ms = self._records.map(lambda own: Span.of(own.requests.time_ms)).total().first_ms
                files = with_earlier_changes(files, archived, max(first_ms, self._history.span.first_ms))
            sides += [(_OFFLINE, files), (_ONLINE, archived)]
        partitions = engine.partitions_for(
            2 * sum(scan.count for _, scan in sides) * work_bytes(source.types.values())
        )
        sent = [
            scan.within(span).shuffle(partial(_send, side, scan.leaf, key, partitions), partitions)
            for side, scan in sides
        ]

        def pair(inputs: TaskInput) -> Emitted:
            both = [(_side(inputs, _OFFLINE, leaf), _side(inputs, _ONLINE, leaf)) for leaf in source.leaves]
            found = RowDifferences.of(source, key, both)
            return scatter(
                found,
                key_partitions(key_columns(key, found.rows.columns, len(found.rows)), partitions),
                _DIFFERENCES,
            )

        nothing = RowDifferences.of(source, key, [(SourceRows.empty(leaf),) * 2 for leaf in source.leaves])
        return Partitioned(
            engine, [engine.step(sent, pair, partitions)], lambda inputs: inputs.rows(_DIFFERENCES, nothing)
        )

    def _files(self, leaf: Source, span: Span) -> SourceScan | None:
        if self._history.plan.sources.get(leaf.name) == leaf:
            return self._history.scan(leaf, span)
        try:
            return self._former_history.scan(leaf, span)
        except InputError as error:
            self.warnings.append(
                f"source {leaf.name!r} cannot be read as it was defined when serving, so the archive stands "
                f"in for its files, and their differences count as definition_changed: {error}"
            )
            return None


def _send(side: str, leaf: Source, key: Sequence[str], partitions: int, _: int, rows: SourceRows) -> Emitted:
    by = key_columns(key, rows.columns, len(rows)) if leaf.is_timeless else [Column.ints(rows.time_ms)]
    destinations = hash_partitions(by, partitions)
    if leaf.kind == "events" and leaf.id:
        ids = [rows.columns[name] for name in leaf.id]
        destinations = np.where(has_no_null(ids), hash_partitions(ids, partitions), destinations)
    return scatter(rows, destinations, f"{side}/{leaf.name}")


def _side(inputs: TaskInput, side: str, leaf: Source) -> SourceRows:
    """Returns the archive's rows in the order of their commits, as equal rows are paired in order."""
    rows = inputs.rows(f"{side}/{leaf.name}", SourceRows.empty(leaf))
    return rows if rows.commit is None or is_sorted(rows.commit) else rows.take(stable_order(rows.commit))
