"""`rebuild`: discards a state's store, and builds it again from the archive."""

from pathlib import Path
from typing import NamedTuple

from skewless.jobs.admin.live_state import lock_live_state
from skewless.online.lifecycle import LockedState


class Rebuilt(NamedTuple):
    """The plan that the state serves, and the last commit in its store."""

    plan: str
    commits: int


def rebuild(state: Path, store: str | None, *, move: bool = False) -> tuple[Rebuilt, list[str]]:
    """Returns the result and warnings. If this is killed, whatever opens the state next finishes the work.

    `store` must be the state's own, unless `move` says that the state is to leave that for this one.
    """
    with lock_live_state(state, store, check_store=False) as locked:
        locked.discard_store(move=move)
        return build_store(locked), [f"`forget` does not reach {one}" for one in locked.former_hashes()]


def build_store(locked: LockedState) -> Rebuilt:
    """Opens the state, which fills an empty store from the archive."""
    with locked.open() as opened:
        return Rebuilt(locked.lineup[0], opened.status().commit)
