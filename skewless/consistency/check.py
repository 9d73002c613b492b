"""Offline against online: every winner's served row, compared bit for bit with what a backfill gives."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skewless.consistency.cells import differing, iso_time, json_value
from skewless.consistency.findings import MAX_EXAMPLES, Example, FeatureFindings, Report
from skewless.consistency.lineage import stored_features
from skewless.consistency.recomputed import RecomputedRows, recomputed_rows
from skewless.consistency.served import Evidence, ServedRows, served_rows, suspects
from skewless.feature_defs.plan import Plan
from skewless.offline.history import History
from skewless.offline.state_reader import StateReader
from skewless.offline.winners import Winners, rebuild_winners
from skewless.pipelines.kernel import Bools, Ints
from skewless.pipelines.specs import Scene

_LEFT_OUT = {
    "request_lost": "their request's record is missing from the logs",
    "values_gone": "their served values were gone when they won",
}


def check(plan: Plan, scene: str, state: Path | str, history: History) -> Report:
    """Only reads `state`, so a writer may be live."""
    present = plan.scene(scene)
    features = {name: FeatureFindings() for name in present.features}
    inputs = {name: FeatureFindings() for name in stored_features(present) if name not in features}
    report = Report(scene, plan.fingerprint, features, inputs)
    reader = StateReader(state)
    for logs in reader.logs(scene):
        winners = rebuild_winners(reader, logs)
        _count(report.left_out, "request_lost", winners.lost)
        _count(report.left_out, "values_gone", int(winners.values_gone.sum()))
        if rows := int(winners.digest.valid.sum()):
            _count(report.plans, logs.plan.fingerprint, rows)
            report.rows += rows
            served = served_rows(reader.place, logs, winners)
            recomputed = recomputed_rows(present, logs, winners, history)
            report.warnings += served.warnings + recomputed.warnings
            _Comparison(present, logs.scene, winners, served, recomputed).add_to(report)
    report.warnings = list(dict.fromkeys(_gaps(report, present) + report.warnings + history.warnings))
    return report


@dataclass(frozen=True)
class _Comparison:
    """The two sides, for the winners that one plan served."""

    present: Scene
    as_served: Scene
    winners: Winners
    served: ServedRows
    recomputed: RecomputedRows

    def add_to(self, report: Report) -> None:
        known = self.winners.digest.valid
        unverified = known & ~self.winners.verified
        mismatched = unverified.copy()
        findings = report.features | report.inputs
        for name in findings.keys() & self.served.columns.keys() & self.recomputed.columns.keys():
            differs = self._compare(name, known, findings[name])
            if name in report.features:
                mismatched |= differs
        report.mismatched_rows += int(mismatched.sum())
        report.unverified_rows += int(unverified.sum())
        rows = self._earliest(unverified, MAX_EXAMPLES - len(report.unverified_examples))
        report.unverified_examples += map(self._example, rows)
        counts = np.bincount(self.served.evidence[known], minlength=len(Evidence)).tolist()
        for evidence in Evidence:
            _count(report.evidence, evidence.name.lower(), counts[evidence])
        for name in findings.keys() & suspects(self.as_served):
            findings[name].suspected += counts[Evidence.NONE]

    def _compare(self, name: str, known: Bools, found: FeatureFindings) -> Bools:
        served, recomputed = self.served.columns[name], self.recomputed.columns[name]
        compared = known & self.recomputed.has_all_candidates if name in self.present.across else known
        mismatched = compared & differing(served, recomputed)
        found.compared += int(compared.sum())
        found.mismatched += int(mismatched.sum())
        _count(found.causes, "unexplained", int(mismatched.sum()))
        found.examples += [
            {
                **self._example(row),
                "served": json_value(served, row),
                "recomputed": json_value(recomputed, row),
            }
            for row in self._earliest(mismatched, MAX_EXAMPLES - len(found.examples))
        ]
        return mismatched

    def _earliest(self, among: Bools, count: int) -> list[int]:
        rows: Ints = np.flatnonzero(among)
        return rows[np.argsort(self.winners.time_ms[rows], kind="stable")[:count]].tolist()

    def _example(self, row: int) -> Example:
        return {
            "request_id": json_value(self.winners.request_id, row),
            "request_time": iso_time(int(self.winners.time_ms[row])),
            "key": {name: json_value(self.winners.columns[name], row) for name in self.as_served.key},
            "evidence": Evidence(self.served.evidence[row]).name.lower(),
        }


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
    if report.plans.keys() - {report.plan}:
        gaps.append("some rows were served under other definitions; a feature that has changed since differs")
    return gaps


def _count(counts: dict[str, int], name: str, more: int) -> None:
    if more:
        counts[name] = counts.get(name, 0) + more
