"""Resolves where each source's rows are, in files and on a topic, and where each scene's model is."""

import os
import re

from skewless.feature_defs.compiler.sources.databases import check_database, is_in_database, locate_database
from skewless.feature_defs.parsing import ConfigEntry, Declarations, Mistakes
from skewless.feature_defs.parsing.schema import FILE_SETTINGS
from skewless.feature_defs.plan import Location

_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")


def check_locations(declarations: Declarations, mistakes: Mistakes) -> None:
    """Reports the keys of a location that need another key, or that exclude each other."""
    for entry in declarations.sources.values.values():
        if is_in_database(entry):
            check_database(entry, mistakes)
            continue
        if "query" in entry:
            mistakes.add(entry.place_of("query"), "`query` needs `database`")
        for key, other, needed in (
            ("table", "catalog", "`catalog` or `database`"),
            ("catalog", "table", "`table`"),
        ):
            if key in entry and other not in entry:
                mistakes.add(entry.place_of(key), f"`{key}` needs {needed}; a table's folder is a `path`")
        for key, other in (("table", "path"), ("as_of", "version")):
            if key in entry and other in entry:
                mistakes.add(entry.place_of(key), f"give either `{key}` or `{other}`")
        # Spark reads a `catalog://` table itself, at its newest version.
        paths = [path for path in entry.part("path") if not path.startswith("catalog://")]
        for key in ("version", "as_of"):
            if key in entry and not paths and "catalog" not in entry:
                mistakes.add(entry.place_of(key), f"`{key}` needs a Delta or Iceberg table to read")


def locate_sources(declarations: Declarations) -> dict[str, Location]:
    entries = declarations.sources.values
    return {name: _location(entry) for name, entry in entries.items() if "union" not in entry}


def locate_models(declarations: Declarations) -> dict[str, str]:
    entries = declarations.scenes.values
    return {name: _absolute(entry["model"], entry) for name, entry in entries.items() if "model" in entry}


def _location(entry: ConfigEntry) -> Location:
    paths, database = _paths(entry), None
    if is_in_database(entry):
        path, database = locate_database(entry)
        paths = (path,)
    return Location(
        paths=tuple(_absolute(path, entry) for path in paths),
        written_paths=paths,
        database=database,
        version=entry.get("version"),
        as_of_ms=entry.get("as_of"),
        topic=entry.part("topic").get("name"),
        decoder=entry.part("topic").get("decoder"),
        is_changelog=entry.get("kind") == "changelog",
        names=tuple(entry.part("names")),
        **{key: entry[key] for key in FILE_SETTINGS if key in entry and key != "names"},
    )


def _paths(entry: ConfigEntry) -> tuple[str, ...]:
    """A table in a catalog becomes the URI that also names it on the command line."""
    if "catalog" in entry:
        return (f"iceberg://{entry['catalog']}/{entry['table']}",)
    return tuple(entry.part("path"))


def _absolute(path: str, entry: ConfigEntry) -> str:
    """Resolves a path against the folder of the YAML file that it was written in. URIs stay as they are."""
    folder = os.path.dirname(os.path.abspath(entry.place.file))
    return path if _URI.match(path) else os.path.normpath(os.path.join(folder, os.path.expanduser(path)))
