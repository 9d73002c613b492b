"""Compares two sides' values for the same rows.

`count` looks at every row, and keeps the cases: the rows that differ or do not verify. `describe` looks only
at the cases, once their causes are known. What either finds in a partition adds up to the whole.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from skewless.consistency.causes import Blame, Root
from skewless.consistency.check.online_side import Evidence
from skewless.consistency.differences import (
    MAX_EXAMPLES,
    Differences,
    Example,
    FeatureFindings,
    Finding,
    Histogram,
    HistogramBins,
    PeriodCounts,
    Report,
    binned_values,
    differing,
    json_value,
    period_for,
    periods,
    tolerance_of,
    within,
)
from skewless.feature_defs.parsing.schema import CAUSES
from skewless.feature_defs.plan import Plan
from skewless.offline.engines import Partitioned, Span, stable_sample
from skewless.pipelines.columns import Column, sort_order
from skewless.pipelines.intake.values import iso_time
from skewless.pipelines.jit import Bools, Ints

Key = TypeVar("Key")

_ROWS_FOR_BINS = 10_000


class RowLabels(NamedTuple):
    """What names each row in an example. `call` and `position` order the rows of one time."""

    request_id: Column
    key: Mapping[str, Column]
    time_ms: Ints
    call: Ints
    position: Ints
    evidence: Ints | None = None

    def example(self, row: int, **values: object) -> Example:
        example = Example(
            request_id=json_value(self.request_id, row),
            request_time=iso_time(self.time_ms[row]),
            key={name: json_value(column, row) for name, column in self.key.items()},
            **({} if self.evidence is None else {"evidence": Evidence(self.evidence[row]).name.lower()}),
            **values,
        )
        example.order = int(self.time_ms[row]), int(self.call[row]), int(self.position[row])
        return example

    def in_order(self, rows: Ints) -> Ints:
        return rows[sort_order([Column.ints(of[rows]) for of in (self.time_ms, self.call, self.position)])]


class Sides(NamedTuple):
    """Both sides of some rows.

    Only the `known` rows count, and for some features only those in `compared`.
    """

    online: Mapping[str, Column]
    offline: Mapping[str, Column]
    labels: RowLabels
    known: Bools
    unverified: Bools
    compared: Mapping[str, Bools]

    def compared_rows(self, name: str) -> Bools:
        return self.known & self.compared.get(name, True)

    def example(self, name: str, row: int, **more: object) -> Example:
        served, recomputed = (json_value(side[name], row) for side in (self.online, self.offline))
        return self.labels.example(row, served=served, recomputed=recomputed, **more)


@dataclass(frozen=True)
class RowCounts:
    """Counts the known rows in all, by feature, and by period. Periods may be shorter than in the report."""

    rows: int
    unverified: int
    span: Span
    by_period: Mapping[int, int]
    compared: Mapping[str, int]
    tolerated: Mapping[str, int]
    mismatching: frozenset[str]


class Witness(NamedTuple):
    """The value that a finding shows as its example. The one of the lowest `rank` is kept.

    `row` is whatever the job keeps of that row, to look up the events behind it.
    """

    rank: tuple[object, ...]
    root: Root
    example: Example
    row: Any

    def merged(self, other: "Witness") -> "Witness":
        return min(self, other, key=lambda witness: witness.rank)


@dataclass(frozen=True)
class CaseFindings:
    """The part of a report that the cases give, and a witness for each finding by its title."""

    report: Report
    witnesses: dict[str, Witness]


@dataclass(frozen=True)
class Comparison:
    """Compares the features of the `blank` report.

    Rows that do not verify for no known reason are `untraced`.
    """

    blank: Report
    tolerances: Mapping[str, Mapping[str, float]]
    untraced: Finding | None = None

    @staticmethod
    def of(plan: Plan, blank: Report, untraced: Finding | None = None) -> "Comparison":
        return Comparison(
            blank, {name: tolerance_of(plan, blank.scene, name) for name in blank.all_features}, untraced
        )

    def count(self, sides: Sides) -> tuple[Ints, RowCounts]:
        """Returns the rows that are cases, and the counts of all rows."""
        is_case, compared, tolerated, mismatching = sides.unverified.copy(), {}, {}, set()
        for name, differs, mismatched in self._differences(sides):
            is_case |= differs
            compared[name], tolerated[name] = (
                int(sides.compared_rows(name).sum()),
                int(differs.sum() - mismatched.sum()),
            )
            mismatching |= {name} if mismatched.any() else set()
        span = Span.of(known_ms := sides.labels.time_ms[sides.known])
        by_period = {start: len(rows) for start, rows in periods(known_ms, max(period_of(span), 1)).items()}
        unverified = int(sides.unverified.sum())
        return np.flatnonzero(is_case), RowCounts(
            len(known_ms), unverified, span, by_period, compared, tolerated, frozenset(mismatching)
        )

    def counted(self, counts: RowCounts, period_ms: int) -> Report:
        """Returns the report as far as the total counts give it."""

        def features(names: Iterable[str]) -> dict[str, FeatureFindings]:
            return {
                n: FeatureFindings(compared=counts.compared.get(n, 0), tolerated=counts.tolerated.get(n, 0))
                for n in names
            }

        over_time: dict[int, PeriodCounts] = {}
        for start_ms, rows in counts.by_period.items():
            over_time.setdefault(start_ms - start_ms % period_ms, PeriodCounts()).rows += rows
        return replace(
            self.blank,
            features=features(self.blank.features),
            inputs=features(self.blank.inputs),
            rows=counts.rows,
            unverified_rows=counts.unverified,
            period_ms=period_ms,
            over_time=over_time,
        )

    def describe(
        self,
        period_ms: int,
        subject_of: Callable[[Root], object],
        cases: Sides,
        blame: Mapping[str, Blame],
        keep: Callable[[int], object] = int,
    ) -> CaseFindings:
        """Measures the cases, and counts them by cause and by finding. `keep` gives a witness its row."""
        found = _CaseReport(Report(self.blank.scene, self.blank.plan), cases, period_ms)
        listed_differs, is_mismatched = np.zeros(len(cases.known), np.bool_), cases.unverified.copy()
        for name, differs, mismatched in self._differences(cases):
            if is_listed := name in self.blank.features:
                listed_differs |= differs
                is_mismatched |= mismatched
            if mismatched.any():
                feature = found.add_feature(
                    name, mismatched, blame[name], subject_of, list(self.tolerances).index(name)
                )
                (found.report.features if is_listed else found.report.inputs)[name] = feature
        if self.untraced is not None:
            found.add_untraced(
                self.untraced, cases.unverified & ((cases.labels.evidence == Evidence.NONE) | ~listed_differs)
            )
        return found.finish(is_mismatched, keep)

    def _differences(self, sides: Sides) -> Iterable[tuple[str, Bools, Bools]]:
        """Yields each feature that both sides have, where it differs, and where beyond its tolerance."""
        for name, tolerance in self.tolerances.items():
            if name in sides.online and name in sides.offline:
                online, offline = sides.online[name], sides.offline[name]
                differs = sides.compared_rows(name) & differing(online, offline)
                yield name, differs, differs & ~within(online, offline, **tolerance) if tolerance else differs


class _CaseReport:
    """Builds the `CaseFindings` of one partition."""

    def __init__(self, report: Report, cases: Sides, period_ms: int) -> None:
        self.report, self._cases, self._period_ms = report, cases, period_ms
        self._rows_of: dict[str, Bools] = {}
        self._witnesses: dict[str, Witness] = {}

    def add_feature(
        self, name: str, mismatched: Bools, blame: Blame, subject_of: Callable[[Root], object], place: int
    ) -> FeatureFindings:
        cases, rows = self._cases, np.flatnonzero(mismatched)
        blame = {root: own & mismatched for root, own in blame.items() if (own & mismatched).any()}
        differences = Differences(cases.online[name].take(rows), cases.offline[name].take(rows))
        by_cause = _united(blame, lambda root: root.cause)
        found = FeatureFindings(
            **vars(differences.measures()),
            causes=_counts(by_cause),
            roots=_counts(_united(blame, lambda root: root.feature)),
            over_time=differences.over_time(cases.labels.time_ms[rows], self._period_ms),
        )
        # One example for each time, since the winners of one request tend to tell the same story.
        rows = cases.labels.in_order(rows)
        for row in rows[np.unique(cases.labels.time_ms[rows], return_index=True)[1][:MAX_EXAMPLES]].tolist():
            causes = [cause for cause in CAUSES if cause in by_cause and by_cause[cause][row]]
            found.examples.append(cases.example(name, row, causes=causes))
        findings = {
            root: self._add_finding(Finding(root.cause, str(subject_of(root))), own)
            for root, own in blame.items()
        }
        for root, own in blame.items():
            finding, row = findings[root], int(rows[own[rows].argmax()])
            finding.features.setdefault(root.feature, 0)
            is_own = root.feature == name
            alike = [
                blame[one] for one in blame if findings[one] is finding and (one.feature == name) == is_own
            ]
            (finding.features if is_own else finding.affected)[name] = int(np.logical_or.reduce(alike).sum())
            example = cases.example(name, row, feature=name)
            witness = Witness((not is_own, place, root.feature, example.order), root, example, row)
            self._witnesses[finding.title] = witness.merged(self._witnesses.get(finding.title, witness))
        return found

    def add_untraced(self, blank: Finding, untraced: Bools) -> None:
        rows = self._cases.labels.in_order(np.flatnonzero(untraced))
        self.report.untraced_rows = len(rows)
        if len(rows):
            examples = [self._cases.labels.example(row) for row in rows[:MAX_EXAMPLES].tolist()]
            self._add_finding(Finding(blank.cause, blank.subject), untraced).examples = examples

    def finish(self, is_mismatched: Bools, keep: Callable[[int], object]) -> CaseFindings:
        report = self.report
        report.mismatched_rows = int(is_mismatched.sum())
        for title, finding in report.findings.items():
            finding.rows = int(self._rows_of[title].sum())
        by_cause = _united(self._rows_of, lambda title: report.findings[title].cause)
        for start_ms, rows in periods(self._cases.labels.time_ms, self._period_ms).items():
            causes = {cause: count for cause, own in by_cause.items() if (count := int(own[rows].sum()))}
            report.over_time[start_ms] = PeriodCounts(0, int(is_mismatched[rows].sum()), causes)
        return CaseFindings(
            report, {title: one._replace(row=keep(one.row)) for title, one in self._witnesses.items()}
        )

    def _add_finding(self, finding: Finding, rows: Bools) -> Finding:
        """Returns the report's finding of this cause and subject, which now has these rows too."""
        self._rows_of[finding.title] = rows | self._rows_of.get(finding.title, False)
        return self.report.findings.setdefault(finding.title, finding)


