"""Joins the snapshots that a source's files still have on to the changes that an archive holds.

A scan gives all rows of its first snapshot. Once retention has deleted the older ones, a load would store
those rows again every day, and a key that this snapshot dropped would get no tombstone.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from skewless.offline.engines import Span, work_bytes
from skewless.offline.lookup.history import History
from skewless.offline.lookup.scans import SourceScan, rows_within
from skewless.offline.lookup.snapshot_scans import scan_of
from skewless.offline.snapshots import (
    changes_between,
    has_shrunk,
    is_confirmed,
    not_used,
    rows_in_force,
    shrink_message,
)
from skewless.pipelines.specs import Source

_NO_TIME = Span(0, -1)


class SnapshotLoad(NamedTuple):
    """The archive's rows in `span` are to become those of the scan, and its other rows are to stay."""

    scan: SourceScan
    span: Span
    warnings: list[str]


def snapshot_load(history: History, leaf: Source, archived: SourceScan | None, span: Span) -> SnapshotLoad:
    """Reads the changes to load for the snapshots of `span`, given all that the archive has of the source.

    The load starts with the snapshot that is in force at the start of `span`. It goes on past the end if the
    archive does, since each snapshot's changes depend on the one before.
    """
    scan, warnings = history.scan(leaf, span.widened(0, None)), []
    if archived and archived.count and scan.snapshots:
        if cause := _why_oldest_is_too_small(scan, archived, history.plan.locations[leaf.name].max_shrink):
            warnings = [not_used(leaf, scan.snapshots[0].label, cause)]
            scan = replace(scan, snapshots=scan.snapshots[1:])
        if archived.rows.map(partial(rows_within, Span(span.last_ms + 1))).map(len).total():
            span = span.widened(0, None)
        scan = continued(scan, archived)
    if not scan.snapshots or scan.snapshots[0].time_ms > span.last_ms:
        return SnapshotLoad(
            scan_of(leaf, [scan.rows.map(partial(rows_within, _NO_TIME))]), _NO_TIME, warnings
        )
    return SnapshotLoad(scan, Span(scan.snapshots[0].time_ms, span.last_ms), warnings)


def continued(scan: SourceScan, archived: SourceScan) -> SourceScan:
    """Returns the scan with its first snapshot as changes to the rows that the archive had before it."""
    if not scan.snapshots or not archived.count:
        return scan
    leaf, first, partitions = scan.leaf, scan.snapshots[0], _partitions(scan, archived)
    before = rows_in_force(leaf, archived.rows, first.time_ms - 1, partitions)
    after = rows_in_force(leaf, scan.rows, first.time_ms, partitions)
    joined = changes_between(leaf, before, after, first.time_ms, first.arrival_ms)
    later = scan.rows.map(partial(rows_within, Span(first.time_ms + 1)))
    return replace(scan_of(leaf, [joined, later], scan.sampled), span=scan.span, snapshots=scan.snapshots)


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
