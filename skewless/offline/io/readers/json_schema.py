"""Chooses Arrow types for the fields of JSON rows from a sample. Arrow then checks them against every row.

Left to infer, Arrow would turn text into timestamps and large integers into floats.
"""

from collections.abc import Collection
from itertools import chain
from typing import Any

import pyarrow as pa

from skewless.pipelines.intake.values import MAX_NESTING, pair_key

_SCALARS = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}


def json_type(values: list[Any], paths: Collection[str] | None, depth: int = 0) -> pa.DataType | None:
    """Returns the one type that holds the values, or None if there is none.

    `paths` are the fields wanted inside them, with "" for the value itself. None asks for everything.
    """
    found = [value for value in values if value is not None]
    kinds = set(map(type, found))
    if kinds == {int, float}:
        return pa.float64()
    if len(kinds) > 1 or depth == MAX_NESTING:
        return None
    if kinds == {list}:
        elements = list(chain.from_iterable(found))
        keys = {key for element in elements if type(element) is dict and (key := pair_key(element))}
        if keys and paths is not None:
            paths = [*keys, "value", *(f"value.{path.partition('.')[2]}" for path in paths)]
        element_type = json_type(elements, paths, depth + 1)
        return None if element_type is None else pa.list_(element_type)
    if kinds == {dict}:
        return _struct(found, paths, depth)
    return _SCALARS[kinds.pop()] if kinds else pa.null()


def _struct(objects: list[dict[str, Any]], paths: Collection[str] | None, depth: int) -> pa.DataType | None:
    seen = dict.fromkeys(chain.from_iterable(objects))
    names = list(seen if paths is None else dict.fromkeys(path.partition(".")[0] for path in paths))
    if not names or "" in names or not seen.keys() >= set(names):
        return None  # A map, whose keys no sample can list, or a field too rare to have a known type.
    fields = []
    for name in names:
        member = json_type([row.get(name) for row in objects], paths and paths_under(name, paths), depth + 1)
        if member is None:
            return None
        fields.append((name, member))
    return pa.struct(fields)


def paths_under(name: str, paths: Collection[str]) -> list[str]:
    """Returns the rest of each path that leads into the field `name`."""
    return [path[len(name) + 1 :] for path in paths if path == name or path.startswith(f"{name}.")]
