"""Moves running processes over to the plans that `apply` or `rollback` has released.

A *watcher* is a server or stream job that polls the releases with `LivePlans`, and reports in a file what it
has open. `switch_watchers` is the other side, and takes two phases so that no request fails:

1. It names the new plans as `next`, and waits until every watcher has opened them.
2. It names them as `current`. Each watcher then serves them, and closes its old plan after `LINGER_S`.
"""

import logging
import math
import os
import secrets
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Generic, NamedTuple, Protocol, TypeVar

from skewless.errors import SkewlessError, StateError, StoreUnavailable
from skewless.feature_defs.compiler import load
from skewless.feature_defs.plan import Plan
from skewless.files import FileLock, is_locked, make_folder, replace_file
from skewless.online.state.folder import StateFolder, read_notes_file
from skewless.online.state.releases import Releases
from skewless.pipelines.formats.state_folder import encode_notes, layout
from skewless.pipelines.operators.framework import supplying_operators

LINGER_S = 60.0
"""How long a plan stays open once it is replaced, for the requests under way and for their wins."""

_POLL_S = 0.05
_logger = logging.getLogger("skewless")


class Closable(Protocol):
    def close(self) -> None: ...


Opened = TypeVar("Opened", bound=Closable)


class PlanWatcher(NamedTuple):
    """A watcher's report: the plan that it serves, those it has open, and why it could not open others."""

    name: str
    current: str | None
    opened: list[str]
    failures: dict[str, str]


def plan_watchers(state: Path) -> list[PlanWatcher]:
    """The reports of the watchers that are alive. It removes the files of those that were killed."""
    found = []
    for path in (state / layout.FOLLOWERS).glob("*.json"):
        if is_locked(path.with_suffix(".lock")):
            if notes := read_notes_file(path):
                found.append(PlanWatcher(*map(notes.__getitem__, PlanWatcher._fields)))
        else:
            _remove(path)
    return found


def switch_watchers(state: Path, releases: Releases, wait_s: float) -> tuple[list[str], list[str]]:
    """Moves all watchers to `releases.current`. Returns the names of those that have moved, and those yet to.

    Raises `StateError`, and moves none, unless all have opened the plans within `wait_s`.
    """
    before, lineup = Releases.read(state), releases.current
    before._replace(next=lineup).write(state)
    try:
        if late := _wait_for_watchers(state, lambda one: {*lineup} <= {*one.opened, *one.failures}, wait_s):
            raise StateError(f"{late[0]} has not opened the plan in {wait_s:g} s, so nothing was switched")
        for one in plan_watchers(state):
            for plan in one.failures.keys() & {*lineup}:
                cause = one.failures[plan]
                raise StateError(f"{one.name} cannot open the plan, so nothing was switched: {cause}")
    except BaseException:
        before.write(state)
        raise
    releases.write(state)
    late = _wait_for_watchers(state, lambda one: one.current == lineup[0], wait_s)
    return [one.name for one in plan_watchers(state) if one.current == lineup[0]], late


def _wait_for_watchers(state: Path, is_ready: Callable[[PlanWatcher], bool], wait_s: float) -> list[str]:
    """Returns the names of the watchers that are still not ready after `wait_s`."""
    deadline = time.monotonic() + wait_s
    while late := [one.name for one in plan_watchers(state) if not is_ready(one)]:
        if time.monotonic() > deadline:
            break
        time.sleep(_POLL_S)
    return late


