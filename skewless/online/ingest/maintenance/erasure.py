"""Removes from the store the rows that `forget` has erased from the archive.

A row cannot be taken back out of a merged value. So each key that an erased row touched is merged again from
the rows that remain.
"""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from skewless.errors import StoreUnavailable
from skewless.online.commit_log import in_chunks
from skewless.online.ingest.apply import Applier
from skewless.online.ingest.maintenance.building import MANIFEST_LOST
from skewless.online.ingest.merge import merged_entries
from skewless.online.ingest.state_catalog import StateInputs, runs_for
from skewless.online.stores import Entry, MemoryReader, cleared_invalidations
from skewless.pipelines.columns import match_codes
from skewless.pipelines.formats.archive import Commit, read_commits, rows_of_runs


def erase_from_store(applier: Applier, erased: Path, earlier_erasures: int) -> int:
    """Erases the rows in the file of commits `erased`, and returns the store's new count of erasures."""
    head, manifest, _ = applier.refresh()
    if manifest.erasures < earlier_erasures:
        raise StoreUnavailable(MANIFEST_LOST)
    remerge = _Remerge(applier.catalog.of_manifest(manifest), erased)
    remerge.extend(applier.archive.commits(0, head.commit), head.horizon_ms)
    with applier.caught_up(math.inf) as snapshot:
        remerge.extend(applier.archive.commits(head.commit), snapshot.head.horizon_ms)
        if snapshot.manifest != manifest:
            raise StoreUnavailable(MANIFEST_LOST)
        manifest = manifest._replace(erasures=earlier_erasures + 1)
        renewed = [*cleared_invalidations(), manifest.entry(), snapshot.head.with_new_epoch().entry()]
        applier.store.write([*remerge.entries(), *renewed], snapshot.head.expected())
    applier.store.purge()  # Until this is done a power cut can undo the write, so the file must stay.
    return manifest.erasures


class _Remerge:
    """New values for the keys that the erased rows touched, merged from the commits given to `extend`."""

    def __init__(self, states: Sequence[StateInputs], erased: Path) -> None:
        with erased.open("rb") as stream:
            runs = runs_for(states, read_commits(stream, str(erased)))
        rows = {inputs: rows_of_runs(inputs.state.source, runs) for inputs in states}
        self._keys = {inputs: inputs.state.key_columns(own) for inputs, own in rows.items() if len(own)}
        self._values = MemoryReader(
            (key, b"") for inputs, keys in self._keys.items() for key in inputs.state.keyspace.keys(keys)
        )

    def extend(self, commits: Iterable[Commit], horizon_ms: int) -> None:
        for chunk in in_chunks(commits):
            runs = runs_for(self._keys, chunk)
            for inputs, keys in self._keys.items():
                rows = rows_of_runs(inputs.state.source, runs)
                _, found, _ = match_codes(keys, inputs.state.key_columns(rows))
                touched = rows.take(np.flatnonzero(found >= 0))
                self._values.update(merged_entries(inputs.state, self._values, touched, horizon_ms))

    def entries(self) -> Iterable[Entry]:
        return self._values.items()
