"""The key-value stores that hold each key's state."""

from skewless.online.stores.addresses import store_address
from skewless.online.stores.binding import (
    end_pulse,
    former_hashes,
    open_remote_store,
    open_store,
    rebind,
    refuse_another_kind,
    send_pulse,
)
from skewless.online.stores.cache_invalidation import cleared_journal, journal_entries
from skewless.online.stores.deadlines import DEADLINE, seconds_left
from skewless.online.stores.heartbeat import Heartbeat
from skewless.online.stores.interface import SLICE_KEYS, Entry, Memory, Store, StoreReader, get_in_slices
from skewless.online.stores.keyspace import (
    BUILD_KEY,
    HEAD_KEY,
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
from skewless.online.stores.undo import Undone, replaced_entries, undo_entries
from skewless.online.stores.view import HOLDER_HUNG, LOST_DATA, StoreView

__all__ = [
    "BUILD_KEY",
    "DEADLINE",
    "HEAD_KEY",
    "HOLDER_HUNG",
    "LOST_DATA",
    "SLICE_KEYS",
    "STATES_PREFIX",
    "UNDO_PREFIX",
    "Entry",
    "Head",
    "Heartbeat",
    "Ingested",
    "Keyspace",
    "Manifest",
    "Memory",
    "RocksStore",
    "SourceProgress",
    "Store",
    "StoreReader",
    "StoreSnapshot",
    "StoreView",
    "Undone",
    "cleared_journal",
    "end_pulse",
    "former_hashes",
    "get_in_slices",
    "journal_entries",
    "open_remote_store",
    "open_store",
    "prefix_of",
    "rebind",
    "refuse_another_kind",
    "replaced_entries",
    "seconds_left",
    "send_pulse",
    "store_address",
    "undo_entries",
]
