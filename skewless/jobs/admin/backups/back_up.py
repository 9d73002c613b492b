"""`backup`: copies a state into one file, while servers and ingest go on."""

import os
import stat
from contextlib import suppress
from itertools import chain, starmap
from pathlib import Path
from typing import BinaryIO

from skewless.clock import wall_clock_ms
from skewless.errors import InputError
from skewless.files import Place, write_file
from skewless.jobs.admin.backups.erasures import origin_of
from skewless.jobs.admin.backups.tar_file import Member, Packed, member_of, pack
from skewless.jobs.admin.live_state import lock_live_state
from skewless.pipelines.formats.state_folder import encode_notes, layout


def backup(state: Path, out: Place) -> tuple[Packed, int]:
    """Returns the backup's size and its last commit. Raises `StateError` if the state is damaged."""
    if not out.root and Path(out.absolute.path).is_relative_to(state.resolve()):
        raise InputError(f"{out} is inside the state that it would back up; name another place")
    with lock_live_state(state, None, check_store=False) as locked, locked.consistent_copy() as copy:

        def fill(file: BinaryIO) -> Packed:
            _make_private(file)
            origin = member_of(layout.ORIGIN, encode_notes(origin_of(locked.path)))
            members = chain(starmap(Member, copy.files()), [origin])
            return pack(members, file, wall_clock_ms(), gzipped=out.name.endswith((".gz", ".tgz")))

        return write_file(out, fill), copy.last_commit


def _make_private(file: BinaryIO) -> None:
    """Takes away other users' access, since a backup holds every event."""
    if stat.S_ISREG(mode := os.fstat(file.fileno()).st_mode):
        with suppress(OSError):  # Some mounts have no modes.
            os.fchmod(file.fileno(), stat.S_IMODE(mode) & ~stat.S_IRWXO)
