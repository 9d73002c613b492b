"""Samples in parts. A request's impressions, stage records and label events share a home, by `request_id`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from skewless.clock import wall_clock_ms
from skewless.feature_defs.plan import Plan
from skewless.offline.engines import (
    Desk,
    Emitted,
    Part,
    Round,
    Shuffle,
    Span,
    hashed_parts,
    key_parts,
    rows_table,
    run_in_rounds,
    scatter,
    table_rows,
    time_cuts,
)
from skewless.offline.lookup import (
    Asker,
    Held,
    PartHistory,
    PartReader,
    Sources,
    StateReader,
    StoredReads,
    Tables,
    deal_logs,
    log_work_bytes,
    logs_of,
    row_bytes,
)
from skewless.offline.output import Done, Result, Sink
from skewless.offline.samples.activity import held_activity, scanned_activity
from skewless.offline.samples.build import SampleRun, summarized
from skewless.offline.samples.counts import Ledger, books_of
from skewless.offline.samples.impression_log import ImpressionLog
from skewless.offline.samples.label_join import PartLabelling, meets_at_home, serve_labels
from skewless.offline.samples.logged import LoggedRequests
from skewless.offline.samples.requests import Requests
from skewless.offline.samples.table import selected_labels
from skewless.offline.samples.unlogged import UnloggedRequests
from skewless.pipelines.columns import Column, from_arrow, to_table
from skewless.pipelines.formats.stage_logs import AuditRecords, Records
from skewless.pipelines.intake import counted_rows
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins import REQUEST_ID, closing_delay_ms, needed_labels, with_text_request_id
from skewless.pipelines.joins.completeness import CONTEXT_MS, Activity, Completeness, DailyCompleteness
from skewless.pipelines.specs import Label, Scene, Source, SourceRows

_SHOWN = "impressions"


@dataclass(frozen=True)
class SamplesJob:
    """The arguments are as in `build_samples`."""

    sources: Sources
    scene: Scene
    reader: StateReader | None
    until_ms: int | None
    labels: Sequence[str] | None = None
    now_ms: int = field(default_factory=wall_clock_ms)
    _scanned: dict[str, Activity] = field(default_factory=dict, init=False)

    def __call__(self, sink: Sink, span: Span) -> Done:
        scene, engine = self.scene, self.sources.engine
        selected = selected_labels(scene, self.labels)
        labels = needed_labels(scene, selected)
        self.sources.allow_for(self.reader.plans() if self.reader else ())
        shown, events = self._hold(labels, span)
        completeness, judge = self._judged(labels, span, [shown, *events.values()])
        work_bytes = sum(leaf.rows for leaf in shown) * row_bytes(scene)
        files = self.reader and logs_of(self.reader, scene.name, self._logged_during(shown[0].span))
        parts = engine.parts_for(max(work_bytes, log_work_bytes(files, scene) if files else 0))
        homes = [
            leaf.routed(engine, partial(_send_impressions, scene, leaf.leaf, parts), parts, repeats=True)
            for leaf in shown
        ]
        for name, source in _sources_of({n: x for n, x in labels.items() if meets_at_home(scene, x)}).items():
            homes += [
                leaf.routed(engine, partial(_send_events, source, parts), parts) for leaf in events[name]
            ]
        plans: Mapping[str, Plan] = {}
        if self.reader and files:
            logs, plans = deal_logs(engine, self.reader, files, parts, partial(_record_homes, parts))
            homes.append(logs)
        stored = StoredReads(self.sources, scene, self.reader)
        ledger = Ledger(scene, selected, span, completeness)
        cuts = time_cuts([sample for leaf in shown for sample in leaf.samples], parts)
        home = _Home(self.sources.plan, ledger, self.reader, plans, stored.tables, cuts, sink)

        def serve(round: Round) -> list[Shuffle]:
            return [*serve_labels(engine, scene, events, round), *stored.serve(round)]

        bad_rows = sum(self.sources.bad_rows.get(leaf.leaf.name, 0) for leaf in shown)
        return ledger.closed(
            run_in_rounds(engine, homes, home.work, serve), self.sources.plan, bad_rows, judge
        )

    def _judged(
        self, labels: Mapping[str, Label], span: Span, held: Sequence[list[Held]]
    ) -> tuple[Completeness, DailyCompleteness | None]:
        """How complete the sources are, and for a daily run, what says whether each day is finished."""
        assert self.scene.impressions is not None
        shown, may_be_silent = self.scene.impressions.source, self.sources.plan.may_be_silent
        leaves = {one.leaf.name: one for some in held for one in some}
        activity = {name: self._activity(one, labels, span) for name, one in leaves.items()}
        completeness = Completeness.of(
            labels, shown, activity, may_be_silent, now_ms=self.now_ms, until_ms=self.until_ms
        )
        return completeness, None if span == Span() else DailyCompleteness(
            completeness, shown, activity, may_be_silent
        )

    def _activity(self, held: Held, labels: Mapping[str, Label], span: Span) -> Activity:
        """What shows a day to be complete may lie anywhere after it, and what is usual lies around it.

        So a daily run reads that once, for all of its days, unless the user has stated completeness.
        """
        if span == Span() or self.until_ms is not None:
            return held_activity(self.sources, held, span, self.now_ms)
        if held.leaf.name not in self._scanned:
            back_ms = None if self.sources.repeats_within_ms is None else CONTEXT_MS + _reach_ms(labels)
            seen = span.widened(back_ms, None)
            self._scanned[held.leaf.name] = scanned_activity(self.sources, held.leaf, seen, self.now_ms)
        return self._scanned[held.leaf.name]

    def _logged_during(self, shown: Span) -> Span | None:
        """An older win still decides why an impression is left out, and a win may be reported late."""
        spec, apart_ms = self.scene.impressions, self.sources.repeats_within_ms
        assert spec is not None
        return (
            None if apart_ms is None else shown.widened(spec.within_ms + apart_ms, spec.early_ms + apart_ms)
        )

    def _hold(self, labels: Mapping[str, Label], span: Span) -> tuple[list[Held], dict[str, list[Held]]]:
        """Beside the span's own impressions, all that could repeat one, rank with one or take its events."""
        sources, spec = self.sources, self.scene.impressions
        assert spec is not None
        reach_ms = _reach_ms(labels)
        rivals = span.widened(len(labels) * reach_ms, reach_ms)
        shown = rivals.widened(sources.repeats_within_ms, 0)
        if self.scene.across and self.reader is None:
            apart_ms = spec.within_ms + spec.early_ms if spec.request_time else sources.repeats_within_ms
            shown = shown.widened(apart_ms, apart_ms)
        happened = rivals.widened(reach_ms, reach_ms)
        return [sources.hold(leaf, shown) for leaf in spec.source.leaves], {
            name: [sources.hold(leaf, happened) for leaf in source.leaves]
            for name, source in _sources_of(labels).items()
        }


