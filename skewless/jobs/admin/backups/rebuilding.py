"""`rebuild`: discards a state's store, and builds it again from the archive."""

import math
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from skewless.jobs.admin.backups.archive_checks import check_archive, embedded_commit, readable_commit
from skewless.jobs.admin.changes import (
    LiveState,
    discard_embedded_store,
    in_use,
    live_plan,
    under_change_lock,
)
from skewless.online.commit_log import Archive
from skewless.online.lifecycle import open_remote_store, rebind, refuse_another_kind
from skewless.online.state import StateFolder


class Rebuilt(NamedTuple):
    """The plan that the state serves, and the last commit in its store."""

    plan: str
    commits: int


def rebuild(state: Path, store: str | None, *, move: bool = False) -> Rebuilt:
    """After a kill, whatever opens the state next finishes the work.

    To `move` is to leave the state's present store for `store`, which is else refused.
    """
    live_plan(state)
    with under_change_lock(state) as folder:
        if folder.plans_in_use():
            raise in_use(state)
        # The store may be the last good copy of something, so it goes only if it can be made again.
        stored = embedded_commit(state) if move else _stored_commit(folder, store)
        with closing(Archive(folder)) as archive, archive.locked(math.inf):
            archive.require(stored)
            check_archive(archive)
        if move:
            rebind(folder, store)
        if store is not None:
            with closing(open_remote_store(folder, store)) as remote:
                remote.clear()
        discard_embedded_store(state)
        return build_store(LiveState(folder, store))


def build_store(live: LiveState) -> Rebuilt:
    with live.opened() as shared:
        return Rebuilt(live.lineup[0], shared.applier.look().head.commit)


def _stored_commit(folder: StateFolder, url: str | None) -> int:
    if url is None:
        refuse_another_kind(folder.path, url)
        return embedded_commit(folder.path)
    with closing(open_remote_store(folder, url)) as store:
        return readable_commit(store)
