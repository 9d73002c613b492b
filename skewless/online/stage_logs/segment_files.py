"""Writes stage log frames to segment files that belong to this process alone."""

import contextlib
import os
import secrets
import time
from pathlib import Path

from skewless.files import AppendFile, make_folder
from skewless.pipelines.formats.state_folder import layout

SEGMENT_BYTES = 64 << 20
_SEGMENT_S = 86_400  # `gc` frees whole files, so a quiet scene must start new ones too.


class LogFiles:
    """Keeps one file open for each scene, which its first frame creates. It is for one thread at a time."""

    def __init__(self, state: Path) -> None:
        self._state = state
        self._open: dict[str, AppendFile] = {}
        self._started_s: dict[str, float] = {}

    def write(self, scene: str, frames: bytes) -> None:
        """Appends and syncs the frames, or raises `OSError` and leaves none of them."""
        try:
            while not self._segment(scene).append_unless_taken(frames):
                self._finish(scene)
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

    def _segment(self, scene: str) -> AppendFile:
        if scene in self._open and time.monotonic() - self._started_s[scene] > _SEGMENT_S:
            self._finish(scene)
        if scene not in self._open:
            self._open[scene], self._started_s[scene] = self._new_segment(scene), time.monotonic()
        return self._open[scene]

    def _new_segment(self, scene: str) -> AppendFile:
        folder = self._state / layout.scene_folder(scene)
        make_folder(folder)
        return AppendFile(
            folder / f"{time.time_ns()}-{os.getpid()}-{secrets.token_hex(4)}{layout.LOG_SUFFIX}"
        )

    def _finish(self, scene: str) -> None:
        with contextlib.suppress(OSError):  # Whatever was written has been synced already.
            self._open.pop(scene).close()
