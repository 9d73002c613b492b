"""Finds a project's YAML files and reads their text."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from skewless.errors import InputError
from skewless.feature_defs.parsing.mistakes import ConfigPlace, Mistakes
from skewless.files import to_utf8, undecodable_line
from skewless.pipelines.formats.state_folder import layout

MAX_FILE_BYTES = 2 * 2**20
MAX_PROJECT_BYTES = 16 * 2**20

_SKIPPED_FOLDERS = ("tests", "deploy")


@dataclass(frozen=True)
class ProjectFile:
    """A YAML file, with its path as messages show it. Its `text` is None if it could not be read."""

    name: str
    text: str | None


def read_project(folder: Path, mistakes: Mistakes) -> list[ProjectFile]:
    """Reads every YAML file below the folder. A file that cannot be read is added to `mistakes`."""
    if not os.path.isdir(folder):
        cause = "is a file; name the folder that holds it" if os.path.isfile(folder) else "is not a folder"
        raise InputError(f"{folder} {cause}")
    files, total_bytes = [], 0
    for path in _yaml_paths(folder, mistakes):
        place, text = ConfigPlace(str(path), 1), None
        with mistakes.at(place):
            data = _read(path)
            total_bytes += len(data)
            if total_bytes > MAX_PROJECT_BYTES:
                mistakes.stop(place, f"the project's YAML passes the limit of {MAX_PROJECT_BYTES >> 20} MiB")
            text = _decode(data, place, mistakes)
        files.append(ProjectFile(place.file, text))
    if not files:
        mistakes.raise_if_any()
        raise InputError(f"{folder} holds no *.yaml or *.yml file; `skewless init` writes a project")
    return files


def _yaml_paths(folder: Path, mistakes: Mistakes) -> Iterator[Path]:
    """Follows links, and visits each folder and file once however many links lead to it."""
    seen: set[str] = set()

    def is_new(path: Path) -> bool:
        count = len(seen)
        seen.add(os.path.realpath(path))
        return len(seen) > count

    def unreadable(error: OSError) -> None:
        mistakes.add(ConfigPlace(error.filename, 1), f"cannot read this folder: {error.strerror}")

    is_new(folder)
    for parent, folders, names in os.walk(folder, onerror=unreadable, followlinks=True):
        children = (Path(parent, name) for name in sorted(folders))
        folders[:] = [child.name for child in children if not _is_skipped(child) and is_new(child)]
        for name in sorted(names):
            is_yaml = name.lower().endswith((".yaml", ".yml")) and not name.startswith(".")
            if is_yaml and is_new(path := Path(parent, name)):
                yield path


def _is_skipped(folder: Path) -> bool:
    return (
        folder.name.startswith(".")
        or folder.name in _SKIPPED_FOLDERS
        or os.path.exists(folder / layout.MARKER)
    )


def _read(path: Path) -> bytes:
    if not os.path.isfile(path):
        raise InputError("cannot read this file: it is a broken link or not a regular file")
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read this file: {error.strerror}") from error
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"the file passes the limit of {MAX_FILE_BYTES >> 20} MiB; split it")
    return data


def _decode(data: bytes, place: ConfigPlace, mistakes: Mistakes) -> str | None:
    text = b"".join(to_utf8([data]))
    if line := undecodable_line(text):
        mistakes.add(ConfigPlace(place.file, line), "this is not UTF-8 text; save the file as UTF-8")
        return None
    return text.decode()
