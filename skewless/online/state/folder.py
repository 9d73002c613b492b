"""Creates or opens a state folder. Any number of processes may have it open at once."""

import math
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from skewless.errors import SkewlessError, StateError
from skewless.feature_defs.plan import Plan, plan_from_json, plan_to_json
from skewless.files import PARTIAL_SUFFIX, FileLock, is_locked, make_file, make_folder, replace_file
from skewless.pipelines.formats.state_folder import decode_notes, encode_notes, layout, sealed, unsealed

# What a crash while creating the folder, or a freshly mounted volume, can leave in it.
_LEFTOVERS = (layout.FOLDER_LOCK, layout.MARKER + PARTIAL_SUFFIX, "lost+found")


def read_notes_file(path: Path) -> dict[str, Any]:
    """Reads one of the state's small JSON files. Returns an empty dict if there is no such file."""
    try:
        return decode_notes(path.read_bytes(), str(path))
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise StateError(f"cannot read {path}: {error.strerror}") from error


class StateFolder:
    """Creates or opens a state folder.

    `process` is a random id for this opening of it. `secret` is the state's key for signing tokens.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self.process = secrets.token_hex(8)
        self._plans: dict[str, Plan] = {}
        self._presence: FileLock | None = None
        self._pid = os.getpid()
        try:
            self.secret = self._open()
        except OSError as error:
            raise StateError(f"cannot open {path} as a state folder: {error.strerror}") from error

    def __fspath__(self) -> str:
        return str(self.path)

    def save_plan(self, plan: Plan, *, overwrite: bool = False) -> None:
        """Keeps the plan, so that what it served can be rebuilt after the definitions have changed.

        With `overwrite`, it also updates what the fingerprint does not cover, such as paths and owners.
        """
        path = self.path / layout.plan_file(plan.fingerprint)
        with self._writing():
            make_folder(path.parent)
            if overwrite:
                replace_file(path, sealed(plan_to_json(plan)))
            else:
                make_file(path, lambda: sealed(plan_to_json(plan)))
        self._plans[plan.fingerprint] = plan

    def plan(self, fingerprint: str) -> Plan:
        """Reads a plan that has been saved."""
        if fingerprint not in self._plans:
            path = self.path / layout.plan_file(fingerprint)
            try:
                self._plans[fingerprint] = plan_from_json(unsealed(path.read_bytes(), "it"))
            except (OSError, SkewlessError) as error:
                raise StateError(f"cannot read {path}: {error}") from error
        return self._plans[fingerprint]

    def use(self, plan: Plan) -> None:
        """Shows other processes, until `close`, that this one is alive and needs the plan's keyed states."""
        self.save_plan(plan)
        with self._writing():
            make_folder(self.path / layout.SERVING)
            self._presence = FileLock(self.presence_path(self.process, plan.fingerprint))
            self._presence.acquire(math.inf)

    def note_opened(self, plan: Plan, store_kind: str) -> None:
        """Records the plan and the kind of store that the state was last opened with."""
        path = self.path / layout.LAST_OPENED
        text = encode_notes({"plan": plan.fingerprint, "store": store_kind})
        with self._writing():
            if not path.exists() or path.read_bytes() != text:
                replace_file(path, text)

    def read_notes(self, name: str) -> dict[str, Any]:
        """Returns what `write_notes` last put in the file, or an empty dict."""
        return read_notes_file(self.path / name)

    def write_notes(self, name: str, notes: Mapping[str, object]) -> None:
        """Replaces one of the state's small JSON files, atomically and durably."""
        with self._writing():
            replace_file(self.path / name, encode_notes(notes))

    def presence_path(self, process: str, plan: str) -> Path:
        """The file that a process keeps locked while it uses a plan."""
        return self.path / layout.SERVING / f"{process}-{plan}.lock"

    def plans_in_use(self) -> set[str]:
        """The fingerprints of the plans that processes have open."""
        return {path.stem.partition("-")[2] for path in self._serving("*.lock") if is_locked(path)}

    def processes_alive(self) -> set[str]:
        return {path.stem.partition("-")[0] for path in self._serving("*.lock") if is_locked(path)}

    def remove_dead_processes(self) -> None:
        """Removes the files that killed processes have left."""
        with self._writing():
            for path in self._serving("*"):
                if not is_locked(path.with_suffix(".lock")):
                    path.unlink(missing_ok=True)

    def close(self) -> None:
        presence, self._presence = self._presence, None
        if presence is not None and os.getpid() == self._pid:
            presence.path.unlink(missing_ok=True)
            presence.release()
            presence.close()

    def _serving(self, pattern: str) -> list[Path]:
        return list((self.path / layout.SERVING).glob(pattern))

    def _open(self) -> bytes:
        """Creates the folder if need be, and returns its secret."""
        make_folder(self.path)
        marker, secret = self.path / layout.MARKER, self.path / layout.SECRET
        # The marker is looked for last, since another process may be creating the folder right now.
        if any(not name.endswith(_LEFTOVERS) for name in os.listdir(self.path)) and not marker.exists():
            raise StateError(f"{self.path} is not a state folder, and it is not empty; name a new folder")
        if marker.exists():
            layout.check_marker(marker.read_bytes(), str(marker))
        with self._writing():
            make_file(marker, layout.marker_text)
            make_file(secret, lambda: encode_notes({"secret": secrets.token_hex(32)}), mode=0o660)
        return read_notes_file(secret)["secret"].encode()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with closing(FileLock(self.path / layout.FOLDER_LOCK)) as lock, lock.held(math.inf):
                yield
        except OSError as error:
            raise StateError(f"cannot write to {error.filename or self.path}: {error.strerror}") from error
