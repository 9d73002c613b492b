"""The key-value stores that hold each key's merged value. A store is a copy, which the archive can rebuild.

`interface` says what a store must do, and `keyspace` what its keys are. `embedded` (on `rocks`) and `redis`
implement it, and `addresses` chooses by URL. Requests read through `view`, within their `deadlines`.
`sliced_writes` hides a large commit until it is whole, `cache_invalidation` lists the keys that each commit
changed, and `heartbeat` tells a busy primary from a hung one.
"""

from skewless.online.stores.addresses import store_address
from skewless.online.stores.cache_invalidation import cleared_invalidations, invalidation_entries
from skewless.online.stores.deadlines import DEADLINE, seconds_left
from skewless.online.stores.embedded import EmbeddedStore
from skewless.online.stores.heartbeat import Heartbeat
from skewless.online.stores.interface import (
    SLICE_KEYS,
    Address,
    Entry,
    MemoryReader,
    RemoteStore,
    Store,
    StoreReader,
    get_in_slices,
)
from skewless.online.stores.keyspace import (
    BUILD_KEY,
    HEAD_KEY,
    KEEPALIVE_KEY,
    STATES_PREFIX,
    UNDO_PREFIX,
    Head,
    Keyspace,
    Manifest,
    SourceFreshness,
    SourceProgress,
    StoreSnapshot,
    prefix_of,
)
from skewless.online.stores.rocks import RocksStore
from skewless.online.stores.sliced_writes import SlicedWriter
from skewless.online.stores.view import LOST_DATA, PRIMARY_HUNG, StoreView

__all__ = [
    "BUILD_KEY",
    "DEADLINE",
    "HEAD_KEY",
    "KEEPALIVE_KEY",
    "LOST_DATA",
    "PRIMARY_HUNG",
    "SLICE_KEYS",
    "STATES_PREFIX",
    "UNDO_PREFIX",
    "Address",
    "EmbeddedStore",
    "Entry",
    "Head",
    "Heartbeat",
    "Keyspace",
    "Manifest",
    "MemoryReader",
    "RemoteStore",
    "RocksStore",
    "SlicedWriter",
    "SourceFreshness",
    "SourceProgress",
    "Store",
    "StoreReader",
    "StoreSnapshot",
    "StoreView",
    "cleared_invalidations",
    "get_in_slices",
    "invalidation_entries",
    "prefix_of",
    "seconds_left",
    "store_address",
]
