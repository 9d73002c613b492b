"""Builds the keyed states that a new plan needs, from the archive and the files, beside the live ones."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from skewless.errors import InputError, StateError
from skewless.feature_defs.plan import Plan, ingest_differences, ingests_all_of, stored_columns
from skewless.jobs.admin.materialize import leaves_of, listing_of, missing_file_warnings
from skewless.jobs.progress import with_progress
from skewless.offline.engines import Span
from skewless.offline.lookup import History, StateReader, snapshot_load
from skewless.online.commit_log import fill_columns
from skewless.online.ingest import CommitProgress, HistoryPart
from skewless.online.lifecycle import LockedState, OpenState
from skewless.online.serving import warm_up_plan
from skewless.pipelines.aggregation.state import state_fingerprint
from skewless.pipelines.formats.archive import Commit, archived_names
from skewless.pipelines.intake import deduplicated
from skewless.pipelines.specs import Group, Source, SourceRows


@dataclass
class Built:
    """The groups that were built and reused.

    By source, `loaded` counts the rows that the archive lacked, and `filled` the rows that gained a column.
    """

    groups: list[str] = field(default_factory=list)
    reused: list[str] = field(default_factory=list)
    loaded: dict[str, int] = field(default_factory=dict)
    filled: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


@contextmanager
def built_states(
    locked: LockedState, opened: OpenState, plan: Plan, history: History, *, accept_missing: bool
) -> Iterator[Built]:
    """Builds the plan's missing states, and keeps them up to date within the block.

    Raises `StateError` if neither the archive nor the files have rows that they need, unless
    `accept_missing`.
    """
    groups = _groups_to_build(locked, opened, plan)
    built = Built([*groups], [name for name in plan.groups if name not in groups])
    leaves, columns = leaves_of(groups.values()), stored_columns(groups.values())
    with_paths = [leaf for leaf in leaves.values() if history.has(leaf)]
    history.allow_for(StateReader(locked.path).plans())
    # Read everything first, so that a bad file leaves the state as it was.
    read = [(leaf, history.read(leaf)) for leaf in with_progress(with_paths, "Reading", "sources")]
    commits = _headers(opened, leaves)
    if locked.lineup and not accept_missing:
        served, files = locked.live_plan, {leaf.name: rows for leaf, rows in read}
        for name in leaves.keys() & served.sources.keys():
            rows = files.get(name, SourceRows.empty(leaves[name]))
            _refuse_lagging_files(served, opened, history, leaves[name], rows, columns[name])
    for leaf, rows in read:
        lacking = _rows_lacking(leaf, columns[leaf.name], commits[leaf.name]).keys()
        if fillable := lacking - _columns_in_use(locked, leaf):
            with opened.rewriting_archive() as segments:
                built.filled[leaf.name] = fill_columns(segments, leaf, fillable, rows)
            commits |= _headers(opened, {leaf.name: leaf})
    if locked.has_watchers():
        warm_up_plan(plan)  # So that a server finds its kernels compiled.
    with opened.keeping_states_of(plan):
        # Files of a table with no time would replace what has been ingested since they were written.
        parts = [
            HistoryPart(leaf, deduplicated(leaf, rows))
            for leaf, rows in read
            if not (leaf.snapshots or (leaf.is_timeless and commits[leaf.name]))
        ]
        for leaf in (leaf for leaf in with_paths if leaf.snapshots):
            scan, span, left_out = snapshot_load(history, leaf, locked.path)
            parts.append(HistoryPart(leaf, scan.rows.only(), *span))
            built.warnings += left_out
        # A change of definitions is no request to drop the live events that the files lack.
        listings = {
            leaf.name: listing_of(history, leaf, Span(*ends))._replace(keeps_live=True)
            for leaf, _, *ends in parts
        }
        loaded = opened.materialize(lambda: parts, listings, plan=plan, accept_missing=accept_missing)
        built.loaded = loaded.applied
        built.warnings += missing_file_warnings(plan, loaded)
        built.warnings += [
            f"source {name!r} was corrected: {counts.changed:,} changed, {counts.removed:,} removed"
            for name, counts in loaded.counts.items()
            if counts.changed or counts.removed
        ]
        opened.require_history(plan)
        if any(counts.changed or counts.removed for counts in loaded.counts.values()):
            commits = _headers(opened, leaves)
        for name, leaf in leaves.items():
            built.warnings += _gaps(locked, plan, leaf, columns[name], commits[name])
        yield built


def _groups_to_build(locked: LockedState, opened: OpenState, plan: Plan) -> dict[str, Group]:
    """The groups whose state may lack rows, as it was never served or is no longer fully ingested."""
    opened.drop_unused_states()
    complete = _served_states(locked, opened).intersection(opened.status().states)
    return {
        name: group
        for name, group in plan.groups.items()
        if state_fingerprint(group) not in complete
        or not ingests_all_of(group.stored_source, locked.live_plan)
    }


def _served_states(locked: LockedState, opened: OpenState) -> set[str]:
    """The states that have been served.

    That leaves out those that an unfinished `apply` built, and those built by merely opening an edited plan.
    """
    if (releases := locked.releases).current:
        return {name for plan in releases.kept for name in opened.state_names(plan)}
    if not locked.lineup:
        return set()
    of_every_plan = (opened.state_names(plan.fingerprint) for plan in StateReader(locked.path).plans())
    return set(opened.state_names(locked.lineup[0])).intersection(*of_every_plan)


def _columns_in_use(locked: LockedState, leaf: Source) -> set[str]:
    """The columns that an open plan stores. If they were filled in, its samples would no longer verify."""
    groups = (
        group for plan in locked.folder.plans_in_use() for group in locked.folder.plan(plan).groups.values()
    )
    stored = (
        one
        for group in groups
        for one in group.stored_source.leaves
        if one.rows_fingerprint == leaf.rows_fingerprint
    )
    fingerprints = {fingerprint for one in stored for fingerprint in one.column_fingerprints.values()}
    return {column for column, fingerprint in leaf.column_fingerprints.items() if fingerprint in fingerprints}


def _rows_lacking(leaf: Source, columns: set[str], commits: list[Commit]) -> dict[str, int]:
    """How many archived rows lack each column, for the columns that any lack."""
    named = archived_names(leaf)
    counts = {
        name: sum(c.row_count for c in commits if named[name] not in c.schema.types) for name in columns
    }
    return {name: count for name, count in sorted(counts.items()) if count}


def _headers(opened: OpenState, leaves: Mapping[str, Source]) -> dict[str, list[Commit]]:
    """Each source's commits, without their rows."""
    found: dict[str, list[Commit]] = {name: [] for name in leaves}
    for commit in opened.standing_commits() if leaves else ():
        if commit.source in leaves and commit.is_of(leaves[commit.source]):
            found[commit.source].append(commit._replace(section=memoryview(b"")))
    return found


