"""Which of a scene's values rest on which."""

from collections.abc import Iterable, Mapping
from graphlib import TopologicalSorter

from skewless.pipelines.specs.definitions import GroupRead, Scene, Source
from skewless.pipelines.specs.expressions import names_in


def reads_by_feature(scene: Scene) -> dict[str, GroupRead]:
    return {name: read for read in scene.reads for name in read.features}


def direct_inputs(scene: Scene) -> dict[str, list[str]]:
    """What each feature is looked up by, or computed from."""
    inputs = {name: list(read.group.bindings) for name, read in reads_by_feature(scene).items()}
    return inputs | {name: names_in(expr) for name, expr in scene.derived.items()}


def evaluation_order(scene: Scene) -> list[GroupRead | str]:
    """The scene's groups and derived features, each after all that it rests on."""
    stored, inputs = reads_by_feature(scene), direct_inputs(scene)
    steps: dict[tuple[bool, str], GroupRead | str] = {}
    for name in TopologicalSorter(inputs).static_order():
        if name in stored:
            steps.setdefault((True, stored[name].group.name), stored[name])
        elif name in inputs:
            steps[False, name] = name
    return list(steps.values())


def upstream_of(inputs: Mapping[str, list[str]], name: str) -> set[str]:
    """All that `name` rests on, given `direct_inputs` its scene."""
    found: set[str] = set()
    more = {name}
    while more := {input for one in more for input in inputs.get(one, ())} - found:
        found |= more
    return found


def downstream_of(scene: Scene, names: Iterable[str], *, given: Iterable[str] = ()) -> set[str]:
    """`names`, and all that is computed from them or looked up by them. What is `given` rests on nothing."""
    needs, found, known = direct_inputs(scene), set(names), set(given)
    while more := {name for name, inputs in needs.items() if not found.isdisjoint(inputs)} - found - known:
        found |= more
    return found


def varying_by_candidate(scene: Scene) -> set[str]:
    """The columns and features that may differ within a request."""
    return downstream_of(scene, [*scene.candidate, *scene.across])


def sources_read(scene: Scene, *, with_labels: bool) -> list[Source]:
    """Those of its groups and, `with_labels`, of its impressions and labels."""
    parts = (scene.impressions, *scene.labels.values()) if with_labels else ()
    joined = [part.source for part in parts if part and part.source]
    return [*(read.group.source for read in scene.reads), *joined]
