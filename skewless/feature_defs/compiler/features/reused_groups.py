"""Compiles groups with `use`, which read another group's stored state under another key and prefix.

For example, a group of user features can be read a second time for the seller, with the prefix `seller_`.
"""

from collections import ChainMap
from dataclasses import dataclass, field, replace

from skewless.errors import InputError
from skewless.feature_defs.compiler.features.catalog import (
    CheckedDerived,
    CheckedGroup,
    FeatureCatalog,
    about_of,
)
from skewless.feature_defs.compiler.features.groups import add_group
from skewless.feature_defs.parsing import ConfigEntry, Declarations, Mistakes, Namespace, in_dependency_order


@dataclass
class _Role:
    """The groups that are reused under one prefix, such as `seller_`.

    They are rebound together, so that a derived feature over two of them gets the prefixed version of both.
    `features` and `keys` map each original name to the name that replaces it.
    """

    prefix: str
    entries: list[ConfigEntry] = field(default_factory=list)
    features: dict[str, str] = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict)


def add_reused_groups(declarations: Declarations, catalog: FeatureCatalog, mistakes: Mistakes) -> None:
    """Adds each group with `use` to the catalog, and the derived features that it lists."""
    declared = declarations.groups
    uses = {name: entry for name, entry in declared.values.items() if "use" in entry}

    def used(name: str) -> list[str]:
        return [base] if (base := uses[name].get("use")) in uses else []

    roles: dict[str, _Role] = {}
    for name in in_dependency_order(sorted(uses), used, declared.place_of, mistakes):
        entry = uses[name]
        with mistakes.at(entry.place):
            role = roles.setdefault(entry["prefix"], _Role(entry["prefix"]))
            _add_used_group(name, entry, role, catalog, mistakes)
            role.entries.append(entry)
        if catalog.groups.values[name] is None or entry.is_broken("features"):
            catalog.mark_unreadable(entry.get("prefix", ""))
    for role in roles.values():
        for entry in role.entries:
            _rebind_listed(entry, role, catalog, mistakes)


def _add_used_group(
    name: str, entry: ConfigEntry, role: _Role, catalog: FeatureCatalog, mistakes: Mistakes
) -> None:
    base = catalog.groups.pick({entry["use"]: entry.place_of("use")}, mistakes)[entry["use"]]
    bindings = dict(zip(base.group.key, base.group.bindings, strict=True))
    if "key" in entry:
        key_columns = Namespace("key column", dict(bindings), within=f"group {base.group.name!r}")
        key_columns.pick(entry["key"].places, mistakes)
        for column in entry["key"]:
            role.keys[bindings[column]] = entry["key"][column]
            bindings[column] = entry["key"][column]
    if catalog.features.unread_prefixes:
        catalog.mark_unreadable(role.prefix)
    names = tuple(
        role.prefix + feature for feature in base.names if _reserve(feature, entry, role, catalog, mistakes)
    )
    features = {role.prefix + feature: spec for feature, spec in base.group.features.items()}
    group = replace(base.group, name=name, bindings=tuple(bindings.values()), features=features)
    add_group(CheckedGroup(group, entry.get("stage", base.stage), entry.place_of("key"), names), catalog)


def _reserve(
    feature: str, entry: ConfigEntry, role: _Role, catalog: FeatureCatalog, mistakes: Mistakes
) -> bool:
    role.features[feature] = role.prefix + feature
    original = catalog.about[feature]
    about = replace(about_of(entry, original), description=original.description)
    return catalog.reserve_name(role.prefix + feature, entry.place, about, mistakes)


def _rebind_listed(entry: ConfigEntry, role: _Role, catalog: FeatureCatalog, mistakes: Mistakes) -> None:
    """Adds prefixed copies of the listed derived features, and of their inputs that the role affects."""
    renames = ChainMap(role.keys, role.features)

    def needs(name: str) -> tuple[str, ...]:
        feature = catalog.features.values.get(name)
        return feature.needs if isinstance(feature, CheckedDerived) and name not in role.keys else ()

    listed = entry.part("features")
    for name in in_dependency_order(listed, needs, catalog.places.__getitem__, mistakes):
        feature = catalog.features.values.get(name)
        if name in role.features or not isinstance(feature, CheckedDerived):
            continue
        is_affected = name in listed or any(need in renames for need in needs(name))
        if is_affected and _reserve(name, entry, role, catalog, mistakes):
            rebound = {written: renames.get(need, need) for written, need in feature.derived.needs.items()}
            catalog.features.values[role.prefix + name] = replace(
                feature, derived=replace(feature.derived, needs=rebound)
            )
    for name in listed:
        if name not in role.features:
            catalog.mark_unreadable(role.prefix + name)
            with mistakes.at(listed.place_of(name)):
                catalog.features[name]
                raise InputError(f"{name!r} is a stored feature of another group; `use` that group too")
