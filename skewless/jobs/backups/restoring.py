"""`restore`: a new state from a backup.

It gets a secret of its own. So it shares no Redis hash with the state that was backed up, which may still be
serving, and takes none of that state's tokens, whose pins may name commits that the backup lacks.
"""

from contextlib import closing
from pathlib import Path

from skewless.errors import SkewlessError, StateError
from skewless.jobs.backups.rebuilding import Rebuilt, build_store
from skewless.jobs.backups.tar_file import Packed, unpack
from skewless.jobs.changes.live_state import held_state, live_plan
from skewless.jobs.folders import refuse_occupied, staged
from skewless.offline.files.places import Place
from skewless.online.state_folder import StateFolder
from skewless.online.stores import open_store, store_address
from skewless.pipelines.records import layout


def restore(backup: Place, state: Path, store: str | None) -> tuple[Packed, Rebuilt]:
    """The files appear first, all or none. If this is then killed, whatever opens them builds the store."""
    address = store_address(store)
    refuse_occupied(state, "restore")
    with backup.open() as stream, staged(state, last=layout.MARKER) as scratch:
        packed = unpack(stream, str(backup), scratch)
        with closing(StateFolder(scratch)) as folder, closing(open_store(folder, address)) as empty:
            folder.note_opened(live_plan(scratch), empty.kind)
    try:
        with held_state(state, store) as live:
            return packed, build_store(live)
    except SkewlessError as error:
        raise StateError(
            f"{state} is restored, but its store is not built: {error}. Mend that, and run `skewless rebuild`"
        ) from error