def _refuse_lagging_files(
    served: Plan, opened: OpenState, history: History, leaf: Source, files: SourceRows, columns: set[str]
) -> None:
    """Raises `StateError` if the files end before the last row ingested under the source's old definition.

    Such rows count under the new definition only if the files have them too.
    """
    names, former = archived_names(leaf), served.sources[leaf.name]
    # A column that the files lack as well is simply new, and rightly null in old rows.
    needed = {names[name] for name in columns if files.columns[name].valid.any()}
    ingested_ms = max(
        (
            CommitProgress.of_commit(commit, opened.clock.shared_ms()).note.newest_ms
            for commit in opened.standing_commits()
            if commit.is_of(former) and commit.row_count
            if not (commit.is_of(leaf) and needed <= commit.schema.types.keys())
        ),
        default=None,
    )
    if ingested_ms is None or (files.time_ms >= ingested_ms).any():
        return
    with suppress(InputError):  # The new definition may only leave out the files' latest rows.
        if history.has(leaf) and (history.under(served).read(former).time_ms >= ingested_ms).any():
            return
    raise StateError(
        f"source {leaf.name!r} is now read in another way, and its files lack the latest rows that were "
        "ingested, so its features would be short of them. Apply this once the files have caught up, or give "
        "--accept-missing-history"
    )


def _gaps(
    locked: LockedState, plan: Plan, leaf: Source, columns: set[str], commits: list[Commit]
) -> Iterator[str]:
    """Yields a warning for each way in which the new state is known to lack rows or values."""
    source, has_path = f"source {leaf.name!r}", bool(plan.locations[leaf.name].paths)
    for column, count in _rows_lacking(leaf, columns, commits).items():
        yield f"{source}: column {column!r} is null in the rows that were ingested without it: {count:,}"
    if locked.lineup and any(ingest_differences(leaf.narrowed(()), locked.live_plan, of_new=False)):
        yield (
            f"{source} has changed in meaning, so rows that were ingested live count only if its files have "
            "them; run `skewless materialize` once those reach the time of this switch"
        )
    if not has_path and not commits:
        yield f"{source} has no `path` and nothing archived, so its new features start empty"
