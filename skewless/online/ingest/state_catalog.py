"""Which states a plan needs, and which rows feed each.

Whoever applies a commit applies it to every state in the manifest, its own plan's or not. That is what lets
processes of different plans share a store.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from skewless.feature_defs.plan import Plan, ingests_all_of
from skewless.online.ingest.dedupe import CountedIds, LoadedRows
from skewless.online.ingest.merge import GroupState, KeyedState, merged_entries
from skewless.online.state import Releases, StateFolder, live_lineup
from skewless.online.stores import Entry, Manifest, StoreReader
from skewless.pipelines.aggregation.state import lifetime_ms
from skewless.pipelines.formats.archive import (
    Commit,
    CommitRun,
    PendingCommit,
    as_archived,
    as_declared,
    decode_runs,
    rows_of_runs,
)
from skewless.pipelines.intake import has_repeats
from skewless.pipelines.resources import parallel_map
from skewless.pipelines.specs import DAY_MS, Source, SourceRows

_STORED_ROWS_PER_KEY = 256  # Roughly what a merge works through for each new row.


class StateInputs:
    """A state, and the sources whose rows it takes, by what those rows mean."""

    def __init__(self, state: KeyedState) -> None:
        self.state = state
        self.leaves = {leaf.rows_fingerprint: leaf for leaf in state.source.leaves}


class StateCatalog:
    def __init__(self, folder: StateFolder) -> None:
        self._folder = folder
        self._by_plan: dict[str, dict[str, StateInputs]] = {}
        self._by_name: dict[str, StateInputs] = {}

    def of_plan(self, plan: str) -> dict[str, StateInputs]:
        if plan not in self._by_plan:
            self._by_plan[plan] = {
                s.keyspace.state: StateInputs(s) for s in states_of(self._folder.plan(plan))
            }
            self._by_name.update(self._by_plan[plan])
        return self._by_plan[plan]

    def of_manifest(self, manifest: Manifest) -> list[StateInputs]:
        return [self._by_name.get(name) or self.of_plan(plan)[name] for name, plan in manifest.states.items()]

    def wanted(self, manifest: Manifest) -> dict[str, str]:
        """The states that the store must have, each with a plan that defines it.

        A plan that is kept for a rollback holds on to those that are whole, while ingest still feeds them.
        """
        releases, live = Releases.read(self._folder.path), live_lineup(self._folder.path)
        served = {*self._folder.plans_in_use(), *releases.current}
        wanted = {name: plan for plan in sorted(served) for name in self.of_plan(plan)}
        for plan in sorted(releases.kept - served):
            for name, fed in self.of_plan(plan).items():
                source = (
                    fed.state.leaf.narrowed(()) if isinstance(fed.state, LoadedRows) else fed.state.source
                )
                if name in manifest.states and ingests_all_of(source, self._folder.plan(live[0])):
                    wanted.setdefault(name, plan)
        return wanted


def states_of(plan: Plan) -> Iterator[KeyedState]:
    yield from map(GroupState, plan.groups.values())
    for leaf in plan.sources.values():
        if leaf.kind == "events" and not leaf.members:
            reach_ms = reach_of(plan, leaf)
            yield LoadedRows(leaf, reach_ms)
            if has_repeats(leaf):
                yield CountedIds(leaf, reach_ms)


def merge_pending(
    states: Iterable[StateInputs], store: StoreReader, parts: Sequence[PendingCommit], horizon_ms: int
) -> list[Entry]:
    archived = [(part.leaf.rows_fingerprint, as_archived(part.leaf, part.rows)) for part in parts]

    def changes_of(fed: StateInputs) -> list[Entry]:
        own = [as_declared(fed.leaves[of], [rows]) for of, rows in archived if of in fed.leaves]
        return list(merged_entries(fed.state, store, SourceRows.concat(fed.state.source, own), horizon_ms))

    touched = [fed for fed in states if any(of in fed.leaves for of, _ in archived)]
    work = _STORED_ROWS_PER_KEY * sum(len(part.rows) for part in parts)
    return list(chain.from_iterable(parallel_map(changes_of, touched, work)))


def merge_commits(
    states: Sequence[StateInputs], store: StoreReader, commits: Sequence[Commit], horizon_ms: int
) -> Iterator[Entry]:
    runs = runs_for(states, commits)
    for fed in states:
        if len(rows := rows_of_runs(fed.state.source, runs)):
            yield from merged_entries(fed.state, store, rows, horizon_ms)


def runs_for(states: Iterable[StateInputs], commits: Iterable[Commit]) -> list[CommitRun]:
    """Those of the commits that feed the states, decoded."""
    fed_by = {rows_fingerprint for fed in states for rows_fingerprint in fed.leaves}
    return decode_runs(commit for commit in commits if commit.schema.rows_fingerprint in fed_by)


def reach_of(plan: Plan, leaf: Source) -> int | None:
    """How long an event counts, in ms. In whole days, so that most changes of window keep the same states."""
    groups = (g for g in plan.groups.values() if any(member.name == leaf.name for member in g.source.leaves))
    longest = max(map(lifetime_ms, groups), default=0)
    return None if longest == math.inf else math.ceil(longest / DAY_MS) * DAY_MS
