"""Looks inside raw values, for the fields of objects, the elements of lists and the entries of maps.

Where one of these is expected and the value is text, it is read as JSON, which is how a CSV cell holds them.
"""

import json
from collections.abc import Mapping, Sequence
from enum import IntEnum
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skewless.pipelines.columns import Column, from_arrow, offsets_of, owner_rows, to_arrow
from skewless.pipelines.intake.values.bad_values import Fault, faults_at, renumber_faults
from skewless.pipelines.intake.values.limits import MAX_LIST_LENGTH
from skewless.pipelines.intake.values.objects import native
from skewless.pipelines.intake.values.raw import (
    Raw,
    as_objects,
    flags,
    is_list,
    is_text,
    only,
    plain,
    present,
    take,
    text_array,
)
from skewless.pipelines.jit import Bools, Ints


class RawLists(NamedTuple):
    """A list for each row. A null or bad row is empty."""

    offsets: Ints
    valid: Bools
    elements: Raw
    faults: list[Fault]


class Presence(IntEnum):
    """Whether a value has a nested field. For several values, the greatest answer counts.

    `UNKNOWN` means that the field's parent is null, an empty list, or pairs that do not include that name.
    """

    UNKNOWN = 0
    ABSENT = 1
    PRESENT = 2


def pair_key(fields: Any) -> str | None:
    """Returns the field that holds the name, if the object is a name and value pair."""
    if "value" not in fields:
        return None
    return "name" if "name" in fields else "key" if "key" in fields else None


def lists_in(values: Raw) -> RawLists:
    """Reads each value as a list."""
    too_long = f"has more than the limit of {MAX_LIST_LENGTH:,} elements"
    if not isinstance(values, list) and is_list(values):
        counted = from_arrow(pc.list_value_length(values).cast(pa.int64()))
        lengths = counted.values * counted.valid
        fits = lengths <= MAX_LIST_LENGTH
        elements = plain(only(values, fits).flatten())
        faults = faults_at(~fits, values, too_long)
        return RawLists(offsets_of(lengths * fits), counted.valid & fits, elements, faults)
    lists, faults = _containers(
        values, (list,), 'is not a list; in text, write it as JSON, such as ["a", "b"]'
    )
    lengths = np.array([len(items or ()) for items in lists], np.int64)
    fits = lengths <= MAX_LIST_LENGTH
    elements = list(chain.from_iterable(items for items in lists if items and len(items) <= MAX_LIST_LENGTH))
    faults += faults_at(~fits, lists, too_long)
    return RawLists(offsets_of(lengths * fits), present(lists) & fits, elements, faults)


def entries_in(values: Raw) -> tuple[RawLists, Raw]:
    """Reads each value as a map. Returns a list of keys for each row, and the values that go with them."""
    if not isinstance(values, list) and (key := _arrow_pair_key(values)):
        pairs = lists_in(values)
        return pairs._replace(elements=field(pairs.elements, key)[0]), field(pairs.elements, "value")[0]
    maps, faults = _containers(
        values, (dict, list), 'is not a map; in text, write it as JSON, such as {"a": 1}'
    )
    if not isinstance(values, list) and pa.types.is_struct(values.type):
        # A struct has a field for every key of any row, so a null there is a key that this row lacks.
        maps = [row and {key: value for key, value in row.items() if value is not None} for row in maps]
    pairs = lists_in([list(row.items()) if isinstance(row, dict) else row for row in maps])
    entries = list(map(_entry, pairs.elements))
    strays = faults_at(~present(entries), pairs.elements, "is not a key with a value")
    faults += pairs.faults + renumber_faults(strays, owner_rows(pairs.offsets))
    keys = RawLists(pairs.offsets, pairs.valid, [entry and entry[0] for entry in entries], faults)
    return keys, [entry and entry[1] for entry in entries]


def field(values: Raw, name: str) -> tuple[Raw, list[Fault]]:
    """Takes a named field from each value.

    From a list of name and value pairs it takes the last value of that name. From any other list of objects
    it takes a list of each object's field.
    """
    if not isinstance(values, list):
        if pa.types.is_struct(values.type):
            index = values.type.get_field_index(name)
            return (plain(values.flatten()[index]) if index >= 0 else pa.nulls(len(values))), []
        if key := _arrow_pair_key(values):
            return _look_up(values, key, name)
        if is_list(values) and pa.types.is_struct(values.type.value_type):
            return _field_of_each(values, name)
    parents, faults = _containers(values, (dict, list), f"is not an object, so it has no field {name!r}")
    return [
        parent.get(name) if type(parent) is dict else _in_list(parent, name) for parent in parents
    ], faults


def field_names(values: Raw) -> set[str]:
    """Returns every name for which `field` finds something in some row, even a null."""
    if not isinstance(values, list) and pa.types.is_struct(values.type):
        return {member.name for member in values.type}
    names: set[Any] = set()
    for parent in _containers(values, (dict, list), "")[0]:
        for item in parent if isinstance(parent, list) else ():
            if isinstance(item, dict):
                names.update([str(item[key])] if (key := pair_key(item)) else item)
        names.update(parent if isinstance(parent, dict) else ())
    return set(map(str, names))


