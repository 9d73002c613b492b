"""The check job: compares every winner's served row, bit for bit, with what a backfill gives."""

from pathlib import Path

from skewless.consistency.check.comparison import period_of
from skewless.consistency.check.diagnosis import Diagnosis, WinnerCounts, blank_report
from skewless.consistency.differences import Rates, Report, judge
from skewless.errors import InputError
from skewless.feature_defs.plan import Plan
from skewless.offline.engines import FOREVER_MS, Compute, Engine, Span, add_up, hash_partitions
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
from skewless.pipelines.joins import joined_impressions
from skewless.pipelines.specs import Scene, sources_read

_LEFT_OUT = {
    "request_lost": "their request's record is missing from the logs",
    "values_gone": "their served values were gone when they won",
}


def run_check(
    history: History, compute: Compute, scene: str, state: Path | str, allow: Rates | None = None
) -> Report:
    """As `check`, on the engine that `compute` picks."""
    plan, spec = history.plan, history.plan.scene(scene)
    return compute.run(
        lambda engine: check(plan, scene, state, history.on(engine), allow),
        lambda enough: needed_bytes(
            plan, sources_read(spec, with_labels=True), spec, state=state, enough=enough
        ),
    )


def check(plan: Plan, scene: str, state: Path | str, history: History, allow: Rates | None = None) -> Report:
    """Returns the report. `allow` has the share of rows that may differ, by cause.

    It only reads `state`, so a server may be writing there.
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
    report.warnings = list(dict.fromkeys([*_gaps(report, spec), *report.warnings, *history.warnings]))
    return report


def logs_by_call(engine: Engine, reader: StateReader, scene: Scene) -> list[PlanLogs]:
    """Reads the scene's logs so that all records of a call share a partition."""
    files = select_logs(reader, scene.name)
    partitions = engine.partitions_for(
        2 * log_work_bytes(files, scene)
    )  # A row is held as served and offline.
    return partition_logs(
        engine,
        reader,
        scene.name,
        files,
        partitions,
        lambda records: hash_partitions([Column.ints(records.call)], partitions),
    )


def _compare(plan: Plan, scene: Scene, reader: StateReader, history: History) -> Report:
    counted, winners = [], []
    for logs in logs_by_call(history.engine, reader, scene):
        wins = logs.records.map(LoggedWins.of)
        if logs.counts.wins:
            diagnosis = Diagnosis(plan, logs, wins, reader, history)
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
        summary = SamplesJob(scene, reader, until_ms=None)(history, discard, Span()).summary
    except InputError as error:
        report.warnings.append(f"the funnel ends at the winners, as samples cannot be built: {error}")
        return
    joined = joined_impressions(summary["impressions"], summary["left_out"])
    report.funnel |= {"impressions": summary["impressions"], "joined": joined}
    report.funnel |= {"samples": summary["samples"], "verified": summary["verified"]}


def _gaps(report: Report, scene: Scene) -> list[str]:
    """Says what the check could not cover."""
    gaps = [
        f"{count:,} winners were left out: {_LEFT_OUT[reason]}" for reason, count in report.left_out.items()
    ]
    if not report.rows:
        return [
            f"the state has no winners of scene {scene.name!r}; run replay, or serve and report wins",
            *gaps,
        ]
    partial = [name for name, found in report.features.items() if found.compared < report.rows]
    if across := [name for name in partial if name in scene.across]:
        gaps.append(f"compared in audited requests only, as they need every candidate: {', '.join(across)}")
    if added := [name for name in partial if name not in scene.across]:
        gaps.append(f"not compared in rows served without them or their inputs: {', '.join(added)}")
    return gaps
