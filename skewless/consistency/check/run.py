"""The check job: compares every winner's served row, bit for bit, with what a backfill gives."""

from pathlib import Path

from skewless.consistency.check.comparison import period_of
from skewless.consistency.check.diagnosis import Diagnosis, WinnerCounts, blank_report
from skewless.consistency.differences import Rates, Report, judge
from skewless.errors import InputError
from skewless.feature_defs.plan import Plan
from skewless.offline.engines import FOREVER_MS, Compute, Span, add_up, hash_partitions
from skewless.offline.index import IndexedHistory
from skewless.offline.lookup import (
    History,
    LoggedWins,
    PlanLogs,
    StateReader,
    log_work_bytes,
    needed_bytes,
    partition_logs,
    select_logs,
)
from skewless.offline.output import discard
from skewless.offline.samples import SamplesJob
from skewless.pipelines.columns import Column
from skewless.pipelines.formats.stage_logs import Records
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins import joined_impressions
from skewless.pipelines.specs import Scene, sources_read

_LEFT_OUT = {
    "request_lost": "their request's record is missing from the logs",
    "values_gone": "their served values were gone when they won",
}


def run_check(
    history: History,
    compute: Compute,
    scene: str,
    state: Path | str,
    allow: Rates | None = None,
    days: range | None = None,
) -> Report:
    """As `check`, on the engine that `compute` picks. With `days`, only their requests are checked."""
    plan, spec = history.plan, history.plan.scene(scene)
    if days:
        with compute.open(in_memory=False) as engine:
            indexed = IndexedHistory(history.on(engine), Span.of_days(days))
            report = check(plan, scene, state, indexed, allow)
        report.warnings += indexed.index_warnings
        return report
    return compute.run(
        lambda engine: check(plan, scene, state, history.on(engine), allow),
        lambda enough: needed_bytes(
            plan, sources_read(spec, with_labels=True), spec, state=state, enough=enough
        ),
    )


def check(plan: Plan, scene: str, state: Path | str, history: History, allow: Rates | None = None) -> Report:
    """Returns the report on the requests in the history's span.

    `allow` has the share of rows that may differ, by cause. It only reads `state`, so a server may be writing
    there.
    """
    spec, reader = plan.scene(scene), StateReader(state)
    history.allow_for(reader.plans())

    def job() -> Report:
        report = _compare(plan, spec, reader, history)
        if report.rows and spec.impressions is not None:
            _extend_funnel(report, spec, reader, history)
        return report

    report = history.run(job)
    judge(report, plan, allow or {})
    report.warnings = list(
        dict.fromkeys([*_gaps(report, spec, history.span), *report.warnings, *history.warnings])
    )
    return report


def logs_by_call(history: History, reader: StateReader, scene: Scene) -> list[PlanLogs]:
    """Reads the scene's logs in the history's span, so that all records of a call share a partition."""
    if isinstance(history, IndexedHistory):
        index = history.logs(reader, scene.name, history.span)
        parts = index.parts_with(index.request_ids(history.span))
    else:
        parts = select_logs(reader, scene.name)
    # A row is held twice: as it was served, and as it is offline.
    partitions = history.engine.partitions_for(2 * log_work_bytes(parts, scene))

    def route(records: Records) -> Ints:
        return hash_partitions([Column.ints(records.call)], partitions)

    by_plan = partition_logs(history.engine, reader, scene.name, parts, partitions, route)
    return [logs.within(history.span) for logs in by_plan]


def _compare(plan: Plan, scene: Scene, reader: StateReader, history: History) -> Report:
    counted, winners = [], []
    archive = history.archive(reader) if isinstance(history, IndexedHistory) else reader
    for logs in logs_by_call(history, reader, scene):
        wins = logs.records.map(LoggedWins.of)
        if logs.counts.wins:
            diagnosis = Diagnosis(plan, logs, wins, archive, history)
            cases, counts = diagnosis.count()
            counted.append((diagnosis, cases, counts))
        winners.append(counts.winners if logs.counts.wins else wins.map(WinnerCounts.of).total())
    period_ms = period_of(
        add_up([Span(FOREVER_MS, -FOREVER_MS), *(counts.rows.span for *_, counts in counted)])
    )
    report = add_up(
        [blank_report(plan, scene), *(one.report(cases, counts, period_ms) for one, cases, counts in counted)]
    )
    if winners:
        total = add_up(winners)
        report.funnel = {"requests": total.requests, "winners": total.winners}
        report.left_out = {reason: count for reason in _LEFT_OUT if (count := getattr(total, reason))}
    return report


def _extend_funnel(report: Report, scene: Scene, reader: StateReader, history: History) -> None:
    """Follows the winners on to impressions and samples."""
    try:
        result = SamplesJob(scene, reader, until_ms=None)(history, discard, history.span)
    except InputError as error:
        report.warnings.append(f"the funnel ends at the winners, as samples cannot be built: {error}")
        return
    summary = (
        result.summary if history.span == Span() else add_up(map(result.counts_of_day, history.span.days))
    )
    joined = joined_impressions(summary["impressions"], summary["left_out"])
    report.funnel |= {"impressions": summary["impressions"], "joined": joined}
    report.funnel |= {"samples": summary["samples"], "verified": summary["verified"]}


def _gaps(report: Report, scene: Scene, span: Span) -> list[str]:
    """Says what the check could not cover."""
    gaps = [
        f"{count:,} winners were left out: {_LEFT_OUT[reason]}" for reason, count in report.left_out.items()
    ]
    if not report.rows:
        when = "" if span == Span() else " on these days"
        return [
            f"the state has no winners of scene {scene.name!r}{when}; run replay, or serve and report wins",
            *gaps,
        ]
    partial = [name for name, found in report.features.items() if found.compared < report.rows]
    if across := [name for name in partial if name in scene.across]:
        gaps.append(f"compared in audited requests only, as they need every candidate: {', '.join(across)}")
    if added := [name for name in partial if name not in scene.across]:
        gaps.append(f"not compared in rows served without them or their inputs: {', '.join(added)}")
    return gaps
