"""Which of a scene's values rest on which."""

from collections.abc import Iterable

from skewless.pipelines.expressions import names_in
from skewless.pipelines.specs import Scene


def stored_features(scene: Scene) -> list[str]:
    return [name for read in scene.reads for name in read.features]


def resting_on(scene: Scene, names: Iterable[str], *, given: Iterable[str] = ()) -> set[str]:
    """`names`, and all that is computed from them or looked up by them. What is `given` rests on nothing."""
    needs = {name: set(read.group.bindings) for read in scene.reads for name in read.features}
    needs |= {name: set(names_in(expr)) for name, expr in scene.derived.items()}
    found, known = set(names), set(given)
    while more := {name for name, inputs in needs.items() if inputs & found} - found - known:
        found |= more
    return found
