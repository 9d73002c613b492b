"""Loads the history of a plan's sources into the online store, and corrects what their files have changed."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

from skewless.clock import wall_clock_ms
from skewless.errors import InputError
from skewless.feature_defs.plan import Plan
from skewless.jobs.progress import with_progress
from skewless.offline.engines import Compute, Engine, Span, scatter, time_cuts
from skewless.offline.inputs import LakeTable
from skewless.offline.lookup import History, SourceScan, StateReader, needed_bytes, snapshot_load
from skewless.online.ingest import HistoryPart, LoadResult
from skewless.online.ingest.corrections import FileListing
from skewless.online.lifecycle import OpenState
from skewless.pipelines.aggregation.groups import group_engine
from skewless.pipelines.formats.state_folder import layout
from skewless.pipelines.intake.values import iso_time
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
    """`sources` has, by source, the rows that were `read`, and the `LoadCounts` of what became of them."""

    sources: dict[str, dict[str, int]]
    warnings: list[str]


def materialize(
    history: History,
    compute: Compute,
    state: Path,
    store: str | None = None,
    *,
    span: Span = Span(),  # noqa: B008
    remove_missing: bool = False,
) -> Materialized:
    """Makes the store agree with the sources' files in `span`, on the engine that `compute` picks.

    The rows of a file that is missing or empty stay, unless `remove_missing`.

    Tasks read, type and deduplicate every source first, so that a bad file leaves the store as it was. This
    process then commits all partitions together.
    """
    plan, leaves = history.plan, _leaves_to_load(history.plan)
    fits = compute.spare_bytes(lambda enough: needed_bytes(plan, leaves, enough=enough)) >= 0
    with compute.open(in_memory=fits) as engine:
        sources, spans = history.on(engine), _spans_to_load(leaves, span, state)
        scans, warnings = [], []
        for leaf in with_progress(leaves, "Reading", "sources"):
            if leaf.snapshots:
                scan, spans[leaf.name], left_out = snapshot_load(sources, leaf, state, spans[leaf.name])
                warnings += left_out
            else:
                scan = sources.scan(leaf, spans[leaf.name])
            scans.append(scan)
        loads = [_PartsByTime(engine, scan, spans[scan.leaf.name]) for scan in scans]
        # So that a bad table leaves no new state behind.
        for leaf, rows, *_ in chain.from_iterable(load.parts() for load in loads if load.leaf.is_timeless):
            for group in plan.groups.values():
                if leaf.name in leaves_of([group]):
                    group_engine(group).check(rows)
        listings = {leaf.name: listing_of(sources, leaf, spans[leaf.name], remove_missing) for leaf in leaves}
        with closing(OpenState(plan, state, wall_clock_ms, store, purpose="load")) as opened:
            loaded = opened.materialize(lambda: chain.from_iterable(load.parts() for load in loads), listings)
    counts = {
        load.leaf.name: {"read": load.count, **loaded.counts[load.leaf.name]._asdict()} for load in loads
    }
    skipped = [name for name in leaves_of(plan.groups.values()) if name not in counts]
    warnings += [f"source {name!r} has no `path`, so none of its history was loaded" for name in skipped]
    return Materialized(counts, [*warnings, *missing_file_warnings(plan, loaded)])


def listing_of(history: History, leaf: Source, span: Span, remove_missing: bool = False) -> FileListing:
    """Describes the files that were read. Snapshots are complete in their span, whichever files are gone."""
    if leaf.snapshots:
        return FileListing([], *span, remove_missing=True)
    batches = history.file_times[leaf.name]
    tables, loose = history.pins.open(history.plan.locations[leaf.name])
    # A range of days may have been deleted whole, so a lake table that has no rows in it need not be empty.
    has_rows = any(batch.rows for batch in batches) or any(
        isinstance(table, LakeTable) and table.has_files and span != Span() for table in tables
    )
    name = " ".join(str(table.version["table"]) for table in tables) if has_rows and not loose.paths else None
    return FileListing(batches, *span, remove_missing, keeps_live=leaf.kind != "events", table=name)


def missing_file_warnings(plan: Plan, loaded: LoadResult) -> Iterator[str]:
    for name, files in loaded.missing.items():
        if files:
            ends_ms = min(file.first_ms for file in files), max(file.last_ms for file in files)
            when = "" if plan.sources[name].is_timeless else ", from {} to {}".format(*map(iso_time, ends_ms))
            yield (
                f"source {name!r}: files that were loaded before are missing or empty{when}, so their "
                f"rows stay in the store, though a backfill lacks them: {loaded.counts[name].kept:,}. "
                "To remove them, run `skewless materialize --remove-missing`"
            )


class _PartsByTime:
    """A source's rows in `span`, cut into ranges of time, which can each be compared with the archive."""

    def __init__(self, engine: Engine, scan: SourceScan, span: Span) -> None:
        self.leaf, self._engine, self._span = scan.leaf, engine, span
        self._cuts = cuts = time_cuts(scan.samples, scan.rows.partitions)
        self._shuffle = scan.within(span).shuffle(
            lambda _, rows: scatter(rows, cuts.searchsorted(rows.time_ms, "right"), _ROWS), len(cuts) + 1
        )
        self.count = scan.count
        if engine.in_memory and span != Span():  # There a scan keeps and counts every row that it has read.
            self.count = len(scan.within(span, repeats=True).only())

    def parts(self) -> Iterator[HistoryPart]:
        ends = pairwise([self._span.first_ms, *self._cuts.tolist(), self._span.last_ms + 1])
        for inputs, (first_ms, end_ms) in zip(self._engine.stream([self._shuffle]), ends, strict=True):
            yield HistoryPart(
                self.leaf, inputs.rows(_ROWS, SourceRows.empty(self.leaf)), first_ms, end_ms - 1
            )


def _spans_to_load(leaves: Iterable[Source], span: Span, state: Path) -> dict[str, Span]:
    """Returns the range of time to load for each source.

    A table with no time is loaded whole. So is one whose replaced rows `gc` has freed, since one of those may
    count again once a later row is removed.
    """
    freed = StateReader(state).freed_rows() if (state / layout.TRIMMED).exists() else {}
    return {
        leaf.name: Span()
        if leaf.is_timeless or (leaf.kind == "table" and leaf.rows_fingerprint in freed)
        else span
        for leaf in leaves
    }


def _leaves_to_load(plan: Plan) -> list[Source]:
    if not (leaves := leaves_with_history(plan)):
        raise InputError("there is nothing to load: no group reads a source that has a `path`")
    return list(leaves.values())
