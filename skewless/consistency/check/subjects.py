"""Names what a root cause is a problem of: a source, a group, a feature or the scene."""

from dataclasses import replace
from typing import Literal, NamedTuple

from skewless.consistency.causes import Root
from skewless.feature_defs.plan import Plan, diff_plans
from skewless.pipelines.specs import Group, reads_by_feature


class Subject(NamedTuple):
    kind: Literal["source", "group", "feature", "scene"]
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


class Subjects:
    """Finds subjects for the rows that one plan `served`. Roots of one cause and subject are one finding."""

    def __init__(self, present: Plan, served: Plan, scene: str) -> None:
        self._scene = scene
        self._now, self._then = (reads_by_feature(plan.scene(scene)) for plan in (present, served))
        changes = () if present.fingerprint == served.fingerprint else diff_plans(served, present)
        self._changes = {
            (one.what, one.name): one.details or (one.kind,) for one in changes if one.kind != "moved"
        }

    def of(self, root: Root) -> Subject:
        if root.cause == "degraded":
            return Subject("scene", self._scene)
        if (read := self._then.get(root.feature)) is None:
            return Subject("feature", root.feature)
        if root.cause == "definition_changed":
            return self._redefined(root.feature, read.group)
        if root.cause in ("store_fault", "unexplained"):
            return Subject("group", read.group.name)
        return Subject("source", read.group.source.name)

    def changes_of(self, subject: Subject) -> tuple[str, ...]:
        """Returns how the present definition differs from the one that served."""
        return self._changes.get(subject, ())

    def _redefined(self, name: str, then: Group) -> Subject:
        """Returns the stored feature's group or source if only that has changed, and else the feature."""
        now = self._now[name].group if name in self._now else None
        if now is None or now.features[name] != then.features[name]:
            return Subject("feature", name)
        group_is_same = replace(now, name=then.name, source=then.source, features=then.features) == then
        if now.source.name != then.source.name or (now.source == then.source and not group_is_same):
            wider = [Subject("group", then.name)]
        else:
            wider = [
                Subject("source", one.name) for one in (then.source, *then.source.leaves) if group_is_same
            ]
        return next(filter(self.changes_of, wider), Subject("feature", name))
