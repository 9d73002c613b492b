"""The key-value stores that hold each key's state."""

from skewless.online.stores.addresses import store_address
from skewless.online.stores.cache_invalidation import cleared_journal, journal_entries
from skewless.online.stores.deadlines import DEADLINE, seconds_left
from skewless.online.stores.embedded import EmbeddedStore
from skewless.online.stores.heartbeat import Heartbeat
from skewless.online.stores.interface import (
    SLICE_KEYS,
    Address,
    Entry,
    Memory,
    RemoteStore,
    Store,
    StoreReader,
    get_in_slices,
)
from skewless.online.stores.keyspace import (
    BUILD_KEY,
    HEAD_KEY,
    PULSE_KEY,
    STATES_PREFIX,
    UNDO_PREFIX,
    Head,
    Ingested,
    Keyspace,
    Manifest,
    SourceProgress,
    StoreSnapshot,
    prefix_of,
)
from skewless.online.stores.rocks import RocksStore
from skewless.online.stores.sliced_writes import Undone, replaced_entries, undo_entries
from skewless.online.stores.view import HOLDER_HUNG, LOST_DATA, StoreView

__all__ = [
    "BUILD_KEY",
    "DEADLINE",
    "HEAD_KEY",
    "HOLDER_HUNG",
    "LOST_DATA",
    "PULSE_KEY",
    "SLICE_KEYS",
    "STATES_PREFIX",
    "UNDO_PREFIX",
    "Address",
    "EmbeddedStore",
    "Entry",
    "Head",
    "Heartbeat",
    "Ingested",
    "Keyspace",
    "Manifest",
    "Memory",
    "RemoteStore",
    "RocksStore",
    "SourceProgress",
    "Store",
    "StoreReader",
    "StoreSnapshot",
    "StoreView",
    "Undone",
    "cleared_journal",
    "get_in_slices",
    "journal_entries",
    "prefix_of",
    "replaced_entries",
    "seconds_left",
    "store_address",
    "undo_entries",
]
