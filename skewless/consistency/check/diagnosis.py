"""The winners that one plan served: both sides of each, and the causes of their differences."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from skewless.consistency.causes import Blame, Cases, Events, Records, Root, Tracer
from skewless.consistency.check.offline_side import recomputed_rows, rivals_of
from skewless.consistency.check.online_side import Evidence, audited_rows, served_rows
from skewless.consistency.differences import Example, differing, json_value, taken
from skewless.feature_defs.plan import Change, Plan, diff_plans
from skewless.offline.lookup import History, SceneLogs, StateReader, Winners, features_at
from skewless.pipelines.intake.values import iso_time
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import Group, reads_by_feature

RecordsOf = Callable[[Plan, Plan, History, StateReader], Records]


class Diagnosis:
    def __init__(
        self,
        plan: Plan,
        logs: SceneLogs,
        winners: Winners,
        reader: StateReader,
        history: History,
        records: RecordsOf = Records,
    ) -> None:
        self._plan, self._present, self._history = plan, plan.scene(logs.scene.name), history
        self._stored = reads_by_feature(logs.scene)
        self.logs, self.winners = logs, winners
        self.records = records(plan, logs.plan, history, reader)
        self.served = served_rows(reader, logs, winners)
        self.recomputed = recomputed_rows(self._present, logs, winners, history)

    @property
    def warnings(self) -> list[str]:
        return self.served.warnings + self.recomputed.warnings + self.records.warnings

    def blame(self, rows: Ints) -> dict[str, Blame]:
        """For every value that both sides have, the roots of its differences in the given rows."""
        served, offline = taken(self.served.columns, rows), taken(self.recomputed.columns, rows)
        cases = Cases(served, offline, self.winners.time_ms[rows], self.winners.pin[rows])
        across = (name for name in self.logs.scene.across if name in offline)
        across_differs = any(differing(served[name], offline[name]).any() for name in across)
        tracer = Tracer(self._present, self.logs.scene, cases, self.records)
        traced = tracer.trace(self._blame_across(rows) if across_differs else {})
        for name in self.logs.scene.columns.keys() & offline.keys() - self._present.columns.keys():
            # The ranker supplied it then, and now it is a feature.
            traced[name] = {Root("definition_changed", name): differing(served[name], offline[name])}
        return traced

    def subject_of(self, root: Root) -> str:
        """What a root is a problem of. Roots of one cause and subject are one finding."""
        read = self._stored.get(root.feature)
        if root.cause == "degraded":
            return f"scene {self._present.name}"
        if read is None:
            return f"feature {root.feature}"
        if root.cause == "definition_changed":
            return self._redefined(root.feature, read.group)
        if root.cause in ("store_fault", "unexplained"):
            return f"group {read.group.name}"
        return f"source {read.group.source.name}"

    def changes_of(self, subject: str) -> tuple[str, ...]:
        """How the present definition differs from the one that served."""
        change = self._changes.get(subject)
        return () if change is None or change.kind == "moved" else change.details or (change.kind,)

    def events(self, name: str, row: int) -> Events | None:
        """None for a feature that is not stored, and where the sources' rows are not at hand."""
        if name not in self._stored or not self._history.is_whole:
            return None
        read, winners = self._stored[name], self.winners
        keys = {name: self.served.columns[name].slice(row, row + 1) for name in read.group.bindings}
        return Events(self.records, read, name, keys, int(winners.time_ms[row]), int(winners.pin[row]))

    def describe(self, row: int) -> Example:
        return {
            "request_id": json_value(self.winners.request_id, row),
            "request_time": iso_time(self.winners.time_ms[row]),
            "key": {name: json_value(self.winners.columns[name], row) for name in self.logs.scene.key},
            "evidence": Evidence(self.served.evidence[row]).name.lower(),
        }

    def _redefined(self, name: str, group: Group) -> str:
        """The widest definition whose change is the whole of a stored feature's."""
        of_feature, of_group = f"feature {name}", f"group {group.name}"
        own = set(self.changes_of(of_feature))
        if own and own <= set(self.changes_of(of_group)):
            return of_group
        if not all(line.startswith("source: ") for line in own):
            return of_feature
        sources = (f"source {source.name}" for source in (group.source, *group.source.leaves))
        return next(filter(self.changes_of, sources), of_feature)

    @cached_property
    def _changes(self) -> dict[str, Change]:
        return {f"{change.what} {change.name}": change for change in diff_plans(self.logs.plan, self._plan)}

    def _blame_across(self, rows: Ints) -> dict[str, Blame]:
        """A rank differs because of any candidate, so the losers of audited calls are traced as well."""
        scene, offline = self.logs.scene, self.recomputed.candidates
        if offline is None:
            return {}
        rivals = rivals_of(self.logs)
        served = features_at(
            scene,
            rivals.columns,
            rivals.time_ms,
            self.records.stored,
            pins=rivals.pins,
            requests=rivals.calls,
        )
        cases = Cases(served.columns, offline, rivals.time_ms, rivals.pins, rivals.calls)
        blame = Tracer(self._present, scene, cases, self.records).trace({})
        records = np.full(len(self.winners.call), -1)
        audited, places = audited_rows(self.winners, self.logs.candidates)
        records[audited] = places
        return {
            name: {
                root: np.append(found, False)[records[rows]] for root, found in blame.get(name, {}).items()
            }
            for name in scene.across
        }
