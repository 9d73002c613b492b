"""Checks the winners that one plan served: builds both sides of each, and finds why they differ."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from skewless.consistency.causes import (
    Blame,
    Cases,
    Events,
    RequestedValue,
    Root,
    SourceComparison,
    lags,
    trace_causes,
)
from skewless.consistency.check.comparison import (
    CaseFindings,
    Comparison,
    RowCounts,
    RowLabels,
    Sides,
    Witness,
    add_histograms,
)
from skewless.consistency.check.offline_side import AuditedCandidates, OfflineSide, RecomputedRows
from skewless.consistency.check.online_side import Evidence, ServedRows, audited_rows, served_rows, suspects
from skewless.consistency.check.scores import ScoreCheck, rescore
from skewless.consistency.check.subjects import Subjects
from skewless.consistency.differences import FeatureFindings, Finding, Report, differing
from skewless.feature_defs.parsing.schema import Cause
from skewless.feature_defs.plan import Plan
from skewless.offline.engines import Partitioned, add_up, take_rows
from skewless.offline.lookup import (
    ArchiveFeatures,
    History,
    LoggedWins,
    LookupCounts,
    PlanLogs,
    SceneRows,
    StateReader,
    Winners,
    compute_features,
    rebuild_served,
)
from skewless.pipelines.formats.encoding import FrameKind
from skewless.pipelines.formats.stage_logs import logged_types
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import Scene, reads_by_feature


class CheckedRows(NamedTuple):
    """Both sides of some winners, their pins, and the other candidates of those that were audited."""

    sides: Sides
    pins: Ints
    candidates: AuditedCandidates | None

    def take(self, rows: Ints) -> "CheckedRows":
        sides, candidates = take_rows(self.sides, rows), self.candidates
        if candidates is not None:
            candidates = take_rows(candidates, np.flatnonzero(np.isin(candidates.call, sides.labels.call)))
        return CheckedRows(sides, self.pins[rows], candidates)


@dataclass(frozen=True)
class WinnerCounts:
    """Counts what the logs hold, and the winners that cannot be compared."""

    requests: int = 0
    winners: int = 0
    request_lost: int = 0
    values_gone: int = 0

    @staticmethod
    def of(wins: LoggedWins) -> "WinnerCounts":
        return WinnerCounts(
            len(wins.logs.requests.call), len(wins) + wins.lost, wins.lost, int((~wins.digest.valid).sum())
        )


@dataclass(frozen=True)
class PlanCounts:
    """All that one pass over a plan's winners finds. `evidence` counts them by each kind of `Evidence`."""

    winners: WinnerCounts
    rows: RowCounts
    evidence: Ints
    lookups: LookupCounts
    scores: ScoreCheck | None
    store_errors: frozenset[str]


def blank_report(plan: Plan, scene: Scene) -> Report:
    features = {name: FeatureFindings() for name in scene.features}
    inputs = {name: FeatureFindings() for name in reads_by_feature(scene) if name not in features}
    return Report(scene.name, plan.fingerprint, features, inputs)


