"""Writes that happen whole or not at all."""

import contextlib
import fcntl
import os
from collections.abc import Callable
from pathlib import Path

PARTIAL_SUFFIX = ".partial"


class AppendFile:
    """A file that grows by whole appends. It is created if need be, and cut to `size` bytes."""

    def __init__(self, path: Path, size: int = 0) -> None:
        self.path, self.size = path, size
        self._file = path.open("ab", buffering=0)
        try:
            self._cut_back()
            sync_folder(path.parent)
        except OSError:
            self._file.close()
            raise

    def append(self, data: bytes, *, sync: bool) -> None:
        """After a failure or an interrupt, the file is as it was."""
        if self._has_debris:
            self._cut_back()
        rest, end = memoryview(data), self.size + len(data)
        try:
            while rest:
                rest = rest[os.write(self._file.fileno(), rest) :]
            if sync:
                os.fsync(self._file.fileno())
        except BaseException:
            with contextlib.suppress(OSError):
                self._cut_back()
            raise
        self.size = end

    def sync(self) -> None:
        if self._has_debris:
            self._cut_back()
        os.fsync(self._file.fileno())

    def is_replaced(self) -> bool:
        """Whether the file has been removed, or another put in its place."""
        try:
            return not os.path.samestat(os.fstat(self._file.fileno()), self.path.stat())
        except FileNotFoundError:
            return True

    def append_unless_taken(self, data: bytes) -> bool:
        """Durably. False if another process has locked the file to rewrite it, or has done so already."""
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        try:
            if is_own := not self.is_replaced():
                self.append(data, sync=True)
            return is_own
        finally:
            fcntl.flock(self._file, fcntl.LOCK_UN)

    def close(self) -> None:
        self._file.close()

    def _cut_back(self) -> None:
        # If this fails too, it is tried again before anything else is written.
        self._has_debris = True
        os.ftruncate(self._file.fileno(), self.size)
        os.fsync(self._file.fileno())
        self._has_debris = False


def replace_file(path: Path, content: str | bytes, *, mode: int = 0o666) -> None:
    partial = path.with_name(path.name + PARTIAL_SUFFIX)
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    sync_folder(path.parent)


def make_file(path: Path, content: Callable[[], str | bytes], *, mode: int = 0o666) -> None:
    """Unless it is there. Either way it outlasts a power cut, though its maker was killed before syncing."""
    if path.exists():
        sync_folder(path.parent)
    else:
        replace_file(path, content(), mode=mode)


def make_folder(path: Path) -> None:
    """As `make_file`, for a folder and its parents."""
    if path.is_dir():
        with contextlib.suppress(OSError):  # One that was always there may have a parent that is not ours.
            sync_folder(path.parent)
    else:
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
