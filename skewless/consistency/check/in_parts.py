"""The check on Spark or on spill files. All records of a call share a part, which compares them as ever."""

import pickle
from contextlib import suppress
from functools import partial, reduce

from skewless.consistency.causes import PartRecords, Trials
from skewless.consistency.check.run import compared, concluded, follow_to_samples
from skewless.consistency.differences import Rates, Report
from skewless.offline.engines import Desk, Emitted, Part, Piece, Span, carrier, hashed_parts, run_in_rounds
from skewless.offline.lookup import (
    Asker,
    History,
    PartHistory,
    PartReader,
    Served,
    Sources,
    StateReader,
    StoredReads,
    deal_logs,
    log_work_bytes,
    logs_of,
    needed_bytes,
    reads_only_files,
    tallied,
)
from skewless.offline.samples import SamplesJob
from skewless.pipelines.columns import Column, join_bytes
from skewless.pipelines.resources import OverBudget, budget
from skewless.pipelines.specs import Scene, sources_read

_REPORTS, _REPORTS_MERGED_BY_A_TASK = "reports", 16


def check_in_parts(sources: Sources, scene: Scene, reader: StateReader, allow: Rates | None = None) -> Report:
    plan, sizing = sources.plan, sources.engine.sizing
    limit_bytes = sizing.limit_bytes

    def whole(*_: object) -> Emitted:
        history = History(plan)
        history.allow_for(reader.plans())
        with suppress(OverBudget), budget(limit_bytes):
            return [compared(plan, scene.name, reader, history)]
        return []

    report = sizing.run(lambda: compared_in_parts(sources, scene, reader))
    tries_whole = report.findings and _fits_one_task(sources, scene, reader)
    if tries_whole and (traced := sources.engine.each([None], whole, 1).notes(Report)):
        (report,) = traced
    elif any(finding.subject.startswith("source ") for finding in report.findings.values()):
        report.warnings.append(
            "a check in parts gives each cause, but no events behind it and no `delay` to try"
        )
    if report.rows and scene.impressions is not None:
        samples = SamplesJob(sources, scene, reader, until_ms=None)
        follow_to_samples(report, lambda: sizing.run(lambda: samples(lambda result: (), Span())).summary)
    report.warnings += sources.warnings
    return concluded(report, sources.plan, History(sources.plan), allow)


def compared_in_parts(sources: Sources, scene: Scene, reader: StateReader) -> Report:
    engine, plan = sources.engine, sources.plan
    sources.allow_for(reader.plans())
    files = logs_of(reader, scene.name)
    parts = engine.parts_for(2 * log_work_bytes(files, scene))  # Each row is held as served and recomputed.
    logs, plans = deal_logs(
        engine, reader, files, parts, lambda records: hashed_parts([Column.ints(records.call)], parts)
    )
    stored = StoredReads(sources, scene, reader)
    tables, trials = stored.tables, Trials(sources, reader, plans)

    def work(desk: Desk) -> list[object]:
        asker = Asker(desk, tables)
        report = compared(
            plan,
            scene.name,
            PartReader(reader, plans, asker),
            PartHistory(plan, asker),
            partial(PartRecords, asker),
        )
        packed = carrier({}, report=join_bytes([pickle.dumps(report)]))
        return [Piece(desk.part.number // _REPORTS_MERGED_BY_A_TASK, _REPORTS, packed), *asker.served]

    finished = run_in_rounds(engine, [logs], work, lambda round: [*stored.serve(round), *trials.serve(round)])
    report = reduce(Report.merged, engine.step(finished.results, _merged_reports, 1).notes(Report))
    report.warnings += tallied(note for note in finished.notes(Served) if not note.is_pinned).warnings
    return report


def _merged_reports(part: Part) -> Emitted:
    """A report has examples, which may be long lists, so the driver cannot hold one for every part."""
    reports = [pickle.loads(table["report"][0].as_py()) for table in part.tables(_REPORTS)]
    return [reduce(Report.merged, reports)] if reports else []


def _fits_one_task(sources: Sources, scene: Scene, reader: StateReader) -> bool:
    read = sources_read(scene, with_labels=False)
    needed = needed_bytes(sources.plan, read, scene, state=reader.place, enough=sources.engine.task_bytes)
    return reads_only_files(sources.plan, read) and needed <= sources.engine.task_bytes
