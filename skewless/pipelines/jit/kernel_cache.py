"""Keeps compiled kernels on disk, one in each file. Any number of processes may share the cache.

If the cache cannot be read or written, nothing fails: the kernel is compiled again.
"""

import fcntl
import hashlib
import logging
import os
import stat
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

_logger = logging.getLogger("skewless")

_DIGEST_BYTES = hashlib.sha256().digest_size
_LONGEST_WAIT_S = 60
_POLL_S = 0.02


def load(name: str) -> bytes | None:
    """Returns the entry if it is there and undamaged. Damaged machine code would crash the process."""
    for folder in _folders():
        with suppress(OSError):
            content = (folder / name).read_bytes()
            if content[:_DIGEST_BYTES] == _digest(name, content[_DIGEST_BYTES:]):
                return content[_DIGEST_BYTES:]
    return None


def save(name: str, payload: bytes) -> None:
    """Writes the entry with its checksum, so that `load` ignores it until it is whole."""
    with suppress(OSError):
        (_folders()[-1] / name).write_bytes(_digest(name, payload) + payload)


@contextmanager
def compile_lock(name: str) -> Iterator[None]:
    """Waits while another process compiles this kernel, but for a minute at most, since it may be stopped.

    The lock belongs to the whole process, so threads need a lock of their own.
    """
    with ExitStack() as held:
        with suppress(OSError):
            locks = held.enter_context((_folders()[-1] / "locks").open("ab"))
            deadline = time.monotonic() + _LONGEST_WAIT_S
            while (
                not _try_lock(locks.fileno(), zlib.crc32(name.encode()) >> 1) and time.monotonic() < deadline
            ):
                time.sleep(_POLL_S)
        yield


def _try_lock(file: int, byte: int) -> bool:
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
    except (BlockingIOError, PermissionError):
        return False
    return True


def _digest(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


@cache
def _folders() -> tuple[Path, ...]:
    """Returns the folders in which to look for entries. New entries go to the last one."""
    chosen = cache_folder()
    with suppress(OSError):
        chosen.mkdir(0o700, parents=True, exist_ok=True)
        if os.access(chosen, os.W_OK | os.X_OK):
            return (chosen,)
    with suppress(OSError):
        spare = Path(tempfile.gettempdir(), f"skewless-kernels-{os.getuid()}")
        spare.mkdir(0o700, exist_ok=True)
        if _is_private(spare):
            return chosen, spare
    _logger.warning("cannot keep compiled kernels in %s; set SKEWLESS_CACHE_DIR to a writable folder", chosen)
    return (chosen,)


def cache_folder() -> Path:
    """Returns the folder that the user's environment chooses for all of Skewless's caches."""
    if chosen := os.environ.get("SKEWLESS_CACHE_DIR"):
        return Path(chosen).absolute()
    if shared := os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME"):
        return Path(shared, "skewless").absolute()
    home = os.path.expanduser("~")
    return Path(home if os.path.isdir(home) else os.devnull, ".cache", "skewless")  # Never make a home.


def _is_private(folder: Path) -> bool:
    """Entries are code, so a folder that another user made or can write to is not used."""
    status = folder.lstat()
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077
