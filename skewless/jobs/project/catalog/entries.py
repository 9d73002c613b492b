"""Makes a catalog entry for each feature of a plan, and searches the entries."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

from skewless.feature_defs.expressions import Apply, Name, Node, parse
from skewless.feature_defs.plan import FlatPlan, Plan
from skewless.pipelines.specs import Group, fingerprint


@dataclass(frozen=True)
class CatalogEntry:
    """What the catalog says of one feature. The fields' names are the keys of `catalog --json`.

    `scenes` use it, directly or through other features, and `types` and `stages` are those that it has there.
    `needs` are the features that it is made from, and `used_by` those made from it. `same_as` are the
    features that have the same definition.
    """

    name: str
    definition: str
    description: str | None
    owner: str | None
    tags: tuple[str, ...]
    place: str
    group: str | None
    source: str | None
    types: list[str]
    stages: list[str]
    needs: list[str]
    used_by: list[str]
    scenes: list[str]
    scene_owners: list[str]
    deprecated: str | None
    same_as: list[str]

    @property
    def flags(self) -> list[str]:
        raised = {
            "unused": not self.scenes,
            "deprecated": self.deprecated is not None and not self.scenes,
            "deprecated-in-use": self.deprecated is not None and bool(self.scenes),
            "duplicate": bool(self.same_as),
        }
        return [flag for flag, is_raised in raised.items() if is_raised]

    @property
    def searched_text(self) -> str:
        parts = [self.name, self.definition, self.description, self.owner, self.group, self.source]
        return " ".join(filter(None, [*parts, *self.tags, *self.scenes, *self.types, *self.flags])).lower()


def entries_of(plan: Plan) -> list[CatalogEntry]:
    """An entry for each feature, in name order."""
    flat = FlatPlan(plan)
    groups = {name: group for group in plan.groups.values() for name in group.features}
    names = sorted({*groups, *plan.features})
    users = {name: [user for kind, user in flat.users.get(name, ()) if kind == "feature"] for name in names}
    needs: dict[str, list[str]] = {name: [] for name in names}
    for name in names:
        for user in users[name]:
            needs[user].append(name)
    synonyms, uses = _synonyms(plan, groups, needs), _uses(plan)

    def entry(name: str) -> CatalogEntry:
        about, group, settings = plan.about["feature"][name], groups.get(name), flat.settings["feature", name]
        scenes = sorted(flat.scenes.get(("feature", name), ()))
        keyed = f"; {'key ' * bool(group.key)}{settings['key'].text}" if group else ""
        return CatalogEntry(
            name=name,
            definition=settings["definition"].text + keyed,
            description=about.description,
            owner=about.owner,
            tags=about.tags,
            place=about.place,
            group=group.name if group else None,
            source=group.source.name if group else None,
            types=sorted(
                {type for type, _ in uses[name]} or ([str(group.features[name].type)] if group else [])
            ),
            stages=sorted({stage for _, stage in uses[name]}),
            needs=needs[name],
            used_by=sorted(users[name]),
            scenes=scenes,
            scene_owners=sorted({owner for scene in scenes if (owner := flat.owner(("scene", scene)))}),
            deprecated=about.deprecated,
            same_as=[other for other in synonyms[name] if other != name],
        )

    return list(map(entry, names))


def search(entries: Sequence[CatalogEntry], words: Sequence[str]) -> list[CatalogEntry]:
    """The entries that have every word somewhere. Those that match by name come first."""
    wanted = " ".join(words).lower().split()
    found = [entry for entry in entries if all(word in entry.searched_text for word in wanted)]
    return sorted(found, key=lambda entry: -sum(word in entry.name.lower() for word in wanted))


def _uses(plan: Plan) -> dict[str, set[tuple[str, str]]]:
    """Each type and stage that a feature has in some scene."""
    uses = defaultdict(set)
    for scene in plan.scenes.values():
        for read in scene.reads:
            for name, type in read.types.items():
                uses[name].add((str(type), str(read.stage)))
        for name, expr in scene.derived.items():
            uses[name].add((str(expr.type), "rank_win" if name in scene.across else "derived"))
    return uses


def _synonyms(
    plan: Plan, groups: Mapping[str, Group], needs: Mapping[str, list[str]]
) -> dict[str, list[str]]:
    """For each feature, all the features whose definition differs only in names."""
    fingerprints: dict[str, str] = {}

    def of_node(node: Node, bound: Mapping[str, str]) -> str:
        if isinstance(node, Name):
            name = bound.get(node.text, node.text)
            return fingerprints.get(name, name)
        if isinstance(node, Apply):
            return fingerprint(node.operator, node.keywords, [of_node(arg, bound) for arg in node.args])
        return fingerprint(node)

    for name in _in_order(needs):
        if group := groups.get(name):
            bindings = [fingerprints.get(binding, binding) for binding in group.bindings]
            fingerprints[name] = fingerprint(
                group.source.name, group.key, bindings, group.features[name], group.ttl_ms
            )
        else:
            fingerprints[name] = of_node(parse(plan.features[name].text).root, plan.features[name].needs)
    alike = defaultdict(list)
    for name in sorted(fingerprints):
        alike[fingerprints[name]].append(name)
    return {name: alike[hashed] for name, hashed in fingerprints.items()}


def _in_order(needs: Mapping[str, list[str]]) -> Iterator[str]:
    """Sorts features after their inputs. One that is named after the column it reads is not its own input."""
    graph = {name: [need for need in needed if need != name] for name, needed in needs.items()}
    return iter(TopologicalSorter(graph).static_order())