def period_of(span: Span) -> int:
    """Returns the length of the periods that a report on rows in this span counts by, or 0 if it has none."""
    return 0 if span.is_empty else period_for(span.last_ms - span.first_ms)


def add_histograms(report: Report, sides: Partitioned[Sides], names: Collection[str]) -> None:
    """Gives these features a histogram of all compared rows. A sample of those sets the bins."""
    total = report.rows

    def sample(own: Sides) -> dict[str, tuple[Column, bool]]:
        rows = stable_sample(
            [Column.ints(own.labels.call), Column.ints(own.labels.position)], _ROWS_FOR_BINS, total
        )
        return {
            name: (
                Column.concat(
                    [
                        binned_values(side[name]).take(rows[own.compared_rows(name)[rows]])
                        for side in (own.online, own.offline)
                    ]
                ),
                bool(own.online[name].children),
            )
            for name in names
            if own.online[name].type == own.offline[name].type
        }

    samples = sides.map(sample).collect()
    bins = {
        name: HistogramBins.of(Column.concat([one[name][0] for one in samples]), are_lengths=are_lengths)
        for name, (_, are_lengths) in samples[0].items()
    }

    def count(own: Sides) -> dict[str, Ints]:
        return {
            name: np.array(
                [
                    its.counts(binned_values(side[name]).take(np.flatnonzero(own.compared_rows(name))))
                    for side in (own.online, own.offline)
                ]
            )
            for name, its in bins.items()
        }

    for name, counts in sides.map(count).total().items():
        report.all_features[name].histogram = Histogram(bins[name].labels, *counts.tolist())


def _united(rows_of: Mapping[Key, Bools], group_of: Callable[[Key], str]) -> dict[str, Bools]:
    united: dict[str, Bools] = {}
    for key, rows in rows_of.items():
        united[group_of(key)] = rows | united.get(group_of(key), False)
    return united


def _counts(rows_of: Mapping[str, Bools]) -> dict[str, int]:
    return {name: int(rows.sum()) for name, rows in rows_of.items()}
