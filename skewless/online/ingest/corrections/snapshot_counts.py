"""Counts what a load did to a source of snapshots, whose archived rows are upserts and tombstones."""

import numpy as np

from skewless.online.ingest.corrections.identities import LoadCounts, RowIdentity
from skewless.pipelines.columns import NO_INTS
from skewless.pipelines.specs import SourceRows


class SnapshotCounts:
    """A row comes if its upsert is added or its tombstone is retracted, and goes in the other two cases.

    A key whose row both comes and goes at one time has changed.
    """

    def __init__(self, identity: RowIdentity) -> None:
        self._identity, self._come, self._gone = identity, [NO_INTS], [NO_INTS]

    def note(self, rows: SourceRows, *, is_retracted: bool) -> None:
        hashes, comes = self._identity.hashes(rows), rows.are_deleted == is_retracted
        self._come.append(hashes[comes])
        self._gone.append(hashes[~comes])

    def total(self, applied: int) -> LoadCounts:
        come, gone = np.concatenate(self._come), np.concatenate(self._gone)
        changed = len(np.intersect1d(come, gone)) if len(gone) else 0
        return LoadCounts(applied, len(come) - changed, changed, len(gone) - changed)
