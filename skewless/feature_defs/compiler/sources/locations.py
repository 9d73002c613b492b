"""Resolves where each source's rows are, in files and on a topic, and where each scene's model is."""

import os
import re

from skewless.feature_defs.parsing import ConfigEntry, Declarations
from skewless.feature_defs.parsing.schema import FILE_SETTINGS
from skewless.feature_defs.plan import Location

_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")


def locate_sources(declarations: Declarations) -> dict[str, Location]:
    entries = declarations.sources.values
    return {name: _location(entry) for name, entry in entries.items() if "union" not in entry}


def locate_models(declarations: Declarations) -> dict[str, str]:
    entries = declarations.scenes.values
    return {name: _absolute(entry["model"], entry) for name, entry in entries.items() if "model" in entry}


def _location(entry: ConfigEntry) -> Location:
    return Location(
        paths=tuple(_absolute(path, entry) for path in entry.part("path")),
        written_paths=tuple(entry.part("path")),
        topic=entry.part("topic").get("name"),
        decoder=entry.part("topic").get("decoder"),
        names=tuple(entry.part("names")),
        **{key: entry[key] for key in FILE_SETTINGS if key in entry and key != "names"},
    )


def _absolute(path: str, entry: ConfigEntry) -> str:
    """Resolves a path against the folder of the YAML file that it was written in. URIs stay as they are."""
    folder = os.path.dirname(os.path.abspath(entry.place.file))
    return path if _URI.match(path) else os.path.normpath(os.path.join(folder, os.path.expanduser(path)))
