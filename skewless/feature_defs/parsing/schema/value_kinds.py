"""The kinds of value that a key can take. Each has a `read` method that checks and converts a YAML node.

`keys` combines them into the schema of a whole file.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from skewless.errors import InputError, suggest
from skewless.feature_defs.parsing.config_entry import ConfigEntry
from skewless.feature_defs.parsing.mistakes import ConfigPlace, Mistakes
from skewless.feature_defs.parsing.yaml_nodes import ListNode, MapNode, Node, TextNode, as_written, is_null


@dataclass(frozen=True)
class Value:
    """A scalar. `what` describes it in messages, and `parse` converts its text or raises `InputError`.

    `schema` is as much of that check as JSON Schema can express.
    """

    what: str
    parse: Callable[[str], object] = str
    schema: Mapping[str, object] = field(default_factory=dict)

    def read(self, node: Node, place: ConfigPlace, mistakes: Mistakes) -> object:
        if not isinstance(node, TextNode) or node.is_null or not node.text:
            raise _unexpected(self.what, node)
        return self.parse(node.text)


@dataclass(frozen=True)
class ListOf:
    """A list of scalars with no repeats. A single item needs no brackets."""

    item: Value
    may_be_empty: bool = True

    def read(self, node: Node, place: ConfigPlace, mistakes: Mistakes) -> ConfigEntry:
        if isinstance(node, MapNode):
            raise _unexpected("a list", node)
        items = node.items if isinstance(node, ListNode) else [node]
        if not items and not self.may_be_empty:
            raise InputError("the list is empty")
        entry = ConfigEntry(place)
        for item in items:
            item_place = ConfigPlace(place.file, item.line, place.keys)
            if not isinstance(item, TextNode):
                raise _unexpected(f"{self.item.what} in the list", item)
            if item.text in entry:
                mistakes.add(item_place, f"{item.text!r} is listed twice")
            _read_into(entry, item.text, self.item, item, item_place, mistakes)
        return entry


@dataclass(frozen=True)
class MapOf:
    """A mapping from names that the user chooses to values of one kind."""

    name: Value
    value: ValueKind

    def read(self, node: Node, place: ConfigPlace, mistakes: Mistakes) -> ConfigEntry:
        if not isinstance(node, MapNode):
            raise _unexpected("a mapping of `name: value`", node)
        entry = ConfigEntry(place)
        for name, (line, value) in _rejoined(node, place, mistakes).items():
            child = place.child(name, line)
            with mistakes.at(child):
                self.name.read(TextNode(line, name), child, mistakes)
            entry.places[name] = child
            if value is not None:
                _read_into(entry, name, self.value, value, child, mistakes)
        return entry


@dataclass(frozen=True)
class Record:
    """A mapping with fixed keys. A key that is set to null counts as left out.

    If `short` is set, a lone scalar is short for `{short: scalar}`.
    """

    what: str
    keys: Mapping[str, ValueKind]
    required: tuple[str, ...] = ()
    short: str | None = None

    def read(self, node: Node, place: ConfigPlace, mistakes: Mistakes) -> ConfigEntry:
        entry = ConfigEntry(place)
        if self.short and isinstance(node, TextNode):
            _read_into(entry, self.short, self.keys[self.short], node, place, mistakes)
            return entry
        if not isinstance(node, MapNode):
            raise _unexpected(f"{self.what}, as a mapping of `key: value`", node)
        for written, (line, value) in _rejoined(node, place, mistakes).items():
            key = written if written in self.keys else self._meant(written, node, line, place, mistakes)
            if key is not None and value is None:
                entry.places[key] = place.child(key, line)
            elif key is not None and value is not None and not is_null(value):
                _read_into(entry, key, self.keys[key], value, place.child(written, line), mistakes)
        for key in self.required:
            if key not in entry:
                mistakes.add(place, f"{self.what} needs `{key}`")
                entry.places[key] = place
        return entry

    def _meant(
        self, written: str, node: MapNode, line: int, place: ConfigPlace, mistakes: Mistakes
    ) -> str | None:
        """Reports an unknown key, and returns the known key that was probably meant, if any.

        The value is then read under that key, which avoids a second error that says it is missing.
        """
        free = [key for key in self.keys if key not in node.pairs]
        at, unknown = ConfigPlace(place.file, line, place.keys), f"unknown key {written!r} in {self.what}"
        parents = [
            key for key, kind in self.keys.items() if isinstance(kind, Record) and written in kind.keys
        ]
        if parents and f"{written}s" not in free:  # `column` in a source is more likely `columns`.
            mistakes.add(at, f"{unknown}; it goes inside `{parents[0]}: {{...}}`")
            return None
        mistakes.add(at, f"{unknown}{suggest(written, free)}")
        return next(iter(get_close_matches(written.lower(), free, n=1)), None)


@dataclass(frozen=True)
class OneOf:
    """One of several records: the first whose first required key is present, or else the closest fit."""

    records: tuple[Record, ...]

    def read(self, node: Node, place: ConfigPlace, mistakes: Mistakes) -> ConfigEntry:
        keys = node.pairs if isinstance(node, MapNode) else {}
        chosen = next((record for record in self.records if record.required[0] in keys), None)

        def fit(record: Record) -> int:
            return sum(bool(get_close_matches(key, record.keys, n=1, cutoff=0.75)) for key in keys)

        return (chosen or max(reversed(self.records), key=fit)).read(node, place, mistakes)


@dataclass(frozen=True)
class Pairs:
    """A mapping of `name: value`, which is sorted by name, or a list in which `name` means `name: name`."""

    name: Value
    value: Value

    def read(self, node: Node, place: ConfigPlace, mistakes: Mistakes) -> ConfigEntry:
        if not isinstance(node, MapNode):
            return ListOf(self.name).read(node, place, mistakes)
        entry = MapOf(self.name, self.value).read(node, place, mistakes)
        return ConfigEntry(place, dict(sorted(entry.places.items())), entry.values)


@dataclass(frozen=True)
class OneOrMany:
    """Either one scalar or several named ones."""

    one: Value
    many: Pairs

    def read(self, node: Node, place: ConfigPlace, mistakes: Mistakes) -> object:
        return (self.one if isinstance(node, TextNode) else self.many).read(node, place, mistakes)


@dataclass(frozen=True)
class MappingList:
    """A list of mappings. They are left as nodes, for a caller that knows their columns."""

    def read(self, node: Node, place: ConfigPlace, mistakes: Mistakes) -> list[MapNode]:
        if not isinstance(node, ListNode):
            raise _unexpected("a list of rows", node)
        for item in node.items:
            if not isinstance(item, MapNode):
                raise _unexpected(f"the row on line {item.line} as a mapping of `column: value`", item)
        return [item for item in node.items if isinstance(item, MapNode)]


@dataclass(frozen=True)
class Nested:
    """Lists and mappings of any form. `parse` gets scalars as text or None, and may raise `InputError`."""

    parse: Callable[[Any], object]

    def read(self, node: Node, place: ConfigPlace, mistakes: Mistakes) -> object:
        return self.parse(as_written(node))


ValueKind = Value | ListOf | MapOf | Record | OneOf | Pairs | OneOrMany | MappingList | Nested


def _read_into(
    entry: ConfigEntry, key: str, kind: ValueKind, node: Node, place: ConfigPlace, mistakes: Mistakes
) -> None:
    """Reads a node into `entry[key]`. If the node has a mistake, the key gets only its place."""
    entry.places[key] = place
    with mistakes.at(place):
        entry.values[key] = kind.read(node, place, mistakes)


def _unexpected(what: str, node: Node) -> InputError:
    if isinstance(node, TextNode):
        found = "nothing" if node.is_null or not node.text else repr(node.text)
    else:
        found = "a list" if isinstance(node, ListNode) else "a mapping"
    return InputError(f"expected {what}, found {found}")


def _rejoined(node: MapNode, place: ConfigPlace, mistakes: Mistakes) -> dict[str, tuple[int, Node | None]]:
    """Returns the node's pairs, after handling values that YAML split at a comma.

    YAML reads `{of: max(a, b)}` as the two keys `of` and `b)`. A split type such as `map<K, V>` is joined
    again. A split expression cannot be rebuilt safely, so it is reported and its value is None.
    """
    pairs: dict[str, tuple[int, Node | None]] = {}
    open_key, text = None, ""
    for key, (line, value) in node.pairs.items():
        if open_key is None or not is_null(value):
            pairs[key] = line, value
            text = value.text if isinstance(value, TextNode) else ""
            open_key = key if text.count("(") > text.count(")") or _is_cut_type(text) else None
        elif _is_cut_type(text):
            text = f"{text}, {key}"
            pairs[open_key] = line, TextNode(line, text)
            open_key = open_key if _is_cut_type(text) else None
        else:
            start = pairs[open_key][0]
            pairs[open_key] = start, None
            mistakes.add(
                place.child(open_key, start), "inside {}, YAML cuts this at its comma; put it in quotes"
            )
    return pairs


def _is_cut_type(text: str) -> bool:
    return text.startswith(("map<", "list<")) and text.count("<") > text.count(">")