def holds_nothing(values: Raw) -> bool:
    """Whether every value is null or an empty list, so that none shows which fields it would have."""
    if not isinstance(values, list) and pa.types.is_struct(values.type):
        return values.null_count == len(values)
    return not any(parent or parent == {} for parent in _containers(values, (dict, list), "")[0])


def holds_pairs(values: Raw) -> bool:
    """Whether the values are maps or lists of name and value pairs, whose names are data and not a schema."""
    if not isinstance(values, list) and values.type.num_fields:
        return _arrow_pair_key(values) is not None
    items = chain.from_iterable(filter(None, _containers(values, (list,), "")[0]))
    return any(isinstance(item, dict) and pair_key(item) for item in items)


def field_presence(value: Any, steps: Sequence[str]) -> Presence:
    """Whether `field`, taken once for each step, would find something in one value, even a null."""
    if not steps:
        return Presence.PRESENT
    value = _decoded(value)
    if isinstance(value, dict):
        return field_presence(value[steps[0]], steps[1:]) if steps[0] in value else Presence.ABSENT
    if not isinstance(value, list):
        return Presence.UNKNOWN
    if any(isinstance(item, dict) and pair_key(item) for item in value):
        found = _in_list(value, steps[0])
        return Presence.UNKNOWN if found is None else field_presence(found, steps[1:])
    return max((field_presence(item, steps) for item in value), default=Presence.UNKNOWN)


def type_has_field(type: pa.DataType, steps: Sequence[str]) -> bool:
    """Whether every value of an Arrow type has the nested field."""
    if not steps:
        return True
    if pa.types.is_list(type) or pa.types.is_large_list(type):
        return type_has_field(type.value_type, steps)
    index = type.get_field_index(steps[0]) if pa.types.is_struct(type) else -1
    return index >= 0 and type_has_field(type.field(index).type, steps[1:])


def names_near(record: Mapping[str, Any], path: str) -> set[str]:
    """Follows the path into one row as far as it goes, and returns the dotted names of the fields there."""
    prefix, values = "", [dict(record)]
    for step in path.split("."):
        if step not in (names := field_names(values)):
            break
        prefix, values = f"{prefix}{step}.", as_objects(field(values, step)[0])
    else:
        return set()
    return {prefix + name for name in names}


def _arrow_pair_key(array: pa.Array) -> str | None:
    if not is_list(array) or not pa.types.is_struct(array.type.value_type):
        return None
    return pair_key([member.name for member in array.type.value_type])


def _look_up(array: pa.Array, key: str, name: str) -> tuple[Raw, list[Fault]]:
    pairs = lists_in(array)
    keys = field(pairs.elements, key)[0]
    if isinstance(keys, list) or not is_text(keys):
        hits = np.flatnonzero([str(found) == name for found in as_objects(keys)])
    else:
        hits = np.flatnonzero(flags(pc.equal(keys, text_array([name]).cast(keys.type)[0])))
    chosen = np.full(len(array), -1)
    np.maximum.at(chosen, owner_rows(pairs.offsets)[hits], hits)
    return take(field(pairs.elements, "value")[0], chosen), pairs.faults


def _field_of_each(array: pa.Array, name: str) -> tuple[Raw, list[Fault]]:
    """Takes the field from each element. An empty list gives null, since it could be a list of no pairs."""
    if array.type.value_type.get_field_index(name) < 0:
        return pa.nulls(len(array)), []
    lists = lists_in(array)
    members = field(lists.elements, name)[0]
    if isinstance(members, list):
        return field(array.to_pylist(), name)
    nested = pa.LargeListArray.from_arrays(to_arrow(Column.ints(lists.offsets)), members)
    return only(nested, np.diff(lists.offsets) > 0), lists.faults


def _in_list(items: list[Any] | None, name: str) -> Any:
    objects = [item if type(item) is dict else {} for item in items or ()]
    if pairs := [(item[key], item["value"]) for item in objects if (key := pair_key(item))]:
        return next((value for key, value in reversed(pairs) if str(key) == name), None)
    return [item.get(name) for item in objects] if any(name in item for item in objects) else None


def _entry(pair: Any) -> tuple[Any, Any] | None:
    if isinstance(pair, dict):
        return (pair[key], pair["value"]) if (key := pair_key(pair)) else None
    return (pair[0], pair[1]) if isinstance(pair, list | tuple) and len(pair) == 2 else None


def _containers(values: Raw, kinds: tuple[type, ...], cause: str) -> tuple[list[Any], list[Fault]]:
    """Returns the values as Python objects of the given kinds, with None and a fault for any other."""
    objects = as_objects(values)
    if set(map(type, objects)) <= {*kinds, type(None)}:
        return objects, []
    objects = list(map(_decoded, objects))
    kept = [value if type(value) in kinds else None for value in objects]
    return kept, faults_at(present(objects) & ~present(kept), values, cause)


def _decoded(value: Any) -> Any:
    value = native(value)
    if not isinstance(value, str):
        return None if isinstance(value, float) and not np.isfinite(value) else value
    try:
        return json.loads(value) if value.strip() else None
    except (ValueError, RecursionError):
        return value
