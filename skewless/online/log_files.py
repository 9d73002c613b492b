"""Where stage log frames go: segment files that belong to this process alone."""

import contextlib
import os
import secrets
import time
from pathlib import Path

from skewless.online.durable_files import AppendFile, make_folder
from skewless.pipelines.records import layout

SEGMENT_BYTES = 64 << 20


class LogFiles:
    """Used by one thread. A file is created by its first frame."""

    def __init__(self, state: Path) -> None:
        self._state = state
        self._open: dict[str, AppendFile] = {}

    def write(self, scene: str, frames: bytes) -> None:
        """Durably, or not at all."""
        try:
            if scene not in self._open:
                self._open[scene] = self._new_segment(scene)
            self._open[scene].append(frames, sync=True)
        except OSError:
            # An empty file is kept for the next try, or a full disk would collect one for each failure.
            if scene in self._open and self._open[scene].size:
                self._finish(scene)
            raise
        if self._open[scene].size >= SEGMENT_BYTES:
            self._finish(scene)

    def close(self) -> None:
        for scene in list(self._open):
            self._finish(scene)

    def _new_segment(self, scene: str) -> AppendFile:
        folder = self._state / layout.scene_folder(scene)
        make_folder(folder)
        return AppendFile(
            folder / f"{time.time_ns()}-{os.getpid()}-{secrets.token_hex(4)}{layout.LOG_SUFFIX}"
        )

    def _finish(self, scene: str) -> None:
        with contextlib.suppress(OSError):  # Whatever was written has been synced already.
            self._open.pop(scene).close()
