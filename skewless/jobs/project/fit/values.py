"""Counting for `fit` on Spark or on spill files. Only summaries reach the driver."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from skewless.errors import InputError
from skewless.jobs.admin.replay_calls import implied_requests, request_ids, shown_source
from skewless.jobs.project.fit.counting import counted, summary_of
from skewless.jobs.project.fit.fitting import source_values
from skewless.offline.backfill import backfill_in_parts, request_input
from skewless.offline.engines import (
    FOREVER_MS,
    Emitted,
    Engine,
    Part,
    Shuffle,
    Span,
    SplitInput,
    key_parts,
    rows_table,
    scatter,
    table_rows,
)
from skewless.offline.lookup import Sources, row_bytes, time_spelling
from skewless.offline.output import Result
from skewless.pipelines.columns import from_arrow
from skewless.pipelines.execution import Fit, FitSummary, evaluate
from skewless.pipelines.intake import RawBatch, table_batch
from skewless.pipelines.specs import REQUEST_TIME, Scene, Source, SourceRows, TimeColumn, names_in

_SHOWN = "impressions"


@dataclass
class PartsCounter:
    """As `LocalCounter`."""

    sources: Sources
    rows: Path | str | None
    time: TimeColumn
    warnings: list[str] = field(default_factory=list)

    def count(self, fit: Fit, until_ms: int) -> FitSummary:
        return self.sources.engine.sizing.run(lambda: self._counted(fit, until_ms))

    def _counted(self, fit: Fit, until_ms: int) -> FitSummary:
        engine, last_ms = self.sources.engine, min(until_ms, FOREVER_MS)
        if isinstance(fit.rows, Source):
            held = [self.sources.hold(leaf, Span(last_ms=last_ms)) for leaf in fit.rows.leaves]
            parts = max(leaf.shuffle.parts for leaf in held)
            counts = [
                leaf.routed(
                    engine, lambda rows: counted(fit, source_values(fit, rows, until_ms), parts), parts
                )
                for leaf in held
            ]
        else:
            counts = self._in_scene(fit, fit.rows, Span(last_ms=last_ms - 1))
        return summary_of(engine, fit, counts)

    def _in_scene(self, fit: Fit, scene: Scene, span: Span) -> list[Shuffle]:
        time = time_spelling(REQUEST_TIME) if self.rows is None else self.time
        if self.rows is not None:
            given = request_input(self.sources.engine, scene, self.rows, time, span)
        elif scene.impressions is not None:
            given = _ImpliedRequests(self.sources, scene)
        else:
            raise InputError(f"cannot fit {fit.name!r}: scene {scene.name!r} has no impressions; give --rows")

        def sink(result: Result) -> Emitted:
            named = {name: time.column if name == REQUEST_TIME else name for name in names_in(fit.of)}
            columns = {name: from_arrow(result.table[column]) for name, column in named.items()}
            return counted(fit, evaluate(fit.of, columns, len(result.table)), len(result.cuts) + 1)

        done = backfill_in_parts(self.sources, scene, given, time, sink, span)
        self.warnings += done.warnings
        return done.finished.results


class _ImpliedRequests(SplitInput):
    """A scene's impressions as rows of requests, each request's in one split."""

    def __init__(self, sources: Sources, scene: Scene) -> None:
        source = shown_source(scene)
        self._engine: Engine = sources.engine
        self._scene, held = scene, [sources.hold(leaf, Span()) for leaf in source.leaves]
        self.rows = sum(leaf.rows for leaf in held)
        parts = self._engine.parts_for(self.rows * row_bytes(scene))
        self._shown = [leaf.routed(self._engine, partial(_by_request, source, parts), parts) for leaf in held]

    def scan(self, task: Callable[[int, Iterator[RawBatch]], Emitted], parts: int) -> Shuffle:
        scene = self._scene

        def run(part: Part) -> Emitted:
            if (shown := part.table(_SHOWN)) is not None:
                yield from task(part.number, iter([table_batch(implied_requests(scene, table_rows(shown)))]))

        return self._engine.step(self._shown, run, parts)


def _by_request(source: Source, parts: int, rows: SourceRows) -> Emitted:
    return scatter(rows_table(rows, source.columns), key_parts([request_ids(rows)], parts), _SHOWN)
