"""A source's rows as they had arrived, for features that a request's own plan did not have."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skewless.feature_defs.plan import Plan
from skewless.offline.lookup.history import History
from skewless.offline.lookup.state_reader import StateReader
from skewless.pipelines.formats.archive import Commit, HistoryMatch
from skewless.pipelines.intake import deduplicated
from skewless.pipelines.specs import Source, SourceRows

_BEFORE_ANY_PIN = -(2**40)


class ArrivedRows:
    """The archive's rows and those that only the files have, to be read by pin.

    A row that was ingested live counts from its commit on. History that was loaded in bulk, or never, has
    only its declared arrival. So has a source that `served`, the plan of the time, did not ingest.
    """

    def __init__(self, served: Plan, reader: StateReader, history: History) -> None:
        self._served, self._reader, self._history = served, reader, history
        self._rows: dict[str, SourceRows] = {}

    def __call__(self, source: Source) -> SourceRows:
        if source.name not in self._rows:
            members = [self(member) for member in source.members]
            self._rows[source.name] = SourceRows.concat(source, members) if members else self._read(source)
        return self._rows[source.name]

    def _read(self, leaf: Source) -> SourceRows:
        commits = self._reader.commits_of(leaf)
        files = self._history.read(leaf) if self._history.has(leaf) or not commits else SourceRows.empty(leaf)
        return deduplicated(leaf, arrived_rows(self._served, leaf, files, commits))


def arrived_rows(served: Plan, leaf: Source, files: SourceRows, commits: Sequence[Commit]) -> SourceRows:
    """With their repeats."""
    pairing = HistoryMatch(leaf, files, commits)
    unloaded = files.take(pairing.unarchived_rows)
    parts = [replace(unloaded, commit=np.full(len(unloaded), _BEFORE_ANY_PIN))]
    if (archived := pairing.archived()).commit is not None:
        was_ingested = (
            then := served.sources.get(leaf.name)
        ) and then.rows_fingerprint == leaf.rows_fingerprint
        # In a table with no time, only its commit can date a row that replaced another.
        loads = [c.number for c in commits[: 1 if leaf.is_timeless else None] if c.note.is_history]
        is_unpinned = np.isin(archived.commit, loads) | (not was_ingested)
        parts.append(replace(archived, commit=archived.commit + is_unpinned * _BEFORE_ANY_PIN))
    return SourceRows.concat(leaf, parts)
