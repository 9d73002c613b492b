"""Builds the stored state that a plan needs and the store lacks, beside that which is being served."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from skewless.feature_defs.feeding import shortfalls, stored_columns
from skewless.feature_defs.plan import Plan
from skewless.jobs.changes.live_state import LiveState, ask
from skewless.jobs.materialize import leaves_of
from skewless.jobs.progress import with_progress
from skewless.offline.history import History
from skewless.online.rehearsal import rehearse
from skewless.online.rewriting.filling import fill_columns
from skewless.online.rewriting.segments import sealed
from skewless.online.sdk import wall_clock_ms
from skewless.online.shared_state import SharedState
from skewless.online.writing.catalog import reach_of
from skewless.pipelines.records import layout
from skewless.pipelines.records.commits import Commit, archived_names
from skewless.pipelines.source_rows import ALWAYS, SourceRows
from skewless.pipelines.specs import Group, Source
from skewless.pipelines.stored import state_fingerprint


@dataclass
class Built:
    """`loaded` counts by source the rows that the archive lacked, and `filled` those that gained a column."""

    groups: list[str] = field(default_factory=list)
    reused: list[str] = field(default_factory=list)
    loaded: dict[str, int] = field(default_factory=dict)
    filled: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


@contextmanager
def built_states(live: LiveState, plan: Plan, history: History) -> Iterator[Built]:
    """Within the block the states are whole, and take every new commit."""
    groups = _lacking(live, plan)
    built = Built([*groups], [name for name in plan.groups if name not in groups])
    leaves = leaves_of(groups.values())
    with_paths = [leaf for leaf in leaves.values() if plan.locations[leaf.name].paths]
    # Read everything first, so that a bad file leaves the state as it was.
    read = {leaf.name: history.read(leaf) for leaf in with_progress(with_paths, "Reading", "sources")}
    columns = stored_columns(groups.values())
    built.filled = _fill(live, plan, {name: columns[name] for name in read}, read)
    if live.folder.plans_in_use():
        rehearse(plan)  # So that a server which does the building finds its kernels compiled.
    with live.opened(plan) as shared:
        commits = _headers(shared, leaves)
        # Files of a table with no time would replace what has been ingested since they were written.
        loads = [leaf for leaf in with_paths if not (leaf.is_timeless and commits[leaf.name])]
        built.loaded = shared.materialize([(leaf, read[leaf.name]) for leaf in loads]) if loads else {}
        for name, leaf in leaves.items():
            built.warnings += _gaps(live, plan, leaf, columns[name], commits[name])
        yield built


def _lacking(live: LiveState, plan: Plan) -> dict[str, Group]:
    """A state that only an unfinished `apply` has built may be short of its history, so it does not count."""
    if not live.lineup:
        return dict(plan.groups)
    with live.opened() as shared:
        ask(shared, layout.DROP_REQUEST)
        stored = shared.applier.look().manifest.states
    kept = map(live.folder.plan, {*live.releases.kept, *live.lineup})
    whole = {state_fingerprint(group) for other in kept for group in other.groups.values()} & stored.keys()
    return {name: group for name, group in plan.groups.items() if state_fingerprint(group) not in whole}


def _fill(
    live: LiveState, plan: Plan, columns: Mapping[str, set[str]], read: Mapping[str, SourceRows]
) -> dict[str, int]:
    """A column that a plan is serving from stays as it is, or that plan's samples would no longer verify."""
    served = [live.folder.plan(other) for other in {*live.lineup, *live.folder.plans_in_use()}]
    in_use = {
        (leaf.row_meaning, meaning)
        for other in served
        for group in other.groups.values()
        for leaf in group.stored_source.leaves
        for meaning in leaf.column_meanings.values()
    }
    free = {
        name: [c for c in names if (leaf.row_meaning, leaf.column_meanings[c]) not in in_use]
        for name, names in columns.items()
        for leaf in [plan.sources[name]]
    }
    if not (live.lineup and any(free.values())):
        return {}
    with live.opened() as shared, sealed(shared) as segments:
        filled = {name: fill_columns(segments, plan.sources[name], free[name], read[name]) for name in free}
    return {name: count for name, count in filled.items() if count}


def _headers(shared: SharedState, leaves: Mapping[str, Source]) -> dict[str, list[Commit]]:
    """Each source's commits, without their rows."""
    found: dict[str, list[Commit]] = {name: [] for name in leaves}
    for commit in shared.archive.commits(0, shared.applier.look().head.commit) if leaves else ():
        if commit.source in leaves and commit.is_of(leaves[commit.source]):
            found[commit.source].append(commit._replace(section=memoryview(b"")))
    return found


def _gaps(
    live: LiveState, plan: Plan, leaf: Source, columns: set[str], commits: list[Commit]
) -> Iterator[str]:
    """What the new state is short of, as far as that can be told."""
    source, has_path = f"source {leaf.name!r}", bool(plan.locations[leaf.name].paths)
    for column in sorted(columns):
        named = archived_names(leaf)[column]
        if count := sum(commit.row_count for commit in commits if named not in commit.schema.types):
            yield f"{source}: column {column!r} is null in {count:,} rows that were ingested without it"
    if live.lineup and any(shortfalls(leaf.narrowed(()), live.folder.plan(live.lineup[0]), of_new=False)):
        yield (
            f"{source} has changed in meaning, so rows that were ingested live count only if its files have "
            "them; run `skewless materialize` once those reach the time of this switch"
        )
    if not has_path and not commits:
        yield f"{source} has no `path` and nothing archived, so its new features start empty"
    freed_ms = live.folder.read_notes(layout.TRIMMED).get(leaf.row_meaning, ALWAYS)
    reach_ms = reach_of(plan, leaf)
    if not has_path and freed_ms > (ALWAYS if reach_ms is None else wall_clock_ms() - reach_ms):
        yield f"{source} has no `path`, and `gc` has freed events that its windows may cover"
