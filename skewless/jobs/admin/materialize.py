"""Loading the history of a plan's sources into the online store."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from skewless.clock import wall_clock_ms
from skewless.errors import InputError
from skewless.feature_defs.plan import Plan
from skewless.jobs.progress import with_progress
from skewless.offline.engines import Emitted, Shuffle, Span, rows_table, scatter, table_rows, time_cuts
from skewless.offline.lookup import Held, History, Sources
from skewless.online.ingest import HistoryParts
from skewless.online.lifecycle import OpenState
from skewless.pipelines.aggregation.groups import group_engine
from skewless.pipelines.specs import Group, Source, SourceRows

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
    applied = _load(plan, state, store, lambda: read)
    return {leaf.name: {"read": len(rows), "applied": applied[leaf.name]} for leaf, rows in read}


def materialize_in_parts(
    sources: Sources, state: Path, store: str | None = None
) -> dict[str, dict[str, int]]:
    """Tasks read, type and deduplicate every source. This process then commits all of the parts together."""
    held = [sources.hold(leaf, Span()) for leaf in _leaves_to_load(sources.plan)]
    shuffles = [(rows.leaf, _by_time(sources, rows)) for rows in with_progress(held, "Reading", "sources")]

    def history(*, of_timeless: bool = False) -> Iterator[tuple[Source, SourceRows]]:
        for leaf, shuffle in shuffles:
            for part in sources.engine.stream([shuffle]) if leaf.is_timeless or not of_timeless else ():
                if (table := part.table(_ROWS)) is not None:
                    yield leaf, table_rows(table)

    for leaf, rows in history(of_timeless=True):  # So that a bad table leaves no new state behind.
        for group in sources.plan.groups.values():
            if leaf.name in leaves_of([group]):
                group_engine(group).check(rows)
    applied = _load(sources.plan, state, store, history)
    return {rows.leaf.name: {"read": rows.rows, "applied": applied.get(rows.leaf.name, 0)} for rows in held}


def _load(plan: Plan, state: Path, store: str | None, history: HistoryParts) -> dict[str, int]:
    with closing(OpenState(plan, state, wall_clock_ms, store, purpose="load")) as shared:
        loaded = shared.writer.materialize(history)
        shared.note_loaded(_leaves_to_load(plan), loaded)
    return loaded.applied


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
