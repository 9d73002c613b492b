"""The key-value stores that hold each key's state."""

import hashlib
from collections.abc import Callable

from skewless.online.state_folder import StateFolder
from skewless.online.stores.contract import Address, Entry, Reader, Store
from skewless.online.stores.embedded import EmbeddedStore
from skewless.online.stores.redis import RedisAddress

__all__ = ["Entry", "Reader", "RedisAddress", "Store", "namespace_of", "open_store", "store_address"]

ADDRESSES: dict[str, Callable[[str], Address]] = {"redis": RedisAddress, "rediss": RedisAddress}


def store_address(url: str | None) -> Address | None:
    """By the URL's scheme. Redis's own check says what is wrong with any other."""
    return None if url is None else ADDRESSES.get(url.partition(":")[0], RedisAddress)(url)


def open_store(folder: StateFolder, address: Address | None) -> Store:
    """With no address, the RocksDB store in the folder."""
    if address is None:
        return EmbeddedStore(folder.path)
    return address.open(namespace_of(folder))


def namespace_of(folder: StateFolder) -> str:
    return hashlib.sha256(folder.secret).hexdigest()[:16]
