"""The key-value stores that hold each key's state."""

import hashlib

from skewless.online.state_folder import StateFolder
from skewless.online.stores.contract import Entry, Reader, Store
from skewless.online.stores.embedded import EmbeddedStore
from skewless.online.stores.redis import RedisAddress, RedisStore

__all__ = ["Entry", "Reader", "RedisAddress", "Store", "open_store"]


def open_store(folder: StateFolder, address: RedisAddress | None) -> Store:
    """With no address, the RocksDB store in the folder."""
    if address is None:
        return EmbeddedStore(folder.path)
    return RedisStore(address, namespace=hashlib.sha256(folder.secret).hexdigest()[:16])
