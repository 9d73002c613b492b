"""A follower's merged entries, on their way to the process that holds the store.

The holder may be serving, and merging a batch would take the GIL from its requests for tens of milliseconds.
The file is written after its commits, under the same lock. Nothing depends on it: when it is missing, torn or
of other commits, the holder merges from the archive.
"""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skewless.errors import StateError
from skewless.online.keyspace import Head
from skewless.online.stores import Entry
from skewless.pipelines.column import Column, all_true
from skewless.pipelines.datatypes import BYTES, list_of
from skewless.pipelines.packing import Packer, join_bytes, split_bytes
from skewless.pipelines.records.frames import Kind, encode_frame, read_frames

_PACKER = Packer([list_of(BYTES)])


class Handover(NamedTuple):
    """The entries that take the store from one head to the other."""

    before: Head
    after: Head
    entries: list[Entry]

    def write(self, path: Path) -> None:
        keys, values = zip(self.before.entry(), self.after.entry(), *self.entries, strict=True)
        parts = join_bytes(keys + values)
        packed = _PACKER.pack([Column.lists(np.array([0, len(parts)]), parts)])
        with suppress(OSError):
            path.write_bytes(encode_frame(Kind.HANDOVER, packed.values.tobytes()))

    @staticmethod
    def take(path: Path) -> "Handover | None":
        try:
            with path.open("rb") as stream:
                path.unlink()
                (frame,) = read_frames(stream, str(path), may_be_torn=False)
            packed = np.frombuffer(frame.payload, np.uint8)
            (row,) = _PACKER.unpack(Column(BYTES, all_true(1), packed, np.array([0, len(packed)])))
        except (OSError, StateError, ValueError):
            return None
        parts = split_bytes(row.children[0])
        count = len(parts) // 2
        (_, before), (_, after), *entries = zip(parts[:count], parts[count:], strict=True)
        return Handover(Head.decode(before), Head.decode(after), entries)
