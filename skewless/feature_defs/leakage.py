"""Warns of a label whose own column feeds a feature."""

from collections.abc import Iterator, Mapping

from skewless.feature_defs.plan import Location
from skewless.pipelines.expressions import names_in
from skewless.pipelines.specs import Aggregation, Group, Scene, Source


def leakage_warnings(scene: Scene, locations: Mapping[str, Location]) -> Iterator[tuple[str, str]]:
    """Each leaking feature with its warning.

    A log row that holds its own outcome was completed after its time. With no `arrival` or `delay`, a
    backfill sees that outcome from the row's time on, which serving never can.
    """
    if scene.impressions is None:
        return
    for label_name, label in scene.labels.items():
        if label.source is not None:
            continue
        shown = scene.impressions.source.leaves
        outcome = {origin for leaf in shown for origin in _origins(leaf, names_in(label.of), locations)}
        for read in scene.reads:
            for feature in read.features:
                if leak := _leak(read.group, feature, outcome, locations):
                    yield feature, _warning(scene.name, feature, label_name, *leak)


def _warning(scene: str, feature: str, label: str, source: str, column: str) -> str:
    return (
        f"possible leakage in scene {scene!r}: {feature!r} aggregates {column!r}, which gives the label "
        f"{label!r}, and the source {source!r} has no `arrival` or `delay`; "
        "set one to say when the outcome became known"
    )


def _leak(
    group: Group, feature: str, outcome: set[tuple[str, str]], locations: Mapping[str, Location]
) -> tuple[str, str] | None:
    """The source and the raw field through which the feature sees the outcome too soon."""
    if not isinstance(group.features[feature], Aggregation):
        return None
    for leaf in group.source.leaves:
        if leaf.arrival is None and not leaf.delay_ms:
            names = [*group.columns_read(feature), *names_in(leaf.where)]
            if shared := outcome & _origins(leaf, names, locations):
                return leaf.name, min(shared)[1]
    return None


def _origins(leaf: Source, names: list[str], locations: Mapping[str, Location]) -> set[tuple[str, str]]:
    """The raw fields behind `names`, each with where it is read: two sources may share a file or a topic."""
    needed = leaf.with_inputs(names)
    paths = {leaf.fields[name].path if name in leaf.fields else leaf.columns[name].path for name in needed}
    location = locations[leaf.name]
    homes = [f"source {leaf.name}", *location.paths, *([f"topic {location.topic}"] if location.topic else [])]
    return {(home, path) for home in homes for path in paths if path is not None}
