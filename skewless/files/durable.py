"""Appends, new folders and syncs that outlast a power cut."""

import contextlib
import errno
import fcntl
import os
from pathlib import Path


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
        """Adds all of `data`. After a failure or an interrupt, the file is as it was before."""
        if self._has_torn_tail:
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
        if self._has_torn_tail:
            self._cut_back()
        os.fsync(self._file.fileno())

    def is_replaced(self) -> bool:
        """Whether the file has been removed, or another put in its place."""
        try:
            return not os.path.samestat(os.fstat(self._file.fileno()), self.path.stat())
        except FileNotFoundError:
            return True

    def append_unless_taken(self, data: bytes) -> bool:
        """Appends and syncs. Returns False instead if another process is rewriting the file, or has."""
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
        self._has_torn_tail = True
        os.ftruncate(self._file.fileno(), self.size)
        os.fsync(self._file.fileno())
        self._has_torn_tail = False


def make_folder(path: Path) -> None:
    """Makes the folder and its parents. One that exists is synced, as its maker may have been killed."""
    if path.is_dir():
        with contextlib.suppress(OSError):  # We may have no access to the parent of an old folder.
            sync_folder(path.parent)
    else:
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    """Makes the folder's entries outlast a power cut, where its file system and permissions allow that."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EACCES):
            raise
