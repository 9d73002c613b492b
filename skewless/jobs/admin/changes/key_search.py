"""Finds one key's value in columns, under each name that the plans give that key."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from skewless.errors import InputError, suggest
from skewless.feature_defs.plan import Plan
from skewless.online.state import NamedColumns, column_aliases
from skewless.pipelines.columns import KEY_TYPES, STRING, Column, DataType, match_codes, owner_rows
from skewless.pipelines.intake import typed_value
from skewless.pipelines.jit import Bools
from skewless.pipelines.specs import Group


class KeySearch:
    """Searches for one value of a key column.

    `names` has `column`, and every column that a group's key binds to it, as when a user is also a seller. A
    source's side of a binding is named `source.column`, since another source's `id` may mean something else.
    """

    def __init__(self, plans: Sequence[Plan], column: str, value: str) -> None:
        sources = [source for plan in plans for source in plan.sources.values()]
        parts = [{**scene.columns, **scene.win} for plan in plans for scene in plan.scenes.values()]
        if not any(column in types for types in parts):
            _refuse_ambiguous(plans, column)
        parts += [source.types for source in sources]
        parts += [
            {f"{each.name}.{name}": type for name, type in each.types.items()}
            for each in sources
            if not each.members
        ]
        declared = {(name, type) for types in parts for name, type in types.items() if type in KEY_TYPES}
        if not (types := {type for name, type in declared if name == column}):
            hint = suggest(column, {name for name, _ in declared})
            raise InputError(f"no source or scene of this state has a key column {column!r}{hint}")
        self.names = _bound_names(plans, column)
        bare = {name.rpartition(".")[2] for name in self.names}
        self._values = _typed(value, types | {type for name, type in declared if name in bare}, column)
        self._copies = {
            feature
            for plan in plans
            for scene in plan.scenes.values()
            for read in scene.reads
            for feature in read.features
            if self._is_made_from_key(read.group, feature)
        }
        self._other_mentions: Counter[tuple[str, str]] = Counter()

    def named_values(self) -> list[tuple[str, Column]]:
        """The value in each type, under each of the key's names."""
        return [(name, value) for name in sorted(self.names) for value in self._values.values()]

    def is_in(self, source: str, column: str) -> bool:
        """Whether that column of the source holds this kind of key."""
        return not self.names.isdisjoint(column_aliases(source, column))

    def rows(self, columns: NamedColumns, length: int, source: str = "") -> Bools:
        """Marks the key's own rows. With no `source`, the columns are a scene's."""
        found = np.zeros(length, np.bool_)
        for name, column in columns:
            if self.is_in(source, name) and not column.children:
                found |= self._holds(column)
        return found

    def count_other_mentions(self, place: str, columns: NamedColumns, erased: Bools) -> None:
        """Counts the rows that are not `erased` and still hold the value.

        An equal number is taken for a coincidence, unless its column is the key or is made from it.
        """
        for name, column in columns:
            only = None if name in self._copies or name in self.names else STRING
            if count := int(np.count_nonzero(self._holds(column, only) & ~erased)):
                self._other_mentions[place, name] += count

    def other_mentions(self) -> Iterator[str]:
        for (place, name), count in sorted(self._other_mentions.items()):
            yield f"column {name!r} of {place}, which has the value in rows of other keys: {count:,}"

    def _is_made_from_key(self, group: Group, feature: str) -> bool:
        columns = {*group.columns_read(feature)} - {*group.key}
        return any(self.is_in(leaf.name, column) for leaf in group.source.leaves for column in columns)

    def _holds(self, column: Column, only: DataType | None = None) -> Bools:
        if column.children:
            inner = np.logical_or.reduce([self._holds(child, only) for child in column.children])
            return np.bincount(owner_rows(column.offsets)[inner], minlength=len(column)) > 0
        if column.type not in self._values or only not in (None, column.type):
            return np.zeros(len(column), np.bool_)
        return match_codes([self._values[column.type]], [column])[1] >= 0


def _refuse_ambiguous(plans: Sequence[Plan], column: str) -> None:
    """Raises `InputError` if the column is a different key in different sources, as `id` may be."""
    leaves = [leaf for plan in plans for source in plan.sources.values() for leaf in source.leaves]
    owns = sorted({f"{leaf.name}.{column}" for leaf in leaves if column in leaf.columns})
    for own in owns:
        names = _bound_names(plans, own)
        if names != {own} and column not in names and not names.issuperset(owns):
            raise InputError(f"{column!r} is not the same key in every source; name one of {', '.join(owns)}")


def _bound_names(plans: Sequence[Plan], column: str) -> set[str]:
    """The column, and every column that groups' keys bind to it, directly or through others."""
    bound = [
        (*column_aliases(leaf.name, key), binding)
        for plan in plans
        for group in plan.groups.values()
        for leaf in group.source.leaves
        for key, binding in zip(group.key, group.bindings, strict=True)
    ]
    names = {column}
    while more := {name for each in bound if names.intersection(each) for name in each[1:]} - names:
        names |= more
    return names - {in_source for bare, in_source, _ in bound if bare in names}


def _typed(value: str, types: Iterable[DataType], column: str) -> dict[DataType, Column]:
    values = {}
    for type in types:
        with suppress(InputError):
            values[type] = typed_value(value, type, column)
    if not values:
        raise InputError(f"{value!r} is no value of column {column!r}, which is {min(map(str, types))}")
    return values
