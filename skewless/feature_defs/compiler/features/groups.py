"""Compiles groups and derived features into the catalog of all features."""

from dataclasses import replace

from skewless.errors import InputError
from skewless.feature_defs.compiler.features.catalog import (
    CheckedDerived,
    CheckedGroup,
    FeatureCatalog,
    about_of,
)
from skewless.feature_defs.compiler.features.fitted_constants import FittedConstants
from skewless.feature_defs.compiler.features.stored_features import feature_names, stored_features
from skewless.feature_defs.compiler.sources import CheckedSource
from skewless.feature_defs.expressions import parse, user_operator
from skewless.feature_defs.parsing import AlreadyReported, ConfigEntry, Declarations, Mistakes, Namespace
from skewless.feature_defs.plan import Derived
from skewless.pipelines.columns import KEY_TYPES, STRING
from skewless.pipelines.specs import Aggregation, Group, Lookup


def compile_features(
    declarations: Declarations, sources: Namespace[CheckedSource], fitted: FittedConstants, mistakes: Mistakes
) -> FeatureCatalog:
    """Compiles the derived features and all groups but those with `use`, which come in the next pass."""
    catalog = FeatureCatalog(Namespace("feature"), declarations.namespace("groups", "group"))
    if declarations.unread & {"groups", "features", "fitted"}:
        catalog.mark_unreadable("")
    for name in declarations.groups:
        entry = declarations.groups.part(name)
        if "use" not in entry:
            with mistakes.at(entry.place):
                _add_group(name, entry, sources, catalog, mistakes)
    for name in declarations.features:
        _add_derived(name, declarations.features.part(name), fitted, catalog, mistakes)
    return catalog


def _add_derived(
    name: str, entry: ConfigEntry, fitted: FittedConstants, catalog: FeatureCatalog, mistakes: Mistakes
) -> None:
    is_reserved = catalog.reserve_name(name, entry.place, about_of(entry), mistakes)
    with mistakes.at(entry.place_of("expr")):
        syntax, digests = fitted.filled(parse(entry["expr"]))
        own = filter(None, map(user_operator, sorted(syntax.operators)))
        versions = {overload.name: overload.origin.version for overload in own if overload.origin}
        if is_reserved:
            derived = Derived(entry["expr"], {need: need for need in syntax.names}, digests, versions)
            catalog.features.values[name] = CheckedDerived(derived, syntax, entry.place_of("expr"))


def _add_group(
    name: str,
    entry: ConfigEntry,
    sources: Namespace[CheckedSource],
    catalog: FeatureCatalog,
    mistakes: Mistakes,
) -> None:
    names = _reserve_names(entry, catalog, mistakes)
    source = sources.pick({entry["source"]: entry.place_of("source")}, mistakes)[entry["source"]]
    features: dict[str, Aggregation | Lookup] = {}
    for feature, definition in entry["features"].values.items():
        with mistakes.at(definition.place):
            features.update(stored_features(feature, definition, source, mistakes))
    with mistakes.at(entry.place_of("ttl")):
        _check_ttl(entry, source)
    key = _key(entry["key"], source, mistakes)
    group = Group(name, source.source, tuple(key), tuple(key.values()), features, entry.get("ttl"))
    group = replace(group, ids_as_versions=_has_versions_as_text(group))
    add_group(CheckedGroup(group, entry.get("stage"), entry.place_of("key"), names), catalog)


def _has_versions_as_text(group: Group) -> bool:
    """Whether an `id` that is text can break a tie between two rows of a key."""
    source = group.source
    is_text = (
        name in source.columns and source.types[name] == STRING for name in {*source.id} - {*group.key}
    )
    return source.kind == "table" and not source.is_timeless and any(is_text)


def add_group(checked: CheckedGroup, catalog: FeatureCatalog) -> None:
    catalog.groups.values[checked.group.name] = checked
    catalog.features.values.update(
        {name: checked for name in checked.names if name in checked.group.features}
    )


def _reserve_names(entry: ConfigEntry, catalog: FeatureCatalog, mistakes: Mistakes) -> tuple[str, ...]:
    """Reserves the names of a group's features, even of those that turn out to have a mistake."""
    if "features" not in entry.values:
        catalog.mark_unreadable("")
    elif not entry["features"]:
        mistakes.add(entry.place_of("features"), "a group needs at least one feature")
    reserved = []
    for feature in entry.part("features"):
        definition = entry["features"].part(feature)
        about = about_of(definition, about_of(entry))
        try:
            names = feature_names(feature, definition)
            reserved += [
                name for name in names if catalog.reserve_name(name, definition.place, about, mistakes)
            ]
        except AlreadyReported:
            catalog.mark_unreadable(feature)
    return tuple(reserved)


def _check_ttl(entry: ConfigEntry, source: CheckedSource) -> None:
    if "ttl" in entry and source.source.kind == "events":
        raise InputError("`ttl` is for tables; events expire when they leave their `windows`")
    if "ttl" in entry and source.source.is_timeless:
        raise InputError(f"the rows of {source.source.name!r} cannot expire, because it has no `time`")


def _key(key: ConfigEntry, source: CheckedSource, mistakes: Mistakes) -> dict[str, str]:
    """Maps each key column to the name that the scene supplies for it.

    The columns are sorted, so that the order in which they were written does not change the fingerprint.
    """
    types = source.columns.pick(key.places, mistakes)
    if unfit := [column for column, type in types.items() if type not in KEY_TYPES]:
        for column in unfit:
            message = f"{column!r} is {types[column]}; a key is one of {', '.join(map(str, KEY_TYPES))}"
            mistakes.add(key.place_of(column), message)
        raise AlreadyReported
    return {column: key[column] for column in sorted(key)}
