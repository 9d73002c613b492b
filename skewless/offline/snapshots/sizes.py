"""Tells from its number of rows that a snapshot is half written."""

from collections.abc import Sequence
from itertools import pairwise

from skewless.offline.snapshots.half_written import MARKER
from skewless.offline.snapshots.survey import Snapshot

_LEAST_ROWS_LOST = 50
"""A small table often loses most of its rows, so fewer lost rows than these are no sign of a failure."""


def too_small(snapshots: Sequence[Snapshot], max_shrink: float) -> dict[Snapshot, str]:
    """Finds the snapshots that are far smaller than the one before, each with the end of a message."""
    return {
        own: shrink_message(own.rows, before.rows)
        for number, (before, own) in enumerate(pairwise(snapshots))
        if has_shrunk(own.rows, before.rows, max_shrink)
        and not is_confirmed(own, snapshots[number + 2 : number + 3], max_shrink)
        and not _has_all_files(own, before)
    }


def _has_all_files(snapshot: Snapshot, before: Snapshot) -> bool:
    """Whether it has rows, and as many files as the one before, which their writer has all closed."""
    files, files_before = (sum(len(export.files) for export in one.exports) for one in (snapshot, before))
    return (
        bool(snapshot.rows) and 0 < files_before <= files and all(one.has_footers for one in snapshot.exports)
    )


def has_shrunk(rows: int, before: int, max_shrink: float) -> bool:
    return rows < (1 - max_shrink) * before and (before - rows >= _LEAST_ROWS_LOST or not rows)


def is_confirmed(snapshot: Snapshot, later: Sequence[Snapshot], max_shrink: float) -> bool:
    """Whether a marker shows that the snapshot is whole, or the next one does by being of a like size."""
    sizes = (sorted([snapshot.rows, following.rows]) for following in later[:1])
    return snapshot.is_marked_whole or any(fewer >= (1 - max_shrink) * more for fewer, more in sizes)


def shrink_message(rows: int, before: int) -> str:
    return (
        f"has {rows:,} rows after {before:,}, so it seems half written. If it is whole, put a {MARKER} file "
        "in its folder, or raise `max_shrink`"
    )
