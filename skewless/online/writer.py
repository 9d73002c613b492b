"""The one writer of a store. A batch is archived first, then applied in one atomic write with the head."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain

from skewless.errors import StateError
from skewless.feature_defs.plan import Plan
from skewless.online.archive import Archive
from skewless.online.keyspace import HEAD_KEY, MANIFEST_KEY, Head, Manifest, prefix_of
from skewless.online.states import CountedIds, Entries, GroupState, State
from skewless.online.store import Store
from skewless.pipelines.dedupe import deduplicated, has_repeats, without
from skewless.pipelines.fingerprints import fingerprint
from skewless.pipelines.ordering import stable_order
from skewless.pipelines.records.commits import Commit, rows_of_commits
from skewless.pipelines.source_rows import SourceRows
from skewless.pipelines.specs import Source

_CATCH_UP_ROWS = 1_000_000


class Writer:
    """Opening it brings the store level with the archive, and builds any state that the plan adds."""

    def __init__(self, plan: Plan, store: Store, archive: Archive, clock: Callable[[], int]) -> None:
        self._store, self._archive, self._clock = store, archive, clock
        self._leaves = {name: source for name, source in plan.sources.items() if not source.members}
        self._ids = {name: CountedIds(leaf) for name, leaf in self._leaves.items() if has_repeats(leaf)}
        states: list[State] = [*map(GroupState, plan.groups.values()), *self._ids.values()]
        self._states = {state.keyspace.state: state for state in states}
        self.lock = threading.RLock()
        self._open()

    def ingest(self, leaf: Source, rows: SourceRows) -> int:
        """How many rows were applied. The others are repeats."""
        with self.lock:
            self._catch_up(self._states.values())
            if leaf.name in self._ids:
                rows = deduplicated(leaf, self._ids[leaf.name].without_repeats(self._store, rows))
            if not len(rows):
                return 0
            now_ms = max(self._clock(), self.head.time_ms)
            fed = [state for state in self._states.values() if leaf.name in _leaf_names(state)]
            changes = [state.changes(self._store, rows, now_ms) for state in fed]
            head = Head(self._archive.append(leaf, rows, now_ms), now_ms)
            try:
                self._apply(changes, head)
            except StateError as error:
                raise StateError(
                    f"{error}; the batch is archived and will be applied, so do not resend it"
                ) from error
            return len(rows)

    def materialize(self, leaf: Source, rows: SourceRows) -> int:
        """Ingests the rows that the archive lacks, so that loading one history twice counts nothing twice."""
        with self.lock:
            if not leaf.is_timeless:
                rows = without(rows, rows_of_commits(leaf, self._archive.commits(source=leaf.name)))
            return self.ingest(leaf, rows)

    def _open(self) -> None:
        head, manifest = self._store.get([HEAD_KEY, MANIFEST_KEY])
        self.head, (built, sources) = Head.decode(head), Manifest.decode(manifest)
        if self.head.commit > self._archive.last_commit:
            raise StateError(
                f"the store holds commit {self.head.commit}, "
                f"but the archive ends at {self._archive.last_commit}"
            )
        sources = sources | {
            name: self._definition(leaf, sources.get(name)) for name, leaf in self._leaves.items()
        }
        kept = [name for name in built if name in self._states]
        added = [name for name in self._states if name not in built]
        # A state leaves the manifest before it falls behind, and joins it only once it is whole.
        self._store.write([Manifest(kept, sources).entry()])
        self._store.remove_prefixes([prefix_of(name) for name in (*built, *added) if name not in kept])
        self._catch_up([self._states[name] for name in kept])
        for commits in _in_chunks(self._archive.commits() if added else ()):
            changes = self._changes([self._states[name] for name in added], commits, self.head.time_ms)
            self._apply(changes, self.head)
        self._store.write([Manifest(kept + added, sources).entry()])

    def _definition(self, leaf: Source, before: str | None) -> str:
        now = fingerprint(leaf)
        if before not in (None, now) and any(True for _ in self._archive.commits(source=leaf.name)):
            raise StateError(
                f"source {leaf.name!r} was defined otherwise when its rows were ingested; "
                "restore that definition, or materialize into a new state folder"
            )
        return now

    def _catch_up(self, states: Iterable[State]) -> None:
        for commits in _in_chunks(self._archive.commits(after=self.head.commit)):
            last = commits[-1]
            self._apply(self._changes(states, commits, last.time_ms), Head(last.number, last.time_ms))

    def _changes(self, states: Iterable[State], commits: list[Commit], now_ms: int) -> list[Entries]:
        by_source = defaultdict(list)
        for commit in commits:
            by_source[commit.source].append(commit)
        rows = {name: rows_of_commits(leaf, by_source[name]) for name, leaf in self._leaves.items()}
        return [state.changes(self._store, _in_commit_order(state.source, rows), now_ms) for state in states]

    def _apply(self, changes: list[Entries], head: Head) -> None:
        self._store.write(chain(*changes, [head.entry()]))
        self.head = head


def _leaf_names(state: State) -> list[str]:
    return [leaf.name for leaf in state.source.leaves]


def _in_chunks(commits: Iterable[Commit]) -> Iterator[list[Commit]]:
    chunk: list[Commit] = []
    rows = 0
    for commit in commits:
        chunk.append(commit)
        rows += commit.row_count
        if rows >= _CATCH_UP_ROWS:
            yield chunk
            chunk, rows = [], 0
    if chunk:
        yield chunk


def _in_commit_order(source: Source, rows_of: Mapping[str, SourceRows]) -> SourceRows:
    rows = SourceRows.concat(source, [rows_of[leaf.name] for leaf in source.leaves])
    return rows.take(stable_order(rows.commit)) if source.members and rows.commit is not None else rows
