"""Lists the data files behind a path, folder, glob or URI, and opens them.

Object stores are listed by PyArrow. Disks are listed by `glob` and `os.walk`, because PyArrow would pass over
a broken link in silence, and cannot leave out a hidden folder that it may not read.
"""

import glob
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from skewless.errors import InputError, suggest
from skewless.files import MANIFEST, Place, is_remote, read_manifest
from skewless.offline.io.table_folders import refuse_table_files

CATALOG = "catalog://"

_CODEC_OF_MAGIC = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh91AY": "bz2"}
_NOT_DATA = (".md", ".rst", ".yaml", ".yml", ".crc", ".tmp", ".inprogress", ".py", ".html")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class DataFile:
    """A file to read, with its name in messages and the values of the `name=value` folders above it."""

    place: Place
    label: str
    partitions: Mapping[str, str | None]

    @property
    def filesystem(self) -> fs.FileSystem:
        return self.place.resolved()[0]

    @property
    def path(self) -> str:
        return self.place.resolved()[1]

    def codec(self) -> str | None:
        """Returns what the file is compressed with. PyArrow would go by its name, and not by its bytes."""
        with self.filesystem.open_input_file(self.path) as file:
            magic = file.read(8)
        return next((codec for start, codec in _CODEC_OF_MAGIC.items() if magic.startswith(start)), None)

    def open(self) -> pa.NativeFile:
        """Opens the file and decompresses it."""
        if (codec := self.codec()) is None:
            return self.filesystem.open_input_file(self.path)
        return self.filesystem.open_input_stream(self.path, compression=codec)


def distinct_files(locations: Iterable[str]) -> list[DataFile]:
    """Lists each file once, however many globs or links lead to it."""
    files: dict[str, DataFile] = {}
    for file in (file for location in locations for file in _list_files(location)):
        real = file.label if is_remote(file.label) else os.path.realpath(file.path)
        if real not in files or len(file.partitions) > len(files[real].partitions):
            files[real] = file
    return list(files.values())


def _list_files(location: str) -> list[DataFile]:
    """Lists the files of a path, folder, glob or URI, in name order."""
    if location.startswith(CATALOG):
        raise InputError(f"{location} is a table of Spark's catalog; run with --engine spark")
    place = Place.of(location)
    if place.root:
        return _list_objects(place)
    path = Path(os.path.abspath(place.path))
    root = next(parent for parent in (path, *path.parents) if os.path.exists(parent))
    if path.is_file():
        refuse_table_files(Place(os.path.realpath(path)), [str(path)])
        return [DataFile(Place(str(path)), _label(path), {})]
    if root == path:
        if not path.is_dir():
            raise InputError(f"{_label(path)} is a pipe or a device; save its contents to a file first")
        found = _files_in(path)
    elif glob.has_magic(pattern := str(path.relative_to(root))):
        hits = [root / hit for hit in glob.glob(pattern, root_dir=root, recursive=True)]
        if not hits:
            raise InputError(f"no file matches {_label(path)}")
        if not any(part.startswith((".", "_")) for part in Path(pattern).parts):
            hits = [hit for hit in hits if not _is_hidden(hit, root)]
        found = [file for hit in hits for file in (_files_in(hit) if hit.is_dir() else [hit])]
    else:
        neighbours = os.listdir(root) if root == path.parent and root.is_dir() else []
        raise InputError(f"no such file or folder: {_label(path)}{suggest(path.name, neighbours)}")
    refuse_table_files(Place(str(root)), map(str, found))
    return [DataFile(Place(str(file)), _label(file), _partitions(file, root)) for file in sorted(found)]


def _list_objects(place: Place) -> list[DataFile]:
    """Lists an object store. In a folder that has a manifest, only the files that it lists count."""
    parts = place.path.split("/")
    fixed = list(takewhile(lambda part: not glob.has_magic(part), parts))
    root, pattern = replace(place, path="/".join(fixed)), parts[len(fixed) :]
    if not pattern and root.info().is_file:
        refuse_table_files(root, [], [])
        return [DataFile(root, str(root), {})]
    listed = names = [Path(name) for name, info in root.entries(recursive=True).items() if info.is_file]
    committed = {
        name.parent: read_manifest(root / str(name))["files"]
        for name in names
        if name.name == MANIFEST and not _is_hidden(name.parent, Path())
    }
    names = [
        name
        for name in names
        if _leads_to(pattern, name.parts)
        and _is_data(name, Path())
        and name.name in committed.get(name.parent, [name.name])
    ]
    if not names and (pattern or not root.exists()):
        raise InputError(f"no file matches {place}" if pattern else f"no such file or folder: {place}")
    base = Path(root.path or "/")
    refuse_table_files(root, (str(base / name) for name in names), (str(base / name) for name in listed))
    files = {root / str(name): _partitions(base / name, base) for name in names}
    return [DataFile(file, str(file), partitions) for file, partitions in files.items()]


def _leads_to(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    """Whether the glob names the path or a folder above it."""
    if not pattern or not parts:
        return not pattern
    if pattern[0] == "**":
        return _leads_to(pattern[1:], parts) or _leads_to(pattern, parts[1:])
    return fnmatchcase(parts[0], pattern[0]) and _leads_to(pattern[1:], parts[1:])


def _files_in(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    files = []
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = [name for name in folders if not _is_hidden(Path(parent, name), folder)]
        files += [Path(parent, name) for name in names]
    return [file for file in files if _is_data(file, folder)]


def _is_data(file: Path, root: Path) -> bool:
    is_note = file.name.lower().endswith(_NOT_DATA) or file.stem.upper() == "README"
    return not is_note and not _is_hidden(file, root)


def _is_hidden(path: Path, root: Path) -> bool:
    """Whether the path is or lies in a hidden entry, such as `_SUCCESS`, `_temporary/` or `.DS_Store`."""
    return any(part.startswith((".", "_")) and "=" not in part for part in path.relative_to(root).parts)


def _partitions(file: Path, root: Path) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in file.parent.relative_to(root.parent).parts if "=" in part)
    return {unquote(name): None if value in ("", _HIVE_NULL) else unquote(value) for name, value in pairs}


def _label(path: Path) -> str:
    here = Path.cwd()
    return str(path.relative_to(here) if here in path.parents else path)
