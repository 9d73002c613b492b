"""The commit log: the ordered and durable record of every write. Users know it as the archive.

`archive` appends and reads commits. `rewriting` changes sealed segments, for `gc`, for `forget` and for
`column_filling`, which adds a new column to old rows. `freed_history` records what `gc` has removed.
"""

from skewless.online.commit_log.archive import LOCK_WAIT_S, Archive, in_chunks
from skewless.online.commit_log.column_filling import fill_columns
from skewless.online.commit_log.freed_history import FreedHistory, key_fingerprints
from skewless.online.commit_log.rewriting import Segments, declared_columns, split_by_commit

__all__ = [
    "LOCK_WAIT_S",
    "Archive",
    "FreedHistory",
    "Segments",
    "declared_columns",
    "fill_columns",
    "in_chunks",
    "key_fingerprints",
    "split_by_commit",
]
