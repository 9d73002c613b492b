"""Compares two plans for `skewless plan --against`: what changed, who is affected, what must be rebuilt."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from skewless.feature_defs.plan.flatten import KINDS, STAGE, DefinitionKey, FlatPlan, FlatSetting
from skewless.feature_defs.plan.records import Plan
from skewless.pipelines.aggregation.state import state_fingerprint

_VERBS = {
    "added": "added",
    "removed": "removed",
    "changed": "changed in meaning",
    "moved": "read differently",
}


@dataclass(frozen=True)
class Change:
    """One definition that differs between two plans.

    Attributes:
        kind: How it differs. A source has "moved" if only its path, topic or file settings changed.
        what: "source", "group", "feature" or "scene".
        scenes: The scenes that use it.
        owners: Its own owner, and the owners of those scenes.
        rebuild: The stored state or samples that must be rebuilt because of it.
    """

    kind: Literal["added", "removed", "changed", "moved"]
    what: str
    name: str
    details: tuple[str, ...] = ()
    scenes: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()
    rebuild: tuple[str, ...] = ()


def diff_plans(old: Plan, new: Plan) -> list[Change]:
    """Returns the changes from `old` to `new`, ignoring layout, comments, owners, descriptions and tags."""
    return _PlanComparison(old, new).changes()


def summarize_changes(changes: Sequence[Change]) -> dict[str, Any]:
    """Summarises the changes, ready for JSON.

    They are `breaking` if a scene is gone, or if its samples and models must be rebuilt.
    """
    scenes = [change for change in changes if change.what == "scene"]
    return {
        "changed": any(change.kind != "moved" for change in changes),
        "breaking": any(change.kind == "removed" or change.rebuild for change in scenes),
        "scenes": sorted({scene for change in changes for scene in change.scenes}),
        "owners": sorted({owner for change in changes for owner in change.owners}),
        "rebuild": [rebuild for change in changes for rebuild in change.rebuild],
        "changes": list(map(asdict, changes)),
    }


def render_changes(changes: Sequence[Change]) -> str:
    if not changes:
        return "Nothing changed in meaning, and nothing must be rebuilt."
    lines = []
    for change in changes:
        lines.append(f"{change.what} {change.name}: {_VERBS[change.kind]}")
        lines += [f"  {detail}" for detail in change.details]
    summary = summarize_changes(changes)
    lines.append("")
    lines += [f"{key.title()} touched: {', '.join(summary[key]) or 'none'}" for key in ("scenes", "owners")]
    rebuilds = [f"  {rebuild}" for rebuild in summary["rebuild"]]
    return "\n".join([*lines, "Must be rebuilt:" if rebuilds else "Nothing must be rebuilt.", *rebuilds])


class _PlanComparison:
    def __init__(self, old: Plan, new: Plan) -> None:
        self._old, self._new = FlatPlan(old), FlatPlan(new)
        self._old_states = {state_fingerprint(group) for group in old.groups.values()}
        self._details = {
            subject: self._own_details(subject)
            for subject in self._new.settings
            if subject in self._old.settings
        }
        self._stale_scenes = {
            name
            for name in old.scenes.keys() & new.scenes.keys()
            if _sample_settings(self._old.settings["scene", name])
            != _sample_settings(self._new.settings["scene", name])
        }
        self._propagate()

    def _own_details(self, subject: DefinitionKey) -> list[str]:
        """Lists how a definition's own settings changed, apart from changes to its inputs."""
        old, new = self._old.settings[subject], self._new.settings[subject]
        if "source" in old and "source" in new:
            before, after = self._old.plan.sources, self._new.plan.sources
            if before[old["source"].text] == after[new["source"].text]:
                # The feature may read other columns of the source, but the source itself is unchanged.
                new = {**new, "source": old["source"]}
        # Adding or removing a feature also adds or removes its stage, which is not worth reporting.
        implied = {key for key in old.keys() ^ new.keys() if key.startswith(STAGE)}
        old, new = ({key: side[key] for key in side if key not in implied} for side in (old, new))
        return list(_differences(old, new))

    def _propagate(self) -> None:
        """Marks every feature and scene that reads a changed feature as changed too."""
        changed = [
            subject for subject, details in self._details.items() if details and subject[0] == "feature"
        ]
        for _, name in changed:  # The list grows as the change spreads.
            for user in self._new.users.get(name, ()):
                if user in self._details:
                    if user[0] == "scene":
                        self._stale_scenes.add(user[1])
                    elif not self._details[user]:
                        changed.append(user)
                    self._details[user].append(f"uses {name}, which changed")

    def changes(self) -> list[Change]:
        subjects = sorted({*self._old.settings, *self._new.settings}, key=lambda s: (KINDS.index(s[0]), s[1]))
        return [change for subject in subjects if (change := self._change(subject))]

    def _change(self, subject: DefinitionKey) -> Change | None:
        what, name = subject
        if subject not in self._new.settings:
            return Change("removed", what, name, (), *self._touched(subject))
        rebuild = self._rebuild(subject)
        if subject not in self._old.settings:
            definition = self._new.settings[subject].get("definition")
            summary = (definition.text,) if definition else ()
            return Change("added", what, name, summary, *self._touched(subject), rebuild)
        moves = list(_differences(self._old.location(subject), self._new.location(subject)))
        if details := self._details[subject]:
            return Change("changed", what, name, (*details, *moves), *self._touched(subject), rebuild)
        if rebuild:
            return Change(
                "changed", what, name, ("its stored state differs",), *self._touched(subject), rebuild
            )
        return Change("moved", what, name, tuple(moves), *self._touched(subject)) if moves else None

    def _touched(self, subject: DefinitionKey) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Returns the scenes and the owners that a change to this definition affects."""
        sides = (self._old, self._new)
        scenes = sorted({scene for side in sides for scene in side.scenes.get(subject, ())})
        subjects = [subject, *(("scene", scene) for scene in scenes)]
        owners = {owner for side in sides for owner in map(side.owner, subjects) if owner}
        return tuple(scenes), tuple(sorted(owners))

    def _rebuild(self, subject: DefinitionKey) -> tuple[str, ...]:
        what, name = subject
        if what == "group" and state_fingerprint(self._new.plan.groups[name]) not in self._old_states:
            return (f"the stored state of group {name}",)
        if what == "scene" and name in self._stale_scenes:
            return (f"the samples of scene {name}, and models trained on them",)
        return ()


def _sample_settings(settings: dict[str, FlatSetting]) -> dict[str, str]:
    return {key: setting.compared for key, setting in settings.items() if not setting.is_logging}


def _differences(old: dict[str, FlatSetting], new: dict[str, FlatSetting]) -> Iterator[str]:
    for key in {**new, **old}:
        if key not in old:
            yield f"{key}: added, {new[key].text}"
        elif key not in new:
            yield f"{key}: removed, was {old[key].text}"
        elif old[key].compared != new[key].compared:
            was, now = old[key].text, new[key].text
            yield f"{key}: was {was}, now {now}" if was != now else f"{key}: {now}, whose rows changed"
