"""Reads a table that comes whole, once for each time, as the rows that changed between those snapshots.

1. `exports` groups the files by snapshot, and leaves out those that `half_written` finds unfinished.
2. `survey` finds the time, arrival and size of each snapshot. `sizes` finds those that are too small, and
   `choice` picks those that a job needs.
3. `runs` merges the copies of each row as tasks read them, so that an unchanged row is shuffled once.
4. `changes` turns those runs into a table's upserts and tombstones, which is all that the engine sees.

`lookalikes` refuses a source that is declared as a `table` although its rows seem to be snapshots.
"""

from skewless.offline.snapshots.changes import changes_between, changes_of, rows_in_force
from skewless.offline.snapshots.choice import choose_snapshots, not_used
from skewless.offline.snapshots.exports import file_chooser
from skewless.offline.snapshots.lookalikes import refuse_lookalike
from skewless.offline.snapshots.runs import RunCollector, SnapshotsSeen
from skewless.offline.snapshots.sizes import has_shrunk, is_confirmed, shrink_message
from skewless.offline.snapshots.survey import Opener, Snapshot

__all__ = [
    "Opener",
    "RunCollector",
    "Snapshot",
    "SnapshotsSeen",
    "changes_between",
    "changes_of",
    "choose_snapshots",
    "file_chooser",
    "has_shrunk",
    "is_confirmed",
    "not_used",
    "refuse_lookalike",
    "rows_in_force",
    "shrink_message",
]
