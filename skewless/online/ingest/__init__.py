"""Takes rows into the store: drops repeats, merges, commits and applies."""

from skewless.online.ingest.apply import Applier
from skewless.online.ingest.commit import Batches, Committer, HistoryParts, LoadResult, OffsetAdvances
from skewless.online.ingest.dedupe import CountedIds, LoadedRows
from skewless.online.ingest.merge import GroupState, merged_entries
from skewless.online.ingest.progress import CommitProgress
from skewless.online.ingest.state_catalog import StateCatalog, reach_of, states_of

__all__ = [
    "Applier",
    "Batches",
    "CommitProgress",
    "Committer",
    "CountedIds",
    "GroupState",
    "HistoryParts",
    "LoadResult",
    "LoadedRows",
    "OffsetAdvances",
    "StateCatalog",
    "merged_entries",
    "reach_of",
    "states_of",
]
