"""Checks the test cases in a project's tests/ folder against its plan, ready for `skewless test` to run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from skewless.errors import InputError
from skewless.feature_defs.parsing import (
    AlreadyReported,
    ConfigEntry,
    ConfigPlace,
    MapNode,
    Mistakes,
    Namespace,
    Node,
    as_written,
    read_case_files,
)
from skewless.feature_defs.plan import Plan
from skewless.pipelines.columns import Column
from skewless.pipelines.intake import typed_value
from skewless.pipelines.specs import Scene

_EXPECT = "expect"
_DEFAULT_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Expectation:
    """The value that one feature should have in one row of a case. `value` is a column of one row."""

    place: ConfigPlace
    row: int
    feature: str
    value: Column


@dataclass(frozen=True)
class Case:
    """One test case: rows for the sources in `data`, requests in `rows`, and the features to expect.

    Scalars in `data` and `rows` are still text. They are read by their declared types, as in a CSV file.
    """

    name: str
    place: ConfigPlace
    scene: Scene
    data: Mapping[str, list[object]]
    rows: list[object]
    expectations: list[Expectation]
    tolerance: float


def read_cases(folder: Path, plan: Plan) -> list[Case]:
    """Returns a project's cases. Raises `DefinitionError` for mistakes, and `InputError` if it has none."""
    mistakes, cases = Mistakes(), []
    for entries in read_case_files(folder / "tests", mistakes):
        for name, place in entries.places.items():
            with mistakes.at(place):
                cases.append(_case(name, entries[name], plan, mistakes))
    mistakes.raise_if_any()
    if not cases:
        raise InputError(f"{folder / 'tests'} holds no cases; `skewless init` writes a project that has one")
    return cases


def _case(name: str, entry: ConfigEntry, plan: Plan, mistakes: Mistakes) -> Case:
    scene = _scene(entry, plan, mistakes)
    leaves = Namespace("source", dict(plan.locations))
    leaves.hints = dict.fromkeys(plan.sources.keys() - plan.locations, "give rows to the union's members")
    leaves.pick(entry.part("data").places, mistakes)
    rows: list[MapNode] = entry["rows"]
    expectations = []
    for index, row in enumerate(rows):
        if _EXPECT in row.pairs:
            line, expected = row.pairs[_EXPECT]
            with mistakes.at(place := entry.place.child(_EXPECT, line)):
                expectations += _expectations(expected, place, index, scene, mistakes)
    if not any(_EXPECT in row.pairs for row in rows):
        raise InputError(f"the case checks nothing; give a row `{_EXPECT}: {{feature: value}}`")
    data = {leaf: list(map(as_written, entry.part("data").get(leaf, ()))) for leaf in plan.locations}
    given: list[object] = [
        {k: as_written(v) for k, (_, v) in row.pairs.items() if k != _EXPECT} for row in rows
    ]
    return Case(
        name, entry.place, scene, data, given, expectations, entry.get("tolerance", _DEFAULT_TOLERANCE)
    )


def _scene(entry: ConfigEntry, plan: Plan, mistakes: Mistakes) -> Scene:
    if "scene" not in entry and len(plan.scenes) != 1:
        raise InputError(f"the case needs `scene`, as the project has {len(plan.scenes)} of them")
    with mistakes.at(entry.place_of("scene")):
        return plan.scene(entry["scene"] if "scene" in entry else next(iter(plan.scenes)))
    raise AlreadyReported


def _expectations(
    node: Node, at: ConfigPlace, row: int, scene: Scene, mistakes: Mistakes
) -> list[Expectation]:
    if not isinstance(node, MapNode) or not node.pairs:
        raise InputError("expected a mapping of `feature: value`")
    types, found = Namespace("feature", dict(scene.features), within=f"scene {scene.name!r}"), []
    for feature, (line, value) in node.pairs.items():
        with mistakes.at(place := at.child(feature, line)):
            found.append(
                Expectation(place, row, feature, typed_value(as_written(value), types[feature], feature))
            )
    return found
