"""Lists the data files behind a path, folder, glob or URI, and opens them.

Object stores are listed by PyArrow. Disks are listed by `glob` and `os.walk`, because PyArrow would pass over
a broken link in silence, and cannot leave out a hidden folder that it may not read.
"""

import glob
import os
import re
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
from skewless.offline.io.file_names import is_note, names_table, names_typed_file
from skewless.offline.io.table_folders import refuse_table_files

CATALOG = "catalog://"

_CODECS = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # pzstd starts with a frame that is skipped.
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "lz4": rb"\x04\x22\x4d\x18",
}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class DataFile:
    """A file to read, with its name in messages and the values of the `name=value` folders above it.

    `outer_partitions` are those of the folders above the path that led to it. A file `may_be_stray` if it was
    found beside files such as Parquet, and is not named as a table is.
    """

    place: Place
    label: str
    partitions: Mapping[str, str | None]
    outer_partitions: frozenset[str] = frozenset()
    may_be_stray: bool = False

    @property
    def filesystem(self) -> fs.FileSystem:
        return self.place.resolved()[0]

    @property
    def path(self) -> str:
        return self.place.resolved()[1]

    def codec(self) -> str | None:
        """Returns what the file is compressed with. PyArrow would go by its name, and not by its bytes."""
        with self.filesystem.open_input_file(self.path) as file:
            magic = file.read(10)
        return next((codec for codec, start in _CODECS.items() if re.match(start, magic)), None)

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
        return [_data_file(Place(str(path)), _label(path), path, path)]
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
        if not is_note(Path(pattern)):
            hits = [hit for hit in hits if hit.is_dir() or not is_note(hit)]
        found = [file for hit in hits for file in (_files_in(hit) if hit.is_dir() else [hit])]
    else:
        neighbours = os.listdir(root) if root == path.parent and root.is_dir() else []
        raise InputError(f"no such file or folder: {_label(path)}{suggest(path.name, neighbours)}")
    refuse_table_files(Place(str(root)), map(str, found))
    return _marking_strays([_data_file(Place(str(file)), _label(file), file, root) for file in sorted(found)])


def _list_objects(place: Place) -> list[DataFile]:
    """Lists an object store. In a folder that has a manifest, only the files that it lists count."""
    parts = place.path.split("/")
    fixed = list(takewhile(lambda part: not glob.has_magic(part), parts))
    root, pattern = replace(place, path="/".join(fixed)), parts[len(fixed) :]
    if not pattern and root.info().is_file:
        refuse_table_files(root, [], [])
        return [_data_file(root, str(root), Path(root.path), Path(root.path))]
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
    places = {root / str(name): base / name for name in names}
    return _marking_strays([_data_file(place, str(place), path, base) for place, path in places.items()])


def _data_file(place: Place, label: str, path: Path, root: Path) -> DataFile:
    partitions = _partitions(path.parent)
    outer = partitions.keys() - _partitions(path.parent.relative_to(root.parent)).keys()
    return DataFile(place, label, partitions, frozenset(outer))


def _marking_strays(files: list[DataFile]) -> list[DataFile]:
    if not any(names_typed_file(file.label) for file in files):
        return files
    return [file if names_table(file.label) else replace(file, may_be_stray=True) for file in files]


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
    return not is_note(file) and not _is_hidden(file, root)


def _is_hidden(path: Path, root: Path) -> bool:
    """Whether the path is or lies in a hidden entry, such as `_SUCCESS`, `_temporary/` or `.DS_Store`."""
    return any(part.startswith((".", "_")) and "=" not in part for part in path.relative_to(root).parts)


def _partitions(folder: Path) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in folder.parts if "=" in part)
    return {unquote(name): None if value in ("", _HIVE_NULL) else unquote(value) for name, value in pairs}


def _label(path: Path) -> str:
    here = Path.cwd()
    return str(path.relative_to(here) if here in path.parents else path)
