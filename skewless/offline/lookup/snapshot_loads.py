"""Joins the snapshots that a source's files still have on to the changes that an archive holds.

A scan gives all rows of its first snapshot. Once retention has deleted the older ones, a load would store
those rows again every day, and a key that this snapshot dropped would get no tombstone.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from skewless.offline.engines import FOREVER_MS, Partitioned, Span, work_bytes
from skewless.offline.lookup.archive import last_commit, scan_archive
from skewless.offline.lookup.history import History
from skewless.offline.lookup.scans import SourceScan, rows_within
from skewless.offline.lookup.snapshot_scans import scan_of
from skewless.offline.lookup.state_reader import StateReader
from skewless.offline.snapshots import (
    changes_between,
    has_shrunk,
    is_confirmed,
    not_used,
    rows_in_force,
    shrink_message,
)
from skewless.pipelines.formats.state_folder import layout
from skewless.pipelines.specs import Source, SourceRows

_NO_TIME = Span(0, -1)


class SnapshotLoad(NamedTuple):
    """The archive's rows in `span` are to become those of the scan, and its other rows are to stay."""

    scan: SourceScan
    span: Span
    warnings: list[str]


def snapshot_load(history: History, leaf: Source, state: Path, span: Span = Span()) -> SnapshotLoad:  # noqa: B008
    """Reads the changes to load into a state, which need not exist yet, for the snapshots of `span`.

    The load starts with the snapshot that is in force at the start of `span`. It goes on past the end if the
    archive does, since each snapshot's changes depend on the one before.
    """
    scan, archived, warnings = history.scan(leaf, span.widened(0, None)), _archived(history, leaf, state), []
    max_shrink = history.plan.locations[leaf.name].max_shrink
    if scan.snapshots and archived and (cause := _why_oldest_is_too_small(scan, archived, max_shrink)):
        warnings = [not_used(leaf, scan.snapshots[0].label, cause)]
        scan = replace(scan, snapshots=scan.snapshots[1:])
    if archived and span.last_ms < FOREVER_MS and _within(archived, Span(span.last_ms + 1)).map(len).total():
        span = span.widened(0, None)
    if not scan.snapshots or scan.snapshots[0].time_ms > span.last_ms:
        warnings.append(f"source {leaf.name!r} has no snapshot to load, so the store keeps what it has")
        return SnapshotLoad(scan_of(leaf, [_within(scan, _NO_TIME)]), _NO_TIME, warnings)
    first_ms, parts = _continued(scan, archived) if archived else (scan.snapshots[0].time_ms, [scan.rows])
    span = Span(first_ms, span.last_ms)
    return SnapshotLoad(
        scan_of(leaf, [part.map(partial(rows_within, span)) for part in parts]), span, warnings
    )


def with_earlier_changes(scan: SourceScan, archived: SourceScan, first_request_ms: int) -> SourceScan:
    """Returns the changes that the archive would have after a load of the scan, to compare the two.

    Requests before the scan's first snapshot find nothing in the files. If there are such, it is unchanged.
    """
    if not scan.snapshots or not archived.count or first_request_ms < scan.snapshots[0].usable_from_ms:
        return scan
    first_ms, parts = _continued(scan, archived)
    earlier = _within(archived, Span(last_ms=first_ms - 1)).map(
        lambda rows: replace(rows.standing(), commit=None)
    )
    return scan_of(scan.leaf, [earlier, *parts])


def _archived(history: History, leaf: Source, state: Path) -> SourceScan | None:
    """Reads all changes that the state's archive has of the source, if there are any."""
    if not (state / layout.MARKER).exists():
        return None
    reader = StateReader(state)
    archived = scan_archive(history.engine, reader, leaf, Span(), last_commit(reader))
    return archived if archived.count else None


def _continued(scan: SourceScan, archived: SourceScan) -> tuple[int, list[Partitioned[SourceRows]]]:
    """Returns the time from which the scan replaces the archive's rows, and the changes from then on.

    That is the time of its first snapshot, unless this arrived before an older one that the archive has.
    """
    leaf, first, partitions = scan.leaf, scan.snapshots[0], _partitions(scan, archived)
    time_ms, usable_from_ms = first.time_ms, first.usable_from_ms

    def first_overtaken_ms(rows: SourceRows) -> int:
        return int(rows.time_ms.min(initial=time_ms, where=rows.stands & (rows.arrival_ms > usable_from_ms)))

    first_ms = min(archived.rows.map(first_overtaken_ms).collect())
    before = rows_in_force(leaf, archived.rows, first_ms - 1, partitions)
    after = rows_in_force(leaf, scan.rows, time_ms, partitions)
    return first_ms, [
        changes_between(leaf, before, after, time_ms, first.arrival_ms),
        _within(scan, Span(time_ms + 1)),
    ]


def _why_oldest_is_too_small(scan: SourceScan, archived: SourceScan, max_shrink: float) -> str | None:
    """Judges the size of a snapshot that has none before it in the files by what the archive has."""
    oldest, partitions = scan.snapshots[0], _partitions(scan, archived)
    if not oldest.is_oldest or is_confirmed(oldest, scan.snapshots[1:], max_shrink):
        return None
    rows, before = (
        rows_in_force(scan.leaf, side.rows, oldest.time_ms, partitions).map(len).total()
        for side in (scan, archived)
    )
    return shrink_message(rows, before) if has_shrunk(rows, before, max_shrink) else None


def _partitions(scan: SourceScan, archived: SourceScan) -> int:
    return scan.rows.engine.partitions_for(
        (scan.count + archived.count) * work_bytes(scan.leaf.types.values())
    )


def _within(scan: SourceScan, span: Span) -> Partitioned[SourceRows]:
    return scan.rows.map(partial(rows_within, span))
