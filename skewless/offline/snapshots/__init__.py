"""Reads a table that comes whole, once for each time, as the rows that changed between those snapshots.

1. `exports` leaves out the files that their writer has not finished.
2. `survey` finds the time, arrival and size of each snapshot, and `choice` picks those that a job needs.
3. `runs` merges the copies of each row as tasks read them, so that an unchanged row is shuffled once.
4. `changes` turns those runs into a table's upserts and tombstones, which is all that the engine sees.

`lookalikes` refuses a source that is declared as a `table` although its rows seem to be snapshots.
"""

from skewless.offline.snapshots.changes import changes_of, changes_since
from skewless.offline.snapshots.choice import choose_snapshots
from skewless.offline.snapshots.exports import Exports
from skewless.offline.snapshots.lookalikes import refuse_lookalike
from skewless.offline.snapshots.runs import RunCollector, SnapshotsSeen
from skewless.offline.snapshots.survey import Opener, Snapshot

__all__ = [
    "Exports",
    "Opener",
    "RunCollector",
    "Snapshot",
    "SnapshotsSeen",
    "changes_of",
    "changes_since",
    "choose_snapshots",
    "refuse_lookalike",
]
