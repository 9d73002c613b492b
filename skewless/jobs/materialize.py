"""Loading the history of a plan's sources into the online store."""

import hashlib
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from skewless.clock import wall_clock_ms
from skewless.errors import InputError, StateError
from skewless.feature_defs.plan import Plan
from skewless.jobs.progress import with_progress
from skewless.offline.history import History
from skewless.offline.scale.engine import Emitted, Part, Shuffle
from skewless.offline.scale.routing import rows_table, scatter, table_rows
from skewless.offline.scale.sampling import time_cuts
from skewless.offline.scale.sources import Held, Sources
from skewless.offline.scale.spans import Span
from skewless.online.runtime import Runtime
from skewless.pipelines.records import layout
from skewless.pipelines.source_rows import SourceRows
from skewless.pipelines.specs import Group, Source
from skewless.pipelines.stored import stored_group

_ROWS = "rows"


def leaves_of(groups: Iterable[Group]) -> dict[str, Source]:
    """The sources whose rows these groups store, by name."""
    return {leaf.name: leaf for group in groups for leaf in group.source.leaves}


def leaves_with_history(plan: Plan) -> dict[str, Source]:
    return {
        name: leaf for name, leaf in leaves_of(plan.groups.values()).items() if plan.locations[name].paths
    }


def materialize(
    plan: Plan, state: Path, history: History, store: str | None = None
) -> dict[str, dict[str, int]]:
    """Returns the rows read and applied, by source. Rows that the store already has are not applied again."""
    leaves = _leaves_to_load(plan)
    # Read everything first, so that a bad file leaves the store as it was.
    read = [(leaf, history.read(leaf)) for leaf in with_progress(leaves, "Reading", "sources")]
    with Runtime(plan, state, wall_clock_ms, store=store) as runtime:
        applied = runtime.materialize(read)
    return {leaf.name: {"read": len(rows), "applied": applied[leaf.name]} for leaf, rows in read}


def materialize_in_parts(
    sources: Sources, state: Path, store: str | None = None
) -> dict[str, dict[str, int]]:
    """Tasks read, type and deduplicate every source. Then each opens the state and commits its own part."""
    engine, plan = sources.engine, sources.plan
    held = [sources.hold(leaf, Span()) for leaf in _leaves_to_load(plan)]
    for rows in held:
        if rows.leaf.is_timeless:
            _refuse_contradictions(sources, rows)
    Runtime(plan, state, wall_clock_ms, store=store).close()  # Makes the state, or refuses the plan.
    target, loaded = _Target(plan, state.absolute(), store, _identity(state)), {}
    for rows in with_progress(held, "Loading", "sources"):
        applied = engine.step([_by_time(sources, rows)], partial(target.load, rows.leaf), 1).notes(int)
        loaded[rows.leaf.name] = {"read": rows.rows, "applied": sum(applied)}
    return loaded


class _Target(NamedTuple):
    plan: Plan
    state: Path
    store: str | None
    identity: str | None

    def load(self, leaf: Source, part: Part) -> Emitted:
        """A task that Spark runs twice finds its rows in the archive, and applies them only once."""
        if (table := part.table(_ROWS)) is None:
            return []
        if _identity(self.state) != self.identity:
            raise StateError(f"a task cannot see {self.state}; it must be a folder that all executors share")
        with Runtime(self.plan, self.state, wall_clock_ms, store=self.store) as runtime:
            return [runtime.materialize([(leaf, table_rows(table))])[leaf.name]]


def _identity(state: Path) -> str | None:
    secret = state / layout.SECRET
    return hashlib.sha256(secret.read_bytes()).hexdigest() if secret.exists() else None


def _refuse_contradictions(sources: Sources, held: Held) -> None:
    """The commit would refuse them too, but only after the sources before this one were loaded."""
    groups = [group for group in sources.plan.groups.values() if held.leaf.name in leaves_of([group])]

    def check(part: Part) -> Emitted:
        if (table := part.table(_ROWS)) is not None:
            for group in groups:
                stored_group(group).check(table_rows(table))
        return []

    sources.engine.step([_by_time(sources, held)], check, 1).notes(object)  # Asking for notes runs the step.


def _by_time(sources: Sources, held: Held) -> Shuffle:
    """Equal rows must be in one part, or the second would pass for one that is already loaded."""
    cuts = time_cuts(held.samples, held.shuffle.parts)

    def send(rows: SourceRows) -> Emitted:
        return scatter(rows_table(rows), cuts.searchsorted(rows.time_ms, "right"), _ROWS)

    return held.routed(sources.engine, send, len(cuts) + 1)


def _leaves_to_load(plan: Plan) -> list[Source]:
    if not (leaves := leaves_with_history(plan)):
        raise InputError("there is nothing to load: no group reads a source that has a `path`")
    return list(leaves.values())
