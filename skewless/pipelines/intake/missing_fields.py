"""Decides which fields a source's rows must have, and words the error for one that they lack.

A field that is null counts as present. A field that no row has was most likely renamed, and reading it as
null would give wrong features with no error.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache

from skewless.pipelines.intake.batch import loose_name
from skewless.pipelines.intake.paths import paths_read, raw_paths, roots_of
from skewless.pipelines.specs import Group, Ref, Source, names_in

Keys = Sequence[tuple[str, ...]]
"""The key of each group that reads a table."""

_LIKENESS = 0.75  # Two letters swapped, in a name of four.
_MOST_NAMES = 200  # More than this are data, not names.
_NAMES_SHOWN = 12


def table_keys(leaf: Source, groups: Iterable[Group]) -> Keys:
    """Returns the keys of the groups that read the source, or nothing if its rows cannot delete a key."""
    readers = (group for group in groups if any(one.name == leaf.name for one in group.source.leaves))
    return [group.key for group in readers] if leaf.deleted else []


def optional_paths(leaf: Source) -> set[str]:
    return _paths(leaf, (name for name, column in leaf.columns.items() if column.optional))


def flag_paths(leaf: Source) -> set[str]:
    """Returns the undeclared fields that a live row may leave out, because leaving one out has a meaning.

    Those are the flag in `deleted: is_deleted`, and any field that is only tested with `is None`.
    """
    flags = {name for name, field in leaf.fields.items() if field.presence_only}
    if isinstance(leaf.deleted, Ref) and leaf.deleted.name in leaf.fields:
        flags.add(leaf.deleted.name)
    values = [field.path for name, field in leaf.fields.items() if name not in flags]
    return _paths(leaf, flags) - {*values, *(column.path for column in leaf.columns.values())}


def paths_of_a_delete(leaf: Source) -> set[str]:
    """Returns the paths that a delete must have besides its key."""
    times = [time.column for time in (leaf.time, leaf.arrival) if time]
    return _paths(leaf, [*times, *names_in(leaf.where, leaf.deleted)])


def key_paths(leaf: Source, keys: Keys) -> list[set[str]]:
    return [_paths(leaf, key) for key in keys if key]


def lacking_from_deletes(leaf: Source, absent: Collection[str], keys: Keys) -> set[str]:
    """Returns the absent paths that matter if every row is a delete. One whole key is enough."""
    of_keys = (paths.intersection(absent) for paths in key_paths(leaf, keys))
    return paths_of_a_delete(leaf).intersection(absent) | min(of_keys, key=len, default=set())


def unread_names(leaf: Source, names: Iterable[str]) -> set[str]:
    """Returns the names that the source does not read, nor anything inside them."""
    read = {root for path in paths_read(leaf) for root in roots_of(path)}
    return set(names) - read


def absence_message(leaf: Source, path: str, names: Iterable[str], origin: str) -> str:
    """Words the error for an absent path. `names` are the fields that the rows have in its place."""
    return f"no column {path!r} in {origin}{_new_name(path, unread_names(leaf, names))}{_remedy(leaf, path)}"


def misspellings(leaf: Source, absent: Mapping[str, set[str]]) -> dict[str, str]:
    """Finds, for each absent path, a field that nothing reads and that is spelt much like it."""
    found = {path: _likest(path, frozenset(unread_names(leaf, names))) for path, names in absent.items()}
    return {path: name for path, name in found.items() if name}


def _paths(leaf: Source, names: Iterable[str]) -> set[str]:
    return {path for name in names for path in raw_paths(leaf, name)}


def _new_name(path: str, unread: set[str]) -> str:
    if likely := _likest(path, frozenset(unread)) or (len(unread) == 1 and min(unread)):
        return f"; did you mean {likely!r}?"
    if not unread:
        return "."
    listed = ", ".join(map(repr, sorted(unread)[:_NAMES_SHOWN]))
    return f"; is it now one of {listed}{', ...' if len(unread) > _NAMES_SHOWN else ''}?"


def _remedy(leaf: Source, path: str) -> str:
    if path in _paths(leaf, (time.column for time in (leaf.time, leaf.arrival) if time)):
        return " Every row needs a time, so an empty value will not do"
    return " If rows may lack it, declare the column with `optional: true`"


@lru_cache(maxsize=64)
def _likest(path: str, names: frozenset[str]) -> str | None:
    """Returns the name that is spelt most like the path's step at the same depth, if any is close."""
    if len(names) > _MOST_NAMES:
        return None
    steps = path.split(".")
    for depth in sorted({name.count(".") for name in names} & set(range(len(steps)))):
        ends = {
            loose_name(name.rpartition(".")[2]): name for name in sorted(names) if name.count(".") == depth
        }
        for end in get_close_matches(loose_name(steps[depth]), ends, 1, _LIKENESS):
            return ends[end]
    return None
