"""A state that one job has locked in order to change it. Serving and ingest go on meanwhile."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from skewless.clock import wall_clock_ms
from skewless.errors import StateError
from skewless.feature_defs.plan import Plan
from skewless.files import FileLock
from skewless.online.lifecycle import store_reset
from skewless.online.lifecycle.consistent_copy import ConsistentCopy
from skewless.online.lifecycle.open_state import OpenState
from skewless.online.lifecycle.store_binding import former_hashes, refuse_another_kind
from skewless.online.state import Lineup, Releases, StateFolder, live_lineup, plan_watchers, switch_watchers
from skewless.pipelines.formats.state_folder import layout


@dataclass(frozen=True)
class LockedState:
    """What a job may do while it holds the change lock.

    `store` is a Redis URL, or None for the embedded store. `given_path` is the folder as the user named it.
    """

    folder: StateFolder
    store: str | None
    given_path: Path

    @property
    def path(self) -> Path:
        return self.folder.path

    @property
    def releases(self) -> Releases:
        return Releases.read(self.path)

    @property
    def lineup(self) -> Lineup:
        """The fingerprints of the plans that are served. It is empty for a new state."""
        return live_lineup(self.path)

    @property
    def live_plan(self) -> Plan:
        """The plan that answers the requests that name none. The lineup must not be empty."""
        return self.folder.plan(self.lineup[0])

    def open(self, plan: Plan | None = None) -> closing[OpenState]:
        """Opens the store and the archive under a plan, by default the live one."""
        plan = plan or self.live_plan
        return closing(OpenState(plan, self.path, wall_clock_ms, self.store, purpose="change"))

    def has_watchers(self) -> bool:
        """Whether a server or stream job is running that will follow a switch."""
        return bool(plan_watchers(self.path))

    def save_releases(self, releases: Releases) -> None:
        """Changes which plans are kept for a rollback. To change those that are served, call `switch`."""
        releases.write(self.path)

    def switch(self, releases: Releases, wait_s: float) -> tuple[list[str], list[str]]:
        """Moves all processes to `releases.current`. Names those that have moved, and those yet to."""
        return switch_watchers(self.path, releases, wait_s)

    def discard_store(self, *, move: bool = False) -> None:
        """Empties the store, which the next `open` fills from the archive. No process may have it open.

        With `move`, the state leaves its present store for `self.store`.
        """
        store_reset.discard_store(self.folder, self.given_path, self.store, move=move)

    def discard_unused_embedded_store(self) -> None:
        """Removes the embedded store that release 0.1.0 left in a Redis state if a command lacked --store."""
        if self.store is not None:
            store_reset.discard_embedded_store(self.path)

    def former_hashes(self) -> list[str]:
        """Describes each Redis hash that the state once used, and that `forget` therefore cannot reach."""
        return former_hashes(self.path)

    def consistent_copy(self) -> closing[ConsistentCopy]:
        return closing(ConsistentCopy(self.folder))


@contextmanager
def lock_state(state: Path, store: str | None, *, check_store: bool = True) -> Iterator[LockedState]:
    """Takes the state's change lock, and creates the folder if need be.

    Raises `StateError` if another job has the lock, or with `check_store` if `store` is of the wrong kind.
    """
    if check_store:
        refuse_another_kind(state, store)
    with closing(StateFolder(state)) as folder, closing(FileLock(folder.path / layout.CHANGE_LOCK)) as lock:
        if not lock.acquire(wait_s=1):  # A server that tests the lock holds it for a moment.
            raise StateError(
                f"another apply, rollback, gc, forget, backup or rebuild is at work on {state}; "
                "try again after it"
            )
        try:
            if (releases := Releases.read(folder.path)).next:  # A job was killed in the middle of a switch.
                releases._replace(next=()).write(folder.path)
            yield LockedState(folder, store, state)
        finally:
            lock.release()
