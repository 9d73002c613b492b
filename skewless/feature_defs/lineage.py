"""What a stored feature is made from."""

from collections.abc import Iterable

from skewless.pipelines.expressions import names_in
from skewless.pipelines.specs import Group, Lookup, Source


def columns_read(group: Group, feature: str) -> list[str]:
    """The source's columns that the feature names, and its key."""
    spec = group.features[feature]
    if isinstance(spec, Lookup):
        return [*group.key, spec.column]
    return [*group.key, *names_in(spec.of, spec.where, spec.by, *spec.aligned)]


def with_inputs(leaf: Source, names: Iterable[str]) -> set[str]:
    """The names, and every column and raw field that they are computed from."""
    needed = set(names)
    for name, column in reversed(list(leaf.columns.items())):
        if name in needed:
            needed.update(names_in(column.expr))
    return needed
