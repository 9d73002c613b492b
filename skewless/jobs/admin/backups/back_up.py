"""`backup`: one moment of a state, copied while servers and ingest go on.

The store is left out, whichever kind it is: the archive has all that it holds.
"""

import math
import os
import stat
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO

from skewless.clock import wall_clock_ms
from skewless.errors import InputError
from skewless.files import FileLock, Place, write_file
from skewless.jobs.admin.backups.archive_checks import check_archive, embedded_commit
from skewless.jobs.admin.backups.erasures import origin_of
from skewless.jobs.admin.backups.tar_file import Member, Packed, pack, whole
from skewless.jobs.admin.changes import live_plan, under_change_lock
from skewless.offline.lookup import StateReader
from skewless.online.commit_log import Archive
from skewless.online.stage_logs import log_files
from skewless.pipelines.formats.encoding import read_frames
from skewless.pipelines.formats.state_folder import encode_notes, layout, unsealed

_SEALED = (layout.RELEASES, layout.LAST_OPENED, layout.FORGOTTEN, layout.TRIMMED, layout.plan_file("*"))
_MODELS = layout.model_file("*")


def backup(state: Path, out: Place) -> tuple[Packed, int]:
    """Also gives the last commit that it holds. Damage to the state is refused, and not passed on."""
    if not out.root and Path(out.absolute.path).is_relative_to(state.resolve()):
        raise InputError(f"{out} is inside the state that it would back up; name another place")
    live_plan(state)
    # The lock keeps out whatever rewrites or removes the archive and the logs. The rest only appends.
    with under_change_lock(state) as folder, closing(Archive(folder)) as archive:

        def fill(file: BinaryIO) -> Packed:
            _keep_from_others(file)
            members = _members(folder.path, archive)
            return pack(members, file, wall_clock_ms(), gzipped=out.name.endswith((".gz", ".tgz")))

        return write_file(out, fill), archive.last_commit


def _members(state: Path, archive: Archive) -> Iterator[Member]:
    """Files are listed after all that may refer to them, so each pin has its commit, and that its plan."""
    for path in log_files(state):
        with path.open("rb") as stream:
            size = max((frame.end for frame in read_frames(stream, str(path), may_be_torn=True)), default=0)
        yield from _start_of(state, path, size)
    stored = embedded_commit(state)
    with archive.locked(math.inf):
        archive.require(stored)
        sizes = StateReader(state).archive_segments()
    check_archive(archive)
    for start, size in sizes.items():
        yield from _start_of(state, state / layout.ARCHIVE / layout.segment_name(start), size)
    if (quarantine := state / layout.QUARANTINE).exists():
        with closing(FileLock(state / layout.QUARANTINE_LOCK)) as lock, lock.held(math.inf):
            size = quarantine.stat().st_size
        yield from _start_of(state, quarantine, size)
    yield whole(layout.ORIGIN, encode_notes(origin_of(state)))
    for pattern in (*_SEALED, _MODELS, layout.MARKER):
        for path in sorted(state.glob(pattern)):
            content = path.read_bytes()
            if pattern in _SEALED:
                unsealed(content, str(path))
            elif pattern == _MODELS:
                layout.check_model(content, path.stem, str(path))
            yield whole(path.relative_to(state).as_posix(), content)


def _start_of(state: Path, path: Path, size: int) -> Iterator[Member]:
    with path.open("rb") as stream:
        yield Member(path.relative_to(state).as_posix(), size, stream)


def _keep_from_others(file: BinaryIO) -> None:
    """It holds every user's events, wherever it is put."""
    if stat.S_ISREG(mode := os.fstat(file.fileno()).st_mode):
        with suppress(OSError):  # Some mounts have no modes.
            os.fchmod(file.fileno(), stat.S_IMODE(mode) & ~stat.S_IRWXO)
