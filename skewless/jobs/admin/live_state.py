"""Finds the plan that a state serves, and locks a state that must exist already."""

from contextlib import AbstractContextManager
from pathlib import Path

from skewless.errors import StateError
from skewless.feature_defs.plan import Plan
from skewless.offline.lookup import StateReader
from skewless.online.lifecycle import LockedState, lock_state
from skewless.online.state import live_lineup


def live_plan(state: Path) -> Plan:
    """The plan that answers the requests that name none. This only reads, and so creates no folder."""
    reader = StateReader(state)
    if not (lineup := live_lineup(state)):
        raise StateError(f"no plan has served from {state} yet")
    return reader.plan(lineup[0])


def lock_live_state(
    state: Path, store: str | None, *, check_store: bool = True
) -> AbstractContextManager[LockedState]:
    """Does what `lock_state` does, but raises `StateError` unless a plan has served from the folder."""
    live_plan(state)
    return lock_state(state, store, check_store=check_store)
