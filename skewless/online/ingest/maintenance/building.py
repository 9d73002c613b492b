"""Builds keyed states from the archive, and drops others, while ingest goes on.

Invariant: a state leaves the manifest before it falls behind, and joins it only once it holds every commit.
"""

import math
import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice

from skewless.errors import StoreUnavailable
from skewless.online.commit_log import in_chunks
from skewless.online.ingest.apply import Applier
from skewless.online.ingest.remerge import corrected_keys
from skewless.online.ingest.state_catalog import StateInputs, merge_commits
from skewless.online.stores import (
    BUILD_KEY,
    SLICE_KEYS,
    Entry,
    Head,
    Manifest,
    StoreSnapshot,
    cleared_invalidations,
    prefix_of,
)

MANIFEST_LOST = "the store has lost data since its states were listed"

_ROUNDS_WITHOUT_LOCK = 3


class StateBuild:
    """One change to the store's states: call `clear`, and then `fill`.

    Each write leaves a random mark, and fails unless the store still has the mark of the write before. So a
    Redis that restarts from an old snapshot midway cannot leave a hole in a state.
    """

    def __init__(self, applier: Applier) -> None:
        self._applier = applier
        self._last_mark: dict[bytes, bytes | None] = {}
        self._merged_through = 0

    def clear(
        self, manifest: Manifest, unused: Collection[str], missing: Collection[str], erasures: int
    ) -> None:
        """Lists the `unused` and `missing` states as partial, and removes unused and half-built keys."""
        with self._applier.caught_up(math.inf) as snapshot:
            if snapshot.manifest != manifest:
                raise StoreUnavailable(MANIFEST_LOST)
            kept = {name: plan for name, plan in manifest.states.items() if name not in unused}
            partial = sorted({*manifest.partial, *unused, *missing})
            self._publish(snapshot, Manifest(kept, partial, max(manifest.erasures, erasures)))
        for name in (*manifest.partial, *unused):
            self._remove(name)

    def fill(self, wanted: Mapping[str, str], missing: Mapping[str, str]) -> None:
        """Merges the archive into the `missing` states, and lists all the `wanted` ones as complete.

        Both map a state's name to a plan that defines it. Only the last round holds up ingest.
        """
        states = [self._applier.catalog.of_plan(plan)[name] for name, plan in missing.items()]
        for _ in range(_ROUNDS_WITHOUT_LOCK):
            self._merge_up_to(self._applier.refresh().head, states)
        with self._applier.caught_up(math.inf) as snapshot:
            self._merge_up_to(snapshot.head, states)
            complete = Manifest({**snapshot.manifest.states, **wanted}, (), snapshot.manifest.erasures)
            self._publish(snapshot, complete)

    def _merge_up_to(self, head: Head, states: list[StateInputs]) -> None:
        if not states:
            return
        archive, store, after = self._applier.archive, self._applier.store, self._merged_through
        retractions = archive.retractions(after, head.commit)
        self._write_in_slices(corrected_keys(states, archive, after, retractions, head.horizon_ms).entries())
        for commits in in_chunks(archive.commits(after, head.commit)):
            self._write_in_slices(merge_commits(states, store, commits, retractions, head.horizon_ms))
            self._merged_through = commits[-1].number

    def _write_in_slices(self, entries: Iterator[Entry]) -> None:
        while written := list(islice(entries, SLICE_KEYS)):
            self._write(written, {})
            self._applier.pause()

    def _remove(self, state: str) -> None:
        store, prefix = self._applier.store, prefix_of(state)
        store.remove_prefix(prefix, self._last_mark)
        # A removal leaves no mark, so a restart could undo it unnoticed. Leave one, and then look again.
        self._write([], {})
        if any(store.scan(prefix)):
            raise StoreUnavailable("the store has gone back to keys that were removed")

    def _publish(self, snapshot: StoreSnapshot, manifest: Manifest) -> None:
        entries = [*cleared_invalidations(), manifest.entry(), snapshot.head.with_new_epoch().entry()]
        self._write(entries, snapshot.head.expected())

    def _write(self, entries: Iterable[Entry], expected: Mapping[bytes, bytes | None]) -> None:
        mark = secrets.token_bytes(8)
        self._applier.store.write([*entries, (BUILD_KEY, mark)], {**self._last_mark, **expected})
        self._last_mark = {BUILD_KEY: mark}
