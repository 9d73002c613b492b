"""Which states a plan needs, and which rows feed each.

Whoever applies a commit applies it to every state in the manifest, its own plan's or not. That is what lets
processes of different plans share a store.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from skewless.feature_defs.plan import Plan
from skewless.online.keyspace import Manifest
from skewless.online.state_folder import StateFolder
from skewless.online.states import GroupState, State, changes
from skewless.online.stores import Entry, Reader
from skewless.online.writing.repeats import CountedIds, LoadedRows
from skewless.pipelines.dedupe import has_repeats
from skewless.pipelines.fingerprints import fingerprint
from skewless.pipelines.ordering import stable_order
from skewless.pipelines.records.commits import Commit, Part, rows_of_commits
from skewless.pipelines.source_rows import SourceRows
from skewless.pipelines.specs import DAY_MS, Aggregation, Source
from skewless.pipelines.stored.summaries import extent_of

_CHUNK_ROWS = 1_000_000


def definition_of(leaf: Source) -> str:
    """Rows feed only the states whose source has the definition that they were read by."""
    return fingerprint(leaf)


class Fed:
    """A state, and the definitions of the sources whose rows it takes."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.leaves = {definition_of(leaf): leaf for leaf in state.source.leaves}


class Catalog:
    def __init__(self, folder: StateFolder) -> None:
        self._folder = folder
        self._by_plan: dict[str, dict[str, Fed]] = {}

    def of_plan(self, plan: str) -> dict[str, Fed]:
        if plan not in self._by_plan:
            self._by_plan[plan] = {s.keyspace.state: Fed(s) for s in states_of(self._folder.plan(plan))}
        return self._by_plan[plan]

    def of_manifest(self, manifest: Manifest) -> list[Fed]:
        return [self.of_plan(plan)[name] for name, plan in manifest.states.items()]


def states_of(plan: Plan) -> Iterator[State]:
    yield from map(GroupState, plan.groups.values())
    for leaf in plan.sources.values():
        if leaf.kind == "events" and not leaf.members:
            reach_ms = _reach_ms(plan, leaf)
            yield LoadedRows(leaf, reach_ms)
            if has_repeats(leaf):
                yield CountedIds(leaf, reach_ms)


def changes_of_parts(states: Iterable[Fed], store: Reader, parts: Sequence[Part], now_ms: int) -> list[Entry]:
    entries: list[Entry] = []
    for fed in states:
        if rows := [part.rows for part in parts if part.note.definition in fed.leaves]:
            entries += changes(fed.state, store, SourceRows.concat(fed.state.source, rows), now_ms)
    return entries


def changes_of_commits(states: Iterable[Fed], store: Reader, commits: Sequence[Commit]) -> Iterator[Entry]:
    by_definition = defaultdict(list)
    for commit in commits:
        by_definition[commit.note.definition].append(commit)
    decoded: dict[str, SourceRows] = {}
    for fed in states:
        for definition in (fed.leaves.keys() & by_definition.keys()) - decoded.keys():
            decoded[definition] = rows_of_commits(fed.leaves[definition], by_definition[definition])
        if parts := [decoded[definition] for definition in fed.leaves if definition in decoded]:
            rows = SourceRows.concat(fed.state.source, parts)
            if len(parts) > 1 and rows.commit is not None:
                rows = rows.take(stable_order(rows.commit))
            yield from changes(fed.state, store, rows, commits[-1].time_ms)


def in_chunks(commits: Iterable[Commit]) -> Iterator[list[Commit]]:
    """Runs of about a million rows, which never part commits that were made together."""
    chunk: list[Commit] = []
    rows = 0
    for commit in commits:
        chunk.append(commit)
        rows += commit.row_count
        if rows >= _CHUNK_ROWS and not commit.note.more:
            yield chunk
            chunk, rows = [], 0
    if chunk:
        yield chunk


def _reach_ms(plan: Plan, leaf: Source) -> int | None:
    """In whole days, so that most changes of window keep the states that it is part of."""
    lifetimes = [
        min((w.length_ms + w.step_ms for w in extent_of(spec) if w.length_ms is not None), default=math.inf)
        for group in plan.groups.values()
        if any(member.name == leaf.name for member in group.source.leaves)
        for spec in group.features.values()
        if isinstance(spec, Aggregation)
    ]
    longest = max(lifetimes, default=0)
    return None if longest == math.inf else math.ceil(longest / DAY_MS) * DAY_MS
