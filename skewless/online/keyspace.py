"""What the store's keys are. Each state has a prefix of its own, so one is never decoded as another."""

import json
import struct
from collections.abc import Sequence
from typing import NamedTuple

from skewless.errors import StateError
from skewless.pipelines.column import Column
from skewless.pipelines.datatypes import INT64, DataType
from skewless.pipelines.packing import Packer, split_bytes
from skewless.pipelines.source_rows import ALWAYS

FORMAT_VERSION = 1
HEAD_KEY = b"\x00head"
MANIFEST_KEY = b"\x00manifest"

_HEAD = struct.Struct("<qq")


class Head(NamedTuple):
    """The last commit that the store holds. It is written with that commit, and read with any values."""

    commit: int = 0
    time_ms: int = ALWAYS

    @staticmethod
    def decode(value: bytes | None) -> "Head":
        return Head() if value is None else Head(*_HEAD.unpack(value))

    def entry(self) -> tuple[bytes, bytes]:
        return HEAD_KEY, _HEAD.pack(*self)


class Manifest(NamedTuple):
    """The states that are complete up to the head, and the definition each source was ingested by."""

    states: list[str]
    sources: dict[str, str]

    @staticmethod
    def decode(value: bytes | None) -> "Manifest":
        if value is None:
            return Manifest([], {})
        fields = json.loads(value)
        if fields["version"] > FORMAT_VERSION:
            raise StateError(
                f"the store has format {fields['version']}, and this release reads up to {FORMAT_VERSION}; "
                "upgrade Skewless"
            )
        return Manifest(fields["states"], fields["sources"])

    def entry(self) -> tuple[bytes, bytes]:
        return MANIFEST_KEY, json.dumps({"version": FORMAT_VERSION, **self._asdict()}).encode()


def prefix_of(state: str) -> bytes:
    return b"\x01" + bytes.fromhex(state)


class Keyspace:
    """The keys of one state: its prefix, then the packed key columns."""

    def __init__(self, state: str, types: Sequence[DataType]) -> None:
        self.state = state
        self._packer = Packer(types or [INT64], prefix_of(state))

    def keys(self, columns: Sequence[Column]) -> list[bytes]:
        return split_bytes(self._packer.pack(columns))
