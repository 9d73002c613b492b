"""Computes a scene's features, wherever its stored ones come from.

A group's key may be another feature, so the work goes by levels: derive what the next keys need, then read
every group whose key is known, together.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from skewless.pipelines.columns import Column, key_columns, owner_rows
from skewless.pipelines.execution.program import Program
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import REQUEST_TIME, Expr, GroupRead, Scene, names_in


class KeyedRead(NamedTuple):
    """`rows` is the scene's row that each key belongs to, if they are not simply one for one."""

    read: GroupRead
    keys: list[Column]
    rows: Ints | None


Reader = Callable[[Sequence[KeyedRead]], Sequence[Mapping[str, Column]]]
"""Gives the features of each read, with a row for each of its keys."""


class SceneProgram:
    """Features that are `given` come with the columns, and are not computed."""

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
        """The columns, which include the request time, and every feature.

        Whatever depends only on columns of one row has one row itself.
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
