"""Computes all of a scene's features. The caller supplies the stored ones, from the store or from history.

A group's key may itself be a feature, so the work goes in levels. Each level derives what the next keys need,
and then reads, in one batch, every group whose key is now known.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from skewless.pipelines.columns import Column, key_columns, owner_rows
from skewless.pipelines.execution.program import Program
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import REQUEST_TIME, Expr, GroupRead, Scene, names_in


class KeyedRead(NamedTuple):
    """Asks for the features of one group under some keys.

    If a list is bound to the key, there is a key for each element, and `rows` has the scene's row of each.
    Otherwise `rows` is None.
    """

    read: GroupRead
    keys: list[Column]
    rows: Ints | None


Reader = Callable[[Sequence[KeyedRead]], Sequence[Mapping[str, Column]]]
"""A function that returns the features of each read, with one row for each of its keys."""


class SceneProgram:
    """Computes one scene. The features named in `given` are passed in with the columns, not computed."""

    def __init__(self, scene: Scene, given: Collection[str] = ()) -> None:
        self._levels: list[tuple[Program | None, list[GroupRead]]] = []
        known = {*scene.columns, REQUEST_TIME, *given}
        derived = {name: expr for name, expr in scene.derived.items() if name not in known}
        reads = [replace(r, features=tuple(n for n in r.features if n not in known)) for r in scene.reads]
        reads = [read for read in reads if read.features]
        while reads:
            for_keys = _needed(derived, {name for read in reads for name in read.group.bindings})
            exprs = {}
            for name in list(derived):
                if name in for_keys and known.issuperset(names_in(derived[name])):
                    exprs[name] = derived.pop(name)
                    known.add(name)
            ready = [read for read in reads if known.issuperset(read.group.bindings)]
            assert ready, "the compiler lets no cycle through"
            self._levels.append((Program(exprs) if exprs else None, ready))
            known.update(name for read in ready for name in read.features)
            reads = [read for read in reads if not any(read is done for done in ready)]
        self._levels.append((Program(derived) if derived else None, []))

    def run(
        self, columns: Mapping[str, Column], length: int, reader: Reader, requests: Ints | None = None
    ) -> dict[str, Column]:
        """Returns `columns`, which must include the request time, together with every feature.

        A feature that depends only on one-row columns has one row itself.
        """
        columns = dict(columns)
        for program, reads in self._levels:
            if program is not None:
                columns.update(program.run(columns, length, requests))
            readings = reader([_keyed(read, columns) for read in reads]) if reads else ()
            for read, features in zip(reads, readings, strict=True):
                columns.update(_as_lists(read, columns, features) if read.list_binding else features)
        return columns


def _needed(derived: Mapping[str, Expr], wanted: set[str]) -> set[str]:
    """Adds to `wanted` all that its derived features are computed from, and returns it."""
    for name in reversed(list(derived)):
        if name in wanted:
            wanted.update(names_in(derived[name]))
    return wanted


def _length(read: GroupRead, columns: Mapping[str, Column]) -> int:
    lengths = (len(columns[name]) for name in (REQUEST_TIME, *read.group.bindings))
    return next((length for length in lengths if length != 1), 1)


def _keyed(read: GroupRead, columns: Mapping[str, Column]) -> KeyedRead:
    keys = key_columns(read.group.bindings, columns, _length(read, columns))
    if read.list_binding is None:
        return KeyedRead(read, keys, None)
    rows = owner_rows(keys[read.group.bindings.index(read.list_binding)].offsets)
    return KeyedRead(read, [key.children[0] if key.children else key.take(rows) for key in keys], rows)


def _as_lists(
    read: GroupRead, columns: Mapping[str, Column], features: Mapping[str, Column]
) -> dict[str, Column]:
    assert read.list_binding is not None
    lists = columns[read.list_binding].broadcast(_length(read, columns))
    return {name: Column.lists(lists.offsets, column, lists.valid) for name, column in features.items()}
