"""From a path as users give it to the files behind it, and their bytes."""

import glob
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from pyarrow import fs

from skewless.errors import InputError, suggest

_FORMAT_OF_SUFFIX = {
    **dict.fromkeys((".csv", ".txt"), "csv"),
    **dict.fromkeys((".tsv", ".tab"), "tsv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq", ".parq"), "parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow"),
}
_COMPRESSED_SUFFIXES = (".gz", ".gzip", ".zst", ".zstd", ".bz2")
_CODEC_OF_MAGIC = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh91AY": "bz2"}
_NOT_DATA = (".md", ".rst", ".yaml", ".yml", ".crc", ".tmp", ".inprogress", ".py", ".html")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class DataFile:
    """`partitions` are the `name=value` folders that the file lies in. `label` is its name in messages."""

    filesystem: fs.FileSystem
    path: str
    label: str
    partitions: Mapping[str, str | None]

    @property
    def named_format(self) -> str | None:
        name = Path(self.path.lower())
        return _FORMAT_OF_SUFFIX.get(
            (name.with_suffix("") if name.suffix in _COMPRESSED_SUFFIXES else name).suffix
        )

    def open(self) -> pa.NativeFile:
        """The contents from the start, uncompressed whatever the file is called."""
        with self.filesystem.open_input_file(self.path) as file:
            magic = file.read(8)
        codec = next((codec for start, codec in _CODEC_OF_MAGIC.items() if magic.startswith(start)), None)
        if codec is None:
            return self.filesystem.open_input_file(self.path)
        return self.filesystem.open_input_stream(self.path, compression=codec)


def distinct_files(locations: Iterable[str]) -> list[DataFile]:
    """Each file once, however many globs or links lead to it."""
    files: dict[str, DataFile] = {}
    for file in (file for location in locations for file in _list_files(location)):
        real = os.path.realpath(file.path)
        if real not in files or len(file.partitions) > len(files[real].partitions):
            files[real] = file
    return list(files.values())


def _list_files(location: str) -> list[DataFile]:
    """The files of a path, folder, glob or `file:` URI, in name order."""
    path = Path(os.path.abspath(_local_path(location)))
    root = next(parent for parent in (path, *path.parents) if os.path.exists(parent))
    if path.is_file():
        return [DataFile(fs.LocalFileSystem(), str(path), _label(path), {})]
    if root == path:
        if not path.is_dir():
            raise InputError(f"{_label(path)} is a pipe or a device; save its contents to a file first")
        found = _files_in(path)
    elif glob.has_magic(pattern := str(path.relative_to(root))):
        hits = [root / hit for hit in glob.glob(pattern, root_dir=root, recursive=True)]
        if not hits:
            raise InputError(f"no file matches {_label(path)}")
        if not any(part.startswith((".", "_")) for part in Path(pattern).parts):
            hits = [hit for hit in hits if not _is_bookkeeping(hit, root)]
        found = [file for hit in hits for file in (_files_in(hit) if hit.is_dir() else [hit])]
    else:
        neighbours = os.listdir(root) if root == path.parent and root.is_dir() else []
        raise InputError(f"no such file or folder: {_label(path)}{suggest(path.name, neighbours)}")
    local = fs.LocalFileSystem()
    return [DataFile(local, str(file), _label(file), _partitions(file, root)) for file in sorted(found)]


def _local_path(location: str) -> str:
    if "://" not in location:
        return location
    if not location.startswith("file://"):
        raise InputError(f"cannot read {location}: only local files are supported; copy the data here first")
    return unquote(location.removeprefix(f"file://{urlsplit(location).netloc}"))


def _files_in(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    files = []
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = [name for name in folders if not _is_bookkeeping(Path(parent, name), folder)]
        files += [Path(parent, name) for name in names if not name.lower().endswith(_NOT_DATA)]
    return [file for file in files if not _is_bookkeeping(file, folder) and file.stem.upper() != "README"]


def _is_bookkeeping(path: Path, root: Path) -> bool:
    """Such as `_SUCCESS`, `_temporary/` and `.DS_Store`."""
    return any(part.startswith((".", "_")) and "=" not in part for part in path.relative_to(root).parts)


def _partitions(file: Path, root: Path) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in file.parent.relative_to(root.parent).parts if "=" in part)
    return {unquote(name): None if value in ("", _HIVE_NULL) else unquote(value) for name, value in pairs}


def _label(path: Path) -> str:
    here = Path.cwd()
    return str(path.relative_to(here) if here in path.parents else path)
