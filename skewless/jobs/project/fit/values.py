"""Computes the values that a transform is fitted to: from a source's rows, or from a scene's requests."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from skewless.errors import InputError
from skewless.jobs.admin.replay_calls import implied_requests, request_ids, shown_source
from skewless.jobs.project.fit.counting import summarize_values
from skewless.offline.backfill import partition_requests
from skewless.offline.engines import (
    Emitted,
    Partitioned,
    Span,
    key_partitions,
    scatter,
)
from skewless.offline.lookup import (
    Computed,
    FileFeatures,
    History,
    LookupCounts,
    RequestRows,
    compute_features,
    request_rows,
    scene_row_bytes,
)
from skewless.pipelines.columns import Column
from skewless.pipelines.execution import Fit, FitSummary, evaluate
from skewless.pipelines.specs import Scene, Source, SourceRows, TimeColumn, names_in

_TAG = "impressions"


@dataclass
class FitValues:
    """Summarizes each transform's values in `span`. `rows` stand in for the impressions of every scene."""

    history: History
    rows: Path | str | None
    time: TimeColumn
    span: Span
    warnings: list[str] = field(default_factory=list)

    def summarize(self, fit: Fit, until_ms: int) -> FitSummary:
        first_ms, last_ms = self.span
        if isinstance(fit.rows, Source):
            span = Span() if fit.rows.is_timeless else Span(first_ms, min(last_ms, until_ms))
            rows = [self.history.scan(leaf, span).within(span) for leaf in fit.rows.leaves]
            return summarize_values(fit, [own.map(partial(_source_values, fit, until_ms)) for own in rows])[0]
        scene, files = fit.rows, FileFeatures(self.history)
        requests = self._requests(fit, scene, Span(first_ms, min(last_ms, until_ms - 1)))
        computed = compute_features(
            scene, scene.columns, requests.map(lambda own: own.scene_rows(scene)), files
        )
        summary, lookups = summarize_values(fit, [computed.map(partial(_scene_values, fit))])
        self.warnings += files.warnings(scene, computed, lookups)
        return summary

    def _requests(self, fit: Fit, scene: Scene, span: Span) -> Partitioned[RequestRows]:
        engine = self.history.engine
        if self.rows is not None:
            return partition_requests(self.history, scene, self.rows, self.time, span)[0].map(
                lambda own: own.rows
            )
        if scene.impressions is None:
            raise InputError(f"cannot fit {fit.name!r}: scene {scene.name!r} has no impressions; give --rows")
        source = shown_source(scene)
        scans = [self.history.scan(leaf) for leaf in source.leaves]
        partitions = engine.partitions_for(sum(scan.count for scan in scans) * scene_row_bytes(scene))

        def send(_: int, rows: SourceRows) -> Emitted:
            rows = SourceRows.concat(source, [rows])
            return scatter(rows, key_partitions([request_ids(rows)], partitions), _TAG)

        sent = [scan.rows.shuffle(send, partitions) for scan in scans]
        shown = Partitioned(engine, sent, lambda inputs: inputs.rows(_TAG, SourceRows.empty(source)))
        return shown.map(partial(_implied_requests, scene, span))


def _implied_requests(scene: Scene, span: Span, shown: SourceRows) -> RequestRows:
    return request_rows(scene, implied_requests(scene, shown)).within(span)


def _scene_values(fit: Fit, computed: Computed) -> tuple[Column, LookupCounts]:
    return evaluate(fit.of, computed.columns, len(computed.rows.time_ms)), computed.counts


def _source_values(fit: Fit, until_ms: int, rows: SourceRows) -> tuple[Column, LookupCounts]:
    """Returns the values in those of the rows that a request at `until_ms` could see."""
    assert isinstance(fit.rows, Source)
    happened = rows.time_ms < until_ms if fit.rows.kind == "events" else rows.time_ms <= until_ms
    seen = np.flatnonzero(happened & (rows.arrival_ms <= until_ms) & ~rows.are_deleted)
    columns = {name: rows.columns[name].take(seen) for name in names_in(fit.of, fit.where)}
    values = evaluate(fit.of, columns, len(seen))
    if fit.where is not None:
        values = values.null_unless(evaluate(fit.where, columns, len(seen)).is_true)
    return values, LookupCounts()
