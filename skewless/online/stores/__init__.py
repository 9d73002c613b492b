"""The key-value stores that hold each key's state."""

from collections.abc import Callable

from skewless.online.stores.contract import Address, Entry, Reader, Store
from skewless.online.stores.redis import RedisAddress

__all__ = ["Entry", "Reader", "RedisAddress", "Store", "store_address"]

ADDRESSES: dict[str, Callable[[str], Address]] = {"redis": RedisAddress, "rediss": RedisAddress}


def store_address(url: str) -> Address:
    """By the URL's scheme. Redis's own check says what is wrong with any other."""
    return ADDRESSES.get(url.partition(":")[0], RedisAddress)(url)
