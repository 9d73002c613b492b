"""The archive: the ordered and durable record of every write."""

from skewless.online.commit_log.archive import LOCK_WAIT_S, Archive, in_chunks
from skewless.online.commit_log.column_filling import fill_columns
from skewless.online.commit_log.freed_history import FreedHistory, key_meanings
from skewless.online.commit_log.rewriting import Segments, declared_columns, split_by_commit

__all__ = [
    "LOCK_WAIT_S",
    "Archive",
    "FreedHistory",
    "Segments",
    "declared_columns",
    "fill_columns",
    "in_chunks",
    "key_meanings",
    "split_by_commit",
]
