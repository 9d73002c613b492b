"""Whether the archive can stand in for the store, which a backup leaves out and a rebuild discards."""

import struct
from contextlib import closing, suppress
from pathlib import Path

from skewless.errors import StoreUnavailable
from skewless.online.commit_log import Archive
from skewless.online.stores import RocksStore, StoreReader, StoreSnapshot
from skewless.pipelines.formats.state_folder import layout


def embedded_commit(state: Path) -> int:
    """The last commit of the store in the folder, or 0 if there is none that can be read."""
    path = state / layout.STORE
    if (path / "CURRENT").exists():  # Opening an empty folder would leave a file in it.
        with suppress(StoreUnavailable), closing(RocksStore(path, "read")) as store:
            return readable_commit(store)
    return 0


def readable_commit(store: StoreReader) -> int:
    """0 if the store's own records make no sense, which a rebuild is there to mend."""
    try:
        return StoreSnapshot.of(store).head.commit
    except (struct.error, ValueError, TypeError, KeyError):
        return 0


def check_archive(archive: Archive) -> None:
    """Raises `StateError` unless every commit up to its last is there and passes its checksum."""
    for _ in archive.commits():
        pass
