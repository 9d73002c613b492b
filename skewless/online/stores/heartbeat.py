"""Tells a replica that is behind the archive whether the primary is busy or has hung."""

import secrets
import time
from contextlib import suppress
from pathlib import Path

from skewless.online.commit_log import LOCK_WAIT_S
from skewless.online.stores.keyspace import Head

SILENCE_S = 5.0


class Heartbeat:
    """The primary keeps rewriting its `lease` file. Every process watches that file and the store's head."""

    def __init__(self, lease: Path) -> None:
        self._lease = lease
        self._beat, self._head = b"", Head()
        self._heard_at = self._moved_at = time.monotonic()

    def beat(self) -> None:
        with suppress(OSError), self._lease.open("r+b", buffering=0) as file:
            file.write(secrets.token_bytes(8))

    def has_hung(self, head: Head, caught_up_at: float) -> bool:
        """Whether the store, which last had every commit at `caught_up_at`, has been stuck for too long.

        A silent primary gets `SILENCE_S`. One that still beats may be merging a bulk load or compiling a
        kernel, so it gets as long as a writer would wait for it.
        """
        now = time.monotonic()
        with suppress(OSError):
            if (beat := self._lease.read_bytes()) != self._beat:
                self._beat, self._heard_at = beat, now
        if head != self._head:
            self._head, self._moved_at = head, now
        stuck_s = now - max(caught_up_at, self._moved_at)
        return stuck_s > LOCK_WAIT_S or min(stuck_s, now - self._heard_at) > SILENCE_S
