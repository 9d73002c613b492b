"""Takes rows that have been erased from the archive out of the store too.

A merged state cannot give a row back. So each key that one touched is merged afresh from those that remain.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from skewless.online.commit_log import in_chunks
from skewless.online.ingest.merge import merged_entries
from skewless.online.ingest.state_catalog import StateInputs, runs_for
from skewless.online.stores import Entry, MemoryReader
from skewless.pipelines.columns import match_codes
from skewless.pipelines.formats.archive import Commit, read_commits, rows_of_runs


class Erasure:
    """`erased` is a file of commits that hold just the erased rows."""

    def __init__(self, states: Sequence[StateInputs], erased: Path) -> None:
        with erased.open("rb") as stream:
            runs = runs_for(states, read_commits(stream, str(erased)))
        rows = {fed: rows_of_runs(fed.state.source, runs) for fed in states}
        self._keys = {fed: fed.state.key_columns(own) for fed, own in rows.items() if len(own)}
        self._values = MemoryReader(
            (key, b"") for fed, keys in self._keys.items() for key in fed.state.keyspace.keys(keys)
        )

    def extend(self, commits: Iterable[Commit], horizon_ms: int) -> None:
        for chunk in in_chunks(commits):
            runs = runs_for(self._keys, chunk)
            for fed, keys in self._keys.items():
                rows = rows_of_runs(fed.state.source, runs)
                _, found, _ = match_codes(keys, fed.state.key_columns(rows))
                touched = rows.take(np.flatnonzero(found >= 0))
                self._values.update(merged_entries(fed.state, self._values, touched, horizon_ms))

    def entries(self) -> Iterable[Entry]:
        return self._values.items()
