"""Discards a state's store, once it is certain that the archive can fill it again."""

import math
import os
import shutil
import struct
from contextlib import closing, suppress
from pathlib import Path

from skewless.errors import StateError, StoreUnavailable
from skewless.files import PARTIAL_SUFFIX, FileLock
from skewless.online.commit_log import Archive
from skewless.online.lifecycle.store_binding import open_remote_store, rebind, refuse_another_kind
from skewless.online.state import StateFolder
from skewless.online.stores import RocksStore, StoreReader, StoreSnapshot
from skewless.pipelines.formats.state_folder import layout


def discard_store(folder: StateFolder, given_path: Path, url: str | None, *, move: bool) -> None:
    """Raises `StateError`, and discards nothing, if the state is open or its archive is short or damaged."""
    if folder.plans_in_use():
        raise _in_use(given_path)
    stored = embedded_commit(folder.path) if move else _stored_commit(folder, url)
    with closing(Archive(folder)) as archive, archive.locked(math.inf):
        archive.require_commit(stored)
        archive.verify()
    if move:
        rebind(folder, url)
    if url is not None:
        with closing(open_remote_store(folder, url)) as remote:
            remote.clear()
    discard_embedded_store(given_path)


def discard_embedded_store(state: Path) -> None:
    """Removes the store by one rename, since a store that had lost only some keys would look complete."""
    path, discarded = state / layout.STORE, state / (layout.STORE + PARTIAL_SUFFIX)
    if path.is_symlink() or path.is_mount():  # A rename would fail, or move the store to another disk.
        if set(os.listdir(path)) - {"lost+found"}:
            raise StateError(f"{path} is a link or a mount; empty it yourself, and try again")
        return
    shutil.rmtree(discarded, ignore_errors=True)
    with closing(FileLock(state / layout.LEASE)) as lease:
        if not lease.acquire():
            raise _in_use(state)
        try:
            if path.exists():
                path.rename(discarded)
        finally:
            lease.release()
    shutil.rmtree(discarded, ignore_errors=True)


def embedded_commit(state: Path) -> int:
    """The last commit of the store in the folder, or 0 if there is no store that can be read."""
    path = state / layout.STORE
    if (path / "CURRENT").exists():  # Opening an empty folder would leave a file in it.
        with suppress(StoreUnavailable), closing(RocksStore(path, "read")) as store:
            return _last_commit(store)
    return 0


def _stored_commit(folder: StateFolder, url: str | None) -> int:
    if url is None:
        refuse_another_kind(folder.path, url)
        return embedded_commit(folder.path)
    with closing(open_remote_store(folder, url)) as store:
        return _last_commit(store)


def _last_commit(store: StoreReader) -> int:
    try:
        return StoreSnapshot.of(store).head.commit
    except (struct.error, ValueError, TypeError, KeyError):  # Such damage is what a rebuild is for.
        return 0


def _in_use(state: Path) -> StateError:
    return StateError(f"a server, stream job or other process has {state} open; stop it, and try again")
