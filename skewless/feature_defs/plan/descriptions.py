"""Describes a compiled plan, as data and as text. This is what `skewless plan` prints."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from skewless.feature_defs.expressions import to_text
from skewless.feature_defs.parsing import format_duration
from skewless.feature_defs.plan.definition_text import (
    impressions_text,
    key_text,
    label_text,
    negatives_text,
    source_texts,
    stored_text,
    window_text,
)
from skewless.feature_defs.plan.records import Plan
from skewless.pipelines.aggregation.state import state_fingerprint
from skewless.pipelines.specs import Aggregation, Group, GroupRead, Lookup, Scene, Source

Description = dict[str, Any]


def describe(plan: Plan) -> Description:
    """Describes the plan in plain dicts, lists and scalars, ready for JSON."""
    return {
        "plan": plan.fingerprint,
        "sources": {name: _source(plan, source) for name, source in plan.sources.items()},
        "groups": {name: _group(plan, group) for name, group in plan.groups.items()},
        "features": {
            name: {"expr": derived.text, "needs": [*derived.needs.values()], **_about(plan, "feature", name)}
            for name, derived in plan.features.items()
        },
        "scenes": {name: _scene(plan, scene) for name, scene in plan.scenes.items()},
        "warnings": list(plan.warnings),
    }


def _about(plan: Plan, kind: str, name: str) -> Description:
    about = plan.about[kind][name]
    return {**asdict(about), "tags": list(about.tags)}


def _source(plan: Plan, source: Source) -> Description:
    location = plan.locations.get(source.name)
    return {
        "kind": source.declared_kind,
        "settings": source_texts(source),
        "columns": {name: str(type) for name, type in source.types.items()},
        "paths": list(location.paths) if location else [],
        "topic": location.topic if location else None,
        **_about(plan, "source", source.name),
    }


def _group(plan: Plan, group: Group) -> Description:
    features = {
        name: {**_stored(spec), **_about(plan, "feature", name)} for name, spec in group.features.items()
    }
    return {
        "source": group.source.name,
        "key": dict(zip(group.key, group.bindings, strict=True)),
        "ttl_ms": group.ttl_ms,
        "state": state_fingerprint(group),
        "features": features,
        **_about(plan, "group", group.name),
    }


def _stored(spec: Aggregation | Lookup) -> Description:
    described = {"type": str(spec.type), "definition": stored_text(spec)}
    if isinstance(spec, Lookup):
        return described
    return {**described, "window": window_text(spec.window), **asdict(spec.window)}


def _scene(plan: Plan, scene: Scene) -> Description:
    return {
        **{
            part: {name: str(type) for name, type in getattr(scene, part).items()}
            for part in ("request", "candidate", "features", "win")
        },
        "key": list(scene.key),
        "reads": [_read(read) for read in scene.reads],
        "derived": {
            name: {"type": str(expr.type), "expr": to_text(expr), "across": name in scene.across}
            for name, expr in scene.derived.items()
        },
        "impressions": scene.impressions and impressions_text(scene.impressions),
        "labels": {
            name: {"type": str(label.type), "definition": label_text(label)}
            for name, label in scene.labels.items()
        },
        "negatives": scene.negatives and negatives_text(scene.negatives),
        "audit": scene.audit,
        **_about(plan, "scene", scene.name),
    }


def _read(read: GroupRead) -> Description:
    return {"group": read.group.name, "stage": read.stage, "features": list(read.features)}


def render_description(description: Description) -> str:
    """Formats the result of `describe` as text for a terminal."""
    blocks = [[f"plan {description['plan']}"]]
    blocks += [list(_source_lines(name, source)) for name, source in description["sources"].items()]
    blocks += [list(_group_lines(name, group)) for name, group in description["groups"].items()]
    blocks += [list(_scene_lines(name, description)) for name in description["scenes"]]
    if unused := _unused(description):
        blocks.append([f"used by no scene: {', '.join(unused)}"])
    return "\n\n".join("\n".join(block) for block in blocks)


def _heading(title: str, described: Description) -> str:
    return f"{title}  (owner: {described['owner']})" if described["owner"] else title


def _source_lines(name: str, source: Description) -> Iterator[str]:
    yield _heading(f"source {name}: {source['kind']}", source)
    places = {"path": ", ".join(source["paths"]), "topic": source["topic"]}
    rows = {**places, **source["settings"], "columns": _typed_names(source["columns"])}
    yield from _aligned([(key, text) for key, text in rows.items() if text])


def _group_lines(name: str, group: Description) -> Iterator[str]:
    ttl = f", ttl {format_duration(group['ttl_ms'])}" if group["ttl_ms"] else ""
    yield _heading(f"group {name}: from {group['source']}, {key_text(group['key'])}{ttl}", group)
    features = group["features"].items()
    yield from _aligned(
        [(key, spec["type"], spec["definition"], spec.get("window", "")) for key, spec in features]
    )


def _scene_lines(name: str, description: Description) -> Iterator[str]:
    scene = description["scenes"][name]
    yield _heading(f"scene {name}", scene)
    rows = [("request", _typed_names(scene["request"])), ("candidate", _typed_names(scene["candidate"]))]
    rows += [("key", ", ".join(scene["key"])), ("features", _typed_names(scene["features"]))]
    for read in scene["reads"]:
        key = key_text(description["groups"][read["group"]]["key"])
        rows.append((f"{read['stage']} stage", f"{read['group']}, {key}: {', '.join(read['features'])}"))
    for feature, derived in scene["derived"].items():
        stage = "rank_win stage" if derived["across"] else "derived"
        rows.append((stage, f"{feature}: {derived['type']} = {derived['expr']}"))
    rows += [("win", _typed_names(scene["win"])), ("impressions", scene["impressions"])]
    rows += [
        ("label", f"{key}: {spec['type']} = {spec['definition']}") for key, spec in scene["labels"].items()
    ]
    rows += [("negatives", scene["negatives"]), ("audit", f"{scene['audit']:g} of requests")]
    yield from _aligned([row for row in rows if row[1]])


def _unused(description: Description) -> list[str]:
    used: set[str] = set()
    for scene in description["scenes"].values():
        used.update(scene["derived"], *(read["features"] for read in scene["reads"]))
    stored = (name for group in description["groups"].values() for name in group["features"])
    return [name for name in (*stored, *description["features"]) if name not in used]


def _typed_names(types: dict[str, str]) -> str:
    return ", ".join(f"{name}: {type}" for name, type in types.items())


def _aligned(rows: Sequence[tuple[str, ...]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()