class Diagnosis:
    """Holds both sides of the `wins` that one plan logged, under the present `plan`."""

    def __init__(
        self, plan: Plan, logs: PlanLogs, wins: Partitioned[LoggedWins], reader: StateReader, history: History
    ) -> None:
        self._present, self._logs, self._wins, self._place = (
            plan.scene(logs.scene.name),
            logs,
            wins,
            reader.place,
        )
        self._archive, self._sources = (
            ArchiveFeatures(history.engine, reader, history.span),
            SourceComparison(history, logs, reader),
        )
        self.subjects = Subjects(plan, logs.plan, logs.scene.name)
        untraced = Finding(
            "store_fault" if logs.scene.stored_at("impression") else "unexplained", f"scene {logs.scene.name}"
        )
        self._comparison = Comparison.of(plan, blank_report(plan, self._present), untraced)
        self.winners = rebuild_served(logs.scene, wins, self._archive)
        self._served = served_rows(
            logs.scene, wins, self.winners, self._place, self._archive, has_audits=logs.counts.audits > 0
        )
        self._offline = OfflineSide(self._present, logs, wins, history)
        self.rows = Partitioned.together(
            [self.winners, self._served, self._offline.rows],
            partial(_checked_rows, self._present, logs.scene),
        )

    def count(self) -> tuple[Partitioned[CheckedRows], PlanCounts]:
        """Makes one pass over all winners. Returns the cases, and the total counts."""
        comparison, place = self._comparison, self._place

        def count(
            rows: CheckedRows, wins: LoggedWins, winners: Winners, served: ServedRows, offline: RecomputedRows
        ) -> tuple[CheckedRows, PlanCounts]:
            cases, counts = comparison.count(rows.sides)
            evidence = np.bincount(served.evidence[rows.sides.known], minlength=len(Evidence))
            scores = rescore(place, wins.logs.scene, winners, rows.sides.labels)
            return rows.take(cases), PlanCounts(
                WinnerCounts.of(wins),
                counts,
                evidence,
                offline.lookups,
                scores,
                frozenset(served.store_errors),
            )

        cases, counts = Partitioned.together(
            [self.rows, self._wins, self.winners, self._served, self._offline.rows], count
        ).persist()
        return cases, add_up(counts)

    def report(self, cases: Partitioned[CheckedRows], counts: PlanCounts, period_ms: int) -> Report:
        """Returns the report on this plan's winners, from what `count` gave."""
        report = self._comparison.counted(counts.rows, period_ms)
        report.plans = {self._logs.plan.fingerprint: report.rows} if report.rows else {}
        report.evidence = {
            kind.name.lower(): int(counts.evidence[kind]) for kind in Evidence if counts.evidence[kind]
        }
        for name in report.all_features.keys() & suspects(self._logs.scene):
            report.all_features[name].suspected = int(counts.evidence[Evidence.NONE])
        if counts.rows.mismatching or counts.rows.unverified:
            report = add_up([report, self._describe(cases, counts.rows, period_ms)])
        if counts.rows.mismatching:
            add_histograms(report, self.rows.map(lambda own: own.sides), counts.rows.mismatching)
        report.scores = counts.scores.findings if counts.scores else None
        report.warnings = [
            *(
                f"the store could not help to trace unverified rows: {error}"
                for error in sorted(counts.store_errors)
            ),
            *self._offline.warnings(counts.lookups),
            *self._sources.warnings,
            *(counts.scores.warnings() if counts.scores else ()),
        ]
        return report

    def blame(self, rows: Partitioned[CheckedRows]) -> Partitioned[dict[str, Blame]]:
        """Returns, for every value that both sides have, the roots of its differences in these rows."""
        present, scene = self._present, self._logs.scene
        cases = rows.map(
            lambda own: Cases(own.sides.online, own.sides.offline, own.sides.labels.time_ms, own.pins)
        )
        across = self._blame_across(rows) if self._offline.has_candidates else None

        def with_former_columns(own: Cases, blame: dict[str, Blame]) -> dict[str, Blame]:
            # The ranker supplied these then, and now they are features.
            names = scene.columns.keys() & own.offline.keys() - present.columns.keys()
            return blame | {
                n: {Root("definition_changed", n): differing(own.served[n], own.offline[n])} for n in names
            }

        return cases.combine(trace_causes(present, scene, cases, self._sources, across), with_former_columns)

    def events(self, name: str, row: CheckedRows, cause: Cause | None = None) -> Events | None:
        """Returns the source rows behind a feature of one row, or None if it is not a stored feature."""
        if (read := reads_by_feature(self._logs.scene).get(name)) is None:
            return None
        keys = {binding: row.sides.online[binding] for binding in read.group.bindings}
        return Events(
            self._sources,
            RequestedValue(read, name, keys, int(row.sides.labels.time_ms[0]), int(row.pins[0])),
            cause,
        )

    def _describe(self, cases: Partitioned[CheckedRows], counts: RowCounts, period_ms: int) -> Report:
        comparison, subject_of = self._comparison, self.subjects.of

        def describe(own: CheckedRows, blame: Mapping[str, Blame]) -> CaseFindings:
            return comparison.describe(
                period_ms,
                subject_of,
                own.sides,
                blame,
                lambda row: own._replace(candidates=None).take(np.array([row])),
            )

        blame = self.blame(cases) if counts.mismatching else cases.map(lambda _: dict[str, Blame]())
        found = cases.combine(blame, describe).total()
        for title in sorted(found.witnesses):
            self._add_proof(found.report.findings[title], found.witnesses[title], counts.rows)
        return found.report

    def _add_proof(self, finding: Finding, witness: Witness, winners: int) -> None:
        """Gives a finding its example, and the changes, events and lags behind it."""
        scene, root, subject = self._logs.scene, witness.root, self.subjects.of(witness.root)
        finding.examples = [witness.example]
        if root.cause == "definition_changed":
            finding.changes = self.subjects.changes_of(subject)
        elif subject.kind == "source" and (events := self.events(root.feature, witness.row, root.cause)):
            witness.example["events"] = events.to_json()
        if root.cause == "late_data":
            source = reads_by_feature(scene)[root.feature].group.source
            finding.lags = {
                lag.source: lag for lag in lags(scene, source, self.winners, winners, self._sources)
            }

    def _blame_across(self, rows: Partitioned[CheckedRows]) -> Partitioned[dict[str, Blame]]:
        """A rank may differ because of any candidate, so the losers of audited calls are traced as well."""
        scene, candidates = self._logs.scene, rows.map(_candidates_of)
        logged = {*scene.logged_per_request, *logged_types(scene, FrameKind.CANDIDATES)}
        given = candidates.map(lambda own: SceneRows(own.logged, own.time_ms, own.pins, own.call_codes))
        cases = candidates.combine(
            compute_features(scene, logged, given, self._archive),
            lambda own, served: Cases(served.columns, own.offline, own.time_ms, own.pins, own.call_codes),
        )
        return rows.combine(
            trace_causes(self._present, scene, cases, self._sources), partial(_winners_blame, scene)
        )


def _checked_rows(
    present: Scene, scene: Scene, winners: Winners, served: ServedRows, offline: RecomputedRows
) -> CheckedRows:
    key, known = {name: winners.columns[name] for name in scene.key}, winners.digest.valid
    labels = RowLabels(winners.request_id, key, winners.time_ms, winners.call, winners.index, served.evidence)
    audited = dict.fromkeys(present.across, offline.has_all_candidates)
    return CheckedRows(
        Sides(served.columns, offline.columns, labels, known, known & ~winners.verified, audited),
        winners.pin,
        offline.candidates,
    )


def _candidates_of(rows: CheckedRows) -> AuditedCandidates:
    assert rows.candidates is not None
    return rows.candidates


def _winners_blame(scene: Scene, rows: CheckedRows, blame: Mapping[str, Blame]) -> dict[str, Blame]:
    """Picks the winners' share of their candidates' blame. A winner that was not audited gets none."""
    labels, candidates, records = rows.sides.labels, _candidates_of(rows), np.full(len(rows.pins), -1)
    audited, places = audited_rows(labels.call, labels.position, candidates.call, candidates.position)
    records[audited] = places
    return {
        name: {root: np.append(own, False)[records] for root, own in blame.get(name, {}).items()}
        for name in scene.across
    }
