"""Answers which of a scene's features depend on which."""

from collections.abc import Iterable, Mapping
from graphlib import TopologicalSorter

from skewless.pipelines.specs.definitions import GroupRead, Scene, Source
from skewless.pipelines.specs.expressions import names_in


def reads_by_feature(scene: Scene) -> dict[str, GroupRead]:
    """Maps each stored feature of the scene to the group read that provides it."""
    return {name: read for read in scene.reads for name in read.features}


def direct_inputs(scene: Scene) -> dict[str, list[str]]:
    """Maps each feature to its inputs: a stored feature's keys, or the names in a derived one."""
    inputs = {name: list(read.group.bindings) for name, read in reads_by_feature(scene).items()}
    return inputs | {name: names_in(expr) for name, expr in scene.derived.items()}


def evaluation_order(scene: Scene) -> list[GroupRead | str]:
    """Returns the scene's group reads and derived features, each after all of its inputs."""
    stored, inputs = reads_by_feature(scene), direct_inputs(scene)
    steps: dict[tuple[bool, str], GroupRead | str] = {}
    for name in TopologicalSorter(inputs).static_order():
        if name in stored:
            steps.setdefault((True, stored[name].group.name), stored[name])
        elif name in inputs:
            steps[False, name] = name
    return list(steps.values())


def upstream_of(inputs: Mapping[str, list[str]], name: str) -> set[str]:
    """Returns all that `name` depends on, directly or not. `inputs` comes from `direct_inputs`."""
    found: set[str] = set()
    more = {name}
    while more := {input for one in more for input in inputs.get(one, ())} - found:
        found |= more
    return found


def downstream_of(scene: Scene, names: Iterable[str], *, given: Iterable[str] = ()) -> set[str]:
    """Returns `names` and all the features that depend on them, directly or not.

    Features that are `given` count as having no inputs, so the search does not pass through them.
    """
    inputs_by_name, found, known = direct_inputs(scene), set(names), set(given)
    while (
        more := {name for name, inputs in inputs_by_name.items() if not found.isdisjoint(inputs)}
        - found
        - known
    ):
        found |= more
    return found


def varying_by_candidate(scene: Scene) -> set[str]:
    """Returns the columns and features that may differ between the candidates of a request."""
    return downstream_of(scene, [*scene.candidate, *scene.across])


def sources_read(scene: Scene, *, with_labels: bool) -> list[Source]:
    """Returns the sources of the scene's groups. `with_labels` adds those of its impressions and labels."""
    parts = (scene.impressions, *scene.labels.values()) if with_labels else ()
    joined = [part.source for part in parts if part and part.source]
    return [*(read.group.source for read in scene.reads), *joined]
