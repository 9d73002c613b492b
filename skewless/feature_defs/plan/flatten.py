"""Flattens a plan into the settings of each definition and its users, so that two plans can be compared."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from skewless.feature_defs.expressions import parse
from skewless.feature_defs.parsing import format_duration
from skewless.feature_defs.plan import definition_text
from skewless.feature_defs.plan.records import Derived, Plan
from skewless.pipelines.joins import REQUEST_ID
from skewless.pipelines.specs import (
    Aggregation,
    Group,
    Scene,
    Source,
    fingerprint,
    names_in,
    set_fields,
    sources_read,
)

DefinitionKey = tuple[str, str]
"""The kind of a definition, which is one of `KINDS`, and its name."""

KINDS = ("source", "group", "feature", "scene")
STAGE = "stage of "


@dataclass(frozen=True)
class FlatSetting:
    """One setting of a definition. `text` is shown to the user, and `compared` decides whether it changed.

    If `is_logging`, it affects only what is logged, and a change to it leaves existing samples valid.
    """

    text: str
    compared: str
    is_logging: bool = False


class FlatPlan:
    """A plan's definitions, flattened.

    Attributes:
        settings: The settings of each definition, by the name that a diff shows.
        users: For each feature, the features and scenes that refer to it directly.
        scenes: For each definition, the scenes that need it, directly or not.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.settings: dict[DefinitionKey, dict[str, FlatSetting]] = {}
        self.users: dict[str, list[DefinitionKey]] = defaultdict(list)
        self.scenes: dict[DefinitionKey, set[str]] = defaultdict(set)
        for name, scene in plan.scenes.items():
            self.settings["scene", name] = _scene_settings(scene)
            self._add_user(("scene", name), scene.features.keys() - scene.columns.keys())
            for subject in _needed_by(scene):
                self.scenes[subject].add(name)
        for name, source in plan.sources.items():
            self.settings["source", name] = _source_settings(source)
        for name, group in plan.groups.items():
            self.settings["group", name] = _group_settings(group)
            for feature in group.features:
                self.settings["feature", feature] = _stored_settings(group, feature)
                self._add_user(("feature", feature), group.bindings)
        for name, derived in plan.features.items():
            self.settings["feature", name] = _derived_settings(derived)
            self._add_user(("feature", name), derived.needs.values())

    def owner(self, subject: DefinitionKey) -> str | None:
        about = self.plan.about[subject[0]].get(subject[1])
        return about.owner if about else None

    def location(self, subject: DefinitionKey) -> dict[str, FlatSetting]:
        location = self.plan.locations.get(subject[1]) if subject[0] == "source" else None
        if location is None:
            return {}
        settings = set_fields(replace(location, paths=(), written_paths=()))
        return _settings(
            {"path": ", ".join(location.written_paths), **{k: str(v) for k, v in settings.items()}}
        )

    def _add_user(self, user: DefinitionKey, names: Iterable[str]) -> None:
        scenes = [self.plan.scenes[scene] for scene in self.scenes.get(user, ())]
        for name in sorted(set(names)):
            is_hidden = scenes and all(name in scene.columns for scene in scenes)
            if not is_hidden:
                self.users[name].append(user)


def _settings(texts: Mapping[str, str]) -> dict[str, FlatSetting]:
    return {key: FlatSetting(text, text) for key, text in texts.items() if text}


def _needed_by(scene: Scene) -> list[DefinitionKey]:
    sources = sources_read(scene, with_labels=True)
    return [
        ("scene", scene.name),
        *(("source", part.name) for source in sources for part in (source, *source.members)),
        *(("group", read.group.name) for read in scene.reads),
        *(("feature", name) for read in scene.reads for name in read.features),
        *(("feature", name) for name in scene.derived),
    ]


def _source_settings(source: Source) -> dict[str, FlatSetting]:
    columns = {
        f"column {name}": definition_text.column_text(name, column) for name, column in source.columns.items()
    }
    return _settings({"kind": source.declared_kind, **definition_text.source_texts(source), **columns})


def _rows_setting(source: Source, columns: Iterable[str]) -> FlatSetting:
    """Returns the source as far as it affects `columns`, so that adding another column changes nothing."""
    return FlatSetting(source.name, fingerprint(source.narrowed(columns).leaves))


def _group_settings(group: Group) -> dict[str, FlatSetting]:
    key = definition_text.key_text(dict(zip(group.key, group.bindings, strict=True))).removeprefix("key ")
    ttl = format_duration(group.ttl_ms) if group.ttl_ms else ""
    order = "as versions, with 9 before 10" if group.ids_as_versions else ""
    return _settings({"source": group.source.name, "key": key, "ttl": ttl, "order of ids": order})


def _stored_settings(group: Group, feature: str) -> dict[str, FlatSetting]:
    spec = group.features[feature]
    text = definition_text.stored_text(spec)
    if isinstance(spec, Aggregation):
        text += f", {definition_text.window_text(spec.window)}"
    source = _rows_setting(group.source, group.columns_read(feature))
    return {"definition": FlatSetting(text, fingerprint(spec)), **_group_settings(group), "source": source}


def _derived_settings(derived: Derived) -> dict[str, FlatSetting]:
    rebound = ", ".join(f"{written} <- {need}" for written, need in derived.needs.items() if written != need)
    text = " ".join(derived.text.split()) + (f", with {rebound}" if rebound else "")
    uses = {f"fitted {name}": digest for name, digest in derived.fitted.items()}
    uses |= {f"operator {name}": f"version {version}" for name, version in derived.versions.items()}
    return {
        "definition": FlatSetting(text, fingerprint(parse(derived.text), derived.needs)),
        **_settings(uses),
    }


def _scene_settings(scene: Scene) -> dict[str, FlatSetting]:
    parts = {"request column": scene.request, "candidate column": scene.candidate, "win value": scene.win}
    texts = {f"{what} {name}": str(type) for what, types in parts.items() for name, type in types.items()}
    texts |= {"key": ", ".join(scene.key), "features": f"[{', '.join(scene.features)}]"}
    texts["negatives"] = definition_text.negatives_text(scene.negatives) if scene.negatives else ""
    settings = _settings(texts)
    joined = [*scene.key, REQUEST_ID]
    if shown := scene.impressions:
        own = [name for label in scene.labels.values() for name in (*label.match, *names_in(label.of))]
        rows = _rows_setting(shown.source, [*joined, *shown.keep, *own, shown.request_time or ""])
        text = definition_text.impressions_text(shown)
        settings["impressions"] = FlatSetting(text, fingerprint(text, rows.compared))
    for name, label in scene.labels.items():
        columns = [*(label.match or joined), *names_in(label.of, label.where)]
        text = definition_text.label_text(label)
        settings[f"label {name}"] = FlatSetting(
            text, fingerprint(text, label.source and _rows_setting(label.source, columns))
        )
    logging = {STAGE + name: read.stage for read in scene.reads for name in read.features} | {
        "audit": str(scene.audit),
        "when_unavailable": "empty" if scene.degrades else "fail",
    }
    return settings | {key: FlatSetting(text, text, is_logging=True) for key, text in logging.items()}
