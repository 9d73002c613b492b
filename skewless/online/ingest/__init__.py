"""Writes rows to a state. Start at `commit.py`, which opens with the commit protocol.

A batch passes through these modules in order:

1. `checks` refuses rows that could not be merged.
2. `dedupe` drops repeats.
3. `merge` computes the new value of each key that the rows touch.
4. `commit` appends the rows to the archive, which makes them durable.
5. `apply` writes the new values to the store, which makes the commit visible.

`bulk_load` takes history through the same steps. It retracts the rows that `corrections` finds, and `remerge`
takes those out of the store. `replica_writes` and `polling` carry commits between
processes. `state_catalog` lists the keyed states that a plan needs, `maintenance` builds and expires them,
and `progress` works out how a commit moves the horizon and the offsets. `warm_up` compiles the kernels.
"""

from skewless.online.ingest.apply import Applier
from skewless.online.ingest.bulk_load import BulkLoader, HistoryPart, HistoryParts, LoadResult
from skewless.online.ingest.commit import Batches, Committer, OffsetAdvances
from skewless.online.ingest.merge import GroupState
from skewless.online.ingest.polling import ArchivePoller
from skewless.online.ingest.progress import CommitProgress
from skewless.online.ingest.state_catalog import StateCatalog, archive_retention_ms
from skewless.online.ingest.warm_up import warm_up_ingest

__all__ = [
    "Applier",
    "ArchivePoller",
    "Batches",
    "BulkLoader",
    "CommitProgress",
    "Committer",
    "GroupState",
    "HistoryPart",
    "HistoryParts",
    "LoadResult",
    "OffsetAdvances",
    "StateCatalog",
    "archive_retention_ms",
    "warm_up_ingest",
]
