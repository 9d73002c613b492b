"""Lists the keyed states that each plan needs, and routes a commit's rows to the states that take them.

A process applies each commit to every state in the store's manifest, whichever plan it belongs to. That is
what lets processes with different plans share a store.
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
    Retractions,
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
    """A keyed state, and the sources whose rows it takes, by the fingerprint of those rows.

    Only a group's state loses the rows that a correction takes back. The id of such an event stays known, so
    that a late delivery of it cannot undo the correction. A row that is `reach_ms` before the horizon counts
    for nothing.
    """

    def __init__(self, state: KeyedState) -> None:
        self.state = state
        self.leaves = {leaf.rows_fingerprint: leaf for leaf in state.source.leaves}
        self.obeys_retractions = isinstance(state, GroupState)
        self.reach_ms = state.reach_ms if isinstance(state, GroupState) else math.inf


class StateCatalog:
    """Finds keyed states by the fingerprint of a plan or through a manifest, and caches them."""

    def __init__(self, folder: StateFolder) -> None:
        self._folder = folder
        self._by_plan: dict[str, dict[str, StateInputs]] = {}
        self._by_name: dict[str, StateInputs] = {}

    def of_plan(self, plan: str) -> dict[str, StateInputs]:
        """The plan's states, by name. A state's name is the fingerprint of its definition."""
        if plan not in self._by_plan:
            self._by_plan[plan] = {
                s.keyspace.state: StateInputs(s) for s in states_of(self._folder.plan(plan))
            }
            self._by_name.update(self._by_plan[plan])
        return self._by_plan[plan]

    def of_manifest(self, manifest: Manifest) -> list[StateInputs]:
        return [self._by_name.get(name) or self.of_plan(plan)[name] for name, plan in manifest.states.items()]

    def counted_ids(self, manifest: Manifest, leaf: Source) -> list[CountedIds]:
        """The states in the store that remember the source's ids."""
        states = (one.state for one in self.of_manifest(manifest) if leaf.rows_fingerprint in one.leaves)
        return [state for state in states if isinstance(state, CountedIds)]

    def loaded_rows(self, plan: str) -> dict[str, LoadedRows]:
        """The plan's states that remember bulk-loaded events, by the name of their source."""
        states = (inputs.state for inputs in self.of_plan(plan).values())
        return {state.leaf.name: state for state in states if isinstance(state, LoadedRows)}

    def wanted(self, manifest: Manifest) -> dict[str, str]:
        """The names of the states that the store must have, each with a plan that defines it.

        Those are the states of the plans that are open or released. A plan that is kept for a rollback keeps
        its complete states too, as long as the live plan ingests all the rows that they need.
        """
        releases, live = Releases.read(self._folder.path), live_lineup(self._folder.path)
        served = {*self._folder.plans_in_use(), *releases.current}
        wanted = {name: plan for plan in sorted(served) for name in self.of_plan(plan)}
        for plan in sorted(releases.kept - served):
            for name, inputs in self.of_plan(plan).items():
                source = (
                    inputs.state.leaf.narrowed(())
                    if isinstance(inputs.state, LoadedRows)
                    else inputs.state.source
                )
                if name in manifest.states and ingests_all_of(source, self._folder.plan(live[0])):
                    wanted.setdefault(name, plan)
        return wanted


def states_of(plan: Plan) -> Iterator[KeyedState]:
    """Yields a state for each group, and the dedupe states of each source of events."""
    yield from map(GroupState, plan.groups.values())
    for leaf in plan.sources.values():
        if leaf.kind == "events" and not leaf.members:
            reach_ms = _reach_ms(plan, leaf)
            yield LoadedRows(leaf, reach_ms)
            if has_repeats(leaf):
                yield CountedIds(leaf, reach_ms)


def merge_pending(
    states: Iterable[StateInputs], store: StoreReader, parts: Sequence[PendingCommit], horizon_ms: int
) -> list[Entry]:
    """Merges rows that are not yet archived into the states, and returns the entries to write."""
    archived = [(part.leaf.rows_fingerprint, as_archived(part.leaf, part.rows)) for part in parts]

    def entries_of(inputs: StateInputs) -> list[Entry]:
        own = [as_declared(inputs.leaves[of], [rows]) for of, rows in archived if of in inputs.leaves]
        return list(
            merged_entries(inputs.state, store, SourceRows.concat(inputs.state.source, own), horizon_ms)
        )

    touched = [inputs for inputs in states if any(of in inputs.leaves for of, _ in archived)]
    work = _STORED_ROWS_PER_KEY * sum(len(part.rows) for part in parts)
    return list(chain.from_iterable(parallel_map(entries_of, touched, work)))


def merge_commits(
    states: Sequence[StateInputs],
    store: StoreReader,
    commits: Sequence[Commit],
    retractions: Retractions,
    horizon_ms: int,
) -> Iterator[Entry]:
    """Merges archived commits, less their retracted rows, into the states. Yields the entries to write."""
    added = runs_for(states, commits)
    standing = retractions.standing(added)
    for inputs in states:
        runs = standing if inputs.obeys_retractions else added
        if len(rows := rows_of_runs(inputs.state.source, runs)):
            yield from merged_entries(inputs.state, store, rows, horizon_ms)


def runs_for(states: Iterable[StateInputs], commits: Iterable[Commit]) -> list[CommitRun]:
    """Decodes the commits whose rows any of the states takes."""
    taken = {rows_fingerprint for inputs in states for rows_fingerprint in inputs.leaves}
    return decode_runs(c for c in commits if c.schema.rows_fingerprint in taken and not c.is_retraction)


def archive_retention_ms(plan: Plan, leaf: Source) -> dict[str, float]:
    """How long the plan needs a source's events and load marks, by the fingerprint of those rows.

    An event must stay while the store may know its id. Otherwise loading it again would drop it as a repeat.
    """
    reach_ms = _reach_ms(plan, leaf)
    needed_ms = math.inf if reach_ms is None else reach_ms + leaf.dedupe_ms * has_repeats(leaf)
    return {source.rows_fingerprint: needed_ms for source in (leaf, LoadedRows(leaf, reach_ms).source)}


def _reach_ms(plan: Plan, leaf: Source) -> int | None:
    """How long an event counts for any feature, or None if it counts for ever.

    It is rounded up to whole days, so that most changes of a window keep the same dedupe states.
    """
    groups = (g for g in plan.groups.values() if any(member.name == leaf.name for member in g.source.leaves))
    longest = max(map(lifetime_ms, groups), default=0)
    return None if longest == math.inf else math.ceil(longest / DAY_MS) * DAY_MS
