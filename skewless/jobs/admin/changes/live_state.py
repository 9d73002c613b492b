"""A state folder, as a job that changes it holds it. There is one such job at a time."""

import math
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from skewless.clock import wall_clock_ms
from skewless.errors import StateError
from skewless.feature_defs.plan import Plan
from skewless.files import PARTIAL_SUFFIX, FileLock
from skewless.offline.lookup import StateReader
from skewless.online.commit_log import Segments
from skewless.online.lifecycle import OpenState, refuse_another_kind
from skewless.online.state import Lineup, PlanWatcher, Releases, StateFolder, live_lineup, plan_watchers
from skewless.pipelines.formats.state_folder import layout

_POLL_S = 0.05


@dataclass(frozen=True)
class LiveState:
    """`store` is a Redis URL, or None for the store in the folder."""

    folder: StateFolder
    store: str | None

    @property
    def path(self) -> Path:
        return self.folder.path

    @property
    def releases(self) -> Releases:
        return Releases.read(self.path)

    @property
    def lineup(self) -> Lineup:
        return live_lineup(self.path)

    def opened(self, plan: Plan | None = None) -> closing[OpenState]:
        """By default under the plan that it serves."""
        plan = plan or live_plan(self.path)
        return closing(OpenState(plan, self.path, wall_clock_ms, self.store, purpose="change"))

    def switch(self, releases: Releases, wait_s: float) -> tuple[list[str], list[str]]:
        """Moves no process over until all have the plans open. Gives those that moved, and those yet to."""
        before, lineup = self.releases, releases.current
        before._replace(next=lineup).write(self.path)
        try:
            if late := self._await(lambda one: {*lineup} <= {*one.opened, *one.failures}, wait_s):
                raise StateError(
                    f"{late[0]} has not opened the plan in {wait_s:g} s, so nothing was switched"
                )
            for one in plan_watchers(self.path):
                for plan in one.failures.keys() & {*lineup}:
                    cause = one.failures[plan]
                    raise StateError(f"{one.name} cannot open the plan, so nothing was switched: {cause}")
        except BaseException:
            before.write(self.path)
            raise
        releases.write(self.path)
        late = self._await(lambda one: one.current == lineup[0], wait_s)
        return [one.name for one in plan_watchers(self.path) if one.current == lineup[0]], late

    def _await(self, is_ready: Callable[[PlanWatcher], bool], wait_s: float) -> list[str]:
        deadline = time.monotonic() + wait_s
        while late := [one.name for one in plan_watchers(self.path) if not is_ready(one)]:
            if time.monotonic() > deadline:
                break
            time.sleep(_POLL_S)
        return late


@contextmanager
def held_state(state: Path, store: str | None, *, may_be_new: bool = False) -> Iterator[LiveState]:
    if not may_be_new:
        live_plan(state)
    refuse_another_kind(state, store)
    with under_change_lock(state) as folder:
        yield LiveState(folder, store)


@contextmanager
def under_change_lock(state: Path) -> Iterator[StateFolder]:
    with closing(StateFolder(state)) as folder, closing(FileLock(folder.path / layout.CHANGE_LOCK)) as lock:
        # Followers glance at the lock, and so hold it for a moment themselves.
        if not lock.acquire(wait_s=1):
            raise StateError(
                f"another apply, rollback, gc, forget, backup or rebuild is at work on {state}; "
                "try again after it"
            )
        try:
            if (releases := Releases.read(folder.path)).next:  # Left by a job that was killed.
                releases._replace(next=()).write(folder.path)
            yield folder
        finally:
            lock.release()


def live_plan(state: Path) -> Plan:
    """The plan that answers the requests that name none."""
    reader = StateReader(state)
    if not (lineup := live_lineup(state)):
        raise StateError(f"no plan has served from {state} yet")
    return reader.plan(lineup[0])


def ask(shared: OpenState, request: str, **details: object) -> None:
    """Has whichever process can write to the store do that, and waits for it."""
    shared.folder.write_notes(request, details)
    shared.maintenance.have_done(request)


def discard_embedded_store(state: Path) -> None:
    """In one step: a store that had lost only some of its keys would pass for whole."""
    path, discarded = state / layout.STORE, state / (layout.STORE + PARTIAL_SUFFIX)
    if path.is_symlink() or path.is_mount():  # A rename would fail, or move the store to another disk.
        if set(os.listdir(path)) - {"lost+found"}:
            raise StateError(f"{path} is a link or a mount; empty it yourself, and try again")
        return
    shutil.rmtree(discarded, ignore_errors=True)
    with closing(FileLock(state / layout.LEASE)) as lease:
        if not lease.acquire():
            raise in_use(state)
        try:
            if path.exists():
                path.rename(discarded)
        finally:
            lease.release()
    shutil.rmtree(discarded, ignore_errors=True)


def in_use(state: Path) -> StateError:
    return StateError(f"a server, stream job or other process has {state} open; stop it, and try again")


@contextmanager
def sealed(shared: OpenState, *, dry_run: bool = False) -> Iterator[Segments]:
    """Everything that has been committed so far. No process builds a state from it meanwhile."""
    state = shared.folder.path
    with closing(FileLock(state / layout.UPKEEP_LOCK)) as maintenance, maintenance.held(math.inf):
        with shared.applier.level(math.inf):
            names = [path.name for path in (state / layout.ARCHIVE).iterdir()]
            starts = layout.segment_starts(names) if dry_run else shared.archive.seal()
        if not dry_run:
            for leftover in (state / layout.ARCHIVE).glob(f"*{PARTIAL_SUFFIX}"):
                leftover.unlink()
        yield Segments(state, starts, is_real=not dry_run)
