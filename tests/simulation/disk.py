"""What a power cut leaves of a folder: all that was synced, and of the rest whatever chance decides."""

import os
import re
import shutil
from collections import Counter
from pathlib import Path
from random import Random

from skewless.pipelines.formats.state_folder import layout

_SECTOR_BYTES = 512
_VARYING = re.compile(r"[0-9a-f-]{8,}")
_real_open = os.open  # From before it is replaced.

Inode = tuple[int, int]


class Disk:
    """Files are real. It learns only of `fsync`, so it cannot be fooled by how the bytes were written.

    RocksDB's folder is left alone, since its writes do not pass through Python.
    """

    def __init__(self, root: Path, rng: Random, counts: Counter) -> None:
        self._root, self._rng, self._counts = root, rng, counts
        self._opened: dict[Inode, tuple[int, str]] = {}  # Kept open, so that no inode is used again.
        self._synced: dict[Inode, bytes | dict[str, Inode]] = {}

    def kind_of(self, target: int | str | os.PathLike) -> str | None:
        """Such as `state/archive/*.commits`, or None for what is not on this disk."""
        if isinstance(target, int):
            return self._opened.get(_inode(target), (0, None))[1]
        # A draft counts as the file that it will become, with its suffix.
        path, root = re.sub(r"/\.skewless-\d+-", "/", os.fsdecode(target)), str(self._root)
        return _VARYING.sub("*", path[len(root) + 1 :]) or "." if path.startswith(root) else None

    def watch(self, path: str | os.PathLike) -> Inode:
        if (inode := _inode(path)) not in self._opened:
            self._opened[inode] = _real_open(path, os.O_RDONLY), self.kind_of(path)
        return inode

    def sync(self, descriptor: int) -> None:
        self._record(_inode(descriptor))

    def has_grown(self, descriptor: int) -> bool:
        """Whether syncing it needs room."""
        inode = _inode(descriptor)
        return not self._is_folder(inode) and os.fstat(descriptor).st_size > len(self._synced.get(inode, b""))

    def cut_power(self) -> None:
        self._settle(self._root)

    def close(self) -> None:
        for descriptor, _ in self._opened.values():
            os.close(descriptor)

    def _record(self, inode: Inode) -> None:
        self._synced[inode] = self._entries(inode) if self._is_folder(inode) else self._content(inode)

    def _is_folder(self, inode: Inode) -> bool:
        return os.path.isdir(self._opened[inode][0])

    def _entries(self, folder: Inode) -> dict[str, Inode]:
        descriptor = self._opened[folder][0]
        names = (name for name in os.listdir(descriptor) if name != layout.STORE)
        return {name: _inode(name, dir_fd=descriptor) for name in names}

    def _content(self, file: Inode) -> bytes:
        descriptor = self._opened[file][0]
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0)

    def _settle(self, folder: Path) -> None:
        inode = self.watch(folder)
        now, then = self._entries(inode), self._synced.get(inode, {})
        for name in sorted({*now, *then}):
            path, kept = folder / name, self._rng.choice([now.get(name), then.get(name)])
            self._counts["name lost"] += kept != now.get(name)
            if kept is None:
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
            elif path.is_dir():
                self._settle(path)
            else:
                path.write_bytes(self._remains(self._synced.get(kept, b""), self._content(kept)))
                self._record(self.watch(path))
        self._record(inode)

    def _remains(self, synced: bytes, written: bytes) -> bytes:
        if written == synced or not written.startswith(synced):
            return self._rng.choice([synced, written])
        end = self._rng.randrange(len(synced), len(written))
        sector = max(len(synced), end - end % _SECTOR_BYTES)
        outcomes = {
            "unsynced bytes lost": synced,
            "unsynced bytes kept": written,
            "file torn": written[:end],
            "file ends in zeros": written[:sector].ljust(len(written), b"\0"),
        }
        self._counts[outcome := self._rng.choice(list(outcomes))] += 1
        return outcomes[outcome]


def _inode(target: int | str | os.PathLike, **options) -> Inode:
    status = os.stat(target, **options)
    return status.st_dev, status.st_ino
