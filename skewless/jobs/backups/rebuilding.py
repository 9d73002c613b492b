"""`rebuild`: discards a state's store, and builds it again from the archive."""

import math
import os
import shutil
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from skewless.errors import StateError
from skewless.jobs.backups.soundness import check_archive, embedded_commit, readable_commit
from skewless.jobs.changes.live_state import LiveState, held_state
from skewless.online.archive import Archive
from skewless.online.durable_files import PARTIAL_SUFFIX
from skewless.online.file_lock import FileLock
from skewless.online.stores import namespace_of, store_address
from skewless.pipelines.records import layout


class Rebuilt(NamedTuple):
    """The plan that the state serves, and the last commit in its store."""

    plan: str
    commits: int


def rebuild(state: Path, store: str | None) -> Rebuilt:
    """After a kill, whatever opens the state next finishes the work."""
    with held_state(state, store) as live:
        if live.folder.plans_in_use():
            raise _in_use(state)
        # The store may be the last good copy of something, so it goes only if it can be made again.
        stored = _stored_commit(live)
        with closing(Archive(live.folder)) as archive, archive.locked(math.inf):
            archive.require(stored)
            check_archive(archive)
        _discard_store(live)
        return build_store(live)


def build_store(live: LiveState) -> Rebuilt:
    with live.opened() as shared:
        return Rebuilt(live.lineup[0], shared.applier.look().head.commit)


def _stored_commit(live: LiveState) -> int:
    if (address := store_address(live.store)) is None:
        return embedded_commit(live.path)
    with closing(address.open(namespace_of(live.folder))) as store:
        return readable_commit(store)


def _discard_store(live: LiveState) -> None:
    """In one step: a store that had lost only some of its keys would pass for whole."""
    if (address := store_address(live.store)) is not None:
        with closing(address.open(namespace_of(live.folder))) as store:
            store.clear()
        return
    path, discarded = live.path / layout.STORE, live.path / (layout.STORE + PARTIAL_SUFFIX)
    if path.is_symlink() or path.is_mount():  # A rename would fail, or move the store to another disk.
        if set(os.listdir(path)) - {"lost+found"}:
            raise StateError(f"{path} is a link or a mount; empty it yourself, and then rebuild")
        return
    shutil.rmtree(discarded, ignore_errors=True)
    with closing(FileLock(live.path / layout.LEASE)) as lease:
        if not lease.acquire():
            raise _in_use(live.path)
        try:
            if path.exists():
                path.rename(discarded)
        finally:
            lease.release()
    shutil.rmtree(discarded, ignore_errors=True)


def _in_use(state: Path) -> StateError:
    return StateError(f"a server, stream job or other process has {state} open; stop it, and then rebuild")
