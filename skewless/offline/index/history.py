"""The `History` of a job for some days, which reads every input through its index."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from skewless.feature_defs.plan import Location, Plan
from skewless.files import Place
from skewless.offline.engines import FOREVER_MS, ScanSpec, Span, SplitInput
from skewless.offline.index.archive import IndexedArchive
from skewless.offline.index.cache import IndexCache
from skewless.offline.index.inputs import IndexedInput
from skewless.offline.index.logs import LogIndex
from skewless.offline.index.readings import RequestReading, SourceReading
from skewless.offline.index.repeats import RepeatChains
from skewless.offline.index.retention import TRUNCATED
from skewless.offline.index.tables import indexed_input
from skewless.offline.lookup import History, SourceScan, StateReader, scan_spec, select_logs
from skewless.offline.snapshots import choose_snapshots, file_chooser
from skewless.pipelines.intake import TypedBatch, has_repeats
from skewless.pipelines.specs import Scene, Source, fingerprint

Kept = TypeVar("Kept")

_LOOKBACK_GROWTH = 4


class IndexedHistory(History):
    """Reads the same sources as `history`, for a run over the days in `span`.

    A source with an `id` is read from two `dedupe_for` before the rows that are wanted. If a chain of repeats
    turns out to reach further back than that, it is read again from earlier on.
    """

    def __init__(self, history: History, span: Span, cache: IndexCache | None = None) -> None:
        vars(self).update(vars(history))
        self.span, self._cache = span, cache or IndexCache.of_user()
        self._indexing_engine, self._scans = history.engine, {}
        self._indexes: dict[object, Any] = {}
        self._lookback_ms: dict[str, int] = {}
        self._chains: dict[str, RepeatChains] = {}

    @property
    def index_warnings(self) -> list[str]:
        advice = (
            "so the next run reads all history again; set SKEWLESS_INDEX to a folder that you may write in"
        )
        return [f"{self._cache.failure}, {advice}"] if self._cache.failure else []

    def under(self, plan: Plan) -> History:
        return IndexedHistory(super().under(plan), self.span, self._cache)

    def source(self, leaf: Source) -> IndexedInput[Any]:
        """Returns the index of a source."""
        return self._once(("source", leaf.name), partial(self._index_of, leaf, scan_spec(leaf, Span())))

    def requests(self, scene: Scene, rows: object, spec: ScanSpec) -> IndexedInput[Any]:
        """Returns the index of the rows to backfill."""
        reading = RequestReading(spec, scene)
        return self._once(
            "rows",
            partial(indexed_input, self._indexing_engine, self._cache, rows, Location(), reading, self.pins),
        )

    def logs(self, reader: StateReader, scene: str, requested_in: Span) -> LogIndex:
        """Returns the index of a scene's logs. The run needs no request from outside `requested_in`."""
        apart_ms = self.repeats_within_ms
        span = None if apart_ms is None else requested_in.widened(apart_ms, apart_ms)
        return self._once(
            ("logs", span),
            lambda: LogIndex(
                self._indexing_engine,
                self._cache,
                reader,
                [part.file for part in select_logs(reader, scene, span)],
            ),
        )

    def archive(self, reader: StateReader) -> StateReader:
        """Returns a reader of the same state that skips the commits which are too old to matter."""
        return self._once("archive", partial(IndexedArchive, reader, self._indexing_engine, self._cache))

    def open(self, leaf: Source, span: Span) -> SplitInput:
        if span == Span() or leaf.name in self._tables:
            return super().open(leaf, span)
        return self.source(leaf).open(self.engine, span)

    def span_to_read(self, leaf: Source, span: Span) -> Span:
        if not self._follows_chains(leaf, span):
            return super().span_to_read(leaf, span)
        if leaf.arrival is None:
            return span.widened(self._lookback(leaf), 0)
        arrivals = self._arrivals(leaf, span).widened(self._lookback(leaf), 0)
        return span.merged(self.source(leaf).minutes(arrivals=arrivals).times)

    def record(
        self, leaf: Source, spans: Sequence[Span], arrived_by_ms: int, earlier: Mapping[str, Any] | None
    ) -> dict[str, Any]:
        """Describes the rows in `spans` that arrive by then, and all that they may repeat, for a manifest.

        How far back those reach is known only from reading them, so it is taken from an `earlier` record.
        """
        if leaf.snapshots:
            return self._record_snapshots(leaf, Span.covering(spans), earlier)
        index, arrived = self.source(leaf), Span(last_ms=arrived_by_ms)
        found = [index.minutes(span, arrived) for span in spans]
        described = partial(index.record, Span.covering(spans), found, earlier=earlier)
        if self.repeats_within_ms is not None or not has_repeats(leaf):
            wider = [self.span_to_read(leaf, span) for span in spans] if has_repeats(leaf) else []
            return described([index.minutes(span, arrived) for span in wider])
        ends = (own.arrivals for own in found if len(own.digest))
        arrivals = [Span(first_ms, min(last_ms, arrived_by_ms)) for first_ms, last_ms in ends]
        chains = self._chains.get(leaf.name, RepeatChains())
        reach_ms = max((chains.reach_ms(span.first_ms) for span in arrivals), default=0)
        reach_ms = (earlier or {}).get("repeats_reach_ms", reach_ms)
        wider = [span.widened(reach_ms + leaf.dedupe_ms - 1, 0) for span in arrivals]
        rivals = [
            index.minutes(Span() if leaf.arrival else one.widened(leaf.delay_ms, 0), one) for one in wider
        ]
        return described(rivals) | {"repeats_reach_ms": reach_ms}

    def _record_snapshots(
        self, leaf: Source, requests: Span, earlier: Mapping[str, Any] | None
    ) -> dict[str, Any]:
        """Describes the snapshots that are in force for requests at these times."""
        spec, max_shrink = scan_spec(leaf, requests), self.plan.locations[leaf.name].max_shrink
        chosen = choose_snapshots(leaf, partial(self._open, leaf), spec, max_shrink).snapshots
        times = [Span(one.time_ms, one.time_ms) for one in chosen]
        exports = file_chooser(leaf, Span.covering(times or [requests]))
        index = self._index_of(leaf, replace(spec, span=Span(), choose_files=exports))
        oldest_ms = chosen[0].time_ms if chosen else FOREVER_MS
        record = {
            "digest": fingerprint(times, index.digest(map(index.minutes, times))),
            "oldest_ms": oldest_ms,
        }
        if earlier is None:
            return record
        return record | {TRUNCATED: oldest_ms > earlier.get("oldest_ms", requests.first_ms)}

    def _index_of(self, leaf: Source, spec: ScanSpec) -> IndexedInput[Any]:
        if not self.has(leaf):
            super().open(leaf, Span())  # Raises, as the source has no path.
        location, scenes = self.plan.locations[leaf.name], self.plan.scenes.values()
        shown = {one.name for scene in scenes if scene.impressions for one in scene.impressions.source.leaves}
        reading = SourceReading(spec, location.max_bad_rows > 0, leaf.name in shown)
        return indexed_input(
            self._indexing_engine, self._cache, self._tables.get(leaf.name), location, reading, self.pins
        )

    def _scan(self, leaf: Source, span: Span, sampled: frozenset[str], *, is_checked: bool) -> SourceScan:
        while True:
            scan = super()._scan(leaf, span, sampled, is_checked=is_checked)
            if not self._follows_chains(leaf, span):
                return scan
            chains = scan.with_repeats.map(partial(RepeatChains.of, leaf)).total()
            needed_ms = chains.reach_ms(self._arrivals(leaf, span).first_ms) + leaf.dedupe_ms
            if needed_ms <= self._lookback(leaf):
                self._chains[leaf.name] = chains.merged(self._chains.get(leaf.name, RepeatChains()))
                return scan
            self._lookback_ms[leaf.name] = _LOOKBACK_GROWTH * needed_ms

    def _check(self, leaf: Source, batches: list[TypedBatch], quarantine: Place | None) -> None:
        """Counts the rows that were skipped too, as `max_bad_rows` is a share of the whole source."""
        if any(batch.bad_count for batch in batches) and not leaf.snapshots:
            skipped = self.source(leaf).rows - sum(batch.wanted - batch.bad_count for batch in batches)
            batches = [*batches[:-1], replace(batches[-1], wanted=batches[-1].wanted + max(skipped, 0))]
        super()._check(leaf, batches, quarantine)

    def _follows_chains(self, leaf: Source, span: Span) -> bool:
        is_from_start = span == Span() or (span.first_ms == -FOREVER_MS and leaf.arrival is None)
        return has_repeats(leaf) and self.repeats_within_ms is None and not is_from_start and self.has(leaf)

    def _lookback(self, leaf: Source) -> int:
        return self._lookback_ms.get(leaf.name, 2 * leaf.dedupe_ms)

    def _arrivals(self, leaf: Source, span: Span) -> Span:
        """Returns when the rows in `span` arrive."""
        if leaf.arrival is None:
            return Span(span.first_ms + leaf.delay_ms, span.last_ms + leaf.delay_ms)
        return self.source(leaf).minutes(span).arrivals

    def _once(self, key: object, make: Callable[[], Kept]) -> Kept:
        if key not in self._indexes:
            self._indexes[key] = make()
        return self._indexes[key]
