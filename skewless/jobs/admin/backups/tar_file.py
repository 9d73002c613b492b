"""Writes and reads a backup: a tar file of a header, the state's files, and the SHA-256 of each."""

import hashlib
import io
import json
import os
import shutil
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from skewless.errors import InputError, too_new
from skewless.files import make_folder, sync_folder

BACKUP_VERSION = 1
HEADER = "skewless-backup.json"
CHECKSUMS = "SHA256SUMS"

_CHUNK_BYTES = 1 << 20


class Member(NamedTuple):
    """The first `size` bytes of a file, which may be growing. `name` is its path in the state."""

    name: str
    size: int
    stream: IO[bytes]


class Packed(NamedTuple):
    """When a backup was begun, and how many files and bytes of the state it holds."""

    taken_ms: int
    files: int
    bytes: int


class _Hashed:
    """Reads a member, and hashes what it has read."""

    def __init__(self, member: Member) -> None:
        self.name, self.size, self._stream = member
        self._hash = hashlib.sha256()

    def read(self, size: int = -1) -> bytes:
        self._hash.update(data := self._stream.read(size))
        return data

    def line(self) -> bytes:
        """The member's line in the list of checksums, as `sha256sum` prints it."""
        return os.fsencode(f"{self._hash.hexdigest()}  {self.name}\n")


def pack(members: Iterable[Member], out: IO[bytes], taken_ms: int, *, gzipped: bool) -> Packed:
    header = json.dumps({"version": BACKUP_VERSION, "taken_ms": taken_ms}) + "\n"
    with tarfile.open(fileobj=out, mode="w|gz" if gzipped else "w|") as tar:

        def add(member: Member) -> _Hashed:
            info = tarfile.TarInfo(member.name)
            info.size, info.mtime = member.size, taken_ms // 1000
            tar.addfile(info, hashed := _Hashed(member))
            return hashed

        first, files = add(member_of(HEADER, header.encode())), list(map(add, members))
        add(member_of(CHECKSUMS, b"".join(file.line() for file in (first, *files))))
    return Packed(taken_ms, len(files), sum(file.size for file in files))


def member_of(name: str, content: bytes) -> Member:
    return Member(name, len(content), io.BytesIO(content))


def unpack(backup: IO[bytes], name: str, folder: Path) -> Packed:
    """Unpacks into `folder`. Raises `InputError` at any damage, and the folder must then be discarded."""
    try:
        with _opened(backup) as tar:
            return _unpack(_members(tar, name), name, folder)
    except tarfile.TarError as error:
        raise InputError(f"{name} is damaged, or is not a Skewless backup: {error}") from None


def _opened(backup: IO[bytes]) -> tarfile.TarFile:
    try:
        return tarfile.open(fileobj=backup, mode="r|*")
    except TypeError:  # `tarfile` raises this if the file ends within a gzip header.
        raise tarfile.ReadError("unexpected end of data") from None


def _unpack(members: Iterator[_Hashed], name: str, folder: Path) -> Packed:
    if (first := next(members, None)) is None or first.name != HEADER:
        raise InputError(f"{name} is not a Skewless backup: it does not start with {HEADER}")
    taken_ms = _taken_ms(first.read(_CHUNK_BYTES), name)
    files: list[_Hashed] = []
    for member in members:
        if member.name == CHECKSUMS:
            _verify([first, *files], set(member.read().splitlines(keepends=True)), name)
            return Packed(taken_ms, len(files), sum(file.size for file in files))
        _save(member, folder / member.name)
        files.append(member)
    raise InputError(f"{name} is damaged: it ends before its {CHECKSUMS}")


def _members(tar: tarfile.TarFile, name: str) -> Iterator[_Hashed]:
    for info in tar:
        path = PurePosixPath(info.name)
        stream = tar.extractfile(info) if info.isfile() else None
        if stream is None or path.is_absolute() or ".." in path.parts:
            raise InputError(f"{name} is not a Skewless backup: {info.name!r} is no file of a state")
        yield _Hashed(Member(info.name, info.size, stream))


def _taken_ms(header: bytes, name: str) -> int:
    try:
        fields = json.loads(header)
        if fields["version"] <= BACKUP_VERSION:
            return int(fields["taken_ms"])
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        raise InputError(f"{name} is damaged: its {HEADER} cannot be read") from None
    raise InputError(too_new(name, fields["version"], BACKUP_VERSION))


def _save(stream: _Hashed, path: Path) -> None:
    make_folder(path.parent)
    with path.open("wb") as file:
        shutil.copyfileobj(stream, file, _CHUNK_BYTES)
        file.flush()
        os.fsync(file.fileno())
    sync_folder(path.parent)


def _verify(files: list[_Hashed], listed: set[bytes], name: str) -> None:
    for file in files:
        if file.line() not in listed:
            raise InputError(f"{name} is damaged: {file.name} fails its checksum")
    for line in listed - {file.line() for file in files}:
        raise InputError(f"{name} is damaged: it lacks {os.fsdecode(line).partition('  ')[2].strip()}")
