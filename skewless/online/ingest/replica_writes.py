"""Passes a replica's merged entries to the primary, in the `handover` file.

The primary may be serving, and merging a batch there would take the GIL from its requests for tens of
milliseconds. The file is written after its commits, under the same lock. It is only a shortcut: if it is
missing, torn or of other commits, the primary merges from the archive.
"""

import io
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skewless.errors import StateError
from skewless.online.stores import Entry, Head
from skewless.pipelines.formats.encoding import FrameKind, encode_frame, read_frames


class ReplicaWrite(NamedTuple):
    """The entries that take the store from the head `before` to the head `after`."""

    before: Head
    after: Head
    entries: list[Entry]

    def write(self, path: Path) -> None:
        parts = list(chain(self.before.entry(), self.after.entry(), *self.entries))
        sizes = np.array([len(parts), *map(len, parts)], "<u4")
        with suppress(OSError):
            path.write_bytes(encode_frame(FrameKind.HANDOVER, b"".join([sizes.tobytes(), *parts])))

    @staticmethod
    def take(path: Path) -> "ReplicaWrite | None":
        """Reads and removes the file. Returns None if it is missing or damaged."""
        try:
            with path.open("rb") as stream:
                path.unlink()
                (frame,) = read_frames(stream, str(path), may_be_torn=False)
            payload = io.BytesIO(frame.payload.obj)  # Unlike a view, this is not copied.
            count = int.from_bytes(payload.read(4), "little")
            parts = map(payload.read, np.frombuffer(payload.read(4 * count), "<u4").tolist())
            (_, before), (_, after), *entries = zip(parts, parts, strict=True)
        except (OSError, StateError, ValueError):
            return None
        return ReplicaWrite(Head.decode(before), Head.decode(after), entries)
