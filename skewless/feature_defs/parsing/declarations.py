"""The compiler's first pass: reads every file against the schema, and merges their sections."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from skewless.feature_defs.parsing.config_entry import ConfigEntry
from skewless.feature_defs.parsing.mistakes import ConfigPlace, Mistakes, Namespace
from skewless.feature_defs.parsing.project_files import ProjectFile
from skewless.feature_defs.parsing.schema import FILE, SECTIONS
from skewless.feature_defs.parsing.yaml_nodes import MapNode, Node, YamlReader, is_null


@dataclass(frozen=True)
class Declarations:
    """Holds what all of a project's files declare, by section and then by name.

    `unread` names the sections that may be incomplete, because some file or part of one could not be read.
    """

    sources: ConfigEntry
    groups: ConfigEntry
    features: ConfigEntry
    scenes: ConfigEntry
    fitted: ConfigEntry
    operators: ConfigEntry
    unread: frozenset[str]

    def namespace(self, section: str, what: str) -> Namespace[Any]:
        """Returns a namespace of the section's names, for a pass to fill in. Messages call each a `what`."""
        unread_prefixes = ("",) if section in self.unread else ()
        return Namespace(what, dict.fromkeys(getattr(self, section)), unread_prefixes)


def read_declarations(files: Sequence[ProjectFile], mistakes: Mistakes) -> Declarations:
    merged = {section: ConfigEntry(ConfigPlace("", 0)) for section in SECTIONS}
    unread: set[str] = set()
    for document in _documents(files, mistakes):
        for section, entries in merged.items():
            if document is None or document.is_broken(section):
                unread.add(section)
            else:
                _merge(entries, document.part(section), mistakes)
    return Declarations(**merged, unread=frozenset(unread))


def _documents(files: Sequence[ProjectFile], mistakes: Mistakes) -> Iterator[ConfigEntry | None]:
    """Yields each YAML document, or None for a file or a document that could not be read."""
    reader = YamlReader(mistakes)
    for file in files:
        nodes = None
        if file.text is not None:
            with mistakes.at(ConfigPlace(file.name, 1)):
                nodes = reader.documents(file.name, file.text)
        if nodes is None:
            yield None
            continue
        for node in nodes:
            if not is_null(node):
                yield _document(node, ConfigPlace(file.name, node.line), mistakes)


def _document(node: Node, place: ConfigPlace, mistakes: Mistakes) -> ConfigEntry | None:
    with mistakes.at(place):
        if isinstance(node, MapNode) and "version" in node.pairs:
            # The version is checked first, or a newer version's keys would all be reported as unknown.
            version_only = MapNode(node.line, {"version": node.pairs["version"]})
            if FILE.read(version_only, place, mistakes).is_broken("version"):
                return None
        return FILE.read(node, place, mistakes)
    return None


def _merge(merged: ConfigEntry, section: ConfigEntry, mistakes: Mistakes) -> None:
    for name, place in section.places.items():
        if name in merged:
            mistakes.add(place, f"{name!r} is defined twice; also at {merged.places[name]}")
            continue
        merged.places[name] = place
        if not section.is_broken(name):
            merged.values[name] = section[name]
