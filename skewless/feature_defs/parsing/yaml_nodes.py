"""Parses YAML text into plain nodes that know their line.

The nodes are built from the parser's events, so no YAML tag can construct an object, and size limits apply
before an alias is expanded. Scalars stay text, since only the key that reads one can tell what `no`, `007` or
`1e3` means.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from skewless.feature_defs.parsing.mistakes import AlreadyReported, ConfigPlace, Mistakes

MAX_DEPTH = 32
MAX_VALUES = 500_000

_CHARS_PER_VALUE = 16  # Long text counts as many values, or aliases could repeat it for free.
LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_HARMLESS_TAGS = {
    None,
    *(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "seq", "map")),
}
_NULLS = ("", "~", "null", "Null", "NULL")


@dataclass
class TextNode:
    line: int
    text: str
    is_null: bool = False


@dataclass
class ListNode:
    line: int
    items: list[Node] = field(default_factory=list)


@dataclass
class MapNode:
    """A YAML mapping. `pairs` has the line and the value of each key."""

    line: int
    pairs: dict[str, tuple[int, Node]] = field(default_factory=dict)


Node = TextNode | ListNode | MapNode


def is_null(node: Node) -> bool:
    return isinstance(node, TextNode) and node.is_null


def as_written(node: Node) -> Any:
    """Converts a node to plain lists and dicts, with each scalar as text or None."""
    if isinstance(node, TextNode):
        return None if node.is_null else node.text
    if isinstance(node, ListNode):
        return [as_written(item) for item in node.items]
    return {key: as_written(value) for key, (_, value) in node.pairs.items()}


class YamlReader:
    """Parses the files of one project. The limit of `MAX_VALUES` applies to all of them together."""

    def __init__(self, mistakes: Mistakes) -> None:
        self._mistakes = mistakes
        self._values = 0
        self._file = ""
        self._events: Iterator[yaml.Event] = iter(())
        self._anchors: dict[str, tuple[Node, int]] = {}

    def documents(self, file: str, text: str) -> list[Node]:
        """Returns the file's documents. Raises `AlreadyReported` if it is not YAML or exceeds a limit."""
        self._file, self._events, self._anchors = file, yaml.parse(text, LOADER), {}
        try:
            starts = (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))
            return [self._node(next(self._events), depth=1) for _ in starts]
        except yaml.MarkedYAMLError as error:
            raise self._refuse(*_explain(error, text)) from error
        except yaml.reader.ReaderError as error:
            position = text.find(chr(error.character))
            message = f"YAML does not allow the character U+{error.character:04X}"
            raise self._refuse(text.count("\n", 0, max(position, 0)) + 1, message) from error

    def _refuse(self, line: int, message: str) -> AlreadyReported:
        self._mistakes.add(ConfigPlace(self._file, line), message)
        return AlreadyReported()

    def _count(self, values: int, line: int) -> None:
        self._values += values
        if self._values > MAX_VALUES:
            message = f"with its aliases expanded, the project passes the limit of {MAX_VALUES:,} values"
            self._mistakes.stop(ConfigPlace(self._file, line), message)

    def _node(self, event: yaml.Event, depth: int) -> Node:
        assert isinstance(event, yaml.NodeEvent) and event.start_mark is not None
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), line)
        if depth > MAX_DEPTH:
            raise self._refuse(line, f"nesting passes the limit of {MAX_DEPTH} levels")
        if (tag := getattr(event, "tag", None)) not in _HARMLESS_TAGS:
            raise self._refuse(
                line, f"the YAML tag {tag!r} is not allowed; in an expression, write `not` for `!`"
            )
        values_before = self._values
        self._count(1 + len(getattr(event, "value", "")) // _CHARS_PER_VALUE, line)
        node: Node
        if isinstance(event, yaml.ScalarEvent):
            node = TextNode(line, event.value, is_null=event.implicit[0] and event.value in _NULLS)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = ListNode(line, list(self._children(depth)))
        else:
            node = self._mapping(line, self._children(depth))
        if event.anchor is not None:
            self._anchors[event.anchor] = node, self._values - values_before
        return node

    def _children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._node(event, depth + 1)

    def _alias(self, anchor: str, line: int) -> Node:
        if anchor not in self._anchors:
            raise self._refuse(line, f"the alias *{anchor} has no finished anchor before it; quote a glob")
        node, values = self._anchors[anchor]
        self._count(values, line)
        return node

    def _mapping(self, line: int, children: Iterator[Node]) -> MapNode:
        own: dict[str, tuple[int, Node]] = {}
        merged: dict[str, tuple[int, Node]] = {}
        for key, value in zip(children, children, strict=True):
            if not isinstance(key, TextNode):
                raise self._refuse(key.line, "a key must be plain text")
            if key.text == "<<":
                merged = {**self._merged(value), **merged}
            elif key.text in own:
                first = ConfigPlace(self._file, own[key.text][0])
                self._mistakes.add(
                    ConfigPlace(self._file, key.line), f"{key.text!r} is defined twice; also at {first}"
                )
            else:
                own[key.text] = key.line, value
        return MapNode(line, {**merged, **own})

    def _merged(self, value: Node) -> dict[str, tuple[int, Node]]:
        pairs: dict[str, tuple[int, Node]] = {}
        for part in value.items if isinstance(value, ListNode) else [value]:
            if not isinstance(part, MapNode):
                raise self._refuse(part.line, "`<<` takes a mapping or a list of mappings")
            pairs.update({key: pair for key, pair in part.pairs.items() if key not in pairs})
        return pairs


def _explain(error: yaml.MarkedYAMLError, text: str) -> tuple[int, str]:
    """Returns the line of a syntax error, and a message with the likely fix."""
    lines = text.splitlines()
    line = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
    message = f"not valid YAML: {error.problem}"
    if error.context_mark and error.context_mark.line + 1 < line:
        message += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    return line, f"{message}; {_likely_fix(lines[:line])}"


def _likely_fix(lines: list[str]) -> str:
    """Guesses the fix from the lines up to the error. The parser may notice a mistake one line late."""
    if lines[-1].lstrip(" ").startswith("\t"):
        return "indent with spaces, not tabs"
    if lines[-1].startswith("```"):
        return "remove the Markdown fence"
    for number, line in list(enumerate(lines, 1))[-2:]:
        if "\u00a0" in line:
            return f"line {number} has a no-break space (U+00A0); use a plain one"
    return (
        "quote a value that holds `: ` or starts with a quote or sign, and inside [] or {} one with a comma"
    )
