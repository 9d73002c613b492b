"""A state folder, opened by its one writer."""

import fcntl
import os
from pathlib import Path
from typing import IO

from skewless.errors import StateError
from skewless.feature_defs.plan import Plan
from skewless.feature_defs.serialize import plan_to_json
from skewless.online.durable_files import PARTIAL_SUFFIX, make_folder, replace_file
from skewless.pipelines.records import layout

# What a crash while creating the folder, or a freshly mounted volume, can leave in it.
_LEFTOVERS = {layout.LEASE, layout.MARKER + PARTIAL_SUFFIX, "lost+found"}


class StateFolder:
    """Creates or opens the folder and holds its lease, which ends with `close` or with the process."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self.store_path = self.path / layout.STORE
        self._pid = os.getpid()
        try:
            self._lease = self._open()
        except OSError as error:
            raise StateError(f"cannot open {path} as a state folder: {error.strerror}") from error

    def __fspath__(self) -> str:
        return str(self.path)

    def save_plan(self, plan: Plan) -> None:
        """Keep the plan, so that what it serves can be rebuilt after the definitions have changed."""
        path = self.path / layout.plan_file(plan.fingerprint)
        try:
            if not path.exists():
                make_folder(path.parent)
                replace_file(path, plan_to_json(plan))
        except OSError as error:
            raise StateError(f"cannot write {path}: {error.strerror}") from error

    def close(self) -> None:
        # A forked child shares the lock, so closing the file alone would leave it held.
        if not self._lease.closed and os.getpid() == self._pid:
            fcntl.flock(self._lease, fcntl.LOCK_UN)
        self._lease.close()

    def _open(self) -> IO[bytes]:
        make_folder(self.path)
        marker = self.path / layout.MARKER
        names = set(os.listdir(self.path))
        if layout.MARKER in names:
            layout.check_marker(marker.read_bytes(), str(marker))
        elif names - _LEFTOVERS:
            raise StateError(f"{self.path} is not a state folder, and it is not empty; name a new folder")
        lease = (self.path / layout.LEASE).open("a+b", buffering=0)
        try:
            self._acquire(lease)
            if not marker.exists():
                replace_file(marker, layout.marker_text())
        except BaseException:
            lease.close()
            raise
        return lease

    def _acquire(self, lease: IO[bytes]) -> None:
        try:
            fcntl.flock(lease, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            pid = os.pread(lease.fileno(), 20, 0).strip()
            holder = f"process {int(pid)}" if pid.isdigit() else "another process"
            raise StateError(
                f"{self.path} is in use by {holder}; a state folder has one writer at a time"
            ) from None
        lease.truncate(0)
        lease.write(b"%d\n" % self._pid)
