"""Two sides' values for the same rows, counted and measured into a report."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skewless.consistency.causes import Blame, Root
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
    differing,
    json_value,
    period_for,
    periods,
    tolerance_of,
    within,
)
from skewless.feature_defs.plan import Plan
from skewless.pipelines.columns import Column
from skewless.pipelines.jit import Bools, Ints


@dataclass(frozen=True)
class Sides:
    """Only the `known` rows count, and for some features only those in `compared`. `describe` names a row."""

    online: Mapping[str, Column]
    offline: Mapping[str, Column]
    time_ms: Ints
    known: Bools
    compared: Mapping[str, Bools]
    describe: Callable[[int], Example]


class Witness(NamedTuple):
    """The value that a finding shows as its example."""

    row: int
    feature: str
    root: Root


class Comparison:
    """`cases` are the rows in which any value differs. Blame is given for those rows, in that order.

    `listed_differs` marks the rows in which that is one of the scene's own features.
    """

    def __init__(self, plan: Plan, report: Report, sides: Sides) -> None:
        self._report, self._sides = report, sides
        self._mismatched: dict[str, Bools] = {}
        self._differs, self.listed_differs = np.zeros((2, len(sides.known)), np.bool_)
        for name, found in report.all_features.items():
            if name in sides.online and name in sides.offline:
                self._compare(name, found, tolerance_of(plan, report.scene, name))
        self.cases: Ints = np.flatnonzero(self._differs)
        self._rows_of: dict[str, Bools] = {}
        self.witnesses: dict[str, Witness] = {}
        known_ms = sides.time_ms[sides.known]
        report.rows = len(known_ms)
        report.period_ms = period_for(int(np.ptp(known_ms))) if len(known_ms) else 0

    @property
    def mismatching(self) -> list[str]:
        return list(self._mismatched)

    def add_feature(self, name: str, blame: Blame, subject_of: Callable[[Root], str]) -> None:
        found = self._report.features.get(name) or self._report.inputs[name]
        counted = self._mismatched[name][self.cases]
        blame = {root: rows & counted for root, rows in blame.items() if (rows & counted).any()}
        found.causes = _counts(blame, lambda root: root.cause)
        found.roots = _counts(blame, lambda root: root.feature)
        self._measure(name, found)
        for place in self._earliest(counted):
            causes = dict.fromkeys(root.cause for root, rows in blame.items() if rows[place])
            found.examples.append({**self._example(name, int(self.cases[place])), "causes": list(causes)})
        for root, rows in blame.items():
            finding = self.add_finding(Finding(root.cause, subject_of(root)), self.cases[rows])
            finding.features.setdefault(root.feature, 0)
            counts = finding.features if root.feature == name else finding.affected
            counts[name] = max(counts.get(name, 0), int(rows.sum()))
            shown = self.witnesses.get(finding.title)
            if shown is None or (root.feature == name and shown.root.feature != shown.feature):
                row = int(self.cases[self._earliest(rows)[0]])
                self.witnesses[finding.title] = Witness(row, name, root)
                finding.examples = [{**self._example(name, row), "feature": name}]

    def add_finding(self, finding: Finding, rows: Ints) -> Finding:
        """The report's finding of this cause and subject, which now has these rows too."""
        self._rows_of.setdefault(finding.title, np.zeros(len(self._differs), np.bool_))[rows] = True
        return self._report.findings.setdefault(finding.title, finding)

    def finish(self, unverified: Bools) -> None:
        report, sides = self._report, self._sides
        listed = (rows for name, rows in self._mismatched.items() if name in report.features)
        mismatched = np.logical_or.reduce([unverified, *listed])
        report.mismatched_rows = int(mismatched.sum())
        by_cause: dict[str, Bools] = {}
        for key, finding in report.findings.items():
            finding.rows = int(self._rows_of[key].sum())
            by_cause[finding.cause] = self._rows_of[key] | by_cause.get(finding.cause, False)
        known = np.flatnonzero(sides.known)
        for start_ms, places in periods(sides.time_ms[known], max(report.period_ms, 1)).items():
            rows = known[places]
            causes = {cause: count for cause, its in by_cause.items() if (count := int(its[rows].sum()))}
            report.over_time[start_ms] = PeriodCounts(len(rows), int(mismatched[rows].sum()), causes)

    def _example(self, name: str, row: int) -> Example:
        sides = self._sides
        values = {
            "served": json_value(sides.online[name], row),
            "recomputed": json_value(sides.offline[name], row),
        }
        return sides.describe(row) | values

    def _compare(self, name: str, found: FeatureFindings, tolerance: Mapping[str, float]) -> None:
        online, offline = self._sides.online[name], self._sides.offline[name]
        compared = self._compared(name)
        differs = compared & differing(online, offline)
        self._differs |= differs
        if name in self._report.features:
            self.listed_differs |= differs
        mismatched = differs & ~within(online, offline, **tolerance) if tolerance else differs
        found.compared, found.tolerated = int(compared.sum()), int(differs.sum() - mismatched.sum())
        if mismatched.any():
            self._mismatched[name] = mismatched

    def _compared(self, name: str) -> Bools:
        return self._sides.known & self._sides.compared.get(name, True)

    def _measure(self, name: str, found: FeatureFindings) -> None:
        online, offline = self._sides.online[name], self._sides.offline[name]
        rows = np.flatnonzero(self._mismatched[name])
        differences = Differences(online.take(rows), offline.take(rows))
        vars(found).update(vars(differences.measures()))
        found.over_time = differences.over_time(self._sides.time_ms[rows], self._report.period_ms)
        if online.type == offline.type:
            both = [side.take(np.flatnonzero(self._compared(name))) for side in (online, offline)]
            bins = HistogramBins.of(Column.concat(both))
            found.histogram = Histogram(bins.labels, *(bins.counts(side).tolist() for side in both))

    def _earliest(self, among: Bools) -> list[int]:
        """One for each time, since the winners of one request tend to tell the same story."""
        places = np.flatnonzero(among)
        _, firsts = np.unique(self._sides.time_ms[self.cases[places]], return_index=True)
        return places[firsts[:MAX_EXAMPLES]].tolist()


def _counts(blame: Blame, key: Callable[[Root], str]) -> dict[str, int]:
    joined: dict[str, Bools] = {}
    for root, rows in blame.items():
        joined[key(root)] = rows | joined.get(key(root), False)
    return {name: int(rows.sum()) for name, rows in joined.items()}
