"""Maps"""

import numpy as np

from skewless.pipelines.columns import (
    NO_BYTES,
    NO_INTS,
    Column,
    map_of,
    offsets_of,
    order_words,
    owner_rows,
    sort_order,
)
from skewless.pipelines.jit import Bools, Bytes, Ints, OutInts, kernel
from skewless.pipelines.operators.framework import bounds_in, broadcast_lists, operator, row_count, row_in
from skewless.pipelines.operators.library.comparisons import BELOW, SAME, order_of_numbers, order_of_texts
from skewless.pipelines.operators.library.logic import coalesce


@operator("(map: map<K, T>, key: K) -> T", examples={"{'s': 1, 'm': 2}['m']": 2, "{'s': 1}['xl']": None})
def get(map: Column, key: Column) -> Column:
    """`map[key]`: the key's value, or null if the map lacks it."""
    return map.children[1].take(entry_positions(map, key))


@operator(
    "(map: map<K, T>, key: K, default: T) -> T",
    name="get",
    handles_null=True,
    examples={"get({'s': 1, 'm': 2}, 'xl', 0)": 0},
)
def get_or_default(map: Column, key: Column, default: Column) -> Column:
    """With a `default`, that stands in for any null."""
    return coalesce(get(map, key), default)


@operator(
    "(map: map<K, S>, keys: list<K>) -> list<S>", name="get", examples={"{1: 'a'}[[1, 2]]": ["a", None]}
)
def get_each(map: Column, keys: Column) -> Column:
    """A list of keys gives the list of their values."""
    keys = broadcast_lists(keys, map)
    positions = entry_positions(map, keys.children[0], owner_rows(keys.offsets))
    return Column.lists(keys.offsets, map.children[1].take(positions), keys.valid)


@operator("(map: map<K, T>, key: K) -> bool", examples={"'s' in {'s': 1}": True})
def contains(map: Column, key: Column) -> Column:
    """`key in map`: whether the map has the key."""
    return Column.bools(entry_positions(map, key) >= 0, map.valid & key.valid)


@operator("(map: map<K, T>) -> list<K>", examples={"keys({'b': 1, 'a': 2})": ["a", "b"]})
def keys(map: Column) -> Column:
    """The keys, in ascending order."""
    return Column.lists(map.offsets, map.children[0], map.valid)


@operator("(map: map<K, S>) -> list<S>", examples={"values({'b': 1, 'a': 2})": [2, 1]})
def values(map: Column) -> Column:
    """The values, in the order of their keys."""
    return Column.lists(map.offsets, map.children[1], map.valid)


@operator(
    "(keys: list<K>, values: list<S>) -> map<K, S>",
    examples={"to_map(['b', 'a', 'b'], [1, 2, 3])": {"a": 2, "b": 1}},
)
def to_map(keys: Column, values: Column) -> Column:
    """Pairs keys with values; null if the lengths differ.

    A repeated key keeps its first value, and a null key is left out.
    """
    valid = keys.valid & values.valid & (keys.lengths == values.lengths)
    keys, values = (side.broadcast(len(valid)).null_unless(valid) for side in (keys, values))
    names, owners = keys.children[0], owner_rows(keys.offsets)
    entries = np.flatnonzero(names.valid)
    if len(entries):
        words = order_words(names)
        entries = entries[sort_order([Column.ints(owners[entries]), Column.ints(words[entries])])]
        is_new = (np.diff(owners[entries]) != 0) | (words[entries[1:]] != words[entries[:-1]])
        entries = entries[np.append(True, is_new)]
    offsets = offsets_of(np.bincount(owners[entries], minlength=len(valid)))
    children = (names.take(entries), values.children[0].take(entries))
    return Column(map_of(children[0].type, children[1].type), valid, NO_INTS, offsets, children)


def entry_positions(map: Column, key: Column, owners: Ints | None = None) -> Ints:
    """Returns each key's position among the map column's entries, or -1 if the map lacks it.

    If `owners` is given, it says which row's map to search for each key.
    """
    positions = np.empty(row_count(map, key) if owners is None else len(owners), np.int64)
    own = map.children[0]
    if key.type.is_fixed:
        keys = (own.values, NO_BYTES, key.values, NO_BYTES)
    else:
        keys = (own.offsets, own.values, key.offsets, key.values)
    rows = NO_INTS if owners is None else owners
    _search(map.offsets, map.valid, rows, *keys, key.valid, key.type.is_text, positions)
    return positions


@kernel
def _search(
    offsets: Ints, map_ok: Bools, owners: Ints, own: Ints, own_text: Bytes,
    keys: Ints, key_text: Bytes, key_ok: Bools, is_text: bool, positions: OutInts,
) -> None:  # fmt: skip
    """Finds each key by binary search. For text, `own` and `keys` are offsets and not the keys themselves."""
    for row in range(len(positions)):
        low, high = bounds_in(map_ok, offsets, owners[row] if len(owners) else row)
        key, found = row_in(key_ok, row), -1
        while key_ok[key] and low < high and found < 0:
            middle = (low + high) >> 1
            if is_text:
                order = order_of_texts(
                    own_text, own[middle], own[middle + 1], key_text, keys[key], keys[key + 1]
                )
            else:
                order = order_of_numbers(own[middle], keys[key])
            found = middle if order == SAME else -1
            low, high = (middle + 1, high) if order == BELOW else (low, middle)
        positions[row] = found
