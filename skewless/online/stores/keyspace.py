"""The store's keys, and the records that say where the store stands.

A key's first byte is 0 for the store's own records, 1 for the value of a keyed state, and 2 for an undo
record. Each keyed state has a prefix of its own, so that one is never decoded as another.
"""

import functools
import json
import secrets
import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from skewless.errors import StateError, too_new
from skewless.online.stores.interface import Entry, StoreReader
from skewless.pipelines.columns import INT64, Column, DataType, Packer, split_bytes
from skewless.pipelines.formats.archive import Partition
from skewless.pipelines.specs import TIMELESS_MS

FORMAT_VERSION = 1
HEAD_KEY = b"\x00head"
MANIFEST_KEY = b"\x00manifest"
PROGRESS_KEY = b"\x00ledger"
BUILD_KEY = b"\x00build"
KEEPALIVE_KEY = b"\x00pulse"
INVALIDATION_PREFIX = b"\x00journal"
STATES_PREFIX = b"\x01"
UNDO_PREFIX = b"\x02"

_HEAD = struct.Struct("<4q")


class Head(NamedTuple):
    """The last commit that the store holds. It is written with that commit, and read with any values.

    `horizon_ms` is the earliest request time that the store can answer for. `epoch` is a random number that
    changes with the manifest, and is 0 in an empty store. `loading` counts the hidden slices that have been
    written of the next commits, if those are too large for one write.
    """

    commit: int = 0
    horizon_ms: int = TIMELESS_MS
    epoch: int = 0
    loading: int = 0

    @staticmethod
    def decode(value: bytes | None) -> "Head":
        return Head() if value is None else Head(*_HEAD.unpack_from(value))

    def entry(self) -> Entry:
        return HEAD_KEY, _HEAD.pack(*self)

    def with_new_epoch(self) -> "Head":
        return self._replace(epoch=1 + secrets.randbits(62))

    def expected(self) -> dict[bytes, bytes | None]:
        """The condition for a write that must fail unless the store is still at this head."""
        return {HEAD_KEY: None if self == Head() else _HEAD.pack(*self)}


class Manifest(NamedTuple):
    """Lists the keyed states in the store.

    `states` are complete up to the head, and each maps to a plan that defines it. The `partial` ones are half
    built or half removed. `erasures` counts the runs of `forget` that the states reflect.
    """

    states: Mapping[str, str]
    partial: Sequence[str] = ()
    erasures: int = 0

    @staticmethod
    @functools.lru_cache(maxsize=8)
    def decode(value: bytes | None) -> "Manifest":
        if value is None:
            return Manifest({})
        fields = json.loads(value)
        if fields["version"] > FORMAT_VERSION:
            raise StateError(too_new("the store", fields["version"], FORMAT_VERSION))
        return Manifest(fields["states"], fields["partial"], fields.get("erasures", 0))

    def entry(self) -> Entry:
        return MANIFEST_KEY, json.dumps({"version": FORMAT_VERSION, **self._asdict()}).encode()


class SourceFreshness(NamedTuple):
    """The plan and the time of a source's last commit, and the time of the source's latest event."""

    plan: str
    committed_ms: int
    newest_ms: int


class SourceProgress(NamedTuple):
    """How far each source and each stream partition has got, as of the head."""

    sources: Mapping[str, SourceFreshness]
    offsets: Mapping[Partition, int]

    @staticmethod
    @functools.lru_cache(maxsize=2)
    def decode(value: bytes | None) -> "SourceProgress":
        sources, offsets = json.loads(value) if value else ({}, [])
        return SourceProgress(
            {name: SourceFreshness(*fields) for name, fields in sources.items()},
            {(topic, partition): offset for topic, partition, offset in offsets},
        )

    def entry(self) -> Entry:
        offsets = [[*partition, offset] for partition, offset in self.offsets.items()]
        return PROGRESS_KEY, json.dumps([self.sources, offsets], separators=(",", ":")).encode()


class StoreSnapshot(NamedTuple):
    """The store's own records, all as of one moment."""

    head: Head
    manifest: Manifest
    progress: SourceProgress

    @staticmethod
    def of(store: StoreReader) -> "StoreSnapshot":
        head, manifest, progress = store.get([HEAD_KEY, MANIFEST_KEY, PROGRESS_KEY])
        checked = Manifest.decode(manifest)  # First, since it holds the format version.
        return StoreSnapshot(Head.decode(head), checked, SourceProgress.decode(progress))


def prefix_of(state: str) -> bytes:
    return STATES_PREFIX + bytes.fromhex(state)


class Keyspace:
    """Makes the store's keys for one keyed state: the state's prefix, and then the packed key columns."""

    def __init__(self, state: str, types: Sequence[DataType]) -> None:
        self.state = state
        self._packer = Packer(types or [INT64], prefix_of(state))

    def keys(self, columns: Sequence[Column]) -> list[bytes]:
        return split_bytes(self.packed(columns))

    def packed(self, columns: Sequence[Column]) -> Column:
        return self._packer.pack(columns)
