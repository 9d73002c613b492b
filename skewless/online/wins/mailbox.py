"""Messages to another process of the same state folder, through a file that it empties.

Delivery is not promised: whoever sends a message must have done what is needed should it be lost.
"""

import io
import os
from contextlib import closing, suppress
from pathlib import Path

from skewless.errors import StateError
from skewless.online.file_lock import FileLock, is_locked
from skewless.pipelines.records.frames import Kind, encode_frame, read_frames

_MAX_BYTES = 16 << 20
_WAIT_S = 0.25
_SUFFIX = ".wins"


class Mailbox:
    """That of the process which keeps `presence` locked."""

    def __init__(self, presence: Path) -> None:
        self._lock = FileLock(presence.with_suffix(_SUFFIX))

    def collect(self) -> list[memoryview]:
        with self._lock.held(_WAIT_S):
            self._lock.file.seek(0)
            if data := self._lock.file.readall():
                self._lock.file.truncate(0)
        messages = []
        with suppress(StateError):  # A sender was killed in mid-write; what follows it is lost.
            for frame in read_frames(io.BytesIO(data), "", may_be_torn=True):
                messages.append(frame.payload)
        return messages

    def close(self) -> None:
        self._lock.path.unlink(missing_ok=True)
        self._lock.close()


def send(presence: Path, message: bytes) -> bool:
    """Whether the process is alive and the message is in its mailbox."""
    if not is_locked(presence):
        return False
    frame = encode_frame(Kind.FORWARDED_WIN, message)
    try:
        with closing(FileLock(presence.with_suffix(_SUFFIX))) as lock, lock.held(_WAIT_S):
            return lock.file.seek(0, os.SEEK_END) < _MAX_BYTES and lock.file.write(frame) == len(frame)
    except (StateError, OSError):
        return False
