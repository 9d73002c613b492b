"""The kinds of value that a config key can take, and how each is read from YAML nodes.

`schema` puts them together into the description of the whole config.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from skewless.errors import InputError, suggest
from skewless.feature_defs.parsing.mistakes import AlreadyReported, ConfigPlace, Mistakes
from skewless.feature_defs.parsing.yaml_nodes import ListNode, MapNode, Node, TextNode, as_written, is_null


@dataclass
class ConfigEntry:
    """A mapping or a list once it is read: values by key, or by their own text, each with its place.

    A key whose value has a mistake has a place and no value.
    """

    place: ConfigPlace
    places: dict[str, ConfigPlace] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)

    def __iter__(self) -> Iterator[str]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)

    def __contains__(self, key: str) -> bool:
        return key in self.places

    def __getitem__(self, key: str) -> Any:
        """A value without which the check cannot go on."""
        if key not in self.values:
            raise AlreadyReported
        return self.values[key]

    def get(self, key: str, default: Any = None) -> Any:
        return self.values.get(key, default)

    def part(self, key: str) -> ConfigEntry:
        """The mapping or list under `key`; empty if there is none to read."""
        return self.values[key] if key in self.values else ConfigEntry(self.place_of(key))

    def is_broken(self, key: str) -> bool:
        return key in self.places and key not in self.values

    def place_of(self, key: str) -> ConfigPlace:
        return self.places.get(key, self.place)

    def read(self, key: str, shape: ValueKind, node: Node, place: ConfigPlace, mistakes: Mistakes) -> None:
        self.places[key] = place
        with mistakes.at(place):
            self.values[key] = shape.read(node, place, mistakes)


@dataclass(frozen=True)
class Value:
    """One scalar. `parse` raises InputError. `schema` is as much of that check as JSON Schema can say."""

    what: str
    parse: Callable[[str], object] = str
    schema: Mapping[str, object] = field(default_factory=dict)

    def read(self, node: Node, place: ConfigPlace, mistakes: Mistakes) -> object:
        if not isinstance(node, TextNode) or node.is_null or not node.text:
            raise _unexpected(self.what, node)
        return self.parse(node.text)


@dataclass(frozen=True)
class ListOf:
    """Scalars, none of them twice. One alone needs no brackets."""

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
            entry.read(item.text, self.item, item, item_place, mistakes)
        return entry


@dataclass(frozen=True)
class MapOf:
    """Names that the user chooses, each with a value of one shape."""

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
                entry.read(name, self.value, value, child, mistakes)
        return entry


@dataclass(frozen=True)
class Record:
    """Fixed keys; one set to null counts as left out. A lone scalar stands for the key `short`."""

    what: str
    keys: Mapping[str, ValueKind]
    required: tuple[str, ...] = ()
    short: str | None = None

    def read(self, node: Node, place: ConfigPlace, mistakes: Mistakes) -> ConfigEntry:
        entry = ConfigEntry(place)
        if self.short and isinstance(node, TextNode):
            entry.read(self.short, self.keys[self.short], node, place, mistakes)
            return entry
        if not isinstance(node, MapNode):
            raise _unexpected(f"{self.what}, as a mapping of `key: value`", node)
        for written, (line, value) in _rejoined(node, place, mistakes).items():
            key = written if written in self.keys else self._meant(written, node, line, place, mistakes)
            if key is not None and value is None:
                entry.places[key] = place.child(key, line)
            elif key is not None and value is not None and not is_null(value):
                entry.read(key, self.keys[key], value, place.child(written, line), mistakes)
        for key in self.required:
            if key not in entry:
                mistakes.add(place, f"{self.what} needs `{key}`")
                entry.places[key] = place
        return entry

    def _meant(
        self, written: str, node: MapNode, line: int, place: ConfigPlace, mistakes: Mistakes
    ) -> str | None:
        """Reports an unknown key. Its value is then read under the nearest one, which so is not missed."""
        free = [key for key in self.keys if key not in node.pairs]
        at, unknown = ConfigPlace(place.file, line, place.keys), f"unknown key {written!r} in {self.what}"
        homes = [
            key for key, shape in self.keys.items() if isinstance(shape, Record) and written in shape.keys
        ]
        if homes and f"{written}s" not in free:  # `column` in a source is more likely `columns`.
            mistakes.add(at, f"{unknown}; it goes inside `{homes[0]}: {{...}}`")
            return None
        mistakes.add(at, f"{unknown}{suggest(written, free)}")
        return next(iter(get_close_matches(written.lower(), free, n=1)), None)


@dataclass(frozen=True)
class OneOf:
    """The first record whose first required key is there; failing that, the one that fits best."""

    records: tuple[Record, ...]

    def read(self, node: Node, place: ConfigPlace, mistakes: Mistakes) -> ConfigEntry:
        keys = node.pairs if isinstance(node, MapNode) else {}
        chosen = next((record for record in self.records if record.required[0] in keys), None)

        def fit(record: Record) -> int:
            return sum(bool(get_close_matches(key, record.keys, n=1, cutoff=0.75)) for key in keys)

        return (chosen or max(reversed(self.records), key=fit)).read(node, place, mistakes)


@dataclass(frozen=True)
class Pairs:
    """`{name: value}`, in name order, or a list, in which `name` is short for `name: name`."""

    name: Value
    value: Value

    def read(self, node: Node, place: ConfigPlace, mistakes: Mistakes) -> ConfigEntry:
        if not isinstance(node, MapNode):
            return ListOf(self.name).read(node, place, mistakes)
        entry = MapOf(self.name, self.value).read(node, place, mistakes)
        return ConfigEntry(place, dict(sorted(entry.places.items())), entry.values)


@dataclass(frozen=True)
class OneOrMany:
    """A scalar, or else several of them."""

    one: Value
    many: Pairs

    def read(self, node: Node, place: ConfigPlace, mistakes: Mistakes) -> object:
        return (self.one if isinstance(node, TextNode) else self.many).read(node, place, mistakes)


@dataclass(frozen=True)
class MappingList:
    """A list of mappings, left as nodes for a reader that knows their columns."""

    def read(self, node: Node, place: ConfigPlace, mistakes: Mistakes) -> list[MapNode]:
        if not isinstance(node, ListNode):
            raise _unexpected("a list of rows", node)
        for item in node.items:
            if not isinstance(item, MapNode):
                raise _unexpected(f"the row on line {item.line} as a mapping of `column: value`", item)
        return [item for item in node.items if isinstance(item, MapNode)]


@dataclass(frozen=True)
class Nested:
    """Lists and mappings of any form. `parse` gets scalars as text or None, and raises InputError."""

    parse: Callable[[Any], object]

    def read(self, node: Node, place: ConfigPlace, mistakes: Mistakes) -> object:
        return self.parse(as_written(node))


ValueKind = Value | ListOf | MapOf | Record | OneOf | Pairs | OneOrMany | MappingList | Nested


def _unexpected(what: str, node: Node) -> InputError:
    if isinstance(node, TextNode):
        found = "nothing" if node.is_null or not node.text else repr(node.text)
    else:
        found = "a list" if isinstance(node, ListNode) else "a mapping"
    return InputError(f"expected {what}, found {found}")


def _rejoined(node: MapNode, place: ConfigPlace, mistakes: Mistakes) -> dict[str, tuple[int, Node | None]]:
    """Undoes what YAML does to `{of: max(a, b)}`: it cuts at the comma, and takes `b)` for a key.

    Only a type, `map<K, V>`, is sure to be whole again. An expression is reported and left as None.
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
