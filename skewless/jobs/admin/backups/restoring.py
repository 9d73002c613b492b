"""`restore`: makes a new state from a backup.

The new state gets a secret of its own. So it shares no Redis hash with the original, which may still be
serving. It also accepts none of the original's tokens, whose pins may name commits that the backup lacks.
"""

from contextlib import closing
from pathlib import Path

from skewless.errors import SkewlessError, StateError
from skewless.files import Place, fill_folder, refuse_occupied
from skewless.jobs.admin.backups.erasures import current_forgotten_keys, erase_later_keys, note_restored
from skewless.jobs.admin.backups.rebuilding import Rebuilt, build_store
from skewless.jobs.admin.backups.tar_file import Packed, unpack
from skewless.jobs.admin.live_state import live_plan, lock_live_state
from skewless.online.lifecycle import rebind
from skewless.online.state import StateFolder
from skewless.online.stores import store_address
from skewless.pipelines.formats.state_folder import layout


def restore(
    backup: Place, state: Path, store: str | None, *, forgotten: Path | None, nothing_forgotten: bool
) -> tuple[Packed, Rebuilt, list[str]]:
    """Unpacks the backup and builds its store. Returns the backup's size, the store's status and warnings.

    The files appear first, all or none. If this is then killed, whatever opens them next builds the store.
    `forgotten` says where to read which keys have been erased since the backup.
    """
    if store is not None:
        store_address(store)
    refuse_occupied(state, "restore")
    with backup.open() as stream, fill_folder(state, last=layout.MARKER) as scratch:
        packed = unpack(stream, str(backup), scratch)
        live_plan(scratch)
        warnings = erase_later_keys(scratch, current_forgotten_keys(scratch, forgotten, nothing_forgotten))
        with closing(StateFolder(scratch)) as folder:
            rebind(folder, store)
        note_restored(scratch, state)
    try:
        with lock_live_state(state, store) as locked:
            return packed, build_store(locked), warnings
    except SkewlessError as error:
        raise StateError(
            f"{state} is restored, but its store is not built: {error}. Fix that, and run `skewless rebuild`"
        ) from error
