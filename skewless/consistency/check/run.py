"""Offline against online: every winner's served row, compared bit for bit with what a backfill gives."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from skewless.consistency.causes import Records, lags
from skewless.consistency.check.comparison import Comparison, Sides
from skewless.consistency.check.diagnosis import Diagnosis, RecordsOf
from skewless.consistency.check.online_side import Evidence, suspects
from skewless.consistency.check.scores import rescored
from skewless.consistency.differences import MAX_EXAMPLES, FeatureFindings, Finding, Rates, Report, judge
from skewless.errors import InputError
from skewless.feature_defs.plan import Plan
from skewless.offline.lookup import History, StateReader, rebuild_winners
from skewless.offline.samples import build_samples
from skewless.pipelines.joins import joined_impressions
from skewless.pipelines.specs import Scene, reads_by_feature

_MAX_EVENTS = 4
_LEFT_OUT = {
    "request_lost": "their request's record is missing from the logs",
    "values_gone": "their served values were gone when they won",
}


def check(plan: Plan, scene: str, state: Path | str, history: History, allow: Rates | None = None) -> Report:
    """Only reads `state`, so a writer may be live. `allow` has allowed shares of rows, by cause."""
    has_samples = plan.scene(scene).impressions is not None
    reader = StateReader(state)
    history.allow_for(reader.plans())
    report = compared(plan, scene, reader, history)
    if report.rows and has_samples:
        follow_to_samples(
            report, lambda: build_samples(plan, scene, history, state=state, until_ms=None).summary
        )
    return concluded(report, plan, history, allow)


def compared(
    plan: Plan, scene: str, reader: StateReader, history: History, records: RecordsOf = Records
) -> Report:
    """Counts, measures and causes for the calls that `reader` has. Such reports can be merged."""
    report = _blank(plan, scene)
    for logs in reader.logs(scene):
        winners, part = rebuild_winners(reader, logs), _blank(plan, scene)
        part.funnel = {"requests": len(logs.requests.call), "winners": len(winners.call) + winners.lost}
        part.left_out = _nonzero(
            {"request_lost": winners.lost, "values_gone": int(winners.values_gone.sum())}
        )
        if winners.digest.valid.any():
            diagnosis = Diagnosis(plan, logs, winners, reader, history, records)
            _fill(part, plan, diagnosis, history.is_whole)
            part.scores, warnings = rescored(reader.place, logs.scene, winners, diagnosis.describe)
            part.warnings += warnings
        report = report.merged(part)
    return report


def concluded(report: Report, plan: Plan, history: History, allow: Rates | None = None) -> Report:
    judge(report, plan, allow or {})
    gaps = _gaps(report, plan.scene(report.scene))
    report.warnings = list(dict.fromkeys(gaps + report.warnings + history.warnings))
    return report


def _blank(plan: Plan, scene: str) -> Report:
    present = plan.scene(scene)
    features = {name: FeatureFindings() for name in present.features}
    inputs = {name: FeatureFindings() for name in reads_by_feature(present) if name not in features}
    return Report(scene, plan.fingerprint, features, inputs)


def _fill(report: Report, plan: Plan, diagnosis: Diagnosis, has_rows: bool) -> None:
    winners, recomputed, known = diagnosis.winners, diagnosis.recomputed, diagnosis.winners.digest.valid
    audited = dict.fromkeys(plan.scene(report.scene).across, recomputed.has_all_candidates)
    sides = Sides(
        diagnosis.served.columns, recomputed.columns, winners.time_ms, known, audited, diagnosis.describe
    )
    comparison = Comparison(plan, report, sides)
    if comparison.mismatching:
        blame = diagnosis.blame(comparison.cases)
        for name in comparison.mismatching:
            comparison.add_feature(name, blame[name], diagnosis.subject_of)
        _add_proof(report, comparison, diagnosis, has_rows)
    _add_unverified(report, comparison, diagnosis)
    comparison.finish(known & ~winners.verified)
    report.plans = {diagnosis.logs.plan.fingerprint: report.rows}
    report.warnings = diagnosis.warnings


def _add_proof(report: Report, comparison: Comparison, diagnosis: Diagnosis, has_rows: bool) -> None:
    scene = diagnosis.logs.scene
    stored = reads_by_feature(scene)
    for title, (row, _, root) in comparison.witnesses.items():
        finding = report.findings[title]
        if finding.cause == "definition_changed":
            finding.changes = diagnosis.changes_of(finding.subject)
        elif finding.subject.startswith("source ") and (events := diagnosis.events(root.feature, row)):
            finding.examples[0]["events"] = events.behind(finding.cause, _MAX_EVENTS)
        if finding.cause == "late_data" and has_rows:
            found = lags(scene, stored[root.feature].group.source, diagnosis.winners, diagnosis.records)
            finding.lags = {lag.source: lag for lag in found}


def _add_unverified(report: Report, comparison: Comparison, diagnosis: Diagnosis) -> None:
    """A row that does not verify is a finding of its own, unless a feature of it shows why."""
    winners, evidence, scene = diagnosis.winners, diagnosis.served.evidence, diagnosis.logs.scene
    known = winners.digest.valid
    counts = np.bincount(evidence[known], minlength=len(Evidence)).tolist()
    report.evidence = _nonzero({kind.name.lower(): counts[kind] for kind in Evidence})
    features = report.all_features
    for name in features.keys() & suspects(scene):
        features[name].suspected = counts[Evidence.NONE]
    unverified = known & ~winners.verified
    untraced = np.flatnonzero(unverified & ((evidence == Evidence.NONE) | ~comparison.listed_differs))
    report.unverified_rows, report.untraced_rows = int(unverified.sum()), len(untraced)
    if len(untraced):
        finding = Finding(
            "store_fault" if scene.stored_at("impression") else "unexplained", f"scene {scene.name}"
        )
        earliest = untraced[np.argsort(winners.time_ms[untraced], kind="stable")[:MAX_EXAMPLES]]
        comparison.add_finding(finding, untraced).examples = [diagnosis.describe(row) for row in earliest]


def follow_to_samples(report: Report, summary_of_samples: Callable[[], Mapping[str, Any]]) -> None:
    try:
        books = summary_of_samples()
    except InputError as error:
        report.warnings.append(f"the funnel ends at the winners, as samples cannot be built: {error}")
        return
    joined = joined_impressions(books["impressions"], books["left_out"])
    report.funnel |= {"impressions": books["impressions"], "joined": joined}
    report.funnel |= {"samples": books["samples"], "verified": books["verified"]}


def _gaps(report: Report, scene: Scene) -> list[str]:
    """What the check could not cover."""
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


def _nonzero(counts: Mapping[str, int]) -> dict[str, int]:
    return {name: count for name, count in counts.items() if count}