@dataclass(frozen=True)
class _Home:
    plan: Plan
    ledger: Ledger
    reader: StateReader | None
    plans: Mapping[str, Plan]
    tables: Tables
    cuts: Ints
    sink: Sink

    def work(self, desk: Desk) -> list[object]:
        ledger, scene, asker = self.ledger, self.ledger.scene, Asker(desk, self.tables)
        found = {name: desk.part.table(_events_tag(name)) for name in _sources_of(scene.labels)}
        own = {name: table_rows(table) for name, table in found.items() if table is not None}
        history, log = PartHistory(self.plan, asker, own), _impression_log(scene, desk.part)
        requests: Requests = (
            UnloggedRequests(scene, log, history)
            if self.reader is None
            else LoggedRequests(scene, log, PartReader(self.reader, self.plans, asker), history)
        )
        wanted, labelling = ledger.span.holds(log.rows.time_ms), partial(PartLabelling, desk)
        run = SampleRun(
            scene, ledger.selected, log, requests, history, ledger.completeness, wanted, labelling
        )
        columns = run.columns()
        summary = {"scene": scene.name, "plan": self.plan.fingerprint, **run.summary()}
        table = summarized(to_table(columns), self.plan, summary)
        time_ms = columns["impression_time"].values
        result = Result(desk.part.number, table, time_ms, time_ms, self.cuts)
        return [*asker.served, table.schema, books_of(ledger, run, log, columns), *self.sink(result)]


def _reach_ms(labels: Mapping[str, Label]) -> int:
    return closing_delay_ms(labels) + sum(label.early_ms for label in labels.values())


def _sources_of(labels: Mapping[str, Label]) -> dict[str, Source]:
    return {label.source.name: label.source for label in labels.values() if label.source is not None}


def _events_tag(source: str) -> str:
    return f"events/{source}"


def _send_impressions(scene: Scene, leaf: Source, parts: int, rows: SourceRows) -> Emitted:
    """Without a request id, impressions that are alike but for it still have to meet."""
    assert scene.impressions is not None
    is_repeat = np.ones(len(rows), np.bool_)
    is_repeat[counted_rows(leaf, rows)] = False
    shared = scene.impressions.source.columns
    rows = with_text_request_id(replace(rows, columns={name: rows.columns[name] for name in shared}))
    homes = hashed_parts([Column.ints(rows.time_ms)], parts)
    if (ids := rows.columns.get(REQUEST_ID)) is not None:
        homes = np.where(ids.valid, hashed_parts([ids], parts), homes)
    return scatter(rows_table(rows, repeat=Column.bools(is_repeat)), homes, _SHOWN)


def _send_events(source: Source, parts: int, rows: SourceRows) -> Emitted:
    homes = key_parts([with_text_request_id(rows).columns[REQUEST_ID]], parts)
    return scatter(rows_table(rows, source.columns), homes, _events_tag(source.name))


def _record_homes(parts: int, records: Records) -> Ints | None:
    return None if isinstance(records, AuditRecords) else hashed_parts([records.request_id], parts)


def _impression_log(scene: Scene, part: Part) -> ImpressionLog:
    spec, table = scene.impressions, part.table(_SHOWN)
    assert spec is not None
    if table is None:
        return ImpressionLog(
            spec, with_text_request_id(SourceRows.empty(spec.source)), np.zeros(0, np.bool_), 0
        )
    return ImpressionLog(spec, table_rows(table), from_arrow(table["repeat"]).is_true, 0)
