"""Takes rows into the store: drops repeats, merges, commits and applies."""

from skewless.online.ingest.apply import Applier
from skewless.online.ingest.commit import Advances, Batches, HistoryParts, Loaded, Writer
from skewless.online.ingest.dedupe import CountedIds, LoadedRows
from skewless.online.ingest.merge import GroupState, changes
from skewless.online.ingest.progress import CommitProgress
from skewless.online.ingest.state_catalog import StateCatalog, reach_of, states_of

__all__ = [
    "Advances",
    "Applier",
    "Batches",
    "CommitProgress",
    "CountedIds",
    "GroupState",
    "HistoryParts",
    "Loaded",
    "LoadedRows",
    "StateCatalog",
    "Writer",
    "changes",
    "reach_of",
    "states_of",
]
