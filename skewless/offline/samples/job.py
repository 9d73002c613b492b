"""The samples job. A request's impressions, stage records and label events share a partition."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from skewless.clock import wall_clock_ms
from skewless.offline.engines import FOREVER_MS, Emitted, Span, add_up, hash_partitions, take_rows, time_cuts
from skewless.offline.index import Dependency, IndexedHistory, LogIndex, feature_dependencies
from skewless.offline.lookup import (
    History,
    SourceScan,
    StateReader,
    log_work_bytes,
    partition_logs,
    scene_row_bytes,
    select_logs,
)
from skewless.offline.output import JobResult, OutputRows, Sink
from skewless.offline.samples.completeness import activity_of
from skewless.offline.samples.counts import SampleCounts, SampleFeatures
from skewless.offline.samples.diagnostics import count_warnings
from skewless.offline.samples.impression_log import partition_impressions
from skewless.offline.samples.joined import SelectedSamples, select_samples
from skewless.offline.samples.labels import LabelJoin
from skewless.offline.samples.logged import LoggedRequests
from skewless.offline.samples.reach import SampleReach, bridged, related_spans, request_ids_in
from skewless.offline.samples.table import described, sample_columns, selected_labels
from skewless.offline.samples.unlogged import UnloggedRequests
from skewless.pipelines.columns import to_table
from skewless.pipelines.formats.stage_logs import AuditRecords, Records
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins import REQUEST_ID, closing_delay_ms, needed_labels
from skewless.pipelines.joins.completeness import CONTEXT_MS, Activity, Completeness, DailyCompleteness
from skewless.pipelines.specs import DAY_MS, Impressions, Label, Scene


@dataclass(frozen=True)
class SamplesJob:
    """A `Job` that builds a scene's closed samples. The arguments are as in `build_samples`.

    With `only_verified`, samples that were served and do not verify are left out, and counted. For less
    than all of time, it needs an `IndexedHistory`.
    """

    scene: Scene
    reader: StateReader | None
    until_ms: int | None
    labels: Sequence[str] | None = None
    only_verified: bool = False
    now_ms: int = field(default_factory=wall_clock_ms)

    def __call__(self, history: History, sink: Sink, span: Span) -> JobResult:
        scene, selected = self.scene, selected_labels(self.scene, self.labels)
        labels, may_be_silent = needed_labels(scene, selected), history.plan.may_be_silent
        history.allow_for(self.reader.plans() if self.reader else ())

        reach = SampleReach.of(scene, labels, span)
        shown = self._scan_impressions(history, reach.shown)
        scans = {name: history.scan(leaf, times) for name, (leaf, times) in reach.events.items()}
        sources = {label.source.name: label.source for label in labels.values() if label.source}
        events = {name: [scans[leaf.name] for leaf in source.leaves] for name, source in sources.items()}
        scans |= {scan.leaf.name: scan for scan, times in shown if times.meets(span)}
        activity = {name: self._activity(history, scan, labels, span) for name, scan in scans.items()}
        completeness = Completeness.of(
            labels,
            self._impressions.source,
            activity,
            may_be_silent,
            now_ms=self.now_ms,
            until_ms=self.until_ms,
        )

        requests = self._join_requests(history, shown, labels, span)
        attributed = LabelJoin(scene, labels, requests.joined, events, reach.happened)
        samples = requests.joined.combine(
            attributed.values, partial(select_samples, selected, completeness, span)
        )
        features = requests.features(samples)

        about = {"scene": scene.name, "plan": history.plan.fingerprint}
        cuts = time_cuts([sample for scan, _ in shown for sample in scan.samples], samples.partitions)
        only_verified = self.only_verified and self.reader is not None
        writer = _SampleWriter(
            about, requests.backfilled, selected, completeness, span, only_verified, cuts, sink
        )
        output = samples.combine(features, writer.build).run(writer.emit, samples.partitions)

        counts = add_up(output.notes(SampleCounts))
        judge = span != Span() and DailyCompleteness(
            completeness, self._impressions.source, activity, may_be_silent
        )
        warnings = [
            *requests.warnings(counts),
            *(attributed.warnings(counts.labels) if counts.joined else ()),
            *count_warnings(scene, counts, completeness),
        ]
        return JobResult(
            output,
            writer.described(scene, pa.Table.from_batches([], output.notes(pa.Schema)[0]), counts).schema,
            {**about, "until_ms": completeness.until_ms, **counts.to_json(scene, requests.backfilled)},
            list(dict.fromkeys(warnings)),
            lambda day: counts.days[day].to_json(),
            partial(_waiting_for, judge, counts) if judge else None,
            (REQUEST_ID, *scene.key),
        )

    @property
    def _impressions(self) -> Impressions:
        assert self.scene.impressions is not None
        return self.scene.impressions

    @property
    def _ranks(self) -> bool:
        """Whether the job itself computes features across the candidates of a request."""
        return bool(self.scene.across) and self.reader is None

    def dependencies(
        self, history: IndexedHistory, span: Span, has_backfilled: bool
    ) -> dict[str, Dependency]:
        """The `DayInputs` of the job."""
        scene, spec = self.scene, self._impressions
        reach = SampleReach.of(
            scene, labels := needed_labels(scene, selected_labels(scene, self.labels)), span
        )
        related = related_spans(history, scene, reach.shown, ranks=self._ranks)
        found: dict[str, Dependency] = {}
        for leaf in spec.source.leaves:
            found[f"impressions from {leaf.name}"] = partial(history.record, leaf, related, FOREVER_MS)
        for leaf, times in reach.events.values():
            found[f"labels from {leaf.name}"] = partial(history.record, leaf, [times], FOREVER_MS)
        if self.reader is not None:
            ids = request_ids_in(history, spec.source, reach.shown)
            found["stage logs"] = partial(self._logs(history, self.reader, labels).record, ids, span)
        if self.reader is not None and has_backfilled:
            found |= feature_dependencies(history, scene, self._requested_in(span), FOREVER_MS)
        elif self.reader is None:
            requests = self._requested_in(span) if spec.request_time else span
            found |= feature_dependencies(history, scene, requests, requests.last_ms)
        return found

    def _requested_in(self, shown: Span) -> Span:
        return shown.widened(self._impressions.within_ms, self._impressions.early_ms)

    def _logs(self, history: IndexedHistory, reader: StateReader, labels: Mapping[str, Label]) -> LogIndex:
        shown = SampleReach.of(self.scene, labels, history.span).shown.widened(history.repeats_within_ms, 0)
        return history.logs(reader, self.scene.name, self._requested_in(shown))

    def _scan_impressions(self, history: History, shown: Span) -> list[tuple[SourceScan, Span]]:
        """Reads the impressions `shown`, and those of the same requests at other times."""
        leaves = self._impressions.source.leaves
        if not isinstance(history, IndexedHistory):
            return [(history.scan(leaf), Span()) for leaf in leaves]
        spans = bridged(related_spans(history, self.scene, shown, ranks=self._ranks), DAY_MS)
        return [
            (history.scan(leaf, span) if span.meets(shown) else history.peek(leaf, span), span)
            for span in spans
            for leaf in leaves
        ]

    def _activity(
        self, history: History, scan: SourceScan, labels: Mapping[str, Label], span: Span
    ) -> Activity:
        """What shows a day to be complete may lie anywhere after it, and what is usual lies around it.

        So a daily run takes that from the index, unless the user has stated completeness.
        """
        if not isinstance(history, IndexedHistory) or self.until_ms is not None:
            return activity_of(scan, span, self.now_ms)
        back_ms = None if history.repeats_within_ms is None else CONTEXT_MS + _reach_ms(labels)
        return history.source(scan.leaf).activity(history.span.widened(back_ms, None), self.now_ms)

    def _join_requests(
        self,
        history: History,
        shown: Sequence[tuple[SourceScan, Span]],
        labels: Mapping[str, Label],
        span: Span,
    ) -> LoggedRequests | UnloggedRequests:
        scene, spec, engine, reader = self.scene, self._impressions, history.engine, self.reader
        work_bytes = sum(scan.count for scan, _ in shown) * scene_row_bytes(scene)
        requested_in = self._requested_in(span)
        if reader is None:
            impressions = partition_impressions(history, spec, shown, engine.partitions_for(work_bytes))
            return UnloggedRequests(scene, history, impressions, requested_in)
        if isinstance(history, IndexedHistory):
            # A win of any time decides why an impression is left out. The span's own explain a failed join.
            index, reach = self._logs(history, reader, labels), SampleReach.of(scene, labels, span)
            ids = np.union1d(request_ids_in(history, spec.source, reach.shown), index.request_ids(span))
            parts, reader = index.parts_with(ids), history.archive(reader)
        else:
            parts = select_logs(reader, scene.name)
        partitions = engine.partitions_for(max(work_bytes, log_work_bytes(parts, scene)))
        impressions = partition_impressions(history, spec, shown, partitions)
        logs = partition_logs(engine, reader, scene.name, parts, partitions, partial(_by_request, partitions))
        return LoggedRequests(scene, history, impressions, requested_in, reader, logs)


@dataclass(frozen=True)
class _SampleWriter:
    """The last stage: makes each partition's table and counts, and gives the table to the sink."""

    about: Mapping[str, Any]
    backfilled: Sequence[str]
    selected: Sequence[str]
    completeness: Completeness
    span: Span
    only_verified: bool
    cuts: Ints
    sink: Sink

    def build(
        self, samples: SelectedSamples, features: SampleFeatures
    ) -> tuple[pa.Table, Ints, SampleCounts]:
        joined, rows = samples.joined, samples.rows
        time_ms, is_written = joined.log.rows.time_ms[rows], features.verified | (not self.only_verified)
        columns = sample_columns(
            joined.scene,
            partial(joined.column, rows=rows),
            request_ms=joined.requests.request_ms[rows],
            impression_ms=time_ms,
            features=features.columns,
            labels={name: samples.labels[name].values.take(samples.kept) for name in self.selected},
            weights=samples.weights[samples.kept],
            verified=features.verified,
            degraded=features.degraded,
        )
        counts = SampleCounts.of(samples, features, is_written, self.selected, self.completeness, self.span)
        table = self.described(joined.scene, to_table(columns), counts)
        if not is_written.all():
            table, time_ms = take_rows(table, np.flatnonzero(is_written)), time_ms[is_written]
        return table, time_ms, counts

    def emit(self, number: int, built: tuple[pa.Table, Ints, SampleCounts]) -> Emitted:
        table, time_ms, counts = built
        return [counts, table.schema, *self.sink(OutputRows(number, table, time_ms, time_ms, self.cuts))]

    def described(self, scene: Scene, table: pa.Table, counts: SampleCounts) -> pa.Table:
        description = {**self.about, "plans": counts.plans, "backfilled": list(self.backfilled)}
        return described(table, scene, self.selected, description)


def _reach_ms(labels: Mapping[str, Label]) -> int:
    return closing_delay_ms(labels) + sum(label.early_ms for label in labels.values())


def _by_request(partitions: int, records: Records) -> Ints | None:
    return None if isinstance(records, AuditRecords) else hash_partitions([records.request_id], partitions)


def _waiting_for(judge: DailyCompleteness, counts: SampleCounts, day: int) -> Sequence[object]:
    is_open = not counts.days[day].left_out.keys().isdisjoint({"pending", "label_gap"})
    return judge.waiting_for(day, has_open_samples=is_open)
