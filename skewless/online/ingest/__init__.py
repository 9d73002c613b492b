"""Takes rows into the store: drops repeats, merges, commits and applies."""

from skewless.online.ingest.commit import Advances, Batches, HistoryParts
from skewless.online.ingest.dedupe import CountedIds, LoadedRows
from skewless.online.ingest.merge import GroupState, changes
from skewless.online.ingest.progress import CommitProgress
from skewless.online.ingest.shared_state import SharedState
from skewless.online.ingest.state_catalog import reach_of, states_of

__all__ = [
    "Advances",
    "Batches",
    "CommitProgress",
    "CountedIds",
    "GroupState",
    "HistoryParts",
    "LoadedRows",
    "SharedState",
    "changes",
    "reach_of",
    "states_of",
]
