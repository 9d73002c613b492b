"""Decides what maintenance is due, and runs it under the maintenance lock.

A replica cannot write to the store, and another process may hold the lock. So a process asks for work by
leaving a request file in the state folder. Whichever process does the work removes the file.
"""

import math
import os
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager

from skewless.errors import OperatorError, StateError
from skewless.files import FileLock, replace_file
from skewless.online.ingest.apply import Applier
from skewless.online.ingest.maintenance.building import StateBuild
from skewless.online.ingest.maintenance.erasure import erase_from_store
from skewless.online.ingest.maintenance.expiry import advance_horizon, remove_dead_keys
from skewless.online.ingest.merge import GroupState
from skewless.online.state import StateFolder, read_notes_file
from skewless.online.stores import StoreSnapshot
from skewless.pipelines.formats.archive import Commit
from skewless.pipelines.formats.state_folder import encode_notes, layout
from skewless.pipelines.specs import TIMELESS_MS

EXPIRE_EVERY_S = 3600.0

_POLL_S = 0.01


class Maintenance:
    """One process's part in a state's maintenance: it asks for work, and does any that it can."""

    def __init__(self, folder: StateFolder, applier: Applier) -> None:
        self._folder, self._applier = folder, applier
        self._store, self._catalog = applier.store, applier.catalog
        self._lock = FileLock(folder.path / layout.UPKEEP_LOCK)
        self._failure = folder.path / layout.UPKEEP_FAILURE

    # These return once some process has done the work.

    def build_states(self, plan: str) -> None:
        """Gives the store every keyed state of the plan. The plan must be marked as in use."""
        needed, erasures = self._catalog.of_plan(plan).keys(), self._erasure_count()

        def is_ready() -> bool:
            manifest = self._applier.refresh().manifest
            return needed <= manifest.states.keys() and manifest.erasures >= erasures

        self._update_states(drop=True)
        self._wait_until(is_ready, self._update_states)

    def drop_unused_states(self) -> None:
        """Removes the keyed states that no open plan needs, nor any plan that is kept for a rollback."""
        self._folder.write_notes(layout.DROP_REQUEST, {})
        self._wait_until_done(layout.DROP_REQUEST)

    def expire_and_purge(self, horizon_ms: int | None = None) -> None:
        """Moves the horizon up to `horizon_ms`, if given, and removes the dead keys, from the disk too."""
        details = {} if horizon_ms is None else {"horizon_ms": horizon_ms}
        self._folder.write_notes(layout.EXPIRE_REQUEST, details)
        self._wait_until_done(layout.EXPIRE_REQUEST)

    def finish_erasure(self) -> None:
        """Removes from the store the rows that were given to `schedule_erasure`, if there are any."""
        self._wait_until_done(layout.ERASING)

    # These act in this process.

    def schedule_erasure(self, erased: Iterable[Commit]) -> None:
        """Saves the rows that are about to leave the archive, so that no kill can leave them in the store."""
        replace_file(self._folder.path / layout.ERASING, b"".join(commit.frame() for commit in erased))

    def paused(self) -> AbstractContextManager[None]:
        """Keeps every process from starting maintenance within the block."""
        return self._lock.held(math.inf)

    def run_pending(self) -> None:
        """Builds the states that are missing, and does the work that any process has asked for."""
        self._update_states()
        if (self._folder.path / layout.EXPIRE_REQUEST).exists():
            self.expire()

    def expire_if_due(self) -> None:
        # The lock file's time is that of the last expiry, so all processes and restarts share one schedule.
        if time.time() - self._lock.path.stat().st_mtime > EXPIRE_EVERY_S:
            self.expire()

    def expire(self) -> int:
        """Drops unused states and removes dead keys. Returns the number of those keys.

        Does nothing on a replica, or while another process holds the lock.
        """
        self._update_states(drop=True)
        if self._store.role == "replica" or not self._lock.acquire():
            return 0
        try:
            is_requested = (request := self._folder.path / layout.EXPIRE_REQUEST).exists()
            if is_requested and request.stat().st_size:  # Release 0.1.0 asked with an empty file.
                advance_horizon(self._applier, read_notes_file(request).get("horizon_ms", TIMELESS_MS))
            removed = remove_dead_keys(self._applier)
            os.utime(self._lock.path)
            if is_requested:
                self._store.purge()
                request.unlink()
            return removed
        finally:
            self._lock.release()

    def close(self) -> None:
        self._lock.close()

    def _update_states(self, *, drop: bool = False) -> None:
        """Builds, drops and erases what is due, unless this is a replica or another process has the lock."""
        if self._store.role == "replica" or not self._lock.acquire():
            return
        try:
            is_requested = (request := self._folder.path / layout.DROP_REQUEST).exists()
            self._build_and_drop(drop=drop or is_requested)
            if (erased := self._folder.path / layout.ERASING).exists():
                count = erase_from_store(self._applier, erased, self._erasure_count())
                self._folder.write_notes(layout.ERASURES, {"count": count})
                erased.unlink()
            if is_requested:
                request.unlink()
            self._failure.unlink(missing_ok=True)
        except OperatorError as error:
            if self._store.role == "primary":  # No other process can do this work, so none may wait for it.
                replace_file(self._failure, encode_notes({"process": os.getpid(), "cause": str(error)}))
            raise
        finally:
            self._lock.release()

    def _build_and_drop(self, *, drop: bool) -> None:
        head, manifest, _ = StoreSnapshot.of(self._store)
        wanted, erasures = self._catalog.wanted(manifest), self._erasure_count()
        unused = manifest.states.keys() - wanted.keys() if drop else set()
        missing = {name: plan for name, plan in wanted.items() if name not in manifest.states}
        # A store that has gone back to before a `forget` holds erased rows, which no commit takes out.
        if has_erased_rows := manifest.erasures < erasures:
            unused, missing = set(manifest.states), wanted
        for name, plan in missing.items():
            if isinstance(state := self._catalog.of_plan(plan)[name].state, GroupState):
                state.require_operators()
        if unused or missing or has_erased_rows or manifest.partial or not head.epoch:
            build = StateBuild(self._applier)
            build.clear(manifest, unused, missing, erasures)
            build.fill(wanted, missing)

    def _wait_until_done(self, request: str) -> None:
        self._wait_until(lambda: not (self._folder.path / request).exists(), self.run_pending)

    def _wait_until(self, is_done: Callable[[], bool], try_the_work: Callable[[], None]) -> None:
        self._failure.unlink(missing_ok=True)  # The primary keeps trying, and soon notes a lasting one again.
        while not is_done():
            if failure := read_notes_file(self._failure):
                raise StateError(
                    f"process {failure['process']} is the store's primary, and cannot build its states; "
                    f"close that process and try again: {failure['cause']}"
                )
            self._store.refresh()
            try_the_work()
            time.sleep(_POLL_S)

    def _erasure_count(self) -> int:
        """How many runs of `forget` the store must reflect."""
        return self._folder.read_notes(layout.ERASURES).get("count", 0)
