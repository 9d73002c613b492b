"""Lets a job for some days read only what those days need, and tell whether their inputs have changed.

An input is cut into *parts*: runs of lines, of row groups or of frames. Each is read once, and what is
learned of it is kept. The index is only a cache, so losing it costs time and changes no result.

1. `cache` keeps the entries, each with a stamp of the file that it was made from.
2. `readings` say what to note of a batch, and `summaries` count and hash a part's rows by the minute.
3. `inputs` answers for a whole input: what to read, and its digest. `files` and `tables` supply its parts.
4. `repeats` finds how far back the repeats of an event reach, and `request_ids` where else a request occurs.
5. `logs` and `archive` do the same for a state folder.
6. `history` is the `History` that reads through all of these, and `dependencies` names what a day rests on.
7. `retention` tells that a source no longer has the oldest of those rows.
"""

from skewless.offline.index.dependencies import (
    FEATURES,
    DayInputs,
    Dependency,
    feature_dependencies,
    span_read,
)
from skewless.offline.index.history import IndexedHistory
from skewless.offline.index.logs import LogIndex
from skewless.offline.index.retention import TRUNCATED

__all__ = [
    "FEATURES",
    "TRUNCATED",
    "DayInputs",
    "Dependency",
    "IndexedHistory",
    "LogIndex",
    "feature_dependencies",
    "span_read",
]
