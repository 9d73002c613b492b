"""Merges keys again from the archive, after a correction or `forget` has taken some of their rows away.

A row cannot be taken back out of a merged value. So each key that such a row touched is merged afresh from
the rows that remain, and no other key is read or written.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from skewless.online.commit_log import Archive, in_chunks
from skewless.online.ingest.merge import merged_entries
from skewless.online.ingest.state_catalog import StateInputs, runs_for
from skewless.online.stores import Entry, MemoryReader, StoreReader
from skewless.pipelines.columns import match_codes
from skewless.pipelines.formats.archive import Commit, Retractions, rows_of_runs
from skewless.pipelines.specs import SourceRows


class Remerge:
    """New values for the keys of the `removed` rows, merged from the commits given to `extend`."""

    def __init__(self, removed: Mapping[StateInputs, SourceRows]) -> None:
        self._keys = {inputs: inputs.state.key_columns(rows) for inputs, rows in removed.items() if len(rows)}
        self._values = MemoryReader(
            (key, b"") for inputs, keys in self._keys.items() for key in inputs.state.keyspace.keys(keys)
        )

    def extend(self, commits: Iterable[Commit], retractions: Retractions, horizon_ms: int) -> None:
        """Merges in those rows of the commits that `retractions` have not taken back."""
        reach_ms = max((inputs.reach_ms for inputs in self._keys), default=0)
        in_reach = (commit for commit in commits if commit.note.newest_ms >= horizon_ms - reach_ms)
        for chunk in in_chunks(in_reach) if self._keys else ():
            added = runs_for(self._keys, chunk)
            standing = retractions.standing(added)
            for inputs, keys in self._keys.items():
                rows = rows_of_runs(inputs.state.source, standing if inputs.obeys_retractions else added)
                _, found, _ = match_codes(keys, inputs.state.key_columns(rows))
                touched = rows.take(np.flatnonzero(found >= 0))
                self._values.update(merged_entries(inputs.state, self._values, touched, horizon_ms))

    def entries(self) -> Iterator[Entry]:
        """Yields the new values, and forgets them."""
        values, self._values = self._values, MemoryReader()
        yield from values.items()

    def before(self, merge: Callable[[StoreReader], Iterator[Entry]], store: StoreReader) -> Iterator[Entry]:
        """Yields the entries of a `merge` that reads these values in place of the store's, then the rest."""
        yield from merge(_Overlay(self._values, store) if self._values else store)
        yield from self.entries()


class _Overlay(NamedTuple):
    """Reads a key from `values` if it is there, and removes it. A merge writes each key that it has read."""

    values: MemoryReader
    store: StoreReader

    def get(self, keys: list[bytes]) -> list[bytes | None]:
        stored = iter(self.store.get([key for key in keys if key not in self.values]))
        return [self.values.pop(key) or None if key in self.values else next(stored) for key in keys]


def corrected_keys(
    states: Sequence[StateInputs], archive: Archive, merged_through: int, new: Retractions, horizon_ms: int
) -> Remerge:
    """Takes retracted rows back out of states that hold the commits up to `merged_through`.

    `new` are the retractions that come after that commit.
    """
    if not new.commits or not merged_through:
        return Remerge({})
    remerge = Remerge({one: new.retracted_rows(one.state.source) for one in states if one.obeys_retractions})
    every = Retractions([*archive.retractions(0, merged_through).commits, *new.commits])
    remerge.extend(archive.commits(0, merged_through), every, horizon_ms)
    return remerge
