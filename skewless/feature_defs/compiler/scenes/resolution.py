"""Resolves the features that one scene lists: finds all that they depend on, and gives each its type."""

from collections.abc import Mapping
from dataclasses import replace

from skewless.errors import InputError, suggest
from skewless.feature_defs.compiler.features import CheckedDerived, CheckedGroup, FeatureCatalog
from skewless.feature_defs.compiler.scenes.stages import stage_of
from skewless.feature_defs.expressions import (
    chained_depth,
    check_types,
    is_across,
    renamed,
    with_across_hoisted,
)
from skewless.feature_defs.parsing import (
    AlreadyReported,
    ConfigPlace,
    Mistakes,
    Namespace,
    in_dependency_order,
)
from skewless.pipelines.columns import TIMESTAMP, DataType, list_of
from skewless.pipelines.specs import REQUEST_TIME, Expr, Group, GroupRead, names_in


class FeatureResolver:
    """Collects a scene's `reads` and `derived` features, in dependency order, as names are resolved.

    A column of the scene hides a feature of the same name. `scene_columns` has the columns of all scenes, so
    that one which this scene lacks is reported as missing and not as misspelt.
    """

    def __init__(
        self,
        columns: Namespace[DataType],
        candidate: frozenset[str],
        scene_columns: frozenset[str],
        catalog: FeatureCatalog,
        mistakes: Mistakes,
    ) -> None:
        self._columns, self._scene_columns = columns, scene_columns
        self._catalog, self._mistakes = catalog, mistakes
        self._per_candidate = set(candidate)
        self._reads: dict[str, GroupRead | None] = {}
        self._read_features: dict[str, list[str]] = {}
        self._depths: dict[str, int] = {}
        self.types: dict[str, DataType | None] = {**columns.values, REQUEST_TIME: TIMESTAMP}
        self.derived: dict[str, Expr] = {}

    @property
    def reads(self) -> tuple[GroupRead, ...]:
        reads = (read for read in self._reads.values() if read is not None)
        return tuple(replace(read, features=tuple(self._read_features[read.group.name])) for read in reads)

    @property
    def across(self) -> tuple[str, ...]:
        """The derived features that look across a request's candidates."""
        return tuple(name for name, expr in self.derived.items() if is_across(expr))

    def resolve(self, name: str, listed_at: ConfigPlace) -> DataType:
        """Adds a feature and its inputs to the scene, and returns its type. `name` may also be a column.

        A column or key that the scene fails to supply is reported at `listed_at`.
        """
        if name not in self.types and name not in self._catalog.features:
            self._unknown(name, listed_at)
        for needed in in_dependency_order(
            [name], self._inputs, self._catalog.places.__getitem__, self._mistakes
        ):
            if needed not in self.types and needed in self._catalog.features:
                self.types[needed] = None
                with self._mistakes.at(listed_at):
                    self.types[needed] = self._add(needed, listed_at)
        return self._type(name)

    def _inputs(self, name: str) -> tuple[str, ...]:
        feature = None if name in self.types else self._catalog.features.values.get(name)
        return feature.needs if feature else ()

    def _type(self, name: str) -> DataType:
        if (type := self.types.get(name)) is None:
            raise AlreadyReported
        return type

    def _is_missing(self, name: str) -> bool:
        unread = self._catalog.features.unread_prefixes + self._columns.unread_prefixes
        return name not in self.types and name not in self._catalog.features and not name.startswith(unread)

    def _unknown(self, name: str, place: ConfigPlace) -> None:
        if self._is_missing(name):
            self._mistakes.add(place, f"unknown feature or column {name!r}{self._advice(name)}")

    def _advice(self, name: str) -> str:
        for checked in self._catalog.groups.valid().values():
            if name in (source := checked.group.source).columns:
                fix = "have the ranker pass it under `request` or `candidate`, or read it in a group"
                return f"; it is a column of source {source.name!r}, so {fix}"
        return suggest(name, {*self._catalog.features.values, *self._scene_columns, REQUEST_TIME} - {name})

    def _add(self, name: str, listed_at: ConfigPlace) -> DataType:
        feature = self._catalog.features[name]
        if isinstance(feature, CheckedGroup):
            return self._add_stored(name, feature)
        for need in filter(self._is_missing, feature.needs):
            if need in self._scene_columns:
                self._mistakes.add(
                    listed_at, f"the scene has no column {need!r}, which {name!r} ({feature.place}) needs"
                )
            else:
                self._unknown(need, feature.place)
        with self._mistakes.at(feature.place):
            return self._add_derived(name, feature)
        raise AlreadyReported

    def _add_derived(self, name: str, feature: CheckedDerived) -> DataType:
        needs = feature.derived.needs
        expr = renamed(
            check_types(feature.syntax, {written: self._type(needs[written]) for written in needs}), needs
        )
        self._depths[name] = chained_depth(expr, self._depths)
        for part, hoisted in with_across_hoisted(name, expr).items():
            self.derived[part] = hoisted
            if is_across(hoisted) or self._per_candidate.intersection(names_in(hoisted)):
                self._per_candidate.add(part)
        return expr.type

    def _add_stored(self, name: str, checked: CheckedGroup) -> DataType:
        group = checked.group
        if group.name not in self._reads:
            self._reads[group.name] = None
            self._read_features[group.name] = []
            stage = stage_of(checked, not self._per_candidate.isdisjoint(group.bindings))
            self._reads[group.name] = GroupRead(group, (), stage, self._list_binding(checked))
        if (read := self._reads[group.name]) is None:
            raise AlreadyReported
        type = group.features[name].type
        if read.list_binding and type.children:
            raise InputError(
                f"{name!r} is {type}, so its key cannot be bound to the list {read.list_binding!r}"
            )
        self._read_features[group.name].append(name)
        if self._per_candidate.intersection(group.bindings):
            self._per_candidate.add(name)
        return list_of(type) if read.list_binding else type

    def _list_binding(self, checked: CheckedGroup) -> str | None:
        """Checks that the scene supplies the group's key. Returns the part of it that is a list, if any."""
        group, lists = checked.group, []
        subject = f"group {group.name!r} ({checked.key_place})"
        for column, (binding, wanted) in _key_types(group).items():
            if self._is_missing(binding):
                advice = suggest(binding, self._columns.values)
                fix = f"add it to the scene, or bind another name with `key: {{{column}: NAME}}`"
                raise InputError(f"the scene cannot supply {binding!r}, the key of {subject}: {fix}{advice}")
            if (given := self._type(binding)) == list_of(wanted):
                lists.append(binding)
            elif given != wanted:
                raise InputError(
                    f"{binding!r} is {given} here, but the key {column!r} of {subject} is {wanted}"
                )
        if len(set(lists)) > 1:
            raise InputError(f"only one part of a key can be a list, but {subject} has {' and '.join(lists)}")
        return lists[0] if lists else None


def _key_types(group: Group) -> Mapping[str, tuple[str, DataType]]:
    pairs = zip(group.key, group.bindings, strict=True)
    return {column: (binding, group.source.columns[column].type) for column, binding in pairs}
