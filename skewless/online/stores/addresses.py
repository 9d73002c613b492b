"""Chooses the kind of store by the scheme of its URL."""

from collections.abc import Callable

from skewless.online.stores.interface import Address
from skewless.online.stores.redis import RedisAddress

ADDRESSES: dict[str, Callable[[str], Address]] = {"redis": RedisAddress, "rediss": RedisAddress}


def store_address(url: str) -> Address:
    """By the URL's scheme. Redis's own check says what is wrong with any other."""
    return ADDRESSES.get(url.partition(":")[0], RedisAddress)(url)
