"""The background task by which a process learns of other processes' commits."""

import time
from contextlib import suppress

from skewless.files import LockBusy
from skewless.online.ingest.apply import Applier
from skewless.online.stores import Heartbeat
from skewless.pipelines.formats.state_folder import layout

_LOCK_WAIT_S = 0.01
_IDLE_REFRESH_S = 0.2  # Even with no new commit, a refresh may find the primary gone or Redis restarted.


class ArchivePoller:
    """Polls the archive. The primary applies the new commits, and a replica fetches what it has applied."""

    def __init__(self, applier: Applier) -> None:
        self._applier, self._store, self._archive = applier, applier.store, applier.archive
        self._heartbeat = Heartbeat(self._archive.lock.path.with_name(layout.LEASE))
        self._is_failing = False
        self._caught_up_at = self._refreshed_at = time.monotonic()

    @property
    def staleness_ms(self) -> int:
        """How long ago the store, as this process reads it, was last known to hold every commit."""
        return int((time.monotonic() - self._caught_up_at) * 1000)

    def poll(self) -> bool:
        """Returns whether the store has moved. While the primary is hung, this makes requests fail."""
        try:
            has_moved, self._is_failing = self._poll(), False
            return has_moved
        except Exception:
            self._is_failing = True
            raise
        finally:
            self._applier.view.is_stalled = self._is_stalled()

    def send_heartbeat(self) -> None:
        """Shows the replicas that this primary is alive, unless it is failing to apply their commits."""
        if self._store.role == "primary" and not self._is_failing:
            self._heartbeat.beat()

    def _poll(self) -> bool:
        started, archived = time.monotonic(), self._archive.last_commit_hint()
        head = before = self._applier.snapshot.head
        is_idle = started - self._refreshed_at > _IDLE_REFRESH_S
        if archived > before.commit or is_idle:
            head = self._applier.refresh().head
            self._refreshed_at = started if head.commit >= archived else 0.0
        if head.commit >= archived:
            self._caught_up_at = started
        # A writer may have failed to update the hint. Only taking the lock finds such a commit.
        if (head.commit < archived or is_idle) and self._store.role != "replica":
            with suppress(LockBusy), self._archive.locked(_LOCK_WAIT_S):
                self._applier.catch_up()
        return self._applier.snapshot.head != before

    def _is_stalled(self) -> bool:
        head = self._applier.snapshot.head
        is_behind = self._store.role != "shared" and head.commit < self._archive.last_commit_hint()
        return is_behind and self._heartbeat.has_hung(head, self._caught_up_at)
