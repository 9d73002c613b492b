"""Loads the history of a plan's sources into the online store."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from skewless.clock import wall_clock_ms
from skewless.errors import InputError
from skewless.feature_defs.plan import Plan
from skewless.jobs.progress import with_progress
from skewless.offline.engines import Compute, Shuffle, scatter, time_cuts
from skewless.offline.lookup import History, SourceScan, needed_bytes
from skewless.online.ingest import HistoryParts
from skewless.online.lifecycle import OpenState
from skewless.pipelines.aggregation.groups import group_engine
from skewless.pipelines.specs import Group, Source, SourceRows

_ROWS = "rows"


def leaves_of(groups: Iterable[Group]) -> dict[str, Source]:
    """Returns the sources whose rows these groups store, by name."""
    return {leaf.name: leaf for group in groups for leaf in group.source.leaves}


def leaves_with_history(plan: Plan) -> dict[str, Source]:
    return {
        name: leaf for name, leaf in leaves_of(plan.groups.values()).items() if plan.locations[name].paths
    }


class Materialized(NamedTuple):
    """`sources` has the rows that were read and applied, by source."""

    sources: dict[str, dict[str, int]]
    warnings: list[str]


def materialize(history: History, compute: Compute, state: Path, store: str | None = None) -> Materialized:
    """Loads the history, on the engine that `compute` picks. Rows that the store has are not applied again.

    Tasks read, type and deduplicate every source first, so that a bad file leaves the store as it was. This
    process then commits all partitions together.
    """
    plan, leaves = history.plan, _leaves_to_load(history.plan)
    fits = compute.spare_bytes(lambda enough: needed_bytes(plan, leaves, enough=enough)) >= 0
    with compute.open(in_memory=fits) as engine:
        sources = history.on(engine)
        scans = [sources.scan(leaf) for leaf in with_progress(leaves, "Reading", "sources")]
        shuffles = [(scan.leaf, _by_time(scan)) for scan in scans]

        def partitions(*, only_timeless: bool = False) -> Iterator[tuple[Source, SourceRows]]:
            for leaf, shuffle in shuffles:
                for inputs in engine.stream([shuffle]) if leaf.is_timeless or not only_timeless else ():
                    if (rows := inputs.rows(_ROWS)) is not None:
                        yield leaf, rows

        for leaf, rows in partitions(only_timeless=True):  # So that a bad table leaves no new state behind.
            for group in plan.groups.values():
                if leaf.name in leaves_of([group]):
                    group_engine(group).check(rows)
        applied = _load(plan, state, store, partitions)
    loaded = {
        scan.leaf.name: {"read": scan.count, "applied": applied.get(scan.leaf.name, 0)} for scan in scans
    }
    skipped = [name for name in leaves_of(plan.groups.values()) if name not in loaded]
    return Materialized(
        loaded, [f"source {name!r} has no `path`, so none of its history was loaded" for name in skipped]
    )


def _load(plan: Plan, state: Path, store: str | None, history: HistoryParts) -> dict[str, int]:
    with closing(OpenState(plan, state, wall_clock_ms, store, purpose="load")) as shared:
        loaded = shared.writer.materialize(history)
        shared.note_loaded(_leaves_to_load(plan), loaded)
    return loaded.applied


def _by_time(scan: SourceScan) -> Shuffle:
    """Equal rows must share a partition, or the second would pass for one that is already loaded."""
    cuts = time_cuts(scan.samples, scan.rows.partitions)
    return scan.rows.shuffle(
        lambda _, rows: scatter(rows, cuts.searchsorted(rows.time_ms, "right"), _ROWS), len(cuts) + 1
    )


def _leaves_to_load(plan: Plan) -> list[Source]:
    if not (leaves := leaves_with_history(plan)):
        raise InputError("there is nothing to load: no group reads a source that has a `path`")
    return list(leaves.values())