class LivePlans(Generic[Opened]):
    """Keeps open the plans that the state is to serve. Until one has been applied, that is `plan`.

    `open` opens one plan. One thread calls `refresh`, and any thread may read `current` and `opened`.

    `project` is the folder that `plan` came from. It is loaded again for a new plan, because users' operators
    are only ever run from the project, never from the state folder.
    """

    def __init__(
        self, plan: Plan, state: Path, open: Callable[[Plan], Opened], *, project: Path | None = None
    ) -> None:
        self._own, self._state, self._open, self._project = plan, state, open, project
        self.opened: Mapping[str, Opened] = {}
        self._current: str | None = None
        self._releases = Releases()
        self._failures: dict[str, str] = {}
        self._wanted_at: dict[str, float] = {}
        self._presence: FileLock | None = None
        self._reported: PlanWatcher | None = None
        self._supplying = ExitStack()
        if project is not None:  # This process may have to build a plan's states before it is told of it.
            self._supplying.enter_context(supplying_operators(lambda: load(project)))

    @property
    def current(self) -> Opened:
        assert self._current is not None, "`refresh` has returned once"
        return self.opened[self._current]

    @property
    def is_open(self) -> bool:
        return self._current is not None

    def refresh(self) -> None:
        """Opens, switches and closes plans as the releases say.

        Until a first plan is open, a failure is raised. After that it is logged, and that plan goes on
        serving.
        """
        try:
            self._report()
            self._apply_releases()
            self._report()
        except (SkewlessError, OSError) as error:
            if not self.is_open:
                raise
            _logger.warning("cannot follow the plans of %s, and will try again: %s", self._state, error)

    def close(self) -> None:
        self._current = None
        opened, self.opened = self.opened, {}
        if (presence := self._presence) is not None:
            self._presence = self._reported = None
            _remove(presence.path)
            presence.release()
            presence.close()
        for each in reversed(list(opened.values())):
            each.close()
        self._supplying.close()

    def _apply_releases(self) -> None:
        if (releases := Releases.read(self._state)) != self._releases:
            self._releases, self._failures = releases, {}
        lineup = releases.current or (self._own.fingerprint,)
        for plan in (*lineup, *releases.next):
            self._wanted_at[plan] = time.monotonic()
            if plan not in self.opened and plan not in self._failures:
                self._add(plan)
        if lineup[0] in self.opened and lineup[0] != self._current:
            if self.is_open or lineup[0] != self._own.fingerprint:
                was = self._current or self._own.fingerprint
                _logger.warning("plan %s has been applied to the state, in place of %s", lineup[0], was)
            self._wanted_at[self._current or lineup[0]] = time.monotonic()
            self._current = lineup[0]
        for plan in self.opened.keys() - {self._current, *lineup, *releases.next}:
            if time.monotonic() - self._wanted_at[plan] > LINGER_S:
                retired = self.opened[plan]
                self.opened = {other: each for other, each in self.opened.items() if other != plan}
                retired.close()

    def _add(self, plan: str) -> None:
        try:
            self.opened = {**self.opened, plan: self._open(self._definitions(plan))}
        except StoreUnavailable:
            raise
        except Exception as error:  # Whatever is wrong with a new plan, the old one must go on serving.
            if not self.opened:
                raise
            self._failures[plan] = str(error)
            _logger.error("cannot open plan %s: %s", plan, error)

    def _definitions(self, fingerprint: str) -> Plan:
        if fingerprint == self._own.fingerprint:
            return self._own
        with suppress(SkewlessError):
            if self._project is not None and (plan := load(self._project)).fingerprint == fingerprint:
                return plan
        return StateFolder(self._state).plan(fingerprint)

    def _report(self) -> None:
        if self._presence is None:
            make_folder(folder := StateFolder(self._state).path / layout.FOLLOWERS)
            plan_watchers(self._state)  # Removes the files of those that were killed.
            self._presence = FileLock(folder / f"{secrets.token_hex(8)}.lock")
            self._presence.acquire(math.inf)
        name = f"process {os.getpid()} on {socket.gethostname()}"
        if (report := PlanWatcher(name, self._current, [*self.opened], {**self._failures})) != self._reported:
            replace_file(self._presence.path.with_suffix(".json"), encode_notes(report._asdict()))
            self._reported = report


def _remove(path: Path) -> None:
    for suffix in (".json", ".lock"):
        path.with_suffix(suffix).unlink(missing_ok=True)
